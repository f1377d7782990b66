import json
import re
import shutil
import sys
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml._api.setup import client_files, jsonc
from tests.support import cli, git

THEIRS = {
    ".claude.json": '{\n    "account": "é",\n    "mcpServers": {\n        "other": {"command": "x"}\n    }\n}',
    ".claude/settings.json": '{\n  "hooks": {\n    "SessionStart": [\n'
    '      {"hooks": [{"command": "date"}]}\n    ]\n  }\n}\n',
    ".codex/config.toml": '# mine\nmodel = "m"  # why\n\n[mcp_servers.other]\ncommand = "x"\n\n[tui]\na = 1\n',
    ".codex/hooks.json": '{\n\t"hooks": {\n\t\t"Stop": []\n\t}\n}\n',
    ".gemini/settings.json": '// mine\n{\n  "url": "http://x/*y*/", /* a } */\n  "theme": "dark" // why\n}\n',
    ".config/opencode/opencode.jsonc": '{\n  "mcp": {},\n  "permission": {\n    "bash": "ask", // mine\n  },\n}\n',
    ".cursor/mcp.json": '{\n  "mcpServers": {}\n}\n',
    ".cursor/hooks.json": '{\n  "version": 1,\n  "hooks": {\n    "sessionStart": []\n  }\n}\n',
    ".config/Code/User/mcp.json": '{\n\t"servers": {\n\t\t"other": {"args": ["x",],},\n\t},\n\t"inputs": []\n}',
}
CLIENTS = ("claude", "codex", "gemini", "opencode", "cursor", "vscode")


@pytest.fixture
def home(tmp_path, tmp_path_factory, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "MEMHTML_ROOT", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setattr(sys, "platform", "linux")  # VS Code's folder is elsewhere on a Mac
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def save(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode() if isinstance(text, str) else text)


def contents(home):
    """The clients' files, and their folders as ``None``."""
    found = (path for top in home.glob(".*") for path in (top, *top.rglob("*")))
    return {str(path.relative_to(home)): path.read_bytes() if path.is_file() else None for path in found}


def settings_in(file):
    return tomllib.loads(file.read_text()) if file.suffix == ".toml" else jsonc.load(file.read_text())


@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["lf", "bom-crlf"]
)
def test_setup_changes_once_and_removal_gives_back_each_byte(home, saved):
    for name, text in THEIRS.items():
        save(home / name, saved(text))
    before = contents(home)
    planned = cli("setup", "claude", "--dry-run").data["changes"]
    assert contents(home) == before and not (home / "memhtml").exists()
    done = [cli("setup", client).data for client in CLIENTS]
    assert done[0]["changes"] == planned
    assert [change["what"] for change in planned] == ["store", "server", "hook", "permission"]
    assert "/hooks" in done[1]["steps"][0]
    after = contents(home)
    assert all(after[name] != before[name] for name in THEIRS)
    assert json.loads(after[".claude/settings.json"])["hooks"]["SessionStart"][0]["hooks"] == [
        {"command": "date"}
    ]
    assert [cli("setup", client).data["changes"] for client in CLIENTS] == [[]] * 6
    assert contents(home) == after
    assert [len(cli("setup", client, "--remove").data["changes"]) for client in CLIENTS] == [3, 3, 3, 3, 2, 2]
    assert contents(home) == before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".claude/settings.json", '{\n  "permissions": {\n    "allow": ["Bash(ls)"]\n  }\n}\n'),
        (".claude/settings.json", '{"permissions":{"allow":[]},"hooks":{}}'),
        *((".codex/config.toml", f'[mcp_servers.other]\ncommand = "x"{end}') for end in ("", "\n", "\n\n\n")),
    ],
)
def test_removal_gives_back_short_lines_and_the_end_of_a_file(home, name, text):
    save(home / name, text)
    client = name[1:].partition("/")[0]
    cli("setup", client)
    assert "memory_correct" in str(settings_in(home / name))
    cli("setup", client, "--remove")
    assert (home / name).read_text() == text


