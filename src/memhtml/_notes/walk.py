"""Decides which files an import reads without their having been named, and reads a file's text."""

import json
import os
import re
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from returns.result import Failure

from memhtml._core.format.paths import BUCKETS, fold_path
from memhtml._core.git.process import attempt
from memhtml._core.git.project import top_level
from memhtml._core.git.project.ignored import ignored_paths
from memhtml._core.os.threads import stop_if_abandoned
from memhtml._notes.exported import MARKER
from memhtml._notes.model import Source, UnreadableError
from memhtml._notes.readers.frontmatter import first, split_note
from memhtml.effect import split

MAX_MARKDOWN_BYTES = 4 * 1024 * 1024
MAX_JSON_BYTES = 256 * 1024 * 1024

MARKDOWN = (".md", ".markdown")
JSON = (".json", ".jsonl", ".ndjson")
IGNORED = "git ignores it, so it was left out; name it to import it"

_AGENT_FOLDERS = (".claude", ".gemini", ".codex")
_INSTRUCTIONS = r"/(?:(?:CLAUDE|AGENTS|GEMINI)(?:\.local|\.override)?|\.claude/rules/.*)\.md$"
# Obsidian's own setting, and that of the Templater plugin.
_TEMPLATE_SETTINGS = (
    ("templates.json", "folder"),
    ("plugins/templater-obsidian/data.json", "templates_folder"),
)


class _Folder(NamedTuple):
    """``shown`` is the path by which the walk came to it, which differs if that was through a link."""

    path: str
    shown: str
    templates: list[str]


class Walker:
    """Finds notes. ``ignored`` gathers the Markdown files that it left out because git ignores them."""

    def __init__(self) -> None:
        self.ignored: dict[str, None] = {}
        self._checkouts: dict[Path, set[str] | str] = {}

    def _ignored_in(self, checkout: Path | None) -> set[str]:
        """Raises `UnreadableError` if git cannot tell, since any file there may then be a private one."""
        if checkout is None or not os.path.lexists(checkout / ".git"):
            return set()
        if checkout not in self._checkouts:
            answer = split(attempt("ls-files", ignored_paths, checkout))
            self._checkouts[checkout] = (
                str(answer.failure()) if isinstance(answer, Failure) else answer.unwrap()
            )
        if isinstance(ignored := self._checkouts[checkout], str):
            raise UnreadableError(f"git cannot tell what it ignores there, so name each file: {ignored}")
        return ignored

    def check_target(self, real: str, root: str) -> None:
        """Raise `UnreadableError` unless a link or an include under ``root`` may be followed to this real path."""
        target, checkout = Path(real), top_level(Path(root))
        # A repository of dotfiles does not make the whole home folder one project.
        is_project = checkout and str(checkout) != os.path.realpath(os.path.expanduser("~"))
        if not target.is_relative_to(checkout if checkout and is_project else root):
            raise UnreadableError(f"it leads out of the folder, to {real}; name that to import it")
        if os.path.exists(real):
            ignored = self._ignored_in(top_level(target.parent))
            if any(
                str(path) in ignored
                for path in (target, *target.parents)
                if not Path(root).is_relative_to(path)
            ):
                raise UnreadableError(f"git ignores {real}; name that to import it")

    def walk(self, top: str, given: str, vault: str | None) -> Iterator[Source]:
        """The notes under ``top`` in order, and then those in each folder that is linked from there.

        ``top`` is the real path of the folder that was named as ``given``.
        """
        root = vault or top
        links = deque([_Folder(top, given, _templates(vault) if vault else [])])
        followed = set()
        while links:
            link = links.popleft()
            real = os.path.realpath(link.path)
            # The same folder may hold rules by one of its names, and plain notes by another.
            visit = real, "/.claude/" in f"{link.shown}/"
            if visit in followed or (link.path != top and Path(link.path).is_relative_to(real)):
                continue
            try:
                if link.path != top:
                    self.check_target(real, root)
                followed.add(visit)
                yield from self._tree(link._replace(path=real), top, root, links)
            except UnreadableError as error:
                yield Source(link.path, root, problems=[str(error)])

    def _tree(self, start: _Folder, top: str, root: str, links: deque[_Folder]) -> Iterator[Source]:
        pending = [(start, top_level(Path(start.path)))]
        while pending:
            stop_if_abandoned()
            (folder, shown, templates), checkout = pending.pop()
            try:
                entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
                names = {entry.name for entry in entries}
                checkout = Path(folder) if ".git" in names else checkout
                ignored = self._ignored_in(checkout)
            except (OSError, UnreadableError) as error:
                yield Source(folder, root, problems=[getattr(error, "strerror", None) or str(error)])
                continue
            templates = _templates(folder) if ".obsidian" in names else templates
            below = []
            for entry in entries:
                name, known_as = entry.name.lower(), f"{shown}/{entry.name}"
                is_hidden = name.startswith(".") and (templates or name not in _AGENT_FOLDERS)
                if is_hidden or (name == "node_modules" and not _exported_path(entry.path)):
                    continue
                if entry.path in ignored and not _is_of_export(top, entry.path):
                    if name.endswith(MARKDOWN):
                        self.ignored[entry.path] = None
                elif not os.path.isdir(entry):
                    if name.endswith(MARKDOWN) or (not templates and _may_be_dump(entry)):
                        is_instructions = instructs(known_as, in_vault=bool(templates))
                        yield Source(entry.path, root, bool(templates), is_instructions)
                elif entry.is_symlink():
                    links.append(_Folder(entry.path, known_as, templates))
                elif fold_path(entry.path) not in templates:
                    below.append((_Folder(entry.path, known_as, templates), checkout))
            pending += reversed(below)


