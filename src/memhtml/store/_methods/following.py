"""The methods of `Store` by which a service follows its changes."""

from __future__ import annotations

from collections.abc import AsyncIterator
from datetime import timedelta
from typing import TYPE_CHECKING

import anyio
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure

from memhtml._core.git.process import off_loop
from memhtml._core.os.arguments import duration, string, whole_number, wrong_argument
from memhtml.effect import Do, split
from memhtml.effect.causes import fails_by_cause
from memhtml.effect.events import observed_methods
from memhtml.store._failures import StoreFailure
from memhtml.store._methods.base import Base

if TYPE_CHECKING:
    from memhtml.store._review.feed import ChangePage


@observed_methods()
class Following(Base):
    async def changes(
        self, *, after: str | None = None, limit: int = 100
    ) -> IOResult[ChangePage, StoreFailure]:
        """Up to ``limit`` events of the `log` since a cursor, oldest first. Page after page, none is left out.

        ``after`` is the ``cursor`` of a page, a commit's full id, ``"now"``, or ``None`` for the beginning. A cursor
        holds in any process, and across syncs and purges. One of another history is a `RevisionNotFound`.
        """
        return await self._changes(after, limit)

    async def watch(
        self, *, after: str | None = "now", limit: int = 100, poll: timedelta = timedelta(milliseconds=100)
    ) -> AsyncIterator[IOResult[ChangePage, StoreFailure]]:
        """``async for`` gives each page of `changes` that has news, within ``poll`` of any process's commit.

        ``"now"`` is when the loop starts. It ends after a failure, or once the store is closed.
        """
        if (seconds := duration("poll", poll).total_seconds()) <= 0:
            raise wrong_argument("poll", "more than zero", poll)
        closings = self._times_closed()
        while closings == self._times_closed():
            result = await self._changes(after, limit)
            if isinstance(outcome := split(result), Failure):
                yield result
                return
            page = outcome.unwrap()
            if page.changes or page.purged:
                yield result
            after = page.cursor
            if not page.has_more:
                await anyio.sleep(seconds)

    @fails_by_cause
    async def _changes(self, after: str | None, limit: int) -> IOResult[ChangePage, StoreFailure]:
        """`changes` without its log record, which a watch would make ten times a second."""
        from memhtml.store._review.feed import NOW, START, ChangePage, Cursor, Feed

        cursor = None if after == NOW else Cursor.of(START if after is None else string("after", after))
        if (limit := whole_number("limit", limit)) < 1:
            raise wrong_argument("limit", "at least 1", limit)
        with Do[StoreFailure]() as fx:
            tip = await self._branch.tip(fx)
            if cursor is None or after == tip:
                return IOSuccess(ChangePage(changes=(), cursor=tip, has_more=False))
            feed = self._feed = self._feed or Feed()
            return IOSuccess(await fx(off_loop("rev-list", feed.page, self.root, tip, cursor, limit)))
        return IOFailure(fx.failure)
