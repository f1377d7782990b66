"""The commands that other programs run: the servers, and tab completion for a shell."""

from __future__ import annotations

import importlib.util
import os
import signal
import sys
from contextlib import redirect_stdout

import click

from memhtml._api.operation import Fx, Problem
from memhtml._cli._frame import (
    HELP_OPTIONS,
    Invocation,
    Reply,
    command,
    group,
)
from memhtml.failures.advice import install_extra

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
        advice = install_extra("mcp")
        fx.fail(Problem("ERR_MISSING_EXTRA", "the MCP server needs the mcp extra", (advice,)))
    with redirect_stdout(sys.stderr):
        from memhtml._mcp.server import serve
        from memhtml.store import Store

    # The SDK reads its input in a thread that cancellation cannot end. Dying is safe at any moment.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    await serve(Store(call.root(fx)))
    os.dup2(2, 1)  # whatever prints while the process ends is no message either
    raise click.exceptions.Exit


@click.command("completion", context_settings=HELP_OPTIONS)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script for tab completion in a shell.

    \b
    Example:
      eval "$(memhtml completion bash)"    # in ~/.bashrc; the same with zsh in ~/.zshrc
      memhtml completion fish | source     # in ~/.config/fish/config.fish
    """
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script
    click.echo(script(ctx.find_root().command, {}, "memhtml", "_MEMHTML_COMPLETE").source())