@pytest.mark.parametrize(
    "text",
    [
        '[mcp_servers.memhtml]\ncommand = "memhtml"\ntool_timeout_sec = 5\n[mcp_servers.memhtml.env]\nA = "b"\n',
        'mcp_servers = { memhtml = { command = "memhtml", tool_timeout_sec = 5, env = { A = "b" } } }\n',
        '[mcp_servers.x]\n[y]\n[mcp_servers.memhtml]\ntool_timeout_sec = 5\nenv.A = "b"\n',
    ],
)
def test_an_entry_made_by_hand_is_updated_and_keeps_what_the_user_added(home, text):
    file = home / ".codex/config.toml"
    save(file, f"{text}\n# about the next table\n[tui]\na = 1\n")
    assert "remote add origin" in cli("setup", "codex", "--sync").data["steps"][-1]
    entry = tomllib.loads(file.read_text())["mcp_servers"]["memhtml"]
    assert (entry["tool_timeout_sec"], entry["env"]["A"], entry["env_vars"]) == (5, "b", ["SSH_AUTH_SOCK"])
    assert (
        " ".join(entry["args"][4:])
        == "--workspace auto --page-size 30000 --tools daily --client codex --sync"
    )
    assert entry["required"] and entry["tools"]["memory_correct"] == {"approval_mode": "approve"}
    cli("setup", "codex", "--remove")
    assert "memhtml" not in file.read_text() and file.read_text().count("# about the next table\n") == 1


@pytest.mark.parametrize(
    ("client", "name", "text"),
    [
        ("claude", ".claude/settings.json", '{"a": 1,}'),
        ("claude", ".claude.json", "[]"),
        ("claude", ".claude.json", "{}".encode("utf-16")),
        ("codex", ".codex/config.toml", "a = "),
        ("gemini", ".gemini/settings.json", '{"hooks": {"SessionStart": {}}}'),
    ],
)
def test_a_file_that_cannot_be_understood_is_named_and_nothing_changes(home, client, name, text):
    save(home / name, text)
    before = (home / name).read_bytes()
    ran = cli("setup", client)
    assert ran.status == 1 and ran.envelope["error"].startswith(f"{home / name} cannot be understood")
    assert [file.read_bytes() for file in home.rglob("*") if file.is_file()] == [before]


def test_a_link_permissions_and_a_chosen_setting_stay(home):
    save(home / "dotfiles/claude.json", "")
    (home / "dotfiles/claude.json").chmod(0o640)
    (home / ".claude.json").symlink_to("dotfiles/claude.json")
    cli("init")
    git(home / "memhtml", "config", "memhtml.secrets", "warn")
    assert "Set up the server in" in cli("setup", "Claude", terminal=True).stdout
    assert (home / ".claude.json").is_symlink() and (home / ".claude.json").stat().st_mode & 0o777 == 0o640
    assert git(home / "memhtml", "config", "memhtml.secrets") == "warn"
    entry = json.loads((home / "dotfiles/claude.json").read_text())["mcpServers"]["memhtml"]
    generic = {"type": "stdio", "command": entry["command"], "args": entry["args"][:-2], "env": entry["env"]}
    assert cli("setup", "print").envelope == {"mcpServers": {"memhtml": generic}}


def test_doctor_names_a_registered_path_that_is_gone_and_setup_mends_it(home):
    cli("setup", "gemini", "--repo", home / "old place")
    assert cli("doctor", "--repo", home / "old place").data["staleRegistrations"] == []
    (home / "old place").rename(home / "memhtml")
    file = home / ".gemini/settings.json"
    stale = {"client": "gemini", "file": str(file), "missing": str(home / "old place")}
    assert cli("doctor").data["staleRegistrations"] == [stale]
    assert "memhtml setup gemini" in cli("doctor", terminal=True).stdout
    cli("setup", "gemini")
    assert cli("doctor").data["staleRegistrations"] == [] and file.read_text().count("brief --hook") == 1


_VALUES = st.recursive(st.text('a/*"\\,}', max_size=4) | st.integers(), st.lists, max_leaves=3)


@settings(max_examples=60)
@given(
    st.dictionaries(st.sampled_from("abc"), _VALUES),
    st.sampled_from("abc"),
    st.sampled_from(["", " // ,}\n", "/*,*/"]),
    st.sampled_from(["", ","]),
)
def test_an_edit_changes_one_value_and_keeps_the_comments(data, key, gap, trailing):
    members = ",".join(f"{gap}{json.dumps(name)}:{json.dumps(value)}{gap}" for name, value in data.items())
    text = f"{{{members}{trailing if data else ''}{gap}}}"
    added = jsonc.put(text, [key], [1])
    assert jsonc.load(added, trailing_commas=bool(trailing)) == data | {key: [1]}
    removed = jsonc.remove(added, [key])
    others = {name: value for name, value in data.items() if name != key}
    assert jsonc.load(removed, trailing_commas=bool(trailing)) == others
    assert not gap or removed.count(gap.strip()) == text.count(gap.strip())


