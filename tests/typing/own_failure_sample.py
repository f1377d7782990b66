"""A user's own failure, beside ours."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, assert_type

from returns.io import IOFailure, IOResult

from memhtml.failures import CheckoutLocked, StorageFailure, TaggedFailure
from memhtml.session import with_checkout_lock


@dataclass(frozen=True)
class OverQuota(TaggedFailure):
    tag = "quota.exceeded"
    code = "ERR_QUOTA"
    limit: int


class Annotated(TaggedFailure):
    tag: ClassVar[str] = "annotated"


def tags(ours: StorageFailure, any_failure: TaggedFailure) -> None:
    assert_type(ours.tag, str)
    assert_type(any_failure.tag, str)


async def refuse() -> IOResult[int, OverQuota]:
    return IOFailure(OverQuota(3))


async def locked(root: Path) -> None:
    assert_type(
        await with_checkout_lock(root, refuse), IOResult[int, OverQuota | CheckoutLocked | StorageFailure]
    )
    assert_type(
        await with_checkout_lock(root, refuse()), IOResult[int, OverQuota | CheckoutLocked | StorageFailure]
    )
