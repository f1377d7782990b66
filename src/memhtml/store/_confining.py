"""What a confined `Store` does beyond its narrowed view and its `ConfinedPlan`, and what a read-only one refuses."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.head.confinement import Confinement, refusal, refuse_all_but
from memhtml._core.head.filter import amended
from memhtml._core.os.arguments import strings
from memhtml.effect import Do, Raise
from memhtml.failures import DirtyTree, InvalidMemory, PathNotFound, StoreConfined
from memhtml.head import Filter

if TYPE_CHECKING:
    from memhtml.store._methods.reading import Reading
    from memhtml.store._review.history import HistoryEvent
    from memhtml.store._upkeep.health import Status

_Result: TypeAlias = IOResult[Any, object]
_Method: TypeAlias = Callable[..., Awaitable[_Result]]

_PATH = re.compile(r"\b(?:archive|projects|areas|resources)/\S.*?\.html")
_READ_ONLY = "this caller may only read"
_READS = (
    "tip",
    "head",
    "read",
    "resolve",
    "surroundings",
    "counts",
    "blockers",
    "check",
    "states",
    "list",
    "conflicts",
    "tidy",
    "search",
    "export_files",
)
_CHANGES = (
    "write",
    "deliver",
    "apply",
    "correct",
    "edit",
    "update",
    "confirm",
    "link",
    "unlink",
    "move",
    "archive",
    "restore",
    "settle",
    "keep",
)
# The commits whose message is about nothing but the record to which they did this.
_OWN_COMMITS = {
    "written": "write",
    "corrected": "correct",
    "edited": "edit",
    "updated": "update",
    "archived": "archive",
    "restored": "restore",
}


def confine(store: object, inside: Confinement) -> None:
    """Replace the public methods of a store whose branch and index are confined. Those not named here fail."""
    names = (*_READS, *_CHANGES, "transact", "history", "status", "brief", "reinforce")
    plain: dict[str, _Method] = {name: getattr(store, name) for name in names}

    async def history(path: str) -> _Result:
        with Do[object]() as fx:
            events = tuple(_events_inside(await fx(plain["history"](path)), inside))
            return IOSuccess(events or fx.fail(PathNotFound(path=path)))
        return IOFailure(fx.failure)

    async def status() -> _Result:
        return (await plain["status"]()).map(lambda whole: _status_inside(whole, inside))

    async def brief(
        where: Filter | None = None, *, workspace: str | None = None, **options: object
    ) -> _Result:
        if workspace is None and amended(where).workspace is None:
            workspace = inside.names[0]
        return await plain["brief"](where, workspace=workspace, **options)

    async def reinforce(paths: str | Iterable[str], signal: str) -> _Result:
        with Do[object]() as fx:
            found = [await fx(plain["surroundings"](path)) for path in strings("paths", paths)]
            return await plain["reinforce"]([around.record.path for around in found], signal)
        return IOFailure(fx.failure)

    def discreet(method: _Method) -> _Method:
        async def call(*arguments: object, **keywords: object) -> _Result:
            return (await method(*arguments, **keywords)).alt(
                lambda failure: _failure_inside(failure, inside)
            )

        return call

    own: dict[str, _Method] = {"history": history, "status": status, "brief": brief, "reinforce": reinforce}
    refuse_all_but(
        store, (*names, "transaction", "confined_to", "for_remote_caller", "team", "close", "watch")
    )
    vars(store)["_changes"] = vars(store)["changes"]  # so `watch` gives that refusal
    for name, method in (plain | own).items():
        setattr(store, name, discreet(method))


def forbid_changes(store: Reading) -> None:
    """Make each public method of a store fail that is not known to leave its records and its counters alone."""
    surroundings: _Method = store.surroundings

    async def read(path: str) -> _Result:
        return (await surroundings(path)).map(lambda around: around.record)

    def transaction(fx: Raise[StoreConfined], message: str = "") -> NoReturn:
        fx.fail(refusal(_READ_ONLY))

    allowed = (
        *_READS,
        "history",
        "status",
        "brief",
        "log",
        "read_values",
        "confined_to",
        "for_remote_caller",
    )
    refuse_all_but(store, (*allowed, "changes", "watch", "close"), _READ_ONLY)
    vars(store).update(read=read, transaction=transaction)


def _events_inside(events: Iterable[HistoryEvent], inside: Confinement) -> Iterator[HistoryEvent]:
    """A record that was moved in seems written, and one that was moved out seems removed."""
    latest: dict[str | None, HistoryEvent] = {}
    for event in events:
        if not inside.holds(event.path):
            if event.kind != "corrected" and (last := latest.get(event.from_path)):
                gone = attrs.evolve(last, kind="removed", from_path=None, subject="", reason=None, diff=None)
                yield attrs.evolve(gone, commit_sha=event.commit_sha, at=event.at, author=event.author)
            continue
        latest[event.path] = event
        if event.from_path and not inside.holds(event.from_path):
            yield attrs.evolve(event, kind="written", from_path=None, subject="", reason=None)
        elif event.subject.startswith(f"memhtml({_OWN_COMMITS.get(event.kind)}):"):
            yield event
        else:
            yield attrs.evolve(event, subject="", reason=None)


def _status_inside(status: Status, inside: Confinement) -> Status:
    dirty = tuple(filter(inside.holds, status.dirty_paths))
    return attrs.evolve(status, dirty_paths=dirty, last_sync=None, lock_pid=None, lock_since=None)


def _failure_inside(failure: object, inside: Confinement) -> object:
    """The failure without the paths of records outside, which a change meets when it follows or repoints edges."""

    def named(path: str) -> str:
        return path if inside.holds(path) else "(a file elsewhere)"

    match failure:
        case DirtyTree(paths=paths):
            return attrs.evolve(failure, paths=tuple(dict.fromkeys(map(named, paths))))
        case InvalidMemory(reasons=reasons):
            masked = (_PATH.sub(lambda found: named(found[0]), reason) for reason in reasons)
            return attrs.evolve(failure, path=failure.path and named(failure.path), reasons=tuple(masked))
        case PathNotFound(shared_by=paths) if paths:
            return attrs.evolve(failure, shared_by=tuple(filter(inside.holds, paths)))
    return failure
