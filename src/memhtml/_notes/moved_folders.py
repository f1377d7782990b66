"""Recognises an imported folder that was renamed, or that is somewhere else on this machine, by its notes."""

import itertools
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from operator import itemgetter

from memhtml._core.head.view import HeadView
from memhtml._core.os.scratch import Scratch, as_key, from_key
from memhtml._notes.jobs import Earlier, Job
from memhtml._notes.likeness import most_alike, share_most_words
from memhtml._notes.stamps import Stamp
from memhtml._notes.targets import backwards, ending_in

# With no unedited note, fewer files could well be another folder's, made from the same template.
_FEWEST_EDITED_FILES = 3
_TABLES = """
CREATE TABLE notes (file BLOB, number INTEGER, PRIMARY KEY (file, number)) WITHOUT ROWID;
CREATE TABLE lost (folder BLOB, name BLOB, number INTEGER, PRIMARY KEY (folder, name, number)) WITHOUT ROWID
"""


class _Files:
    """The notes and the records of the lost folders, a file at a time."""

    def __init__(self, lost: Sequence[Earlier], jobs: Sequence[Job]) -> None:
        self._lost, self._jobs, self._db = lost, jobs, Scratch(_TABLES)
        notes = ((backwards(job.note.source.path), number) for number, job in enumerate(jobs))
        self._db.for_each("INSERT INTO notes VALUES (?, ?)", notes)
        records = ((as_key(old.stamp.folder), as_key(old.stamp.path), at) for at, old in enumerate(lost))
        self._db.for_each("INSERT INTO lost VALUES (?, ?, ?)", records)

    def lost_in(self, folder: str) -> Iterator[tuple[str, dict[str, Stamp]]]:
        """The name of each file that the folder had, with the stamps of its records by their paths."""
        query = "SELECT name, number FROM lost WHERE folder = ? ORDER BY name, number"
        for name, rows in itertools.groupby(self._db.each(query, as_key(folder)), itemgetter(0)):
            yield from_key(name), {self._lost[at].path: self._lost[at].stamp for _, at in rows}

    def named(self, name: str) -> Iterator[tuple[str, dict[str, Job]]]:
        """Each folder that now has a file of this name, with that file's notes by the digests of their texts."""
        query = "SELECT file, number FROM notes WHERE file >= ? AND file < ? ORDER BY file, number"
        for file, rows in itertools.groupby(self._db.each(query, *ending_in(name)), itemgetter(0)):
            root = from_key(file)[::-1].removesuffix(f"/{name}")
            yield root, {self._jobs[at].text_digest: self._jobs[at] for _, at in rows}


def new_places(
    view: HeadView, lost: Sequence[Earlier], jobs: Sequence[Job], seen_here: Container[str]
) -> dict[str, str]:
    """By id, where each lost folder is now. ``lost`` has those folders' records.

    More than half of the notes found again there must be unedited or much alike. If none is unedited, the folder
    must also be among those that were ``seen_here`` before.
    """
    files, places = _Files(lost, jobs), {}
    for folder in dict.fromkeys(earlier.stamp.folder for earlier in lost):
        named, unedited, found = Counter[str](), Counter[str](), Counter[str]()
        for name, stamps in files.lost_in(folder):
            for root, notes in files.named(name):
                named[root] += 1
                found[root] += len(stamps)
                unedited[root] += sum(stamp.text_digest in notes for stamp in stamps.values())
        root = max(named, key=lambda root: (unedited[root], named[root], root), default="")
        if not unedited[root] and (folder not in seen_here or named[root] < _FEWEST_EDITED_FILES):
            continue
        edited = (
            _edited(view, stamps, notes)
            for name, stamps in files.lost_in(folder)
            for above, notes in files.named(name)
            if above == root
        )
        if 2 * unedited[root] > found[root] or 2 * (unedited[root] + sum(edited)) > found[root]:
            places[folder] = root
    return places


def _edited(view: HeadView, stamps: Mapping[str, Stamp], notes: Mapping[str, Job]) -> int:
    """How many of one file's earlier notes are among its ``notes`` in an edited form."""
    known = {stamp.text_digest for stamp in stamps.values()}
    new = {digest: job.note.draft.body for digest, job in notes.items() if digest not in known}
    changed = (path for path, stamp in stamps.items() if stamp.text_digest not in notes)
    old = {record.path: record.text for record in filter(None, map(view.get, changed))}
    # Every project has a file such as CLAUDE.md, so its name says little about the items in it.
    return sum(
        "#" not in stamps[path].key or share_most_words(new[digest], old[path])
        for digest, path in most_alike(new, old)
    )
