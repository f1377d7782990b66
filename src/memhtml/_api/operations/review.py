"""The operations by which a person checks what agents have remembered, and takes it back."""

import shlex
from typing import TYPE_CHECKING, Any

from memhtml._api.encoding import answer, plain
from memhtml._api.operation import Answer, Fx, Json
from memhtml._api.requests import refuse
from memhtml.record import Record
from memhtml.store import Conflict, LogPage, Settled, Store, Undone

if TYPE_CHECKING:
    from memhtml.store import Purged


async def log(fx: Fx, store: Store, **options: Any) -> Answer[LogPage]:
    try:
        page = await fx(store.log(**options))
    except TypeError as error:  # a time or a cursor that cannot be read
        refuse(fx, str(error))
    return answer("memory.log", page)


async def undo(fx: Fx, store: Store, commit: str, reason: str = "") -> Answer[Undone]:
    return answer("memory.undone", await fx(store.undo(commit, reason=reason)))


async def conflicts(fx: Fx, store: Store, workspace: str | None = None) -> Answer[tuple[Conflict, ...]]:
    found = await fx(store.conflicts(workspace=workspace))
    return Answer("memory.conflicts", found, {"conflicts": list(map(_conflict, found))})


def _conflict(conflict: Conflict) -> Json:
    newer, older = conflict.newer, conflict.older
    commands = {
        "keepNewer": _settling(newer.path, older.path),
        "keepOlder": _settling(older.path, newer.path),
        "keepBoth": _settling(newer.path, older.path, "--keep-both"),
    }
    return {"newer": _side(newer), "older": _side(older), "commands": commands}


def _settling(*arguments: str) -> str:
    return shlex.join(["memhtml", "settle", *arguments])


def _side(record: Record) -> Json:
    fields = ("path", "title", "claim", "author")
    return {name: getattr(record, name) for name in fields} | {"createdAt": record.created_at}


async def settle(
    fx: Fx,
    store: Store,
    keep: str,
    other: str,
    keep_both: bool = False,
    reason: str = "",
    seen: tuple[str, str] | None = None,
) -> Answer[Settled]:
    done = await fx(store.settle(keep, other, keep_both=keep_both, reason=reason, if_unchanged=seen))
    return Answer("memory.settled", done, plain(done))


async def purge(fx: Fx, store: Store, **options: Any) -> "Answer[Purged]":
    return answer("memory.purged", await fx(store.purge(**options)))


async def adopt(fx: Fx, store: Store, **options: Any) -> "Answer[Purged]":
    return answer("sync.adopted", await fx(store.adopt(**options)))
