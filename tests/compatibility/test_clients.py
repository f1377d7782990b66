"""The commands that an earlier `memhtml setup` registered still run, and setup still knows them for its own."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from tests.compatibility.archives import each
from tests.support import cli

FILES = {
    "claude": (".claude.json", ".claude/settings.json"),
    "codex": (".codex/config.toml", ".codex/hooks.json"),
    "gemini": (".gemini/settings.json", ".gemini/settings.json"),
}
pytestmark = [each("clients"), pytest.mark.parametrize("client", FILES)]


@pytest.fixture
def files(stored, client, tmp_path, monkeypatch):
    """The files that hold the client's server and its hook."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "MEMHTML_ROOT"):
        monkeypatch.delenv(name)
    return [Path("home", name) for name in FILES[client]]


@pytest.mark.long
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
    brief = subprocess.run(
        hook["command"], shell=True, input="{}", capture_output=True, text=True, check=True
    )
    assert "The user prefers tabs." in brief.stdout


async def test_setup_replaces_and_removes_what_it_registered(stored, files, client):
    assert await stored.losses() == []
    checked = cli("doctor", "--repo", "store")
    assert checked.status == 0 and checked.data["unusedRegistrations"] == []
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
