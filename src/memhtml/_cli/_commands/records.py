"""The commands that look at records, and say whether they helped."""

from __future__ import annotations

import re
import shlex
from typing import TYPE_CHECKING

from memhtml._api.operations import records
from memhtml._api.problems import Fx
from memhtml._cli._frame import Invocation, Reply, command
from memhtml._cli._terminal import Lines, details, origin, short, text, text_block
from memhtml._core.format.fields import FIELDS
from memhtml._core.format.times import local_time

if TYPE_CHECKING:
    from memhtml.access import Reinforced
    from memhtml.record import Record
    from memhtml.store import HistoryEvent


@command("read", waits=False)
async def read(fx: Fx, call: Invocation, request: records.Read) -> Reply:
    """Show one record, and count it as used.

    Here and in every command, id:ID may stand for the path of the record that has that id.

    \b
    Example:
      memhtml read projects/billing/retry-limit.html
    """
    answer = await records.read(fx, await call.memory(fx), request)
    return answer, _show_record(answer.result)


def _show_record(detail: records.Detail) -> Lines:
    record = detail.record
    state = "  (archived)" if record.archived else "  (expired)" if record.expired else ""
    state += "  (stale)" if detail.check and detail.check.stale else ""
    yield text(record.title, "bold") + text(state, "yellow")
    rows = [("path", record.name), ("person", record.person or "")]
    for field in FIELDS:
        if field.name not in ("title", "status", "stated_hash", "evidence"):
            label = field.name if field.is_list else field.flag.removesuffix("-at")
            values = map(str, field.stated_by(record))
            shown = map(local_time, values) if field.kind.shape == "time" else values
            rows.append((re.sub("[-_]", " ", label), ", ".join(shown)))
    rows += [(edge.rel, edge.href[1:]) for edge in record.links]
    rows += [(f"{rel} from", path) for rel, path in detail.incoming]
    rows += [("waiting for", task.name) for task in detail.blockers]
    rows += [("contradicted by", rival.name) for rival in detail.rivals]
    rows += [("code", str(cite)) for cite in detail.check.cites] if detail.check else []
    rows += [("warning", warning) for warning in record.warnings]
    yield from (details(rows), text("─" * 40, "dim"))
    # The text keeps its lines and can be copied, so it comes last, where it cannot pose as a detail.
    body = text_block(detail.text, indent="")
    body.highlight_words([record.claim], "cyan")
    yield body


@command("list", waits=False)
async def list_records(fx: Fx, call: Invocation, request: records.List) -> Reply:
    """List records, by path or newest first.

    \b
    Example:
      memhtml list --workspace billing --status open
    """
    answer = await records.list_records(fx, await call.memory(fx), request)
    return answer, _show_page(answer.result)


def _show_page(page: records.Listed) -> Lines:
    for record in page.records:
        yield (
            text(record.name, "bold")
            + text(f"  {_kind(record)}{origin(record)}", "dim")
            + text(_waiting(page.blockers.get(record.name, ())), "yellow")
        )
        yield f"  {record.claim}"
    if page.next_cursor:
        yield text(f"There are more: add --cursor {shlex.quote(page.next_cursor)}", "yellow")
    elif not page.records:
        yield "No records."


def _kind(record: Record) -> str:
    """The record's type, with a task's status and deadline, and whether it has expired."""
    due = record.due_at and f"due {local_time(record.due_at)}"
    expired = "expired" if record.expired else None
    return ", ".join(filter(None, (record.memory_type, record.task_status, due, expired)))


def _waiting(blockers: tuple[Record, ...]) -> str:
    more = f" and {len(blockers) - 1:,} more" if len(blockers) > 1 else ""
    return f", waiting for {blockers[0].name}{more}" if blockers else ""


@command("history", waits=False)
async def history(fx: Fx, call: Invocation, request: records.History) -> Reply:
    """Tell a record's life, across moves and corrections.

    PATH may be any that the record, or one that it corrected, has ever had. It may also be id:ID.

    \b
    Example:
      memhtml history areas/inbox/retry-limit.html
    """
    answer = await records.history(fx, await call.memory(fx), request)
    return answer, _show_events(answer.result)


def _show_events(events: tuple[HistoryEvent, ...]) -> Lines:
    for event in events:
        when = text(f"{local_time(event.at)} {short(event.commit_sha)}  ", "dim")
        yield (
            when + text(f"{event.kind:<9} ", "bold") + text(event.path) + text(f"  by {event.author}", "dim")
        )
        if event.kind in ("written", "corrected"):
            yield text(f"    {event.claim}", "cyan")
        elif diff := event.diff:
            if event.reason:
                yield f"    because: {event.reason}"
            colours = {"+": "green", "-": "red"}
            yield from (text(f"    {line}", colours.get(line[0], "dim")) for line in diff.split("\n") if line)
        elif event.kind == "edited":
            yield f"    {event.subject}"
        elif event.reason:
            yield f"    because: {event.reason}"


@command("reinforce")
async def reinforce(fx: Fx, call: Invocation, request: records.Reinforce) -> Reply:
    """Say whether records helped. Search favours those that did.

    One rating of a record counts every 15 minutes, and one read, which is what a neutral signal is.

    \b
    Example:
      memhtml reinforce projects/billing/retry-limit.html --signal positive
    """
    answer = await records.reinforce(fx, await call.memory(fx), request)
    return answer, _show_reinforced(answer.result)


def _show_reinforced(done: Reinforced) -> Lines:
    noun = "read" if done.signal == "neutral" else "rating"
    for path in done.bumped:
        yield f"Counted a {done.signal} signal for {path}"
    for path in done.cooled_down:
        yield text(f"Not counted for {path}: it had a {noun} in the last 15 minutes", "yellow")
