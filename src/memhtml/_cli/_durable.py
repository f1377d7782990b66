"""``memhtml durable``: look inside a state file."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from memhtml._api.durable import Row, conversation_data, delivery_data, entry_data, history_data, state_data
from memhtml._cli._frame import Fx, Invocation, Problem, Reply, command, group, table, text
from memhtml.durable import Address, ConversationId, EntryId, Inspector

if TYPE_CHECKING:
    from rich.console import RenderableType

durable = group(
    "durable",
    """Look inside a file that memhtml.durable wrote.

    These commands never change the file, and are safe while programs are writing to it. Tables shorten long
    values; --json gives them whole. The memory store plays no part.

    \b
    Example:
      memhtml durable states agent.db
      memhtml durable history agent.db app.todos
    """,
)

_file = click.argument("file")
_limit = click.option(
    "--limit",
    type=click.IntRange(min=1),
    default=50,
    show_default=True,
    help="Show the newest N.",
    metavar="N",
)


def _brief(value: object) -> str:
    shown = json.dumps(value, ensure_ascii=False)
    return shown if len(shown) <= 160 else f"{shown[:159]}…"


def _listing(name: str, rows: list[Row], columns: Sequence[str]) -> Reply:
    def show() -> Iterator[RenderableType]:
        cells = ([_brief(row[key]) if key == "data" else row[key] for key in columns] for row in rows)
        yield table(columns, cells) if rows else f"No {name}."

    return Reply(f"durable.{name}", {name: rows}, show)


@command("conversations", durable)
@_file
async def conversations(fx: Fx, call: Invocation, file: str) -> Reply:
    """List the conversations, and where each fork began.

    `entries` counts those that the conversation wrote itself.

    \b
    Example:
      memhtml durable conversations agent.db
    """
    counts = await fx(Inspector(file).conversations())
    rows = [conversation_data(found, count) for found, count in counts.items()]
    return _listing("conversations", rows, ("id", "entries", "parent", "at"))


@command("entries", durable)
@_file
@click.option(
    "--conversation", type=int, default=1, show_default=True, metavar="ID", help="Whose transcript."
)
@click.option("--before", type=int, metavar="ID", help="Only entries before this one, to page back.")
@_limit
async def entries(
    fx: Fx, call: Invocation, file: str, conversation: ConversationId, before: EntryId | None, limit: int
) -> Reply:
    """Show the end of a transcript, inherited entries included.

    \b
    Example:
      memhtml durable entries agent.db --limit 5
    """
    rows = list(map(entry_data, await fx(Inspector(file).entries(conversation, before=before, limit=limit))))
    return _listing("entries", rows, ("id", "seq", "kind", "data"))


@command("states", durable)
@_file
@click.option("--kind", metavar="KIND", help="Only this kind of state.")
@click.option("--retired", is_flag=True, help="Include values that have been retired.")
async def states(fx: Fx, call: Invocation, file: str, kind: str | None, retired: bool) -> Reply:
    """List the state, with each current value.

    \b
    Example:
      memhtml durable states agent.db --kind app.todos
    """
    rows = list(map(state_data, await fx(Inspector(file).states(kind, retired=retired))))

    def cells(row: Row) -> tuple[object, ...]:
        owner = f"{row['scope']} {row['owner'] or ''}"
        key = None if row["key"] is None else _brief(row["key"])
        return row["kind"], owner, key, row["version"], row["retiredAt"] or row["changedAt"], _value(row)

    def show() -> Iterator[RenderableType]:
        headings = ("kind", "owner", "key", "version", "seq", "value")
        yield table(headings, map(cells, rows)) if rows else "No states."

    return Reply("durable.states", {"states": rows}, show)


def _value(row: Row) -> object:
    return text("retired", "dim") if row["retiredAt"] else _brief(row["value"])


@command("history", durable)
@_file
@click.argument("kind")
@click.option("--owner", type=int, metavar="ID", help="The conversation or task, if several have this kind.")
@click.option("--key", metavar="KEY", help="The member of a family.")
@_limit
async def history(
    fx: Fx, call: Invocation, file: str, kind: str, owner: int | None, key: str | None, limit: int
) -> Reply:
    """Show how one value changed: its bases and JSON Patch deltas.

    State that is not rewindable keeps only the revisions since its newest base.

    \b
    Example:
      memhtml durable history agent.db app.todos --owner 1
    """
    known = await fx(Inspector(file).addresses(kind))
    matches = [found for found in known if owner in (None, found.owner) and key == found.key]
    if len(matches) != 1:
        fx.fail(_unclear(kind, matches or known, ambiguous=bool(matches)))
    lives = list(map(history_data, await fx(Inspector(file).history(matches[0], limit=limit))))

    def cells(revision: Row) -> tuple[object, ...]:
        stored = f"base v{revision['version']}" if "base" in revision else "delta"
        return (
            revision["number"],
            revision["seq"],
            stored,
            _brief(revision.get("base", revision.get("patch"))),
        )

    def show() -> Iterator[RenderableType]:
        for life in lives:
            yield text(f"{matches[0]}, {life['history']}, created at seq {life['createdAt']}", "bold")
            if life["revisions"]:
                yield table(("revision", "seq", "stored", "content"), map(cells, life["revisions"]))
            yield f"retired at seq {life['retiredAt']}" if life["retiredAt"] else f"now {_value(life)}"

    return Reply("durable.history", {"incarnations": lives}, show)


def _unclear(kind: str, near: Sequence[Address], *, ambiguous: bool) -> Problem:
    advice = [f"Choose with --owner and --key: {', '.join(map(str, near[:5]))}."] if near else []
    advice.append("`memhtml durable states FILE --retired` lists every value.")
    if ambiguous:
        return Problem("ERR_MISSING_ARGUMENT", f"{len(near)} values have the kind {kind!r}", tuple(advice), 2)
    return Problem("ERR_PATH_NOT_FOUND", f"the file holds no such value of the kind {kind!r}", tuple(advice))


@command("deliveries", durable)
@_file
async def deliveries(fx: Fx, call: Invocation, file: str) -> Reply:
    """List the memories that commits queued: pending, delivered or refused.

    \b
    Example:
      memhtml durable deliveries agent.db
    """
    rows = list(map(delivery_data, await fx(Inspector(file).deliveries())))
    return _listing("deliveries", rows, ("seq", "title", "status", "path", "reason"))
