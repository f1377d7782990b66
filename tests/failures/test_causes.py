"""Each cause, brought about for real, gives its own failure."""

import json
import sys
from datetime import timedelta

import pytest

from memhtml import Store
from memhtml._core.git.process import run_git
from memhtml.access import export_state
from memhtml.durable import InvalidLocation, StateStore
from memhtml.effect import Do, retry
from memhtml.failures import (
    BranchMoved,
    BranchUnusable,
    CredentialRefused,
    FormatTooNew,
    GitFailure,
    GitLocked,
    GitTimedOut,
    GitUnavailable,
    InvalidMemory,
    MissingExtra,
    PathNotFound,
    PurgeBlocked,
    RevisionNotFound,
    StoreDamaged,
    StoreNotFound,
    StoreUntrusted,
    TransientFailure,
)
from memhtml.head import load_head
from memhtml.record import Draft
from memhtml.session import git_path_of, make_plumbing, start_at_tip
from memhtml.store import BareRepository, ExportRefused, NoConflict, NotesNotFound, RecordChanged
from memhtml.sync import PurgeUnfinished, SyncLocked, sync
from memhtml.sync.exchange import sync_lock
from memhtml.testing import Call, inject
from tests.support import cli, failed, git, ok

DRAFT = Draft(title="Kiln", body="Vent the kiln.")


@pytest.fixture
async def store(tmp_path):
    made = Store(tmp_path / "store", wait=timedelta(milliseconds=50))
    ok(await made.init())
    return made


async def test_a_missing_store_is_named_by_every_operation(tmp_path):
    absent = Store(tmp_path / "absent")
    steps = (
        absent.write(DRAFT),
        absent.read("a.html"),
        absent.search("kiln"),
        absent.status(),
        absent.purge("a.html"),
    )
    for step in (*steps, sync(absent.root), export_state(absent.root)):
        assert type(failed(await step)) is StoreNotFound
    with Do() as fx:
        async with absent.transaction(fx) as tx:
            tx.write(DRAFT)
            assert type(failed(await tx.list())) is StoreNotFound
    assert type(fx.failure) is StoreNotFound
    assert not isinstance(fx.failure, TransientFailure)
    assert cli("list", "--repo", absent.root).envelope["code"] == "ERR_NO_STORE"


async def test_the_typescript_api_keeps_its_one_tag_and_gives_the_cause_beside_it(tmp_path):
    steps = (make_plumbing(tmp_path).rev_parse("HEAD"), git_path_of(tmp_path, "HEAD"), load_head(tmp_path))
    for step in (*steps, start_at_tip(tmp_path, "run")):
        failure = failed(await step)
        assert (type(failure), failure.tag, failure.code) == (GitFailure, "GitFailure", "ERR_GIT")
        assert failure.cause is StoreNotFound


async def test_a_passing_index_lock_is_retried(store, monkeypatch):
    monkeypatch.setattr("memhtml._core.git.lease._PATIENCE", 0.01)
    lock, seen = store.root / ".git" / "index.lock", []
    lock.touch()

    def release(attempt):
        seen.append(type(attempt.failure))
        lock.unlink()

    assert ok(await retry(lambda: store.write(DRAFT), on=TransientFailure, on_retry=release)).commit_sha
    assert seen == [GitLocked]


async def test_the_state_of_the_repository_is_named(store, tmp_path, monkeypatch):
    assert type(failed(await Store(store.root, ref="refs/heads/unborn").tip())) is RevisionNotFound
    git(store.root, "switch", "-q", "--detach")
    assert type(failed(await store.write(DRAFT))) is BranchUnusable
    git(tmp_path, "init", "-q", "--bare", "bare")
    assert type(failed(await Store(tmp_path / "bare").init())) is BareRepository
    monkeypatch.setenv("PATH", str(tmp_path))
    assert type(failed(await Store(tmp_path / "new").init())) is GitUnavailable


async def test_a_lost_object_is_damage(store):
    (store.root / "areas" / "lost.html").write_text("<p>Lost.</p>")
    git(store.root, "add", ".")
    git(store.root, "commit", "-qm", "Add a file")
    blob = git(store.root, "rev-parse", "HEAD:areas/lost.html")
    (store.root / ".git" / "objects" / blob[:2] / blob[2:]).unlink()
    assert type(failed(await store.list())) is StoreDamaged