def instructs(path: str, *, in_vault: bool) -> bool:
    """Whether the file is named as an agent's instructions are. In a vault, ``Gemini.md`` is a note like any other."""
    return bool(re.search(_INSTRUCTIONS, path, re.NOFLAG if in_vault else re.IGNORECASE))


def _exported_path(path: str) -> tuple[str, str] | None:
    """The first Markdown file at or under ``path`` and the path of its record, if `export` wrote it."""
    inside = (f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names)
    file = path if path.endswith(".md") else next((name for name in inside if name.endswith(".md")), "")
    with suppress(UnreadableError, OSError):
        if record := first(split_note(read_text(file))[0], MARKER):
            return file, record
    return None


def _is_of_export(top: str, path: str) -> bool:
    """Whether ``top`` is an export of which ``path`` is a part. A record's folder may have any name, such as dist."""
    is_in_place = os.path.relpath(path, top).partition("/")[0] in BUCKETS
    found = _exported_path(path) if is_in_place else None
    return found is not None and os.path.relpath(found[0], top).count("/") == found[1].count("/")


def _templates(vault: str) -> list[str]:
    """The vault's folders that hold no notes, as `fold_path` spells them: its settings and its templates."""
    folders = [".obsidian"]
    for file, key in _TEMPLATE_SETTINGS:
        with suppress(UnreadableError, OSError, ValueError, LookupError, TypeError):
            folders.append(json.loads(read_text(f"{vault}/.obsidian/{file}"))[key])
    return [fold_path(os.path.normpath(f"{vault}/{folder}")) for folder in folders]


def _may_be_dump(entry: os.DirEntry[str]) -> bool:
    """Whether a file that was not asked for by name looks like memories, and not like settings or a log."""
    if not entry.name.lower().endswith(JSON) or not os.path.isfile(entry):
        return False
    with suppress(OSError), open(entry, "rb") as file:
        start = file.read(64 * 1024)
        return entry.name.lower().startswith(("memory.", "memories.", "mem0")) or bool(
            re.search(rb'"(?:entityType|relationType|memory)"\s*:\s*"', start)
        )
    return True


def read_text(path: str) -> str:
    """The file's text, with LF for CRLF. Raises `UnreadableError` or ``OSError``."""
    status = os.stat(path)
    limit = MAX_MARKDOWN_BYTES if path.lower().endswith(MARKDOWN) else MAX_JSON_BYTES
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
