"""A session of all seven ops, on a store that the TypeScript tool made."""

import json
import os
import shlex
import subprocess

import pytest

from memhtml.head import load_head
from memhtml.record import Edge, archive_slot
from memhtml.session import Archive, Label, Link, Move, Put, Unlabel, Unlink, with_repoints
from tests.session.kit import CHECKOUT, begin, commit, html, tip
from tests.support import assert_clean, git, ok

NEW, MOVED = "projects/ferry-booking/gangway.html", "resources/timetable/source.html"
SOURCE, POOL = "projects/ferry-booking/timetable-source.html", "projects/ferry-booking/pool-size.html"
RESTORE, VACUUM = (
    "resources/postgres/restore-the-database.html",
    "resources/postgres/vacuum-after-imports.html",
)
OUTAGE, RETRY = (
    f"projects/ferry-booking/{name}.html" for name in ("20261225-checkout-outage", "double-booking-on-retry")
)


@pytest.fixture
def root(tmp_path):
    git(tmp_path, "clone", "-qb", "main", CHECKOUT / "tests/vectors/store-0.15.1.bundle", "store")
    return tmp_path / "store"


async def land_all_seven(root):
    head = ok(await load_head(root))
    ops = [
        Put(NEW, html("The gangway closes ten minutes early.")),
        Link(NEW, "relates_to", f"/{POOL}"),
        Unlink(OUTAGE, "caused_by", f"/{RETRY}"),
        Label(POOL, "team:deck"),
        Unlabel(POOL, head.get(POOL).entities[0]),
        Move(SOURCE, MOVED, head.get(SOURCE).html),
        Archive(RESTORE, archive_slot(RESTORE, 2026), head.get(RESTORE).html),
    ]
    return head, ok(await commit(await begin(root, *with_repoints(head, ops))))


async def test_all_seven_ops_land_as_one_commit(root):
    before, outcome = await land_all_seven(root)
    assert (tip(root), tip(root, "HEAD^")) == (outcome.sha, before.sha)
    assert tuple(git(root, "diff", "--name-only", "--no-renames", "HEAD^").split()) == outcome.paths
    assert_clean(root)
    after = ok(await load_head(root))
    assert (before.size, after.size, after.skipped) == (25, 26, before.skipped)
    assert (after.get(POOL).entities, after.get(OUTAGE).links) == (("team:deck",), ())
    assert after.get(NEW).links == (Edge("relates_to", f"/{POOL}"),)
    assert after.get(VACUUM).links == (Edge("part_of", f"/archive/2026/{RESTORE}"),)
    assert after.get(MOVED).blob_sha == before.get(SOURCE).blob_sha
    assert all(after.get(edge.href[1:]) for record in after.records() for edge in record.links)


@pytest.mark.skipif(
    not os.environ.get("MEMHTML_TEST_PEER"), reason="MEMHTML_TEST_PEER names no TypeScript tool"
)
async def test_the_typescript_tool_finds_nothing_wrong_afterwards(root):
    def peer(*arguments):
        command = [*shlex.split(os.environ["MEMHTML_TEST_PEER"]), *arguments]
        env = os.environ | {"MEMHTML_ROOT": str(root)}
        return json.loads(subprocess.run(command, env=env, capture_output=True, check=True).stdout)["data"]

    await land_all_seven(root)
    rebuilt, report = peer("index", "rebuild", "--no-embed"), peer("doctor")
    print(rebuilt, report)
    assert (rebuilt["filesIndexed"], rebuilt["skipped"]) == (26, [])
    assert (report["unparseable"], report["dangling"]) == ([], [])
    assert_clean(root)
