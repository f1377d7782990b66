"""The index that we splice, beside the one that git makes of the same change."""

import os
import random

import pytest

from memhtml._core.git.checkout import set_entries
from memhtml._core.git.index import current_entries, splice_entries
from memhtml._core.git.objects import FILE_MODE, Blob
from memhtml._core.git.process import attempt
from tests.support import git, ok


def repository(root, *options, files=("a", "d/kept.html", "d/é 1.html")):
    root.mkdir()
    git(root, "init", "-q", *options)
    for path in files:
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text(path)
    git(root, "add", ".")
    git(root, "commit", "-qm", "first")
    return root


def blob(root, text):
    (root / ".git/content").write_text(text)
    return Blob(FILE_MODE, git(root, "hash-object", "-w", "--no-filters", ".git/content").strip())


def spliced(root, files):
    return ok(attempt("checkout-index", splice_entries, root, files))


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_git_reads_a_spliced_index_as_the_one_that_it_would_have_made(tmp_path, algorithm):
    ours, gits = (repository(tmp_path / name, f"--object-format={algorithm}") for name in ("ours", "gits"))
    blobs = sorted({blob(root, text) for root in (ours, gits) for text in ("one\n", "two\n")})
    paths = [f"{folder}{'n' * size}" for folder in ("", "d/", "d-/", "d0/e/") for size in range(1, 10)]
    rng = random.Random(1)
    for _ in range(8):
        files = {path: rng.choice([*blobs, None]) for path in rng.sample(paths, 12)}
        assert spliced(ours, files)
        for path, new in files.items():
            change = ("--add", "--cacheinfo", *new) if new else ("--force-remove",)
            git(gits, "update-index", *change, path)
        assert git(ours, "ls-files", "--stage") == git(gits, "ls-files", "--stage")
        assert git(ours, "write-tree") == git(gits, "write-tree")
        assert not git(ours, "diff-files")  # which does not refresh, so the stat data is right
        entries = ok(attempt("cat-file", current_entries, ours))
        assert [entries.staged_id(path) for path in files] == [new and new.sha for new in files.values()]
    git(ours, "fsck")


def test_an_edit_in_the_second_of_the_last_index_stays_visible(tmp_path):
    root = repository(tmp_path / "r")
    git(root, "config", "core.trustctime", "false")
    os.utime(root / "a", (1000, 1000))
    git(root, "update-index", "--refresh")
    (root / "a").write_text("b")
    for file in ("a", ".git/index"):
        os.utime(root / file, (1000, 1000))
    files = {"new": blob(root, "new")}
    ok(attempt("checkout-index", set_entries, root, files, files))
    assert git(root, "diff", "--name-only").split() == ["a"]


@pytest.mark.parametrize("path", ["a/under-a-file", "d", ".git/config", "GIT~1/config", "d/../a"])
def test_a_path_that_git_may_refuse_or_that_displaces_another_is_left_to_git(tmp_path, path):
    root = repository(tmp_path / "r")
    assert not spliced(root, {path: blob(root, "new")})
    assert not git(root, "status", "--porcelain")


@pytest.mark.parametrize(
    "command",
    [
        "update-index --index-version 4",
        "update-index --split-index",
        "update-index --skip-worktree a",
        "update-index --force-untracked-cache",
        "config core.splitIndex true",
    ],
)
def test_an_index_of_another_format_is_left_to_git(tmp_path, command):
    root = repository(tmp_path / "r")
    git(root, *command.split())
    files = {"new": blob(root, "new")}
    assert not spliced(root, files)
    ok(attempt("checkout-index", set_entries, root, files, files))
    assert git(root, "status", "--porcelain").splitlines() == ["A  new"]
