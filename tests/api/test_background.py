import anyio
import pytest

from memhtml._api.background import BackgroundSync
from memhtml._core.os.files import ignored_directory
from memhtml._core.os.flock import KernelLock
from memhtml.record import Draft
from memhtml.testing import temporary_store
from tests.support import assert_clean, cli, failed, git, ok


@pytest.fixture
def store(tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote")
    with temporary_store() as made:
        git(made.root, "remote", "add", "origin", tmp_path / "remote")
        yield made


async def test_a_server_waits_its_turn_without_delaying_a_write_and_then_syncs_now_and_then(store, tmp_path):
    another = KernelLock(ignored_directory(store.root, "run") / "background-sync.lock")
    assert another.try_acquire()
    with anyio.fail_after(60):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(BackgroundSync(store, interval=0.05).run)
            for number in range(2):
                sha = ok(await store.write(Draft(title="T", claim=f"Fact {number}."))).commit_sha
                assert number or ok(await store.status()).last_sync is None
                another.release()
                while sha not in git(tmp_path / "remote", "rev-list", "--all"):
                    await anyio.sleep(0.05)
            tasks.cancel_scope.cancel()


async def test_a_change_that_was_not_sent_yet_is_sent_at_the_end(store, tmp_path):
    syncing = BackgroundSync(store)
    await syncing.finish(60)
    assert git(tmp_path / "remote", "for-each-ref") == ""
    syncing.expect_change()
    syncing.note_change()
    await syncing.finish(60)
    assert git(tmp_path / "remote", "rev-parse", "main") == ok(await store.tip())


async def test_status_and_the_brief_say_when_sync_last_worked_and_what_blocks_it(store, tmp_path):
    ok(await store.sync())
    worked = ok(await store.status()).last_sync
    assert worked.worked_at and worked.blocked_by is None
    (tmp_path / "remote").rename(tmp_path / "gone")
    failure = failed(await store.sync())
    blocked = ok(await store.status()).last_sync
    assert blocked.worked_at == worked.worked_at and blocked.blocked_by.startswith(str(failure).rstrip("."))
    assert (
        f"Sync last worked at {worked.worked_at}; at {blocked.tried_at} it failed: "
        in ok(await store.brief()).markdown
    )
    assert "last worked at" in cli("status", "--repo", store.root, terminal=True).stdout
    assert_clean(store.root)
