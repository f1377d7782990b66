import shutil

from memhtml import Store
from memhtml.failures import GitFailure, PathNotFound
from memhtml.record import Edge
from memhtml.store import DanglingEdge, StaleBlocker, WriteConflict
from tests.store.facts import commit_by_hand, edges, fact, html_of, write
from tests.support import assert_clean, failed, git, ok


async def test_a_list_is_filtered_and_paged(store):
    facet = "<p><mark>Faceted.</mark></p><dl><dt>Env</dt><dd>prod</dd></dl>"
    a = await write(store, "A", workspace="Big Shop", tags=["t"], entities=["system:x"])
    b = await write(store, "B", memory_type="task")
    c = await write(store, "C", article_html=facet)
    gone = ok(await store.archive(await write(store, "D", workspace="Big Shop"))).to

    async def listed(**options):
        return [record.path for record in ok(await store.list(**options)).records]

    assert await listed() == [c, b, a]
    assert (
        await listed(workspace="Big Shop") == await listed(tag="t") == await listed(entity="System:X") == [a]
    )
    assert await listed(workspace="big-shop", include_archived=True) == [gone, a]
    assert (await listed(memory_type="task"), await listed(para="archive")) == ([b], [gone])
    assert (await listed(facets={"Env": ["dev", "prod"]}), await listed(facets={"Env": "pro"})) == ([c], [])
    page = ok(await store.list(limit=2))
    assert page.next_cursor == b and await listed(cursor=b) == [a]
    assert ok(await store.list(limit=3)).next_cursor is None


async def test_history_runs_across_moves_and_corrections_from_any_path(store):
    first, other = await write(store, "First"), await write(store, "Other")
    ok(await store.link(first, "supports", other))
    moved = ok(await store.move(first, "projects/x/")).to
    second = ok(await store.correct(moved, fact("Second"), reason="it changed"))
    git(store.root, "mv", second.path, "areas/by-hand.html")
    git(store.root, "commit", "-qm", "tidy")
    for path in (first, moved, second.archived_path, second.path, "areas/by-hand.html"):
        events = ok(await store.history(path))
        assert [(event.kind, event.path) for event in events] == [
            ("written", first),
            ("edited", first),
            ("moved", moved),
            ("archived", second.archived_path),
            ("corrected", second.path),
            ("moved", "areas/by-hand.html"),
        ]
        assert ok(await store.resolve(path)).path == "areas/by-hand.html"
    assert (events[4].reason, events[4].claim, events[2].from_path) == ("it changed", "Second holds.", first)
    assert failed(await store.read(first)) == PathNotFound(path=first, moved_to="areas/by-hand.html")


async def test_history_does_not_confuse_two_records_of_one_path(store):
    slot = ok(await store.archive(await write(store, "Same", "One."))).to
    path = await write(store, "Same", "Two.")
    assert [(it.kind, it.claim) for it in ok(await store.history(path))] == [("written", "Two.")]
    assert [it.kind for it in ok(await store.history(slot))] == ["written", "archived"]
    git(store.root, "rm", "-q", path)
    git(store.root, "commit", "-qm", "remove")
    assert [it.kind for it in ok(await store.history(path))] == ["written", "removed"]


async def test_a_path_that_never_held_a_record_is_not_found(store):
    for path in ("areas/no.html", "../../etc/passwd", "", ":(glob)*", "README.html", "areas/\0.html"):
        for look in (store.read, store.resolve, store.history):
            assert isinstance(failed(await look(path)), PathNotFound)


async def test_a_missing_store_says_how_to_make_one_and_is_not_made(tmp_path):
    store = Store(tmp_path / "none")
    for result in (
        await store.write(fact()),
        await store.list(),
        await store.status(),
        await store.doctor(fix=True),
    ):
        assert isinstance(failed(result), GitFailure) and "memhtml init" in failed(result).suggestions[0]
    assert not store.root.exists()


async def test_status_counts_and_lists_what_is_uncommitted(store):
    a = await write(store, "A", memory_type="episodic")
    ok(await store.archive(await write(store, "B", links=[Edge("supports", f"/{a}")])))
    (store.root / "notes.txt").write_text("x")
    status = ok(await store.status())
    assert (status.counts_by_type, status.archived_count, status.edges) == ({"episodic": 1}, 1, 1)
    assert (status.ref, status.dirty_paths) == ("refs/heads/main", ("notes.txt",))


async def test_a_store_outlives_the_loss_or_damage_of_its_cache(store):
    path = await write(store)
    assert ok(await store.read(path))
    for junk in (b"junk" * 50_000, b""):
        for file in store.root.glob(".memhtml/cache/head-*"):
            file.write_bytes(junk)
        assert ok(await store.write(fact())).deduped
    shutil.rmtree(store.root / ".memhtml/cache")
    await write(store, "B")
    assert len(ok(await store.list()).records) == 2


async def test_doctor_names_damaged_files_and_nothing_overwrites_them(store):
    whole = html_of("Whole", "It has a long and winding first sentence.")
    damaged = {
        "areas/inbox/cut.html": whole[:200].encode(),
        "areas/inbox/cut-late.html": whole[: whole.index("winding")].encode(),
        "areas/inbox/latin.html": html_of("Café").encode("latin-1"),
    }
    commit_by_hand(store, damaged)
    assert await write(store, "Cut") == "areas/inbox/cut-2.html"
    assert isinstance(failed(await store.write(fact(path="areas/inbox/latin.html"))), WriteConflict)
    report = ok(await store.doctor(fix=True))
    assert not report.healthy and set(report.unparseable) == set(damaged)
    assert "UTF-8" in report.unparseable["areas/inbox/latin.html"]
    assert {path: (store.root / path).read_bytes() for path in damaged} == damaged


async def test_doctor_mends_edges_to_records_that_were_moved_or_removed_by_hand(store):
    moved, removed = await write(store, "Moved"), await write(store, "Removed")
    holder = await write(
        store, "Holder", links=[Edge("supports", f"/{moved}"), Edge("part_of", f"/{removed}")]
    )
    git(store.root, "mv", moved, "areas/there.html")
    git(store.root, "rm", "-q", removed)
    git(store.root, "commit", "-qm", "tidy")
    assert ok(await store.doctor()).dangling == (
        DanglingEdge(src_path=holder, rel="supports", dst_path=moved, rewrite_to="areas/there.html"),
        DanglingEdge(src_path=holder, rel="part_of", dst_path=removed, rewrite_to=None),
    )
    report = ok(await store.doctor(fix=True))
    assert (report.healthy, report.repaired.rewritten, report.repaired.dropped) == (True, 1, 1)
    assert await edges(store, holder) == [("supports", "areas/there.html")]
    assert ok(await store.doctor(fix=True)).repaired.commit_sha is None
    assert_clean(store.root)


async def test_doctors_advice_does_not_count_against_health(store):
    late = await write(store, "Late", memory_type="task", due_at="2020-01-01", entities=["billing"])
    done = await write(store, "Done", memory_type="task", task_status="done", due_at="2020-01-01")
    ok(await store.link(done, "blocks", late))
    report = ok(await store.doctor())
    assert report.healthy and [task.path for task in report.overdue_tasks] == [late]
    assert report.stale_blockers == (StaleBlocker(path=late, blocker_path=done, blocker_state="done"),)
    assert (report.untyped_entities, report.inbox_depth, report.inbox_task_depth) == ({"billing": 1}, 0, 2)
