import hashlib
import os
import shutil
from pathlib import Path

import pytest

from memhtml._core.git.project.journals import directory_name
from memhtml.journal import RepositoryNotFound, open_journal
from tests.journal.entries import put
from tests.support import cli, failed, git, ok


async def directory_of(path):
    return ok(await open_journal(path)).directory


def commit(root):
    git(root, "commit", "-q", "--allow-empty", "-m", "first")


def test_the_directory_is_named_for_the_identity():
    assert directory_name(Path("/srv/code/orchard")) == "orchard-bdf82dd73378"


async def test_a_repository_is_its_own_identity(repository, tmp_path):
    digest = hashlib.sha256(str(repository).encode()).hexdigest()[:12]
    assert await directory_of(repository) == tmp_path / "state/memhtml/journal" / f"orchard-{digest}"


@pytest.mark.parametrize(
    ("pointer", "name"),
    [
        ("gitdir: /srv/code/orchard/.git/worktrees/w", "orchard-bdf82dd73378"),
        (" gitdir:/srv/code/orchard/.git/worktrees/w/.git/worktrees/x \r\n", "orchard-bdf82dd73378"),
        ("/srv/code/x/../orchard/.git/worktrees/w\n", "orchard-bdf82dd73378"),
        ("gitdir: /srv/code/orchard/.git/modules/lib\n", "lib-f8cf6b992d25"),
    ],
)
async def test_a_git_file_leads_to_the_identity(tmp_path, pointer, name):
    (tmp_path / ".git").write_text(pointer)
    assert (await directory_of(tmp_path)).name == name


async def test_an_empty_git_file_means_the_root(tmp_path):
    (tmp_path / ".git").write_text("gitdir: \n")
    assert (await directory_of(tmp_path)).name == directory_name(tmp_path)


async def test_a_relative_git_file_is_joined_to_the_root(repository, tmp_path):
    (tmp_path / "w").mkdir()
    (tmp_path / "w/.git").write_text("gitdir: ../orchard/.git/worktrees/w")
    assert await directory_of(tmp_path / "w") == await directory_of(repository)


async def test_worktrees_subdirectories_and_symlinks_share_one_journal(repository, tmp_path):
    commit(repository)
    (repository / "src/deep").mkdir(parents=True)
    (tmp_path / "link").symlink_to(repository)
    (tmp_path / "deep-link").symlink_to(repository / "src/deep")
    git(tmp_path / "link", "worktree", "add", "-q", "--detach", str(tmp_path / "wörk tree"))
    (tmp_path / "wörk tree/src").mkdir()
    places = ["orchard/src/deep", "orchard/.git/refs", "link", "deep-link", "wörk tree", "wörk tree/src"]
    assert {await directory_of(tmp_path / place) for place in places} == {ok(await open_journal()).directory}
    assert ok(await open_journal(tmp_path / "wörk tree/src")).repository == tmp_path / "wörk tree"


async def test_the_worktrees_of_a_bare_repository_share_one_journal(repository, tmp_path):
    commit(repository)
    git(tmp_path, "clone", "-q", "--bare", "orchard", "bare.git")
    for name in ("one", "two"):
        git(tmp_path / "bare.git", "worktree", "add", "-q", str(tmp_path / name))
    found = {await directory_of(tmp_path / place) for place in ("one", "two", "bare.git")}
    assert [directory.name for directory in found] == [directory_name(tmp_path / "bare.git")]


async def test_a_nested_repository_of_the_same_name_has_its_own_journal(repository):
    git(repository, "init", "-q", "orchard")
    assert await directory_of(repository / "orchard") != await directory_of(repository)


@pytest.mark.parametrize("state", ["rel", ""])
async def test_a_state_home_that_is_not_absolute_is_ignored(repository, tmp_path, monkeypatch, state):
    monkeypatch.setenv("XDG_STATE_HOME", state)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert (await directory_of(repository)).parent == tmp_path / ".local/state/memhtml/journal"


async def test_reads_of_a_missing_journal_answer_nothing_and_create_nothing(repository, tmp_path):
    journal = ok(await open_journal())
    found, verified = ok(await journal.inspect()), ok(await journal.verify())
    assert (found.entries, found.issues, verified.entries, verified.issues) == ((), (), 0, ())
    assert ok(await journal.read_cursor()) == ""
    assert ok(await journal.delete("a", allow_missing=True)) is False
    assert not (tmp_path / "state").exists()


async def test_a_write_leaves_the_repository_alone(repository):
    await put(ok(await open_journal()))
    assert os.listdir(repository) == [".git"]


async def test_outside_a_repository_only_a_named_directory_opens(tmp_path):
    assert failed(await open_journal(tmp_path)) == RepositoryNotFound(path=tmp_path)
    journal = ok(await open_journal(tmp_path, directory=tmp_path / "theirs"))
    assert (journal.directory, journal.repository) == (tmp_path / "theirs", None)


async def test_a_path_that_does_not_exist_is_named(repository):
    assert "typo" in str(failed(await open_journal(repository / "typo")))


@pytest.mark.parametrize(
    ("old", "new", "is_shared"),
    [
        ("git@example.com:acme/orchard.git", "https://example.com/acme/orchard", True),
        ("git@example.com:acme/orchard.git", "git@example.com:acme/vineyard.git", False),
        ("git@example.com:acme/orchard.git", None, False),
        (None, None, False),
    ],
)
async def test_a_new_repository_at_a_journals_path_gets_it_only_with_the_same_origin(
    repository, tmp_path, old, new, is_shared
):
    await put(ok(await open_journal(repository)), "plan")
    if old:
        git(repository, "remote", "add", "origin", old)
    first, moved = await directory_of(repository), repository.rename(tmp_path / "moved")
    git(tmp_path, "init", "-q", repository)
    if new:
        git(repository, "remote", "add", "origin", new)
    await put(journal := ok(await open_journal(repository)), "other")
    assert [entry.name for entry in ok(await journal.list())] == ["other", "plan"][: 1 + is_shared]
    assert [await directory_of(top) for top in (moved, repository)] == [first, journal.directory]


async def test_the_brief_says_how_to_take_a_journal_that_another_repository_left(repository, tmp_path):
    await put(ok(await open_journal(repository)), "plan")
    first = await directory_of(repository)
    shutil.rmtree(repository / ".git")
    git(repository, "init", "-q")
    cli("init", "--repo", tmp_path / "store")
    assert str(first / "origin") in cli("brief", "--repo", tmp_path / "store").data["markdown"]
    (first / "origin").unlink()
    assert await directory_of(repository) == first


async def test_a_new_repository_at_the_old_path_does_not_get_the_journal_that_moved_away(
    repository, tmp_path
):
    await put(ok(await open_journal(repository)), "plan")
    first, moved = await directory_of(repository), repository.rename(tmp_path / "moved")
    assert await directory_of(moved) == first
    git(tmp_path, "init", "-q", repository)
    await put(ok(await open_journal(repository)), "other")
    for top, name in ((repository, "other"), (moved, "plan")):
        assert [entry.name for entry in ok(await ok(await open_journal(top)).list())] == [name]
