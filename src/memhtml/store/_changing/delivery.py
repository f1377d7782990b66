"""Write a draft exactly once, however often it is offered. The commit's trailer is the receipt."""

from typing import final

import attrs

from memhtml._core.git.history.log import commit_with_trailer
from memhtml._core.git.process import off_loop
from memhtml._core.landing.commits import Tip, message
from memhtml.effect import Raise
from memhtml.record import Draft
from memhtml.store._branch import Branch
from memhtml.store._changing.plan import Plan
from memhtml.store._failures import WriteFailure


@final
@attrs.frozen(kw_only=True)
class Delivered:
    """``commit_sha`` is the commit that took a delivery, and ``path`` is where the record was then.

    ``id`` is the record's, unless release 1.0 or 1.1 made that commit.
    """

    path: str
    id: str | None
    commit_sha: str


async def deliver(
    fx: Raise[WriteFailure], branch: Branch, draft: Draft, delivery_id: str, since: str | None
) -> Delivered:
    def write(plan: Plan) -> tuple[str, str | None]:
        plan.screen.check(fx, {"the delivery id": delivery_id})
        item = plan.write(fx, draft).item
        return item.path, plan.lasting_id(item)

    async def once(tip: Tip) -> Delivered:
        if tip.sha:
            search = off_loop(
                "rev-list", commit_with_trailer, branch.root, since, tip.sha, "Delivery", delivery_id
            )
            if made := await fx(search):
                return Delivered(
                    path=made.trailer("Path") or "", id=made.trailer("Record"), commit_sha=made.sha
                )
        (path, id), staged = await branch.prepare(fx, tip, write)
        text = message(
            "write", str(draft.title), session=draft.session_id, delivery=delivery_id, path=path, record=id
        )
        # A duplicate gets an empty commit. Without one, a retry would write it once the original was archived.
        return Delivered(path=path, id=id, commit_sha=await tip.commit(staged.files, text))

    await branch.warm(fx)
    return await branch.at_tip(fx, once)
