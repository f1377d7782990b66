"""The command that removes a record from all of history."""

from __future__ import annotations

from datetime import timedelta
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import click

from memhtml._api.operation import Fx, Problem
from memhtml._api.operations import review
from memhtml._cli._commands.upkeep import REMOTE, TIMEOUT, show_purged
from memhtml._cli._frame import Invocation, Lines, Reply, command, text
from memhtml._cli._options import record_paths
from memhtml.failures.advice import install_extra

if TYPE_CHECKING:
    from memhtml.store import Purged


@command("purge")
@click.argument("path", required=False, shell_complete=record_paths)
@click.option("--yes", is_flag=True, help="Do it. Without this, it only shows what it would do.")
@click.option("--push", is_flag=True, help="Also sync, and replace the remote's branch with the new history.")
@REMOTE
@TIMEOUT
async def purge(fx: Fx, call: Invocation, yes: bool, timeout: int, **options: Any) -> Reply:
    """Remove a record, and those that it corrected, from all of history. This cannot be undone.

    A credential in it must still be rotated. Every other clone then needs `memhtml sync --adopt`. Without PATH, it
    finishes or pushes an earlier purge. It needs the purge extra.

    \b
    Example:
      memhtml purge areas/inbox/deploy-token.html
      memhtml purge areas/inbox/deploy-token.html --yes --push
    """
    if yes and not find_spec("git_filter_repo"):
        fx.fail(Problem("ERR_MISSING_EXTRA", "a purge needs the purge extra", (install_extra("purge"),)))
    answer = await review.purge(
        fx, call.store(fx), dry_run=not yes, timeout=timedelta(seconds=timeout), **options
    )
    return answer, _with_next_step(answer.result)


def _with_next_step(done: Purged) -> Lines:
    yield from show_purged(done)
    if done.dry_run:
        yield text("Nothing was changed. Add --yes to do it; it cannot be undone.", "bold")
    elif done.synced:
        yield "Now run `memhtml sync --adopt` in every other clone."
    else:
        yield "If the record was ever synced, the remote has it until you run `memhtml purge --yes --push`."
