"""Write a record, and look up the similar ones while its commit waits for git and the disk."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from memhtml._core.head.view import is_preview
from memhtml._core.os.tasks import from_any_thread
from memhtml._core.os.threads import has_loop
from memhtml.search import SearchIndex
from memhtml.search.similar import is_warm
from memhtml.store._branch import Branch, Done
from memhtml.store._changing.plan import Placed, Plan
from memhtml.store._reading.similar import similar_to
from memhtml.store._results import Similar

_Planning = Callable[[Plan], Placed]


async def with_similar(
    branch: Branch,
    index: SearchIndex,
    workspace: str | None,
    change: Callable[[_Planning], Awaitable[Done[Placed]]],
    planning: _Planning,
) -> tuple[Done[Placed], tuple[Similar, ...]]:
    """The result of ``change(planning)``, and the records that are similar to the one that it placed.

    The lookup sees every commit before that record's own, and the lock is never held for it.
    """

    def look_up(placed: Placed) -> Awaitable[tuple[Similar, ...]]:
        return similar_to(branch, index, placed.item.record, placed.item.path, workspace)

    # A first lookup may build the text index, which would keep the interpreter from the holder of the lock.
    if not (has_loop() and is_warm(index)):
        done = await change(planning)
        return done, await look_up(done.value)

    ready, planned, found = anyio.Event(), list[Placed](), dict[Placed, tuple[Similar, ...]]()
    start_early = from_any_thread(ready.set)

    def plan_and_tell(plan: Plan) -> Placed:
        planned.append(planning(plan))
        if not is_preview(plan.view):  # in a group, the commits before this one have yet to land
            with suppress(RuntimeError):  # the loop has ended
                start_early()
        return planned[-1]

    async def look_up_when_ready() -> None:
        await ready.wait()
        placed = planned[-1]
        found[placed] = await look_up(placed)

    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(look_up_when_ready)
            done = await change(plan_and_tell)
            ready.set()
    except BaseExceptionGroup as errors:
        error = errors.exceptions[0]
    else:
        # A change is planned again if its group fails.
        return done, found[done.value] if done.value in found else await look_up(done.value)
    raise error  # bare, as it would be without the second task
