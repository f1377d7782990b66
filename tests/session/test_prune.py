import json
import os
from datetime import UTC, datetime, timedelta

import attrs

from memhtml.session import SESSION_REFS_PREFIX, PruneCount, prune_sessions, with_session_lock
from tests.session.kit import MAIN, PUT, backdate, begin, die, snapshot, tip
from tests.support import git, ok

HOUR = timedelta(hours=1)
OP = {"kind": "label", "path": "p", "entity": "e"}


def leave(root, name, age, content=None, **log):
    path = root / ".memhtml/sessions" / name
    path.parent.mkdir(exist_ok=True)
    if name.endswith(".lock"):
        path.mkdir()
    else:
        empty = {"id": name.partition(".")[0], "baseSha": "abc", "ref": MAIN, "ops": []}
        path.write_text(content or json.dumps(empty | log))
    backdate(path, age)
    return path


async def test_each_kind_of_state_is_removed_kept_or_reported_and_a_dry_run_says_the_same(root):
    gone = [
        leave(root, "empty.json", 7200),
        leave(root, "settled.json", 7200, pending="def"),
        leave(root, "empty.idx", 7200, "12345"),
        leave(root, "dead.lock", 7200),
        leave(root, "torn.json.123", 7200),
    ]
    kept = [
        leave(root, "new.json", 60),
        leave(root, "new.idx", 60),
        leave(root, "work.json", 7200, ops=[OP, OP]),
        leave(root, "z-older.json", 9000, ops=[OP], pending="def"),
        leave(root, "broken.json", 7200, "{"),
        leave(root, "live.json", 7200),
        leave(root, "live.lock", 60),
        leave(root, "empty.dropped.jsonl", 7200),
        leave(root, ".not-an-id.json", 7200),
    ]
    now, before = datetime.now(UTC), snapshot(root)
    dry = ok(await prune_sessions(root, HOUR, dry_run=True, now=now))
    assert snapshot(root) == before
    report = ok(await prune_sessions(root, HOUR, now=now))
    assert report == attrs.evolve(dry, dry_run=False)
    assert (report.logs.count, report.locks.count, report.indexes) == (2, 1, PruneCount(count=1, bytes=5))
    assert (report.cutoff, report.busy, report.unreadable) == (now - HOUR, ("live",), ("broken",))
    assert [(it.id, it.ops, it.pending) for it in report.unlanded] == [
        ("z-older", 1, "def"),
        ("work", 2, None),
    ]
    assert all(it.modified_at + it.age == now for it in report.unlanded)
    assert set(gone[0].parent.iterdir()) == set(kept)


async def test_a_log_written_at_the_cutoff_is_not_old(root):
    os.utime(leave(root, "s.json", 0), (1000, 1000))
    at = datetime.fromtimestamp(1000, UTC) + HOUR
    assert ok(await prune_sessions(root, HOUR, now=at)).logs.count == 0
    assert ok(await prune_sessions(root, HOUR, now=at + timedelta(seconds=1))).logs.count == 1


async def test_a_held_lock_is_busy_whatever_the_cutoff(root):
    await begin(root)
    for now in (None, datetime.now(UTC) + HOUR):
        pruning = with_session_lock(root, "s", lambda now=now: prune_sessions(root, timedelta(0), now=now))
        report = ok(await pruning)
        assert (report.busy, report.logs.count) == (("s",), 0)


async def test_a_killed_writers_lock_goes_at_once(root):
    await begin(root, PUT)
    die(root, "after", "built")
    report = ok(await prune_sessions(root, HOUR))
    assert (report.locks.count, report.busy) == (1, ())
    assert os.listdir(root / ".memhtml/sessions") == ["s.json"]


async def test_only_old_session_refs_are_deleted(root):
    git(root, "update-ref", f"{SESSION_REFS_PREFIX}commit", "HEAD")
    git(root, "update-ref", f"{SESSION_REFS_PREFIX}tree", tip(root, "HEAD^{tree}"))
    later = datetime.now(UTC) + 2 * HOUR
    assert ok(await prune_sessions(root, timedelta.max)).refs.count == 0
    assert ok(await prune_sessions(root, HOUR, now=later, dry_run=True)).refs.count == 1
    assert ok(await prune_sessions(root, HOUR, now=later)).refs.count == 1
    assert git(root, "for-each-ref", "--format=%(refname)").split() == [MAIN, f"{SESSION_REFS_PREFIX}tree"]
    assert not (root / ".memhtml/sessions").exists()
