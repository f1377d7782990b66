"""One text in several workspaces: its copies through moves, corrections and restores, and what 1.0 left."""

import unicodedata

import pytest

from memhtml import Store
from memhtml._core.format.identity import qualifier_of
from memhtml._core.format.legacy import legacy_article
from memhtml.effect import Do
from memhtml.journal import Journal
from memhtml.record import Draft, render_record
from tests.access.machines import clone, count, new_remote, read
from tests.durable.kit import opened
from tests.journal.entries import put
from tests.store.facts import commit_by_hand, commits, fact, write
from tests.store.test_formats import FIXTURES
from tests.store.test_projects import listed
from tests.support import assert_clean, git, ok


@pytest.fixture
def old_store(tmp_path):
    git(tmp_path, "clone", "-q", "-b", "main", FIXTURES / "store-1.0-workspaces.bundle", "old")
    return Store(tmp_path / "old")


async def kinds(store, path):
    return [event.kind for event in ok(await store.history(path))]


async def similar(store, body, **fields):
    return [it.path for it in ok(await store.write(fact("New", body, **fields), similar=True)).similar]


async def test_a_qualified_copy_is_found_whatever_its_blank_space(store):
    await write(store, body="Tests run here.", workspace="shop")
    copy = await write(store, body="Tests run here.", workspace="blog")
    assert await write(store, body="Tests  run\nhere.", workspace="blog") == copy


async def test_counts_follow_a_copy_whose_facet_changes_to_every_clone(store, tmp_path):
    await write(store, workspace="shop")
    path = await write(store, workspace="blog")
    await read(store, path, times=2)
    for folder, expected in (("projects/wiki/", 2), ("projects/blog/", 3)):
        path = ok(await store.move(path, folder)).to
        assert await count(store, path) == expected
        await read(store, path)
    git(store.root, "remote", "add", "origin", new_remote(tmp_path / "remote", "-b", "main"))
    ok(await store.sync())
    other = clone(tmp_path / "remote", tmp_path / "other")
    ok(await other.import_state())
    assert await count(other, path) == 4


async def test_history_follows_a_copy_that_is_retitled_as_it_moves(store):
    await write(store, workspace="shop")
    path = await write(store, workspace="blog")
    with Do() as fx:
        async with store.transaction(fx) as tx:
            tx.update(path, title="Other")
            tx.move(path, "projects/wiki/other.html")
    assert [(it.kind, it.path) for it in ok(await store.history(path))] == [
        ("written", path),
        ("moved", "projects/wiki/other.html"),
    ]


async def test_a_path_never_resolves_to_another_projects_copy(store):
    path = await write(store, workspace="shop")
    slot = ok(await store.archive(path)).to
    await write(store, workspace="blog")
    assert ok(await store.resolve(path)).path == slot
    back = ok(await store.read(ok(await store.restore(slot)).to))
    assert (back.path, qualifier_of(back)) == (path, "shop")
    assert await kinds(store, path) == ["written", "archived", "restored"]


async def test_a_transaction_updates_and_restores_and_history_names_both(store):
    path, slot = await write(store, "Kept"), ok(await store.archive(await write(store, "Gone"))).to
    before = commits(store)
    with Do() as fx:
        async with store.transaction(fx) as tx:
            tx.update(path, importance=8)
            back = tx.restore(slot)
            tx.update(back, tags=["again"])
            assert ok(await tx.read(back)).tags == ("again",)
    restored = ok(await store.read(tx.result.paths[back]))
    assert (restored.tags, restored.archived_at, commits(store)) == (("again",), None, before + 1)
    assert await kinds(store, slot) == ["written", "archived", "restored"]
    html = ok(await store.read(path)).html
    commit_by_hand(store, {path: html.replace('content="8"', 'content="7"')})
    assert await kinds(store, path) == ["written", "updated", "edited"]
    assert_clean(store.root)


