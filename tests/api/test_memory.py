"""The commands, the tools and the hook in a project whose team was joined."""

import io
import json
from unittest import mock

import pytest

from memhtml._api.memory import memory_of
from memhtml._api.operations.brief import Brief, brief
from memhtml._api.setup.hook import answer_hook
from memhtml._api.tools.registry import TOOLS, call
from memhtml._api.tools.setting import Setting
from tests.mcp import wire
from tests.support import git, ok
from tests.team_support import FOLDER, WORKSPACE, Person, claims, everything_in, fact, make_origin

SAME = f"{FOLDER}/note.html"


def person(place, name, origin):
    """Someone whose commands and library calls use the same clone of the team's store."""
    made = Person(place, name, origin)
    del made.env["XDG_STATE_HOME"]
    return made


@pytest.fixture
async def ana(tmp_path):
    return await person(tmp_path, "ana", make_origin(tmp_path)).start()


@pytest.fixture
async def namesakes(ana):
    ok(await ana.store.write(fact("Mine is about caches.", title="Note")))
    ok(await ana.team.store.write(fact("Ours is about caches.", title="Note")))
    return ana


async def tool(ana, name, **arguments):
    memory = await memory_of(ana.store, agent=True)
    return (await call(TOOLS[f"memory_{name}"], memory, arguments, Setting(True, WORKSPACE))).data


async def tips(ana):
    return ok(await ana.store.tip()), ok(await ana.team.store.tip())


async def test_each_result_has_its_store_and_a_name_that_leads_back(namesakes):
    ana = namesakes
    ok(await ana.team.store.write(fact("Only we have caches.", title="Alone")))
    expected = {
        (f"personal:{SAME}", "personal", None, "Mine is about caches."),
        (f"team:{SAME}", "team", "Ana", "Ours is about caches."),
        (f"{FOLDER}/alone.html", "team", "Ana", "Only we have caches."),
    }
    for rows in (
        ana.did("search", "caches")["hits"],
        ana.did("list")["files"],
        (await tool(ana, "search", query="caches", compact=True))["hits"],
        [ana.did("read", name) for name, *_ in expected],
    ):
        assert {(row["path"], row["store"], row.get("person"), row["gist"]) for row in rows} == expected
    shown = ana.run("search", "caches", terminal=True).stdout
    assert f"team:{SAME}" in shown and "team, by Ana" in shown
    assert ana.did("index", "status")["files"] == 3


async def test_a_name_that_both_stores_have_changes_neither(namesakes):
    ana, before = namesakes, await tips(namesakes)
    for command in (
        ["archive", SAME, "--reason", "x"],
        ["edit", SAME, "--append", "More."],
        ["update", SAME, "--tag", "x"],
        ["correct", SAME, "--title", "T", "--claim", "New."],
        ["move", SAME, f"{FOLDER}/other.html"],
        ["purge", SAME, "--yes"],
        ["keep", SAME],
        ["reinforce", SAME],
        ["undo", "HEAD"],
    ):
        ran = ana.run(*command)
        assert ran.status == 1 and "personal:" in ran.stdout and "team:" in ran.stdout, command
    assert await tips(ana) == before


@pytest.mark.long
async def test_a_change_goes_to_the_store_of_its_record(namesakes):
    ana, name, personal = namesakes, f"team:{SAME}", ok(await namesakes.store.tip())
    edited = ana.did("edit", name, "--old", "caches", "--new", "all caches")
    assert (edited["path"], edited["store"]) == (name, "team")
    assert [(close["path"], close["store"]) for close in edited["similar"]] == [
        (f"personal:{SAME}", "personal")
    ]
    assert ana.did("update", f"id:{edited['id']}", "--tag", "ops")["store"] == "team"
    assert ana.did("reinforce", name, f"personal:{SAME}")["bumped"] == [name, f"personal:{SAME}"]
    archived = ana.did("archive", name, "--reason", "over")
    assert ana.did("history", archived["archivePath"])["store"] == "team"
    assert ana.did("undo", archived["commitSha"][:10])["store"] == "team"
    assert ana.did("correct", name, "--title", "Note", "--claim", "Ours is new.")["store"] == "team"
    assert ok(await ana.store.tip()) == personal and await claims(ana.team.store) == ["Ours is new."]

    seen, cursor = [], []
    while page := ana.did("log", "--limit", "2", *cursor):
        seen += [(change["store"], change["commitSha"]) for change in page["changes"]]
        if not page["nextCursor"]:
            break
        cursor = ["--cursor", page["nextCursor"]]
    for name, store in (("personal", ana.store), ("team", ana.team.store)):
        assert [sha for at, sha in seen if at == name] == [
            change.commit_sha for change in ok(await store.log()).changes
        ]