async def test_a_stale_change_a_credential_and_a_bad_value_are_three_failures(store):
    path = ok(await store.write(DRAFT)).path
    seen = ok(await store.read(path)).blob_sha
    ok(await store.update(path, importance=3))
    git(store.root, "config", "memhtml.secrets", "refuse")

    stale = failed(await store.update(path, importance=4, if_unchanged=seen))
    assert stale == RecordChanged(path=path, blob_sha=ok(await store.read(path)).blob_sha)
    assert type(failed(await store.update(path, importance=400))) is InvalidMemory
    token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
    refused = failed(await store.write(Draft(title="Token", body=f"The token is {token}.")))
    assert type(refused) is CredentialRefused and token not in repr(refused)

    other = ok(await store.write(Draft(title="Shelves", body="Wash the shelves."))).path
    assert failed(await store.settle(path, other)) == NoConflict(path=path, other=other)


async def test_a_refusal_is_no_storage_failure(store, tmp_path):
    path = ok(await store.write(DRAFT)).path
    assert type(failed(await store.import_files(tmp_path / "absent"))) is NotesNotFound
    assert type(failed(await store.export_files(store.root / "out"))) is ExportRefused
    assert type(failed(await StateStore.open("postgresql://localhost/agents"))) is InvalidLocation
    git(store.root, "worktree", "add", "-q", str(tmp_path / "second"))
    assert type(failed(await store.purge(path))) is PurgeBlocked


async def test_counters_of_a_later_release_ask_for_an_upgrade(store):
    ok(await store.read(ok(await store.write(DRAFT)).path))
    ok(await store.export_state())
    [file] = (store.root / ".memhtml" / "state").glob("*/*.jsonl")
    header, _, rows = file.read_text().partition("\n")
    file.write_text(json.dumps(json.loads(header) | {"version": 99}) + "\n" + rows)
    git(store.root, "commit", "-qam", "Write a later format")
    assert type(failed(await store.import_state())) is FormatTooNew


async def test_a_recovery_note_of_a_later_release_asks_for_an_upgrade(store):
    (store.root / ".memhtml/run/recovery.json").write_text('{"version": 99}')
    refusal = failed(await store.write(DRAFT))
    assert type(refusal) is FormatTooNew and refusal.suggestions == ("Upgrade memhtml.",)


async def test_another_users_store_is_untrusted(store, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    for step in (store.write(DRAFT), store.list()):
        assert type(failed(await step)) is StoreUntrusted


async def test_a_branch_that_always_moves_first_is_named(store):
    def rival():
        moved = git(store.root, "commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Get in first")
        git(store.root, "update-ref", "HEAD", moved)

    with inject(Call(rival, after="built", times=100)):
        refusal = failed(await store.write(DRAFT))
    assert type(refusal) is BranchMoved and isinstance(refusal, TransientFailure)


async def test_a_second_sync_is_told_of_the_first(store, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote")
    git(store.root, "remote", "add", "origin", str(tmp_path / "remote"))
    with Do() as fx:
        async with sync_lock(fx, store.root, timedelta(0)):
            refusal = failed(await store.sync())
    assert type(refusal) is SyncLocked and ok(await store.sync()).pushed


async def test_a_missing_extra_says_how_to_install_it(store, monkeypatch):
    path = ok(await store.write(DRAFT)).path
    monkeypatch.setitem(sys.modules, "git_filter_repo", None)
    refusal = failed(await store.purge(path))
    assert type(refusal) is MissingExtra and "purge extra" in refusal.suggestions[0]


async def test_git_that_gives_no_answer_in_time_is_named(store, monkeypatch):
    monkeypatch.setitem(run_git.__kwdefaults__, "time_limit", 0)
    refusal = failed(await store.log())
    assert type(refusal) is GitTimedOut and isinstance(refusal, TransientFailure)


async def test_a_purge_that_did_not_finish_stops_a_sync(store, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote")
    git(store.root, "remote", "add", "origin", str(tmp_path / "remote"))
    ok(await store.sync())
    path = ok(await store.write(DRAFT)).path
    git(store.root, "tag", "kept", f"HEAD:{path}")
    failed(await store.purge(path))
    assert type(failed(await store.sync())) is PurgeUnfinished


async def test_a_change_to_a_record_that_was_retired_meanwhile_says_where_to_read(store):
    named = f"id:{ok(await store.write(DRAFT)).id}"
    corrected = ok(await store.correct(named, Draft(title="Kiln", body="Seal the kiln.")))
    for step in (store.update(named, importance=3), store.correct(named, DRAFT), store.archive(named)):
        stale = failed(await step)
        assert stale == PathNotFound(path=corrected.archived_path, moved_to=corrected.path, archived=True)
    gone = ok(await store.archive(corrected.path)).to
    stale = failed(await store.move(gone, "areas/kiln.html"))
    assert "is archived" in str(stale) and "restore" in stale.suggestions[0]