async def test_delivery_gives_each_workspace_its_copy(store, tmp_path):
    state = await opened(tmp_path / "state.db")
    for name in ("shop", "blog", "blog"):
        ok(await state.commit(lambda tx, name=name: tx.remember(fact(workspace=name))))
    paths = [it.path for it in ok(await state.deliver(store))]
    await state.close()
    assert paths == [f"projects/{name}/a-fact.html" for name in ("shop", "blog", "blog")]


async def test_a_promoted_copy_is_known_again_with_its_facet(store, tmp_path):
    first, second = (Journal(tmp_path / f"orchard-{digit * 12}") for digit in "ab")
    for journal in (first, second):
        await put(journal, body="Prune in March.")
    ok(await store.move(ok(await first.promote("a", store=store)).path, "projects/garden/"))
    path = ok(await second.promote("a", store=store)).path
    assert qualifier_of(ok(await store.read(path))) == "orchard"
    again = ok(await second.promote("a", store=store))
    assert (again.outcome, again.path, again.commit_sha) == ("unchanged", path, None)


async def test_a_tag_is_the_same_in_any_unicode_form(store):
    path = await write(store, tags=["Crème"])
    decomposed = unicodedata.normalize("NFD", "crème")
    assert ok(await store.write(fact(tags=[decomposed]))).commit_sha is None
    assert await listed(store, tag=decomposed) == [path]


async def test_what_1_0_wrote_is_not_written_again(old_store):
    for name in ("shop/config", "shop/pager", "shop/runbook", "untitled/stock"):
        record = ok(await old_store.read(f"projects/{name}.html"))
        workspace = "shop" if name.startswith("shop") else "склад"
        assert await write(old_store, "Again", record.text, workspace=workspace) == record.path


async def test_a_draft_is_found_by_the_hash_that_1_0_gave_it(store):
    # 1.0 joined the second paragraph to the claim, so its record has neither this text nor today's hash.
    body = "Set it up.\n\nUse:\na:\n  b: 1"
    old = ok(await store.write(Draft(title="Old", article_html=legacy_article(body))))
    assert ok(await store.read(old.path)).text != body
    assert ok(render_record(fact(body=body))).content_hash != old.content_hash
    assert await write(store, body=body) == old.path
    assert await write(store, body=body.replace("  b", "    b")) != old.path


async def test_lookups_cover_the_bare_slug_of_1_0(old_store):
    stock = "projects/untitled/stock.html"
    assert stock in await listed(old_store, workspace="склад")
    assert [hit.record.path for hit in ok(await old_store.search("остатки", workspace="склад")).hits] == [
        stock
    ]
    assert await similar(old_store, "Остатки считают по средам.", workspace="склад") == [stock]
    assert await similar(old_store, "The project builds with gcc.", workspace="C++") == []


async def test_similar_offers_no_record_that_only_shares_a_word(store):
    bodies = (
        "Tests run with pytest.",
        "Invoices go out on Monday.",
        "部署在周二。",
        "Maria lives in Lisbon.",
    )
    *_, maria = ok(await store.apply([fact("Note", body) for body in bodies])).results
    for body in ("The API runs on port 80.", "Standup is on Monday at nine.", "猫在睡觉。"):
        assert await similar(store, body) == []
    assert await similar(store, "Maria moved to Berlin.") == [maria.path]


async def test_similar_outside_a_workspace_is_not_crowded_out_by_those_inside(store):
    crowd = [fact("Limit", "The retry limit is 5.", workspace=f"w{number}") for number in range(40)]
    *_, old = ok(await store.apply([*crowd, fact("Old", "The retry limit for all jobs was 3.")])).results
    assert await similar(store, "The retry limit is 5.") == [old.path]


async def test_the_facet_of_a_copy_is_not_searched(store):
    for workspace in ("shop", "blog"):
        ok(await store.write(Draft(title="Tests", body="Tests run with pytest.", workspace=workspace)))
    assert [len(ok(await store.search(query)).hits) for query in ("pytest", "workspace")] == [2, 0]
