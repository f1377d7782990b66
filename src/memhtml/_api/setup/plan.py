"""What setup is asked to do, and what that changes in one client's files. It blocks."""

import shlex
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, final

import attrs

from memhtml._api.problems import Fx
from memhtml._api.requests import Flag, Operand, one_of
from memhtml._api.setup import commands, entries
from memhtml._api.setup.activity import CLIENTS, forget_use, was_used
from memhtml._api.setup.address import TOKEN_VARIABLE, full_url, remote_entry
from memhtml._api.setup.checks import registered_store
from memhtml._api.setup.clients import Client
from memhtml._api.setup.own_memory import KEEPERS, SWITCHES, own_memories
from memhtml._api.setup.permissions import allowed_in, set_allowed
from memhtml._api.tools.pages import Pages
from memhtml._api.tools.registry import can_be_undone, offered
from memhtml._api.tools.setting import Setting


class Registration(NamedTuple):
    client: Annotated[str | None, Operand(kind=one_of((*CLIENTS, "print")))] = None
    sync: Annotated[
        bool | None,
        Flag(
            "Have the server sync with the store's git remote by itself. [default: as it is, at first off]",
            name="sync/--no-sync",
        ),
    ] = None
    url: Annotated[
        str | None, Flag("Register the server at this address, in place of a local one.", "URL", once=True)
    ] = None
    token_variable: Annotated[str, Flag("With --url, the variable that holds the token.", "NAME")] = (
        TOKEN_VARIABLE
    )
    ask: Annotated[
        bool | None,
        Flag(
            "Allow no tool, so that the client's prompts stay on. [default: as it is, at first off]",
            name="ask/--no-ask",
        ),
    ] = None
    tools: Annotated[
        Literal["daily", "all"] | None,
        Flag("The tools that the agent gets. [default: as it is, at first daily]"),
    ] = None
    import_own_memory: Annotated[bool, Flag("Import what the client has remembered in its own files.")] = (
        False
    )
    disable_own_memory: Annotated[bool, Flag("Turn the client's own memory off, if it can be.")] = False
    dry_run: Annotated[bool, Flag("Show the changes, and make none.")] = False
    remove: Annotated[bool, Flag("Take out all that setup put in. The store stays.")] = False


@final
@attrs.frozen
class Change:
    """One thing that setup changes in ``path``. ``value`` is what it sets, or ``None`` for a removal."""

    path: Path
    what: Literal["store", "server", "hook", "permission", "memory", "import"]
    value: str | None


