"""A row of the table of fields is checked in a draft, in a record and in an update."""

from typing import assert_type

from returns.io import IOResult

from memhtml import Store
from memhtml.record import Draft, Record
from memhtml.store import Transaction, Updated, UpdateFailure, UpdateOptions


def drafts(record: Record) -> None:
    Draft(title="Clay", tags=["pottery"], aliases="kaolin", due_at="2031-03-01")
    Draft(title="Clay", due="2031-03-01")  # rejected
    Draft(title="Clay", importance="high")  # rejected
    Draft(title="Clay", reprieves=1)  # rejected
    assert_type(record.tags, tuple[str, ...])
    assert_type(record.due_at, str | None)


async def updates(store: Store, tx: Transaction, options: UpdateOptions) -> None:
    done = await store.update("a.html", title="Clay", tags=["pottery"], due_at=None, if_unchanged="0a")
    assert_type(done, IOResult[Updated, UpdateFailure])
    await store.update(path="a.html", **options)
    await store.update("a.html", due="2031-03-01")  # rejected
    await store.update("a.html", importance="high")  # rejected
    await store.update("a.html", author="ana")  # rejected
    tx.update(tx.write(Draft(title="Clay")), confidence=0.5)
    tx.update("a.html", confidense=0.5)  # rejected
