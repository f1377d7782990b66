"""Land a batch of drafts as one commit, and word the result of each."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from memhtml._core.head.view import map_over
from memhtml._core.landing.commits import message
from memhtml._core.planning.config import load_write_bar
from memhtml._core.planning.edits import labels_of
from memhtml.effect import Do, Raise
from memhtml.failures import InvalidMemory
from memhtml.record import Draft
from memhtml.store._branch import Branch
from memhtml.store._changing.plan import MAX_OPS, Placed, Plan, Rendered
from memhtml.store._failures import (
    ApplyFailure,
    BatchRejected,
    ChangeFailure,
    DraftFailure,
)
from memhtml.store._results import Applied, Written

T = TypeVar("T")


def written(
    placed: Placed,
    sha: str | None,
    contradicts: Sequence[str],
    supersedes: Sequence[str],
    warnings: Sequence[str],
) -> Written:
    """The result for one draft of the commit ``sha``. ``warnings`` are added to its own."""
    return Written(
        path=placed.item.path,
        id=placed.item.id,
        content_hash=placed.item.record.content_hash,
        deduped=placed.deduped,
        commit_sha=sha
        if placed.item.new
        or supersedes
        or placed.item.values
        or placed.item.labels != labels_of(placed.item.record)
        else None,
        contradicts=tuple(contradicts),
        supersedes=tuple(supersedes),
        warnings=tuple(dict.fromkeys((*placed.warnings, *warnings))),
    )


async def apply(
    fx: Raise[ApplyFailure],
    branch: Branch,
    drafts: Sequence[Draft],
    continue_on_error: bool,
    consolidate: bool,
) -> Applied:
    require_within_cap(fx, len(drafts))

    def planning(plan: Plan) -> tuple[Plan, list[Placed | DraftFailure]]:
        results = _write_each(plan, drafts)
        failures = {at: result for at, result in enumerate(results) if not isinstance(result, Placed)}
        if failures and not continue_on_error:
            fx.fail(BatchRejected(failures=failures))
        if consolidate:
            plan.consolidate(result.item for result in results if isinstance(result, Placed))
        return plan, results

    sessions = {draft.session_id for draft in drafts}
    summary = str(drafts[0].title) if len(drafts) == 1 else f"{len(drafts)} memories"
    text = message("batch", summary, session=sessions.pop() if len(sessions) == 1 else None)
    (plan, results), sha, contradictions, warnings = await branch.change(fx, planning, text)
    # What is about no draft is said once, with the first that was written.
    of_drafts = set(plan.screen.warnings)
    general = [warning for warning in warnings if warning not in of_drafts]
    first = next((result for result in results if isinstance(result, Placed)), None)
    against, retired = defaultdict(list), defaultdict(list)
    for found in contradictions:
        against[found.path].append(found.against)
    for item in plan.items.values():
        retired[item.successor].append(item.path)
    answers = (
        written(
            result, sha, against[result.item.path], retired[result.item], general if result is first else ()
        )
        if isinstance(result, Placed)
        else result
        for result in results
    )
    return Applied(results=tuple(answers), commit_sha=sha)


async def rehearse(fx: Raise[ChangeFailure], branch: Branch, planning: Callable[[Plan], T]) -> T:
    """Plan and check a change over the tip, without the lock, and land nothing."""
    bar = await fx(load_write_bar(branch.root))
    return (await branch.look(fx, lambda view: branch.stage(fx, view, bar, planning)))[0]


async def refusals(
    fx: Raise[ApplyFailure], branch: Branch, drafts: Sequence[Draft]
) -> dict[int, DraftFailure]:
    """The drafts that `apply` would refuse as the store is now, by position. Nothing is written."""
    results = await rehearse(fx, branch, lambda plan: _write_each(plan, drafts))
    return {at: result for at, result in enumerate(results) if not isinstance(result, Placed)}


def _write_each(plan: Plan, drafts: Sequence[Draft]) -> list[Placed | DraftFailure]:
    """All are rendered before any is placed, so that the code of each half stays in the processor's caches."""

    def render(draft: Draft) -> Rendered | DraftFailure:
        with Do[DraftFailure]() as fx:
            return plan.render(fx, draft)
        return fx.failure

    def place(made: Rendered | DraftFailure) -> Placed | DraftFailure:
        with Do[DraftFailure]() as fx:
            return plan.place(fx, made) if isinstance(made, Rendered) else made
        return fx.failure

    return map_over(plan.view, place, list(map(render, drafts)))


def require_within_cap(fx: Raise[InvalidMemory], count: int) -> None:
    if count > MAX_OPS:
        reason = f"{count:,} ops are more than the {MAX_OPS:,} that one commit takes"
        fx.fail(InvalidMemory(reasons=(reason,)))
