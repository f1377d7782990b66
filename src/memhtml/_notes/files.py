"""Finds the files under the paths that an import is given, and hands each to the reader for its kind."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from operator import attrgetter
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import attrs

from memhtml._core.format.model import Draft
from memhtml._core.os.shelf import Shelf, Stash
from memhtml._core.os.threads import stop_if_abandoned
from memhtml._notes import exported
from memhtml._notes.model import Note, Source, UnreadableError, without_escapes
from memhtml._notes.readers import basic_memory, decisions, dumps, instructions, pages, syntax
from memhtml._notes.readers.frontmatter import split_note, with_further_blocks
from memhtml._notes.stamps import digest_of
from memhtml._notes.walk import JSON, MARKDOWN, Walker, instructs, read_text

_NO_SOURCE = Source("", "")
_NO_NOTE = Note(_NO_SOURCE, "", Draft(title="", body=""))


def _shelf_of_notes(sources: Shelf[Source]) -> Shelf[Note]:
    """A note on it leaves its draft in a file until that is asked for."""
    drafts = Stash()
    fetch = lru_cache(1)(drafts.get)

    def pack(note: Note) -> tuple[Any, ...]:
        place = drafts.put(note.draft)
        return note.source.number, note.key, place, note.refs, note.names, note.original, note.facets

    def unpack(packed: tuple[Any, ...]) -> Note:
        number, key, place, *rest = packed
        return Note(sources[number], key, partial(fetch, place), *rest)

    return Shelf(_NO_NOTE, pack, unpack)


class Reading:
    """The notes under ``paths``, which are absolute. A bad file has ``problems`` and no notes.

    ``digests`` and ``sizes`` have each note's `digest_of` and the length of its text, and ``roots`` the folders that
    notes are named from. ``has_refs`` and ``is_exported`` have a flag for each note, and ``remarked`` the numbers of
    the sources with problems or warnings, which saves fetching the others. ``ignored`` has the Markdown files that were
    left out because git ignores them. It raises ``OSError`` if a temporary file cannot be written.
    """

    def __init__(self, paths: Sequence[str], progress: Callable[[int, int], None] | None) -> None:
        self.paths: set[str] = set()
        self.roots: set[str] = set()
        self.empty_folders: list[str] = []
        fields_of = attrgetter(*attrs.fields_dict(Source))
        self.sources = Shelf[Source](_NO_SOURCE, fields_of, lambda fields: Source(*fields))
        self.notes, self.digests, self.sizes = _shelf_of_notes(self.sources), Shelf(""), Shelf(0)
        self.has_refs, self.is_exported, self.remarked = bytearray(), bytearray(), set[int]()
        self._seen: dict[str, int] = {}
        # An include may change a source that is being read, or that a note in memory refers to.
        self._in_use = WeakValueDictionary[int, Source]()
        self._indexes: dict[str, dict[str, str] | None] = {}
        self._walker = Walker()
        self._add_all(source for path in paths for source in self._find(path))
        done = 0
        while done < len(self.sources):  # they grow as includes are found
            stop_if_abandoned()
            if progress and done % 100 == 0:
                # Reading is reported as the first half of the work.
                progress(done, 2 * len(self.sources))
            self._take(self.sources[done])
            done += 1
        self.ignored = [path for path in self._walker.ignored if path not in self._seen]
        self._seen.clear()
        self._indexes.clear()

    def _take(self, source: Source) -> None:
        self._in_use[source.number], notes = source, {}
        try:
            if not source.problems:
                notes = {note.key: note for note in self._read(source)}
        except (UnreadableError, OSError) as error:
            source.problems.append(getattr(error, "strerror", None) or str(error))
        if source.problems or source.warnings or source.is_partial:
            self.sources[source.number] = source
            self.remarked.add(source.number)
        for note in notes.values():
            self.roots.add(source.root)
            self.notes.append(note)
            self.digests.append(digest_of(note))
            self.sizes.append(len(note.draft.body))
            self.has_refs.append(bool(note.refs))
            self.is_exported.append(bool(note.original))

    def _add_all(self, found: Iterable[Source]) -> None:
        """A link comes after what it may lead to, which then needs no leave to be read."""
        links = Shelf(_NO_SOURCE)
        for source in found:
            if os.path.islink(source.path):
                links.append(source)
            else:
                self._add(source, is_followed=False)
        for source in links:
            self._add(source, is_followed=True)

    def _add(self, source: Source, *, is_followed: bool) -> None:
        """Add a file once. It ``is_followed`` if a link or an include leads to it."""
        real = os.path.realpath(source.path) if is_followed else source.path
        if is_followed and source.problems and real in self.paths:
            return  # a linked folder that was also named
        if real not in self._seen and is_followed and not source.problems:
            try:
                if not real.lower().endswith(MARKDOWN + JSON):
                    raise UnreadableError("it is a link to a file that is not Markdown or JSON")
                self._walker.check_target(real, source.root)
            except (UnreadableError, OSError) as error:
                source.problems.append(str(error))
        if real in self._seen:
            first = self._in_use.get(self._seen[real]) or self.sources[self._seen[real]]
        else:
            first = source
            first.number = self._seen[real] = len(self.sources)
        first.is_instructions |= source.is_instructions
        first.read_by |= source.read_by | instructions.readers_of(source.path)
        self.sources[first.number] = first

    def _find(self, given: str) -> Iterator[Source]:
        self.paths.add(path := os.path.realpath(given))
        is_folder = os.path.isdir(path)
        folder = Path(path) if is_folder else Path(path).parent
        vault = next(
            (str(above) for above in (folder, *folder.parents) if os.path.isdir(above / ".obsidian")), None
        )
        if not is_folder:
            is_instructions = any(instructs(name, in_vault=bool(vault)) for name in (given, path))
            yield Source(path, vault or str(folder), bool(vault), is_instructions)
            return
        found = self._walker.walk(path, given, vault)
        if first := next(found, None):
            yield first
            yield from found
        else:
            self.empty_folders.append(path)

    def _index(self, folder: str) -> dict[str, str] | None:
        """The labels of the folder's MEMORY.md, if it has one."""
        if folder not in self._indexes:
            self._indexes[folder] = None
            with suppress(UnreadableError, OSError):
                self._indexes[folder] = instructions.index_labels(read_text(f"{folder}/MEMORY.md"))
        return self._indexes[folder]

    def _read(self, source: Source) -> Iterator[Note]:
        saved, name = read_text(source.path), source.path.lower()
        text = saved.replace("\r", "\n")
        if not name.endswith(MARKDOWN) and (name.endswith(JSON) or re.match(r'\s*[{\[]\s*["{]', text)):
            yield from dumps.read_json(source, text)
            return
        if not name.endswith((*MARKDOWN, ".txt")):
            raise UnreadableError("it is neither Markdown nor JSON")
        properties, body = split_note(text)
        folder = os.path.dirname(source.path)
        if exported.MARKER in properties:
            # A record's text may hold a lone CR.
            kept = saved[len(saved) - len(body) :] if "\n" in saved else body
            yield exported.read_exported(source, properties, kept)
            return
        if "\x1b" in text:
            properties, body = split_note(without_escapes(text))
        properties, body = with_further_blocks(properties, body)
        if (source.is_instructions and "permalink" not in properties) or source.path.endswith("/MEMORY.md"):
            body = syntax.without_comments(body, syntax.HTML_COMMENT)
            for include in instructions.includes(body):
                parent, file = os.path.split(
                    os.path.join(folder, os.path.expanduser(include.replace("\0", "")))
                )
                path = os.path.join(os.path.realpath(parent), file)
                self._add(
                    Source(path, source.root, is_instructions=True, read_by=source.read_by), is_followed=True
                )
            yield from instructions.read_instructions(source, properties, body)
            return
        body = syntax.without_comments(body, syntax.OBSIDIAN_COMMENT) if source.in_vault else body
        labels = self._index(folder)
        if pages.is_topic(source, properties, labels):
            yield pages.read_topic(source, properties, body, labels or {})
        elif decisions.is_adr(source, properties, body):
            yield decisions.read_adr(source, properties, body)
        elif basic_memory.is_basic_memory(source, properties, body):
            yield from basic_memory.read_basic_memory(source, properties, body)
        else:
            yield pages.read_page(source, properties, body)
