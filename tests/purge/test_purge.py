"""A purge takes one record out of a store, its history and its files, and takes nothing else."""

import json
import sqlite3
from contextlib import closing

import anyio
import pytest
from returns.io import IOSuccess

from memhtml import Store
from memhtml.failures import DirtyTree, PathNotFound
from memhtml.session import (
    Link,
    Put,
    append_ops,
    append_requests,
    commit_session,
    land_session,
    resume_session,
    start_at_tip,
)
from memhtml.testing import Fail, inject
from tests.access.machines import count, new_store, read, tip
from tests.purge.leaks import SECRET, SLUG, TITLE, TOKEN, TRACES, assert_gone, leak, left_in, subjects
from tests.store.facts import commit_by_hand, commits, edges, fact, html_of, write
from tests.support import cli, failed, git, ok
from tests.sync.pairs import LIMIT, NOTE, edit, live

KEPT = {"The retry limit is 3.", "Note holds."}


@pytest.fixture
def store(pair):
    return pair.a


async def test_every_version_goes_with_its_edges_counts_names_and_caches(store):
    first = await write(store, "Zebra draft", "An early guess was quagga.")
    path = ok(await store.correct(first, fact(TITLE, f"The key is {TOKEN}."), reason="not quagga")).path
    ok(await store.link(NOTE, "supports", path)), ok(await store.link(NOTE, "relates_to", LIMIT))
    old = await write(store, "Old holder")
    ok(await store.link(old, "supports", path))
    old = ok(await store.archive(old)).to
    ok(await store.update(path, title="Okapi", tags=["keys"]))
    ok(await store.undo("HEAD"))
    edit(store, path, "The key is", "The okapi key is")
    await read(store, path), await read(store, NOTE, 2), ok(await store.export_state())
    path = ok(await store.move(path, "projects/ops/")).to
    digest = ok(await store.head()).get(path).content_hash
    path = ok(await store.archive(path, reason="it leaked okapi")).to
    ok(await store.export_state()), ok(await store.search("key", include_archived=True))
    git(store.root, "tag", "-a", "v1", "-m", f"after {TITLE}"), git(store.root, "branch", "side", "HEAD~3")
    git(store.root, "gc", "-q")
    for pack in (store.root / ".git/objects/pack").glob("*.pack"):
        pack.with_suffix(".keep").touch()
    before, shared = commits(store), git(store.root, "rev-parse", "origin/main")

    done = ok(await store.purge(path))

    assert_gone(store, traces=(*TRACES, "quagga", "okapi", "zebra", digest))
    assert (done.head_sha, commits(store)) == (tip(store), before + 1)
    assert "rotated" in done.warnings[0] and "journals" in done.warnings[1]
    assert set(await live(store)) == KEPT and ok(await store.doctor()).healthy
    assert await edges(store, NOTE) == [("relates_to", LIMIT)] and await edges(store, old) == []
    assert await count(store, NOTE) == 2 and not ok(await store.export_state()).written
    for name, behind in (("v1", 1), ("side", 4), (shared, before + 1 - 3)):
        assert git(store.root, "rev-parse", f"{name}^{{commit}}") == git(
            store.root, "rev-parse", f"HEAD~{behind}"
        )
    undone = git(
        store.root, "log", "--grep=Undoes", "--format=%(trailers:key=Memhtml-Undoes,valueonly)"
    ).strip()
    assert git(store.root, "log", "-1", "--format=%s", undone) == "memhtml(update): (purged)"


async def test_other_records_that_had_the_path_stay_with_their_edges_and_messages(store):
    await write(store, TITLE, "The first of that name.")
    ok(await store.link(NOTE, "supports", SECRET)), ok(await store.move(SECRET, "areas/first.html"))
    assert await leak(store) == SECRET
    ok(await store.link(LIMIT, "supports", SECRET)), ok(await store.move(SECRET, "areas/second.html"))
    assert await write(store, TITLE, "The third of that name.") == SECRET
    ok(await store.link(LIMIT, "relates_to", SECRET))

    for _ in range(2):
        ok(await store.purge("areas/second.html"))
        assert_gone(store, traces=[TOKEN, "second.html"])
        assert set(await live(store)) == {*KEPT, "The first of that name.", "The third of that name."}
    assert await edges(store, LIMIT) == [("relates_to", SECRET)]
    assert subjects(store).count(f"memhtml(write): {TITLE}") == 2
    assert SLUG in git(store.root, "log", "-p", "--format=", "--", NOTE)
    assert "supports" not in git(store.root, "log", "-p", "--format=", "--", LIMIT)


