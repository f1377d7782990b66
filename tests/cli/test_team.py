"""A team's memory from the command line, the tools and the hook. Each person has a home of their own."""

import contextlib
import json
import os
import shlex
import time
from pathlib import Path
from unittest import mock

import anyio
import pytest

from memhtml import Store
from memhtml._api import syncing as detaching
from memhtml._api.background import TeamSync
from memhtml._api.memory import memory_of
from memhtml._api.tools.registry import TOOLS, call
from memhtml._api.tools.setting import Setting
from tests.mcp.wire import connected
from tests.support import git, ok
from tests.team_support import (
    FOLDER,
    WORKSPACE,
    Person,
    everything_in,
    fact,
    make_origin,
    offline,
    refuse_pushes,
)


@pytest.fixture
def origin(tmp_path):
    return make_origin(tmp_path)


def started(place, origin, *options):
    ana = Person(place, "ana", origin)
    ana.did("team", "init", "--yes", *options)
    ana.publish()
    return ana


def write(person, claim, *options, kind="semantic", **how):
    return person.did("write", "--title", claim, "--type", kind, "--claim", claim, *options, **how)


async def as_agent(person, tool, **arguments):
    with mock.patch.dict(os.environ, person.env), contextlib.chdir(person.project):
        memory = await memory_of(person.store, agent=True)
        return (await call(TOOLS[tool], memory, arguments, Setting(scoped=True, workspace=WORKSPACE))).data


def op(text, **fields):
    return {"title": text, "memory_type": "semantic", "body": text, **fields}


async def test_three_people_share_their_facts_and_nothing_else(tmp_path, origin):
    ana = started(tmp_path, origin)
    ben, cy = (Person(tmp_path, name, origin) for name in ("ben", "cy"))
    for person in (ben, cy):
        person.did("team", "join", "--yes")

    shared = await as_agent(ana, "memory_write", **op("The retry limit is 3.", cites=["app.py"]))
    kept = [
        await as_agent(ana, "memory_write", **op("Zebra tabs please.", memory_type="user_preference")),
        await as_agent(ana, "memory_write", **op("The retry limit is 99.", title="Zebra", private=True)),
        await as_agent(ana, "memory_write", **op("The retry limit is 99.", title="Again")),
        await as_agent(ana, "memory_write", **op("We launch in May.", workspace="zebra-corp")),
        await as_agent(ana, "memory_write", **op(f"See {FOLDER}/zebra.html for more.", title="More")),
        write(ben, "Zebra has a place of its own.", "--path", "areas/zebra.html"),
        write(ben, "Zebra short answers.", "--workspace", "auto", kind="user_preference"),
    ]
    assert (shared["store"], {done["store"] for done in kept}) == ("team", {"personal"})
    assert kept[1]["contradicts"] == [shared["path"]]
    batch = await as_agent(
        cy, "memory_write_batch", ops=[op("Zebra doubts.", private=True), op("Ship it.", memory_type="task")]
    )
    assert [(row["index"], row["store"]) for row in batch["results"]] == [(0, "personal"), (1, "team")]
    await as_agent(
        ana, "journal_put", name="zebra", type="decision", body="Zebra it is.", refs=["doc: zebra.md"]
    )
    ana.did("journal", "promote", "zebra")
    for path in (kept[1]["path"], shared["path"]):
        ana.did("read", path)
        ana.did("reinforce", path, "--signal", "positive")
    assert ana.run("link", shared["path"], "relates_to", kept[1]["path"]).status == 1
    reason = f"as {kept[1]['path']} and id:{kept[0]['id']} say"
    ana.did("edit", shared["path"], "--append", "It is set in the app.", "--reason", reason)
    for person in (ana, cy):
        assert list(person.did("sync")["stores"]) == ["team"]

    for person in (ben, cy):
        brief = person.run("brief", "--hook", stdin=json.dumps({"cwd": str(person.project)})).stdout
        assert "The retry limit is 3." in brief and "Ship it." in brief and "is 99" not in brief
        person.did("sync")
    published = everything_in(origin).lower()
    assert "as (a personal record) and (a personal record) say" in published and "accesscount" in published
    secrets = [
        "zebra",
        "is 99",
        "launch",
        *(done[key] for done in kept for key in ("id", "content_hash") if key in done),
    ]
    assert not [secret for secret in secrets if secret in published]
    assert not [person.name for person in (ana, ben, cy) if str(person.home).lower() in published]


