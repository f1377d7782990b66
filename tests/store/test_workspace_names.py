"""A workspace's name reaches that workspace and no other."""

import json

import pytest

from memhtml import Store
from memhtml._api.tools.registry import TOOLS, call
from memhtml._api.tools.setting import Setting
from memhtml.durable import StateStore
from memhtml.failures import InvalidMemory
from memhtml.record import Edge, render_record
from memhtml.session import append_requests
from memhtml.store import Filter
from tests.store.facts import commit_by_hand, commits, fact, html_of, write
from tests.support import cli, failed, git, ok


async def seen_by(store, name):
    """The paths that a listing, a search and the brief agree on."""
    listed = {record.path for record in ok(await store.list(workspace=name)).records}
    assert listed == {hit.path for hit in ok(await store.search("tea", workspace=name)).hits}
    assert listed == set(ok(await store.brief(workspace=name)).paths)
    return listed


@pytest.mark.parametrize(("owner", "reader"), [("c", "C++"), ("ann-x-org", "ann@x.org")])
async def test_a_name_never_reads_the_workspace_that_is_its_slug(store, owner, reader):
    old = f"projects/{owner}/old.html"  # releases 1.0 and 1.1 both wrote such a file
    commit_by_hand(store, {old: html_of("Old", "Old tea is bitter.")})
    mine = await write(store, "Tea", "I like tea.", workspace=reader)
    assert await seen_by(store, reader) == {mine} and await seen_by(store, owner) == {old}
    assert len(ok(await store.log(workspace=reader)).changes) == 1
    ok(await store.rename_workspace(owner, reader, merge=True))
    assert len(await seen_by(store, reader)) == 2


async def test_a_purge_of_a_workspace_spares_what_may_be_anothers(store):
    old = "projects/untitled/old.html"
    commit_by_hand(store, {old: html_of("Old", "Old tea is bitter.")})
    await write(store, "Tea", "I like tea.", workspace="склад")
    ok(await store.purge(Filter(workspace="склад")))
    assert [record.path for record in ok(await store.list()).records] == [old]


async def test_the_folder_of_release_1_0_is_read_only_for_what_it_can_have_written(store):
    owner, reader = "untitled", "склад"
    old = f"projects/{owner}/old.html"
    commit_by_hand(store, {old: html_of("Old", "Old tea is bitter.")})
    theirs = await write(store, "Tea", "I like tea.", workspace=owner)
    mine = ok(await store.write(fact("Tea", "I like tea.", workspace=reader), similar=True))
    assert not mine.deduped and theirs not in [close.path for close in mine.similar]
    logged = {
        event.path for change in ok(await store.log(workspace=reader)).changes for event in change.events
    }
    assert logged == await seen_by(store, reader) == {old, mine.path}
    assert ok(await store.update(old, importance=2)).id
    assert await seen_by(store, reader) == {old, mine.path} and await seen_by(store, owner) == {old, theirs}
    assert await seen_by(store.confined_to(reader), reader) == {mine.path}
    correction = {"target_path": old, "title": "Old", "body": "Old tea is sweet.", "reason": "tasted"}
    corrected = await call(TOOLS["memory_correct"], store, correction, Setting(True, reader))
    assert await seen_by(store, reader) == {corrected.data["path"], mine.path}


@pytest.mark.parametrize(
    "place",
    [
        {"workspace": ""},
        {"workspace": " \t"},
        {"workspace": "shop", "path": "projects/bank/x.html"},
        {"workspace": "shop", "path": "areas/x.html"},
        {"workspace": "C++", "path": "projects/c/x.html"},
    ],
)
async def test_a_draft_that_would_not_land_in_its_workspace_is_refused(store, place):
    path, draft = await write(store, "Old", "It is old.", workspace="shop"), fact(**place)
    for change in (
        store.write(draft),
        store.correct(path, draft),
        append_requests(store.root, "a", [draft], start=True),
    ):
        assert isinstance(refusal := failed(await change), InvalidMemory) and "workspace" in str(refusal)
    ok(await store.write(fact(workspace="SHOP", path="projects/shop/deep/x.html")))


async def test_a_queued_memory_with_a_blank_workspace_is_noticed_when_it_is_queued(tmp_path):
    async with ok(await StateStore.open(tmp_path / "state.db")) as state:
        refusal = failed(await state.commit(lambda tx: tx.remember(fact(workspace=""), check=True)))
    assert "is blank" in str(refusal)


