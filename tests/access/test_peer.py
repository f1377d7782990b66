"""Counters pass both ways between this tool and the TypeScript one."""

import json
import os
import shlex
import sqlite3
import subprocess
from contextlib import closing

import pytest

from memhtml import Store
from tests.access.machines import SIDECAR, clone, count, rate, sidecar, usage
from tests.support import assert_clean, git, ok

PEER = shlex.split(os.environ.get("MEMHTML_TEST_PEER", ""))
needs_peer = pytest.mark.skipif(not PEER, reason="MEMHTML_TEST_PEER names no TypeScript memhtml")


def peer(store, *arguments):
    env = os.environ | {"MEMHTML_ROOT": str(store.root)}
    return json.loads(subprocess.run([*PEER, *arguments], env=env, capture_output=True, check=True).stdout)[
        "data"
    ]


@needs_peer
async def test_it_starts_on_our_database_and_imports_our_sidecar(store, path):
    await rate(store, path, "neutral", "positive", "positive")
    ok(await store.export_state())
    ours = (store.root / SIDECAR).read_bytes()
    assert peer(store, "state", "import") == {
        "path": SIDECAR,
        "rows": 1,
        "restored": 1,
        "skipped": 0,
        "hasState": True,
    }
    assert not peer(store, "state", "export")["written"]
    assert not ok(await store.export_state()).written
    assert ((store.root / SIDECAR).read_bytes(), await count(store, path)) == (ours, 3)
    assert_clean(store.root)


@needs_peer
async def test_we_import_its_sidecar_and_join_its_store(store, path, tmp_path):
    theirs = Store(tmp_path / "theirs")
    peer(theirs, "init")
    fact = peer(theirs, "write", "--title", "Kiln", "--type", "semantic", "--claim", "The kiln is hot.")[
        "path"
    ]
    peer(theirs, "reinforce", fact, "--signal", "negative")
    peer(theirs, "state", "export")
    fresh = clone(theirs.root, tmp_path / "fresh")
    assert ok(await fresh.import_state()).restored == 1
    assert (await usage(fresh, fact)).outcome_score == -1
    assert not ok(await fresh.export_state()).written

    git(tmp_path, "clone", "-q", "--bare", "theirs", "remote.git")
    git(store.root, "remote", "add", "origin", str(tmp_path / "remote.git"))
    ok(await store.read(path))
    ok(await store.sync())
    assert sidecar(store) == {path: 1, fact: 1}
    assert_clean(store.root)


async def test_what_it_counted_here_and_never_exported_is_kept(store, path):
    columns = (
        "access_count, reinforcement_count, outcome_score, last_accessed_at, last_reinforced_at, updated_at"
    )
    with closing(sqlite3.connect(store.root / ".memhtml/state.db")) as db, db:
        db.execute(f"CREATE TABLE access (path, {columns})")
        at = "2041-01-01T00:00:00Z"
        db.execute("INSERT INTO access VALUES (?, 4, 0, 0.0, ?, NULL, ?)", (path, at, at))
    ok(await store.export_state())
    assert sidecar(store) == {path: 4}
    assert not ok(await store.export_state()).written
