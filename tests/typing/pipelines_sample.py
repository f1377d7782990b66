"""Pipelines widen and narrow their failures, with our combinators and with those of ``returns``."""

# The annotation of `.lash` in returns leaves some of its own parameters unknown.
# pyright: reportUnknownMemberType=false

from pathlib import Path
from typing import Never, assert_type

from returns.io import IOResult, IOSuccess
from returns.pipeline import flow
from returns.pointfree import bind, lash
from returns.result import Failure, Result, Success

from memhtml import Store
from memhtml.effect import and_then, catch, retry, run, split
from memhtml.failures import CheckoutLocked, GitFailure, InvalidMemory, StorageFailure
from memhtml.head import HeadView, load_head
from memhtml.record import Record, parse_record
from memhtml.session import Session, decode_log, resume_session, with_checkout_lock
from memhtml.testing import Call, Fail, Injector, Kill


async def nothing(_: object) -> IOResult[None, Never]:
    return IOSuccess(None)


async def ours(root: Path) -> None:
    widened = await and_then(resume_session(root, "id"), lambda session: load_head(root, session.base_sha))
    narrowed = await catch(GitFailure, nothing)(load_head(root))
    handled = await catch(StorageFailure, nothing)(resume_session(root, "id"))
    locked = await retry(
        lambda: with_checkout_lock(root, lambda: resume_session(root, "id")), on=CheckoutLocked
    )
    assert_type(widened, IOResult[HeadView, StorageFailure | GitFailure])
    assert_type(narrowed, IOResult[HeadView | None, StorageFailure])
    assert_type(handled, IOResult[Session | None, Never])
    assert_type(locked, IOResult[Session, StorageFailure | CheckoutLocked])


async def a_pipeline_cannot_hide_a_failure(root: Path) -> IOResult[HeadView, StorageFailure]:
    return await and_then(resume_session(root, "id"), lambda _: load_head(root))  # rejected


def claim_of(record: Record) -> Result[str, InvalidMemory]:
    return Success(record.claim) if record.claim else Failure(InvalidMemory(reasons=("no claim",)))


def explain(failure: InvalidMemory) -> Result[str, str]:
    return Failure(str(failure))


def ref_of(session: Session) -> IOResult[str, StorageFailure]:
    return IOSuccess(session.ref)


def default_ref(failure: StorageFailure) -> IOResult[str, Never]:
    return IOSuccess("refs/heads/main")


def with_methods(html: str, root: Path) -> None:
    assert_type(parse_record(html).bind(claim_of).lash(explain), Result[str, str])
    assert_type(run(resume_session(root, "id")).bind(ref_of).lash(default_ref), IOResult[str, Never])
    decode_log(html, "id").bind(claim_of)  # rejected


def with_flow(html: str) -> Result[str, str]:
    """Without the plugin of ``returns``, ``flow`` does not follow types through its stages."""
    return flow(parse_record(html), bind(claim_of), lash(explain))


def an_injector_is_a_plumbing_factory(root: Path) -> None:
    injector = Injector(root, Fail(before="swap"), Call(print, after=3), Kill(after="update_ref"))
    Store(root, plumbing=Injector(injector))
    Injector(root, "swap")  # rejected
    assert_type(split(run(injector().head_ref())), Success[str | None] | Failure[GitFailure])
