"""A store with no working tree: what is particular to it, and above all the people who push to it."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import anyio
import pytest

from memhtml import Store
from memhtml._core.git import bare, lease, objects
from memhtml._core.git.rewriting import erasure
from memhtml._core.lineage.purges.marks import Mark
from memhtml.failures import StorageFailure, StoreConfigInvalid, StoreNotFound, StoreUntrusted
from memhtml.record import Draft, render_record
from memhtml.store import Stores
from memhtml.sync import PushRejected
from memhtml.testing import Call, Injector
from tests.kills import killed_at_each_step
from tests.purge.leaks import SECRET, leak, left_in
from tests.support import assert_clean, cli, failed, git, ok


def fact(name, **fields):
    return Draft(title=name, claim=f"{name} holds.", **fields)


@pytest.fixture
async def store(tmp_path):
    made = Store(tmp_path / "store.git", allow_secrets=True)
    assert ok(await made.init(bare=True)).created
    return made


@pytest.fixture
def clone(store, tmp_path):
    git(tmp_path, "clone", "-q", str(store.root), "clone")
    return tmp_path / "clone"


def try_push(clone, *arguments):
    return subprocess.run(["git", "-C", clone, "push", *arguments], capture_output=True).returncode == 0


def push_file(clone, path, text):
    """Commit a file by hand on the store's tip, and say whether the store took the push."""
    git(clone, "pull", "-q", "--rebase")
    (clone / path).write_text(text)
    git(clone, "add", "-A")
    git(clone, "commit", "-q", "--allow-empty", "-m", "By hand")
    return try_push(clone)


def push_fact(clone, name):
    return push_file(clone, f"areas/inbox/{name}.html", ok(render_record(fact(name))).html)


async def paths(store):
    return {record.path.removeprefix("areas/inbox/") for record in ok(await store.list()).records}


