"""What a release left under .memhtml/, in a store that the TypeScript tool made, must keep opening."""

import json
import os
import shutil
from pathlib import Path

import pytest

from memhtml import Store
from memhtml.session import land_session, load_write_bar, resume_session
from tests.store.facts import fact, write
from tests.support import assert_clean, cli, failed, git, ok

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def store(tmp_path):
    git(tmp_path, "clone", "-q", "-b", "main", FIXTURES.parents[1] / "vectors/store-0.15.1.bundle", "store")
    for name in ("run", "sessions"):
        (tmp_path / "store/.memhtml" / name).mkdir()
    return Store(tmp_path / "store")


async def test_a_log_its_dropped_ops_and_a_config_open_whole(store):
    shutil.copy(FIXTURES / "kept.json", store.root / ".memhtml/sessions")
    shutil.copy(FIXTURES / "memhtml.config.json", store.root)
    bar = ok(await load_write_bar(store.root))
    assert (bar.require_anchor, dict(bar.refused_types)) == (True, {"verdict": "Rulings go in the tracker."})
    kinds = [op.kind for op in ok(await resume_session(store.root, "kept")).ops]
    assert kinds == ["put", "label", "unlabel", "link", "unlink", "move", "archive"]
    again = cli(
        "session", "put", "--id", "kept", "--file", FIXTURES / "kept.dropped.jsonl", "--repo", store.root
    )
    assert again.data["ops"] == 8
    assert ok(await land_session(store.root, "kept", "land")).outcome.kind == "committed"
    assert ok(await store.read("projects/kiln/dropped.html")).claim == "It was dropped once."


def _as_after_a_kill(store):
    """The last commit was about to land: its files are staged, and git's child has left its lock."""
    git(store.root, "reset", "-q", "--soft", "HEAD^")
    for name in ("landing.json", "git-child.json"):
        shutil.copyfile(FIXTURES / name, store.root / ".memhtml/run" / name)
    (store.root / ".git/index.lock").touch()
    for file in (store.root / ".memhtml/run/git-child.json", store.root / ".git/index.lock"):
        os.utime(file, (1_000_000, 1_000_000))


async def test_the_notes_of_a_killed_writer_are_acted_on(store):
    _as_after_a_kill(store)
    await write(store)
    assert_clean(store.root)


@pytest.mark.parametrize("name", ["landing.json", "git-child.json"])
async def test_a_newer_note_is_refused_by_name(store, name):
    _as_after_a_kill(store)
    note = store.root / ".memhtml/run" / name
    note.write_text(json.dumps(json.loads(note.read_text()) | {"version": 2}))
    refusal = failed(await store.write(fact()))
    assert name in str(refusal) and "version 2" in str(refusal) and note.exists()
