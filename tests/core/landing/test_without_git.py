"""A plain change writes its files and moves its branch without starting git, and leaves what git would have left."""

import os
import re
import subprocess

import pytest

from memhtml import Store
from memhtml._core.git import index
from memhtml.failures import GitLocked
from tests.kills import killed_at_each_step
from tests.session.kit import A, B, P, leave_it_to_git, status, tip
from tests.store.facts import fact, write
from tests.support import assert_clean, failed, git, ok


@pytest.fixture(autouse=True)
def _loose_refs(root):
    if (root / ".git/reftable").is_dir():
        pytest.skip("only git writes a reftable")


@pytest.mark.parametrize("log", ["HEAD", "refs/heads/main"])
async def test_the_reflogs_get_the_entry_that_git_gives_them(root, monkeypatch, log):
    tips = [tip(root)]
    await write(Store(root), "Ours")
    tips.append(tip(root))
    leave_it_to_git(monkeypatch)
    await write(Store(root), "Gits")
    tips.append(tip(root))

    ours, gits = (root / ".git/logs" / log).read_text().splitlines()[-2:]
    assert ours.split()[:2] + gits.split()[1:2] == tips
    assert re.sub(r"\b[0-9a-f]{10,}", "", ours) == re.sub(r"\b[0-9a-f]{10,}", "", gits)


async def test_the_index_gets_the_entry_that_git_gives_it(root):
    path = await write(Store(root))
    ours = git(root, "ls-files", "--debug", "--stage", path)
    git(root, "update-index", "--force-remove", path)
    git(root, "add", path)
    assert git(root, "ls-files", "--debug", "--stage", path) == ours


@pytest.mark.parametrize(
    "place", [".gitattributes", "areas/.gitattributes", ".git/info/attributes", "core.autocrlf"]
)
async def test_a_file_that_git_would_convert_is_converted(root, place):
    if place == "core.autocrlf":
        git(root, "config", place, "true")
    else:
        (root / place).parent.mkdir(exist_ok=True)
        (root / place).write_text("*.html eol=crlf\n")
    path = await write(Store(root))
    assert path.startswith("areas/") and b"\r\n" in (root / path).read_bytes()


async def test_another_programs_lock_on_head_is_respected(root, monkeypatch):
    monkeypatch.setattr("memhtml._core.git.lease._PATIENCE", 0.01)
    before, lock = tip(root), root / ".git/HEAD.lock"
    lock.write_text("f" * 40)
    assert isinstance(failed(await Store(root).write(fact("Blocked"))), GitLocked)
    assert (tip(root), status(root), list(root.glob(".git/**/*.lock"))) == (before, [], [lock])


@pytest.mark.parametrize("path", [P, A])
async def test_a_file_that_is_saved_just_before_it_is_written_is_left(root, monkeypatch, path):
    before, create_file = tip(root), index.create_file

    def save_first(*arguments):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("mine")
        return create_file(*arguments)

    monkeypatch.setattr(index, "create_file", save_first)
    change = Store(root).update(A, importance=2) if path == A else Store(root).write(fact("New", path=P))
    assert path in str(failed(await change))
    assert (root / path).read_text() == "mine" and tip(root) == before


@pytest.mark.parametrize("command", ["commit -qam mine", "stash -qu", "reset -q --hard"])
async def test_a_git_command_just_before_the_swap_loses_no_record(root, monkeypatch, command):
    link, ran = os.link, []

    def run_git_first(source, target):
        if str(target).endswith("main.lock") and not ran:
            ran.append(subprocess.run(["git", "-C", root, *command.split()], capture_output=True))
        link(source, target)

    monkeypatch.setattr(os, "link", run_git_first)
    ok(await Store(root).move(B, P))
    assert ran and (root / P).exists() and not (root / B).exists()
    assert_clean(root)


@pytest.mark.long
async def test_a_kill_at_any_step_leaves_the_record_in_one_place_and_no_lock(root, tmp_path):
    await write(Store(root), "First")
    cuts = killed_at_each_step(f"run(store.move({B!r}, {P!r}))", tmp_path / "cut", template=root)
    places = []
    for cut in cuts:
        await write(Store(cut), "Next")
        places += [path for path in (B, P) if (cut / path).exists()]
        assert not [*cut.glob(".git/**/*.lock"), *cut.glob(".memhtml/run/next-tip")]
        assert_clean(cut)
    assert len(places) == len(cuts) > 15 and set(places) == {B, P}
