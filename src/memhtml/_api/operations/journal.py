"""The operations on a handoff journal."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, cast

from memhtml._api.operation import Answer, tool
from memhtml._api.problems import Fx, Json, Problem
from memhtml._api.requests import Argument, Between, Flag, Operand
from memhtml.journal import (
    DEFAULT_BUDGET,
    MIN_BUDGET,
    Brief,
    EntryType,
    Inspection,
    InvalidEntry,
    Issue,
    Journal,
    JournalEntry,
    Promotion,
    Verification,
    fields_given,
    parse_refs,
)

if TYPE_CHECKING:
    from memhtml.record import MemoryType
    from memhtml.store import Store

_Name = Annotated[str, Operand(), Argument()]
_IfRevision = Annotated[
    str | None,
    Flag("Fail unless the entry still has this revision, which get shows.", "REV"),
    Argument("Fail if it has changed since. Empty means that it must not exist.", may_be_empty=True),
]


class Summarize(NamedTuple):
    budget: Annotated[
        int, Between(MIN_BUDGET), Flag("The most that the Markdown may take.", "BYTES"), Argument("In bytes.")
    ] = DEFAULT_BUDGET


@tool("journal_brief", "reads")
async def brief(fx: Fx, book: Journal, request: Summarize) -> Answer[Brief]:
    """Call at the start of a run: the open plans, decisions and dead ends that earlier runs left for this code
    repository."""
    made = await fx(book.brief(budget=request.budget))
    # Counts, since the names of what did not fit would themselves break the budget.
    counts = {"whole": len(made.whole), "shortened": len(made.shortened), "omitted": len(made.omitted)}
    return Answer("journal.brief", made, {"markdown": made.markdown, **counts})


class List(NamedTuple):
    grep: Annotated[
        str, Flag("Only entries that hold this text, in any case.", "TEXT"), Argument("Text to look for.")
    ] = ""


@tool("journal_list", "reads")
async def list_entries(fx: Fx, book: Journal, request: List) -> Answer[Inspection]:
    """The journal's entries."""
    found = await fx(book.inspect(grep=request.grep))
    data = {"records": [_entry(entry).data for entry in found.entries], "issues": _issues(found.issues)}
    return Answer("journal.list", found, data, _errors(found.issues))


class Get(NamedTuple):
    name: _Name


@tool("journal_get", "reads")
async def get(fx: Fx, book: Journal, request: Get) -> Answer[JournalEntry]:
    """One journal entry, whole."""
    return _entry(await fx(book.get(request.name)))


class Put(NamedTuple):
    name: Annotated[str, Operand(), Argument("In kebab-case.")]
    type: Annotated[
        str,
        Flag("pointer, decision, plan or elimination.", "TYPE"),
        Argument("Needed for a new entry.", kind=EntryType),
    ] = ""
    status: Annotated[
        str,
        Flag("Free text. A plan that is done leaves the brief; stale is flagged."),
        Argument("A plan that is done leaves the brief."),
    ] = ""
    body: Annotated[
        str,
        Flag("The prose. An elimination needs it; a pointer has none.", once=True),
        Argument("Prose. A pointer has none; an elimination needs it."),
    ] = ""
    excerpt: Annotated[
        str,
        Flag("The evidence, copied in. Only for an elimination, which needs it."),
        Argument("The evidence. Only for an elimination, which needs it."),
    ] = ""
    refs: Annotated[
        tuple[str, ...],
        Flag("What the entry points at. Repeatable.", '"KIND: TARGET"', "ref"),
        Argument("At least one 'kind: target'. Kinds: query, node, output, command, doc."),
    ] = ()
    references: Annotated[
        tuple[str, ...],
        Flag("A related entry. Repeatable.", "NAME", "reference"),
        Argument("Names of related entries."),
    ] = ()
    clear: Annotated[
        tuple[Literal["status", "body", "references"], ...],
        Flag("Empty this field. Repeatable."),
        Argument("Fields to empty."),
    ] = ()
    amend: Annotated[bool, Flag("Fail if there is no such entry, instead of creating it.")] = False
    if_revision: _IfRevision = None
    allow_secrets: bool = False


