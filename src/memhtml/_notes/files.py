"""Finds the files under the paths that an import is given, and hands each to the reader for its kind."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import attrs

from memhtml._core.format.model import Draft
from memhtml._core.os.scratch import Spill
from memhtml._core.os.threads import stop_if_abandoned
from memhtml._notes import exported
from memhtml._notes.model import Note, Source, UnreadableError, without_escapes
from memhtml._notes.readers import basic_memory, decisions, dumps, instructions, pages, syntax
from memhtml._notes.readers.frontmatter import split_note, with_further_blocks
from memhtml._notes.walk import JSON, MARKDOWN, Walker, instructs, read_text


class Reading:
    """The notes under ``paths``, which are absolute. A bad file has ``problems`` and no notes.

    ``ignored`` has the Markdown files that were left out because git ignores them.
    """

    def __init__(self, paths: Sequence[str], progress: Callable[[int, int], None] | None) -> None:
        self.paths: set[str] = set()
        self.empty_folders: list[str] = []
        self.sources: list[Source] = []
        self.notes: list[Note] = []
        self._seen: dict[str, Source] = {}
        self._indexes: dict[str, dict[str, str] | None] = {}
        self._walker, self._drafts = Walker(), Spill[Draft]()
        self._fetch = lru_cache(1)(self._drafts.__getitem__)
        found = [source for path in paths for source in self._find(path)]
        # A link comes after what it may lead to, which then needs no leave to be read.
        for source in sorted(found, key=lambda source: os.path.islink(source.path)):
            self._add(source, is_followed=os.path.islink(source.path))
        for done, source in enumerate(self.sources):  # grows as includes are found
            stop_if_abandoned()
            if progress and done % 100 == 0:
                # Reading is reported as the first half of the work.
                progress(done, 2 * len(self.sources))
            try:
                if not source.problems:
                    notes = {note.key: note for note in self._read(source)}.values()
                    self.notes += [self._set_aside(note, f"{done} {at}") for at, note in enumerate(notes)]
            except (UnreadableError, OSError) as error:
                source.problems.append(getattr(error, "strerror", None) or str(error))
        self.ignored = [path for path in self._walker.ignored if path not in self._seen]

    def _set_aside(self, note: Note, place: str) -> Note:
        self._drafts[place] = note.draft
        return attrs.evolve(note, draft=partial(self._fetch, place))

    def _add(self, source: Source, *, is_followed: bool) -> None:
        """Add a file once. It ``is_followed`` if a link or an include leads to it."""
        real = os.path.realpath(source.path) if is_followed else source.path
        if is_followed and source.problems and real in self.paths:
            return  # a linked folder that was also named
        if real not in self._seen:
            self.sources.append(source)
        if real not in self._seen and is_followed and not source.problems:
            try:
                if not real.lower().endswith(MARKDOWN + JSON):
                    raise UnreadableError("it is a link to a file that is not Markdown or JSON")
                self._walker.check_target(real, source.root)
            except (UnreadableError, OSError) as error:
                source.problems.append(str(error))
        first = self._seen.setdefault(real, source)
        first.is_instructions |= source.is_instructions
        first.read_by |= source.read_by | instructions.readers_of(source.path)

    def _find(self, given: str) -> list[Source]:
        self.paths.add(path := os.path.realpath(given))
        is_folder = os.path.isdir(path)
        folder = Path(path) if is_folder else Path(path).parent
        vault = next(
            (str(above) for above in (folder, *folder.parents) if os.path.isdir(above / ".obsidian")), None
        )
        if not is_folder:
            is_instructions = any(instructs(name, in_vault=bool(vault)) for name in (given, path))
            return [Source(path, vault or str(folder), bool(vault), is_instructions)]
        found = list(self._walker.walk(path, given, vault))
        if not found:
            self.empty_folders.append(path)
        return found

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
