"""A process that is stopped while it counts a read holds up no sync, and no count is lost."""

import sqlite3
from contextlib import closing

import pytest

from memhtml._core.counters import ledger
from tests.access.machines import count, read
from tests.store.facts import write
from tests.support import assert_clean, ok
from tests.sync.pairs import LIMIT, NOTE, live


@pytest.mark.parametrize("lock", ["DEFERRED", "IMMEDIATE", "EXCLUSIVE"])
async def test_records_are_exchanged_at_once_and_counts_by_the_next_sync(pair, monkeypatch, lock):
    a, b, _ = pair
    monkeypatch.setattr(ledger, "_WAIT_SECONDS", 0.05)
    await read(b, NOTE), await write(b, "Theirs"), ok(await b.sync())
    await read(a, NOTE), await read(a, LIMIT), await write(a, "Mine")
    with closing(sqlite3.connect(a.root / ledger.FILE, isolation_level=None)) as stopped:
        stopped.execute(f"BEGIN {lock}")
        stopped.execute("SELECT * FROM device_counters").fetchall()
        ok(await a.sync()), ok(await b.sync())
    assert {"Mine holds.", "Theirs holds."} <= (await live(a)).keys() == (await live(b)).keys()
    assert_clean(a.root)
    ok(await a.sync()), ok(await b.sync())
    assert [await count(store, path) for store in (a, b) for path in (NOTE, LIMIT)] == [2, 1, 2, 1]
