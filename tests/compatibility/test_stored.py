"""What release 1.0 stored opens whole: one program shows it under each release, and nothing may be lost."""

import pytest

from memhtml import Store
from memhtml.session import land_session
from tests.compatibility.releases import losses
from tests.support import assert_clean, cli, git, ok

pytestmark = pytest.mark.long


def test_the_old_child_is_release_1_0_and_ours_is_not(old, new):
    told = [it.start("-m", "memhtml", "--version").communicate()[0] for it in (old, new)]
    assert "1.0.0" in told[0] and new.version in told[1] and new.version != "1.0.0"


def test_losses_are_changed_or_missing_values_and_not_new_keys():
    before, after = {"a": [{"b": 1}], "c": None, "d": [1]}, {"a": [{"b": 2, "new": 0}], "d": [1, 2]}
    assert [at for at, _, _ in losses(before, after)] == ["/a/0/b", "/c", "/d"]


async def test_a_store_opens_whole(old, new, tmp_path):
    root = tmp_path / "store"
    paths = old.program("make_store", root)
    before, tip = old.program("show_store", root), git(root, "rev-parse", "HEAD")
    assert len(before) == 15 and sum(it.startswith("archive/") for it in before) == 4
    assert [before[it]["usage"]["outcome_score"] for it in paths[:4]] == [1, 1, -1, 0]
    commands = [["list", "--include-archived"], ["status"], ["history", "areas/inbox/limit.html"]]
    envelopes = [old.cli(*command, "--repo", root) for command in commands]

    after = new.program("show_store", root)
    assert after.keys() == before.keys() and losses(before, after) == []
    assert losses(envelopes, [cli(*command, "--repo", root).envelope for command in commands]) == []
    assert cli("doctor", "--repo", root).status == 0
    for workspace, path in zip(("billing", "склад", "倉庫", "C++"), paths, strict=False):
        assert path in [it.path for it in ok(await Store(root).list(workspace=workspace)).records]
        assert path in [
            it.record.path for it in ok(await Store(root).search("stock", workspace=workspace)).hits
        ]
    assert git(root, "rev-parse", "HEAD") == tip

    # The counts that 1.0 had not exported reach git, once each, and 1.0 can still use what this release has opened.
    ok(await Store(root).export_state())
    git(tmp_path, "clone", "store", "clone")
    ok(await Store(tmp_path / "clone").import_state())
    assert losses(before, new.program("show_store", tmp_path / "clone")) == []
    assert old.program("show_store", root) == before

    # What 1.0 wrote is known again, except in `c`: the folder that it gave `C++` may be another workspace's.
    again = zip(paths, new.program("write_drafts_again", root), strict=True)
    assert [path for path, it in again if (it["path"], it["deduped"]) != (path, True)] == [
        "projects/c/stock.html"
    ]
    assert_clean(root)


async def test_an_open_session_resumes_and_lands(old, new, tmp_path):
    old.program("open_session", tmp_path)
    before = old.program("show_session", tmp_path)
    assert len(before["ops"]) == 7
    assert losses(before, new.program("show_session", tmp_path)) == []

    assert ok(await land_session(tmp_path, "monday", "land it")).outcome.kind == "committed"
    records = {it.title: it for it in ok(await Store(tmp_path).head()).records()}
    assert [(it.rel, it.href) for it in records["kiln"].links] == [("relates_to", f"/{records['Печь'].path}")]
    assert records["kiln"].entities == ("room:new",)
    assert records["clay"].path == "projects/studio/clay.html" and records["wheel"].archived
    assert_clean(tmp_path)


def test_a_journal_opens_whole_and_knows_what_it_promoted(old, new, tmp_path):
    repository, root = tmp_path / "проект", tmp_path / "store"
    git(tmp_path, "init", repository)
    promoted = old.program("make_journal", repository, root)
    before = old.program("show_journal", repository)
    assert len(before["found"]["entries"]) == 4

    assert losses(before, new.program("show_journal", repository)) == []
    again = new.program("promote_all", repository, root)
    assert [(it["outcome"], it["path"]) for it in again] == [("unchanged", it["path"]) for it in promoted]
    assert old.program("show_journal", repository) == before


async def test_a_state_file_opens_whole_and_its_queue_is_delivered(old, new, tmp_path):
    file, root = tmp_path / "agent.db", tmp_path / "store"
    before = old.program("make_state", file, root)
    assert [it["status"] for it in before["deliveries"]] == ["delivered", "pending"]
    assert [len(it["items"]) for it in before["past"] + before["notes"]] == [1, 2, 3, 3, 2]

    assert losses(before, new.program("show_state", file)) == []
    after = new.program("go_on", file, root)
    assert after["state"]["notes"][0]["items"] == ["one", "два\0", "three", "four"]
    assert losses(before["past"], after["state"]["past"][:3]) == []
    [delivery] = after["delivered"]
    assert ok(await Store(root).read(delivery["path"])).tags == ("late",)
    assert sorted(it.title for it in ok(await Store(root).head()).records()) == ["Delivered", "Queued"]