class Plan:
    """The client's files, edited in memory. ``notes`` are for the user to know, and ``steps`` to do."""

    def __init__(self, fx: Fx, client: Client, root: Path, request: Registration) -> None:
        self._fx, self._client, self._root, self._request = fx, client, root, request
        paths = dict.fromkeys((client.servers_file, client.hooks_file, client.permissions_file))
        self._files = {path: client.open(fx, path) for path in paths if path}
        self.changes: list[Change] = []
        self.notes: list[str] = []
        self.steps: list[str] = []
        self.syncs, self._asks, self._tools = self._choices()
        if request.remove:
            self._remove()
        elif request.url is not None:
            self._register_url(full_url(request.url, self._tools))
        else:
            self._register()

    def _choices(self) -> tuple[bool, bool, str]:
        """The request's ``sync``, ``ask`` and ``tools``. What it leaves out stays as it is registered."""
        client, request = self._client, self._request
        entry = entries.server_in(self._files[client.servers_file], client) or {}
        words, url = commands.words_of(entry), str(entry.get("url") or entry.get("httpUrl") or "")
        has_all = ("--tools", "all") in pairwise(words) or "tools=all" in url
        # Release 1.1 named no tools and allowed none, so its entry shows no choice.
        asked = bool(url or "--tools" in words) and not self._allows_a_tool()
        return (
            "--sync" in words if request.sync is None else request.sync,
            asked if request.ask is None else request.ask,
            request.tools or ("all" if has_all else "daily"),
        )

    def _allows_a_tool(self) -> bool:
        """Whether an earlier setup allowed one. A rule of the user's own does not count."""
        if (path := self._client.permissions_file) is None:
            return False
        file, tools = self._files[path], list(offered(Setting()).values())
        if self._client.name == "gemini":  # whose whole file is setup's
            return bool(allowed_in(file, self._client, tools))
        return any(added.what == "permission" and file.has(added) for added in file.receipt.added)

    def save(self) -> None:
        for file in self._files.values():
            file.save()
        for change in self.changes:
            if change.what in ("server", "hook"):
                forget_use(self._client.name, change.what)
        if self._request.remove:
            # A folder's receipt is that of the first file in it, so the later files' folders go first.
            for file in reversed(self._files.values()):
                file.forget()

    def _register(self) -> None:
        client, root = self._client, self._root
        if (was := registered_store(self._fx, client)) not in (None, root):
            self.steps.append(f"{client.title} used the store at {was} until now. Its records stay there.")
        if url := (entries.server_in(self._files[client.servers_file], client) or {}).get("url"):
            self.steps.append(
                f"{client.title} used the server at {url} until now. Give --url to go back to it."
            )
        entry = commands.server_entry(client.name, root, sync=self.syncs, tools=self._tools)
        if entries.set_server(self._files[client.servers_file], client, entry):
            self.changes.append(Change(client.servers_file, "server", shlex.join(commands.words_of(entry))))
        hook, hooks = (
            commands.hook_command(client.name, root, sync=self.syncs),
            self._files[client.hooks_file],
        )
        if entries.set_hook(hooks, client, hook):
            self.changes.append(Change(client.hooks_file, "hook", hook))
        elif not client.hook_events and entries.is_the_users(hooks):
            self.notes.append(f"{hooks.path} is your own, so setup did not put the hook there.")
        self._allow(not self._asks)
        if client.name in KEEPERS:
            self._offer_one_memory()
        if self.changes or not was_used(client.name, "hook"):
            self.steps.append(client.step)

    def _register_url(self, url: str) -> None:
        client, request = self._client, self._request
        if was := registered_store(self._fx, client):
            self.steps.append(f"{client.title} used the store at {was} until now. Its records stay there.")
        entry = remote_entry(client.name, url, request.token_variable)
        if entries.set_server(self._files[client.servers_file], client, entry):
            self.changes.append(Change(client.servers_file, "server", url))
        # The hook would brief the agent from a local store. It calls memory_brief instead.
        if entries.set_hook(self._files[client.hooks_file], client, None):
            self.changes.append(Change(client.hooks_file, "hook", None))
        self._allow(not self._asks)
        if client.name in KEEPERS:
            self._offer_one_memory()
        self.steps.append(
            f"Set {request.token_variable} to a token from `memhtml token create`, and start {client.title} again "
            "where it has that variable."
        )

    def _remove(self) -> None:
        client, hooks = self._client, self._files[self._client.hooks_file]
        self._allow(False)
        if entries.set_server(self._files[client.servers_file], client, None):
            self.changes.append(Change(client.servers_file, "server", None))
        if entries.set_hook(hooks, client, None):
            self.changes.append(Change(client.hooks_file, "hook", None))
        for added in [added for added in hooks.receipt.added if added.what == "memory"]:
            if hooks.take_back(added):
                self.changes.append(Change(hooks.path, "memory", None))

    def _allow(self, wanted: bool) -> None:
        client, request = self._client, self._request
        if client.permissions_file is None:
            return
        file = self._files[client.permissions_file]
        is_daily, is_remote = self._tools == "daily", request.url is not None
        served = offered(Setting(pages=Pages(commands.PAGE_SIZE), daily=is_daily, remote=is_remote))
        tools = list(filter(can_be_undone, served.values()))
        changed = set_allowed(file, client, tools if wanted else [])
        allowed = ", ".join(allowed_in(file, client, tools))
        if changed:
            self.changes.append(Change(file.path, "permission", allowed if wanted else None))
        if wanted and client.name == "gemini" and entries.is_the_users(file):
            self.notes.append(f"{file.path} is your own, so setup did not allow any tool there.")
        # Codex's permissions are in the server's entry, and go with that.
        if allowed and not wanted and not (request.remove and client.name == "codex"):
            self.notes.append(
                f"{file.path} still allows {allowed}, since setup has no record of adding that."
            )

    def _offer_one_memory(self) -> None:
        client, request, settings = self._client, self._request, self._files[self._client.hooks_file]
        switch = SWITCHES.get(client.name)
        if switch and request.disable_own_memory and settings.add(switch):
            self.changes.append(Change(settings.path, "memory", f"{switch.keys[-1]}: false"))
        if not (switch and settings.has(switch)):
            way = (
                "Run this again with --disable-own-memory to turn that off."
                if switch
                else "It has no setting to turn that off."
            )
            self.notes.append(f'{client.title} also saves "remember this" in files of its own. {way}')
        if not (request.import_own_memory or request.url) and (found := own_memories(self._fx, client)):
            places = f"{found[0].place} and {len(found) - 1} more" if found[1:] else found[0].place
            self.notes.append(
                f"{client.title} has memories in {places}. Run this again with --import-own-memory to import them."
            )
