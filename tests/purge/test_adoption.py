"""A purge reaches the remote and the other clones, no sync undoes it, and nobody's other changes are lost."""

from memhtml import Store
from memhtml.session import append_requests, land_session
from memhtml.sync import RemoteRewritten
from memhtml.testing import Call, Fail, inject
from tests.access.machines import clone, count, read, tip
from tests.purge.leaks import SECRET, TOKEN, assert_gone, leak, reachable_in, subjects
from tests.store.facts import edges, fact, write
from tests.support import failed, git, ok
from tests.sync.pairs import LIMIT, NOTE, edit, live

KEPT = {"The retry limit is 3.", "Note holds."}


async def shared_leak(pair):
    await leak(pair.a), ok(await pair.a.sync()), ok(await pair.b.sync())


async def assert_stops(store, purged, **options):
    before = tip(store)
    failure = failed(await store.sync(**options))
    assert isinstance(failure, RemoteRewritten) and failure.purged == purged
    assert {"there": "sync --adopt", "here": "purge --yes --push"}[purged] in failure.suggestions[0]
    assert tip(store) == before


async def assert_converged(pair, *claims, **options):
    a, b, remote = pair
    ok(await a.sync()), ok(await b.sync()), ok(await a.sync())
    assert tip(a) == tip(b) == git(remote, "rev-parse", "main")
    assert set(await live(a)) == {*KEPT, *claims} and ok(await a.doctor()).healthy
    written = [it for it in subjects(a) if it.startswith("memhtml(write)") and "(purged)" not in it]
    assert len(written) == len(set(written))
    assert_gone(a, b, remote=remote, **options)


async def test_an_old_clone_stops_and_then_carries_its_own_changes_over(pair):
    a, b, _ = pair
    await shared_leak(pair)
    gone = await write(a, "Glaze")
    await read(b, SECRET), await read(b, NOTE), ok(await b.sync()), ok(await a.sync()), ok(await b.sync())
    await write(a, "Unseen"), ok(await a.sync())
    await write(b, "Kiln"), ok(await b.archive(gone)), ok(await b.link(NOTE, "supports", SECRET))
    ok(await b.link(NOTE, "relates_to", LIMIT)), await read(b, NOTE)
    edit(b, SECRET, "for deploys", "for all deploys")
    ok(await b.correct(SECRET, fact("Key", "The key is in the vault.")))
    ok(await append_requests(b.root, "s", [fact("Clay")], start=True))
    git(b.root, "branch", "side", "HEAD~2")

    assert ok(await a.purge(SECRET, push=True)).synced.head_sha == tip(a)
    await assert_stops(b, "there"), await assert_stops(b, "there", republish=True)
    assert SECRET in ok(await b.adopt()).paths

    assert_gone(b)
    ok(await land_session(b.root, "s", "clay"))
    await assert_converged(pair, "Unseen holds.", "Kiln holds.", "Clay holds.", "The key is in the vault.")
    assert await edges(a, NOTE) == [("relates_to", LIMIT), ("supports", "areas/inbox/key.html")]
    assert await count(a, NOTE) == 2


async def test_a_purge_that_is_not_pushed_is_not_undone_and_the_remotes_newer_changes_are_kept(pair):
    a, b, remote = pair
    await shared_leak(pair)
    ok(await a.purge(SECRET))
    await write(b, "Kiln"), ok(await b.move(SECRET, "areas/zebra-deploy-key.html")), ok(await b.sync())
    await assert_stops(a, "here")
    assert failed(await a.adopt()).purged == "here"

    async def push_first():
        await write(b, "Glaze")
        git(b.root, "push", "-q", "origin", "main")

    with inject(Call(push_first, before="push")):
        ok(await a.purge(push=True))
    assert reachable_in(remote) == []
    ok(await b.adopt())
    await assert_converged(pair, "Kiln holds.", "Glaze holds.")


async def test_a_failed_push_is_run_again_without_taking_the_next_record_at_that_path(pair):
    a, b, _ = pair
    await shared_leak(pair)
    with inject(Fail(before="push")):
        failed(await a.purge(SECRET, push=True))
    assert_gone(a)
    await write(a, "Kiln", path=SECRET)
    assert "stays" in ok(await a.purge(SECRET, push=True)).warnings[0]
    ok(await b.adopt())
    await assert_converged(pair, "Kiln holds.", traces=[TOKEN])


async def test_a_clone_that_used_plain_git_still_stops(pair):
    a, _, remote = pair
    await leak(a), ok(await a.sync())
    fetched, pulled = clone(remote, remote.parent / "c"), clone(remote, remote.parent / "d")
    ok(await a.purge(SECRET, push=True))
    git(fetched.root, "fetch", "-q"), git(pulled.root, "pull", "-q", "--no-rebase", "--no-edit")
    for store in (fetched, pulled):
        await write(store, f"From {store.root.name}")
        await assert_stops(store, "there")
        ok(await store.adopt())
        assert_gone(store)
    await assert_converged(pair, "From c holds.", "From d holds.")


async def test_an_old_history_that_plain_git_pushed_back_is_not_pulled(pair):
    a, b, _ = pair
    await shared_leak(pair)
    ok(await a.purge(SECRET, push=True)), await write(b, "Kiln")
    git(b.root, "pull", "-q", "--no-rebase", "--no-edit"), git(b.root, "push", "-q")
    await assert_stops(a, "here")
    ok(await a.purge(push=True)), ok(await b.adopt())
    await assert_converged(pair, "Kiln holds.")


