"""Every way in which a record gets a path keeps folders small. The limits are scaled down, but for the first test."""

import asyncio
import re
from collections import Counter
from pathlib import PurePosixPath

import pytest

from memhtml import Store
from memhtml._core.planning import folders, places
from memhtml._core.planning.folders import Folders, split_folder, subfolder
from memhtml.head import memory_head
from memhtml.record import Draft
from memhtml.session import append_requests, start_at_tip
from memhtml.store import Filter
from tests.access.test_peer import needs_peer, peer
from tests.folders import folder_of_nth
from tests.support import assert_clean, git, ok

LARGE, FULL, CROWDED = 6, 3, 15


@pytest.fixture
def small(monkeypatch):
    for name, value in {"LARGE": LARGE, "FULL": FULL, "CROWDED": CROWDED}.items():
        monkeypatch.setattr(folders, name, value)
    monkeypatch.setattr(places, "CROWDED", CROWDED)


def fact(number, **fields):
    fields = {"title": f"Fact {number}", "memory_type": "semantic", "workspace": "atlas"} | fields
    return Draft(claim=f"Fact number {number} holds.", **fields)


async def fill(store, numbers, **fields):
    return [done.path for done in ok(await store.apply([fact(n, **fields) for n in numbers])).results]


def files(store):
    return [
        path for path in git(store.root, "ls-tree", "-r", "--name-only", "HEAD").split("\n") if "/" in path
    ]


def widest(store):
    listed = git(store.root, "ls-tree", "-r", "-t", "--name-only", "HEAD").split("\n")
    return max(Counter(str(PurePosixPath(path).parent) for path in listed if "/" in path).values())


async def test_a_batch_that_makes_a_folder_large_goes_on_in_its_sub_folders(store):
    paths = await fill(store, range(1251))
    assert paths == [f"{folder_of_nth('projects/atlas', n)}/fact-{n}.html" for n in range(1251)]
    assert [paths[n] for n in (999, 1000, 1250)] == [
        "projects/atlas/fact-999.html",
        "projects/atlas/_1/00/fact-1000.html",
        "projects/atlas/_1/01/fact-1250.html",
    ]
    assert ok(await store.write(fact(1251))).path == "projects/atlas/_1/01/fact-1251.html"
    assert ok(await store.write(fact(0, workspace="other"))).path == "projects/other/fact-0.html"
    assert_clean(store.root)


def test_sub_folders_sort_in_their_order_and_stay_shallow_and_narrow():
    numbers = [0, 1, 99, 100, 101, 199, 200, 10_099, 10_100, 1_010_099, 1_010_100]
    names = [subfolder("areas/inbox", number) for number in numbers]
    assert names == sorted(set(names))
    assert [split_folder(name) for name in names] == [("areas/inbox", number) for number in numbers]
    assert folder_of_nth("a", 1_000_000) == "a/_2/38/96"
    assert split_folder("areas/_2/07") == ("areas/_2/07", None)


def test_the_open_folder_is_found_with_as_few_questions_at_any_size(small):
    def questions(records):
        paths = [f"{folder_of_nth('areas/inbox', n)}/{n}.txt" for n in range(records)]
        view = memory_head(
            dict.fromkeys([*paths, "areas/inbox/_7 habits.txt", "areas/inbox/_9/00/a.txt"], "")
        )
        asked = []
        view._db.set_trace_callback(asked.append)
        assert Folders(view).open_in("areas/inbox", 2031) == folder_of_nth("areas/inbox", records)
        return len(asked)

    assert questions(3001) == questions(31)


async def test_single_writes_groups_and_batches_agree(small, store, tmp_path):
    one_by_one = [ok(await store.write(fact(n))).path for n in range(8)]
    grouped = [ok(done).path for done in await asyncio.gather(*(store.write(fact(n)) for n in range(8, 16)))]
    ok(await (other := Store(tmp_path / "other")).init())
    assert [*one_by_one, *grouped] == await fill(other, range(16))


async def test_a_record_in_a_sub_folder_keeps_its_workspace_and_type(small, store):
    await fill(store, range(8))
    tasks = await fill(store, range(10, 18), memory_type="task")
    assert tasks[-1] == "projects/atlas/tasks/_1/00/fact-17.html"
    found = ok(await store.list(Filter(workspace="atlas", memory_types="task"))).records
    assert sorted(record.path for record in found) == sorted(tasks)
    assert ok(await store.write(fact(7))).deduped
    assert [workspace.active for workspace in ok(await store.workspaces())] == [16]


@needs_peer
async def test_the_typescript_tool_reads_records_in_sub_folders(small, store):
    paths = await fill(store, range(10))
    slot = ok(await store.archive(paths.pop())).to
    peer(store, "index", "rebuild", "--no-embed")
    assert {file["path"] for file in peer(store, "list", "--workspace", "atlas")["files"]} == set(paths)
    assert peer(store, "read", slot)["archived"]


