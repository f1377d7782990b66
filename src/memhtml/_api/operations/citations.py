"""The operations that compare facts with the code that they cite."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, NamedTuple

from memhtml._api.encoding import answer, plain
from memhtml._api.memory import Memory, own, routed
from memhtml._api.operation import Answer, tool
from memhtml._api.operations.drafts import RecordPath
from memhtml._api.operations.filters import filter_shape, resolved
from memhtml._api.problems import Fx, Problem
from memhtml._api.requests import Argument, Flag
from memhtml.head import Filter

if TYPE_CHECKING:
    from memhtml.store import Checked, Confirmed, Store

_FILTER = filter_shape("about")


class Check(NamedTuple):
    where: Annotated[Filter, _FILTER]
    all: Annotated[bool, Flag("Show the records that hold, too."), Argument("Also those that hold.")] = False
    since: Annotated[
        str | None,
        Flag("Only what changed since this commit of the project. Exit with 1 if a fact went stale.", "REV"),
        Argument("Only what changed since this commit."),
    ] = None


@tool("memory_check", "reads")
async def check(fx: Fx, memory: Memory, request: Check) -> Answer[Checked]:
    """List the facts whose cited code has changed or is gone, with the diffs. Confirm, correct or archive each."""
    where = await resolved(fx, own(memory).root, request.where)
    found = await fx(memory.check(where, since=request.since, all=request.all))
    records = [plain(record) | {"stale": record.stale} for record in found.records]
    stale = sum(record.state in ("changed", "gone") for record in found.records)
    problem = None
    if stale and request.since is not None:
        advice = "Run `memhtml confirm PATH` for each that is still true, and correct or archive the others."
        problem = Problem("ERR_STALE", f"{stale:,} {'fact' if stale == 1 else 'facts'} went stale", (advice,))
    return Answer("memory.checked", found, {"records": records, "checked": found.checked}, problem)


class Confirm(NamedTuple):
    path: RecordPath
    cites: Annotated[
        tuple[str, ...],
        Flag("Cite this in place of its old citations. Repeatable.", "CITE", "cite"),
        Argument("To replace its citations."),
    ] = ()
    if_unchanged: str | None = None


@tool("memory_confirm", "replaces")
@routed
async def confirm(fx: Fx, store: Store, request: Confirm) -> Answer[Confirmed]:
    """Say that a stale fact is still true, once you have read its code."""
    done = store.confirm(request.path, cites=request.cites or None, if_unchanged=request.if_unchanged)
    return answer("memory.confirmed", await fx(done))
