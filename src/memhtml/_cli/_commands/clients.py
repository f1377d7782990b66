"""The commands that other programs run: the servers, and tab completion for a shell."""

from __future__ import annotations

import gc
import importlib.util
import os
import signal
import sys
from contextlib import redirect_stdout

import click

from memhtml._api.operation import Answer
from memhtml._api.operations.workspaces import is_auto, workspace_named
from memhtml._api.problems import Fx, Problem
from memhtml._api.setup.activity import CLIENTS
from memhtml._api.tools.pages import MIN_PAGE_SIZE, Pages
from memhtml._api.tools.setting import Setting
from memhtml._cli._frame import (
    ALLOW_SECRETS,
    HELP_OPTIONS,
    Invocation,
    Reply,
    command,
    group,
)
from memhtml._core.os.files import failing_as
from memhtml.failures.advice import install_extra

serve = group(
    "serve",
    """Serve the store to an agent, or to your browser.

    \b
    Example:
      memhtml serve mcp
      memhtml serve web
    """,
)


def require_mcp(fx: Fx) -> None:
    if importlib.util.find_spec("mcp") is None:
        fx.fail(Problem("ERR_MISSING_EXTRA", "the MCP server needs the mcp extra", (install_extra("mcp"),)))


@command("mcp", serve)
@click.option(
    "--workspace", metavar="NAME|auto", help="File and search here by default. auto is the current project."
)
@click.option(
    "--page-size", type=click.IntRange(MIN_PAGE_SIZE), metavar="CHARS", help="Give a longer result in pages."
)
@click.option("--sync", is_flag=True, help="Sync with the store's git remote in the background.")
@click.option(
    "--tools",
    type=click.Choice(["all", "daily"], case_sensitive=False),
    default="all",
    show_default=True,
    help="Offer every tool, or only what an agent needs every day.",
)
@click.option("--project", metavar="DIR", help="Work in this folder, wherever the client starts the server.")
@click.option(
    "--client",
    type=click.Choice(CLIENTS, case_sensitive=False),
    help="Note for `doctor` that this client called a tool.",
)
async def mcp(
    fx: Fx,
    call: Invocation,
    *,
    workspace: str | None,
    page_size: int | None,
    sync: bool,
    tools: str,
    project: str | None,
    client: str | None,
) -> Reply:
    """Give an agent the store and the journal as MCP tools, over stdio.

    The agent's client starts this command, which `memhtml setup` registers. Any number may run at once. It needs
    the mcp extra.

    \b
    Example:
      memhtml serve mcp --repo ~/memhtml --workspace auto --tools daily
    """
    require_mcp(fx)
    # The SDK's import makes a great many objects that all stay, so no collection should ever walk them.
    gc.disable()
    with redirect_stdout(sys.stderr):
        from memhtml._mcp.stdio import serve

    gc.freeze()
    gc.enable()
    pages = Pages(page_size) if page_size else None
    root = call.root(fx)
    if project is not None:
        with failing_as(fx, "serve.project"):
            # An editor with no folder open gives none, and the home folder is no project.
            os.chdir(project if os.path.isdir(project) else os.path.expanduser("~"))
    name = await workspace_named(fx, root, workspace)
    setting = Setting(
        bool(workspace),
        name,
        pages,
        daily=tools == "daily",
        sync=sync,
        client=client,
        follows=is_auto(workspace),
    )
    # The SDK reads its input in a thread that cancellation cannot end. Dying is safe at any moment.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    await serve(root, setting)
    os.dup2(2, 1)  # whatever prints while the process ends is no message either
    raise click.exceptions.Exit


@command("web", serve)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="By default, any free one."
)
@ALLOW_SECRETS
async def web(fx: Fx, call: Invocation, port: int) -> Reply:
    """Review and correct the store in a browser.

    It prints an address with a token, and serves this machine only until you press Ctrl-C. It needs the web extra.

    \b
    Example:
      memhtml serve web --port 8350
    """
    if not all(map(importlib.util.find_spec, ("starlette", "uvicorn", "jinja2"))):
        fx.fail(Problem("ERR_MISSING_EXTRA", "the web pages need the web extra", (install_extra("web"),)))
    from memhtml._web.server import Server
    from memhtml.store import Store  # the MCP server answers its handshake without it

    store = Store(call.root(fx), allow_secrets=call.allow_secrets)
    # A missing store fails here, and the caches and any model are loaded here and not while a browser waits.
    await fx(store.index.search("memory", progress=call.progress("Reading records")))
    try:
        server = Server(store, port)
    except OSError as error:
        reason = f"cannot listen on port {port}: {os.strerror(error.errno or 0)}"
        fx.fail(Problem("ERR_INVALID_FLAG", reason, ("Choose another --port, or leave it out.",)))
    lines = [f"Serving {store.root} at", "", f"  {server.url}", "", "Press Ctrl-C to stop."]
    call.finish((Answer("web.serving", None, {"url": server.url, "root": str(store.root)}), lines))
    await server.run()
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
