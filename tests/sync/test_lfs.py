"""Files that a person commits with Git LFS travel with a sync."""

import os
import shutil

import pytest

from memhtml.sync import PushRejected
from tests.store.facts import commit_by_hand, write
from tests.support import assert_clean, failed, git, ok

pytestmark = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")

IMAGE, PIXELS = "resources/plan.png", b"\x89PNG" + bytes(range(256))


@pytest.fixture
def pair(pair):
    for store in pair.a, pair.b:
        git(store.root, "remote", "set-url", "origin", str(pair.remote))
        git(store.root, "lfs", "install", "--local")
    git(pair.a.root, "lfs", "track", "*.png")
    return pair


@pytest.mark.parametrize("storage", [None, "elsewhere"])
async def test_an_image_and_its_next_version_reach_the_other_clone(pair, storage):
    a, b, remote = pair
    if storage:
        git(a.root, "config", "lfs.storage", storage)
        shutil.rmtree(a.root / ".git/lfs", ignore_errors=True)
    for pixels in PIXELS, PIXELS * 2:
        commit_by_hand(a, {IMAGE: pixels})
        await write(a, f"Plan {len(pixels)}"), await write(b, f"Other {len(pixels)}")
        ok(await a.sync()), ok(await b.sync())
        assert "oid sha256:" in git(remote, "show", f"main:{IMAGE}")
        assert (b.root / IMAGE).read_bytes() == pixels
        assert_clean(a.root), assert_clean(b.root)


async def test_nothing_is_pushed_if_the_file_cannot_be_uploaded(pair):
    commit_by_hand(pair.a, {IMAGE: PIXELS})
    for folder in (pair.a.root / ".git/lfs/objects").iterdir():
        shutil.rmtree(folder)
    (pair.a.root / IMAGE).unlink()
    before = git(pair.remote, "rev-parse", "main")
    failure = failed(await pair.a.sync())
    assert isinstance(failure, PushRejected) and "`git lfs push origin" in str(failure)
    assert git(pair.remote, "rev-parse", "main") == before


async def test_a_pointer_that_was_pushed_alone_is_explained_and_the_advice_mends_it(pair):
    commit_by_hand(pair.a, {IMAGE: PIXELS})
    git(pair.a.root, "push", "-q", "--no-verify", "origin", "main")
    assert "`git lfs push --all origin`" in failed(await pair.b.sync()).suggestions[0]
    git(pair.a.root, "lfs", "push", "--all", "origin")
    ok(await pair.b.sync())
    assert (pair.b.root / IMAGE).read_bytes() == PIXELS


async def test_without_the_program_only_a_push_that_needs_it_is_refused(pair, tmp_path, monkeypatch):
    commit_by_hand(pair.a, {IMAGE: PIXELS})
    (tmp_path / "bin").mkdir()
    for program in "git", "sh":
        os.symlink(shutil.which(program), tmp_path / "bin" / program)

    async def sync_as_cron():
        with monkeypatch.context() as cron:
            cron.setenv("PATH", str(tmp_path / "bin"))
            return await pair.a.sync()

    assert "git-lfs is not on PATH" in str(failed(await sync_as_cron()))
    ok(await pair.a.sync())
    await write(pair.a)
    assert ok(await sync_as_cron()).pushed == 1