def test_servers_written_as_dotted_keys_keep_the_settings_after_them(home):
    text = 'mcp_servers.docs.command = "npx"\nmcp_servers.docs.args = ["x"]\nmodel = "m"\n'
    save(file := home / ".codex/config.toml", text)
    cli("setup", "codex")
    after = tomllib.loads(file.read_text())
    assert after["mcp_servers"].pop("memhtml")["command"] and after == tomllib.loads(text)
    cli("setup", "codex", "--remove")
    assert tomllib.loads(file.read_text()) == after


def test_the_registered_store_is_kept_unless_another_is_named(home):
    mine = cli("setup", "claude", "--repo", home / "mine").data["root"]
    assert cli("setup", "claude", "--sync").data["root"] == mine and not (home / "memhtml").exists()
    assert mine in " ".join(cli("setup", "claude", "--repo", home / "other").data["steps"])


@pytest.mark.parametrize("flags", [[], ["--remove"]], ids=str)
def test_a_hook_that_also_runs_the_users_commands_stays(home, flags):
    text = json.dumps({"hooks": {"SessionStart": [{"hooks": [{"command": "date; memhtml brief --hook"}]}]}})
    save(file := home / ".codex/hooks.json", text)
    assert cli("setup", "codex", *flags).status == 0 and file.read_text() == text


def test_making_a_store_of_an_existing_repository_is_shown(home):
    git(home, "init", "-q", "code")
    assert (
        "commit" in cli("setup", "claude", "--repo", home / "code", "--dry-run").data["changes"][0]["value"]
    )


def test_a_plain_setup_finds_the_installed_clients_and_removal_leaves_no_file(home, monkeypatch):
    (programs := home / "bin").mkdir()
    (programs / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(programs))
    assert "no client was found" in cli("setup").envelope["error"] and not (home / "memhtml").exists()
    (home / ".cursor").mkdir()
    (home / ".config").mkdir()
    for program in ("gemini", "opencode", "code"):
        (programs / program).symlink_to(sys.executable)
    assert cli("setup").data["clients"] == ["gemini", "opencode", "cursor", "vscode"]
    [hook] = (hooks := settings_in(home / ".cursor/hooks.json"))["hooks"]["sessionStart"]
    assert hooks["version"] == 1 and hook["command"].endswith("--client cursor")
    entry = settings_in(home / ".config/Code/User/mcp.json")["servers"]["memhtml"]
    assert entry["type"] == "stdio" and entry["args"][-2:] == ["--project", "${workspaceFolder}"]
    cli("setup", "claude", "--repo", home / "other")
    assert "different stores" in cli("setup").envelope["error"]
    cli("setup", "--remove")
    assert contents(home) == {".cursor": None, ".config": None}


@pytest.mark.parametrize(
    ("client", "name"),
    [
        ("claude", ".claude/settings.json"),
        ("codex", ".codex/config.toml"),
        ("gemini", ".gemini/policies/memhtml.toml"),
        ("opencode", ".config/opencode/opencode.json"),
    ],
)
def test_only_what_can_be_undone_is_allowed_and_nothing_with_ask(home, client, name):
    def allowed():
        text = json.dumps(settings_in(home / name)) if (home / name).exists() else ""
        return set(re.findall(r"(?:memory|journal)_[a-z_]+", text))

    said = cli("setup", client, terminal=True).stdout
    assert "Allowed tools to run unasked" in said and "Still to do" in said
    daily = allowed()
    assert "memory_correct" in daily and ("memory_search" in daily or client == "codex")
    assert not re.search("trust", str(contents(home)), re.IGNORECASE)
    cli("setup", client, "--tools", "all")
    assert daily < allowed() and allowed().isdisjoint({"memory_sync", "journal_put", "journal_delete"})
    cli("setup", client, "--tools", "daily")
    assert allowed() == daily
    cli("setup", client, "--ask")
    assert allowed() == set()
    cli("setup", client, "--no-ask")
    assert allowed() == daily


@pytest.mark.parametrize("client", CLIENTS)
def test_a_plain_second_setup_keeps_the_choices_of_the_first(home, client):
    cli("setup", client, "--sync", "--ask", "--tools", "all")
    chosen = contents(home)
    assert cli("setup", client).data["changes"] == [] and contents(home) == chosen
    cli("setup", client, "--no-sync")
    assert "--sync" in str(chosen) and "--sync" not in str(contents(home))