async def test_every_command_and_tool_refuses_an_empty_workspace(store, tmp_path):
    (note := tmp_path / "note.md").write_text("It is a note.")
    before, new = commits(store), ("--title", "T", "--type", "semantic", "--claim", "It is so.")
    commands = [
        ["list"],
        ["search", "x"],
        ["log"],
        ["conflicts"],
        ["brief"],
        ["write", *new],
        ["import", note],
    ]
    for command in (*commands, ["export", tmp_path / "out"]):
        assert "is blank" in cli(*command, "--workspace", "", "--repo", store.root).stdout, command
    line = {"op": "write", "title": "T", "type": "semantic", "body": "It is so.", "workspace": ""}
    assert "is blank" in cli("apply", "--repo", store.root, stdin=json.dumps(line)).stdout
    tools = {"memory_list": {}, "memory_brief": {}, "memory_search": {"query": "x"}}
    tools["memory_write"] = {"title": "T", "memory_type": "semantic", "body": "It is so."}
    for name, arguments in tools.items():
        for setting in (Setting(), Setting(True, "shop")):
            assert (
                "is blank"
                in (await call(TOOLS[name], store, arguments | {"workspace": ""}, setting)).data["error"]
            )
    assert "is blank" in str(failed(await store.import_files(note, workspace=" ")))
    with pytest.raises(TypeError, match="not blank"):
        await Store(store.root).log(workspace="")
    assert commits(store) == before


@pytest.mark.parametrize(
    "arguments", [{}, {"workspace": "auto"}, {"workspace": "bank"}, {"all_workspaces": True}]
)
async def test_a_servers_list_covers_what_its_search_does(store, arguments):
    for name in ("shop", "bank", None):
        await write(store, "Tea", f"Tea is drunk in {name}.", workspace=name)
    listed = await call(TOOLS["memory_list"], store, arguments, Setting(True, "shop"))
    found = await call(TOOLS["memory_search"], store, arguments | {"query": "tea"}, Setting(True, "shop"))
    paths = [file["path"] for file in listed.data["files"]]
    assert paths == sorted(hit["path"] for hit in found.data["hits"])
    assert len(paths) == (3 if "all_workspaces" in arguments else 2)


async def test_auto_is_the_project_in_every_command(store, tmp_path, monkeypatch):
    git(tmp_path, "init", "-q", "project")
    git(tmp_path / "project", "config", "memhtml.workspace", "shop")
    monkeypatch.chdir(tmp_path / "project")
    other = await write(store, "Other", "Tea is elsewhere.", workspace="auto")
    (note := tmp_path / "note.md").write_text("Tea is imported.")
    auto, line = (
        ("--workspace", "auto", "--repo", store.root),
        {"op": "write", "title": "T", "type": "semantic"},
    )
    cli("write", "--title", "T", "--type", "semantic", "--claim", "Tea is written.", *auto)
    cli("import", note, *auto)
    cli("journal", "put", "tea", "--type", "plan", "--ref", "command: brew", "--body", "Tea is planned.")
    cli("journal", "promote", "tea", *auto)
    cli("apply", *auto[2:], stdin=json.dumps(line | {"body": "Tea is applied.", "workspace": "auto"}))
    cli("session", "start", "--id", "a", *auto[2:])
    put = json.dumps(line | {"body": "Tea is put.", "workspace": "auto"})
    cli("session", "put", "--id", "a", *auto[2:], stdin=put)
    cli("session", "commit", "--id", "a", "-m", "tea", *auto[2:])
    assert len(await seen_by(store, "shop")) == cli("export", tmp_path / "out", *auto).data["exported"] == 5
    for command in (["list"], ["search", "tea"], ["log"], ["brief"]):
        shown = cli(*command, *auto).stdout
        assert "projects/shop/" in shown and other not in shown, command


async def test_auto_with_no_project_means_the_records_that_have_none(store, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    mine = await write(store, "Tea", "Tea is drunk at home.")
    for price in (3, 5):
        await write(store, "Tea", f"The price of tea is {price}.", workspace="shop")
    assert ok(await store.conflicts())
    auto = ("--workspace", "auto", "--repo", store.root)
    for command in (["list"], ["search", "tea"], ["brief"]):
        shown = cli(*command, *auto).stdout
        assert mine in shown and "projects/shop" not in shown, command
    assert cli("conflicts", *auto).data["conflicts"] == []
    assert cli("export", tmp_path / "out", *auto).data["exported"] == 1
    assert "in no project" in cli("log", *auto).envelope["error"]
    for everywhere, expected in ((False, 1), (True, 3)):
        asked = {"query": "tea", "all_workspaces": everywhere}
        assert len((await call(TOOLS["memory_search"], store, asked, Setting(True))).data["hits"]) == expected


async def test_what_shows_that_release_1_1_wrote_it_stays_in_its_own_workspace(store):
    marks = {
        "old": {},
        "promoted": {"author": "memhtml journal promote"},
        "corrected": {"author": "cli", "links": [Edge("supersedes", "/projects/untitled/old.html")]},
        "typed": {"author": "cli"},
        "agents": {"author": "claude-code"},
        "imported": {"article_data": [("import-digest", "a.b")]},
    }
    drafts = {name: fact(name, f"Tea is {name}.", **fields) for name, fields in marks.items()}
    commit_by_hand(
        store,
        {f"projects/untitled/{name}.html": ok(render_record(draft)).html for name, draft in drafts.items()},
    )
    assert await seen_by(store, "склад") == {f"projects/untitled/{name}.html" for name in list(marks)[:3]}
    assert len(await seen_by(store, "untitled")) == len(marks)