async def test_a_new_store_is_small_and_does_not_know_where_it_is(store, tmp_path):
    ok(await store.write(fact("First")))
    # The bound is for the store of a user, which takes no push and so has no hook.
    entries = [store.root, *(entry for entry in store.root.rglob("*") if "hooks" not in entry.parts)]
    blocks = (-(-entry.stat().st_size // 4096) if entry.is_file() else 1 for entry in entries)
    assert sum(blocks) * 4096 <= 150_000
    assert not left_in(store, [tmp_path.name])
    store.root.rename(tmp_path / "elsewhere")
    assert ok(await Store(tmp_path / "elsewhere").write(fact("First"))).deduped


async def test_init_keeps_a_store_of_its_kind_and_litters_no_folder(store, clone, tmp_path):
    for is_bare in (True, False):
        again = ok(await store.init(bare=is_bare))
        assert not again.created and not again.wrote and not (store.root / ".git").exists()
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers/thesis.txt").touch()
    for folder in (clone, tmp_path / "papers"):
        before = sorted(folder.iterdir())
        assert type(failed(await Store(folder).init(bare=True))) is StorageFailure
        assert sorted(folder.iterdir()) == before
    assert type(failed(await Store(clone / ".git").write(fact("Inside")))) is StoreNotFound
    assert type(failed(await Store(clone / ".git").init(bare=True))) is StoreNotFound
    assert not (clone / ".git/.memhtml").exists()


async def test_a_purge_ends_though_git_removes_the_folder_of_its_packed_branch(store, monkeypatch):
    git(store.root, "branch", "-m", "team/main")
    store, folder, os_open, packed = Store(store.root), store.root / "refs/heads/team", os.open, []
    if not folder.is_dir():
        pytest.skip("reftable keeps no folder for a branch")

    def pack_then_open(path, *args, **options):
        if path == folder / "main.lock" and not packed:
            git(store.root, "pack-refs", "--all")
            with suppress(FileNotFoundError):  # git leaves it if there was nothing to pack
                folder.rmdir()
            packed.append(path)
        return os_open(path, *args, **options)

    path = ok(await store.write(fact("Gone"))).path
    monkeypatch.setattr(os, "open", pack_then_open)
    ok(await store.purge(path))
    assert packed and "Gone" not in git(store.root, "log", "-p", "team/main")


async def test_it_opens_where_git_is_told_to_distrust_bare_repositories(store, tmp_path, monkeypatch):
    (tmp_path / "config").write_text("[safe]\nbareRepository = explicit\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    assert len(ok(await store.history(ok(await store.write(fact("First"))).path))) == 1


async def test_another_users_store_is_not_read(store, monkeypatch):
    ok(await store.list())
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    for step in (store.list(), store.write(fact("Ours"))):
        assert type(failed(await step)) is StoreUntrusted


@pytest.mark.parametrize("made_by", ["init", "clone"])
async def test_no_push_can_drop_an_acknowledged_write(store, clone, tmp_path, made_by):
    if made_by == "clone":
        git(tmp_path, "clone", "-q", "--bare", str(store.root), "copy.git")
        store = Store(tmp_path / "copy.git")
        git(clone, "remote", "set-url", "origin", str(store.root))
    ok(await store.write(fact("Ours")))
    git(clone, "commit", "-q", "--allow-empty", "-m", "Behind")
    assert not try_push(clone, "--force") and not try_push(clone, "origin", ":main")
    assert push_fact(clone, "theirs")
    assert await paths(store) == {"ours.html", "theirs.html"}


async def test_git_gc_leaves_the_branch_in_its_own_file(store):
    git(store.root, "gc", "-q")
    assert (store.root / "refs/heads/main").exists() or (store.root / "reftable").exists()


# During a push the branch moves and is packed. The new `packed-refs` has the inode, size and second of the old one,
# as it often has after two runs of `git pack-refs`, so the push goes on believing the old one.
_PACKED_UNSEEN = """#!/bin/sh
rm hooks/update && cp -p packed-refs stamp && ln packed-refs inode
git update-ref refs/heads/main {} && git pack-refs --all
cat packed-refs > inode && touch -r stamp inode && mv inode packed-refs
"""


@pytest.mark.parametrize("made_by", ["init", "clone", "init again"])
async def test_a_push_that_misses_a_packing_of_the_refs_drops_no_write(store, clone, tmp_path, made_by):
    if (store.root / "reftable").exists():
        pytest.skip("reftable has no packed-refs")
    if made_by == "clone":
        git(tmp_path, "clone", "-q", "--bare", str(store.root), "copy.git")
        store = Store(tmp_path / "copy.git")
        git(clone, "remote", "set-url", "origin", str(store.root))
    elif made_by == "init again":
        (store.root / "hooks/reference-transaction").unlink()
        ok(await store.init())
    written = ok(await store.write(fact("Ours"))).commit_sha
    git(store.root, "update-ref", "refs/heads/main", f"{written}^")
    git(store.root, "pack-refs", "--all")
    git(store.root, "config", "core.trustctime", "false")
    (hook := store.root / "hooks/update").parent.mkdir(exist_ok=True)
    hook.write_text(_PACKED_UNSEEN.format(written))
    hook.chmod(0o755)
    ok(await (other := Store(clone)).write(fact("Theirs")))
    ok(await other.sync())
    assert await paths(store) == {"ours.html", "theirs.html"}


@pytest.mark.parametrize(("hindrance", "push_ends"), [("hook", "meanwhile"), ("setting", "afterwards")])
async def test_a_push_that_misses_a_packing_drops_no_write_where_git_does_not_run_our_hook(
    store, clone, tmp_path, monkeypatch, hindrance, push_ends
):
    if (store.root / "reftable").exists():
        pytest.skip("reftable has no packed-refs")
    hooks, packed, second = store.root / "hooks", store.root / "packed-refs", 1_000_000_000
    if hindrance == "hook":
        (hooks / "reference-transaction").write_text("#!/bin/sh\n")
    else:
        (hooks := tmp_path / "hooks").mkdir()
        git(store.root, "config", "core.hooksPath", str(hooks))
    git(store.root, "config", "core.trustctime", "false")
    git(store.root, "pack-refs", "--all")
    os.utime(packed, (second, second))
    os.link(packed, inode := tmp_path / "inode")
    os.mkfifo(gate := tmp_path / "gate")
    (hooks / "update").write_text(f"#!/bin/sh\ncat '{gate}'\n")
    (hooks / "update").chmod(0o755)
    git(clone, "commit", "-q", "--allow-empty", "-m", "Theirs")
    push = subprocess.Popen(["git", "-C", clone, "push", "-q"], stderr=subprocess.DEVNULL)
    pauses = []

    def pack_unseen(seconds):
        pauses.append(seconds)
        if len(pauses) == 1:
            git(store.root, "pack-refs", "--all")
            inode.write_bytes(packed.read_bytes())
            os.utime(inode, (second, second + 0.5))
            inode.replace(packed)
            if push_ends == "meanwhile":
                held.close()
                assert push.wait() == 0

    monkeypatch.setattr(bare, "epoch_seconds", lambda: second)
    monkeypatch.setattr(bare, "time", SimpleNamespace(sleep=pack_unseen))
    with push, gate.open("w") as held:
        ok(await store.write(fact("Ours")))
        assert pauses
    assert (push.returncode == 0) == (push_ends == "meanwhile")
    assert await paths(store) == {"ours.html"}


async def test_a_write_does_not_wait_after_a_packing_where_git_runs_our_hook(store, monkeypatch):
    git(store.root, "pack-refs", "--all")
    monkeypatch.setattr(bare, "_STAMP_SECONDS", 3600)
    monkeypatch.setattr(bare, "time", SimpleNamespace(sleep=pytest.fail))
    ok(await store.write(fact("Ours")))


async def test_a_setting_in_the_environment_is_not_taken_for_a_path_of_hooks(store, monkeypatch):
    await leak(store)
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", "'color.ui'='never'")
    monkeypatch.setattr(bare, "_STAMP_SECONDS", 3600)
    monkeypatch.setattr(bare, "time", SimpleNamespace(sleep=pytest.fail))
    assert not any("hook" in warning for warning in ok(await store.purge(SECRET)).warnings)
    ok(await store.write(fact("Ours")))


async def test_a_write_does_not_wait_after_a_purge_of_a_users_store(tmp_path, monkeypatch):
    monkeypatch.setattr(bare, "_STAMP_SECONDS", 3600)
    monkeypatch.setattr(bare, "time", SimpleNamespace(sleep=pytest.fail))
    store = Stores(tmp_path / "users").of("ann")
    ok(await store.purge(ok(await store.write(fact("Gone"))).path))
    ok(await store.write(fact("Ours")))


async def test_what_the_owner_has_set_stays(store):
    git(store.root, "config", "receive.denyNonFastForwards", "false")
    ok(await store.write(fact("Ours")))
    assert git(store.root, "config", "receive.denyNonFastForwards") == "false"


async def test_a_write_that_a_push_overtakes_is_planned_again(store, clone):
    text = ok(render_record(Draft(title="Name", claim="Theirs came first."))).html
    overtake = Call(lambda: push_file(clone, "areas/inbox/name.html", text), before="swap")
    written = ok(await Store(store.root, plumbing=Injector(store.root, overtake)).write(fact("Name")))
    assert written.path == "areas/inbox/name-2.html"
    assert await paths(store) == {"name.html", "name-2.html"}


@pytest.mark.parametrize("branch", ["main", "packed/v1.0"])
async def test_someone_who_never_stops_pushing_cannot_starve_a_write(store, tmp_path, branch):
    git(store.root, "branch", "-M", branch)
    git(store.root, "pack-refs", "--all")
    git(tmp_path, "clone", "-q", str(store.root), "clone")
    clone, taken = tmp_path / "clone", []
    pushing = Call(lambda: taken.append(push_fact(clone, f"p{len(taken)}")), after="built", times=30)
    ok(await Store(store.root, plumbing=Injector(store.root, pushing)).write(fact("Ours")))
    assert taken == [True, True, False]
    assert push_fact(clone, "later")
    assert await paths(store) == {"ours.html", "p0.html", "p1.html", "p2.html", "later.html"}


_KILLED_WHILE_PUSHES_ARE_OUT = """
import os, subprocess, sys
from memhtml import Store
from memhtml.effect import run
from memhtml.record import Draft
from memhtml.testing import Call, Injector

def overtake():
    subprocess.run(["git", "-C", sys.argv[2], "commit", "--allow-empty", "-m", "More"])
    if subprocess.run(["git", "-C", sys.argv[2], "push"]).returncode:
        os._exit(9)

faults = Injector(sys.argv[1], Call(overtake, after="built", times=30))
run(Store(sys.argv[1], plumbing=faults).write(Draft(title="Lost", claim="It is lost.")))
"""


async def test_the_next_write_lets_in_the_pushes_that_a_killed_one_kept_out(store, clone):
    script = [sys.executable, "-c", _KILLED_WHILE_PUSHES_ARE_OUT, store.root, clone]
    assert subprocess.run(script, capture_output=True).returncode == 9
    ok(await store.write(fact("Next")))
    assert push_fact(clone, "theirs")


@pytest.mark.long
async def test_a_kill_at_any_step_of_init_or_a_write_leaves_nothing_for_an_operator(tmp_path):
    code = "run(store.init(bare=True)); run(store.write(Draft(title='Cut', claim='Cut holds.')))"
    repeats = []
    for root in killed_at_each_step(code, tmp_path):
        ok(await (store := Store(root)).init(bare=True))
        repeats.append(ok(await store.write(fact("Cut"))).deduped)
        assert await paths(store) == {"cut.html"}
        assert not [*root.glob("*.lock"), *root.glob("refs/**/*.lock"), *root.glob(".memhtml/run/next-tip")]
        assert git(root, "config", "receive.denyNonFastForwards") == "true"
        assert_clean(root)
    assert len(repeats) > 15 and set(repeats) == {True, False}


@pytest.mark.parametrize("name", ["refs/heads/main.lock", "HEAD.lock"])
@pytest.mark.parametrize("age", [14.8, 3600, -3600], ids=["just now", "long ago", "clock set back"])
async def test_the_lock_of_a_killed_push_fails_no_write_and_needs_no_operator(
    store, clone, monkeypatch, name, age
):
    monkeypatch.setattr(lease, "_PATIENCE", 0.1)
    lock = store.root / ("reftable/tables.list.lock" if (store.root / "reftable").exists() else name)
    lock.touch()
    os.utime(lock, (time.time() - age,) * 2)
    ok(await store.write(fact("Next")))
    await anyio.sleep(0.2)  # by now any of them is old enough
    ok(await store.write(fact("Later")))
    assert push_fact(clone, "theirs")


@pytest.mark.parametrize("bare", [True, False])
async def test_a_backup_comes_back_whole_from_a_repository_whose_head_names_another_branch(
    store, tmp_path, bare
):
    ok(await store.write(fact("Saved")))
    git(tmp_path, "init", "-q", "--bare", "--initial-branch=master", "backup")
    git(store.root, "push", "-q", str(tmp_path / "backup"), "HEAD")
    git(tmp_path, "clone", "-q", "--bare", "backup", "restored")
    restored = Store(tmp_path / "restored")
    ok(await restored.init(bare=bare))
    assert await paths(restored) == {"saved.html"}
    assert git(restored.root, "branch") == "* main"


async def test_a_pushed_replace_ref_hides_no_write(store, clone):
    old = git(store.root, "rev-parse", "HEAD")
    ok(await store.write(fact("Kept")))
    assert try_push(clone, "origin", f"{old}:refs/replace/{git(store.root, 'rev-parse', 'HEAD')}")
    objects.recent_builds.cache_clear()  # as if the last commit were another process's
    spread = [fact(f"Far {number}", workspace=f"w{number}") for number in range(30)]  # git reads so many
    ok(await store.apply(spread))
    assert "areas/inbox/kept.html" in git(store.root, "ls-tree", "-r", "--name-only", "HEAD")
    assert git(store.root, "rev-list", "--count", "HEAD") == "3"  # nor from the git that takes pushes


async def test_a_pushed_file_that_is_no_record_stops_nothing_and_doctor_names_it(store, clone):
    assert push_file(clone, "areas/inbox/torn.html", "<html>")
    assert ok(await store.write(fact("Torn"))).path == "areas/inbox/torn-2.html"
    assert list(ok(await store.doctor()).unparseable) == ["areas/inbox/torn.html"]


async def test_pushed_files_cannot_pose_as_the_stores_own(store, clone):
    (clone / ".memhtml/run").mkdir()
    assert push_file(clone, ".memhtml/run/recovery.json", '{"version": 99}')
    assert ok(await store.write(fact("Next"))).commit_sha


async def test_the_rules_for_new_records_are_those_that_were_pushed(store, clone):
    assert push_file(clone, "memhtml.config.json", json.dumps({"writeBar": {"requireAnchor": True}}))
    assert "names no system" in str(failed(await store.write(fact("Loose"))))
    ok(await store.write(fact("Anchored", workspace="atlas")))
    assert push_file(clone, "memhtml.config.json", "{")
    assert type(failed(await store.write(fact("Loose")))) is StoreConfigInvalid
    assert push_file(clone, "memhtml.config.json", "{}")
    ok(await store.write(fact("Loose")))


async def test_a_purge_is_made_in_the_store_and_its_clones_adopt_it(store, clone):
    await leak(store)
    ok(await store.search("deploy"))
    other = Store(clone)
    ok(await other.sync())
    ok(await other.write(fact("Unsent")))
    refused = failed(await other.purge(SECRET, push=True))
    assert type(refused) is PushRejected and "memhtml purge" in " ".join(refused.suggestions)
    ok(await store.purge(SECRET))
    ok(await other.adopt())
    assert not left_in(store) and not left_in(other)
    assert await paths(store) == {"unsent.html"}
    assert_clean(store.root)


@pytest.mark.parametrize(("joining", "restored"), [("merge", False), ("rebase", False), ("merge", True)])
async def test_a_stale_clone_cannot_push_a_purged_record_back(store, clone, tmp_path, joining, restored):
    await leak(store)
    git(clone, "pull", "-q")
    ok(await (other := Store(clone)).write(fact("Unsent")))
    ok(await store.purge(SECRET))
    ok(await store.purge(ok(await store.write(fact("Second"))).path))
    if restored:
        store.root.rename(tmp_path / "lost")
        git(tmp_path, "clone", "-q", "--mirror", "lost", str(store.root))
        ok(await store.init(bare=True))
    git(clone, "fetch", "-q")
    git(clone, joining, "-q", "origin/main")
    refused = subprocess.run(["git", "-C", clone, "push"], capture_output=True, text=True)
    assert refused.returncode and "memhtml sync --adopt" in refused.stderr
    assert not try_push(clone, "origin", "HEAD:refs/heads/aside") and not left_in(store)
    ok(await (other.adopt() if joining == "merge" else other.purge(SECRET, push=True)))
    assert await paths(store) == {"unsent.html"}
    assert not left_in(store) and not left_in(other)


async def test_a_restored_store_keeps_out_what_release_1_1_purged(store, clone, tmp_path, monkeypatch):
    await leak(store)
    git(clone, "pull", "-q")
    ok(await (other := Store(clone)).write(fact("Unsent")))
    trailers = Mark.trailers

    def as_in_1_1(mark, blobs):
        return {name: trailers(mark, blobs)[name] for name in ("purge", "purged")}

    with monkeypatch.context() as patch:
        patch.setattr(Mark, "trailers", as_in_1_1)
        ok(await store.purge(SECRET))
    store.root.rename(tmp_path / "lost")
    git(tmp_path, "clone", "-q", "--bare", "lost", str(store.root))
    ok(await store.init(bare=True))
    git(clone, "pull", "-q", "--no-rebase")
    assert not try_push(clone) and not left_in(store)
    ok(await other.adopt())
    assert await paths(store) == {"unsent.html"} and not left_in(store)


@pytest.mark.parametrize("hindrance", ["hook", "setting"])
async def test_a_purge_leaves_the_owners_hooks_and_says_what_they_must_do(store, hindrance):
    await leak(store)
    hook = store.root / "hooks/pre-receive"
    if hindrance == "hook":
        hook.write_text("#!/bin/sh\n")
    else:
        git(store.root, "config", "core.hooksPath", "elsewhere")
    assert sum("hooks/memhtml-purged" in warning for warning in ok(await store.purge(SECRET)).warnings) == 1
    assert hindrance != "hook" or hook.read_text() == "#!/bin/sh\n"


async def test_a_push_during_the_erasure_fails_and_can_be_made_again(store, clone, monkeypatch):
    await leak(store)
    taken, run_upkeep = [], erasure.run_upkeep

    def pushing(fx, root, *arguments, **options):
        run_upkeep(fx, root, *arguments, **options)
        if arguments[0] == "repack":
            taken.append(push_fact(clone, "during"))

    monkeypatch.setattr(erasure, "run_upkeep", pushing)
    ok(await store.purge(SECRET))
    assert taken == [False] and try_push(clone)
    assert await paths(store) == {"during.html"}
    assert_clean(store.root)


@pytest.mark.long
def test_every_command_answers_as_it_does_with_a_checkout(tmp_path):
    assert walk(tmp_path / "bare", "--bare") == walk(tmp_path / "plain")


def walk(folder, *kind):
    """Run the commands in turn, and give what each said of the records."""
    root, said = folder / "store", []

    def run(*arguments, stdin=""):
        ran = cli(*arguments, stdin=stdin, env={"MEMHTML_ROOT": str(root), "HOME": str(folder)})
        assert ran.status == 0, (arguments, ran)
        files = git(root, "ls-tree", "-r", "--name-only", "HEAD", "areas", "archive", "projects")
        said.append((arguments[0], ran.envelope["type"], files))
        return ran.data

    def write(title, claim):
        return run("write", "--title", title, "--claim", claim, "--type", "semantic")["path"]

    run("init", *kind)
    git(folder, "init", "-q", "--bare", "-b", "main", "remote")
    git(root, "remote", "add", "origin", str(folder / "remote"))
    port, owner = write("Port", "The port of billing is 1."), write("Owner", "The owner of billing is Ada.")
    rival = write("Rival", "The port of billing is 2.")
    line = json.dumps({"op": "write", "title": "Zone", "type": "semantic", "body": "Zones differ."})
    run("apply", "-", stdin=line)
    for command in (("read", port), ("search", "billing"), ("list",), ("brief",), ("conflicts",), ("tidy",)):
        run(*command)
    run("reinforce", port, "--signal", "positive")
    run("link", port, "relates_to", owner)
    run("unlink", port, "relates_to", owner)
    run("update", owner, "--importance", "9")
    run("edit", owner, "--old", "Ada", "--new", "Bea")
    run("archive", rival, "--reason", "It is wrong")
    run("undo", git(root, "rev-parse", "HEAD"))
    run("correct", rival, "--title", "Third", "--claim", "The port of billing is 3.")
    run("move", owner, "projects/billing/")
    run("workspace", "rename", "billing", "invoices")
    run("session", "start", "--id", "run")
    run("session", "put", "--id", "run", stdin=line.replace("Zone", "Region"))
    assert run("session", "commit", "--id", "run", "--message", "Regions")["worktreeSynced"] == (not kind)
    said.append([run("state", "export")["rows"], run("state", "import")["rows"]])
    run("export", str(folder / "notes"))
    (folder / "notes/new.md").write_text("# New\n\nA note was added.\n")
    run("import", str(folder / "notes"))
    for command in (("history", port), ("log",), ("sync",), ("index", "rebuild"), ("check",)):
        run(*command)
    run("purge", port, "--yes", "--push")
    assert git(root, "rev-parse", "HEAD") == git(folder / "remote", "rev-parse", "HEAD")
    assert run("doctor", "--fix")["healthy"] and not run("status")["dirty"]
    assert_clean(root)
    return said
