"""The stores that earlier releases left open whole, and can then be written to, corrected and synced."""

import subprocess
from pathlib import Path

import pytest

from memhtml import Store
from memhtml.record import Draft
from tests.compatibility.archives import each, losses
from tests.compatibility.reading import KILLS, Letters, as_json, contents
from tests.compatibility.reading_2 import dropped_from
from tests.compatibility.writing import drafts
from tests.support import assert_clean, cli, failed, git, ok


async def active(store):
    return {record.claim: record for record in ok(await store.head()).records() if not record.archived}


def assert_healthy(*stores):
    for store in stores:
        assert_clean(store.root)
        ran = cli("doctor", "--repo", store.root)
        assert ran.status == 0, ran.stdout


async def meet(*stores):
    for store in (*stores, stores[0]):
        ok(await store.sync())
    assert len({git(store.root, "rev-parse", "HEAD") for store in stores}) == 1


def test_losses_are_changed_or_missing_values_and_not_new_keys():
    before, after = {"a": [{"b": 1}], "c": None, "d": [1]}, {"a": [{"b": 2, "new": 0}], "d": [1, 2]}
    assert [at for at, _, _ in losses(before, after)] == ["/a/0/b", "/c", "/d"]


@each("records")
async def test_records_counts_and_history_open_whole_and_nothing_is_rewritten(stored):
    store, tip = Store("store"), git("store", "rev-parse", "HEAD")
    assert await stored.losses() == []
    assert {record.path for record in ok(await store.head()).records()} == stored.answers["store"].keys()
    for name, path in stored.answers["workspaces"].items():
        workspace = "c" if (stored.release, name) == ("1.0", "C++") else name
        assert path in [hit.record.path for hit in ok(await store.search("stock", workspace=workspace)).hits]
    assert_healthy(store)
    assert git("store", "rev-parse", "HEAD") == tip


@each("records")
async def test_a_rename_brings_back_what_release_1_0_filed_under_a_slug(stored):
    store = Store("store")
    if stored.release == "1.0":
        ok(await store.rename_workspace("c", "C++", merge=True))
    listed = ok(await store.list(workspace="C++")).records
    assert [record.claim for record in listed] == ["Shelf C++ holds the stock."]


@each("records")
async def test_the_cached_vectors_are_used_or_made_again(stored):
    store = Store("store", embedder=Letters())
    best = ok(await store.search("Kilns fire. cone 6")).hits[0]
    assert best.record.title == "Markup" and best.shares["vector"] > 0
    assert ok(await store.index.status()).embedded == len(stored.answers["store"])


@each("records")
async def test_what_was_written_is_not_written_again(stored):
    written = [ok(await Store("store").write(draft)) for draft in drafts()]
    # Release 1.0 gave `C++` the folder `c`, which may be another workspace's.
    expected = ["Shelf C++ holds the stock."] if stored.release == "1.0" else []
    assert [
        draft.body for draft, again in zip(drafts(), written, strict=True) if not again.deduped
    ] == expected


@each("records")
async def test_two_clones_go_on_and_share_their_old_and_new_changes(stored):
    store, laptop, before = Store("store"), Store("laptop"), stored.answers["store"]
    raised, stock = stored.answers["resolved"], stored.answers["workspaces"]["billing"]
    ok(await store.write(Draft(title="New", body="This came later.")))
    ok(await store.correct(raised, Draft(title="Again", body="The retry limit is 7.")))
    ok(await store.update(stock, importance=9))
    moved = ok(await laptop.move(stock, "projects/billing/shelves/")).to
    await meet(store, laptop)

    claims = {found["record"]["claim"] for path, found in before.items() if not path.startswith("archive/")}
    added = {"This came later.", "The retry limit is 7.", "The laptop has kept this to itself."}
    assert (await active(laptop)).keys() == claims - {"The retry limit is 5."} | added
    assert ok(await laptop.resolve("areas/inbox/limit.html")).claim == "The retry limit is 7."
    after = as_json(await contents("laptop"))
    assert after[moved]["record"]["importance"] == 9
    # The counts that had not been exported arrive too, once each.
    after[stock] = after[moved]
    counted = {path: found["usage"] for path, found in before.items() if found["usage"]["access_count"]}
    assert len(counted) == 4
    assert losses(counted, {path: after[path]["usage"] for path in counted}) == []
    assert_healthy(store, laptop)


@each("reviewed")
async def test_the_log_conflicts_texts_and_last_sync_open_whole(stored):
    assert await stored.losses() == []
    assert_healthy(Store("store"))


@each("reviewed")
async def test_old_changes_can_be_undone_and_old_conflicts_settled(stored):
    store = Store("store")
    [undo] = [change for change in stored.answers["log"] if change["reason"] == "a mistake"]
    ok(await store.undo(undo["commit_sha"]))
    [(newer, older)] = stored.answers["conflicts"]
    ok(await store.settle(newer, older))
    for workspace in ("one", "two"):
        again = Draft(title="Copy", body="Both projects deploy on Tuesdays.", workspace=workspace)
        assert ok(await store.write(again)).deduped
    await meet(store, Store("laptop"))

    claims = await active(Store("laptop"))
    assert [claim for claim in claims if "port" in claim.split()] == ["The port of billing is 21."]
    assert [claim for claim in claims if "kiln two" in claim] == ["The limit of kiln two is 1280 C."]
    assert_healthy(store)