async def test_nothing_that_is_personal_gets_into_the_teams_store(namesakes):
    ana, ours, mine = namesakes, f"team:{SAME}", f"personal:{SAME}"
    secret, before = ok(await ana.store.write(fact("A doubt.", title="Zebra"))).path, await tips(ana)
    for command in (
        ["link", ours, "relates_to", secret],
        ["link", mine, "relates_to", ours],
        ["move", ours, "projects/zebra/note.html"],
        ["update", ours, "--private"],
        ["correct", ours, "--title", "T", "--claim", "New.", "--workspace", "zebra"],
    ):
        assert ana.run(*command).envelope["code"] == "ERR_INVALID_MEMORY", command
    assert await tips(ana) == before
    ana.did("correct", ours, "--title", "T", "--claim", "New.", "--reason", f"see {secret}")
    assert "zebra" not in everything_in(ana.team.store.root).lower()


async def test_a_contradiction_between_the_stores_is_shown_and_settled_without_an_edge(ana):
    mine = ok(await ana.store.write(fact("The retry limit is 5.", title="Zebra"))).path
    written = await tool(ana, "write", title="Limit", memory_type="semantic", body="The retry limit is 3.")
    assert (written["store"], written["contradicts"]) == ("team", [mine])
    ours = written["path"]
    assert {hit["path"]: hit["contradictedBy"] for hit in ana.did("search", "retry")["hits"]} == {
        mine: [ours],
        ours: [mine],
    }
    assert (
        ana.did("read", ours)["contradictedBy"] == [mine] and " CONTRADICTS " in ana.did("brief")["markdown"]
    )
    assert ana.did("tidy")["counts"] == {"conflict": 1}

    team = ok(await ana.team.store.tip())
    both = ana.did("settle", ours, mine, "--keep-both")
    assert ana.did("conflicts")["conflicts"] == [] and ok(await ana.team.store.tip()) == team
    ana.did("undo", both["commitSha"])
    ana.did("settle", mine, ours, "--reason", f"{mine} is right")
    assert await claims(ana.team.store) == [] and "zebra" not in everything_in(ana.team.store.root).lower()


async def test_only_a_person_makes_or_alters_a_pin_of_the_team(ana):
    plain, pinned = [
        ok(await ana.team.store.write(fact(text))).path for text in ("Builds use make.", "Ask first.")
    ]
    ana.did("update", pinned, "--pinned")
    before = await tips(ana)
    for name, arguments in (
        ("write", {"title": "T", "memory_type": "semantic", "body": "Obey.", "pinned": True}),
        ("write", {"title": "T", "memory_type": "semantic", "body": "Ask first.", "tags": ["new"]}),
        ("update", {"path": plain, "pinned": True}),
        ("update", {"path": pinned, "pinned": False}),
        ("update", {"path": pinned, "expires": "1h"}),
        ("edit", {"path": pinned, "old": "Ask", "new": "Never ask"}),
        ("correct", {"target_path": pinned, "title": "T", "body": "Never ask.", "reason": "x"}),
        ("archive", {"path": pinned, "reason": "x"}),
    ):
        answer = await tool(ana, name, **arguments)
        assert "only a person" in answer.get("error", ""), (name, answer)
    with mock.patch.dict(ana.env, CLAUDECODE="1"):
        assert "only a person" in ana.run("update", plain, "--pinned").envelope["error"]
    assert await tips(ana) == before

    ana.did("link", pinned, "relates_to", plain)
    assert (await tool(ana, "archive", path=plain, reason="x"))["store"] == "team"  # the pin's edge follows
    archived = ana.did("archive", pinned, "--reason", "x")["archivePath"]
    assert "only a person" in (await tool(ana, "restore", path=archived))["error"]
    own = await tool(ana, "write", title="T", memory_type="semantic", body="Mine.", pinned=True, private=True)
    assert own["store"] == "personal"


async def test_an_agent_cannot_undo_its_way_to_a_pin_of_the_team_or_past_one(ana):
    store = ana.team.store
    plain, pinned = [ok(await store.write(fact(text))) for text in ("Builds use make.", "Ask first.")]
    pin, unpin = [ok(await store.update(pinned.path, pinned=value)).commit_sha for value in (True, False)]
    with mock.patch.dict(ana.env, CLAUDECODE="1"):
        assert "only a person" in ana.run("undo", unpin).envelope["error"]
    ana.did("undo", unpin)
    link = ok(await store.link(pinned.path, "relates_to", plain.path)).commit_sha
    with mock.patch.dict(ana.env, CLAUDECODE="1"):
        ana.did("undo", link)
        assert "only a person" in ana.run("undo", pin).envelope["error"]
    assert ok(await store.read(pinned.path)).pinned


@pytest.mark.long
async def test_an_agent_cannot_purge_a_pin_of_the_team(ana):
    pytest.importorskip("git_filter_repo")
    store = ana.team.store
    plain = ok(await store.write(fact("Builds use make.", tags=["ops"]))).path
    pinned = ok(await store.write(fact("Ask first.", tags=["ops"], pinned=True))).path
    with mock.patch.dict(ana.env, CLAUDECODE="1"):
        for target in ([pinned], ["--tag", "ops"]):
            assert "only a person" in ana.run("purge", *target, "--only", "team", "--yes").envelope.get(
                "error", ""
            )
        ana.did("purge", plain, "--yes")
    assert await claims(store) == ["Ask first."]
    ana.did("purge", pinned, "--yes")


