import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml._api.setup import jsonc
from tests.support import cli, git

THEIRS = {
    ".claude.json": '{\n    "account": "é",\n    "mcpServers": {\n        "other": {"command": "x"}\n    }\n}',
    ".claude/settings.json": '{\n  "hooks": {\n    "SessionStart": [\n'
    '      {"hooks": [{"command": "date"}]}\n    ]\n  }\n}\n',
    ".codex/config.toml": '# mine\nmodel = "m"  # why\n\n[mcp_servers.other]\ncommand = "x"\n\n[tui]\na = 1\n',
    ".codex/hooks.json": '{\n\t"hooks": {\n\t\t"Stop": []\n\t}\n}\n',
    ".gemini/settings.json": '// mine\n{\n  "url": "http://x/*y*/", /* a } */\n  "theme": "dark" // why\n}\n',
}
CLIENTS = ("claude", "codex", "gemini")


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "MEMHTML_ROOT"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def save(file, text):
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(text.encode() if isinstance(text, str) else text)


def contents(home):
    return {name: (home / name).read_bytes() for name in THEIRS}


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
    assert [it["what"] for it in planned] == ["store", "server", "hook"]
    assert "/hooks" in done[1]["steps"][0]
    after = contents(home)
    assert all(after[name] != before[name] for name in THEIRS)
    assert json.loads(after[".claude/settings.json"])["hooks"]["SessionStart"][0]["hooks"] == [
        {"command": "date"}
    ]
    assert [cli("setup", client).data["changes"] for client in CLIENTS] == [[]] * 3
    assert contents(home) == after
    assert [len(cli("setup", client, "--remove").data["changes"]) for client in CLIENTS] == [2] * 3
    assert contents(home) == before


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
    assert entry["args"][-5:] == ["--workspace", "auto", "--page-size", "30000", "--sync"]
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
    assert cli("setup", "print").envelope == {"mcpServers": {"memhtml": entry | {"type": "stdio"}}}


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
)
def test_an_edit_changes_one_value_and_keeps_the_comments(data, key, gap):
    members = ",".join(f"{gap}{json.dumps(name)}:{json.dumps(value)}{gap}" for name, value in data.items())
    text = f"{{{members}{gap}}}"
    added = jsonc.put(text, [key], [1])
    assert jsonc.load(added) == data | {key: [1]}
    removed = jsonc.remove(added, [key])
    assert jsonc.load(removed) == {name: value for name, value in data.items() if name != key}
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
    save(file := home / ".claude/settings.json", text)
    assert cli("setup", "claude", *flags).status == 0 and file.read_text() == text


def test_making_a_store_of_an_existing_repository_is_shown(home):
    git(home, "init", "-q", "code")
    assert (
        "commit" in cli("setup", "claude", "--repo", home / "code", "--dry-run").data["changes"][0]["value"]
    )
