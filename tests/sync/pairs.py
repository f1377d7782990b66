"""Two stores and their remote."""

from pathlib import Path
from typing import NamedTuple

from memhtml import Store
from memhtml._core.git.process import attempt
from memhtml.git import make_plumbing
from memhtml.head import load_head
from memhtml.sync._merge.commits import merge
from tests.access.machines import tip
from tests.store.facts import commit_by_hand
from tests.support import git, ok

LIMIT, NOTE = "areas/limit.html", "areas/note.html"


class Pair(NamedTuple):
    a: Store
    b: Store
    remote: Path

    async def meet(self):
        """Have b merge a's work. Gives what it decided, having checked that a would have decided the same."""
        ok(await self.a.sync())
        done = ok(await self.b.sync())
        assert git(self.remote, "rev-parse", "main") == tip(self.b) == done.head_sha
        assert git(self.b.root, "status", "--porcelain", "-uall") == ""
        assert ok(await self.b.doctor()).healthy
        await assert_symmetric(self.b, git(self.b.root, "rev-list", "--merges", "-1", "HEAD"))
        return [(it.kind, it.path, it.other) for it in done.resolutions]


async def assert_symmetric(store, commit):
    tree, ours, theirs = git(
        store.root, "rev-parse", *(commit + it for it in ("^{tree}", "^1", "^2"))
    ).split()
    boundary = git(store.root, "rev-list", "--boundary", f"{ours}...{theirs}")
    base = git(store.root, "merge-base", ours, theirs) if "-" in boundary else None
    merged = ok(attempt("merge", merge, store.root, base, ok(await load_head(store.root, theirs)), ours, {}))
    assert ok(await make_plumbing(store.root).write_tree_with(merged.start, merged.files)) == tree


def edit(store, path, old, new):
    text = (store.root / path).read_text()
    assert old in text
    commit_by_hand(store, {path: text.replace(old, new)})


async def live(store):
    """The active records, by claim."""
    records = [record for record in ok(await store.head()).records() if not record.archived]
    assert len({record.content_hash for record in records}) == len(records)
    return {record.claim: record for record in records}


def snapshot(store):
    return (
        tip(store),
        git(store.root, "status", "--porcelain", "-uall"),
        (store.root / ".git/MERGE_HEAD").exists(),
    )
