"""The tuned path: trees that are spliced, packs that are written directly, and what that costs."""

import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml._core.git.formats.packs import wait_for_repack
from memhtml._core.git.objects import recent_builds
from memhtml.effect import run
from memhtml.git import IndexEntry, make_plumbing
from memhtml.session import Put
from tests.session.kit import OTHER_PUT, PUT, A, begin, commit, html, tip
from tests.support import assert_clean, failed, git, ok

# Folders sort as if their names ended in "/", which falls between "." and "0".
FOLDERS = st.lists(st.sampled_from(["a", "a-", "a0", "é"]), max_size=2)
PATHS = st.builds(
    lambda up, name: "/".join([*up, name]), FOLDERS, st.sampled_from(["a.x", "a1", "b c", "z\n"])
)
EDITS = st.dictionaries(PATHS, st.sampled_from([None, b"", b"one", bytes(range(256)) * 9]), max_size=6)


def test_a_spliced_tree_is_the_one_that_gits_index_makes(root, tmp_path):
    plumbing, commits = make_plumbing(root, tmp_path / "index"), [tip(root)]
    ok(run(plumbing.read_tree(commits[0])))

    async def compare(edits):
        spliced = ok(await plumbing.write_tree_with(commits[-1], edits))
        commits.append(ok(await plumbing.commit_tree(spliced, commits[-1:], "m")))
        remembered = ok(await plumbing.diff_trees(*commits[-2:]))
        recent_builds.cache_clear()
        assert remembered == ok(await plumbing.diff_trees(*commits[-2:]))
        ok(await plumbing.update_index_remove(list(edits)))
        kept = {
            path: ok(await plumbing.hash_object_write(it)) for path, it in edits.items() if it is not None
        }
        ok(await plumbing.update_index_add([IndexEntry(path=path, sha=sha) for path, sha in kept.items()]))
        assert spliced == ok(await plumbing.write_tree())

    @settings(max_examples=40)
    @given(EDITS)
    def check(edits):
        run(compare(edits))

    check()
    git(root, "verify-pack", *root.glob(".git/objects/pack/*.idx"))
    assert_clean(root)


async def test_a_commit_is_written_though_a_repack_removes_its_folder_as_it_is_made(root, monkeypatch):
    plumbing, mkdir, pruned = make_plumbing(root), os.mkdir, []

    def mkdir_beside_a_repack(path, *args):
        if pruned or path.parent.name != "objects" or path.name == "pack":
            return mkdir(path, *args)
        pruned.append(path.name)
        raise FileExistsError(path)  # and it is gone before anyone can look at it

    tree = ok(await plumbing.write_tree_with(tip(root), {"a": b"text"}))
    # With reftable, a commit is written directly only if git has lately named its author, as it does here.
    ok(await plumbing.commit_tree(tree, [], "first"))
    monkeypatch.setattr(os, "mkdir", mkdir_beside_a_repack)
    sha = ok(await plumbing.commit_tree(tree, [tip(root)], "m"))
    assert pruned == [sha[:2]] and git(root, "show", f"{sha}:a") == "text"


async def test_removing_a_folders_last_file_removes_the_folder(root):
    plumbing = make_plumbing(root)
    tree = ok(await plumbing.write_tree_with(None, {"a/b/c": b"", "d": b""}))
    assert (
        git(root, "ls-tree", "-rt", "--name-only", ok(await plumbing.write_tree_with(tree, {"a/b/c": None})))
        == "d"
    )


@pytest.mark.parametrize("path", [f"{A}/b.html", "areas", "/x", "a//x", "a/../x", "a/.GIT/x", "a\0"])
async def test_a_tree_that_would_lose_or_skip_a_file_is_not_built(root, path):
    assert failed(await make_plumbing(root).write_tree_with(tip(root), {path: b""})).command == "write-tree"


async def test_200_puts_take_no_more_processes_than_one(root, monkeypatch):
    started, counts, start = [], [], subprocess.Popen.__init__
    monkeypatch.setattr(
        subprocess.Popen, "__init__", lambda *args, **more: started.append(start(*args, **more))
    )
    for size in (1, 1, 200):
        id = f"s{len(counts)}"
        session = await begin(
            root, *(Put(f"areas/{id}-{n}.html", html(f"{id} {n}")) for n in range(size)), id=id
        )
        started.clear()
        assert len(ok(await commit(session)).paths) == size
        counts.append(len(started))
    assert 0 < counts[2] <= counts[1]
    assert_clean(root)


@pytest.mark.parametrize("allowed", [True, False])
async def test_small_packs_are_folded_unless_that_is_turned_off(root, monkeypatch, allowed):
    monkeypatch.setattr("memhtml._core.git.formats.packs._EVERY", 4)
    git(root, "config", "memhtml.repack", str(allowed))
    for id, put in (("s", PUT), ("t", OTHER_PUT)):
        ok(await commit(await begin(root, put, id=id)))
    wait_for_repack(root)
    assert (len(list(root.glob(".git/objects/pack/*.pack"))) < 4) == allowed
    assert_clean(root)
