"""Bare stores, tokens and teams that an earlier release set up go on working, and keep their limits."""

import subprocess
from pathlib import Path

import pytest

from memhtml import Store
from tests.compatibility.archives import MEMBERS, TEAM_REMOTE, each
from tests.compatibility.reading_2 import held, member
from tests.compatibility.test_stores import active, assert_healthy, meet
from tests.compatibility.writing import write_fact
from tests.mcp.http.serving import Client, serving
from tests.support import git, ok


@each("bare")
async def test_a_bare_store_is_repaired_and_keeps_a_purged_record_out(stored):
    store, laptop = Store("store"), Store("laptop")
    assert await stored.losses() == [] and stored.answers["changes"]["purged"]
    await write_fact(store, "Later", "This came later.")
    assert not Path("store/refs/heads/main.lock").exists()

    git(".", "clone", "laptop", "stale")
    git("stale", "pull", "--no-rebase", "--no-edit", "--strategy=ours", "../store", "main")
    pushed = subprocess.run(
        ["git", "-C", "stale", "push", "../store", "main"], capture_output=True, text=True
    )
    assert pushed.returncode and "purged" in pushed.stderr

    ok(await laptop.adopt())
    ok(await laptop.sync())
    titles = sorted(record.title for record in (await active(laptop)).values())
    assert titles == ["After", "Later", "Note", "Pushed"]
    assert "hunter2" not in git("store", "log", "--all", "--patch")
    assert_healthy(store, laptop)


@pytest.mark.long
@each("served")
async def test_tokens_allow_what_they_allowed(stored):
    assert await stored.losses() == []
    fact = {"title": "Later", "memory_type": "semantic", "body": "This came later."}
    with serving("store") as server:
        async with Client(server.url, held()["всё"]) as client:
            await client.call("memory_write", **fact)
        async with Client(server.url, held()["reader"]) as client:
            found = await client.call("memory_search", query="plan", all_workspaces=True)
            assert [hit["path"] for hit in found["hits"]] == ["projects/shop/plan.html"]
            assert (await client.attempt("memory_write", fact))["code"] == "ERR_STORE_CONFINED"
        async with Client(server.url, held()["revoked"]) as client:
            assert (await client.ask()).status == 401
    assert ok(await Store("store").log(limit=1)).changes[0].author == "всё"


@each("team")
async def test_members_are_still_joined_and_a_newcomer_can_join(stored, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "home/.gitconfig"))
    assert await stored.losses() == [] and stored.answers["ben"]["status"]["unsent"] == 1
    clones = [ok(await member(name).team()).store for name in MEMBERS]
    await write_fact(clones[0], "Later", "This came later.", workspace="acme/shop")

    git(".", "clone", TEAM_REMOTE, "cy-shop")
    clones.append(ok(await member("cy").join_team(ok(await member("cy").team()))).team.store)
    await meet(*clones, clones[1])
    titles = sorted(record.title for record in (await active(clones[-1])).values())
    assert titles == ["Branch", "Later", "Tests", "Unsent"]
    checked = ok(await Store(clones[-1].root, project="cy-shop").check(all=True)).records
    assert [(record.title, record.state) for record in checked] == [("Branch", "holds")]
    assert "distrust" not in git("host/acme/shop.git", "log", "--all", "--patch")
    assert_healthy(*clones)


@each("proposing")
async def test_proposals_still_wait_for_a_person(stored, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "home/.gitconfig"))
    assert await stored.losses() == []
    for name in MEMBERS:
        answers = stored.answers[name]
        assert answers["terms"]["write"] == "propose" and answers["status"]["proposed"] == 1
    clones = [ok(await member(name).team()).store for name in MEMBERS]
    ok(await member("ben").share())
    await meet(*clones, clones[0])
    assert sorted(record.title for record in (await active(clones[0])).values()) == ["Review", "Tests"]
    assert [ok(await member(name).team_status()).proposed for name in MEMBERS] == [1, 0]
    assert_healthy(*clones)
