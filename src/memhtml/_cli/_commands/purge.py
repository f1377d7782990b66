"""The command that removes a record from all of history."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING

from memhtml._api.operations import upkeep
from memhtml._api.problems import Fx, Json, Problem
from memhtml._cli._commands.upkeep import show_purged
from memhtml._cli._frame import Invocation, Reply, command
from memhtml._cli._terminal import Lines, text
from memhtml.failures.advice import install_extra

if TYPE_CHECKING:
    from memhtml.store import Purged


@command("purge")
async def purge(fx: Fx, call: Invocation, request: upkeep.Purge) -> Reply:
    """Erase a record and its earlier versions from all of history. This cannot be undone.

    A credential in it must still be rotated. Every other clone then needs `memhtml sync --adopt`. With the flags
    of a filter in place of PATH, it removes every record that they mean, archived or not. With neither, it finishes
    or pushes an earlier purge. It needs the purge extra.

    \b
    Example:
      memhtml purge areas/inbox/deploy-token.html
      memhtml purge areas/inbox/deploy-token.html --yes --push
      memhtml purge --workspace billing --tag customer-data --yes
    """
    if request.yes and not find_spec("git_filter_repo"):
        fx.fail(Problem("ERR_MISSING_EXTRA", "a purge needs the purge extra", (install_extra("purge"),)))
    answer = await upkeep.purge(fx, await call.memory(fx), request)
    return answer, _with_next_step(answer.result, answer.data)


def _with_next_step(done: Purged, data: Json) -> Lines:
    only = " --only team" if data.get("store") == "team" else ""
    yield from show_purged(done)
    for copy in data.get("copies", ()):
        yield text(f"The other store has a copy, which needs a purge of its own: {copy}", "yellow")
    if done.dry_run:
        yield text("Nothing was changed. Add --yes to do it; it cannot be undone.", "bold")
    elif done.synced:
        yield f"Now run `memhtml sync --adopt{only}` in every other clone."
    else:
        yield f"If the record was ever synced, the remote has it until you run `memhtml purge --yes --push{only}`."
