"""The command that gives an agent's client its memory."""

import json
import os

import click

from memhtml._api.problems import Fx, refuse
from memhtml._api.setup import registration as operation
from memhtml._api.setup.plan import Registration
from memhtml._cli._commands.clients import require_mcp
from memhtml._cli._frame import Invocation, Reply, command
from memhtml._cli._terminal import Lines, text
from memhtml._core.os.threads import in_thread

# For each kind of change: what it is about, and the verbs for making it and for taking it back.
_SET_UP, _REMOVE = ("Would set up", "Set up"), ("Would remove", "Removed")
_WORDS = {
    "store": ("the store", _SET_UP, _REMOVE),
    "server": ("the server", _SET_UP, _REMOVE),
    "hook": ("the hook", _SET_UP, _REMOVE),
    "permission": (
        "tools to run unasked",
        ("Would allow", "Allowed"),
        ("Would stop allowing", "Stopped allowing"),
    ),
    "memory": ("the client's own memory", ("Would turn off", "Turned off"), ("Would restore", "Restored")),
    "import": ("the notes", ("Would import", "Imported"), _REMOVE),
}


@command("setup")
async def setup(fx: Fx, call: Invocation, request: Registration) -> Reply:
    """Give the agents on this machine their memory.

    It creates the store if there is none. With each client that is installed, or the one that you name, it registers
    the MCP server and a session-start hook, and allows the tools whose effects can be undone. All else in the
    client's files stays. `print` changes nothing, and gives the JSON for any other client. With --url it registers
    a server that runs elsewhere, and makes no store and no hook.

    \b
    Example:
      memhtml setup
      memhtml setup codex --sync --dry-run
      memhtml setup --url https://memory.example.com/mcp
    """
    operation.check_url(fx, request)
    if call.user is not None:
        refuse(
            fx, "setup is for your own store; give a user's agent a token from `memhtml token create --user`"
        )
    if request.client == "print":
        if request.remove or request.import_own_memory or request.disable_own_memory:
            refuse(fx, "print only shows the server's entry, so it cannot remove, import or disable anything")
        click.echo(json.dumps(operation.generic_entry(call.root(fx), request), indent=2))
        raise click.exceptions.Exit
    clients = await in_thread(operation.chosen_clients, fx, request)
    if not request.remove and request.url is None:
        require_mcp(fx)
        if not (call.repo or os.environ.get("MEMHTML_ROOT", "").strip()):
            call.repo = str(await in_thread(operation.store_in_use, fx, clients) or "") or None
    answer = await operation.setup(fx, call.store(fx), request, clients)
    return answer, _show(answer.result)


def _show(done: operation.SetUp) -> Lines:
    for change in done.changes:
        thing, making, taking_back = _WORDS[change.what]
        planned, made = making if change.value else taking_back
        yield f"{planned if done.dry_run else made} {thing} in {change.path}"
        if change.value:
            yield text(f"  {change.value}", "dim")
    if not done.changes:
        yield "Nothing to change."
    if done.notes:
        yield from ("", *done.notes)
    if done.steps:
        yield from ("", text("Still to do", "bold yellow"))
        yield from (text(f"  {step}", "yellow") for step in done.steps)
