"""Finds the files under the paths that an import is given, and hands each to the reader for its kind."""

import json
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import attrs

from memhtml._core.format.paths import fold_path
from memhtml._core.os.threads import stop_if_abandoned
from memhtml._notes import exported
from memhtml._notes.model import Note, Source, UnreadableError
from memhtml._notes.readers import basic_memory, decisions, dumps, instructions, pages, syntax
from memhtml._notes.readers.frontmatter import split_note

MAX_MARKDOWN_BYTES = 4 * 1024 * 1024
MAX_JSON_BYTES = 256 * 1024 * 1024

_MARKDOWN = (".md", ".markdown")
_JSON = (".json", ".jsonl", ".ndjson")
_AGENT_FOLDERS = (".claude", ".gemini", ".codex")
_INSTRUCTIONS = r"/(?:(?:CLAUDE|AGENTS|GEMINI)(?:\.local|\.override)?|\.claude/rules/.*)\.md$"
# Obsidian's own setting, and that of the Templater plugin.
_TEMPLATE_SETTINGS = (
    ("templates.json", "folder"),
    ("plugins/templater-obsidian/data.json", "templates_folder"),
)


class Reading:
    """The notes under ``paths``, which are absolute. A bad file has ``problems`` and no notes."""

    def __init__(self, paths: Sequence[str], progress: Callable[[int, int], None] | None) -> None:
        self.paths: list[str] = []
        self.empty_folders: list[str] = []
        self.sources: list[Source] = []
        self.notes: list[Note] = []
        self._seen: dict[str, Source] = {}
        self._indexes: dict[str, dict[str, str] | None] = {}
        for path in paths:
            self._find(path)
        for done, source in enumerate(self.sources):  # grows as includes are found
            stop_if_abandoned()
            if progress and done % 100 == 0:
                # Reading is reported as the first half of the work.
                progress(done, 2 * len(self.sources))
            try:
                if not source.problems:
                    self.notes += {note.key: note for note in self._read(source)}.values()
            except (UnreadableError, OSError) as error:
                source.problems += (getattr(error, "strerror", None) or str(error),)

    def _add(self, source: Source) -> None:
        if os.path.islink(source.path):
            real = os.path.realpath(source.path)
            if not real.lower().endswith(_MARKDOWN + _JSON):
                source.problems = ("it is a link to a file that is not Markdown or JSON",)
        else:
            real = source.path
        if real not in self._seen:
            self.sources.append(source)
        self._seen.setdefault(real, source).is_instructions |= source.is_instructions or _instructs(source)

    def _find(self, given: str) -> None:
        self.paths.append(path := os.path.realpath(given))
        is_folder = os.path.isdir(path)
        folder = Path(path) if is_folder else Path(path).parent
        vault = next(
            (str(above) for above in (folder, *folder.parents) if os.path.isdir(above / ".obsidian")), None
        )
        if is_folder:
            found = sorted(_walk(path, vault or path, vault), key=lambda source: os.path.islink(source.path))
            for source in found:
                self._add(source)
            if not found:
                self.empty_folders.append(path)
        else:
            source = Source(given, vault or str(folder), in_vault=bool(vault))
            self._add(attrs.evolve(source, path=path, is_instructions=_instructs(source)))

    def _index(self, folder: str) -> dict[str, str] | None:
        """The labels of the folder's MEMORY.md, if it has one."""
        if folder not in self._indexes:
            self._indexes[folder] = None
            with suppress(UnreadableError, OSError):
                self._indexes[folder] = instructions.index_labels(_text(f"{folder}/MEMORY.md"))
        return self._indexes[folder]

    def _read(self, source: Source) -> Iterator[Note]:
        saved, name = _text(source.path), source.path.lower()
        text = saved.replace("\r", "\n")
        if not name.endswith(_MARKDOWN) and (name.endswith(_JSON) or re.match(r'\s*[{\[]\s*["{]', text)):
            yield from dumps.read_json(source, text)
            return
        if not name.endswith((*_MARKDOWN, ".txt")):
            raise UnreadableError("it is neither Markdown nor JSON")
        properties, body = split_note(text)
        folder = os.path.dirname(source.path)
        if exported.MARKER in properties:
            # A record's text may hold a lone CR.
            kept = saved[len(saved) - len(body) :] if "\n" in saved else body
            yield exported.read_exported(source, properties, kept)
            return
        if (source.is_instructions and "permalink" not in properties) or source.path.endswith("/MEMORY.md"):
            body = syntax.without_comments(body, syntax.HTML_COMMENT)
            for include in instructions.includes(body):
                parent, file = os.path.split(
                    os.path.join(folder, os.path.expanduser(include.replace("\0", "")))
                )
                self._add(
                    Source(os.path.join(os.path.realpath(parent), file), source.root, is_instructions=True)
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


def _instructs(source: Source) -> bool:
    """Whether the file is named as an agent's instructions are. In a vault, ``Gemini.md`` is a note like any other."""
    return bool(re.search(_INSTRUCTIONS, source.path, re.NOFLAG if source.in_vault else re.IGNORECASE))


def _walk(top: str, root: str, vault: str | None) -> Iterator[Source]:
    """The notes under ``top``, in order. Links to folders are not followed."""
    pending = [(top, _templates(vault) if vault else [])]
    while pending:
        folder, templates = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            yield Source(folder, root, problems=(error.strerror or str(error),))
            continue
        if any(entry.name == ".obsidian" for entry in entries):
            templates = _templates(folder)
        below = []
        for entry in entries:
            name = entry.name.lower()
            if (name.startswith(".") and (templates or name not in _AGENT_FOLDERS)) or name == "node_modules":
                continue
            if entry.is_dir(follow_symlinks=False):
                if fold_path(entry.path) not in templates:
                    below.append((entry.path, templates))
            elif name.endswith(_MARKDOWN) or (not templates and _may_be_dump(entry)):
                yield Source(entry.path, root, in_vault=bool(templates))
        pending += reversed(below)


def _templates(vault: str) -> list[str]:
    """The vault's folders that hold no notes, as `fold_path` spells them: its settings and its templates."""
    folders = [".obsidian"]
    for file, key in _TEMPLATE_SETTINGS:
        with suppress(UnreadableError, OSError, ValueError, LookupError, TypeError):
            folders.append(json.loads(_text(f"{vault}/.obsidian/{file}"))[key])
    return [fold_path(os.path.normpath(f"{vault}/{folder}")) for folder in folders]


def _may_be_dump(entry: os.DirEntry[str]) -> bool:
    """Whether a file that was not asked for by name looks like memories, and not like settings or a log."""
    if not entry.name.lower().endswith(_JSON) or not os.path.isfile(entry):
        return False
    with suppress(OSError), open(entry, "rb") as file:
        start = file.read(64 * 1024)
        return entry.name.lower().startswith(("memory.", "memories.", "mem0")) or bool(
            re.search(rb'"(?:entityType|relationType|memory)"\s*:\s*"', start)
        )
    return True


def _text(path: str) -> str:
    status = os.stat(path)
    limit = MAX_MARKDOWN_BYTES if path.lower().endswith(_MARKDOWN) else MAX_JSON_BYTES
    if not stat.S_ISREG(status.st_mode):
        raise UnreadableError("it is not a regular file")
    if status.st_size > limit:
        raise UnreadableError(f"it is {status.st_size:,} bytes long, and the limit is {limit:,}")
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            text = file.read().replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise UnreadableError(
            f"it is not UTF-8 ({error.reason} at byte {error.start}); save it as UTF-8"
        ) from error
    if "\0" in text:
        raise UnreadableError("it holds a NUL character, so it is binary or UTF-16; save it as UTF-8")
    return text
