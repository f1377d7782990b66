from memhtml.effect import Do
from tests.store.facts import edges, fact, write
from tests.support import assert_clean, ok


async def amend(store, path, values, labels=(), to=None):
    """Edit a head in a way that no session op can. Returns the failure, if there is one."""
    with Do() as fx:

        def planning(plan):
            item = plan.find(fx, path)
            item.values |= values
            item.labels = dict.fromkeys(labels)
            if to:
                plan.move(fx, item, to)

        await store._branch.change(fx, planning, "amend")
        return None
    return fx.failure


async def test_a_plan_can_change_the_title_metas_and_tags_of_a_record_that_it_also_moves(store):
    old = ok(await store.write(fact("Old", tags=["a"], importance=3, confidence=0.5)))
    holder, to = await write(store, "Holder"), "areas/x/new.html"
    ok(await store.link(holder, "relates_to", old.path))
    values = {"title": "A <new> title", "importance": "9", "confidence": None}
    assert await amend(store, old.path, values, [("tag", "b")], to) is None
    new = ok(await store.read(to))
    assert (new.title, new.importance, new.confidence, new.tags) == ("A <new> title", 9, None, ("b",))
    assert (new.content_hash, await edges(store, holder)) == (old.content_hash, [("relates_to", to)])
    assert_clean(store.root)


async def test_an_edit_that_would_leave_an_invalid_record_is_refused(store):
    path = await write(store)
    tip = await store.tip()
    assert "importance would not read as" in str(await amend(store, path, {"importance": "many"}))
    assert await store.tip() == tip
