"""``memhtml serve``."""

import importlib.util
import os
import signal
import sys
from contextlib import redirect_stdout

import click

from memhtml._cli._frame import Fx, Invocation, Problem, Reply, command, group

serve = group(
    "serve",
    """Serve the store to other programs.

    \b
    Example:
      memhtml serve mcp
    """,
)


@command("mcp", serve)
async def mcp(fx: Fx, call: Invocation) -> Reply:
    """Give an agent the store and the journal as MCP tools, over stdio.

    The agent's client starts this command; any number may run at once. It needs the mcp extra.

    \b
    Example:
      claude mcp add --scope user memhtml -- memhtml serve mcp --repo ~/memhtml
      codex mcp add memhtml -- memhtml serve mcp --repo ~/memhtml
    """
    if importlib.util.find_spec("mcp") is None:
        advice = "Install it with `pip install 'memhtml-py[mcp]'`."
        fx.fail(Problem("ERR_MISSING_EXTRA", "the MCP server needs the mcp extra", (advice,)))
    with redirect_stdout(sys.stderr):
        from memhtml._mcp.server import serve
        from memhtml.store import Store

    # The SDK reads its input in a thread that cancellation cannot end. Dying is safe at any moment.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    await serve(Store(call.root(fx)))
    os.dup2(2, 1)  # whatever prints while the process ends is no message either
    raise click.exceptions.Exit
