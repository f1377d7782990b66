"""The tools that work on the handoff journal of the repository in which the server was started."""

from collections.abc import Sequence
from typing import Any, get_args

from memhtml._api import journal as _wire
from memhtml._mcp._memory import Fx
from memhtml._mcp._tool import Json, choice, in_snake_case, string, strings, tool, typed
from memhtml.journal import EntryType, open_journal
from memhtml.journal.brief import DEFAULT_BUDGET, MIN_BUDGET
from memhtml.store import Store

_IF_REVISION = string("Fail if it has changed since.")


@tool("reads", budget=typed("integer", "In bytes.", minimum=MIN_BUDGET))
async def journal_brief(fx: Fx, store: Store, budget: int = DEFAULT_BUDGET) -> Json:
    """Call at the start of a run: the open plans, decisions and dead ends that earlier runs left for this code
    repository."""
    return _wire.brief_data(await fx((await fx(open_journal())).brief(budget=budget)))


@tool("reads", grep=string("Text to look for."))
async def journal_list(fx: Fx, store: Store, grep: str = "") -> Json:
    """The journal's entries."""
    return _wire.inspection_data(await fx((await fx(open_journal())).inspect(grep=grep)))


@tool("reads", "name", name=string())
async def journal_get(fx: Fx, store: Store, name: str) -> Json:
    """One journal entry, whole."""
    return _wire.entry_data(await fx((await fx(open_journal())).get(name)))


@tool(
    "replaces",
    "name",
    name=string("In kebab-case."),
    type=choice(get_args(EntryType), "Needed for a new entry."),
    status=string("A plan that is done leaves the brief."),
    body=string("Prose. A pointer has none; an elimination needs it."),
    excerpt=string("The evidence. Only for an elimination, which needs it."),
    refs=strings("At least one 'kind: target'. Kinds: query, node, output, command, doc."),
    references=strings("Names of related entries."),
    clear=typed("array", "Fields to empty.", items=choice(["status", "body", "references"])),
    if_revision=_IF_REVISION,
)
async def journal_put(
    fx: Fx, store: Store, name: str, refs: Sequence[str] = (), references: Sequence[str] = (), **given: Any
) -> Json:
    """Tell the next run where work stopped (plan), what was decided, what was ruled out (elimination) or where to
    look (pointer). On an existing entry it changes only the fields given."""
    lists: dict[str, Any] = {"refs": "\n".join(refs), "references": ",".join(references)}
    return _wire.entry_data(await fx(_wire.put(await fx(open_journal()), name, **lists, **given)))


@tool("replaces", "name", name=string(), if_revision=_IF_REVISION)
async def journal_delete(fx: Fx, store: Store, name: str, if_revision: str | None = None) -> Json:
    """Delete a journal entry for good."""
    await fx((await fx(open_journal())).delete(name, if_revision=if_revision))
    return _wire.deletion_data(name)


@tool("reads")
async def journal_verify(fx: Fx, store: Store) -> Json:
    """Find damaged or stale entries, and dead refs."""
    return _wire.verification_data(await fx((await fx(open_journal())).verify(store=store)))


@tool("replaces", "name", name=string())
async def journal_promote(fx: Fx, store: Store, name: str) -> Json:
    """Copy a journal entry that deserves to last into the store, replacing its earlier copy."""
    return in_snake_case(
        _wire.promotion_data(await fx((await fx(open_journal())).promote(name, store=store)))
    )
