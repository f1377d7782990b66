"""The operations by which a person checks what agents have remembered, and takes it back."""

import shlex
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Annotated, NamedTuple

from memhtml._api.encoding import answer
from memhtml._api.operation import Answer, tool
from memhtml._api.operations.drafts import RecordPath
from memhtml._api.operations.filters import resolved
from memhtml._api.operations.workspaces import OnlyWorkspace, checked_workspace, workspace_named
from memhtml._api.problems import Fx, Json, refuse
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


async def log(fx: Fx, store: Store, request: Log) -> Answer[LogPage]:
    workspace = await workspace_named(fx, store.root, request.workspace)
    if request.workspace and not workspace:
        refuse(fx, "this folder is in no project, so auto names no workspace; give a name, or leave it out")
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


async def undo(fx: Fx, store: Store, request: Undo) -> "Answer[Undone]":
    return answer("memory.undone", await fx(store.undo(request.commit, reason=request.reason)))


class Conflicts(NamedTuple):
    workspace: OnlyWorkspace = None


async def conflicts(fx: Fx, store: Store, request: Conflicts) -> "Answer[tuple[Conflict, ...]]":
    where = await resolved(fx, store.root, Filter(workspace=checked_workspace(fx, request.workspace)))
    found = await fx(store.conflicts(where))
    return Answer("memory.conflicts", found, {"conflicts": list(map(_conflict, found))})


def _conflict(conflict: "Conflict") -> Json:
    newer, older = conflict.newer, conflict.older
    commands = {
        "keepNewer": _settling(newer.path, older.path),
        "keepOlder": _settling(older.path, newer.path),
        "keepBoth": _settling(newer.path, older.path, "--keep-both"),
    }
    said = conflict.claims
    return {"newer": _side(newer, said[0]), "older": _side(older, said[1]), "commands": commands}


def _settling(*arguments: str) -> str:
    return shlex.join(["memhtml", "settle", *arguments])


def _side(record: Record, claim: str) -> Json:
    deep: Json = {} if claim == record.claim else {"claim": claim, "inLongNote": True}
    fields = ("path", "id", "title", "claim", "author")
    return {name: getattr(record, name) for name in fields} | {"createdAt": record.created_at} | deep


class Settle(NamedTuple):
    keep: RecordPath
    other: RecordPath
    keep_both: Annotated[bool, Flag("Both hold, so only remove the edge between them."), Argument()] = False
    reason: _Reason = ""
    if_unchanged: tuple[str, str] | None = None


@tool("memory_settle", "replaces")
async def settle(fx: Fx, store: Store, request: Settle) -> "Answer[Settled]":
    """End a conflict: keep stays and other is archived, unless both hold."""
    settled = store.settle(
        request.keep,
        request.other,
        keep_both=request.keep_both,
        reason=request.reason,
        if_unchanged=request.if_unchanged,
    )
    return answer("memory.settled", await fx(settled))
