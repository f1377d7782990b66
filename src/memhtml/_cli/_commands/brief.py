"""The command that tells a starting agent what it should know."""

import json
import os
import sys
from pathlib import Path

import click

from memhtml._api.memory import memory_of
from memhtml._api.operation import Answer
from memhtml._api.operations import brief as operation
from memhtml._api.problems import Fx, refuse
from memhtml._api.setup.activity import CLIENTS
from memhtml._api.setup.hook import answer_hook
from memhtml._cli._frame import Invocation, Reply, command
from memhtml.store import Store


@command("brief", waits=False)
@click.option("--hook", is_flag=True, help="Answer a client's session-start hook, whose JSON is on stdin.")
@click.option(
    "--sync", is_flag=True, help="With --hook, first wait a moment for a sync with the store's remote."
)
@click.option(
    "--client", type=click.Choice(CLIENTS, case_sensitive=False), help="With --hook, the client that runs it."
)
async def brief(
    fx: Fx, call: Invocation, request: operation.Brief, *, hook: bool, sync: bool, client: str | None
) -> Reply:
    """Show what an agent should know when it starts here.

    That is the user's preferences, and this project's main facts, open tasks, conflicts and journal. With --hook,
    any trouble becomes one line of context, and the exit status is 0.

    \b
    Example:
      memhtml brief --workspace billing --budget 3000
    """
    if request.workspace is None:
        request = request._replace(workspace="auto")
    if not hook:
        if sync or client:
            refuse(fx, "--sync and --client need --hook")
        answer = await operation.brief(fx, await call.memory(fx), request)
        return answer, answer.result.splitlines()

    async def briefing(fx: Fx, folder: Path, is_final: bool) -> Answer[str]:
        memory = await memory_of(Store(call.root(fx), project=folder))
        return await operation.brief(fx, memory, request, folder, is_final=is_final)

    output, late = answer_hook(
        sys.stdin.buffer,
        briefing,
        call.named_root,
        client=client,
        pull=sync,
    )
    click.echo(json.dumps(output))
    if late:
        os._exit(0)  # the interpreter cannot shut down while a thread reads stdin, and dying is always safe
    raise click.exceptions.Exit
