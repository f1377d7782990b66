"""Write one draft, or a batch of them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from memhtml._core.engine.commits import message
from memhtml.effect import Do, Raise
from memhtml.record import Draft
from memhtml.store import changes as _changes
from memhtml.store._branch import Branch, Done, require_within_cap
from memhtml.store._failures import ApplyFailure, BatchRejected, DraftFailure, WriteFailure
from memhtml.store._results import Applied, Written
from memhtml.store.changes import Placed
from memhtml.store.plan import Plan


async def write(fx: Raise[WriteFailure], branch: Branch, draft: Draft) -> Written:
    text = message("write", str(draft.title), session=draft.session_id)
    return written(await branch.change(fx, lambda plan: _changes.write(fx, plan, draft), text))


def written(done: Done[Placed]) -> Written:
    return _written(done.value, done.commit_sha, [found.against for found in done.contradictions], ())


def _written(
    placed: Placed, sha: str | None, contradicts: Sequence[str], supersedes: Sequence[str]
) -> Written:
    return Written(
        path=placed.item.path,
        content_hash=placed.item.record.content_hash,
        deduped=placed.deduped,
        commit_sha=sha if placed.item.new or supersedes else None,
        contradicts=tuple(contradicts),
        supersedes=tuple(supersedes),
    )


async def apply(
    fx: Raise[ApplyFailure],
    branch: Branch,
    drafts: Sequence[Draft],
    continue_on_error: bool,
    consolidate: Literal["last-wins"] | None,
) -> Applied:
    require_within_cap(fx, len(drafts))

    def planning(plan: Plan) -> tuple[Plan, list[Placed | DraftFailure]]:
        results = plan.view._map(lambda draft: _try_to_write(plan, draft), drafts)
        failures = {at: result for at, result in enumerate(results) if not isinstance(result, Placed)}
        if failures and not continue_on_error:
            fx.fail(BatchRejected(failures=failures))
        if consolidate:
            _changes.let_the_last_win(plan, (result.item for result in results if isinstance(result, Placed)))
        return plan, results

    sessions = {draft.session_id for draft in drafts}
    summary = str(drafts[0].title) if len(drafts) == 1 else f"{len(drafts)} memories"
    text = message("batch", summary, session=sessions.pop() if len(sessions) == 1 else None)
    (plan, results), sha, contradictions = await branch.change(fx, planning, text)
    against, retired = defaultdict(list), defaultdict(list)
    for found in contradictions:
        against[found.path].append(found.against)
    for item in plan.items.values():
        retired[item.successor].append(item.path)
    answers = (
        _written(result, sha, against[result.item.path], retired[result.item])
        if isinstance(result, Placed)
        else result
        for result in results
    )
    return Applied(results=tuple(answers), commit_sha=sha)


def _try_to_write(plan: Plan, draft: Draft) -> Placed | DraftFailure:
    with Do[DraftFailure]() as fx:
        return _changes.write(fx, plan, draft)
    return fx.failure