async def test_a_record_that_was_deleted_by_hand_is_found_and_a_rerun_takes_no_earlier_one(store):
    await write(store, TITLE, "The first of that name.")
    git(store.root, "rm", "-q", SECRET), git(store.root, "commit", "-qm", "tidy")
    await leak(store)
    edit(store, SECRET, "</article>", "<script></script>")
    git(store.root, "rm", "-q", SECRET), git(store.root, "commit", "-qm", f"remove {TOKEN[:20]}")
    assert ok(await store.purge(SECRET)).versions == 2
    assert ok(await store.purge(SECRET)).versions == 0
    assert_gone(store, traces=[TOKEN[:20]])
    assert "The first of that name." in git(store.root, "log", "-p")


async def test_a_correction_stays_when_the_old_record_is_named_and_so_does_a_restored_one(store):
    await leak(store)
    old = ok(await store.correct(SECRET, fact("Key", "The key is in the vault."))).archived_path
    assert failed(await store.purge(SECRET)).moved_to == old
    ok(await store.purge(old))
    ok(await store.correct(LIMIT, fact(TITLE, f"The limit is {TOKEN}."))), ok(await store.undo("HEAD"))
    [undone] = [it.path for it in ok(await store.head()).records() if it.archived]
    ok(await store.purge(undone))
    assert_gone(store)
    assert set(await live(store)) == {*KEPT, "The key is in the vault."}
    assert ok(await store.doctor()).healthy


async def test_a_live_copy_stays_and_is_named(store):
    await leak(store, workspace="one")
    copy = await write(store, "Copy", f"Use {TOKEN} to log in.")
    assert copy in ok(await store.purge(f"projects/one/{SLUG}.html")).warnings[0]
    assert ok(await store.read(copy))


async def test_a_delivery_is_not_made_again(store):
    draft, since = fact(TITLE, f"The key is {TOKEN}."), tip(store)
    ok(await store.deliver(draft, delivery_id="d1", since=since))
    since = tip(store)
    ok(await store.deliver(draft, delivery_id="d2", since=since))
    ok(await store.deliver(fact("Kiln"), delivery_id="d3", since=since))
    after = ok(await store.purge(SECRET)).head_sha
    for id, again in (("d1", draft), ("d2", draft), ("d3", fact("Kiln"))):
        made = ok(await store.deliver(again, delivery_id=id, since=since))
    assert (tip(store), made.path) == (after, "areas/inbox/kiln.html")
    assert_gone(store)


async def test_sessions_keep_their_other_ops_and_one_that_had_landed_does_not_land_again(store):
    root = store.root
    await leak(store)
    ok(await append_requests(root, "open", [fact("Kiln"), Link(NOTE, "supports", f"/{SECRET}")], start=True))
    ok(
        await append_ops(
            ok(await resume_session(root, "open")), [Put("areas/x.html", (root / SECRET).read_text())]
        )
    )
    ok(await append_requests(root, "landed", [fact("Glaze")], start=True))
    with inject(Fail(before="cleared")):
        failed(await land_session(root, "landed", "glaze"))
    ok(await store.archive("areas/inbox/glaze.html"))
    dropped = root / ".memhtml/sessions/gone.dropped.jsonl"
    dropped.write_text(f'{{"path":"{SECRET}"}}\n{{"path":"{NOTE}"}}\n')

    ok(await store.purge(SECRET))

    assert_gone(store)
    assert json.loads(dropped.read_text()) == {"path": NOTE}
    ok(await append_requests(root, "open", [fact("Clay")]))
    for id in ("open", "landed"):
        ok(await land_session(root, id, "go on"))
    assert set(await live(store)) == {*KEPT, "Kiln holds.", "Clay holds."}


