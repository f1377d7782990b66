"""Release 1.0 and this one write to one store, and sync one store between their clones."""

import pytest

from memhtml import Store
from memhtml.access import load_usage
from memhtml.record import Draft
from tests.compatibility.releases import answer_of, losses
from tests.support import assert_clean, cli, git, ok

pytestmark = pytest.mark.long


async def active(store):
    return [it for it in ok(await store.head()).records() if not it.archived]


def write_with(release, store, claim, *flags):
    command = ["write", "--repo", store.root, "--type", "semantic", "--title", "Note", "--claim", claim]
    return release.cli(*command, *flags)["data"]["path"]


async def test_both_write_at_the_same_time_and_nothing_is_lost(old, new, tmp_path):
    store = Store(tmp_path)
    ok(await store.init())
    releases = {"ann": old, "bob": new, "cy": old, "di": new}
    writers = [release.start_program("write_many", tmp_path, name, 12) for name, release in releases.items()]
    for writer in writers:
        writer.stderr.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    acknowledged = [claim for writer in writers for claim in answer_of(writer)]

    assert len(acknowledged) == 48
    assert sorted(it.claim for it in await active(store)) == sorted(acknowledged)
    assert len(ok(await store.search("note", limit=100)).hits) == 48
    assert len(old.cli("search", "note", "--limit", 100, "--repo", tmp_path)["data"]["hits"]) == 48
    assert cli("doctor", "--repo", tmp_path).status == 0
    old.cli("doctor", "--repo", tmp_path)
    assert_clean(tmp_path)


async def test_each_goes_on_from_what_the_other_wrote(old, new, tmp_path):
    store = Store(tmp_path)
    first = new.program("make_store", tmp_path)[0]
    copy = ok(
        await store.write(Draft(title="Copy", body="Shelf billing holds the stock.", workspace="склад"))
    )
    ok(await store.update(first, importance=9))
    ok(await store.restore(ok(await store.archive(first)).to))
    ours, theirs = new.program("show_store", tmp_path), old.program("show_store", tmp_path)
    assert theirs.keys() == ours.keys()
    for path, shown in theirs.items():
        assert shown["usage"] == ours[path]["usage"]
        assert losses(shown["record"], ours[path]["record"]) == []

    old.cli("correct", copy.path, "--title", "Empty", "--claim", "The shelf is empty.", "--repo", tmp_path)
    old.cli("doctor", "--repo", tmp_path)
    assert ok(await store.resolve(copy.path)).claim == "The shelf is empty."
    assert [it.record.title for it in ok(await store.search("empty")).hits] == ["Empty"]
    assert cli("doctor", "--repo", tmp_path).status == 0
    assert_clean(tmp_path)


@pytest.fixture
async def clones(old, tmp_path):
    """A store of this release's, and a clone of it that only release 1.0 changes."""
    ours = Store(tmp_path / "ours")
    ok(await ours.init())
    ok(await ours.write(Draft(title="Limit", body="The retry limit is 3.")))
    git(tmp_path, "init", "--bare", "--initial-branch=main", "remote")
    git(ours.root, "remote", "add", "origin", str(tmp_path / "remote"))
    ok(await ours.sync())
    git(tmp_path, "clone", "remote", "theirs")
    return ours, Store(tmp_path / "theirs")


async def meet(old, ours, theirs, merger):
    """Syncs until the clones are the same. The release named by ``merger`` is the one that has to merge."""
    if merger == "old":
        ok(await ours.sync())
    old.cli("sync", "--repo", theirs.root)
    ok(await ours.sync())
    old.cli("sync", "--repo", theirs.root)
    assert git(ours.root, "rev-parse", "HEAD") == git(theirs.root, "rev-parse", "HEAD")
    assert_clean(ours.root)
    assert_clean(theirs.root)


@pytest.mark.parametrize("merger", ["old", "new"])
async def test_clones_on_each_release_keep_each_others_records_edges_and_counts(old, clones, merger):
    ours, theirs = clones
    limit = "areas/inbox/limit.html"
    old.cli("link", write_with(old, theirs, "Kilns fire."), "supports", limit, "--repo", theirs.root)
    old.cli("read", limit, "--repo", theirs.root)
    ok(await ours.write(Draft(title="Note", body="Glazes melt.")))
    ok(await ours.write(Draft(title="Полка", body="Полка пуста.", workspace="склад")))
    ok(await ours.read(limit))
    moved = ok(await ours.move(limit, "projects/billing/")).to
    await meet(old, ours, theirs, merger)

    records = {it.claim: it for it in await active(ours)}
    assert records.keys() == {"The retry limit is 3.", "Kilns fire.", "Glazes melt.", "Полка пуста."}
    assert [it.href for it in records["Kilns fire."].links] == [f"/{moved}"]
    assert ok(await load_usage(ours.root, records["The retry limit is 3."])).access_count == 2
    assert old.program("show_store", theirs.root)[moved]["usage"]["access_count"] == 2


@pytest.mark.parametrize(("merger", "copies"), [("old", 1), ("new", 2)])
async def test_only_release_1_0_joins_equal_facts_of_two_workspaces(old, clones, merger, copies):
    ours, theirs = clones
    write_with(old, theirs, "Kilns fire.", "--workspace", "one")
    ok(await ours.write(Draft(title="Note", body="Kilns fire.", workspace="two")))
    await meet(old, ours, theirs, merger)
    assert [it.claim for it in await active(ours)].count("Kilns fire.") == copies


async def test_release_1_0_keeps_copies_that_this_release_has_told_apart(old, clones):
    ours, theirs = clones
    write_with(old, theirs, "Glazes melt.")
    for workspace in ("one", "two"):
        ok(await ours.write(Draft(title="Note", body="Kilns fire.", workspace=workspace)))
    await meet(old, ours, theirs, "old")
    assert [it.claim for it in await active(ours)].count("Kilns fire.") == 2
