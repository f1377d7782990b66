"""Workspaces stay apart in a merge, and a restored record stays restored."""

from tests.store.facts import write
from tests.support import ok
from tests.sync.pairs import LIMIT, NOTE, live


async def test_workspaces_keep_their_own_copies_and_have_no_rivals_in_each_other(pair):
    for store, name, port in ((pair.a, "one", 80), (pair.b, "two", 443)):
        await write(store, "Kiln", "Kilns fire.", workspace=name)
        await write(store, "Port", f"The API runs on port {port}.", workspace=name)
    assert await pair.meet() == []
    copies = [it for it in ok(await pair.b.head()).records() if it.text == "Kilns fire."]
    assert len({it.content_hash for it in copies}) == 2


async def test_a_restore_survives_a_link_and_a_new_record_at_its_path(pair):
    a, b, _ = pair
    ok(await a.archive(LIMIT)), ok(await a.sync()), ok(await b.sync())
    [slot] = [it.path for it in ok(await a.head()).records() if it.archived]
    ok(await a.restore(slot))
    ok(await b.link(NOTE, "supports", slot)), await write(b, "Limit", "Kilns fire.", path=LIMIT)
    await pair.meet()
    records = await live(b)
    assert set(records) == {"The retry limit is 3.", "Note holds.", "Kilns fire."}
    assert records["Note holds."].links[0].href == "/" + records["The retry limit is 3."].path
