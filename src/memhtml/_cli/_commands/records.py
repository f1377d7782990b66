"""The commands that look at records, and say whether they helped."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from memhtml._api.operation import Fx
from memhtml._api.operations import store
from memhtml._cli._frame import Invocation, Lines, Once, Reply, command, details, short, text
from memhtml._cli._options import FILTERS, MEMORY_TYPE, record_paths
from memhtml._core.format.paths import BUCKETS

if TYPE_CHECKING:
    from memhtml.access import Reinforced, Signal
    from memhtml.record import Record
    from memhtml.store import HistoryEvent, Page


@command("read", waits=False)
@click.argument("path", shell_complete=record_paths)
async def read(fx: Fx, call: Invocation, path: str) -> Reply:
    """Show one record, and count it as used.

    \b
    Example:
      memhtml read projects/billing/retry-limit.html
    """
    answer = await store.read(fx, call.store(fx), path)
    return answer, _show_record(answer.result, answer.data["incoming"])


def _show_record(record: Record, incoming: list[dict[str, str]]) -> Lines:
    yield text(record.title, "bold") + text("  (archived)" * record.archived, "yellow")
    body = text(record.text)
    body.highlight_words([record.claim], "cyan")
    yield from (body, "")
    facts = {
        "path": record.path,
        "type": record.memory_type,
        "status": record.task_status,
        "due": record.due_at,
        "updated": record.updated_at,
        "author": record.author,
        "importance": record.importance,
        "confidence": record.confidence,
        "tags": ", ".join(record.tags),
        "entities": ", ".join(record.entities),
        "superseded by": record.superseded_by and record.superseded_by[1:],
    }
    rows = [*facts.items(), *((edge.rel, edge.href[1:]) for edge in record.links)]
    rows += [(f"{edge['rel']} from", edge["path"]) for edge in incoming]
    rows += [("warning", warning) for warning in record.warnings]
    yield details(rows)


@command("list", waits=False)
@click.option(
    "--type", "memory_type", cls=Once, type=MEMORY_TYPE, metavar="TYPE", help="Only this type, such as task."
)
@FILTERS
@click.option("--tag", cls=Once, metavar="TAG", help="Only with this tag.")
@click.option("--para", type=click.Choice(BUCKETS, case_sensitive=False), help="Only in this top folder.")
@click.option("--limit", type=click.IntRange(1), default=50, metavar="N", help="50 by default, 500 at most.")
@click.option("--cursor", metavar="PATH", help="Go on after this path, the last of the page before.")
async def list_records(fx: Fx, call: Invocation, **options: Any) -> Reply:
    """List records, in the order of their paths.

    \b
    Example:
      memhtml list --workspace billing --type task
    """
    answer = await store.list_records(fx, call.store(fx), **options)
    return answer, _show_page(answer.result)


def _show_page(page: Page) -> Lines:
    for record in page.records:
        yield text(record.path, "bold") + text(f"  {record.memory_type}", "dim")
        yield f"  {record.claim}"
    if page.next_cursor:
        yield text(f"There are more: add --cursor {page.next_cursor}", "yellow")
    elif not page.records:
        yield "No records."


@command("history", waits=False)
@click.argument("path", shell_complete=record_paths)
async def history(fx: Fx, call: Invocation, path: str) -> Reply:
    """Tell a record's life, across moves and corrections.

    PATH may be any that the record, or one that it corrected, has ever had.

    \b
    Example:
      memhtml history areas/inbox/retry-limit.html
    """
    answer = await store.history(fx, call.store(fx), path)
    return answer, _show_events(answer.result)


def _show_events(events: tuple[HistoryEvent, ...]) -> Lines:
    for event in events:
        when = text(f"{event.at:%Y-%m-%d %H:%M}Z {short(event.commit_sha)}  ", "dim")
        yield when + text(f"{event.kind:<9} ", "bold") + text(event.path)
        if event.kind in ("written", "corrected"):
            yield text(f"    {event.claim}", "cyan")
        elif event.kind == "edited":
            yield f"    {event.subject}"
        elif event.reason:
            yield f"    because: {event.reason}"


@command("reinforce")
@click.argument("paths", nargs=-1, required=True, shell_complete=record_paths)
@click.option(
    "--signal",
    type=click.Choice(store.SIGNALS, case_sensitive=False),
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
    answer = await store.reinforce(fx, call.store(fx), paths, signal)
    return answer, _show_reinforced(answer.result)


def _show_reinforced(done: Reinforced) -> Lines:
    noun = "read" if done.signal == "neutral" else "rating"
    for path in done.bumped:
        yield f"Counted a {done.signal} signal for {path}"
    for path in done.cooled_down:
        yield text(f"Not counted for {path}: it had a {noun} in the last 15 minutes", "yellow")
