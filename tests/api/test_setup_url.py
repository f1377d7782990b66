"""`setup --url` registers a server that runs elsewhere, and names a variable for its token."""

import json

import pytest

from memhtml._api.tokens import new_secret
from tests.api.test_setup import THEIRS, contents, home, save, settings_in  # noqa: F401
from tests.support import cli

URL = "https://memory.example.com/mcp?tools=daily&page_size=30000&workspace=shop"


def bearer(reference):
    return {"url": URL, "headers": {"Authorization": f"Bearer {reference}"}}


ENTRIES = {
    "claude": (".claude.json", "mcpServers", {"type": "http", "alwaysLoad": True} | bearer("${KEY}")),
    "codex": (".codex/config.toml", "mcp_servers", {"url": URL, "bearer_token_env_var": "KEY"}),
    "gemini": (".gemini/settings.json", "mcpServers", {"type": "http"} | bearer("${KEY}")),
    "opencode": (".config/opencode/opencode.jsonc", "mcp", {"type": "remote"} | bearer("{env:KEY}")),
    "cursor": (".cursor/mcp.json", "mcpServers", bearer("${env:KEY}")),
    "vscode": (".config/Code/User/mcp.json", "servers", {"type": "http"} | bearer("${env:KEY}")),
}


@pytest.mark.parametrize("client", ENTRIES)
def test_a_url_replaces_the_local_server_and_its_hook_and_can_be_taken_back(home, client):  # noqa: F811
    for name, text in THEIRS.items():
        save(home / name, text.replace(",],},", "]}").replace('"ask",', '"ask"').replace("},\n}", "}\n}"))
    before, (file, key, expected) = contents(home), ENTRIES[client]
    remote = (
        "setup",
        client,
        "--url",
        "https://memory.example.com?workspace=shop",
        "--token-variable",
        "KEY",
    )

    def entry():
        found = settings_in(home / file)[key]["memhtml"]
        return {name: value for name, value in found.items() if name != "tools"}

    assert "KEY" in cli(*remote).data["steps"][0] and not (home / "memhtml").exists()
    assert entry() == expected and cli(*remote).data["changes"] == []
    assert URL in cli("setup", client).data["steps"][0]
    assert "command" in entry() and entry().keys().isdisjoint(("url", "headers", "bearer_token_env_var"))
    cli(*remote)
    assert entry() == expected
    assert not any(b"--hook" in text or b"journal_" in text for text in contents(home).values() if text)
    cli("setup", client, "--remove")
    assert contents(home) == before


@pytest.mark.parametrize(
    "flags",
    [
        ["--url", "http://memory.example.com/mcp"],
        ["--url", "memory.example.com"],
        ["--url", "https://memory.example.com:port"],
        ["--url", ""],
        ["--url", "https://me:SECRET@memory.example.com"],
        ["--url", "https://memory.example.com/mcp?token=SECRET"],
        ["--url", URL, "--token-variable", "SECRET"],
        ["--url", URL, "--token-variable", "$KEY"],
        ["--url", "https://memory.example.com/mcp?workspace=auto"],
        ["--url", "https://memory.example.com/mcp?worksapce=shop"],
        ["--url", f"{URL}&workspace=mall"],
        ["--url", URL, "--sync"],
        ["--token-variable", "KEY"],
    ],
)
def test_what_would_expose_a_token_or_cannot_work_is_refused(home, flags):  # noqa: F811
    secret = new_secret()
    refused = cli("setup", "claude", *(flag.replace("SECRET", secret) for flag in flags))
    assert refused.status == 2 and secret not in refused.stdout and contents(home) == {}


def test_print_gives_the_entry_for_any_other_client():
    entry = json.loads(cli("setup", "print", "--url", "http://127.0.0.1:8351/mcp", "--tools", "all").stdout)
    assert entry["mcpServers"]["memhtml"] == {
        "type": "http",
        "url": "http://127.0.0.1:8351/mcp?tools=all&page_size=30000",
        "headers": {"Authorization": "Bearer ${MEMHTML_TOKEN}"},
    }
