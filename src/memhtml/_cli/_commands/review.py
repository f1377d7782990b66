"""The commands that show what agents have changed, and take it back."""

from __future__ import annotations

from typing import Any

import click

from memhtml._api.operation import Fx, Json
from memhtml._api.operations import review
from memhtml._api.operations.workspaces import workspace_named
from memhtml._cli._frame import ALLOW_SECRETS, Invocation, Lines, Once, Reply, cautioned, command, short, text
from memhtml._cli._options import record_paths
from memhtml.store import LogEvent, LogPage

_WORKSPACE = click.option(
    "--workspace", cls=Once, metavar="NAME|auto", help="Only this workspace. auto is the current project."
)
_REASON = click.option("--reason", default="", help="Why. It goes in the commit.")


@command("log", waits=False)
@click.option("--since", cls=Once, metavar="TIME", help="Only from this day or time on, in ISO 8601.")
@click.option(
    "--author", cls=Once, metavar="NAME", help="Only by this client, device, session or git author."
)
@_WORKSPACE
@click.option("--limit", type=click.IntRange(1), default=20, metavar="N", help="20 changes by default.")
@click.option("--cursor", metavar="CURSOR", help="Go on where the page before ended.")
async def log(fx: Fx, call: Invocation, workspace: str | None, **options: Any) -> Reply:
    """Show recent changes, newest first, with who made them and why.

    \b
    Example:
      memhtml log --since 2031-01-01 --workspace billing
    """
    answer = await review.log(fx, call.store(fx), workspace=await workspace_named(fx, workspace), **options)
    return answer, _show_log(answer.result)


def _show_log(page: LogPage) -> Lines:
    for change in page.changes:
        who = change.author + (f" on {change.device}" if change.device else "")
        yield text(short(change.commit_sha), "yellow") + text(f" {change.at:%Y-%m-%d %H:%M}Z {who}", "dim")
        for event in change.events:
            yield text(f"  {event.kind:<9} ", "bold") + text(_places(event))
            yield text(f"    {event.claim}", "cyan")
        if change.omitted:
            yield f"  and {change.omitted:,} more files"
        if change.reason or not change.subject.startswith(("memhtml(write)", "memhtml(link)")):
            yield text(f"  because: {change.reason}" if change.reason else f"  {change.subject}", "dim")
    if page.next_cursor:
        yield text(f"There are more: add --cursor {page.next_cursor}", "yellow")
    elif not page.changes:
        yield "No changes."


def _places(event: LogEvent) -> str:
    if event.rel:
        return f"{event.path} {event.rel} {event.other_path}"
    relation = "replaces" if event.kind == "corrected" else "was"
    return event.path + (f" ({relation} {event.other_path})" if event.other_path else "")


@command("undo")
@click.argument("commit")
@_REASON
@ALLOW_SECRETS
async def undo(fx: Fx, call: Invocation, commit: str, reason: str) -> Reply:
    """Take one change back, as a new commit.

    What it wrote is archived, and all else goes back to how it was. If later changes depend on it, they are named
    and nothing is done. COMMIT is an id from `memhtml log`, or HEAD for the last commit.

    \b
    Example:
      memhtml undo 3f2a9c41d0 --reason "the agent misread the ticket"
    """
    answer = await review.undo(fx, call.store(fx), commit, reason)
    done = answer.result
    said = f"Undid {short(done.undone_sha)} {done.subject} ({short(done.commit_sha)})"
    return answer, cautioned(
        [said, f"  To take this back: memhtml undo {short(done.commit_sha)}"], done.warnings
    )


@command("conflicts", waits=False)
@_WORKSPACE
async def conflicts(fx: Fx, call: Invocation, workspace: str | None) -> Reply:
    """List the records that contradict each other.

    Each pair comes with the commands that settle it.

    \b
    Example:
      memhtml conflicts --workspace billing
    """
    answer = await review.conflicts(fx, call.store(fx), await workspace_named(fx, workspace))
    return answer, _show_conflicts(answer.data["conflicts"])


def _show_conflicts(conflicts: list[Json]) -> Lines:
    for conflict in conflicts:
        for side, choice in (("newer", "keepNewer"), ("older", "keepOlder")):
            record = conflict[side]
            yield text(record["claim"], "cyan") + text(
                f"  {record['createdAt']} {record['author'] or ''}", "dim"
            )
            yield f"  keep this: {conflict['commands'][choice]}"
        yield from (f"  keep both: {conflict['commands']['keepBoth']}", "")
    if not conflicts:
        yield "No conflicts."


@command("settle")
@click.argument("keep", shell_complete=record_paths)
@click.argument("other", shell_complete=record_paths)
@click.option("--keep-both", is_flag=True, help="Both hold, so only remove the edge between them.")
@_REASON
@ALLOW_SECRETS
async def settle(fx: Fx, call: Invocation, **options: Any) -> Reply:
    """End a conflict, by keeping one record or both.

    KEEP stays and supersedes OTHER, which is archived.

    \b
    Example:
      memhtml settle projects/billing/retry-limit-2.html projects/billing/retry-limit.html
    """
    answer = await review.settle(fx, call.store(fx), **options)
    done = answer.result
    archived = [f"  The other is archived as {done.archived_path}"] * bool(done.archived_path)
    said = f"Kept {' and '.join(done.kept)} ({short(done.commit_sha)})"
    return answer, cautioned([said, *archived], done.warnings)
