"""Each combinator gives the exact failure union, and a signature that claims less is rejected."""

from datetime import timedelta
from pathlib import Path
from typing import Never, assert_type

from returns.future import FutureResult
from returns.io import IOResult, IOSuccess
from returns.result import Failure, Success

from memhtml.effect import (
    Do,
    FailedAttempt,
    TimedOut,
    catch,
    for_each,
    map_failure,
    retry,
    timeout,
    to_future,
    unwrap,
)
from memhtml.failures import CheckoutLocked, GitFailure, StorageFailure
from memhtml.session import Session, SessionExists, SessionLocked, resume_session, start_session

ROOT, SECOND = Path("memory"), timedelta(seconds=1)


async def resume(id: str) -> IOResult[Session, StorageFailure]:
    return await resume_session(ROOT, id)


async def nothing(_: object) -> IOResult[None, Never]:
    return IOSuccess(None)


async def on_busy(_: SessionLocked | CheckoutLocked) -> IOResult[None, TimedOut]:
    return IOSuccess(None)


def operation_of(failure: StorageFailure) -> str:
    return failure.operation


def command_of(failure: GitFailure) -> str:
    return failure.command


def note_storage(attempt: FailedAttempt[StorageFailure]) -> None: ...
def note_git(attempt: FailedAttempt[GitFailure]) -> None: ...
def note_any(attempt: FailedAttempt[object]) -> None: ...


async def unwrapping() -> None:
    assert_type(unwrap(await resume("a")), Session)
    unwrap(resume("a"))  # rejected


async def timing_out() -> IOResult[Session, StorageFailure]:
    assert_type(await timeout(resume("a"), SECOND), IOResult[Session, StorageFailure | TimedOut])
    await timeout(resume("a"), 1)  # rejected
    return await timeout(resume("a"), SECOND)  # rejected


async def mapping() -> IOResult[Session, StorageFailure]:
    assert_type(await map_failure(resume("a"), operation_of), IOResult[Session, str])
    assert_type(await map_failure(resume("a"), lambda failure: len(failure.reason)), IOResult[Session, int])
    await map_failure(resume("a"), command_of)  # rejected
    return await map_failure(resume("a"), operation_of)  # rejected


async def iterating() -> None:
    stopping = await for_each(["a"], resume, concurrency=4)
    gathering = await for_each(["a"], lambda id: resume(id), on_failure="gather")
    assert_type(stopping, IOResult[tuple[Session, ...], StorageFailure])
    assert_type(gathering, IOResult[tuple[Success[Session] | Failure[StorageFailure], ...], Never])
    await for_each([1], resume)  # rejected
    await for_each(["a"], resume, on_failure="ignore")  # rejected
    with Do[GitFailure]() as fx:
        await fx(for_each(["a"], resume, on_failure="gather"))
        await fx(for_each(["a"], resume))  # rejected


async def catching() -> IOResult[Session | None, StorageFailure]:
    two = await catch((SessionLocked, CheckoutLocked), on_busy)(start_session(ROOT, "a", "main"))
    four = (SessionLocked, CheckoutLocked, SessionExists, GitFailure)
    rest = await catch(four, nothing)(start_session(ROOT, "a", "main"))
    assert_type(two, IOResult[Session | None, SessionExists | GitFailure | StorageFailure | TimedOut])
    assert_type(rest, IOResult[Session | None, StorageFailure])
    catch((SessionLocked, GitFailure), on_busy)  # rejected
    return await catch((SessionLocked, GitFailure), nothing)(start_session(ROOT, "a", "main"))  # rejected


async def retrying() -> None:
    told = await retry(lambda: resume("a"), on=StorageFailure, on_retry=note_storage)
    loose = await retry(lambda: resume("a"), on=StorageFailure, jitter=1, deadline=SECOND, on_retry=note_any)
    assert_type(told, IOResult[Session, StorageFailure])
    assert_type(loose, IOResult[Session, StorageFailure])
    _ = await retry(lambda: resume("a"), on=StorageFailure | GitFailure)
    await retry(lambda: resume("a"), on=StorageFailure, on_retry=note_git)  # rejected
    await retry(lambda: resume("a"), on=StorageFailure, deadline=5)  # rejected


def adapting() -> FutureResult[Session, GitFailure]:
    assert_type(to_future(resume("a")), FutureResult[Session, StorageFailure])
    return to_future(resume("a"))  # rejected
