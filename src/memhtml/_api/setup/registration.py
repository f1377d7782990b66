"""Give agents' clients their memory: a store, the server, the hook, and leave to call the tools."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, final

import attrs

from memhtml._api.encoding import answer
from memhtml._api.operation import Answer
from memhtml._api.operations.workspaces import workspace_named
from memhtml._api.problems import Fx, Json, Problem, refuse
from memhtml._api.setup.activity import CLIENTS
from memhtml._api.setup.address import TOKEN_VARIABLE, check_address, full_url, remote_entry
from memhtml._api.setup.checks import clients_using, registered_store
from memhtml._api.setup.clients import SERVER, Client, client_named
from memhtml._api.setup.commands import server_entry
from memhtml._api.setup.own_memory import KEEPERS, SWITCHES, own_memories
from memhtml._api.setup.plan import Change, Plan, Registration
from memhtml._api.syncing import has_remote
from memhtml._core.git.process import is_bare, is_repository
from memhtml._core.os.threads import in_thread

if TYPE_CHECKING:
    from memhtml.store import Store


@final
@attrs.frozen(kw_only=True)
class SetUp:
    """What was changed, or with ``dry_run`` would be, what the user should know, and the ``steps`` left to them.

    ``client`` is the one that was named, if any, and ``clients`` are those that were set up.
    """

    client: str | None
    clients: tuple[str, ...]
    root: Path
    dry_run: bool
    changes: tuple[Change, ...]
    notes: tuple[str, ...]
    steps: tuple[str, ...]


def check_url(fx: Fx, request: Registration) -> None:
    """It fails if the options about a server at a URL cannot be used, or not with the others."""
    if request.url is None:
        if request.token_variable != TOKEN_VARIABLE:
            refuse(fx, "--token-variable needs --url")
    elif request.sync or request.import_own_memory:
        refuse(fx, "--sync and --import-own-memory need a local store, so they cannot be given with --url")
    else:
        check_address(fx, request.url, request.token_variable)


def chosen_clients(fx: Fx, request: Registration) -> list[Client]:
    """The client that is named, or else those that are installed. It fails if they cannot do as asked. It blocks."""
    if request.client:
        clients = [client_named(request.client)]
    else:
        clients = [client for client in map(client_named, CLIENTS) if request.remove or client.is_installed()]
    if not clients:
        advice = f"Name one of {', '.join(CLIENTS)}, or run `memhtml setup print` for any other."
        fx.fail(Problem("ERR_MISSING_ARGUMENT", "no client was found on this machine", (advice,), 2))
    names = {client.name for client in clients}
    if request.remove and (request.import_own_memory or request.disable_own_memory):
        refuse(fx, "--remove cannot be given with --import-own-memory or --disable-own-memory")
    if request.import_own_memory and names.isdisjoint(KEEPERS):
        refuse(fx, f"--import-own-memory is only for {' and '.join(KEEPERS)}")
    if request.disable_own_memory and names.isdisjoint(SWITCHES):
        refuse(fx, f"--disable-own-memory is only for {' and '.join(SWITCHES)}")
    return clients


def store_in_use(fx: Fx, clients: Sequence[Client]) -> Path | None:
    """The store that is registered with these clients. It fails if they have different ones. It blocks."""
    stores = {client.name: store for client in clients if (store := registered_store(fx, client))}
    if len(set(stores.values())) > 1:
        listed = ", ".join(f"{name} has {store}" for name, store in stores.items())
        advice = "Set them up one by one, or give --repo DIR to have them share that store."
        fx.fail(Problem("ERR_REPO_REQUIRED", f"the clients use different stores: {listed}", (advice,), 2))
    return next(iter(stores.values()), None)


async def setup(fx: Fx, store: Store, request: Registration, clients: Sequence[Client]) -> Answer[SetUp]:
    """Prepare the store and edit the clients' files. If one of those cannot be understood, nothing is changed."""
    root = store.root

    def planned() -> list[Plan]:
        return [Plan(fx, client, root, request) for client in clients]

    plans = await in_thread(planned)
    changes, notes, steps = list[Change](), list[str](), list[str]()
    if not request.remove and request.url is None:
        changes += await _prepare_store(fx, store, request.dry_run)
        remote = await in_thread(has_remote, root)
        if request.sync and not remote:
            add = f"git -C {shlex.quote(str(root))} remote add origin URL"
            steps.append(f"Give the store a remote to sync with: {add}")
        elif remote and not all(plan.syncs for plan in plans):
            notes.append("The store has a remote. Run this again with --sync to keep the two in step.")
    for client in clients:
        if request.import_own_memory and client.name in KEEPERS:
            changes += await _import_own_memory(fx, store, client, clients, request.dry_run, steps)
    if not request.dry_run:
        # The files are read again, since a running client may have written to them meanwhile.
        plans = await in_thread(planned)
        for plan in plans:
            await in_thread(plan.save)
    done = SetUp(
        client=request.client,
        clients=tuple(client.name for client in clients),
        root=root,
        dry_run=request.dry_run,
        changes=(*changes, *(change for plan in plans for change in plan.changes)),
        notes=(*notes, *(note for plan in plans for note in plan.notes)),
        steps=(*(step for plan in plans for step in plan.steps), *steps),
    )
    return answer("setup.report", done)


def generic_entry(root: Path, request: Registration) -> Json:
    """The JSON with which most other clients register a server."""
    if request.url is not None:
        entry = remote_entry(None, full_url(request.url, request.tools or "daily"), request.token_variable)
        return {"mcpServers": {SERVER: entry}}
    return {
        "mcpServers": {
            SERVER: server_entry(None, root, sync=bool(request.sync), tools=request.tools or "daily")
        }
    }


async def _prepare_store(fx: Fx, store: Store, dry_run: bool) -> list[Change]:
    """Create the store if there is none."""
    root, changes = store.root, []
    if not is_repository(root):
        changes.append(Change(root, "store", "an empty store"))
    elif not (is_bare(root) or os.path.lexists(root / ".memhtml")):
        changes.append(Change(root, "store", "a commit that adds a store's folders to this repository"))
    if not dry_run:
        await fx(store.init())
    return changes


async def _import_own_memory(
    fx: Fx, store: Store, client: Client, chosen: Sequence[Client], dry_run: bool, steps: list[str]
) -> list[Change]:
    """Import each project's notes into its workspace. What is left for the user is added to ``steps``."""
    changes = []
    for place, notes, project in await in_thread(own_memories, fx, client):
        if project is None:
            command = shlex.join(["memhtml", "import", str(place), "--repo", str(store.root)])
            steps.append(
                f"The project of {place} is not known. In its folder, run: {command} --workspace auto"
            )
            continue
        if dry_run:  # there may be no store yet
            workspace = await workspace_named(fx, store.root, "auto", project)
        else:
            workspace = (await fx(store.workspace_for(project, remember="always"))).name
        where = f"into the workspace {workspace}" if workspace else "with no workspace"
        if dry_run:
            changes.append(Change(place, "import", where))
            continue
        readers = [*(each.name for each in chosen), *await in_thread(clients_using, store.root)]
        done = await fx(store.import_files(notes, workspace=workspace, clients=readers))
        steps += [f"{file.path} was not imported: {file.reason}" for file in done.skipped]
        if done.imported:
            changes.append(Change(place, "import", f"{done.imported} new or edited, {where}"))
    return changes