async def test_a_record_that_was_never_synced_troubles_no_other_clone(pair):
    await leak(pair.a), await write(pair.a, "Kiln"), await write(pair.b, "Glaze")
    ok(await pair.a.purge(SECRET))
    await assert_converged(pair, "Kiln holds.", "Glaze holds.")


async def test_a_duplicate_goes_too_whether_a_sync_has_dropped_it_or_would(pair):
    a, b, remote = pair
    c = clone(remote, remote.parent / "c")
    for store, at in ((a, "2031"), (b, "2032"), (c, "2033")):
        await leak(store)
        created = ok(await store.read(SECRET)).created_at
        (store.root / SECRET).write_text((store.root / SECRET).read_text().replace(created, f"{at}-01-01"))
        git(store.root, "commit", "-qa", "--amend", "--no-edit")
    await pair.meet()
    git(c.root, "fetch", "-q")
    ok(await a.sync()), ok(await a.purge(SECRET, push=True)), ok(await b.adopt())
    await assert_stops(c, "there")
    ok(await c.adopt())
    assert_gone(c)
    await assert_converged(pair)


async def test_an_unsynced_correction_that_repeats_the_credential_is_not_published(pair):
    a, b, remote = pair
    await shared_leak(pair)
    again = ok(await b.correct(SECRET, fact("Key", f"The key for staging is {TOKEN}."))).path
    await write(b, "Kiln")
    ok(await a.purge(SECRET, push=True))
    assert again in failed(await b.adopt()).reason and reachable_in(remote) == []
    ok(await b.purge(again, push=True))
    await assert_converged(pair, "Kiln holds.")


async def test_two_clones_that_purge_different_records_end_without_either(pair):
    a, b, _ = pair
    other = await write(a, "Okapi")
    gone = await write(a, "Glaze")
    await shared_leak(pair)
    ok(await b.archive(gone)), await write(b, "Kiln")
    ok(await a.purge(SECRET, push=True)), ok(await b.purge(other, push=True))
    await assert_stops(a, "there")
    ok(await a.adopt())
    await assert_converged(pair, "Kiln holds.", traces=[TOKEN, "zebra", "okapi"])


async def test_a_clone_that_missed_two_purges_adopts_both_at_once(pair):
    a, b, _ = pair
    other = await write(a, "Okapi")
    await shared_leak(pair)
    await write(b, "Kiln")
    ok(await a.purge(SECRET, push=True)), ok(await a.purge(other, push=True)), ok(await b.adopt())
    await assert_converged(pair, "Kiln holds.", traces=[TOKEN, "zebra", "okapi"])


async def test_the_parts_of_an_interrupted_pull_are_carried_over(pair, monkeypatch):
    a, b, _ = pair
    monkeypatch.setattr("memhtml.sync._pull.PART_SIZE", 1)
    await leak(a, path="areas/a-zebra-deploy-key.html")
    ok(await a.apply([fact("Clay"), fact("Kiln")])), ok(await a.sync())
    with inject(Fail(before="swap", skip=2)):
        failed(await b.sync())
    ok(await b.archive("areas/inbox/clay.html"))
    ok(await a.purge("areas/a-zebra-deploy-key.html", push=True))
    await assert_stops(b, "there")
    ok(await b.adopt())
    await assert_converged(pair, "Kiln holds.")


async def test_the_remotes_other_refs_are_named(pair):
    a, _, remote = pair
    git(remote, "tag", "early", "main")
    await shared_leak(pair)
    git(remote, "tag", "late", "main")
    assert ok(await a.purge(SECRET, push=True)).warnings[0].endswith(": refs/tags/late")


async def test_adopting_when_nothing_was_purged_is_a_plain_sync(pair):
    await write(pair.a, "Kiln")
    reflog = git(pair.a.root, "reflog")
    done = ok(await Store(pair.a.root).adopt())
    assert (done.paths, done.warnings, done.synced.pushed) == ((), (), 1)
    assert git(pair.a.root, "reflog") == reflog


async def test_a_record_that_met_it_at_one_path_in_a_merge_stays_with_its_edges(pair):
    a, b, _ = pair
    await leak(a), ok(await a.link(NOTE, "supports", SECRET))
    await write(b, "Kiln", path=SECRET), ok(await b.link(LIMIT, "supports", SECRET))
    await pair.meet()
    [path] = [it.path for claim, it in (await live(b)).items() if TOKEN in claim]
    ok(await b.purge(path, push=True)), ok(await a.adopt())
    await assert_converged(pair, "Kiln holds.", traces=[TOKEN])
    assert await edges(a, LIMIT) == [("supports", (await live(a))["Kiln holds."].path)]
    assert "supports" not in git(a.root, "log", "-p", "-m", "--full-history", "--format=", "--", NOTE)


async def restored_on_b(pair):
    """Gives the path of a leak that corrected the note, which b has since restored."""
    done = ok(await pair.a.correct(NOTE, fact("Zebra deploy key", f"The key is {TOKEN}.")))
    ok(await pair.a.sync()), ok(await pair.b.sync())
    ok(await pair.b.undo(done.commit_sha))
    return done.path


async def test_an_earlier_version_that_the_remote_has_restored_stays(pair):
    path = await restored_on_b(pair)
    ok(await pair.b.sync())
    ok(await pair.a.purge(path, push=True)), ok(await pair.b.adopt())
    await assert_converged(pair)


async def test_adopting_stops_before_it_drops_what_this_clone_has_restored(pair):
    ok(await pair.a.purge(await restored_on_b(pair), push=True))
    assert NOTE in failed(await pair.b.adopt()).reason and "Note holds." in await live(pair.b)
    ok(await pair.b.archive(NOTE)), ok(await pair.b.adopt())
    assert_gone(pair.b, remote=pair.remote)