async def test_corrections_keep_the_archive_small_too(small, store, monkeypatch):
    monkeypatch.setattr(places, "_MOST_GENERATIONS", 2)
    path = ok(await store.write(fact(0, title="Status"))).path
    for number in range(1, 30):
        path = ok(await store.correct(path, fact(number, title="Status", workspace=None))).path
    assert re.fullmatch(r"projects/atlas/_1/\d\d/status(-\d)?\.html", path)
    assert len({path.split("/")[1] for path in files(store) if path.startswith("archive/2")}) == 2
    assert widest(store) <= LARGE + 1


async def test_a_restored_record_returns_to_its_path_in_a_folder_that_was_not_filled_again(small, store):
    paths = await fill(store, range(10))
    slots = [ok(await store.archive(path)).to for path in (paths[0], paths[6])]
    assert ok(await store.write(fact(10))).path == "projects/atlas/_1/01/fact-10.html"
    assert [ok(await store.restore(slot)).to for slot in slots] == [paths[0], paths[6]]


async def test_a_move_to_a_large_folder_goes_on_to_a_sub_folder_unless_the_path_is_whole(small, store):
    paths = await fill(store, range(10))
    first, second = await fill(store, (20, 21), workspace="other")
    assert ok(await store.move(first, "projects/atlas/")).to == "projects/atlas/_1/01/fact-20.html"
    assert ok(await store.move(second, "projects/atlas/mine.html")).to == "projects/atlas/mine.html"
    assert ok(await store.move(paths[6], "projects/atlas/")).to == paths[6]


async def test_tags_do_not_make_folders_without_end(small, store):
    drafts = [fact(n, workspace=None, tags=[f"tag{n}"]) for n in range(12)]
    paths = [done.path for done in ok(await store.apply(drafts)).results]
    assert (paths[0], paths[-1]) == ("resources/tag0/fact-0.html", "resources/_1/02/fact-11.html")
    later = [fact(20, workspace=None, tags=["tag0"]), fact(21, workspace=None, tags=["new"])]
    assert [ok(await store.write(draft)).path for draft in later] == [
        "resources/tag0/fact-20.html",
        "resources/_1/02/fact-21.html",
    ]


async def test_a_rename_keeps_the_layout_and_a_merge_of_workspaces_crowds_no_folder(small, store):
    paths = await fill(store, range(10), workspace="first")
    ok(await store.rename_workspace("first", "atlas"))
    assert {path.replace("first", "atlas") for path in paths} <= set(files(store))
    flat = [fact(n, workspace=None, path=f"projects/old/{n}.html") for n in range(100, 140)]
    ok(await store.apply(flat))
    for draft in flat[:20]:
        ok(await store.archive(draft.path))
    ok(await store.rename_workspace("old", "atlas", merge=True))
    assert widest(store) <= CROWDED + 1
    assert len([path for path in files(store) if "/atlas/" in path]) == 50
    assert ok(await store.doctor()).healthy


async def test_an_export_comes_back_at_its_paths_unless_they_crowd_a_folder(small, store, tmp_path):
    paths = await fill(store, range(10))
    ok(await store.apply([fact(n, workspace=None, path=f"areas/flat/{n}.html") for n in range(100, 130)]))
    ok(await store.export_files(tmp_path / "out"))
    ok(await (other := Store(tmp_path / "other")).init())
    ok(await other.import_files(tmp_path / "out"))
    after = files(other)
    assert set(paths) <= set(after) and len(after) == len(files(store))
    assert widest(other) == CROWDED + 1
    ok(await other.import_files(tmp_path / "out"))
    assert files(other) == after


async def test_two_clones_that_fill_one_sub_folder_merge_and_go_on(small, store, tmp_path):
    paths = await fill(store, range(7))
    git(tmp_path, "clone", "-q", "--bare", str(store.root), "remote")
    git(store.root, "remote", "add", "origin", str(tmp_path / "remote"))
    git(tmp_path, "clone", "-q", "remote", "clone")
    clone = Store(tmp_path / "clone")
    written = [*await fill(store, range(10, 15)), *await fill(clone, range(20, 25))]
    ok(await store.move(paths[0], "projects/other/"))
    ok(await clone.correct(paths[0], fact(30, workspace=None)))
    for side in (store, clone, store):
        ok(await side.sync())
    assert {*written, "projects/other/fact-30.html"} <= set(files(store))
    assert ok(await store.write(fact(31))).path == "projects/atlas/_1/02/fact-31.html"


async def test_values_under_keys_follow_the_rule(small, store):
    ok(
        await store.change_values(
            lambda values: [values.put(["k", str(n)], "text") for n in range(10)], "ten"
        )
    )
    held = Counter(path.rpartition("/")[0] for path in files(store) if path.startswith("areas/values/"))
    assert held == {"areas/values": LARGE, "areas/values/_1/00": FULL, "areas/values/_1/01": 1}


async def test_a_session_files_a_record_where_the_reference_would(small, store):
    await fill(store, range(10))
    ok(await start_at_tip(store.root, "run"))
    assert (
        ok(await append_requests(store.root, "run", [fact(10)])).session.ops[0].path
        == "projects/atlas/fact-10.html"
    )
