"""The commands that a client runs: the server and the hook."""

import os
import re
import shlex
import sys
import sysconfig
from pathlib import Path

from memhtml._api.problems import Json

PAGE_SIZE = 30_000

# These say where the journal, git's settings and the model are, and who we are. A client may not pass them on.
_PINNED = ("XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "HF_HOME", "MEMHTML_DEVICE")
_OUR_HOOK = re.compile(r"memhtml'? brief --hook\b")


def server_entry(client: str | None, root: Path, *, sync: bool, tools: str) -> Json:
    """How a client starts the server. ``None`` is any other client."""
    command, *arguments = _program()
    arguments += ["serve", "mcp", "--repo", str(root), "--workspace", "auto", "--page-size", str(PAGE_SIZE)]
    arguments += ["--tools", tools, *_shared_flags(client, sync)]
    if client == "opencode":
        return {"type": "local", "command": [command, *arguments], "environment": _environment()}
    if client in ("cursor", "vscode"):
        arguments += ["--project", "${workspaceFolder}"]
    entry: Json = {"command": command, "args": arguments, "env": _environment()}
    # The SSH agent's socket changes with each login, so it is passed on by name.
    if client == "codex":
        entry["env_vars"] = ["SSH_AUTH_SOCK"]
    elif client == "gemini":
        entry["env"]["SSH_AUTH_SOCK"] = "$SSH_AUTH_SOCK"
    return {"type": "stdio"} | entry if client in ("cursor", "vscode", None) else entry


def words_of(entry: Json) -> list[str]:
    """The command line of a server's entry, whoever wrote that."""
    command, arguments = entry.get("command"), entry.get("args")
    words = command if isinstance(command, list) else [command]
    return [str(word) for word in (*words, *(arguments if isinstance(arguments, list) else ()))]


def hook_command(client: str, root: Path, *, sync: bool) -> str:
    """The line that a client's shell runs at the start of a session."""
    variables = [f"{name}={shlex.quote(value)}" for name, value in _environment().items()]
    words = [*_program(), "brief", "--hook", "--repo", str(root), *_shared_flags(client, sync)]
    return " ".join([*variables, shlex.join(words)])


def is_our_hook(hook: object) -> bool:
    return isinstance(hook, dict) and bool(_OUR_HOOK.search(str(hook.get("command"))))


def is_one_command(line: str) -> bool:
    """Whether a shell's line has nothing outside quotes that joins commands or redirects them."""
    return not re.search(r"[;&|<>()`\n]", re.sub("'[^']*'|\"[^\"]*\"", "", line.strip()))


def _shared_flags(client: str | None, sync: bool) -> list[str]:
    return [*(["--client", client] if client else []), *(["--sync"] if sync else [])]


def _program() -> list[str]:
    script = Path(sysconfig.get_path("scripts"), "memhtml")
    # Without -P, a module in the project's folder would be imported in place of one of ours.
    return [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "memhtml"]


def _environment() -> dict[str, str]:
    return {name: value for name in _PINNED if (value := os.environ.get(name))}