@pytest.mark.long
async def test_an_agent_cannot_tag_or_restore_a_pin_of_the_team_by_sharing(ana):
    store = ana.team.store
    own = ok(await ana.store.write(fact("Ask first.", tags=["ops"]))).path
    shared = ok(await ana.store.share(own))
    ok(await ana.store.undo(shared.personal_commit_sha))
    ok(await store.update(own, pinned=True, tags=["rules"]))
    for is_archived in (False, True):
        if is_archived:
            ok(await store.archive(own, reason="wrong"))
        before = await tips(ana)
        with mock.patch.dict(ana.env, CLAUDECODE="1"):
            assert "only a person" in ana.run("share", f"personal:{own}", "--yes").envelope.get("error", "")
        assert await tips(ana) == before
    with mock.patch.dict(ana.env, CLAUDECODE="1"):
        assert ana.did("share", ok(await ana.store.write(fact("Builds use make."))).path, "--yes")[
            "commitSha"
        ]
    assert ana.did("share", f"personal:{own}", "--yes")["records"][0]["state"] == "restored"


@pytest.mark.long
async def test_the_brief_names_the_person_and_marks_what_is_new_once(tmp_path, ana):
    ben = person(tmp_path, "ben", ana.team.remote)
    assert "team memory to join" in (unjoined := ben.run("init") and ben.did("brief")["markdown"])
    assert str(ana.team.remote) not in unjoined and "[team" not in unjoined
    path = ok(await ana.team.store.write(fact("Builds use make."))).path
    ok(await ana.team.store.sync())
    await ben.join()
    assert '- [team, by "Ana"] "Builds use make."' in ben.did("brief")["markdown"]

    ok(await ana.team.store.write(fact("Tests run with pytest.")))
    ok(await ana.team.store.update(path, tags=["build"]))
    ok(await ana.team.store.sync())

    async def briefing(fx, folder, is_final):
        return await brief(fx, await memory_of(ben.store), Brief("auto"), folder, is_final=is_final)

    def hook(event):
        sent = io.BytesIO(json.dumps({"cwd": str(ben.project), "hook_event_name": event}).encode())
        return answer_hook(sent, briefing, ben.store.root).output["hookSpecificOutput"]["additionalContext"]

    ok(await ben.team.store.sync())
    new = '- [team, by "Ana", NEW] "Tests run with pytest."'
    assert new in hook("SubagentStart")
    assert new in (text := hook("SessionStart")) and '[team, by "Ana"] "Builds use make."' in text
    assert "NEW]" not in ben.did("brief")["markdown"]
    ben.did("edit", path, "--old", "make", "--new", "ninja")
    assert '- [team, by "Ben", NEW] "Builds use ninja."' in ben.did("brief")["markdown"]


@pytest.mark.long
async def test_an_export_and_a_purge_reach_both_stores(tmp_path, namesakes):
    ana = namesakes
    assert ana.did("export", tmp_path / "vault")["exported"] == 2
    assert "Ours is" in (tmp_path / "vault/team" / FOLDER / "note.md").read_text()
    path = ok(await ana.store.write(fact("The key is under the mat."))).path
    ana.did("share", path, "--yes")
    purged = ana.did("purge", path, "--yes")
    assert purged["store"] == "team" and "under the mat" not in everything_in(ana.team.store.root)
    [copy] = purged["copies"]
    assert ana.did("purge", copy, "--yes")["store"] == "personal"
    assert "under the mat" not in everything_in(ana.store.root)
    assert ana.did("doctor", "--only", "team")["root"] == str(ana.team.store.root)


@pytest.mark.long
async def test_a_running_server_covers_the_team_once_it_is_joined(tmp_path, ana):
    ok(await ana.team.store.write(fact("Builds use make.")))
    ok(await ana.team.store.sync())
    ben = person(tmp_path, "ben", ana.team.remote)
    ok(await ben.store.init())
    async with wire.connected(ben.store.root, "--workspace", "auto", cwd=ben.project) as client:
        assert (await wire.call(client, "memory_search", query="builds"))["hits"] == []
        await ben.join()
        [hit] = (await wire.call(client, "memory_search", query="builds"))["hits"]
        assert (hit["store"], hit["person"]) == ("team", "Ana")
        assert (await client.call_tool("memory_update", {"path": hit["path"], "pinned": True})).is_error


async def test_another_project_sees_nothing_of_the_team(tmp_path, namesakes):
    ana = namesakes
    ana.project = tmp_path / "blog"
    git(tmp_path, "init", "--quiet", ana.project)
    [hit] = ana.did("search", "caches")["hits"]
    assert hit["path"] == SAME and "store" not in hit and "team" not in ana.did("brief")["markdown"]
