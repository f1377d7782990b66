"""The commands that show what agents have changed, and take it back."""

from __future__ import annotations

from collections.abc import Iterable

import click

from memhtml._api.operations import review
from memhtml._api.problems import Fx, Json
from memhtml._cli._frame import ALLOW_SECRETS, Invocation, Reply, command
from memhtml._cli._terminal import Lines, cautioned, short, text
from memhtml._core.format.times import local_time
from memhtml.store import ChangePage, LogEvent, LoggedChange, LogPage


@command("log", waits=False)
async def log(fx: Fx, call: Invocation, request: review.Log) -> Reply:
    """Show recent changes, newest first, with who made them and why.

    \b
    Example:
      memhtml log --since 2031-01-01 --workspace billing
    """
    answer = await review.log(fx, await call.memory(fx), request)
    return answer, _show_log(answer.result)


def _show_log(page: LogPage) -> Lines:
    yield from _show_each(page.changes)
    if page.next_cursor:
        yield text(f"There are more: add --cursor {page.next_cursor}", "yellow")
    elif not page.changes:
        yield "No changes."


@command("changes")
@click.option(
    "--watch", is_flag=True, help="Go on until stopped, by default from now. A pipe gets a line a page."
)
async def changes(fx: Fx, call: Invocation, request: review.Changes, *, watch: bool) -> Reply:
    """Show every change since a cursor, oldest first.

    \b
    Example:
      memhtml changes --limit 500
      memhtml changes --watch --after start
    """
    if not watch:
        answer = await review.changes(fx, call.store(fx), request)
        return answer, _show_changes(answer.result)
    call.dense |= not call.for_people
    async for answer in review.watch(fx, call.store(fx), request):
        call.finish((answer, _show_changes(answer.result)))
    raise click.exceptions.Exit


def _show_changes(page: ChangePage) -> Lines:
    yield from _show_each(page.changes)
    if page.purged:
        yield text("A purge has erased records.", "bold")
    yield text(f"{'There are more' if page.has_more else 'For later ones'}: --after {page.cursor}", "yellow")


def _show_each(changes: Iterable[LoggedChange]) -> Lines:
    for change in changes:
        who = change.author + (f" on {change.device}" if change.device else "")
        if change.person not in (None, change.author):
            who += f" for {change.person}"
        if change.store:
            who += f", in the {change.store} store"
        if change.undone_by:
            who += f" (undone by {short(change.undone_by)})"
        yield text(short(change.commit_sha), "yellow") + text(f" {local_time(change.at)} {who}", "dim")
        for event in change.events:
            yield text(f"  {event.kind:<9} ", "bold") + text(_places(event))
            yield text(f"    {event.claim}", "cyan")
        if change.omitted:
            yield f"  and {change.omitted:,} more" + ("" if change.is_counted else " files")
        if change.reason or not change.subject.startswith(("memhtml(write)", "memhtml(link)")):
            yield text(f"  because: {change.reason}" if change.reason else f"  {change.subject}", "dim")


def _places(event: LogEvent) -> str:
    if event.rel:
        return f"{event.path} {event.rel} {event.other_path}"
    relation = "replaces" if event.kind == "corrected" else "was"
    return event.path + (f" ({relation} {event.other_path})" if event.other_path else "")


@command("undo")
@ALLOW_SECRETS
async def undo(fx: Fx, call: Invocation, request: review.Undo) -> Reply:
    """Take one change back, as a new commit.

    What it wrote is archived, and all else goes back to how it was. If later changes depend on it, they are named
    and nothing is done. COMMIT is an id from `memhtml log`, or HEAD for the last commit. In a team's project,
    that is personal:HEAD or team:HEAD.

    \b
    Example:
      memhtml undo 3f2a9c41d0 --reason "the agent misread the ticket"
    """
    answer = await review.undo(fx, await call.memory(fx), request)
    done = answer.result
    said = f"Undid {short(done.undone_sha)} {done.subject} ({short(done.commit_sha)})"
    return answer, cautioned(
        [said, f"  To take this back: memhtml undo {short(done.commit_sha)}"], done.warnings
    )


@command("conflicts", waits=False)
async def conflicts(fx: Fx, call: Invocation, request: review.Conflicts) -> Reply:
    """List the records that contradict each other.

    Each pair comes with the commands that settle it.

    \b
    Example:
      memhtml conflicts --workspace billing
    """
    answer = await review.conflicts(fx, await call.memory(fx), request)
    return answer, _show_conflicts(answer.data["conflicts"])


def _show_conflicts(conflicts: list[Json]) -> Lines:
    for conflict in conflicts:
        for side, choice in (("newer", "keepNewer"), ("older", "keepOlder")):
            record = conflict[side]
            who = ", ".join(filter(None, map(record.get, ("store", "person", "author"))))
            yield text(record["claim"], "cyan") + text(
                f"  {local_time(record['createdAt'])} {who}",
                "dim",
            )
            yield f"  keep this: {conflict['commands'][choice]}"
            if record.get("inLongNote"):
                yield f"  It is one sentence of {record['path']}. If it is wrong, edit it, and keep the note."
        yield from (f"  keep both: {conflict['commands']['keepBoth']}", "")
    if not conflicts:
        yield "No conflicts."


@command("settle")
@ALLOW_SECRETS
async def settle(fx: Fx, call: Invocation, request: review.Settle) -> Reply:
    """End a conflict, by keeping one record or both.

    KEEP stays and supersedes OTHER, which is archived.

    \b
    Example:
      memhtml settle projects/billing/retry-limit-2.html projects/billing/retry-limit.html
    """
    answer = await review.settle(fx, await call.memory(fx), request)
    done = answer.result
    archived = [f"  The other is archived as {done.archived_path}"] if done.archived_path else []
    said = f"Kept {' and '.join(done.kept)} ({short(done.commit_sha)})"
    return answer, cautioned([said, *archived], done.warnings)