async def test_a_program_that_holds_a_session_from_before_can_go_on(store):
    await leak(store)
    session, head = ok(await start_at_tip(store.root, "s"))
    ok(await store.purge(SECRET))
    session = ok(await append_ops(session, [Put("areas/kiln.html", html_of("Kiln"))]))
    assert ok(await commit_session(session, head, "kiln")).main_sha == tip(store)
    (
        ok(await append_requests(store.root, "s", [fact("Clay")])),
        ok(await land_session(store.root, "s", "both")),
    )
    assert set(await live(store)) == {*KEPT, "Kiln holds.", "Clay holds."}


async def test_a_long_title_goes_from_a_subject_that_was_cut_short(store):
    title = "Zebra " + "and another okapi " * 6
    path = await write(store, title, "The text.")
    ok(await store.deliver(fact(title, "The text."), delivery_id="d", since=None))
    ok(await store.purge(path))
    assert_gone(store, traces=["zebra", "okapi"])


class Lengths:
    name, floor = "lengths", 0.0

    async def embed(self, texts, *, is_query):
        return IOSuccess([[len(text), 1.0, 7.0] for text in texts])


async def test_only_its_own_vector_goes(store):
    store = Store(store.root, embedder=Lengths())
    ok(await store.index.embed())
    [file] = (store.root / ".memhtml/cache").glob("vectors-*.db")

    def vectors():
        with closing(sqlite3.connect(file)) as db:
            return set(db.execute("SELECT passage, vector FROM vectors"))

    others = vectors()
    await leak(store), ok(await store.index.embed())
    [(key, vector)] = vectors() - others
    ok(await store.purge(SECRET))
    assert vectors() == others and key not in file.read_bytes() and vector not in file.read_bytes()


async def test_writers_and_a_long_lived_reader_go_on_during_and_after(store):
    await leak(store)
    other, written, purged = Store(store.root), [], anyio.Event()
    assert ok(await other.search("deploys")).hits

    async def keep_writing(how):
        while not purged.is_set():
            title = f"Fact {how} {len(written)}"
            if how == "store":
                await write(other, title)
            else:
                ok(await append_requests(store.root, "s", [fact(title)], start=True))
                while not isinstance(await land_session(store.root, "s", title), IOSuccess):
                    await anyio.sleep(0.02)
            written.append(f"{title} holds.")
            await anyio.sleep(0.05)

    async with anyio.create_task_group() as group:
        group.start_soon(keep_writing, "store"), group.start_soon(keep_writing, "session")
        ok(await store.purge(SECRET))
        purged.set()
    assert not ok(await other.search("deploys")).hits
    await write(other, "Last")
    assert set(await live(other)) == {*KEPT, *written, "Last holds."}
    assert_gone(store)


async def test_a_sha256_store_is_purged(tmp_path):
    git(tmp_path, "init", "-q", "--object-format=sha256", "-b", "main", "s")
    store = await new_store(tmp_path / "s")
    await leak(store)
    kiln = await write(store, "Kiln")
    ok(await store.link(kiln, "supports", SECRET))
    commit_by_hand(store, {'areas/"é x".html': html_of("Odd name")})
    ok(await store.purge(SECRET))
    assert_gone(store)
    assert set(await live(store)) == {"Kiln holds.", "Odd name holds."}


