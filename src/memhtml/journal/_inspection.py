"""Reading a whole journal, and saying what is wrong with it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeAlias, final

import attrs
from returns.result import Success

from memhtml.effect import split
from memhtml.journal._disk import entry_names, entry_path, read_file, understand
from memhtml.journal._failures import UnknownEntryType, UnreadableEntry, quoted
from memhtml.journal.entry import EntryRef, JournalEntry, matching

_Code: TypeAlias = Literal[
    "invalid-entry", "unknown-entry-type", "stale-entry", "missing-reference", "unresolvable-ref"
]


@final
@attrs.frozen(kw_only=True)
class Issue:
    """One problem, in the file at ``path``. ``entry`` is the entry's name, if the file could be read."""

    code: _Code
    path: Path
    entry: str | None = None
    message: str
    hint: str

    @property
    def severity(self) -> Literal["error", "warning"]:
        """An error needs repair; a warning does not. Neither hides another entry."""
        return "error" if self.code in ("invalid-entry", "missing-reference") else "warning"


@final
@attrs.frozen(kw_only=True)
class Inspection:
    """The readable entries in name order, and the issues of the whole journal."""

    entries: tuple[JournalEntry, ...]
    issues: tuple[Issue, ...]


@final
@attrs.frozen(kw_only=True)
class Verification:
    """How many entries are readable, and the issues, those of refs included."""

    entries: int
    issues: tuple[Issue, ...]


def inspect_files(directory: Path, grep: str) -> Inspection:
    """Read every entry. Blocks, and raises ``OSError`` only if the directory cannot be listed."""
    entries: list[JournalEntry] = []
    issues: list[Issue] = []
    for name in entry_names(directory):
        found = _read(entry_path(directory, name))
        if isinstance(found, JournalEntry):
            entries.append(found)
        elif found:
            issues.append(found)
    entries.sort(key=lambda entry: entry.name)
    issues += _stale(directory, entries)
    issues += _missing_references(directory, entries)
    return Inspection(entries=matching(entries, grep), issues=tuple(issues))


def _read(path: Path) -> JournalEntry | Issue | None:
    try:
        data = read_file(path)
    except OSError as error:
        return _skipped(path, UnreadableEntry(path=path, reason=f"the file cannot be read: {error.strerror}"))
    if data is None:  # Deleted since the directory was listed.
        return None
    read = split(understand(path, data))
    return read.unwrap().entry if isinstance(read, Success) else _skipped(path, read.failure())


def _skipped(path: Path, failure: UnreadableEntry | UnknownEntryType) -> Issue:
    code: _Code = "invalid-entry" if isinstance(failure, UnreadableEntry) else "unknown-entry-type"
    return Issue(code=code, path=path, message=failure.reason, hint=" ".join(failure.suggestions))


def _stale(directory: Path, entries: list[JournalEntry]) -> Iterator[Issue]:
    for entry in entries:
        if entry.status.strip().lower() == "stale":
            hint = "Bring it up to date and change its status, or delete it."
            yield _about(directory, entry, "stale-entry", "is marked stale", hint)


def _missing_references(directory: Path, entries: list[JournalEntry]) -> Iterator[Issue]:
    readable = {entry.name for entry in entries}
    for entry in entries:
        for name in entry.references:
            if name not in readable:
                problem = f"refers to {name}, which is not a readable entry"
                hint = f"Write or repair {name}, or take it out of the references."
                yield _about(directory, entry, "missing-reference", problem, hint)


def unresolvable(directory: Path, entry: JournalEntry, ref: EntryRef) -> Issue:
    """The issue for a ref that a resolver rejected."""
    problem = f"has a {ref.kind} ref that no longer resolves: {quoted(ref.target)}"
    hint = "Point the ref at where its target is now, or take it out."
    if ref.target.startswith("memory:"):
        hint += " If the memory is in another store, name that with --repo."
    return _about(directory, entry, "unresolvable-ref", problem, hint)


def _about(directory: Path, entry: JournalEntry, code: _Code, problem: str, hint: str) -> Issue:
    path = entry_path(directory, entry.name)
    return Issue(code=code, path=path, entry=entry.name, message=f"{entry.name} {problem}", hint=hint)