def test_nothing_happens_until_a_person_agrees(tmp_path, origin):
    ana = Person(tmp_path, "ana", origin)
    asked = ana.run("team", "init")
    assert (asked.status, asked.envelope["code"]) == (1, "ERR_NOT_CONFIRMED")
    assert f"Everyone who can read {origin}" in asked.data["readers"]
    for answer, status in (("n\n", 1), ("y\n", 0)):
        assert not (ana.project / ".memhtml.toml").exists()
        with mock.patch("memhtml._cli._commands.teams._can_ask", return_value=True):
            ran = ana.run("team", "init", stdin=answer, terminal=True)
        assert ran.status == status and "Everyone who can read" in ran.stdout
    ana.publish()

    ben = Person(tmp_path, "ben", origin)
    ben.did("init")
    with offline(origin):
        assert ben.run("team", "join").envelope["code"] == "ERR_NOT_CONFIRMED"
        assert "store" not in write(ben, "Tests run with pytest.", "--workspace", "auto")
        assert ben.run("sync").envelope["code"] == "ERR_NO_TEAM"
        assert ben.run("share", "--workspace", "--yes").envelope["code"] == "ERR_NO_TEAM"
    assert "You have not joined" in ben.run("team", "status", terminal=True).stdout
    assert not (ben.home / "state" / "memhtml" / "teams").exists()


async def test_proposed_facts_stay_personal_until_they_are_shared(tmp_path, origin):
    ana = started(tmp_path, origin, "--propose")
    done = await as_agent(ana, "memory_write", **op("The retry limit is 3."))
    assert (done["store"], ana.did("team", "status")["proposed"]) == ("personal", 1)

    shown = ana.run("share", "--workspace", terminal=True).stdout
    assert "Would share" in shown and "The retry limit is 3." in shown
    assert ana.run("share").status == ana.run("share", done["path"], "--workspace").status == 2
    assert "retry" not in everything_in(origin).replace("RETRY", "")
    with mock.patch("memhtml._cli._commands.teams._can_ask", return_value=True):
        assert ana.run("share", "--workspace", stdin="y\n", terminal=True).status == 0
    assert "The retry limit is 3." in everything_in(origin)
    assert ana.did("read", f"id:{done['id']}")["store"] == "team"

    fix = {"title": "Limit", "body": "The retry limit is 5.", "reason": "It rose."}
    for refused in (
        await as_agent(ana, "memory_correct", target_path=done["path"], **fix),
        await as_agent(ana, "memory_edit", path=done["path"], append="Or so."),
    ):
        assert "only a person can change" in refused["error"]
    assert ana.did("edit", done["path"], "--append", "Or so.")["store"] == "team"


@pytest.mark.long
async def test_a_batch_that_one_store_refuses_lands_in_neither(tmp_path, origin):
    ana = started(tmp_path, origin)
    ops = [op("I doubt it.", private=True), op("Tests run with pytest."), op("Broken.", cites=["none.py"])]

    refused = await as_agent(ana, "memory_write_batch", ops=ops)
    assert [bool(row["code"]) for row in refused["results"]] == [False, False, True]
    assert ana.did("list")["files"] == []
    done = await as_agent(ana, "memory_write_batch", ops=ops, continue_on_error=True)
    assert [(row["ok"], row["store"]) for row in done["results"]] == [
        (True, "personal"),
        (True, "team"),
        (False, "team"),
    ]
    assert done["commit_sha"] == done["commits"]["team"] != done["commits"]["personal"]


@pytest.mark.long
def test_sync_serves_both_stores_whichever_fails(tmp_path, origin):
    ana = started(tmp_path, origin)
    git(tmp_path, "init", "--quiet", "--bare", "mine.git")
    git(ana.store.root, "remote", "add", "origin", tmp_path / "mine.git")
    write(ana, "I like tabs.", kind="user_preference")
    write(ana, "Tests run with pytest.", "--workspace", "auto")

    with offline(origin):
        ran = ana.run("sync")
    assert (ran.status, ran.data["stores"]["team"]) == (1, None) and "the team's store" in ran.envelope[
        "error"
    ]
    assert "I like tabs." in everything_in(tmp_path / "mine.git")

    hook = refuse_pushes(origin)
    assert [len(ana.did("sync")["warnings"]) for _ in range(2)] == [1, 0]
    assert ana.did("team", "status")["unsent"] == 1
    hook.unlink()
    with offline(tmp_path / "mine.git"):
        assert ana.run("sync").status == 1
    assert "Tests run with pytest." in everything_in(origin)
    assert "pytest" not in everything_in(tmp_path / "mine.git")


@pytest.mark.long
def test_the_file_fixes_the_workspace_whatever_the_person_calls_it(tmp_path, origin):
    started(tmp_path, origin)
    ben = Person(tmp_path, "ben", origin)
    git(ben.project, "config", "memhtml.workspace", "mine")
    ben.did("team", "join", "--yes")

    done = write(ben, "Tests run with pytest.", "--workspace", "auto")
    assert (done["store"], done["path"]) == ("team", f"{FOLDER}/tests-run-with-pytest.html")
    assert len(ben.did("list", "--workspace", "auto")["files"]) == 1
    ben.did("team", "leave")
    assert write(ben, "Builds use make.", "--workspace", "auto")["path"].startswith("projects/mine/")


