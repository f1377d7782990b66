"""A client's settings file, read, edited in memory and written back with all else unchanged. It blocks."""

import difflib
import json
import os
import stat
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from memhtml._api.problems import Fx, Json, Problem
from memhtml._api.setup import jsonc
from memhtml._api.setup.clients import SERVER, is_one_command, is_our_hook
from memhtml._core.os.files import failing_as, write_atomically

_BOM = "\ufeff"
_HOOKS = ("hooks", "SessionStart")


class ClientFile:
    """A JSON or TOML file, which need not exist. One that cannot be understood fails, and is left alone."""

    def __init__(self, fx: Fx, path: Path) -> None:
        self._fx, self.path, self._is_toml = fx, path, path.suffix == ".toml"
        self._servers = "mcp_servers" if self._is_toml else "mcpServers"
        found = ""
        with failing_as(fx, "setup.read"), self._understanding(), suppress(FileNotFoundError):
            found = path.read_bytes().decode()
        self._bom = _BOM * found.startswith(_BOM)
        self._newline = "\r\n" if found.count("\r\n") == found.count("\n") > 0 else "\n"
        text = found.removeprefix(_BOM).replace(self._newline, "\n")
        self._text = self._original = text if text.strip() or self._is_toml else "{}\n"

    def server(self) -> Json | None:
        """Our server's entry."""
        found: Json | None = self._get(dict, self._servers, SERVER)
        return found

    def hooks(self) -> dict[tuple[str | int, ...], Json]:
        """Our session-start hooks, by their paths in the file."""
        return {
            (*_HOOKS, group, "hooks", at): hook
            for group, held in enumerate(self._get(list, *_HOOKS) or ())
            if isinstance(held, dict) and isinstance(held.get("hooks"), list)
            for at, hook in enumerate(held["hooks"])
            if is_our_hook(hook)
        }

    def set_server(self, entry: Json | None) -> bool:
        """Register the server, or with ``None`` remove it, and say whether that is a change.

        The keys and variables that the user added to the entry stay.
        """
        old, path = self.server(), (self._servers, SERVER)
        if entry is None:
            if old is not None:
                self._edit(path, None)
            return old is not None
        wanted = entry | {"env": (self._get(dict, *path, "env") or {}) | entry["env"]}
        if "env_vars" in entry:
            passed = self._get(list, *path, "env_vars") or []
            wanted["env_vars"] = passed + [name for name in entry["env_vars"] if name not in passed]
        changes = {key: value for key, value in wanted.items() if ((old or {}).get(key) or {}) != value}
        for key, value in changes.items():
            self._edit((*path, key), value)
        return bool(changes)

    def set_hook(self, command: str | None, timeout: int) -> bool:
        """Register the hook, or with ``None`` remove it, and say whether that is a change.

        A hook in which the user runs other commands besides ours stays as it is.
        """
        before, found = self._text, self.hooks()
        ours = {path: hook for path, hook in found.items() if is_one_command(str(hook["command"]))}
        if command is None:
            for path in reversed(ours):
                alone = len(self._get(list, *path[:-1])) == 1
                self._edit(path[:-2] if alone else path, None)
        elif found:
            for path in (path for path, hook in ours.items() if hook["command"] != command):
                self._edit((*path, "command"), command)
        else:
            # Codex trusts a hook by its position, so ours goes last.
            hook = {"type": "command", "command": command, "timeout": timeout}
            self._edit((*_HOOKS, len(self._get(list, *_HOOKS) or ())), {"hooks": [hook]})
        return self._text != before

    def save(self) -> None:
        """Write the file if it has changed. A symbolic link stays one, and the file keeps its permissions."""
        if self._text == self._original:
            return
        with failing_as(self._fx, "setup.write"), self._understanding():
            data = (self._bom + self._text.replace("\n", self._newline)).encode()
            real = Path(os.path.realpath(self.path))
            mode = stat.S_IMODE(real.stat().st_mode) if real.exists() else 0o600
            real.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(real, data, mode=mode)
            real.chmod(mode)  # whatever the umask

    def _get(self, kind: type, *path: str | int) -> Any:
        """The value at ``path``, which must be of this kind, or ``None`` if there is none."""
        with self._understanding():
            value = self._load()
            for depth, key in enumerate(path):
                if isinstance(key, str):
                    _require(dict, value, path[:depth])
                    if key not in value:
                        return None
                value = value[key]
            _require(kind, value, path)
            return value

    def _load(self) -> Any:
        return tomllib.loads(self._text) if self._is_toml else jsonc.load(self._text)

    def _edit(self, path: jsonc.Keys, value: object) -> None:
        """Set a value, or with ``None`` remove it."""
        with self._understanding():
            if self._is_toml:
                self._text = _safely_edited_toml(self._text, path, value)
            else:
                self._text = (
                    jsonc.remove(self._text, path) if value is None else jsonc.put(self._text, path, value)
                )
            self._load()  # a file that the client could not read is never written

    @contextmanager
    def _understanding(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, RecursionError) as error:
            advice = "Correct the file and run this again, or add by hand what `memhtml setup print` shows."
            reason = f"{self.path} cannot be understood, so it was left alone: {error}"
            self._fx.fail(Problem("ERR_STORAGE", reason, (advice,)))


def _require(kind: type, value: object, path: jsonc.Keys) -> None:
    if not isinstance(value, kind):
        where = json.dumps(".".join(map(str, path))) if path else "its content"
        raise ValueError(f"{where} is not {'a list' if kind is list else 'an object'}")


def _safely_edited_toml(text: str, path: jsonc.Keys, value: object) -> str:
    """Edit our server's table. Among dotted keys, tomlkit may put its header where it takes in the keys after it."""

    def others(text: str) -> object:
        data = tomllib.loads(text)
        return data | {
            path[0]: {name: entry for name, entry in data.get(str(path[0]), {}).items() if name != SERVER}
        }

    for start in (text, f"{text.rstrip()}\n\n[{path[0]}.{SERVER}]\n"):
        if others(edited := _edited_toml(start, path, value)) == others(text):
            return edited
    raise ValueError("an edit would change other settings")


def _edited_toml(text: str, path: jsonc.Keys, value: object) -> str:
    import tomlkit
    from tomlkit.items import InlineTable

    document = tomlkit.parse(text)
    table: Any = document
    for depth, key in enumerate(path[:-1]):
        if key not in table:
            table[key] = (
                tomlkit.inline_table() if isinstance(table, InlineTable) else tomlkit.table(depth == 0)
            )
        table = table[key]
    if value is None:
        del table[path[-1]]
        return _with_comments(text, tomlkit.dumps(document))
    if isinstance(value, dict):
        inner = table.setdefault(path[-1], tomlkit.inline_table())
        table[path[-1]].update({key: item for key, item in value.items() if inner.get(key) != item})
    else:
        table[path[-1]] = value
    return tomlkit.dumps(document)


def _with_comments(before: str, after: str) -> str:
    """Put back the comments of a removed table. tomlkit drops them, though they may be about the next one."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    changes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    for change, start, end, _, at in reversed(changes):
        if change != "equal":
            new[at:at] = [line for line in old[start:end] if line.lstrip().startswith("#")]
    return "".join(new)
