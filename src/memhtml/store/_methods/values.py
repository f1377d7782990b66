"""The methods of `Store` that keep exact values under exact keys."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.os.arguments import flag, matching, string
from memhtml._core.os.clock import utc_now
from memhtml.effect import Do
from memhtml.effect.events import observed_methods
from memhtml.store._failures import CorrectFailure, StoreFailure
from memhtml.store._methods.base import Base

if TYPE_CHECKING:
    from memhtml.store._values.changing import ValueChanges
    from memhtml.store._values.reading import Values

T = TypeVar("T")


@observed_methods()
class Keyed(Base):
    async def read_values(
        self, reader: Callable[[Values], T], *, include_expired: bool = False
    ) -> IOResult[T, StoreFailure]:
        """What ``reader`` makes of the values of the last commit. It runs in a worker thread, and may run again."""
        from memhtml.store._values.reading import Values

        expired, now = flag("include_expired", include_expired), utc_now()
        with Do[StoreFailure]() as fx:
            return IOSuccess(
                await self._branch.look(
                    fx, lambda view: reader(Values(self.root, view, now, expired, lambda: self.index))
                )
            )
        return IOFailure(fx.failure)

    async def change_values(
        self,
        changer: Callable[[ValueChanges], T],
        message: str,
        *,
        operation: str = "put",
        include_expired: bool = False,
    ) -> IOResult[T, CorrectFailure]:
        """Land what ``changer`` does to the values as one commit, and give what it returned.

        It runs under the checkout lock, so nothing changes between its reads and its changes. It runs in a worker
        thread, and must be quick and safe to repeat. If it raises, nothing lands. ``message`` and ``operation`` are as
        for `transact`.
        """
        from memhtml._core.landing import commits
        from memhtml.store._values.changing import ValueChanges

        matching("operation", operation, "[a-z][a-z-]{0,29}", "one word in lower case")
        text, expired = (
            commits.message(operation, string("message", message)),
            flag("include_expired", include_expired),
        )
        with Do[CorrectFailure]() as fx:
            done = await self._branch.change(
                fx, lambda plan: changer(ValueChanges(fx, self.root, plan, expired)), text
            )
            return IOSuccess(done.value)
        return IOFailure(fx.failure)
