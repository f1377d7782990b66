"""``memhtml durable``: look inside a state file, or copy it."""

from __future__ import annotations

import json

from memhtml._api.operation import Answer
from memhtml._api.operations import durable as api
from memhtml._api.problems import Fx, Json, Problem
from memhtml._cli._frame import Invocation, Reply, command, group
from memhtml._cli._terminal import Lines, table, text

durable = group(
    "durable",
    """Look inside the state that memhtml.durable wrote, or copy it.

    FILE is a state file or a postgresql:// URL. Give a password in PGPASSWORD, where other users cannot see it.
    Apart from copy, these commands change nothing, and are safe while programs write. Tables shorten long
    values; --json gives them whole. The memory store plays no part.

    \b
    Example:
      memhtml durable states agent.db
      memhtml durable history agent.db app.todos
    """,
)


def _refuse_a_user(fx: Fx, call: Invocation) -> None:
    """Whoever names a user would take the answer for that user's alone."""
    if call.user is not None:
        reason = "a database holds the state of all users, and --user cannot narrow it"
        fx.fail(Problem("ERR_INVALID_FLAG", reason, ("Leave out --user.",), 2))


def _brief(value: object) -> str:
    shown = json.dumps(value, ensure_ascii=False)
    return shown if len(shown) <= 160 else f"{shown[:159]}…"


def _show_rows(answer: Answer[list[Json]], *columns: str) -> Lines:
    cells = ([_brief(row[key]) if key == "data" else row[key] for key in columns] for row in answer.result)
    yield table(columns, cells) if answer.result else f"No {answer.type.removeprefix('durable.')}."


@command("conversations", durable)
async def conversations(fx: Fx, call: Invocation, request: api.Source) -> Reply:
    """List the conversations, and where each fork began.

    `entries` counts those that the conversation wrote itself.

    \b
    Example:
      memhtml durable conversations agent.db
    """
    _refuse_a_user(fx, call)
    answer = await api.conversations(fx, request)
    return answer, _show_rows(answer, "id", "entries", "parent", "at")


@command("entries", durable)
async def entries(fx: Fx, call: Invocation, request: api.Entries) -> Reply:
    """Show the end of a transcript, inherited entries included.

    \b
    Example:
      memhtml durable entries agent.db --limit 5
    """
    _refuse_a_user(fx, call)
    answer = await api.entries(fx, request)
    if not answer.result:
        others = "`memhtml durable conversations` lists the ids that --conversation takes."
        return answer, [f"No entries in conversation {request.conversation}.", others]
    return answer, _show_rows(answer, "id", "seq", "kind", "data")


@command("states", durable)
async def states(fx: Fx, call: Invocation, request: api.States) -> Reply:
    """List the state, with each current value.

    \b
    Example:
      memhtml durable states agent.db --kind app.todos
    """
    _refuse_a_user(fx, call)
    answer = await api.states(fx, request)
    return answer, _show_states(answer.result)


def _show_states(rows: list[Json]) -> Lines:
    def cells(row: Json) -> tuple[object, ...]:
        owner = f"{row['scope']} {row['owner'] or ''}"
        key = None if row["key"] is None else _brief(row["key"])
        return row["kind"], owner, key, row["version"], row["retiredAt"] or row["changedAt"], _value(row)

    headings = ("kind", "owner", "key", "version", "seq", "value")
    yield table(headings, map(cells, rows)) if rows else "No states."


def _value(row: Json) -> object:
    return text("retired", "dim") if row["retiredAt"] else _brief(row["value"])


@command("history", durable)
async def history(fx: Fx, call: Invocation, request: api.History) -> Reply:
    """Show how one value changed.

    Each revision is a base, which is a whole value, or a JSON Patch. State that is not rewindable keeps only
    the revisions since its newest base.

    \b
    Example:
      memhtml durable history agent.db app.todos --owner 1
    """
    _refuse_a_user(fx, call)
    answer = await api.history(fx, request)
    return answer, _show_history(str(answer.result), answer.data["incarnations"])


def _show_history(address: str, lives: list[Json]) -> Lines:
    def cells(revision: Json) -> tuple[object, ...]:
        stored = f"base v{revision['version']}" if "base" in revision else "delta"
        content = _brief(revision.get("base", revision.get("patch")))
        return revision["number"], revision["seq"], stored, content

    for life in lives:
        yield text(f"{address}, {life['history']}, created at seq {life['createdAt']}", "bold")
        if life["revisions"]:
            yield table(("revision", "seq", "stored", "content"), map(cells, life["revisions"]))
        yield f"retired at seq {life['retiredAt']}" if life["retiredAt"] else f"now {_value(life)}"


@command("copy", durable)
async def copy(fx: Fx, call: Invocation, request: api.Copy) -> Reply:
    """Copy all the state to another database.

    Each of SOURCE and TARGET is a SQLite file or a PostgreSQL URL.

    Stop the programs that write to SOURCE first. It is only read. TARGET is made if it is missing, and is refused
    if it holds other state. If the copy is cut short, run it again: it goes on from where it was.

    \b
    Example:
      memhtml durable copy agent.db moved.db
    """
    _refuse_a_user(fx, call)
    answer = await api.copy(fx, request, call.progress("Copying"))
    done = answer.result
    lines = [f"{done.target} has all {done.rows:,} rows of {done.source}."]
    if done.undelivered:
        lines.append(
            f"Memories that are still to be delivered: {done.undelivered:,}. Deliver them from the copy."
        )
    return answer, lines


@command("deliveries", durable)
async def deliveries(fx: Fx, call: Invocation, request: api.Source) -> Reply:
    """List the memories that commits queued.

    Each is pending, delivered or refused.

    \b
    Example:
      memhtml durable deliveries agent.db
    """
    _refuse_a_user(fx, call)
    answer = await api.deliveries(fx, request)
    return answer, _show_rows(answer, "seq", "title", "status", "path", "reason")