@tool("journal_put", "replaces")
async def put(fx: Fx, book: Journal, store_root: Path, request: Put) -> Answer[JournalEntry]:
    """Tell the next run where work stopped (plan), what was decided, what was ruled out (elimination) or where to
    look (pointer). On an existing entry it changes only the fields given."""
    change = JournalEntry(
        name=request.name,
        type=cast("EntryType", request.type.lower()),
        refs=fx.bind(parse_refs("\n".join(request.refs))),
        references=filter(None, map(str.strip, ",".join(request.references).split(","))),
        status=request.status,
        body=request.body,
        excerpt=request.excerpt,
    )
    given = fields_given(change)
    if both := [field for field in given if field in request.clear]:
        fx.fail(InvalidEntry(reason=f"{both[0]} is both given and cleared"))
    updated = book.update(
        change,
        mask=(*given, *request.clear),
        allow_missing=not request.amend,
        if_revision=request.if_revision,
        store_root=store_root,
        allow_secrets=request.allow_secrets,
    )
    answer = _entry(await fx(updated))
    if warnings := answer.result.warnings:
        answer.data["warnings"] = list(warnings)
    return answer


class Delete(NamedTuple):
    name: _Name
    if_revision: _IfRevision = None


@tool("journal_delete", "replaces")
async def delete(fx: Fx, book: Journal, request: Delete) -> Answer[str]:
    """Delete a journal entry for good."""
    await fx(book.delete(request.name, if_revision=request.if_revision))
    return Answer("journal.deleted", request.name, {"deleted": request.name})


@tool("journal_verify", "reads")
async def verify(fx: Fx, book: Journal, store: Store) -> Answer[Verification]:
    """Find damaged or stale entries, and dead refs."""
    found = await fx(book.verify(store=store))
    data = {"records": found.entries, "issues": _issues(found.issues)}
    return Answer("journal.verified", found, data, _errors(found.issues))


class Promote(NamedTuple):
    name: _Name
    type: Annotated[
        str | None,
        Flag(
            "The memory's type. [default: precedent for a decision, verdict for an elimination, procedural for "
            "a plan, semantic for a pointer]",
            "TYPE",
        ),
    ] = None
    workspace: Annotated[
        str | None, Flag("File it here. [default: auto, the current project]", "NAME|auto")
    ] = None


@tool("journal_promote", "replaces")
async def promote(fx: Fx, book: Journal, store: Store, request: Promote) -> Answer[Promotion]:
    """Copy a journal entry that deserves to last into the store, replacing its earlier copy."""
    memory_type = cast("MemoryType | None", request.type and request.type.lower())  # the journal checks it
    done = await fx(
        book.promote(request.name, store=store, memory_type=memory_type, workspace=request.workspace)
    )
    data = {
        "name": done.name,
        "outcome": done.outcome,
        "path": done.path,
        "commitSha": done.commit_sha,
        "notCarried": [{"ref": ref, "reason": reason} for ref, reason in done.not_carried],
        "warnings": list(done.warnings),
    }
    return Answer("journal.promoted", done, data)


async def cursor(fx: Fx, book: Journal) -> Answer[str]:
    found = await fx(book.read_cursor())
    warning = "The cursor is read-only and may be out of date. Note where work stopped in a plan instead."
    return Answer("journal.cursor", found, {"cursor": found, "warning": warning})


def directory(book: Journal) -> Answer[str]:
    return Answer("journal.dir", str(book.directory), {"dir": str(book.directory)})


def _entry(entry: JournalEntry) -> Answer[JournalEntry]:
    """The answer that shows one entry. Its data leaves out empty text and lists."""
    data: Json = {
        "name": entry.name,
        "type": entry.type,
        "status": entry.status,
        "refs": [{"kind": ref.kind, "target": ref.target} for ref in entry.refs],
        "references": list(entry.references),
        "created": entry.created,
        "updated": entry.updated,
        "excerpt": entry.excerpt,
        "body": entry.body,
        "revision": entry.revision,
    }
    return Answer(
        "journal.entry", entry, {key: value for key, value in data.items() if value not in ("", [])}
    )


def _issues(issues: Iterable[Issue]) -> list[Json]:
    return [
        {
            "severity": issue.severity,
            "code": issue.code,
            "path": str(issue.path),
            **({"record": issue.entry} if issue.entry else {}),
            "message": issue.message,
            "hint": issue.hint,
        }
        for issue in issues
    ]


def _errors(issues: Iterable[Issue]) -> Problem | None:
    errors = [issue for issue in issues if issue.severity == "error"]
    if not errors:
        return None
    count = f"{len(errors)} errors, the first" if errors[1:] else "an error"
    message = f"the journal has {count} in {errors[0].path.name}: {errors[0].message}"
    return Problem("ERR_INVALID_MEMORY", message, (errors[0].hint,))
