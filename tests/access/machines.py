"""Stores that share a remote, and uses that are far enough apart to count."""

import itertools
import json
from datetime import UTC, datetime

from memhtml import Store
from memhtml.access import COOLDOWN, load_usage, record_read, reinforce
from tests.support import git, ok

SIDECAR = ".memhtml/state/access.jsonl"
DEVICES = ".memhtml/state/access"
START = datetime(2040, 1, 1, tzinfo=UTC)

_ticks = itertools.count()


def later():
    return START + COOLDOWN * next(_ticks)


async def new_store(root):
    store = Store(root)
    ok(await store.init())
    return store


def new_remote(root, *options):
    git(root.parent, "init", "-q", "--bare", *options, str(root))
    return root


def clone(source, root):
    git(root.parent, "clone", "-q", str(source), str(root))
    return Store(root)


def tip(store):
    return git(store.root, "rev-parse", "HEAD")


async def read(store, path, times=1):
    record = ok(await store.head()).get(path)
    for _ in range(times):
        assert ok(await record_read(store.root, record, at=later()))


async def rate(store, path, *signals):
    for signal in signals:
        assert ok(await reinforce(store.root, path, signal, at=later())).bumped == (path,)


async def usage(store, path):
    return ok(await load_usage(store.root, ok(await store.head()).get(path)))


async def count(store, path):
    return (await usage(store, path)).access_count


def sidecar(store):
    """The count in each row of the working sidecar."""
    rows = [json.loads(line) for line in (store.root / SIDECAR).read_bytes().splitlines()]
    assert len({row["path"] for row in rows}) == len(rows)
    return {row["path"]: row["accessCount"] for row in rows}


def line(path, accesses, reinforcements=0, score=0, at="2041-01-01T00:00:00Z"):
    """A row as the TypeScript tool writes it."""
    row = {"path": path, "accessCount": accesses, "reinforcementCount": reinforcements, "outcomeScore": score}
    row |= {"lastAccessedAt": at, "lastReinforcedAt": at if reinforcements else None, "updatedAt": at}
    return json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n"
