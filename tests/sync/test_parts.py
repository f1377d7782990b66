"""A pull that adds many records lands in parts, between which others may write."""

import subprocess
import sys

import pytest

from memhtml.sync import SyncConflict, _pull
from tests.access.machines import count, read, tip
from tests.store.facts import commit_by_hand, edges, html_of, write
from tests.support import assert_clean, failed, git, ok
from tests.sync.pairs import LIMIT, live

PATHS = [f"areas/kiln-{letter}.html" for letter in "abcde"]
CLAIMS = {f"{path} holds." for path in PATHS}
OLD = {"The retry limit is 3.", "Note holds."}


@pytest.fixture
async def behind(pair, monkeypatch):
    """The pair, with b three parts behind the remote."""
    monkeypatch.setattr(_pull, "PART_SIZE", 2)
    commit_by_hand(pair.a, {path: html_of("Kiln", f"{path} holds.") for path in PATHS})
    ok(await pair.a.sync())
    return pair


def between_parts(monkeypatch, act):
    """Await ``act(number)`` after each part has landed."""
    load, seen = _pull.load_commit, []

    async def loading(root, sha):
        seen.append(sha)
        await act(len(seen))
        return await load(root, sha)

    monkeypatch.setattr(_pull, "load_commit", loading)


async def test_undisturbed_parts_leave_a_plain_fast_forward_and_never_double_a_record(behind, monkeypatch):
    a, b, _ = behind
    ok(await a.move(LIMIT, "areas/a.html")), ok(await a.sync())
    sizes = []

    async def look(_):
        assert_clean(b.root)
        sizes.append(len(await live(b)))

    between_parts(monkeypatch, look)
    done = ok(await b.sync())
    assert (sizes, done.pulled, done.pushed, tip(b)) == ([4, 6, 7], 2, 0, tip(a))
    assert_clean(b.root)


async def test_work_between_the_parts_is_merged_like_any_other(behind, monkeypatch):
    a, b, _ = behind
    ok(await a.link(PATHS[2], "supports", PATHS[0])), ok(await a.sync()), await write(b, "Before")

    async def work(number):
        if number <= 3:
            await write(b, f"Mine {'xyz'[number - 1]}", path=PATHS[4] if number == 1 else None)
        if number == 1:
            ok(await b.archive(PATHS[1])), ok(await b.move(PATHS[0], "areas/moved.html"))
            await read(b, await write(b, "Again", f"{PATHS[3]} holds."), 2)

    between_parts(monkeypatch, work)
    done = ok(await b.sync())
    ok(await a.sync())
    records = await live(a)
    mine = {"Before holds.", "Mine x holds.", "Mine y holds.", "Mine z holds."}
    assert set(records) == OLD | mine | CLAIMS - {f"{PATHS[1]} holds."}
    assert await edges(a, PATHS[2]) == [("supports", "areas/moved.html")]
    assert await count(a, records[f"{PATHS[3]} holds."].path) == 2
    assert len(list(b.root.glob(".git/objects/pack/*.keep"))) <= 2, "the parts' packs can be repacked"
    assert {"renamed", "deduped"} <= {it.kind for it in done.resolutions}
    assert tip(a) == tip(b) and ok(await b.doctor()).healthy
    assert_clean(b.root)


async def test_a_conflict_with_a_later_part_is_reported_and_can_be_resolved(behind, monkeypatch):
    async def work(number):
        if number == 1:
            commit_by_hand(behind.b, {f"{PATHS[2]}/note.txt": "in the way"})

    between_parts(monkeypatch, work)
    assert isinstance(failed(await behind.b.sync()), SyncConflict)
    git(behind.b.root, "rm", "-rq", PATHS[2]), git(behind.b.root, "commit", "-qm", "make way")
    ok(await behind.b.sync())
    assert set(await live(behind.b)) == OLD | CLAIMS


KILLED = """
import sys
from memhtml import Store
from memhtml.effect import run
from memhtml.sync import _pull
from memhtml.testing import Injector, Kill
root, point = sys.argv[1:]
_pull.PART_SIZE = 2
run(Store(root, plumbing=Injector(root, Kill(after=point, skip=1))).sync())
"""


def kill_in_second_part(store, point):
    assert subprocess.run([sys.executable, "-c", KILLED, store.root, point]).returncode == 137


@pytest.mark.parametrize("point", ["checkout", "swap"])
async def test_the_next_sync_goes_on_from_the_parts_of_a_killed_one(behind, point):
    a, b, _ = behind
    kill_in_second_part(b, point)
    ok(await b.archive(PATHS[0])), ok(await a.archive(PATHS[1])), ok(await a.sync())
    ok(await b.sync()), ok(await a.sync())
    assert set(await live(a)) == OLD | CLAIMS - {f"{path} holds." for path in PATHS[:2]}
    assert tip(a) == tip(b)
    assert_clean(b.root)


async def test_parts_of_commits_that_the_remote_has_since_dropped_are_not_pushed_back(behind):
    _, b, remote = behind
    start = tip(b)
    kill_in_second_part(b, "swap")
    git(remote, "update-ref", "refs/heads/main", start)
    await write(b, "Mine")
    assert f"git rebase -i {start[:12]}" in failed(await b.sync()).suggestions[0]
    git(b.root, "-c", "sequence.editor=sed -i.old '/pull part/d'", "rebase", "-qi", start)
    ok(await b.sync())
    assert set(await live(b)) == OLD | {"Mine holds."}
