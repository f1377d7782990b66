"""What other packages may use of a `Store` beyond its public methods."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.history.queries import commit_with_trailer
from memhtml._core.git.process import off_loop
from memhtml._core.head.cache import Progress
from memhtml._core.landing.commits import Tip, message
from memhtml.effect import Do, Raise
from memhtml.record import Draft
from memhtml.store._branch import Done
from memhtml.store._changing.overlay import Item
from memhtml.store._changing.plan import MAX_OPS, Plan
from memhtml.store._failures import ChangeFailure, WriteFailure
from memhtml.store._reading.brief import DEFAULT_BRIEF_BUDGET, MIN_BRIEF_BUDGET
from memhtml.store._review.history import Tracer
from memhtml.store._store import Store

__all__ = [
    "DEFAULT_BRIEF_BUDGET",
    "MAX_OPS",
    "MIN_BRIEF_BUDGET",
    "Delivered",
    "Item",
    "Plan",
    "Tracer",
    "commit_plan",
    "deliver",
    "progress_of",
]

T = TypeVar("T")


def progress_of(store: Store) -> Progress | None:
    """The ``progress`` callback that the store was made with."""
    return store._branch.progress


async def commit_plan(
    fx: Raise[ChangeFailure], store: Store, planning: Callable[[Plan], T], text: str
) -> Done[T]:
    """Call ``planning`` in a thread under the checkout lock, and commit its plan with the message ``text``.

    It is called again, with a new plan, if the branch moves meanwhile.
    """
    return await store._branch.change(fx, planning, text)


class Delivered(NamedTuple):
    """``commit_sha`` carries the trailer. ``path`` is where the record was written, or already was."""

    path: str
    commit_sha: str


async def deliver(
    store: Store, draft: Draft, *, delivery_id: str, since: str | None
) -> IOResult[Delivered, WriteFailure]:
    """Write ``draft`` exactly once: not if a commit after ``since`` has ``delivery_id`` in its trailer."""
    with Do[WriteFailure]() as fx:
        branch = store._branch

        async def once(tip: Tip) -> Delivered:
            if tip.sha:
                search = off_loop(
                    "rev-list", commit_with_trailer, branch.root, since, tip.sha, "Delivery", delivery_id
                )
                if made := await fx(search):
                    return Delivered(made.trailer("Path") or "", made.sha)
            placed, staged = await branch.prepare(fx, tip, lambda plan: plan.write(fx, draft))
            path = placed.item.path
            text = message(
                "write", str(draft.title), session=draft.session_id, delivery=delivery_id, path=path
            )
            # A duplicate gets an empty commit. Without one, a retry would write it once the original was archived.
            return Delivered(path, await tip.commit(staged.files, text))

        await branch.warm(fx)
        return IOSuccess(await branch.at_tip(fx, once))
    return IOFailure(fx.failure)
