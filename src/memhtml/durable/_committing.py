"""Run one commit, from taking the lock to telling the watchers."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure, Result

from memhtml.durable._failures import CallbackFailed, NestedCommit, Refusal
from memhtml.durable._file import StateFile
from memhtml.durable._following import Follower
from memhtml.durable._opening import FAULTS
from memhtml.durable._staging import Change, Staging
from memhtml.durable._tx import Tx
from memhtml.effect import split

# Tasks started inside a commit inherit this, so one that the commit may be waiting for is refused too.
_enclosing: ContextVar[tuple[Tx, ...]] = ContextVar("memhtml.durable.commits", default=())


class Committer:
    """Commits to one file."""

    def __init__(self, file: StateFile) -> None:
        self._followers: dict[int, tuple[Follower, ...]] = {}
        self._registering = threading.Lock()
        self._file = file
        self._conversations: set[int] = set()

    def is_nested(self) -> bool:
        """Whether the caller is inside the function of a commit to this file, through any store."""
        enclosing = _enclosing.get()
        return bool(enclosing) and any(
            tx._file.path == self._file.path and not tx._settled for tx in enclosing
        )

    @contextmanager
    def telling(self, follower: Follower) -> Iterator[None]:
        """Offer the follower each change to its incarnation, and stop it at the end."""
        id = follower.newest.incarnation.id
        with self._registering:
            self._followers[id] = (*self._followers.get(id, ()), follower)
        try:
            yield
        finally:
            with self._registering:
                self._followers[id] = tuple(other for other in self._followers[id] if other is not follower)
                if not self._followers[id]:
                    del self._followers[id]
            follower.stop()

    async def commit(self, body: Callable[[Tx], Any]) -> IOResult[Any, Any]:
        file = self._file
        try:
            if self.is_nested():
                return IOFailure(NestedCommit())
            await file.begin()
        except Refusal as refusal:
            return IOFailure(refusal.failure)
        try:
            staging = Staging(file.writer, file.cache, file.seq + 1, file.last_id, self._conversations)
            tx = Tx(file, staging)
            answer = await _call(body, tx)
            if (changes := tx._finish()) is not None:
                await file.commit(staging.seq, staging.written, lambda: self._publish(staging, changes))
            return IOSuccess(answer)
        except Refusal as refusal:
            return IOFailure(refusal.failure)
        except FAULTS as error:
            return IOFailure(file.fail("durable.commit", error))
        finally:
            file.end()

    def _publish(self, staging: Staging, changes: list[Change]) -> None:
        file = self._file
        file.seq, file.last_id = staging.seq, staging.last_id
        for change in changes:
            file.cache.put(change.incarnation.address, change.stored)
            for follower in self._followers.get(change.incarnation.id, ()):
                follower.offer(change, staging.seq)


async def _call(body: Callable[[Tx], Any], tx: Tx) -> Any:
    """The function's value, out of its result if it gives one. Raises `Refusal`."""
    token = _enclosing.set((*_enclosing.get(), tx))
    try:
        answer = body(tx)
        if hasattr(answer, "__await__"):
            answer = await answer
    except Exception as error:
        raise Refusal(tx._failure or CallbackFailed(callback="commit", error=error)) from None
    finally:
        tx._settled = True
        _enclosing.reset(token)
    if isinstance(answer, (Result, IOResult)):
        result = split(answer)
        if isinstance(result, Failure):
            raise Refusal(result.failure())
        answer = result.unwrap()
    if tx._failure:
        raise Refusal(tx._failure)
    return answer
