"""The commands that an earlier `memhtml setup` registered still run, and setup still knows them for its own."""

import json
import os
import sys
import tomllib
from pathlib import Path

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from tests.compatibility.archives import each
from tests.compatibility.reading_2 import EDITORS
from tests.patience import answer_in_time
from tests.support import cli

FILES = {
    "claude": (".claude.json", ".claude/settings.json"),
    "codex": (".codex/config.toml", ".codex/hooks.json"),
    "gemini": (".gemini/settings.json", ".gemini/settings.json"),
}


@pytest.fixture
def home(stored, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "MEMHTML_ROOT", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    return Path("home")


@pytest.fixture
def files(home, client):
    """The files that hold the client's server and its hook."""
    return [home / name for name in (FILES | EDITORS)[client]]


@pytest.mark.long
@each("clients")
@pytest.mark.parametrize("client", FILES)
async def test_the_registered_server_and_hook_run(files, client):
    servers, hooks = (file.read_text() for file in files)
    found = tomllib.loads(servers)["mcp_servers"] if client == "codex" else json.loads(servers)["mcpServers"]
    entry = found["memhtml"]
    server = StdioServerParameters(
        command=entry["command"], args=entry["args"], env=os.environ | entry["env"]
    )
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        result = await session.call_tool("memory_search", {"query": "tabs"})
    assert "The user prefers tabs." in result.content[0].text

    [hook] = json.loads(hooks)["hooks"]["SessionStart"][0]["hooks"]
    assert "The user prefers tabs." in answer_in_time(hook["command"], "{}")


@each("clients")
@pytest.mark.parametrize("client", FILES)
async def test_setup_replaces_and_removes_what_it_registered(stored, files, client):
    assert await stored.losses() == []
    checked = cli("doctor", "--repo", "store")
    # Release 1.1 did not note a client's first use, so nothing can be said of its registrations.
    unused = {found["client"] for found in checked.data["unusedRegistrations"]}
    assert checked.status == 0 and unused == (set() if stored.release == "1.1" else FILES.keys())
    assert cli("setup", client).status == 0
    servers, hooks = (file.read_text() for file in files)
    assert str(Path("store").absolute()) in servers and '"daily"' in servers
    # Claude Code has it for its subagents too.
    assert (
        hooks.count("brief --hook") == hooks.count(f"--client {client}") == (2 if client == "claude" else 1)
    )

    assert cli("setup", client, "--remove").status == 0
    assert not any(file.exists() and "memhtml" in file.read_text() for file in files)
    assert Path("home/.codex/config.toml").read_text().startswith('# Mine.\nmodel = "large"\n')


@each("editors")
@pytest.mark.parametrize("client", EDITORS)
async def test_setup_keeps_the_choices_for_an_editor_and_removes_what_it_registered(stored, files, client):
    if (client, sys.platform) == ("vscode", "darwin"):
        pytest.skip("the fixture has VS Code's settings where Linux keeps them")
    assert await stored.losses() == []
    assert cli("setup", client).status == 0
    servers, hooks = (file.read_text() for file in files)
    assert str(Path("store").absolute()) in servers and '"daily"' not in servers
    assert hooks.count("--hook") == 1

    assert cli("setup", client, "--remove").status == 0
    assert not any(file.exists() and "memhtml" in file.read_text() for file in files)
    assert json.loads(Path("home/.cursor/mcp.json").read_text())["mcpServers"]["mine"] == {"command": "mine"}


@each("editors")
def test_setup_removes_a_server_at_a_url_with_the_files_that_it_made(home):
    assert "https://memory.example.com/mcp" in (home / ".claude.json").read_text()
    assert cli("setup", "claude", "--remove").status == 0
    assert not list(home.glob(".claude*"))
