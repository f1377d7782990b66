"""Handling is exhaustive, and no failure goes undeclared."""

from pathlib import Path
from typing import assert_never, assert_type

from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure, Success

from memhtml.effect import Do, Raise, split
from memhtml.failures import CheckoutLocked, GitFailure, StorageFailure
from memhtml.head import HeadView, load_head
from memhtml.session import (
    CommitFailure,
    CommitOutcome,
    Committed,
    RebaseNeeded,
    Refused,
    Session,
    SessionLocked,
    SessionMoved,
    WorktreeDirty,
    checkout_lock,
    commit_session,
    resume_session,
)


async def every_case(session: Session, head: HeadView) -> str:
    match split(await commit_session(session, head, "summary")):
        case Success(outcome):
            match outcome:
                case Committed(sha=sha):
                    return sha
                case RebaseNeeded() | Refused() | WorktreeDirty():
                    return outcome.kind
                case _:
                    assert_never(outcome)
        case Failure(failure):
            match failure:
                case SessionLocked() | SessionMoved() | CheckoutLocked():
                    return "try again"
                case GitFailure(command=command):
                    return command
                case StorageFailure(operation=operation):
                    return operation
                case _:
                    assert_never(failure)


def a_forgotten_failure(failure: CommitFailure) -> str:
    match failure:
        case SessionLocked() | SessionMoved() | GitFailure() | StorageFailure():
            return failure.tag
        case _:
            assert_never(failure)  # rejected


def a_forgotten_outcome(outcome: CommitOutcome) -> str:
    if outcome.kind == "committed":
        return outcome.sha
    if outcome.kind == "refused" or outcome.kind == "rebase-needed":
        return outcome.kind
    assert_never(outcome)  # rejected


async def declared(root: Path) -> IOResult[CommitOutcome, CommitFailure]:
    with Do[CommitFailure]() as fx:
        session = assert_type(await fx(resume_session(root, "id")), Session)
        head = assert_type(await fx(load_head(root)), HeadView)
        return IOSuccess(await fx(commit_session(session, head, "summary")))
    return IOFailure(fx.failure)


async def undeclared(root: Path) -> IOResult[int, StorageFailure]:
    with Do[StorageFailure]() as fx:
        await fx(resume_session(root, "id"))
        await fx(load_head(root))  # rejected
        async with checkout_lock(fx, root):  # rejected
            pass
        fx.fail(SessionLocked(id="id"))  # rejected
    return IOFailure(fx.failure)


async def wider_than_its_signature(root: Path) -> IOResult[HeadView, StorageFailure]:
    with Do[StorageFailure | GitFailure]() as fx:
        return IOSuccess(await fx(load_head(root)))
    return IOFailure(fx.failure)  # rejected


async def without_the_last_return(root: Path) -> IOResult[Session, StorageFailure]:  # rejected
    with Do[StorageFailure]() as fx:
        return IOSuccess(await fx(resume_session(root, "id")))


async def a_helper(fx: Raise[StorageFailure], root: Path) -> Session:
    return await fx(resume_session(root, "id"))


async def a_helper_takes_any_block_that_covers_it(wide: Do[CommitFailure], other: Do[GitFailure]) -> None:
    await a_helper(wide, Path())
    await a_helper(other, Path())  # rejected


async def a_result_is_not_its_value(root: Path) -> Session:
    return await resume_session(root, "id")  # rejected
