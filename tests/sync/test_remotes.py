import http.server
import os
import socket
import subprocess
import sys
import threading
from datetime import timedelta

import anyio
import pytest
import trio

from memhtml import Store
from memhtml._core.git.objects import MAX_FILE_BYTES
from memhtml._core.git.process import attempt
from memhtml._core.git.remote import push
from memhtml.failures import DirtyTree
from memhtml.sync import NoRemote, PushOutrun, PushRejected, RemoteRewritten, RemoteUnreachable
from memhtml.testing import Call, Injector, inject
from tests.access.machines import clone, count, new_remote, new_store, read, tip
from tests.store.facts import commit_by_hand, write
from tests.support import assert_clean, cli, failed, git, ok
from tests.sync.pairs import LIMIT, Pair, edit, live, snapshot


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


async def test_with_no_remote_it_says_how_to_add_one(pair):
    assert failed(await pair.a.sync(remote="--upload-pack=x")) == NoRemote(
        remote="--upload-pack=x", known=("origin",)
    )
    git(pair.a.root, "remote", "remove", "origin")
    ran = cli("sync", "--repo", pair.a.root)
    assert (ran.status, ran.envelope["code"]) == (1, "ERR_SYNC_NO_REMOTE")
    assert "git remote add origin" in ran.envelope["suggestions"][0]


