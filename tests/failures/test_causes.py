"""Each cause, brought about for real, gives its own failure."""

import json
from datetime import timedelta

import pytest

from memhtml import Store
from memhtml.access import export_state
from memhtml.durable import InvalidLocation, StateStore
from memhtml.effect import Do, retry
from memhtml.failures import (
    BranchUnusable,
    CredentialRefused,
    FormatTooNew,
    GitFailure,
    GitLocked,
    GitUnavailable,
    InvalidMemory,
    PurgeBlocked,
    RevisionNotFound,
    StoreDamaged,
    StoreNotFound,
    TransientFailure,
)
from memhtml.head import load_head
from memhtml.record import Draft
from memhtml.session import git_path_of, make_plumbing, start_at_tip
from memhtml.store import BareRepository, ExportRefused, NoConflict, NotesNotFound, RecordChanged
from memhtml.sync import sync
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
