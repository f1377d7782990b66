"""The commands that look at records."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from memhtml._api import store as _wire
from memhtml._cli._completion import record_paths
from memhtml._cli._frame import Fx, Invocation, Reply, command, table, text
from memhtml._cli._options import MEMORY_TYPE, facet_option, opened, short
from memhtml._core.format.paths import BUCKETS
from memhtml.record import Record
from memhtml.store import HistoryEvent, Page

if TYPE_CHECKING:
    from rich.console import RenderableType


@command("read", waits=False)
@click.argument("path", shell_complete=record_paths)
async def read(fx: Fx, call: Invocation, path: str) -> Reply:
    """Show one record, and count it as used.

    \b
    Example:
      memhtml read projects/billing/retry-limit.html
    """
    with opened(fx, call) as store:
        record = await fx(store.read(path))
    return Reply("memory.detail", _wire.detail(record), lambda: _show_record(record))


def _show_record(record: Record) -> Iterator[RenderableType]:
    yield text(record.title, "bold") + text("  (archived)" * record.archived, "yellow")
    body = text(record.body_text)
    body.highlight_words([record.claim], "cyan")
    yield from (body, "")
    facts = {
        "path": record.path,
        "type": record.memory_type,
        "status": record.task_status,
        "due": record.due_at,
        "updated": record.updated_at,
        "importance": record.importance,
        "confidence": record.confidence,
        "tags": ", ".join(record.tags) or None,
        "entities": ", ".join(record.entities) or None,
        "superseded by": record.superseded_by and record.superseded_by[1:],
    }
    rows = [*facts.items(), *((edge.rel, edge.href[1:]) for edge in record.links)]
    rows += [("warning", warning) for warning in record.warnings]
    yield table((), ((text(name, "dim"), value) for name, value in rows if value is not None))


@command("list", waits=False)
@click.option("--type", "memory_type", type=MEMORY_TYPE, metavar="TYPE", help="Only this type, such as task.")
@click.option("--workspace", metavar="NAME", help="Only under projects/NAME/.")
@click.option("--tag", metavar="TAG", help="Only with this tag.")
@click.option("--entity", metavar="TYPE:NAME", help="Only about this entity.")
@facet_option
@click.option("--para", type=click.Choice(BUCKETS, case_sensitive=False), help="Only in this top folder.")
@click.option("--include-archived", is_flag=True, help="Archived records too.")
@click.option("--limit", type=click.IntRange(1), default=50, metavar="N", help="50 by default, 500 at most.")
@click.option("--cursor", metavar="PATH", help="Go on after this path, the last of the page before.")
async def list_records(fx: Fx, call: Invocation, limit: int, **options: Any) -> Reply:
    """List records, in the order of their paths.

    \b
    Example:
      memhtml list --workspace billing --type task
    """
    with opened(fx, call) as store:
        page = await fx(store.list(limit=min(limit, _wire.MOST_LISTED), **options))
    return Reply("memory.list", _wire.listed(page), lambda: _show_page(page))


def _show_page(page: Page) -> Iterator[RenderableType]:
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
    with opened(fx, call) as store:
        events = await fx(store.history(path))
    return Reply("memory.history", _wire.history(events), lambda: _show_events(events))


def _show_events(events: tuple[HistoryEvent, ...]) -> Iterator[RenderableType]:
    for event in events:
        when = text(f"{event.at:%Y-%m-%d %H:%M}Z {short(event.commit_sha)}  ", "dim")
        yield when + text(f"{event.kind:<9} ", "bold") + text(event.path)
        if event.kind in ("written", "corrected"):
            yield text(f"    {event.claim}", "cyan")
        elif event.kind == "edited":
            yield f"    {event.subject}"
        elif event.reason:
            yield f"    because: {event.reason}"
