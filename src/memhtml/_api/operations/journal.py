"""The operations on a handoff journal."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_args

from memhtml._api.operation import Answer, Fx, Json, Problem, choice, string, strings, tool, typed
from memhtml.journal import (
    Brief,
    EntryField,
    EntryType,
    Inspection,
    InvalidEntry,
    Issue,
    Journal,
    JournalEntry,
    Promotion,
    Verification,
    parse_refs,
)
from memhtml.journal.brief import DEFAULT_BUDGET, MIN_BUDGET
from memhtml.journal.entry import fields_given

if TYPE_CHECKING:
    from memhtml.store import Store

CLEARABLE = ("status", "body", "references")
_IF_REVISION = string("Fail if it has changed since. Empty means that it must not exist.")


@tool("journal_brief", "reads", budget=typed("integer", "In bytes.", minimum=MIN_BUDGET))
async def brief(fx: Fx, book: Journal, budget: int = DEFAULT_BUDGET) -> Answer[Brief]:
    """Call at the start of a run: the open plans, decisions and dead ends that earlier runs left for this code
    repository."""
    made = await fx(book.brief(budget=budget))
    # Counts, since the names of what did not fit would themselves break the budget.
    counts = {"whole": len(made.whole), "shortened": len(made.shortened), "omitted": len(made.omitted)}
    return Answer("journal.brief", made, {"markdown": made.markdown, **counts})


@tool("journal_list", "reads", grep=string("Text to look for."))
async def list_entries(fx: Fx, book: Journal, grep: str = "") -> Answer[Inspection]:
    """The journal's entries."""
    found = await fx(book.inspect(grep=grep))
    data = {"records": [_entry(it).data for it in found.entries], "issues": _issues(found.issues)}
    return Answer("journal.list", found, data, _errors(found.issues))


@tool("journal_get", "reads", "name", name=string())
async def get(fx: Fx, book: Journal, name: str) -> Answer[JournalEntry]:
    """One journal entry, whole."""
    return _entry(await fx(book.get(name)))


@tool(
    "journal_put",
    "replaces",
    "name",
    name=string("In kebab-case."),
    type=choice(get_args(EntryType), "Needed for a new entry."),
    status=string("A plan that is done leaves the brief."),
    body=string("Prose. A pointer has none; an elimination needs it."),
    excerpt=string("The evidence. Only for an elimination, which needs it."),
    refs=strings("At least one 'kind: target'. Kinds: query, node, output, command, doc."),
    references=strings("Names of related entries."),
    clear=typed("array", "Fields to empty.", items=choice(CLEARABLE)),
    if_revision=_IF_REVISION,
)
async def put(
    fx: Fx,
    book: Journal,
    store_root: Path,
    type: str = "",
    refs: Sequence[str] = (),
    references: Sequence[str] = (),
    clear: Collection[EntryField] = (),
    amend: bool = False,
    if_revision: str | None = None,
    allow_secrets: bool = False,
    **texts: Any,
) -> Answer[JournalEntry]:
    """Tell the next run where work stopped (plan), what was decided, what was ruled out (elimination) or where to
    look (pointer). On an existing entry it changes only the fields given."""
    change = JournalEntry(
        type=cast("EntryType", type.lower()),
        refs=fx.bind(parse_refs("\n".join(refs))),
        references=filter(None, map(str.strip, ",".join(references).split(","))),
        **texts,
    )
    given = fields_given(change)
    if both := [field for field in given if field in clear]:
        fx.fail(InvalidEntry(reason=f"{both[0]} is both given and cleared"))
    updated = book.update(
        change,
        mask=(*given, *clear),
        allow_missing=not amend,
        if_revision=if_revision,
        store_root=store_root,
        allow_secrets=allow_secrets,
    )
    answer = _entry(await fx(updated))
    if warnings := answer.result.warnings:
        answer.data["warnings"] = list(warnings)
    return answer


@tool("journal_delete", "replaces", "name", name=string(), if_revision=_IF_REVISION)
async def delete(fx: Fx, book: Journal, name: str, if_revision: str | None = None) -> Answer[None]:
    """Delete a journal entry for good."""
    await fx(book.delete(name, if_revision=if_revision))
    return Answer("journal.deleted", None, {"deleted": name})


@tool("journal_verify", "reads")
async def verify(fx: Fx, book: Journal, store: Store) -> Answer[Verification]:
    """Find damaged or stale entries, and dead refs."""
    found = await fx(book.verify(store=store))
    data = {"records": found.entries, "issues": _issues(found.issues)}
    return Answer("journal.verified", found, data, _errors(found.issues))


@tool("journal_promote", "replaces", "name", name=string())
async def promote(
    fx: Fx, book: Journal, store: Store, name: str, type: Any = None, workspace: str | None = None
) -> Answer[Promotion]:
    """Copy a journal entry that deserves to last into the store, replacing its earlier copy."""
    done = await fx(book.promote(name, store=store, memory_type=type and type.lower(), workspace=workspace))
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
    return Answer("journal.entry", entry, {key: it for key, it in data.items() if it not in ("", [])})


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