@pytest.mark.long
async def test_a_server_syncs_the_teams_store_from_the_join_until_the_leave(tmp_path, origin):
    ana = Person(tmp_path, "ana", origin)
    ok(await ana.store.init())
    syncing = TeamSync(Store(ana.store.root, project=ana.project), delay=0)
    with anyio.fail_after(60):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(syncing.run)
            await ana.start()
            await syncing.follow()
            sha = ok(await ana.team.store.write(fact("Tests run with pytest."))).commit_sha
            syncing.note_change()
            while sha not in git(origin, "rev-list", "--all"):
                await anyio.sleep(0.05)
            tasks.cancel_scope.cancel()

    for text, leaves in (("The retry limit is 3.", False), ("Builds use make.", True)):
        syncing.expect_change()
        if leaves:
            ok(await ana.store.leave_team())
        ok(await ana.team.store.write(fact(text)))
        syncing.note_change()
        await syncing.finish(60)
        assert (text in everything_in(origin)) is not leaves
    assert ok(await ana.store.status()).last_sync is None


@pytest.mark.long
async def test_no_tool_waits_for_a_remote_that_never_answers(tmp_path, origin):
    ana = started(tmp_path, origin)
    asked = tmp_path / "asked"
    git(
        ana.did("team", "status")["root"],
        "config",
        "remote.origin.uploadpack",
        f"touch {asked}; sleep 600; :",
    )
    with anyio.fail_after(60), mock.patch.dict(os.environ, ana.env):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(TeamSync(ana.store).run)
            while not asked.exists():
                await anyio.sleep(0.02)
            assert (await as_agent(ana, "memory_write", **op("The retry limit is 3.")))["store"] == "team"
            assert len((await as_agent(ana, "memory_search", query="retry limit"))["hits"]) == 1
            assert "The retry limit is 3." in (await as_agent(ana, "memory_brief"))["markdown"]
            tasks.cancel_scope.cancel()


@pytest.mark.long
def test_a_shared_record_is_purged_for_everyone(tmp_path, origin):
    ana = started(tmp_path, origin, "--propose")
    path = write(ana, "The vault is in the cellar.", "--workspace", "auto")["path"]
    ana.did("share", path, "--yes")
    ben = Person(tmp_path, "ben", origin)
    clone = ben.did("team", "join", "--yes")["root"]

    purged = ana.did("purge", path, "--yes", "--push")
    [copy] = git(ana.store.root, "ls-files", "archive/*.html").split()
    assert purged["copies"] == [f"personal:{copy}"]
    ana.did("purge", copy, "--yes")
    assert "`memhtml sync --only team --adopt`" in ben.run("sync").envelope["suggestions"][0]
    assert "`memhtml sync --only team --adopt`" in ben.did("brief")["markdown"]
    ben.did("sync", "--adopt")

    assert "cellar" not in everything_in(ana.store.root) + everything_in(clone)
    assert "cellar" not in git(origin, "log", "--all", "--patch")


def test_what_a_command_writes_in_the_project_reaches_the_team_by_itself(tmp_path, origin):
    ana = started(tmp_path, origin)
    with mock.patch.object(detaching, "detached_sync", return_value=None) as syncs:
        doubt = write(ana, "Zebra doubts.", "--private", sends=True)
        taste = write(ana, "Zebra tabs.", kind="user_preference", sends=True)
        ana.did("list", sends=True)
    assert not syncs.called
    assert [(done["store"], done["path"].startswith(FOLDER)) for done in (doubt, taste)] == [
        ("personal", True),
        ("personal", False),
    ]

    line = json.dumps({"op": "write", "title": "Ship", "type": "task", "body": "Ship it."})
    assert [row["store"] for row in ana.did("apply", stdin=line)["results"]] == ["team"]
    assert write(ana, "Tests run with pytest.", sends=True)["store"] == "team"
    deadline = time.monotonic() + 60
    while ana.did("team", "status")["unsent"]:
        assert time.monotonic() < deadline
        time.sleep(0.3)
    published = everything_in(origin)
    assert "Tests run with pytest." in published and "Ship it." in published and "Zebra" not in published


def test_a_burst_of_commands_shares_one_sync_unless_that_never_started(tmp_path):
    with mock.patch.object(detaching, "detached_sync", return_value=None) as syncs:
        for _ in range(3):
            detaching.sync_soon(tmp_path)
        assert syncs.call_count == 1
        os.utime(tmp_path / ".memhtml/run/sync-soon", (0, 0))
        detaching.sync_soon(tmp_path)
        assert syncs.call_count == 2


