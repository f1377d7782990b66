"""A purge of every record that a filter means."""

from memhtml import Store
from memhtml.failures import InvalidQuery
from memhtml.store import Filter
from tests.purge.leaks import assert_gone
from tests.store.facts import fact, write
from tests.support import cli, failed, git, ok

TRACES = ("zanzibar",)


async def test_all_that_a_filter_means_goes_in_one_rewrite_and_other_clones_follow(pair):
    here, there = pair.a, pair.b
    kept = await write(here, "Deploy day", workspace="ops")
    ok(await here.apply([fact(f"Trip {n}", f"Trip {n} is to zanzibar.", workspace="bob") for n in range(30)]))
    archived = await write(here, "Old home", "He lived in zanzibar.", workspace="bob")
    ok(await here.archive(archived))
    await write(here, "Offer", "The zanzibar offer is open.", workspace="bob", valid_until="2001-01-01")
    wrong = await write(here, "Desk", "His desk faces zanzibar.", workspace="bob")
    ok(await here.correct(wrong, fact("Desk", "His desk faces the yard.")))
    ok(await here.sync())
    ok(await there.sync())

    assert len(ok(await here.purge(Filter(workspace="bob"), dry_run=True)).paths) >= 33
    ok(await here.purge(Filter(workspace="bob"), push=True))
    ok(await there.adopt())

    assert_gone(here, there, traces=TRACES)
    assert git(here.root, "log", "--format=%s").count("memhtml(purge)") == 1
    for store in (here, there):
        assert ok(await store.head()).paths().count(kept) == 1
        assert not ok(await store.list(Filter(workspace="bob", include_archived=True))).records
    tip = ok(await here.tip())
    again = ok(await here.purge(Filter(workspace="bob")))
    assert (again.paths, again.head_sha) == ((), tip)


async def test_a_filter_takes_the_records_that_were_deleted_by_hand_as_they_last_were(tmp_path):
    ok(await (store := Store(tmp_path / "store")).init())
    deleted = await write(store, "Old home", "He lived in zanzibar.", workspace="bob")
    left = await write(store, "Deploy day", workspace="bob")
    back = await write(store, "Port", workspace="bob")
    git(store.root, "rm", "-q", deleted, left, back)
    git(store.root, "commit", "-qm", "Tidy")
    git(store.root, "checkout", "HEAD^", left, back)
    git(store.root, "commit", "-qm", "Too much")
    left, back = [ok(await store.move(path, "projects/ops/")).to for path in (left, back)]
    git(store.root, "rm", "-q", left)
    git(store.root, "commit", "-qm", "Tidy again")
    assert ok(await store.purge(Filter(workspace="bob"))).paths == (deleted,)
    assert_gone(store, traces=TRACES)
    assert ok(await store.head()).paths() == (back,) and git(store.root, "log", "--oneline", "--", left)


async def test_a_filter_with_no_criterion_purges_nothing(tmp_path):
    store = Store(tmp_path / "store")
    ok(await store.init())
    path = await write(store, tags=["a"])
    for where in (
        Filter(),
        Filter(tags=[], entity="", facets={"kind": []}),
        Filter(include_archived=True, include_unfiled=True),
        Filter(as_of="2999-01-01"),
        Filter(workspace=" "),
        Filter(para="areas", entity=""),
        Filter(para="areas", facets={"kind": []}),
    ):
        assert isinstance(failed(await store.purge(where)), InvalidQuery)
    assert ok(await store.head()).paths() == (path,)


def test_the_command_takes_the_flags_of_a_filter(tmp_path):
    repo = ("--repo", tmp_path / "store")
    cli("init", *repo)
    for tag in ("gone", "kept"):
        cli("write", *repo, "--title", tag, "--type", "semantic", "--claim", f"It is {tag}.", "--tag", tag)
    assert cli("purge", "areas/inbox/kept.html", "--tag", "gone", "--yes", *repo).status == 2
    assert cli("purge", "--para", "areas", "--tag", "", "--yes", *repo).status in (0, 2)
    assert len(cli("list", *repo).data["files"]) == 2
    assert cli("purge", "--include-archived", "--yes", *repo).status != 0
    assert len(cli("purge", "--tag", "gone", "--yes", *repo).data["paths"]) == 1
    assert [file["title"] for file in cli("list", *repo).data["files"]] == ["kept"]
