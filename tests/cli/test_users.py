"""The commands on a root with a store for each user, and those that follow a store's changes."""

import json
import re
import subprocess
import sys
from urllib.parse import urlencode

import pytest

from memhtml.store import Stores
from tests.mcp.wire import call, connected, note
from tests.store.users.kit import everything_under, files_under
from tests.support import cli, ok
from tests.web.serving import serving
from tests.web.sites import Site
from tests.web.visitors import ask, visit

ANN = "Ann Lee/ü@example.com"


def problem(ran):
    return ran.status, ran.envelope["code"]


def write(title, *flags):
    return cli("write", "--title", title, "--type", "semantic", "--claim", f"It is {title}.", *flags)


@pytest.fixture
def users(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMHTML_ROOT", str(tmp_path / "users"))
    assert write("zanzibar", "--user", ANN).status == write("home", "--user", "bob").status == 0
    return tmp_path / "users"


def test_support_staff_can_list_look_export_and_forget(users, tmp_path):
    assert cli("users").data["users"] == [ANN, "bob"]
    assert [hit["title"] for hit in cli("--user", ANN, "search", "zanzibar home").data["hits"]] == [
        "zanzibar"
    ]
    for look in (["list"], ["log"], ["brief"], ["read", "areas/inbox/zanzibar.html"]):
        shown = cli(*look, "--user", ANN, terminal=True).stdout
        assert "zanzibar" in shown and "It is home" not in shown
    for check in (["status"], ["doctor"], ["index", "status"], ["tidy"], ["workspace", "list"]):
        assert cli(*check, "--user", ANN).status == 0
    assert cli("export", tmp_path / "out", "--user", ANN).data["exported"] == 1

    assert cli("forget", "--user", ANN).data == {"existed": True, "dryRun": True, "records": 1}
    assert b"zanzibar" in everything_under(users)
    assert "Erased" in cli("forget", "--user", ANN, "--yes", terminal=True).stdout
    assert cli("users").data["users"] == ["bob"] and b"zanzibar" not in everything_under(users)

    before = files_under(users)
    assert (
        cli("search", "zanzibar", "--user", ANN).data["hits"]
        == cli("list", "--user", ANN).data["files"]
        == []
    )
    (ops := tmp_path / "ops").write_text('{"op":"write","title":"A","type":"semantic","body":"It is a."}')
    for step in (["status"], ["start"], ["put", "--file", ops], ["commit", "--message", "A"]):
        assert problem(cli("session", *step, "--id", "one", "--user", ANN)) == (1, "ERR_USER_NOT_FOUND")
    assert not cli("forget", "--user", ANN).data["existed"] and files_under(users) == before


def test_the_pages_of_a_user_end_with_that_user_and_bring_nothing_back(users):
    with serving(users, "--user", ANN) as url:
        site = Site(None, url)
        for route in ("/", "/activity", "/conflicts", "/tidy", "/sync", "/tasks"):
            assert visit(site, route).status == 200, route
        record = visit(site, "/record", path="areas/inbox/zanzibar.html")
        archive = record.follow("Archive").form("Archive")
        cli("forget", "--user", ANN, "--yes")
        answers = [ask(site, "/"), ask(site, "/?q=zanzibar+is"), ask(site, archive[0], urlencode(archive[1]))]
        assert cli("users").data["users"] == ["bob"] and b"zanzibar" not in everything_under(users)
        write("again", "--user", ANN)
        for answer in (*answers, ask(site, "/")):
            assert re.search("has been forgotten|no longer in the store", answer.text)
            assert "It is " not in answer.text


async def test_a_tool_server_does_not_bring_a_user_back(users):
    async with connected(users, "--user", ANN) as client:
        await call(client, "memory_write", **note(1))
        assert (await call(client, "memory_search", query="zanzibar"))["hits"]
        ok(await Stores(users).forget(ANN))
        before = files_under(users)
        assert (await client.call_tool("memory_write", note(2))).is_error
        assert (await client.call_tool("memory_search", {"query": "zanzibar"})).is_error
    assert files_under(users) == before


def test_a_root_needs_a_user_and_a_plain_store_takes_none(users, tmp_path):
    for command in (["list"], ["search", "tea"], ["init"]):
        assert problem(cli(*command)) == (2, "ERR_USER_REQUIRED")
    assert problem(cli("setup", "codex", "--dry-run", "--user", "cy")) == (2, "ERR_INVALID_FLAG")
    assert problem(cli("forget", "--yes")) == (2, "ERR_MISSING_ARGUMENT")
    assert problem(cli("list", "--user", "")) == (2, "ERR_INVALID_FLAG")
    cli("init", "--repo", tmp_path / "plain")
    for command in (["list"], ["search", "tea"], ["forget", "--yes"]):
        assert problem(cli(*command, "--repo", tmp_path / "plain", "--user", ANN)) == (2, "ERR_INVALID_FLAG")
    for command in (["users"], ["forget", "--yes", "--user", ANN]):
        assert problem(cli(*command, "--repo", tmp_path / "typo")) == (1, "ERR_NO_STORE")
    assert not (tmp_path / "typo").exists()


def test_changes_come_by_pages_or_as_they_happen_and_a_list_can_be_newest_first(users):
    def titles(page):
        return [event["title"] for change in page["changes"] for event in change["events"]]

    write("later", "--user", "bob")
    first = cli("changes", "--limit", 1, "--user", "bob").data
    assert (titles(first), first["hasMore"]) == (["home"], True)
    assert "It is later" in cli("changes", "--after", first["cursor"], "--user", "bob", terminal=True).stdout
    assert problem(cli("changes", "--after", "yesterday", "--user", "bob")) == (2, "ERR_INVALID_FLAG")
    assert [file["title"] for file in cli("list", "--order", "newest", "--user", "bob").data["files"]] == [
        "later",
        "home",
    ]

    command = [sys.executable, "-m", "memhtml", "changes", "--watch", "--user", "bob"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watching:
        try:
            assert titles(json.loads(watching.stdout.readline())["data"]) == []
            write("last", "--user", "bob")
            assert titles(json.loads(watching.stdout.readline())["data"]) == ["last"]
            cli("forget", "--user", "bob", "--yes")
            assert json.loads(watching.stdout.readline())["code"] == "ERR_REVISION_NOT_FOUND"
            assert watching.wait(60) == 1
        finally:
            watching.kill()


@pytest.mark.parametrize(
    "words", ["conversations", "entries", "states", "history app.todos", "deliveries", "copy other.db"]
)
def test_the_durable_commands_refuse_a_user_since_they_would_show_everyone(tmp_path, words):
    name, *rest = words.split()
    ran = cli("durable", name, tmp_path / "agent.db", *rest, "--user", ANN)
    assert problem(ran) == (2, "ERR_INVALID_FLAG") and "all users" in ran.envelope["error"]
