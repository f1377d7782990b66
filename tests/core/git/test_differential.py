"""The tuned commit path against the reference's literal recipe."""

import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml._core.git.objects import diff_trees, recent_builds
from memhtml._core.git.process import attempt
from memhtml.effect import run
from memhtml.head import load_head
from memhtml.record import Edge
from memhtml.session import append_ops, commit_session, start_session
from memhtml.testing import op_batches, temporary_store
from tests.literal import literal_recipe
from tests.store.facts import html_of
from tests.support import assert_clean, git, ok

# Names on both sides of where git sorts a folder, a folder with one record, and edges to repoint.
PATHS = [
    "areas/inbox.html",
    "areas/inbox/a.html",
    "areas/inbox0.html",
    "projects/atlas-x/y/z.html",
    "areas/é*.html",
]
FILES = {
    path: html_of(f"Seed {n}", entities=["team:red"], links=[Edge("supports", f"/{PATHS[n - 1]}")])
    for n, path in enumerate(PATHS)
}


async def land(root, ops, plumbing):
    head = ok(await load_head(root))
    session = ok(await append_ops(ok(await start_session(root, "s", head, force=True)), ops))
    return ok(await commit_session(session, head, "m", archived_at="2026-01-01T00:00:00Z", plumbing=plumbing))


def working_tree(root):
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = set(folders) - {".git", ".memhtml"}
        found[os.path.relpath(folder, root)] = {
            name: ((root / folder / name).read_bytes(), (root / folder / name).stat().st_mode)
            for name in files
        }
    return found


@pytest.mark.long
@pytest.mark.parametrize(("setup", "examples"), [("plain", 20), ("autocrlf", 5), ("sparse", 5)])
def test_both_give_the_same_commit_index_and_working_tree(tmp_path, monkeypatch, setup, examples):
    for who in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{who}_DATE", "1780000000 +0000")

    @settings(max_examples=examples)
    @given(st.data())
    def check(data):
        tuned, literal = (shutil.copytree(store.root, tmp_path / name) for name in ("tuned", "literal"))
        try:
            for root in (tuned, literal):
                git(root, "update-index", "--refresh")
            for _ in range(2):
                head = ok(run(load_head(tuned)))
                ops = data.draw(op_batches(head))
                outcome = run(land(tuned, ops, None))
                remembered = ok(attempt("diff", diff_trees, tuned, head.sha, outcome.sha))
                recent_builds.cache_clear()
                assert remembered == ok(attempt("diff", diff_trees, tuned, head.sha, outcome.sha))
                assert outcome == run(land(literal, ops, literal_recipe(literal)))
                assert git(tuned, "ls-files", "--stage", "-t") == git(literal, "ls-files", "--stage", "-t")
                assert working_tree(tuned) == working_tree(literal)
                git(tuned, "diff-files", "--quiet")  # even without a refresh
            assert_clean(tuned)
            git(tuned, "verify-pack", *tuned.glob(".git/objects/pack/*.idx"))
        finally:
            for root in (tuned, literal):
                shutil.rmtree(root)

    with temporary_store(FILES) as store:
        if setup == "autocrlf":
            git(store.root, "config", "core.autocrlf", "true")
        if setup == "sparse":
            git(store.root, "sparse-checkout", "set", "areas/inbox", "archive")
        check()