def test_what_the_user_set_for_a_tool_stays_through_setup_and_removal(home):
    mine = {"permissions": {"allow": ["mcp__memhtml__memory_search"]}, "autoMemoryEnabled": True}
    save(claude := home / ".claude/settings.json", json.dumps(mine))
    cli("setup", "claude", "--disable-own-memory")
    assert "still allows memory_search," in cli("setup", "claude", "--remove").data["notes"][0]
    assert settings_in(claude) == mine

    save(
        codex := home / ".codex/config.toml",
        '[mcp_servers.memhtml.tools.memory_archive]\napproval_mode = "prompt"\n',
    )
    cli("setup", "codex")
    entry = settings_in(codex)["mcp_servers"]["memhtml"]
    assert entry["command"] and entry["tools"]["memory_correct"] == {"approval_mode": "approve"}
    cli("setup", "codex", "--ask")
    assert settings_in(codex)["mcp_servers"]["memhtml"]["tools"] == {
        "memory_archive": {"approval_mode": "prompt"}
    }

    save(opencode := home / ".config/opencode/opencode.json", '{"permission": {"memhtml_*": "ask"}}')
    save(plugin := home / ".config/opencode/plugins/memhtml.js", "// mine")
    assert "is your own" in cli("setup", "opencode").data["notes"][0]
    assert settings_in(opencode)["permission"] == {"memhtml_*": "ask"}
    cli("setup", "opencode", "--remove")
    assert plugin.read_text() == "// mine"


@pytest.mark.parametrize("client", ["codex", "opencode", "cursor"])
def test_doctor_says_that_a_hook_has_never_run_until_it_has_and_again_once_it_changes(home, client):
    def unused():
        return [(found["client"], found["part"]) for found in cli("doctor").data["unusedRegistrations"]]

    cli("setup", client)
    assert unused() == [(client, "server"), (client, "hook")]
    assert "has never run the hook" in cli("doctor", terminal=True).stdout
    cli("brief", "--hook", "--client", client, stdin="{}")
    assert cli("setup", client).data["steps"] == [] and unused() == [(client, "server")]
    cli("setup", client, "--sync")
    assert (client, "hook") in unused()


def test_a_clients_own_memory_is_imported_and_turned_off_only_when_asked(home):
    def records():
        return sorted(path.parent.name for path in (home / "memhtml").glob("*/*/*.html"))

    shop, blog = home / "my shop", home / "blog"
    for project in (shop, blog):
        git(home, "init", "-q", project)
    save(home / ".claude.json", json.dumps({"projects": {str(shop): {}}}))
    folder = re.sub("[^a-zA-Z0-9]", "-", str(shop))
    save(home / ".claude/projects" / folder / "memory/MEMORY.md", "- The shop deploys on Mondays.\n")
    save(home / ".claude/projects/-gone/memory/MEMORY.md", "- The gone project used tabs.\n")
    save(home / ".gemini/GEMINI.md", "## Gemini Added Memories\n- Ana likes short answers.\n")
    save(home / ".gemini/tmp/blog/.project_root", str(blog))
    save(home / ".gemini/tmp/blog/memory/MEMORY.md", "- The blog is built with Hugo.\n")
    settings = home / ".claude/settings.json"

    claude, gemini = (" ".join(cli("setup", client).data["notes"]) for client in ("claude", "gemini"))
    assert "--import-own-memory" in claude and "--disable-own-memory" in claude
    assert "--import-own-memory" in gemini and "--disable-own-memory" not in gemini
    assert cli("setup", "gemini", "--disable-own-memory").status == 2
    assert cli("setup", "claude", "--import-own-memory", "--disable-own-memory", "--dry-run").data["changes"]
    assert records() == [] and "autoMemoryEnabled" not in settings_in(settings)

    assert "-gone/memory is not known" in cli("setup", "claude", "--import-own-memory").data["steps"][-1]
    cli("setup", "gemini", "--import-own-memory")
    assert records() == ["blog", "inbox", "my-shop"] and "autoMemoryEnabled" not in settings_in(settings)
    assert cli("setup", "gemini", "--import-own-memory").data["changes"] == []

    cli("setup", "claude", "--disable-own-memory")
    assert "remember this" not in " ".join(cli("setup", "claude").data["notes"])
    assert settings_in(settings)["autoMemoryEnabled"] is False


def test_what_a_running_client_saves_during_setup_is_kept(home, monkeypatch):
    file, write_receipt = home / ".claude.json", client_files.write_receipt
    save(file, "{}")

    def saving(path, receipt):
        monkeypatch.setattr(client_files, "write_receipt", write_receipt)
        write_receipt(path, receipt)
        save(file, '{"account": "new"}')

    monkeypatch.setattr(client_files, "write_receipt", saving)
    assert "has just changed" in cli("setup", "claude").envelope["error"]
    assert settings_in(file) == {"account": "new"}
    assert cli("setup", "claude").status == 0 and settings_in(file).keys() == {"account", "mcpServers"}
