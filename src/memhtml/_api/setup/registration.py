"""Register the server and the session-start hook with an agent's client, and check what is registered."""

from __future__ import annotations

import itertools
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, final

import attrs

from memhtml._api.encoding import answer
from memhtml._api.operation import Answer
from memhtml._api.problems import Fx, Json, Problem
from memhtml._api.requests import Flag, Operand, one_of
from memhtml._api.setup import clients
from memhtml._api.setup.client_files import ClientFile
from memhtml._core.git.process import off_loop, run_git
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do
from memhtml.failures import TaggedFailure

if TYPE_CHECKING:
    from memhtml.store import Store


@final
@attrs.frozen
class Change:
    """One thing that setup changes in ``path``. ``value`` is what it sets, or ``None`` for a removal."""

    path: Path
    what: Literal["store", "server", "hook"]
    value: str | None


@final
@attrs.frozen(kw_only=True)
class SetUp:
    """What was changed, or with ``dry_run`` would be, and the ``steps`` that are left to the user."""

    client: str
    root: Path
    dry_run: bool
    changes: tuple[Change, ...]
    steps: tuple[str, ...]


@final
@attrs.frozen
class StaleRegistration:
    """A client's ``file`` names a program or a store that is ``missing``."""

    client: str
    file: Path
    missing: str


class Registration(NamedTuple):
    client: Annotated[str, Operand(kind=one_of((*clients.NAMES, "print")))]
    sync: Annotated[bool, Flag("Have the server sync with the store's git remote by itself.")] = False
    dry_run: Annotated[bool, Flag("Show the changes, and make none.")] = False
    remove: Annotated[bool, Flag("Take the server and the hook out again. The store stays.")] = False


async def setup(fx: Fx, store: Store, request: Registration) -> Answer[SetUp]:
    """Prepare the store and edit the client's files. If one of those cannot be understood, nothing is changed."""
    root, (client, sync, dry_run, remove) = store.root, request
    _, changes = await in_thread(_plan, fx, client, root, sync, remove)
    steps = clients.client_named(client).steps if changes and not remove else ()
    if not remove and (was := await in_thread(registered_store, fx, client)) not in (None, root):
        steps += (f"The server used the store at {was} until now. Its records stay there.",)
    prepared = [] if remove else await _prepare_store(fx, store, dry_run)
    if sync and not remove and not await _is_set(fx, root, r"remote\..*\.url"):
        steps += (
            f"Give the store a remote to sync with: git -C {shlex.quote(str(root))} remote add origin URL",
        )
    if not dry_run:
        # The files are read again, since a running client may have written to them meanwhile.
        files, changes = await in_thread(_plan, fx, client, root, sync, remove)
        for file in files:
            await in_thread(file.save)
    done = SetUp(client=client, root=root, dry_run=dry_run, changes=(*prepared, *changes), steps=steps)
    return answer("setup.report", done)


def registered_store(fx: Fx, client: str) -> Path | None:
    """The store that the client's entry for our server names by an absolute path, if it exists. It blocks."""
    entry = ClientFile(fx, clients.client_named(client).servers_file).server() or {}
    words = [str(word) for word in entry["args"]] if isinstance(entry.get("args"), list) else []
    named = [word for flag, word in itertools.pairwise(words) if flag == "--repo"]
    named += [word.removeprefix("--repo=") for word in words if word.startswith("--repo=")]
    named += [str(entry["env"].get("MEMHTML_ROOT", ""))] if isinstance(entry.get("env"), dict) else []
    paths = map(os.path.expanduser, named)
    return next((Path(path) for path in paths if os.path.isabs(path) and os.path.isdir(path)), None)


def generic_entry(root: Path, *, sync: bool) -> Json:
    """The JSON with which most other clients register a server."""
    return {"mcpServers": {clients.SERVER: {"type": "stdio"} | clients.server_entry(None, root, sync=sync)}}


def _plan(fx: Fx, name: str, root: Path, sync: bool, remove: bool) -> tuple[list[ClientFile], list[Change]]:
    """The client's files, edited in memory, and what is different in them."""
    client = clients.client_named(name)
    files = {path: ClientFile(fx, path) for path in dict.fromkeys((client.servers_file, client.hooks_file))}
    entry = None if remove else clients.server_entry(name, root, sync=sync)
    hook = None if remove else clients.hook_command(root)
    changes = []
    if files[client.servers_file].set_server(entry):
        shown = shlex.join([entry["command"], *entry["args"]]) if entry else None
        changes.append(Change(client.servers_file, "server", shown))
    if files[client.hooks_file].set_hook(hook, client.hook_timeout):
        changes.append(Change(client.hooks_file, "hook", hook))
    return list(files.values()), changes


async def _prepare_store(fx: Fx, store: Store, dry_run: bool) -> list[Change]:
    """Create the store if there is none."""
    root, changes = store.root, []
    if not os.path.lexists(root / ".git"):
        changes.append(Change(root, "store", "an empty store"))
    elif not os.path.lexists(root / ".memhtml"):
        changes.append(Change(root, "store", "a commit that adds a store's folders to this repository"))
    if not dry_run:
        await fx(store.init())
    return changes


async def _is_set(fx: Fx, root: Path, pattern: str) -> bool:
    """Whether the store exists, and has a git setting whose name matches."""
    asked = ("config", "--get-regexp", f"^{pattern}$")
    exists = os.path.lexists(root / ".git")
    return exists and (await fx(off_loop("config", run_git, root, *asked, accept=(0, 1)))).code == 0


def stale_registrations() -> list[StaleRegistration]:
    """The registered paths that no longer exist. A file that cannot be read is passed over. It blocks."""
    found = []
    for name in clients.NAMES:
        client = clients.client_named(name)
        with Do[TaggedFailure | Problem]() as fx:
            entry = ClientFile(fx, client.servers_file).server() or {}
            arguments = entry["args"] if isinstance(entry.get("args"), list) else []
            lines = [(client.servers_file, [str(word) for word in (entry.get("command"), *arguments)])]
            for hook in ClientFile(fx, client.hooks_file).hooks().values():
                with suppress(ValueError):  # its quotes do not match
                    lines.append((client.hooks_file, shlex.split(str(hook["command"]))))
            found += [
                StaleRegistration(name, file, path) for file, words in lines for path in _missing(words)
            ]
            continue
        _ = fx.failure
    return list(dict.fromkeys(found))


def _missing(words: list[str]) -> Iterator[str]:
    """The program and the store of a command line, if they are absolute paths to nothing."""
    program = [word for word in words if not re.match(r"\w+=", word)][:1]
    stores = [word for flag, word in itertools.pairwise(words) if flag == "--repo"]
    return (path for path in program + stores if os.path.isabs(path) and not os.path.exists(path))