OBSTACLES = {
    "worktree": lambda root: git(root, "worktree", "add", "-q", "../other"),
    "stash": lambda root: ((root / NOTE).write_text("draft"), git(root, "stash", "-q")),
    "replace": lambda root: git(root, "replace", "HEAD~1", "HEAD~2"),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
async def test_what_a_purge_would_miss_or_destroy_stops_it(store, obstacle):
    await leak(store)
    OBSTACLES[obstacle](store.root)
    before = tip(store)
    assert obstacle in ok(await store.purge(SECRET, dry_run=True)).warnings[0]
    assert obstacle in failed(await store.purge(SECRET)).reason
    assert tip(store) == before


async def test_uncommitted_work_is_kept_and_stops_it_only_where_a_file_must_change(store):
    await leak(store), ok(await store.link(NOTE, "supports", SECRET))
    (store.root / LIMIT).write_text("staged"), git(store.root, "add", LIMIT)
    (store.root / NOTE).write_text("draft")
    assert failed(await store.purge(SECRET)) == DirtyTree(paths=(NOTE,))
    git(store.root, "checkout", "-q", NOTE)
    ok(await store.purge(SECRET))
    assert git(store.root, "show", f":{LIMIT}") == "staged" and left_in(store) == {}


async def test_a_version_that_git_still_keeps_is_a_failure_until_it_is_gone(store):
    await leak(store)
    git(store.root, "tag", "kept", f"HEAD:{SECRET}")
    assert failed(await store.purge(SECRET)).code == "ERR_PURGE_INCOMPLETE"
    git(store.root, "tag", "-d", "kept")
    assert "memhtml purge --yes" in failed(await store.sync()).suggestions[0]
    ok(await store.purge()), ok(await store.sync())
    assert_gone(store)


async def test_a_missing_record_and_a_missing_extra_are_named(store, monkeypatch):
    assert failed(await store.purge("areas/none.html")) == PathNotFound(path="areas/none.html")
    monkeypatch.setattr("memhtml._core.git.rewriting.new_history.find_spec", lambda name: None)
    assert "purge extra" in failed(await store.purge(NOTE)).suggestions[0]


async def test_the_command_only_shows_until_it_is_told_yes(store):
    await leak(store)
    before = git(store.root, "count-objects", "-v"), tip(store)

    async def run(*arguments, **options):
        return await anyio.to_thread.run_sync(lambda: cli(*arguments, "--repo", store.root, **options))

    for terminal in (True, False):
        assert "memhtml purge" in (await run("doctor", terminal=terminal)).stdout
    shown = (await run("purge", SECRET, terminal=True)).stdout
    assert SECRET in shown and "--yes" in shown and "rotated" in shown
    assert (git(store.root, "count-objects", "-v"), tip(store)) == before
    data = json.loads((await run("purge", SECRET, "--yes", "--push")).stdout)["data"]
    assert (data["paths"], data["dryRun"], data["synced"]["headSha"]) == ([SECRET], False, tip(store))
    assert (await run("sync", "--adopt", "--republish")).status == 2
    assert_gone(store)


@pytest.mark.parametrize("then", ["move", "correct"])
async def test_a_restored_record_stays_whatever_becomes_of_it_and_of_its_place_in_the_archive(store, then):
    first = await write(store, "Notes", "Deploys go out on Tuesday.")
    done = ok(await store.correct(first, fact(TITLE, f"The key is {TOKEN}.")))
    bad = ok(await store.archive(done.path)).to
    ok(await store.restore(done.archived_path))
    ok(await (store.move(first, "projects/ops/") if then == "move" else store.correct(first, fact("Day"))))
    ok(await store.archive(await write(store, "Notes", "It is unrelated.")))
    ok(await store.purge(bad))
    claims = {it.claim for it in ok(await store.head()).records()}
    assert {"Deploys go out on Tuesday.", "It is unrelated."} <= claims and not left_in(store)


async def test_the_rival_that_lost_to_it_stays(store):
    rival = await write(store, TITLE, "The retry limit is 5.")
    ok(await store.link(rival, "contradicts", LIMIT))
    archived = ok(await store.settle(rival, LIMIT)).archived_path
    ok(await store.purge(rival))
    assert ok(await store.read(archived)).claim == "The retry limit is 3."


async def test_a_credential_goes_from_the_trailers_of_an_emptied_commit(store):
    ok(await store.purge(await write(store, TITLE, "It has a session.", session_id=TOKEN)))
    assert not left_in(store)


async def test_the_same_credential_in_an_earlier_version_or_an_open_session_is_named(store):
    other = await write(store, "Other", tags=[TOKEN], path="areas/other.html")
    ok(await store.update(other, tags=[]))
    ok(await append_requests(store.root, "open", [fact("Again", f"Use {TOKEN} to deploy.")], start=True))
    warnings = " ".join(ok(await store.purge(await leak(store))).warnings)
    assert other in warnings and "session open" in warnings


@pytest.mark.parametrize("first_is", ["restored and retired again", "deleted by hand"])
async def test_an_earlier_version_goes_though_it_was(store, first_is):
    done = ok(await store.correct(await leak(store), fact("Second")))
    if first_is == "deleted by hand":
        git(store.root, "rm", "-q", done.archived_path), git(store.root, "commit", "-qm", "tidy")
        last = ok(await store.update(done.path, importance=9)).path
    else:
        last = ok(await store.correct(done.path, fact("Third"))).path
        ok(await store.restore(done.archived_path)), ok(await store.undo("HEAD"))
    ok(await store.purge(last))
    assert not left_in(store)
