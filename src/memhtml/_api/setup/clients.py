"""The agent clients that `setup` knows: where their settings are, and what form those have."""

import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import attrs

from memhtml._api.problems import Fx
from memhtml._api.setup.client_files import ClientFile

SERVER = "memhtml"


@attrs.frozen(kw_only=True)
class Client:
    """``home`` is its folder, and ``step`` is what a person must do in it before it runs what we register."""

    name: str
    title: str
    programs: tuple[str, ...]
    home: Path
    step: str
    servers_file: Path
    servers_key: str = "mcpServers"
    environment_key: str = "env"
    server_defaults: Mapping[str, object] = attrs.Factory(dict)
    """Keys of our server's entry, which the user may give other values."""
    local_defaults: Mapping[str, object] = attrs.Factory(dict)
    """More of them, for a server that the client starts."""
    hooks_file: Path
    hook_events: tuple[str, ...] = ("SessionStart",)
    """With none, ``hooks_file`` is a plugin that is all ours."""
    hooks_are_grouped: bool = True
    hook_defaults: Mapping[str, object] = {"type": "command", "timeout": 30}
    blank_hooks: str = "{}\n"
    permissions_file: Path | None = None
    trailing_commas: bool = False

    def is_installed(self) -> bool:
        return self.home.is_dir() or any(map(shutil.which, self.programs))

    def open(self, fx: Fx, path: Path) -> ClientFile:
        blank = self.blank_hooks if path == self.hooks_file else "{}\n"
        return ClientFile(fx, path, blank=blank, trailing_commas=self.trailing_commas)


def client_named(name: str) -> Client:
    """One of `memhtml._api.setup.activity.CLIENTS`, with its files where the environment now puts them."""
    return _CLIENTS[name]()


def _claude() -> Client:
    home = _folder("CLAUDE_CONFIG_DIR", "~/.claude")
    return Client(
        name="claude",
        title="Claude Code",
        programs=("claude",),
        home=home,
        step="Start Claude Code again, and trust the project's folder. It runs the hook only in such folders.",
        servers_file=_folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json",
        server_defaults={"alwaysLoad": True},  # or the model sees only the tools' names
        hooks_file=home / "settings.json",
        hook_events=("SessionStart", "SubagentStart"),
        permissions_file=home / "settings.json",
    )


def _codex() -> Client:
    home = _folder("CODEX_HOME", "~/.codex")
    return Client(
        name="codex",
        title="Codex",
        programs=("codex",),
        home=home,
        step="Start Codex again, and trust the hook with /hooks. Until then Codex skips it, and says nothing.",
        servers_file=home / "config.toml",
        servers_key="mcp_servers",
        # Codex waits only for a server that is required, and fails without it. Ours starts whatever is wrong with its
        # store, but one at a URL may be down.
        local_defaults={"required": True, "startup_timeout_sec": 60},
        hooks_file=home / "hooks.json",
        permissions_file=home / "config.toml",
    )


def _gemini() -> Client:
    home = _folder("GEMINI_CLI_HOME", "~") / ".gemini"
    return Client(
        name="gemini",
        title="Gemini CLI",
        programs=("gemini",),
        home=home,
        step="Start Gemini CLI again, and trust the project's folder. It starts the server and the hook only there.",
        servers_file=home / "settings.json",
        hooks_file=home / "settings.json",
        hook_defaults={"type": "command", "timeout": 30_000},
        permissions_file=home / "policies" / "memhtml.toml",
    )


def _opencode() -> Client:
    home = _folder("XDG_CONFIG_HOME", "~/.config") / "opencode"
    # It reads both files, so ours is the one that has our server already, or else one that exists.
    file = max((home / "opencode.json", home / "opencode.jsonc"), key=_preference)
    return Client(
        name="opencode",
        title="opencode",
        programs=("opencode",),
        home=home,
        step="Start opencode again.",
        servers_file=file,
        servers_key="mcp",
        environment_key="environment",
        hooks_file=home / "plugins" / "memhtml.js",
        hook_events=(),
        permissions_file=file,
        trailing_commas=True,
    )


def _preference(file: Path) -> int:
    with suppress(OSError):
        return 2 if f'"{SERVER}"'.encode() in file.read_bytes() else 1
    return 0


def _cursor() -> Client:
    home = _absolute("~/.cursor")
    return Client(
        name="cursor",
        title="Cursor",
        programs=("cursor", "cursor-agent"),
        home=home,
        step="Start Cursor again, and check in its settings that the server memhtml is on. Allow its tools there.",
        servers_file=home / "mcp.json",
        hooks_file=home / "hooks.json",
        hook_events=("sessionStart",),
        hooks_are_grouped=False,
        hook_defaults={"timeout": 30},
        blank_hooks='{\n  "version": 1\n}\n',
    )


def _vscode() -> Client:
    on_a_mac = sys.platform == "darwin"
    settings = (
        _absolute("~/Library/Application Support") if on_a_mac else _folder("XDG_CONFIG_HOME", "~/.config")
    )
    return Client(
        name="vscode",
        title="VS Code",
        programs=("code",),
        home=settings / "Code",
        step="Start VS Code again, trust the server memhtml when it asks, and allow its tools in the chat.",
        servers_file=settings / "Code" / "User" / "mcp.json",
        servers_key="servers",
        hooks_file=_absolute("~/.copilot/hooks/memhtml.json"),
        hooks_are_grouped=False,
        trailing_commas=True,
    )


_CLIENTS = {
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
    "opencode": _opencode,
    "cursor": _cursor,
    "vscode": _vscode,
}


def _folder(variable: str, default: str) -> Path:
    return _absolute(os.environ.get(variable) or default)


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))
