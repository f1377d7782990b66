"""Our server and our hook in a client's files: find them, put them in, and take them out."""

import json
import re
from contextlib import suppress

from memhtml._api.problems import Json
from memhtml._api.setup.client_files import ClientFile
from memhtml._api.setup.clients import SERVER, Client
from memhtml._api.setup.commands import is_one_command, is_our_hook

OURS = "Written by `memhtml setup`, which replaces or removes this file unless you delete this line."

_PLUGIN = """\
import { exec } from "node:child_process"

const COMMAND = %s

function brief(cwd) {
  return new Promise((resolve) => {
    const hook = exec(COMMAND, { timeout: 30000 }, (_, output) => {
      try {
        resolve(JSON.parse(output).hookSpecificOutput.additionalContext)
      } catch {
        resolve("")
      }
    })
    hook.stdin.on("error", () => {})
    hook.stdin.end(JSON.stringify({ cwd }))
  })
}

export const Memhtml = async ({ directory }) => {
  // A session keeps its first brief, so that its prompt can be cached.
  const briefs = new Map()
  return {
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      if (!briefs.has(sessionID)) briefs.set(sessionID, brief(directory))
      const text = await briefs.get(sessionID)
      if (text) system.push(text)
    },
  }
}
"""


def server_in(file: ClientFile, client: Client) -> Json | None:
    found: Json | None = file.get(dict, client.servers_key, SERVER)
    return found


def set_server(file: ClientFile, client: Client, entry: Json | None) -> bool:
    """Register the server, or with ``None`` remove it, and say whether that is a change.

    The keys and variables that the user added to the entry stay, unless it changes between a command and a URL.
    """
    old, path = server_in(file, client), (client.servers_key, SERVER)
    if entry is None:
        if old is not None:
            file.remove(path)
        return old is not None
    is_remote = "url" in entry
    if old and (("command" in old) if is_remote else not old.keys().isdisjoint(("url", "httpUrl"))):
        file.remove(path)
        old = None
    old, wanted = old or {}, entry.copy()
    for key in entry.keys() & {client.environment_key, "headers"}:
        wanted[key] = (file.get(dict, *path, key) or {}) | entry[key]
    if "env_vars" in entry:
        passed = file.get(list, *path, "env_vars") or []
        wanted["env_vars"] = passed + [name for name in entry["env_vars"] if name not in passed]
    changes = {key: value for key, value in wanted.items() if (old.get(key) or {}) != value}
    defaults = {**client.server_defaults, **({} if is_remote else client.local_defaults)}
    changes |= {key: value for key, value in defaults.items() if key not in old}
    for key, value in changes.items():
        file.put((*path, key), value)
    return bool(changes)


def hook_commands(file: ClientFile, client: Client) -> list[str]:
    """The command lines of our hooks."""
    if client.hook_events:
        return [line for event in client.hook_events for line in _hooks(file, client, event).values()]
    with suppress(ValueError):
        return [json.loads(quoted) for quoted in re.findall(r'(?m)^const COMMAND = (".*")$', file.text)]
    return []


def set_hook(file: ClientFile, client: Client, command: str | None) -> bool:
    """Register the hook, or with ``None`` remove it, and say whether that is a change.

    A hook in which the user runs other commands besides ours stays as it is.
    """
    if not client.hook_events:
        return set_whole(file, "//", command and _PLUGIN % json.dumps(command))
    before = file.text
    for event in client.hook_events:
        found = _hooks(file, client, event)
        ours = {path: line for path, line in found.items() if is_one_command(line)}
        if command is None:
            for path in reversed(ours):
                alone = client.hooks_are_grouped and len(file.get(list, *path[:-1])) == 1
                file.remove(path[:-2] if alone else path)
        elif found:
            for path in (path for path, line in ours.items() if line != command):
                file.put((*path, "command"), command)
        else:
            # Codex trusts a hook by its position, so ours goes last.
            hook, last = (
                {"command": command, **client.hook_defaults},
                len(file.get(list, "hooks", event) or ()),
            )
            file.put(("hooks", event, last), {"hooks": [hook]} if client.hooks_are_grouped else hook)
    return file.text != before


def _hooks(file: ClientFile, client: Client, event: str) -> dict[tuple[str | int, ...], str]:
    """The command lines of our hooks for this event, by their paths in the file."""
    listed = list(enumerate(file.get(list, "hooks", event) or ()))
    if not client.hooks_are_grouped:
        return {("hooks", event, at): str(hook["command"]) for at, hook in listed if is_our_hook(hook)}
    return {
        ("hooks", event, group, "hooks", at): str(hook["command"])
        for group, held in listed
        if isinstance(held, dict) and isinstance(held.get("hooks"), list)
        for at, hook in enumerate(held["hooks"])
        if is_our_hook(hook)
    }


def is_the_users(file: ClientFile) -> bool:
    """Whether a file that would be all ours has been written, or taken over, by the user."""
    return bool(file.text.strip()) and OURS not in file.text


def set_whole(file: ClientFile, comment: str, text: str | None) -> bool:
    """Write a file that is all ours, or with ``None`` remove it, and say whether that is a change."""
    before = file.text
    if not is_the_users(file):
        file.text = f"{comment} {OURS}\n{text}" if text else ""
        if str(file.path) not in file.receipt.created:
            file.receipt.created.append(str(file.path))  # even if that was on another machine
    return file.text != before