@each("reviewed")
async def test_imported_notes_are_known_again(stored):
    store = Store("store")
    for source, workspace, notes in (("shop/CLAUDE.md", "shop", 2), ("vault", None, 3)):
        report = ok(await store.import_files(source, workspace=workspace))
        assert (report.imported, report.unchanged, report.gone, report.commit_shas) == (0, notes, (), ())
    Path("vault/Kiln.md").write_text(Path("vault/Kiln.md").read_text().replace("yard", "shed"))
    report = ok(await store.import_files("vault"))
    assert (report.imported, report.corrected, report.unchanged) == (1, 1, 2)
    assert [claim for claim in await active(store) if "stands" in claim] == ["The kiln stands in the shed."]


@each("reviewed")
async def test_an_export_imports_whole(stored):
    store = Store("fresh")
    ok(await store.init())
    assert ok(await store.import_files("export")).skipped == ()
    assert {record.path: record.text for record in ok(await store.head()).records()} == stored.answers[
        "texts"
    ]
    # An import adds its own attributes to the markup.
    before = {path: {"record": found["record"]} for path, found in stored.answers["store"].items()}
    assert [
        loss for loss in losses(before, as_json(await contents("fresh"))) if not loss[0].endswith("/html")
    ] == []


@each("models")
async def test_the_choice_of_models_is_kept(stored, tmp_path):
    """The models are not where the notes say, so the reasons for doing without them show what was read."""
    assert await stored.losses() == []
    answer = ok(await Store("store").search("automobile"))
    assert [hit.record.title for hit in answer.hits] == ["Car"]
    assert f"{tmp_path}/models/hub/models--Xenova--all-MiniLM-L6-v2" in answer.dropped["vector"]
    if stored.release != "1.0":
        assert f"{tmp_path}/models/hub/models--cross-encoder--ms-marco" in answer.dropped["reranker"]


@each("killed")
@pytest.mark.parametrize("place", KILLS)
async def test_what_a_killed_writer_left_is_repaired(stored, place):
    store = Store(place)
    assert losses(stored.answers[place], as_json(await contents(place))) == []
    later = ok(await store.write(Draft(title="Later", body="This came later."))).path
    assert {record.path for record in ok(await store.head()).records()} == {*stored.answers[place], later}
    assert not (store.root / ".git/index.lock").exists()
    assert_healthy(store)


@each("mending")
async def test_a_repair_that_was_killed_is_finished(stored):
    assert await stored.losses() == []
    ok(await Store("store").write(Draft(title="Later", body="This came later.")))
    for path, found in stored.answers["store"].items():
        assert Path("store", path).read_text() == found["record"]["html"]
    assert_healthy(Store("store"))


@each("doubted")
async def test_the_writes_that_git_took_back_can_still_be_brought_back(stored):
    assert await stored.losses() == [] and len(stored.answers["dropped"]) == 2
    for write in await dropped_from("store"):
        subprocess.run(write.command, shell=True, check=True, capture_output=True)
    store = Store("store")
    assert sorted(record.title for record in (await active(store)).values()) == [
        "Committed",
        "Last",
        "Staged",
    ]
    assert not await dropped_from("store")
    assert_healthy(store)


@each("pulling")
async def test_a_pull_that_was_killed_goes_on_from_the_part_that_it_landed(stored):
    store, laptop = Store("store"), Store("laptop")
    assert await stored.losses() == []
    arrived, _ = stored.answers["store"]
    ok(await laptop.archive(arrived))
    await meet(laptop, store)
    assert {record.path for record in (await active(store)).values()} == stored.answers["laptop"].keys() - {
        arrived
    }
    assert_healthy(store, laptop)


async def assert_adopted(store, laptop):
    assert "sync.rewritten" in str(failed(await laptop.sync()))
    ok(await laptop.adopt())
    await meet(store, laptop)
    assert (await active(store)).keys() == {"Deploys need a password.", "The laptop has kept this to itself."}
    assert "hunter2" not in git("remote.git", "log", "--all", "--patch")
    for root in (store.root, laptop.root):
        for line in git(root, "cat-file", "--batch-all-objects", "--batch-check").splitlines():
            assert "hunter2" not in git(root, "cat-file", "-p", line.split()[0])
    assert_healthy(store, laptop)


@each("purged")
async def test_a_clone_adopts_an_earlier_releases_purge(stored):
    assert await stored.losses() == []
    await assert_adopted(Store("store"), Store("laptop"))


@each("purging")
async def test_an_unfinished_purge_is_finished(stored):
    store = Store("store")
    assert await stored.losses() == []
    assert "purge" in str(failed(await store.sync()))
    ok(await store.purge("areas/inbox/password.html", push=True))
    await assert_adopted(store, Store("laptop"))
