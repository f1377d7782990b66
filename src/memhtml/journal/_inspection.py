"""Reads a whole journal and finds its issues: bad files, missing references and refs whose target is gone."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, final
from urllib.parse import unquote

import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Success

from memhtml._core.format.citations import place_in
from memhtml._core.os.threads import in_thread
from memhtml.effect import split
from memhtml.journal._entry import EntryRef, JournalEntry, is_valid, matching
from memhtml.journal._failures import UnknownEntryType, UnreadableEntry, quoted
from memhtml.journal._files import entry_names, entry_path, read_file
from memhtml.journal._format import Malformed, parse, read_document

if TYPE_CHECKING:
    from memhtml.store import Store

_Code: TypeAlias = Literal[
    "invalid-entry",
    "unknown-entry-type",
    "stale-entry",
    "missing-reference",
    "unresolvable-ref",
    "changed-ref",
]

RefResolver: TypeAlias = Callable[[EntryRef], Awaitable[IOResult[object, object]]]
"""A check of one ref. It fails if the target is gone, and succeeds if it exists or was not checked."""

_URL = re.compile(r"[a-z][a-z0-9+.-]*://|(?:mailto|urn|doi):", re.IGNORECASE)
# The anchor, test name or line number that may follow a path.
_POSITION = re.compile(r"(?:#|::).*|(?::[0-9]+(?:-[0-9]+)?){1,2}\Z", re.DOTALL)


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
    """The number of readable entries, and the journal's issues, including refs that do not resolve."""

    entries: int
    issues: tuple[Issue, ...]


def inspect_files(directory: Path, grep: str) -> Inspection:
    """Read every entry. Blocks, and raises ``OSError`` only if the directory cannot be listed."""
    entries: list[JournalEntry] = []
    issues: list[Issue] = []
    for name in entry_names(directory):
        found = _sound_entry(directory, name) or _read_entry(entry_path(directory, name))
        if isinstance(found, JournalEntry):
            entries.append(found)
        elif found:
            issues.append(found)
    entries.sort(key=lambda entry: entry.name)
    for entry in entries:
        if entry.status.strip().lower() == "stale":
            hint = "Bring it up to date and change its status, or delete it."
            issues.append(_about(directory, entry, "stale-entry", "is marked stale", hint))
    issues += _missing_references(directory, entries)
    return Inspection(entries=matching(entries, grep), issues=tuple(issues))


def _sound_entry(directory: Path, name: str) -> JournalEntry | None:
    """The entry, if nothing is wrong with it. It takes half the time of `_read_entry`, which says what is."""
    try:
        entry = parse(name, read_file(f"{directory}/records/{name}.md") or b"").entry
    except (OSError, Malformed):
        return None
    return entry if is_valid(entry) else None


def _read_entry(path: Path) -> JournalEntry | Issue | None:
    try:
        data = read_file(path)
    except OSError as error:
        return _skipped(path, UnreadableEntry(path=path, reason=f"the file cannot be read: {error.strerror}"))
    if data is None:  # Deleted since the directory was listed.
        return None
    read = split(read_document(path, data))
    return read.unwrap().entry if isinstance(read, Success) else _skipped(path, read.failure())


def _skipped(path: Path, failure: UnreadableEntry | UnknownEntryType) -> Issue:
    code: _Code = "invalid-entry" if isinstance(failure, UnreadableEntry) else "unknown-entry-type"
    return Issue(code=code, path=path, message=failure.reason, hint=" ".join(failure.suggestions))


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


def memory_path(ref: EntryRef) -> str | None:
    """The path in a ``node: memory:<path>`` ref, or ``None`` for any other ref."""
    if ref.kind == "node" and ref.target.startswith("memory:"):
        return ref.target.removeprefix("memory:").strip().partition("#")[0].lstrip("/")
    return None


def _file_path(ref: EntryRef) -> str | None:
    if ref.kind in ("doc", "node") and ref.target.startswith("file:"):
        path = ref.target.removeprefix("file:").strip()
        return unquote(path[2:]) if path.startswith("///") else path
    return ref.target if ref.kind == "doc" and not _URL.match(ref.target) else None


def _in_repository(repository: Path, path: str) -> bool:
    """Whether the checkout has the path, which may end in a line number, an anchor or a test's name."""
    from memhtml.journal._drift import is_in  # late, since only `verify` looks at files

    return is_in(repository, (path, _POSITION.sub("", path, count=1)))


def cited_lines(entry: JournalEntry) -> dict[EntryRef, str]:
    """The refs that name lines of a file, each as a citation."""
    paths = {ref: _file_path(ref) for ref in entry.refs}
    return {ref: path for ref, path in paths.items() if path and place_in(path).first}


def drifted(
    directory: Path, repository: Path, entries: Iterable[JournalEntry]
) -> dict[tuple[str, EntryRef], Issue | None]:
    """For each ref whose lines have a fingerprint, by its entry's name: its issue, or ``None`` if they hold. Blocks."""
    citing = [(entry, cited) for entry in entries if (cited := cited_lines(entry))]
    if not citing:
        return {}
    from memhtml.journal._drift import Drift

    drift, issues = Drift(directory, repository), dict[tuple[str, EntryRef], Issue | None]()
    for entry, cited in citing:
        findings = drift.findings(entry.name)
        for ref, found in ((ref, findings[target]) for ref, target in cited.items() if target in findings):
            issue = unresolvable(directory, entry, ref) if found.state == "gone" else None
            if found.state == "changed":
                problem = (
                    f"has a ref whose code has changed: {quoted(ref.target)} is now {quoted(found.now or '')}"
                )
                hint = "Read that code, bring the entry up to date, and write its refs again."
                issue = _about(directory, entry, "changed-ref", problem, hint)
            issues[entry.name, ref] = issue
    return issues


def default_resolver(repository: Path | None, store: Store | None) -> RefResolver:
    """A resolver that looks for files in ``repository`` and memories in ``store``, if each is given."""

    async def resolve(ref: EntryRef) -> IOResult[object, object]:
        if store is not None and (memory := memory_path(ref)) is not None:
            return await store.resolve(memory)
        path = _file_path(ref)
        if repository and path is not None and not await in_thread(_in_repository, Path(repository), path):
            return IOFailure(ref)
        return IOSuccess(ref)

    return resolve
