"""The commands for the counters, and for exchange with other machines."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, get_args

import click

from memhtml._api import access as _wire
from memhtml._api.encoding import plain
from memhtml._cli._completion import record_paths
from memhtml._cli._frame import Fx, Invocation, Reply, command, group, text
from memhtml._cli._options import opened, short
from memhtml.access import Reinforced, Signal

if TYPE_CHECKING:
    from rich.console import RenderableType

    from memhtml.sync import Synced

_MOST_SHOWN = 50
_RESOLUTIONS = {
    "merged": "has the edits of both sides",
    "renamed": "was renamed, since another record has {}",
    "deduped": "also stands for the same fact from {}",
    "repointed": "has edges that followed their targets",
    "contradicts": "contradicts {}",
}


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


@command("reinforce")
@click.argument("paths", nargs=-1, required=True, shell_complete=record_paths)
@click.option(
    "--signal",
    type=click.Choice(get_args(Signal), case_sensitive=False),
    default="neutral",
    show_default=True,
    help="Whether the records helped, misled, or were only used.",
)
async def reinforce(fx: Fx, call: Invocation, paths: tuple[str, ...], signal: Signal) -> Reply:
    """Say whether records helped. Search favours those that did.

    One rating of a record counts every 15 minutes, and one read, which is what a neutral signal is.

    \b
    Example:
      memhtml reinforce projects/billing/retry-limit.html --signal positive
    """
    with opened(fx, call) as store:
        done = await fx(store.reinforce(paths, signal))
    return Reply("memory.reinforced", plain(done), lambda: _show_reinforced(done))


def _show_reinforced(done: Reinforced) -> Iterator[RenderableType]:
    noun = "read" if done.signal == "neutral" else "rating"
    for path in done.bumped:
        yield f"Counted a {done.signal} signal for {path}"
    for path in done.cooled_down:
        yield text(f"Not counted for {path}: it had a {noun} in the last 15 minutes", "yellow")


state = group(
    "state",
    """Keep the counts of reads and ratings in git.

    They live in .memhtml/state.db, which git ignores. `memhtml sync` exports and imports them by itself.

    \b
    Example:
      memhtml state export
    """,
)


@command("export", state)
async def export_state(fx: Fx, call: Invocation) -> Reply:
    """Commit this machine's counters. With nothing new it commits nothing, so it can run on a schedule.

    \b
    Example:
      memhtml state export
    """
    with opened(fx, call) as store:
        done = await fx(store.export_state())
    rows = _count(done.rows, "row")
    commit = f" in {short(done.commit_sha)}" if done.commit_sha else ""
    said = f"Exported {rows} to {done.path}{commit}" if done.written else f"{done.path} is up to date: {rows}"
    return Reply("state.export", plain(done), lambda: [said])


@command("import", state)
async def import_state(fx: Fx, call: Invocation) -> Reply:
    """Take in the counters that git has, as after a clone or a pull. No count falls or doubles.

    \b
    Example:
      git pull && memhtml state import
    """
    with opened(fx, call) as store:
        done = await fx(store.import_state())

    def show() -> Iterator[RenderableType]:
        ahead = "; this machine is ahead on the rest" * (done.restored < done.rows)
        yield f"Restored {done.restored:,} of {_count(done.rows, 'row')} from {done.path}{ahead}"
        if done.skipped:
            yield text(f"Skipped {_count(done.skipped, 'line')} that could not be read", "yellow")

    return Reply("state.import", _wire.imported(done), show)


@command("sync")
@click.option("--remote", metavar="NAME", help="The git remote. [default: the branch's upstream, or origin]")
@click.option("--republish", is_flag=True, help="Push even the commits that the remote has had and dropped.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 86_400),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="The limit on each call to the remote.",
)
async def sync(fx: Fx, call: Invocation, remote: str | None, republish: bool, timeout: int) -> Reply:
    """Exchange records and counters with a git remote.

    It fetches, merges and pushes, and never prompts or forces a push. What it cannot merge it reports, and leaves
    the store as it was.

    \b
    Example:
      git -C ~/memhtml remote add origin git@example.com:me/memory.git
      memhtml sync
      git clone -b main git@example.com:me/memory.git ~/memhtml    # elsewhere
    """
    with opened(fx, call) as store:
        done = await fx(store.sync(remote=remote, republish=republish, timeout=timedelta(seconds=timeout)))
    return Reply("sync.report", plain(done), lambda: _show_synced(done))


def _show_synced(done: Synced) -> Iterator[RenderableType]:
    moved = f": pulled {_count(done.pulled, 'commit')}, pushed {done.pushed:,}" * bool(
        done.pulled or done.pushed
    )
    yield f"In step with {done.remote}/{done.branch} at {short(done.head_sha)}{moved}"
    for it in done.resolutions[:_MOST_SHOWN]:
        yield f"  {it.path} {_RESOLUTIONS[it.kind].format(it.other)}"
    if (more := len(done.resolutions) - _MOST_SHOWN) > 0:
        yield f"  and {more:,} more"
