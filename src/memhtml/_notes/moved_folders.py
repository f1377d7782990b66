"""Recognises an imported folder that was renamed, or that is somewhere else on this machine, by its notes."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from pathlib import PurePath

from memhtml._core.head.view import HeadView
from memhtml._notes.likeness import most_alike, share_most_words
from memhtml._notes.model import Note, short_digest
from memhtml._notes.stamps import Stamp

# With no unedited note, fewer files could well be another folder's, made from the same template.
_FEWEST_EDITED_FILES = 3


def new_places(
    view: HeadView, lost: Mapping[str, Stamp], notes: Iterable[Note], seen_here: Container[str]
) -> dict[str, str]:
    """By id, where each lost folder is now. ``lost`` has the stamps of those folders' records, by their paths.

    More than half of the notes found again there must be unedited or much alike. If none is unedited, the folder
    must also be among those that were ``seen_here`` before.
    """
    texts: dict[str, dict[str, str]] = defaultdict(dict)  # by file, and then by digest
    for note in notes:
        texts[note.source.path][short_digest(note.draft.body)] = note.draft.body
    roots = defaultdict(list)
    for file in texts:
        for above in PurePath(file).parents:
            root = str(above).rstrip("/")
            roots[file[len(root) + 1 :]].append(root)
    folders: dict[str, dict[str, dict[str, Stamp]]] = defaultdict(lambda: defaultdict(dict))
    for path, stamp in lost.items():
        folders[stamp.folder][stamp.path][path] = stamp
    places = {}
    for folder, files in folders.items():
        named, unedited, found = Counter[str](), Counter[str](), Counter[str]()
        for name, stamps in files.items():
            for root in roots.get(name, ()):
                named[root] += 1
                found[root] += len(stamps)
                unedited[root] += sum(
                    stamp.text_digest in texts[f"{root}/{name}"] for stamp in stamps.values()
                )
        root = max(named, key=lambda root: (unedited[root], named[root], root), default="")
        if not unedited[root] and (folder not in seen_here or named[root] < _FEWEST_EDITED_FILES):
            continue
        edited = (_edited(view, stamps, texts.get(f"{root}/{name}", {})) for name, stamps in files.items())
        if 2 * unedited[root] > found[root] or 2 * (unedited[root] + sum(edited)) > found[root]:
            places[folder] = root
    return places


def _edited(view: HeadView, stamps: Mapping[str, Stamp], texts: Mapping[str, str]) -> int:
    """How many of one file's earlier notes are among its ``texts`` in an edited form."""
    known = {stamp.text_digest for stamp in stamps.values()}
    new = {digest: text for digest, text in texts.items() if digest not in known}
    changed = (path for path, stamp in stamps.items() if stamp.text_digest not in texts)
    old = {record.path: record.text for record in filter(None, map(view.get, changed))}
    # Every project has a file such as CLAUDE.md, so its name says little about the items in it.
    return sum(
        "#" not in stamps[path].key or share_most_words(new[digest], old[path])
        for digest, path in most_alike(new, old)
    )
