"""Each client, from `setup` to a brief, with its commands run as its own files give them."""

import json
import os
import signal
import subprocess
import sys
import time
import tomllib

import pytest
from mcp import Client, StdioServerParameters, types

from memhtml import Store
from memhtml._core.os.files import ignored_directory
from memhtml._core.os.flock import KernelLock
from memhtml.testing import temporary_store
from tests.mcp.wire import HANDSHAKE, call, connected, line, note
from tests.patience import answer_in_time
from tests.support import assert_clean, cli, git, ok

FILES = {
    "claude": (".claude.json", ".claude/settings.json"),
    "codex": (".codex/config.toml", ".codex/hooks.json"),
    "gemini": (".gemini/settings.json", ".gemini/settings.json"),
}


@pytest.mark.long
@pytest.mark.parametrize("name", FILES)
async def test_a_fact_reaches_the_next_brief_of_its_own_project_only(name, tmp_path):
    home, shop, blog = tmp_path / "Ana's home", tmp_path / "shop", tmp_path / "blog"
    root = home / "my memory"
    for project in (shop, blog):
        git(tmp_path, "init", "-q", project)
    git(shop, "remote", "add", "origin", "git@example.com:acme/shop.git")
    moved = dict.fromkeys(("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"), "")
    env = moved | {"HOME": str(home), "XDG_STATE_HOME": str(home / "state"), "MEMHTML_ROOT": str(root)}
    assert cli("setup", name, "--tools", "all", env=env).status == 0

    servers, hooks = ((home / file).read_text() for file in FILES[name])
    entry = (tomllib.loads(servers)["mcp_servers"] if name == "codex" else json.loads(servers)["mcpServers"])[
        "memhtml"
    ]
    [hook] = json.loads(hooks)["hooks"]["SessionStart"][0]["hooks"]
    assert hook["timeout"] == (30_000 if name == "gemini" else 30)
    bare = {"HOME": str(home), "PATH": os.defpath}

    def brief(project):
        request = json.dumps({"cwd": str(project), "source": "startup"})
        [(key, answer)] = json.loads(answer_in_time(hook["command"], request, env=bare, cwd=home)).items()
        assert (key, answer["hookEventName"]) == ("hookSpecificOutput", "SessionStart")
        return answer["additionalContext"]

    def started(project):
        server = StdioServerParameters(
            command=entry["command"], args=entry["args"], env=bare | entry["env"], cwd=project
        )
        hello = types.Implementation(name=f"{name}-client", version="1")
        return Client(server, client_info=hello, **({"mode": "legacy"} if name == "codex" else {}))

    async with started(shop) as client:
        fact = {"title": "Tests", "memory_type": "procedural", "body": "Tests run with pytest."}
        path = (await call(client, "memory_write", **fact))["path"]
        taste = {"title": "Style", "memory_type": "user_preference", "body": "Ana likes short tests."}
        preference = (await call(client, "memory_write", **taste))["path"]
        await call(
            client, "journal_put", name="cart", type="plan", body="Finish the cart.", refs=["doc: cart.md"]
        )
        assert (await call(client, "journal_promote", name="cart"))["path"].startswith("projects/acme-shop/")
    async with started(blog) as client:
        assert [hit["path"] for hit in (await call(client, "memory_search", query="tests"))["hits"]] == [
            preference
        ]
        everywhere = await call(client, "memory_search", query="tests", all_workspaces=True)
        assert {hit["path"] for hit in everywhere["hits"]} == {path, preference}

    here, there = brief(shop), brief(blog)
    assert "Workspace: acme/shop" in here and f"Tests run with pytest. ({path})" in here
    assert "Workspace: blog" in there and "pytest" not in there
    assert "Finish the cart." in here and "cart" not in there
    assert "Ana likes short tests." in here and "Ana likes short tests." in there
    assert ok(await Store(root).read(path)).author == f"{name}-client"
    assert f"Memhtml-Client: {name}-client\nMemhtml-Device: desk\n" in git(root, "log", "-1", "--format=%B")
    assert list((home / "state/memhtml/journal").iterdir())
    assert_clean(root)
    assert cli("doctor", env=env).data["unusedRegistrations"] == []


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


async def test_a_server_syncs_at_its_start_and_after_a_change(tmp_path):
    # Not a `temporary_store`, whose removal fails if the server's last sync is still writing there.
    root, remote = tmp_path / "store", tmp_path / "remote"
    git(tmp_path, "init", "-q", "--bare", remote)
    cli("init", "--repo", root)
    git(root, "remote", "add", "origin", remote)
    async with connected(root, "--sync") as client:
        eventually(lambda: git(remote, "for-each-ref"))
        sha = (await call(client, "memory_write", **note(1)))["commit_sha"]
        eventually(lambda: sha in git(remote, "rev-list", "main"))
        assert (await call(client, "memory_status"))["last_sync"]["worked_at"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_the_last_write_is_sent_however_the_server_is_stopped(stop, tmp_path):
    root, remote = tmp_path / "store", tmp_path / "remote"
    git(tmp_path, "init", "-q", "--bare", remote)
    cli("init", "--repo", root)
    git(root, "remote", "add", "origin", remote)
    # While another server has the turn, this one cannot have sent the write before it was stopped.
    turn = KernelLock(ignored_directory(root, "run") / "background-sync.lock")
    assert turn.try_acquire()
    command = [sys.executable, "-m", "memhtml", "serve", "mcp", "--repo", root, "--sync"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, bufsize=0, start_new_session=True) as server:
        server.stdin.write(HANDSHAKE + line("tools/call", {"name": "memory_write", "arguments": note(1)}, 1))
        server.stdout.readline()
        sha = json.loads(server.stdout.readline())["result"]["structuredContent"]["commit_sha"]
        assert git(remote, "for-each-ref") == ""
        os.killpg(server.pid, stop)
        assert server.communicate(timeout=60) == (b"", b"")
    eventually(lambda: cli("status", "--repo", root).data["lastSync"])
    assert sha in git(remote, "rev-list", "main")
    turn.release()


@pytest.mark.parametrize("damage", ["missing", "no repository", "bad config"])
async def test_a_server_starts_whatever_is_wrong_with_its_store(damage, tmp_path):
    """Codex refuses to start if a server that it waits for does not."""
    root = tmp_path / "store"
    git(tmp_path, "init", "-q", "shop")
    if damage == "no repository":
        root.write_text("a file")
    elif damage == "bad config":
        cli("init", "--repo", root)
        (root / ".git/config").write_text("[")
    async with connected(root, "--workspace", "auto", "--sync", cwd=tmp_path / "shop") as client:
        assert (await client.list_tools()).tools
        assert (await client.call_tool("memory_search", {"query": "tabs"})).is_error


async def test_an_editor_names_the_project_since_it_may_start_the_server_anywhere(tmp_path):
    git(tmp_path, "init", "-q", "shop")
    with temporary_store() as store:
        async with connected(
            store.root, "--workspace", "auto", "--project", str(tmp_path / "shop")
        ) as client:
            assert (await call(client, "memory_write", **note(1)))["path"].startswith("projects/shop/")
