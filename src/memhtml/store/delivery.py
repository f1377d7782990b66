"""Land a draft exactly once, however often it is offered."""

from typing import NamedTuple

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.engine.commits import Tip, message
from memhtml._core.git.history import commit_with_trailer
from memhtml._core.git.process import off_loop
from memhtml.effect import Do
from memhtml.record import Draft
from memhtml.store import changes as _changes
from memhtml.store._failures import WriteFailure
from memhtml.store._store import Store


class Delivered(NamedTuple):
    """``commit_sha`` carries the trailer. ``path`` is where the record was written, or already was."""

    path: str
    commit_sha: str


async def deliver(
    store: Store, draft: Draft, *, delivery_id: str, since: str | None
) -> IOResult[Delivered, WriteFailure]:
    """Write ``draft``, unless a commit after ``since`` shows that this delivery was made."""
    with Do[WriteFailure]() as fx:
        branch = store._branch

        async def once(tip: Tip) -> Delivered:
            if tip.sha:
                search = off_loop(
                    "rev-list", commit_with_trailer, branch.root, since, tip.sha, "Delivery", delivery_id
                )
                if made := await fx(search):
                    return Delivered(made.trailer("Path") or "", made.sha)
            placed, staged = await branch.prepare(fx, tip, lambda plan: _changes.write(fx, plan, draft))
            path = placed.item.path
            text = message(
                "write", str(draft.title), session=draft.session_id, delivery=delivery_id, path=path
            )
            # A duplicate gets an empty commit. Without one, a retry would write it once the original was archived.
            return Delivered(path, await tip.commit(staged.files, text))

        await branch.warm(fx)
        return IOSuccess(await branch.at_tip(fx, once))
    return IOFailure(fx.failure)