def test_no_change_to_a_team_record_names_a_personal_one(tmp_path, origin):
    ana = started(tmp_path, origin)
    mine, ours = write(ana, "Zebra doubts.", "--private"), write(ana, "The retry limit is 3.")["path"]
    for name in (mine["path"], f"id:{mine['id']}", f"personal:{ours}"):
        for command, *options in (
            ("correct", "--title", "Limit", "--claim", f"It is 5, as {name} says."),
            ("edit", "--append", f"See {name}."),
            ("edit", "--old", "3", "--new", f"4, by {name}"),
            ("update", "--alias", name),
        ):
            assert "of a personal record" in ana.run(command, ours, *options).envelope["error"]
        assert write(ana, f"See {name} too.")["store"] == "personal"
    assert ana.did("edit", ours, "--append", f"See {ours}.")["store"] == "team"
    assert ana.did("edit", mine["path"], "--append", f"See {mine['path']}.")["store"] == "personal"


@pytest.mark.long
def test_a_rename_says_what_the_project_no_longer_finds(tmp_path, origin):
    ana = started(tmp_path, origin)
    write(ana, "Zebra doubts.", "--private")
    write(ana, "Tests run with pytest.")
    [warning] = ana.did("workspace", "rename", WORKSPACE, "zebra")["warnings"]
    assert "only your personal records moved" in warning

    file = ana.project / ".memhtml.toml"
    file.write_text(file.read_text().replace(f'"{WORKSPACE}"', '"acme/store"'))
    [warning] = ana.did("team", "join", "--yes")["warnings"]
    ana.did(*shlex.split(warning.split("`")[1])[1:])
    assert "Tests run with pytest." in ana.did("brief")["markdown"]
    assert ana.did("team", "join", "--yes")["warnings"] == []
    assert "Tests run with pytest." in everything_in(origin) and "zebra" not in everything_in(origin).lower()


@pytest.mark.long
async def test_an_agent_is_told_that_the_team_reads_what_it_writes(tmp_path, origin):
    ana = started(tmp_path, origin)
    for folder, is_told in ((ana.project, True), (tmp_path / "first", False)):
        async with connected(ana.store.root, cwd=folder, mode="legacy") as client:
            assert ("Set private on" in client.instructions) is is_told


def test_the_team_never_gets_the_name_of_a_branch_that_was_not_pushed(tmp_path, origin):
    ana = started(tmp_path, origin)
    git(ana.project, "switch", "-qc", "layoffs")
    (ana.project / "plan.py").write_text("limit = 3\n")
    write(ana, "The limit is 3.", "--cite", "plan.py:1")
    ana.did("share", write(ana, "The plan has a limit.", "--cite", "plan.py", "--private")["path"], "--yes")
    ana.did("sync")
    stored = git(origin, "log", "--patch", "memhtml")
    assert stored.count(" ahead ") == 2 and "layoffs" not in stored
    checked = ana.did("check", "--all")["records"]
    assert [record["cites"][0]["branch"] for record in checked] == ["layoffs"] * 2


def test_status_and_doctor_cover_both_stores(tmp_path, origin):
    ana = started(tmp_path, origin)
    write(ana, "Tests run with pytest.", kind="procedural")
    write(ana, "I distrust the cache.", "--private")
    status = ana.did("status")
    counts = {name: store["countsByType"] for name, store in status["stores"].items()}
    assert counts == {"personal": {"semantic": 1}, "team": {"procedural": 1}}
    assert status["root"] == status["stores"]["personal"]["root"] != status["stores"]["team"]["root"]
    assert "team store" in ana.run("status", terminal=True).stdout

    clone = Path(status["stores"]["team"]["root"])
    (clone / "areas/inbox/torn.html").write_text("<html>")
    git(clone, "add", "-A")
    git(clone, "commit", "-qm", "By hand")
    ran = ana.run("doctor")
    assert (ran.status, ran.data["healthy"], ran.data["stores"]["personal"]["healthy"]) == (1, False, True)
    assert ran.data["stores"]["team"]["unparseable"] == ["areas/inbox/torn.html"]
    assert "areas/inbox/torn.html" in ana.run("doctor", terminal=True).stdout.partition("team store")[2]
    assert ana.did("doctor", "--only", "personal")["healthy"]


def test_a_purge_by_filter_says_that_the_other_store_has_such_records_too(tmp_path, origin):
    ana = started(tmp_path, origin)
    ana.did("archive", write(ana, "Bob lives here.", "--tag", "bob")["path"], "--reason", "He moved")
    write(ana, "Bob is slow.", "--tag", "bob", "--private")

    def others(*flags):
        return [line for line in ana.did("purge", *flags)["warnings"] if "--only" in line]

    assert ["--only team" in line for line in others("--tag", "bob")] == [True]
    assert ["--only personal" in line for line in others("--tag", "bob", "--only", "team")] == [True]
    assert others("--tag", "eve") == []
