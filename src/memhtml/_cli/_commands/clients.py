"""The commands that other programs run: the servers, and tab completion for a shell."""

from __future__ import annotations

import gc
import importlib.util
import os
import signal
import sys
from contextlib import redirect_stdout
from typing import Any, NoReturn

import click

from memhtml._api.operation import Answer
from memhtml._api.operations.workspaces import checked_workspace, is_auto, workspace_named
from memhtml._api.problems import Fx, Problem, refuse
from memhtml._api.setup.activity import CLIENTS
from memhtml._api.tools.pages import MIN_PAGE_SIZE, Pages
from memhtml._api.tools.setting import Setting
from memhtml._cli._frame import ALLOW_SECRETS, HELP_OPTIONS, Invocation, Reply, command, group
from memhtml._core.os.clock import ordered_now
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
@click.option("--http", is_flag=True, help="Serve many agents at an address. Each needs a token.")
@click.option("--host", metavar="HOST", help="With --http, listen here. [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), metavar="PORT", help="By default, any free one.")
@click.option("--tls-cert", metavar="FILE", help="Serve HTTPS with this certificate chain, in PEM.")
@click.option("--tls-key", metavar="FILE", help="Its private key, unless that is in the same file.")
@click.option("--behind-proxy", is_flag=True, help="A proxy provides TLS, so any --host may do without.")
@click.option(
    "--allow-host", multiple=True, metavar="NAME", help="A name by which clients reach it. Repeatable."
)
@click.option(
    "--max-connections", type=click.IntRange(1), metavar="N", help="Refuse any more. [default: 4096]"
)
@click.option(
    "--max-queue", type=click.IntRange(1), metavar="N", help="The most unanswered requests. [default: 2048]"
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
    http: bool,
    **listening: Any,
) -> Reply:
    """Give agents the store as MCP tools, over stdio or HTTP.

    The agent's client starts this command, which `memhtml setup` registers. Any number may run at once. With
    --http it prints an address, and serves whoever has a token from `memhtml token create` until it is stopped.
    Beyond this machine that needs --tls-cert or --behind-proxy. It needs the mcp extra.

    \b
    Example:
      memhtml serve mcp --repo ~/memhtml --workspace auto --tools daily
      memhtml serve mcp --repo /srv/memory --http --port 8351
    """
    require_mcp(fx)
    given = {
        name: value for name, value in listening.items() if value not in (None, ()) and value is not False
    }
    pages = Pages(page_size) if page_size else None
    if http:
        if project is not None or client or is_auto(workspace):
            refuse(fx, "over HTTP there is no one project, so --project, --client and auto cannot be given")
        name = checked_workspace(fx, workspace)
        await _serve_http(
            fx, call, Setting(bool(name), name, pages, daily=tools == "daily", sync=sync), given
        )
    if given:
        refuse(fx, f"--{next(iter(given)).replace('_', '-')} needs --http")
    # The SDK's import makes a great many objects that all stay, so no collection should ever walk them.
    gc.disable()
    with redirect_stdout(sys.stderr):
        from memhtml._mcp.stdio import serve

    gc.freeze()
    gc.enable()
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


async def _serve_http(fx: Fx, call: Invocation, setting: Setting, listening: dict[str, Any]) -> NoReturn:
    from memhtml._mcp.http.listening import Listening, listen
    from memhtml._mcp.http.served import served_at
    from memhtml._mcp.http.server import Server
    from memhtml.store import Stores

    if call.user is not None:
        refuse(fx, "over HTTP each token names its user, so give --user to `memhtml token create` instead")
    root = call.allowed_root(fx)
    if setting.sync and Stores.is_root(root):
        refuse(fx, "the stores of users have no remote, so --sync cannot be given")
    with listen(fx, Listening(**listening)) as listener:
        server = Server(await served_at(fx, root, call.progress("Reading records")), setting, listener)
        lines = [f"Serving {root} at", "", f"  {listener.url}", ""]
        lines.append("Each client needs a token from `memhtml token create`. Press Ctrl-C to stop.")
        call.finish((Answer("mcp.serving", None, {"url": listener.url, "root": str(root)}), lines))
        os.chdir("/")  # the folder in which it was started is no client's project
        # What is loaded by now stays, so no collection should ever walk it.
        gc.freeze()
        # At the usual 700 allocations, each request would be walked several times while it waits.
        gc.set_threshold(20_000)
        await server.run()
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
    from memhtml._api.memory import memory_of, send_soon
    from memhtml._web.server import Server
    from memhtml.store import Store  # the MCP server answers its handshake without it

    store = Store(call.root(fx), allow_secrets=call.allow_secrets)
    if call.user is not None:
        store = call.stores(fx).of(call.user, create=False, unless_forgotten_since=ordered_now())
    # A missing store fails here, and the caches and any model are loaded here and not while a browser waits.
    await fx(store.index.search("memory", progress=call.progress("Reading records")))
    try:
        server = Server(store, port)
    except OSError as error:
        reason = f"cannot listen on port {port}: {os.strerror(error.errno or 0)}"
        fx.fail(Problem("ERR_INVALID_FLAG", reason, ("Choose another --port, or leave it out.",)))
    send_soon(await memory_of(store))  # which also fetches what the team has written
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
