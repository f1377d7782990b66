"""The operations by which a person checks what agents have remembered, and takes it back."""

import re
import shlex
from collections.abc import AsyncIterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, NamedTuple

import attrs

from memhtml._api.encoding import answer, whose
from memhtml._api.memory import (
    Memory,
    StoreName,
    chosen,
    home_of,
    labelled,
    own,
    reason_for,
    stores_of,
    with_hidden_copies,
)
from memhtml._api.operation import Answer, tool
from memhtml._api.operations.drafts import RecordPath
from memhtml._api.operations.filters import resolved
from memhtml._api.operations.workspaces import OnlyWorkspace, checked_workspace, workspace_named
from memhtml._api.problems import Fx, Json, Problem, refuse
from memhtml._api.requests import Argument, Between, Flag, Operand
from memhtml.head import Filter
from memhtml.record import Record
from memhtml.store import LogPage, Store

if TYPE_CHECKING:
    from memhtml.store import ChangePage, Conflict, Settled, Undone

_Reason = Annotated[str, Flag("Why. It goes in the commit.")]


class Log(NamedTuple):
    since: Annotated[
        str | None,
        Flag(
            "Only from this day or time on, in ISO 8601, by default in your zone.",
            "TIME",
            once=True,
            time="moment",
        ),
    ] = None
    author: Annotated[
        str | None, Flag("Only by this client, device, session or git author.", "NAME", once=True)
    ] = None
    workspace: OnlyWorkspace = None
    limit: Annotated[int, Between(1), Flag("20 changes by default.", "N")] = 20
    cursor: Annotated[str | None, Flag("Go on where the page before ended.", "CURSOR")] = None
    only: Annotated[StoreName | None, Flag("In a team's project, this store alone.")] = None


async def log(fx: Fx, memory: Memory, request: Log) -> Answer[LogPage]:
    workspace = await workspace_named(fx, own(memory).root, request.workspace)
    if request.workspace and not workspace:
        refuse(fx, "this folder is in no project, so auto names no workspace; give a name, or leave it out")
    store = chosen(fx, memory, request.only)[1] if request.only else memory
    try:
        page = await fx(
            store.log(
                since=request.since,
                author=request.author,
                workspace=workspace,
                limit=request.limit,
                cursor=request.cursor,
            )
        )
    except TypeError as error:  # a time or a cursor that cannot be read
        refuse(fx, str(error))
    return answer("memory.log", page)


class Changes(NamedTuple):
    after: Annotated[
        str | None,
        Flag(
            "The cursor of a page, a commit's full id, or now. By default, the beginning.",
            "CURSOR",
            once=True,
        ),
    ] = None
    limit: Annotated[int, Between(1), Flag("100 events to a page by default.", "N")] = 100


async def changes(fx: Fx, store: Store, request: Changes) -> "Answer[ChangePage]":
    try:
        return answer("memory.changes", await fx(store.changes(after=request.after, limit=request.limit)))
    except TypeError as error:  # a cursor that cannot be read
        refuse(fx, str(error))


async def watch(fx: Fx, store: Store, request: Changes) -> "AsyncIterator[Answer[ChangePage]]":
    """The first page, even if it is empty, and then each that has news. By default it starts now."""
    yield (first := await changes(fx, store, request._replace(after=request.after or "now")))
    async for result in store.watch(after=first.result.cursor, limit=request.limit):
        yield answer("memory.changes", fx.bind(result))


class Undo(NamedTuple):
    commit: Annotated[str, Operand()]
    reason: _Reason = ""


async def undo(fx: Fx, memory: Memory, request: Undo) -> "Answer[Undone]":
    name, store, commit = await home_of_commit(fx, memory, request.commit)
    reason = await reason_for(fx, memory, name, request.reason)
    done = await fx(store.undo(commit, reason=reason))
    if done.subject.startswith("memhtml(share):"):
        from memhtml._api.unsharing import follow_undo  # late, since few undos are of a share

        done = attrs.evolve(done, warnings=(*done.warnings, *await follow_undo(memory, name, done)))
    return await labelled(memory, name, answer("memory.undone", done))


async def home_of_commit(fx: Fx, memory: Memory, commit: str) -> tuple[str | None, Store, str]:
    """`home_of` for a commit. ``HEAD`` means one in each store, so it needs ``STORE:`` before it."""
    stores, (prefix, _, rest) = stores_of(memory), commit.partition(":")
    if isinstance(memory, Store):
        return None, memory, commit
    if prefix.lower() in stores:
        return prefix.lower(), stores[prefix.lower()], rest
    is_id = re.fullmatch("[0-9a-fA-F]+", commit.strip())
    changes = {name: await fx(store.logged_change(commit)) for name, store in stores.items() if is_id}
    names = [name for name in stores if not is_id or changes[name]]
    if names[1:]:
        choices = " or ".join(f"{name}:{commit}" for name in names)
        fx.fail(Problem("ERR_NOT_UNDOABLE", f"{commit} names no single commit", (f"Give {choices}.",)))
    name = names[0] if names else next(iter(stores))
    return name, stores[name], commit


class Conflicts(NamedTuple):
    workspace: OnlyWorkspace = None


async def conflicts(fx: Fx, memory: Memory, request: Conflicts) -> "Answer[tuple[Conflict, ...]]":
    where = await resolved(fx, own(memory).root, Filter(workspace=checked_workspace(fx, request.workspace)))
    found = await fx(memory.conflicts(where))
    return Answer("memory.conflicts", found, {"conflicts": list(map(_conflict, found))})


def _conflict(conflict: "Conflict") -> Json:
    newer, older = conflict.newer, conflict.older
    commands = {
        "keepNewer": _settling(newer.name, older.name),
        "keepOlder": _settling(older.name, newer.name),
        "keepBoth": _settling(newer.name, older.name, "--keep-both"),
    }
    said = conflict.claims
    return {"newer": _side(newer, said[0]), "older": _side(older, said[1]), "commands": commands}


def _settling(*arguments: str) -> str:
    return shlex.join(["memhtml", "settle", *arguments])


def _side(record: Record, claim: str) -> Json:
    deep: Json = {} if claim == record.claim else {"claim": claim, "inLongNote": True}
    fields = ("id", "title", "claim", "author")
    said = {name: getattr(record, name) for name in fields}
    return {"path": record.name, **said, "createdAt": record.created_at} | deep | whose(record)


class Settle(NamedTuple):
    keep: RecordPath
    other: RecordPath
    keep_both: Annotated[bool, Flag("Both hold, so only remove the edge between them."), Argument()] = False
    reason: _Reason = ""
    if_unchanged: tuple[str, str] | None = None


@tool("memory_settle", "replaces")
async def settle(fx: Fx, memory: Memory, request: Settle) -> "Answer[Settled]":
    """End a conflict: keep stays and other is archived, unless both hold."""
    # The reason goes with the record that is archived, or with both if they are of one store.
    name, _, path = await home_of(fx, memory, request.other)
    settling = partial(
        memory.settle,
        request.keep,
        request.other,
        keep_both=request.keep_both,
        reason=await reason_for(fx, memory, name, request.reason),
        if_unchanged=request.if_unchanged,
    )
    retiring = None if request.keep_both else name
    return answer("memory.settled", await with_hidden_copies(memory, retiring, path, lambda: fx(settling())))
