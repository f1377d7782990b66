"""Idle stores hold a bounded number of descriptors."""

import gc
import os

from memhtml import Store
from memhtml._core.os import kept
from tests.store.facts import write
from tests.support import ok


def descriptors():
    return len(os.listdir("/dev/fd"))


async def test_stores_that_were_used_long_ago_let_go_of_their_caches_and_still_work(
    memhtml_store, monkeypatch
):
    monkeypatch.setattr(kept, "_MOST_KEPT", 3)
    path, counts = await write(memhtml_store, "Tea"), []
    stores = [Store(memhtml_store.root) for _ in range(8)]
    gc.disable()  # the bound must not wait for a collection
    try:
        for each in stores * 2:
            assert ok(await each.search("tea")).hits[0].path == ok(await each.read(path)).path
            ok(await each.update(path, tags=[str(len(counts))]))
            counts.append(descriptors())
    finally:
        gc.enable()
    assert max(counts) <= counts[0] + 1


def test_the_places_that_were_used_last_keep_their_values(monkeypatch):
    monkeypatch.setattr(kept, "_MOST_KEPT", 2)
    first, second, third = places = [kept.Kept() for _ in range(3)]
    first.keep(1), second.keep(2), first.keep(1), third.keep(3)
    assert [place.value for place in places] == [1, None, 3]
