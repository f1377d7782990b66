"""The agent clients that `setup` knows: where their settings are, and what we put in them."""

import os
import re
import shlex
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

from memhtml._api.problems import Json

NAMES = ("claude", "codex", "gemini")
SERVER = "memhtml"
PAGE_SIZE = 30_000

# These say where the journal, git's settings and the model are, and who we are. A client may not pass them on.
_PINNED = ("XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "HF_HOME", "MEMHTML_DEVICE")
_OUR_HOOK = re.compile(r"memhtml'? brief --hook\b")


class Client(NamedTuple):
    """``hook_timeout`` is in the client's own unit. ``steps`` are what the user must still do in the client."""

    servers_file: Path
    hooks_file: Path
    hook_timeout: int
    steps: tuple[str, ...]


def client_named(name: str) -> Client:
    if name == "claude":
        home = _folder("CLAUDE_CONFIG_DIR", "~/.claude")
        trust = "Start Claude Code again. It runs the hook only in folders that you have trusted."
        return Client(
            _folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json", home / "settings.json", 30, (trust,)
        )
    if name == "codex":
        home = _folder("CODEX_HOME", "~/.codex")
        trust = "Start Codex again, and trust the hook with /hooks. Until then Codex skips it."
        return Client(home / "config.toml", home / "hooks.json", 30, (trust,))
    file = _folder("GEMINI_CLI_HOME", "~") / ".gemini" / "settings.json"
    trust = "Start Gemini CLI again. It starts the server and the hook only in folders that you have trusted."
    return Client(file, file, 30_000, (trust,))


def _folder(variable: str, default: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(os.environ.get(variable) or default)))


def server_entry(client: str | None, root: Path, *, sync: bool) -> Json:
    """How a client starts the server. ``None`` is any other client."""
    command, *arguments = _program()
    arguments += ["serve", "mcp", "--repo", str(root), "--workspace", "auto", "--page-size", str(PAGE_SIZE)]
    if sync:
        arguments.append("--sync")
    entry: Json = {"command": command, "args": arguments, "env": _environment()}
    # The SSH agent's socket changes with each login, so it is passed on by name.
    if client == "codex":
        entry["env_vars"] = ["SSH_AUTH_SOCK"]
    elif client == "gemini":
        entry["env"]["SSH_AUTH_SOCK"] = "$SSH_AUTH_SOCK"
    return entry


def hook_command(root: Path) -> str:
    """The line that a client's shell runs at the start of a session."""
    variables = [f"{name}={shlex.quote(value)}" for name, value in _environment().items()]
    return " ".join([*variables, shlex.join([*_program(), "brief", "--hook", "--repo", str(root)])])


def is_our_hook(hook: object) -> bool:
    return isinstance(hook, dict) and bool(_OUR_HOOK.search(str(hook.get("command"))))


def is_one_command(line: str) -> bool:
    """Whether a shell's line has nothing outside quotes that joins commands or redirects them."""
    return not re.search(r"[;&|<>()`\n]", re.sub("'[^']*'|\"[^\"]*\"", "", line.strip()))


def _program() -> list[str]:
    script = Path(sysconfig.get_path("scripts"), "memhtml")
    # Without -P, a module in the project's folder would be imported in place of one of ours.
    return [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "memhtml"]


def _environment() -> dict[str, str]:
    return {name: value for name in _PINNED if (value := os.environ.get(name))}
