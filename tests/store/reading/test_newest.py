"""Listing the newest records first."""

from datetime import UTC, datetime

from memhtml.effect import Do
from memhtml.failures import InvalidQuery
from memhtml.store import Filter
from memhtml.testing import Clock
from tests.store.facts import fact, write
from tests.support import failed, ok


async def titles(source, where=None, limit=2):
    found, cursor = [], None
    while True:
        page = ok(await source.list(where, order="newest", limit=limit, cursor=cursor))
        found += [record.title for record in page.records]
        if not (cursor := page.next_cursor):
            return "".join(found)


async def test_records_come_newest_first_even_within_one_second_or_one_commit(store):
    for microsecond, title in enumerate("QAZ"):
        with Clock(datetime(2020, 1, 1, microsecond=100 * microsecond, tzinfo=UTC)):
            await write(store, title, workspace="w" if title != "A" else None)
    ok(await store.apply([fact(title) for title in "MBX"]))
    ok(await store.update("projects/w/q.html", importance=9))

    assert await titles(store) == await titles(store, limit=50) == "XBMZAQ"
    assert await titles(store, Filter(workspace="w"), 1) == await titles(store.confined_to("w")) == "ZQ"
    with Do() as fx:
        async with store.transaction(fx) as tx:
            tx.write(fact("C"))
            tx.archive("areas/inbox/b.html")
            assert await titles(tx) == "CXMZAQ"
    assert await titles(store) == "CXMZAQ"


async def test_a_cursor_of_the_other_order_is_refused(store):
    ok(await store.apply([fact(title) for title in "AB"]))
    for made, used in (("path", "newest"), ("newest", "path")):
        cursor = ok(await store.list(order=made, limit=1)).next_cursor
        assert isinstance(failed(await store.list(order=used, cursor=cursor)), InvalidQuery)