@pytest.mark.parametrize("initialise", [True, False])
@pytest.mark.parametrize("early", [True, False], ids=["while-empty", "once-filled"])
async def test_a_clone_joins_whatever_the_bare_repository_calls_its_branch(tmp_path, initialise, early):
    remote = new_remote(tmp_path / "remote.git", "--initial-branch=master")
    first = await new_store(tmp_path / "first")
    git(first.root, "remote", "add", "backup", str(remote))
    second = clone(remote, tmp_path / "second") if early else None
    await write(first, "First")
    assert ok(await first.sync()).pushed == 2
    second = second or clone(remote, tmp_path / "second")
    if initialise:
        ok(await second.init())
    assert ok(await second.sync()).branch == "main"
    await write(second, "Second")
    ok(await second.sync())
    git(first.root, "pull", "-q", "--ff-only")
    assert set(await live(first)) == {"First holds.", "Second holds."}
    assert git(remote, "for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert_clean(second.root)


async def test_an_empty_clone_of_an_empty_remote_needs_init_first(tmp_path):
    remote = new_remote(tmp_path / "remote.git")
    store = clone(remote, tmp_path / "store")
    assert "memhtml init" in failed(await store.sync()).suggestions[0]
    ok(await store.init())
    assert ok(await store.sync()).head_sha == git(remote, "rev-parse", "HEAD")


def test_it_works_on_trio_in_sha256_repositories(tmp_path):
    async def main():
        remote = new_remote(tmp_path / "remote.git", "--object-format=sha256")
        for name in ("één store", "two"):
            git(tmp_path, "init", "-q", "--object-format=sha256", name)
            store = await new_store(tmp_path / name)
            git(store.root, "remote", "add", "origin", str(remote))
            await read(store, path := await write(store))
            ok(await store.sync())
        assert await count(store, path) == 2

    trio.run(main)


async def test_the_command_reports_what_it_did(pair):
    await write(pair.a, "Kiln", "Kilns fire."), await write(pair.b, "Kiln", "Kilns cool.")
    ran = cli("sync", "--repo", pair.a.root)
    assert ran.envelope["type"] == "sync.report"
    where = {"remote": "origin", "branch": "main", "headSha": tip(pair.a)}
    assert ran.data == where | {"pulled": 0, "pushed": 1, "resolutions": []}
    said = cli("sync", "--repo", pair.b.root, terminal=True).stdout
    assert "pulled 1 commit, pushed 2" in said and "kiln-2.html" in said


async def test_a_lost_push_is_merged_and_tried_again(pair):
    a, b, remote = pair
    await write(a, "First"), ok(await a.sync()), await write(a, "Rival"), await write(b, "Second")
    injector = Injector(b.root, Call(a.sync, after="swap"))
    done = ok(await Store(b.root, plumbing=injector).sync())
    assert (done.pulled, done.head_sha) == (2, git(remote, "rev-parse", "main"))
    assert {"First holds.", "Rival holds.", "Second holds."} < set(await live(b))


async def test_a_push_that_always_loses_says_to_sync_again(pair, monkeypatch):
    monkeypatch.setattr("memhtml.sync.exchange._PUSHES", 1)
    a, b, _ = pair
    await write(a, "First"), ok(await a.sync()), await write(a, "Rival"), await write(b, "Second")
    injector = Injector(b.root, Call(a.sync, after="swap"))
    assert isinstance(failed(await Store(b.root, plumbing=injector).sync()), PushOutrun)
    assert ok(await b.sync()).pushed


async def test_syncs_and_writes_at_once_all_land(pair):
    async def work(store, title):
        await write(store, title)
        ok(await store.sync())

    async with anyio.create_task_group() as group:
        for number in range(4):
            group.start_soon(work, pair[number % 2], f"Fact {number}")
    ok(await pair.a.sync())
    assert len(await live(pair.a)) == 6


async def test_a_push_that_a_hook_declines_is_reported_and_not_repeated(pair):
    script(pair.remote / "hooks/pre-receive", "echo tried >> tries; exit 1")
    await write(pair.a)
    assert failed(await pair.a.sync()) == PushRejected(remote="origin", reason="pre-receive hook declined")
    assert (pair.remote / "tries").read_text() == "tried\n"


async def test_uncommitted_work_stays_and_stops_only_a_merge_that_would_overwrite_it(pair):
    a, b, _ = pair
    (b.root / LIMIT).write_text("draft")
    await write(a), ok(await a.sync()), ok(await b.sync())
    edit(a, LIMIT, "is 3.", "is 4."), ok(await a.sync())
    before = snapshot(b)
    assert failed(await b.sync()) == DirtyTree(paths=(LIMIT,))
    assert (snapshot(b), (b.root / LIMIT).read_text()) == (before, "draft")


async def test_an_unreachable_remote_loses_nothing(pair):
    await read(pair.a, await write(pair.a))
    before, away = snapshot(pair.a), pair.remote.rename(pair.remote.with_name("away"))
    failure = failed(await pair.a.sync())
    assert failure == RemoteUnreachable(remote="origin", reason="there is no repository at its address")
    assert snapshot(pair.a) == before
    away.rename(pair.remote)
    assert ok(await pair.a.sync()).pushed == 2


async def test_a_remote_that_never_answers_holds_up_no_writer_and_times_out(pair):
    with socket.create_server(("127.0.0.1", 0)) as server:
        git(pair.a.root, "remote", "set-url", "origin", f"git://127.0.0.1:{server.getsockname()[1]}/x")
        async with anyio.create_task_group() as group:
            group.start_soon(pair.a.sync)
            await anyio.wait_readable(server)
            await write(pair.a)
            group.cancel_scope.cancel()
        assert failed(await pair.a.sync(timeout=timedelta(seconds=0.3))).reason == "no answer within 0.3 s"


async def test_it_never_asks_for_credentials(pair, tmp_path, monkeypatch):
    class Locked(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    askpass = script(tmp_path / "askpass", f"touch '{tmp_path}/asked'")
    for name, value in {"GIT_ASKPASS": askpass, "SSH_ASKPASS": askpass, "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    git(pair.a.root, "config", "core.askPass", askpass)
    with http.server.HTTPServer(("127.0.0.1", 0), Locked) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        git(pair.a.root, "remote", "set-url", "origin", f"http://127.0.0.1:{server.server_port}/x")
        failure = failed(await pair.a.sync())
        server.shutdown()
    assert "asks for credentials" in str(failure)

    # Stands in for ssh, which asks on the terminal, or else through SSH_ASKPASS.
    ask = f"(: </dev/tty) && touch '{tmp_path}/asked'; $SSH_ASKPASS; echo 'Host key verification failed.' >&2; exit 255"
    git(pair.a.root, "config", "core.sshCommand", script(tmp_path / "ssh", ask))
    git(pair.a.root, "remote", "set-url", "origin", "127.0.0.1:x")
    assert "host key" in str(failed(await pair.a.sync()))
    assert not (tmp_path / "asked").exists()


@pytest.mark.parametrize("how", ["rewound", "deleted", "rewound-and-fetched", "rewound-before-any-sync"])
async def test_a_rewritten_remote_stops_the_sync_until_told_to_republish(pair, how):
    a, b, remote = pair
    await write(a, "Secret"), ok(await a.sync())
    if how == "rewound-before-any-sync":
        git(b.root, "pull", "-q")
        a = b
    git(
        remote,
        "update-ref",
        *(["-d", "refs/heads/main"] if how == "deleted" else ["refs/heads/main", "main~"]),
    )
    if how == "rewound-and-fetched":
        git(a.root, "fetch", "-q")
    synced = tip(a)
    await read(a, await write(a, "Later"))
    before = snapshot(a), git(remote, "for-each-ref")
    assert failed(await a.sync()) == RemoteRewritten(remote="origin", branch="main", synced_sha=synced)
    assert cli("sync", "--repo", a.root).envelope["error"].startswith("sync.rewritten")
    assert (snapshot(a), git(remote, "for-each-ref")) == before
    assert cli("sync", "--republish", "--repo", a.root).data["headSha"] == git(remote, "rev-parse", "main")
    assert {"Secret holds.", "Later holds."} < set(await live(a))


@pytest.mark.parametrize("change", [("refs/heads/main", "main~"), ("-d", "refs/heads/main")])
async def test_a_rewind_between_the_fetch_and_the_push_is_not_undone(pair, change):
    a, _, remote = pair
    await write(a, "Secret"), ok(await a.sync()), await write(a, "Later")

    async def rewind():
        git(remote, "update-ref", *change)

    with inject(Call(rewind, before="push")):
        assert isinstance(failed(await a.sync()), RemoteRewritten)
    assert "Secret" not in git(remote, "log", "--all")


async def test_a_mirror_among_the_remotes_addresses_is_brought_up_to_date(pair, tmp_path):
    mirror = new_remote(tmp_path / "mirror.git")
    git(pair.a.root, "remote", "set-url", "--add", "origin", mirror)
    await write(pair.a), ok(await pair.a.sync())
    assert git(mirror, "rev-parse", "main") == git(pair.remote, "rev-parse", "main") == tip(pair.a)


def test_a_push_that_would_drop_commits_is_refused(pair):
    root, last = pair.a.root, tip(pair.a)
    earlier = git(root, "rev-parse", "HEAD~")
    assert ok(attempt("push", push, root, "origin", earlier, "refs/heads/main", last, 60))
    assert git(pair.remote, "rev-parse", "main") == last


async def test_a_new_remote_under_an_old_name_is_not_a_rewritten_one(pair, tmp_path):
    git(pair.a.root, "remote", "remove", "origin")
    git(pair.a.root, "remote", "add", "origin", str(new_remote(tmp_path / "new.git")))
    assert ok(await pair.a.sync()).pushed == 3


async def test_a_shallow_clone_can_sync(pair, tmp_path):
    await read(pair.a, LIMIT, 2), ok(await pair.a.sync())
    git(tmp_path, "clone", "-q", "--depth=1", pair.remote.as_uri(), "shallow")
    shallow = Store(tmp_path / "shallow")
    await read(shallow, LIMIT), await write(shallow, "Here"), await write(pair.a, "There")
    await Pair(pair.a, shallow, pair.remote).meet()
    assert (len(await live(shallow)), await count(shallow, LIMIT)) == (4, 3)


async def test_the_advice_after_a_purge_drops_the_secret_and_keeps_later_work(pair):
    a, b, _ = pair
    await write(a, "Secret"), ok(await a.sync())
    await write(b, "Purged"), git(b.root, "push", "-q", "--force")
    await write(a, "Later")
    advice = failed(await a.sync()).suggestions[1].split("`")[1]
    subprocess.run(advice, shell=True, cwd=a.root, check=True, capture_output=True)
    ok(await a.sync())
    assert set(await live(a)) == {"The retry limit is 3.", "Note holds.", "Purged holds.", "Later holds."}


KILLED = """
import sys
from memhtml import Store
from memhtml.effect import run
from memhtml.testing import Injector, Kill
root, when, point = sys.argv[1:]
run(Store(root, plumbing=Injector(root, *([Kill(**{when: point})] if when != "push" else []))).sync())
"""


@pytest.mark.parametrize(
    "point", ["after built", "after checkout", "after swap", "push pre-receive", "push post-receive"]
)
async def test_a_kill_during_a_sync_loses_nothing(pair, point):
    a, b, remote = pair
    await write(a, "Kiln", "Kilns fire."), await write(b, "Kiln", "Kilns cool.")
    await read(a, LIMIT, 2), await read(b, LIMIT, 3), ok(await a.sync())
    with subprocess.Popen(
        [sys.executable, "-c", f"input(){KILLED}", b.root, *point.split()], stdin=-1
    ) as child:
        if point.startswith("push"):
            script(remote / "hooks" / point.split()[1], f'rm "$0"; kill -9 {child.pid}')
        child.communicate(b"\n")
    assert child.returncode in (137, -9)
    ok(await b.sync()), ok(await a.sync())
    assert tip(a) == tip(b) and {"Kilns fire.", "Kilns cool."} < set(await live(a))
    assert (await count(a, LIMIT), await count(b, LIMIT)) == (5, 5)
    assert_clean(b.root)


@pytest.mark.parametrize(("file", "joined"), [("app.py", False), ("README.md", True)])
async def test_a_remote_that_holds_another_project_is_left_alone(pair, tmp_path, file, joined):
    git(tmp_path, "init", "-q", "--initial-branch=main", "project")
    commit_by_hand(Store(tmp_path / "project"), {file: "text\n"})
    git(tmp_path, "clone", "-q", "--bare", "project", "project.git")
    git(pair.a.root, "remote", "add", "other", str(remote := tmp_path / "project.git"))
    before = snapshot(pair.a), git(remote, "rev-parse", "main")
    result = await pair.a.sync(remote="other")
    if joined:
        assert ok(result).head_sha == git(remote, "rev-parse", "main")
    else:
        assert failed(result).code == "ERR_SYNC_UNRELATED"
        assert "something other than a store" in str(failed(result))
        assert (snapshot(pair.a), git(remote, "rev-parse", "main")) == before


async def test_backdated_commits_are_no_rewrite_and_are_counted_exactly(pair, monkeypatch):
    a, b, _ = pair
    for day in range(20, 8, -1):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2001-01-{day:02}T00:00:00Z")
        git(a.root, "commit", "-qm", "backdated", "--allow-empty")
    monkeypatch.delenv("GIT_COMMITTER_DATE")
    assert ok(await a.sync()).pushed == 12
    await write(b)
    done = ok(await b.sync())
    assert (done.pulled, done.pushed) == (12, 2)


async def test_a_push_moves_no_local_ref_and_keeps_the_remotes_settings(pair, tmp_path):
    a, other = pair.a, new_remote(tmp_path / "other.git")
    git(a.root, "config", "remote.origin.pushurl", str(other))
    await write(a)
    before = git(a.root, "for-each-ref")
    assert ok(attempt("push", push, a.root, "origin", tip(a), "refs/heads/main", None, 60)) is None
    assert (git(a.root, "for-each-ref"), git(other, "rev-parse", "main")) == (before, tip(a))


async def test_the_lock_that_a_killed_fetch_left_on_the_tracking_ref_is_cleared(pair):
    lock = pair.a.root / ".git/refs/remotes/origin/main.lock"
    lock.parent.mkdir(parents=True, exist_ok=True)
    lock.touch(), os.utime(lock, (0, 0))
    await write(pair.a)
    assert ok(await pair.a.sync()).head_sha == git(pair.a.root, "rev-parse", "origin/main")


@pytest.mark.parametrize("filled", [True, False])
async def test_a_remote_with_another_hash_algorithm_is_named_as_such(pair, tmp_path, filled):
    git(tmp_path, "init", "-q", "--object-format=sha256", "--initial-branch=main", "other")
    if filled:
        await new_store(tmp_path / "other")
    git(pair.a.root, "remote", "add", "other", str(tmp_path / "other"))
    assert "another hash algorithm" in str(failed(await pair.a.sync(remote="other")))


async def test_a_lost_race_for_the_first_push_is_tried_again(pair, tmp_path):
    remote = new_remote(tmp_path / "new.git", "--initial-branch=main")
    await write(pair.a, "First"), await write(pair.b, "Second")
    rival = f"env -i PATH=\"$PATH\" git -C '{pair.a.root}' push -q '{remote}' main"
    script(remote / "hooks/pre-receive", f'rm "$0"; {rival}')
    git(pair.b.root, "remote", "add", "new", str(remote))
    assert ok(await pair.b.sync(remote="new")).head_sha == git(remote, "rev-parse", "main")
    assert {"First holds.", "Second holds."} < set(await live(pair.b))


async def test_a_write_can_land_while_the_merge_is_built(pair):
    a, b, _ = pair
    await write(a, "Kiln", "Kilns fire."), ok(await a.sync()), await write(b, "Second")
    injector = Injector(b.root, Call(lambda: write(b, "Kiln", "Kilns cool."), after="built"))
    ok(await Store(b.root, plumbing=injector).sync())
    assert {"Kilns fire.", "Kilns cool.", "Second holds."} < set(await live(b))


async def test_the_lock_that_a_killed_push_left_on_the_remote_is_named(pair, monkeypatch):
    monkeypatch.setattr("memhtml.sync.exchange._PUSHES", 2)
    name = "reftable/tables.list.lock" if (pair.remote / "reftable").exists() else "refs/heads/main.lock"
    (pair.remote / name).touch()
    await write(pair.a)
    failure = failed(await pair.a.sync())
    assert isinstance(failure, PushRejected) and name in str(failure)
    (pair.remote / name).unlink()
    assert ok(await pair.a.sync()).pushed == 1


async def test_a_fast_forward_refuses_a_name_that_the_locale_cannot_spell(pair, monkeypatch):
    commit_by_hand(pair.a, {"areas/caf\u00e9.txt": "menu"}), ok(await pair.a.sync())
    before = snapshot(pair.b)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "getfilesystemencoding", lambda: "iso8859-1")
        assert "not UTF-8" in str(failed(await pair.b.sync()))
    assert snapshot(pair.b) == before


async def test_a_file_past_the_size_limit_passes_through_a_merge_unread(pair):
    commit_by_hand(pair.a, {"areas/huge.html": bytes(MAX_FILE_BYTES + 1)}), ok(await pair.a.sync())
    await write(pair.b)
    ok(await pair.b.sync())
    assert "areas/huge.html" in ok(await pair.b.head()).skipped_files()
