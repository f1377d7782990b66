"""The command that gives an agent's client its memory."""

import json
import os

import click

from memhtml._api.problems import Fx, refuse
from memhtml._api.setup import registration as operation
from memhtml._cli._commands.clients import require_mcp
from memhtml._cli._frame import Invocation, Lines, Reply, command, text
from memhtml._core.os.threads import in_thread

_THINGS = {
    "store": "the store",
    "server": "the server",
    "hook": "the hook",
}


@command("setup")
async def setup(fx: Fx, call: Invocation, request: operation.Registration) -> Reply:
    """Give Claude Code, Codex or Gemini CLI its memory.

    It creates the store if there is none, and registers the MCP server and a session-start hook. All else in the
    client's files stays. `print` changes nothing, and gives the JSON for any other client.

    \b
    Example:
      memhtml setup claude
      memhtml setup codex --sync --dry-run
    """
    if request.client == "print":
        if request.remove:
            refuse(fx, "--remove needs the name of a client")
        click.echo(json.dumps(operation.generic_entry(call.root(fx), sync=request.sync), indent=2))
        raise click.exceptions.Exit
    if not request.remove:
        require_mcp(fx)
        if not (call.repo or os.environ.get("MEMHTML_ROOT", "").strip()):
            call.repo = str(await in_thread(operation.registered_store, fx, request.client) or "") or None
    answer = await operation.setup(fx, call.store(fx), request)
    return answer, _show(answer.result)


def _show(done: operation.SetUp) -> Lines:
    for change in done.changes:
        planned, made = ("Would set up", "Set up") if change.value else ("Would remove", "Removed")
        yield f"{planned if done.dry_run else made} {_THINGS[change.what]} in {change.path}"
        if change.value:
            yield text(f"  {change.value}", "dim")
    if not done.changes:
        yield "Nothing to change."
    yield from (text(step, "yellow") for step in done.steps)
