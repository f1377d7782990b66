"""The `Store` that `Stores.of` gives. It holds nothing, and hands each call to the user's present store."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.process import USERS
from memhtml._core.os.clock import ordered_now
from memhtml._values import cached_property
from memhtml.effect import Do, Raise
from memhtml.effect.causes import fails_by_cause
from memhtml.search import SearchIndex
from memhtml.store._failures import CorrectFailure, StoreFailure
from memhtml.store._store import Store
from memhtml.store._users.visits import Absent, Caller, Limit, Visits, is_empty_store, limited

if TYPE_CHECKING:
    from memhtml.store._changing.transactions import Transaction
    from memhtml.store._review.feed import ChangePage

T = TypeVar("T")

# All unknown users share one empty store, so these must leave an empty store as it is. Any other method gets a new
# store of the user's own.
_READS = (
    *("tip", "head", "read", "resolve", "surroundings", "names_like", "counts", "list", "blockers", "brief"),
    *("search", "states", "history", "revisions", "log", "logged_change", "activity", "conflicts", "tidy"),
    *("check", "team", "team_status", "workspaces", "export_files", "status", "sync_state", "doctor"),
    "read_values",
    *(f"index.{name}" for name in ("search", "near_duplicates", "status", "verify", "rebuild")),
)
_NEED_A_RECORD = (
    *("correct", "edit", "update", "confirm", "link", "unlink", "move", "archive", "restore", "settle"),
    *("keep", "undo", "reinforce", "purge", "rename_workspace", "import_state"),
)
# These change a store only by a commit, so a new store in which they have made none is not kept.
_ONLY_COMMIT = (
    "write",
    "apply",
    "deliver",
    "transact",
    "change_values",
    "import_files",
    "export_state",
    "adopt",
)


class _ForUser:
    """The methods in which a user's store differs from a `Store`."""

    def __init__(self, visits: Visits, caller: Caller, *, create: bool) -> None:
        self._visits, self._caller, self._create = visits, caller, create
        self._closings = 0

    def __repr__(self) -> str:
        return f"<Store of a user in {str(self._visits.root)!r}>"

    @property
    def root(self) -> Path:
        """The folder of the user's store. If there is none, a path at which nothing exists."""
        with suppress(OSError):  # any call says what is wrong
            if (place := self._visits.place_of(self._caller.user_id)) and (user := place.user()):
                return user.store
        return self._visits.root / USERS / "unknown" / "user"

    @property
    def progress(self) -> Callable[[int, int], None] | None:
        return self._stand_in.progress

    @property
    def project(self) -> Path | None:
        return self._stand_in.project

    @cached_property
    def _stand_in(self) -> Store:
        """A store with the same settings and limits, which is never opened."""
        return functools.reduce(limited, self._caller.limits, self._visits.new_store(self._visits.root))

    @cached_property
    def index(self) -> SearchIndex:
        return _user_index(self)

    def confined_to(self, workspaces: str | Iterable[str]) -> Store:
        inside = self._stand_in.confined_to(workspaces)._branch.inside
        return self._limited(inside.names if inside else ())

    def for_remote_caller(self, *, read_only: bool = False) -> Store:
        return self._limited(self._stand_in.for_remote_caller(read_only=read_only)._is_read_only)

    def _limited(self, limit: Limit) -> Store:
        caller = self._caller._replace(limits=(*self._caller.limits, limit))
        return user_store(self._visits, caller, create=self._create and limit is not True)

    def _times_closed(self) -> int:
        return self._closings + self._visits.closings

    def _release(self) -> None:
        self._closings += 1
        with suppress(OSError):
            if place := self._visits.place_of(self._caller.user_id):
                self._visits.release(place)

    @fails_by_cause
    async def _call(
        self, name: str, call: Callable[[Store], Awaitable[IOResult[Any, Any]]], *, reads: bool = False
    ) -> IOResult[Any, Any]:
        absent: Absent = "try" if name in _ONLY_COMMIT else "make"
        if reads or name in _READS or name in _NEED_A_RECORD:
            absent = "empty"
        elif not self._create:
            absent = "fail"
        with Do[Any]() as fx:
            async with self._visits.visit(fx, self._caller, absent) as store:
                return IOSuccess(await fx(call(store)))
        return IOFailure(fx.failure)

    async def _changes(self, after: str | None, limit: int) -> IOResult[ChangePage, StoreFailure]:
        from memhtml.store._review.feed import NOW, START

        async def page(store: Store) -> IOResult[ChangePage, StoreFailure]:
            if not is_empty_store(store):
                return await store._changes(after, limit)
            # The empty store's commit is none of the user's, so it must not become a cursor.
            found = await store._changes(NOW if after in (None, START) else after, limit)
            return found.map(lambda empty: attrs.evolve(empty, cursor=START))

        return await self._call("changes", page, reads=True)

    @asynccontextmanager
    async def transaction(self, fx: Raise[CorrectFailure], message: str = "") -> AsyncIterator[Transaction]:
        """The caller's block may be long, so `Stores.forget` does not wait for it. It then fails to land."""
        caller = self._caller._replace(since=self._caller.since or ordered_now())
        async with self._visits.visit(fx, self._caller, "empty" if self._create else "fail") as store:
            gathering = store.transaction(fx, message)
        async with AsyncExitStack() as landing, gathering as tx:
            yield tx
            if is_empty_store(store):  # its reads are checked again, against the store in which it lands
                own = await landing.enter_async_context(self._visits.visit(fx, caller, "try"))
                tx._branch = own._branch
            else:
                await landing.enter_async_context(self._visits.visit(fx, self._caller, "fail"))


class _IndexForUser:
    """The same, for its `Store.index`."""

    def __init__(self, store: _ForUser) -> None:
        self._store = store

    def __repr__(self) -> str:
        return f"{self._store!r}.index"

    @property
    def root(self) -> Path:
        return self._store.root

    def confined_to(self, workspaces: str | Iterable[str]) -> SearchIndex:
        return self._store.confined_to(workspaces).index

    async def _call(
        self, name: str, call: Callable[[SearchIndex], Awaitable[IOResult[Any, Any]]], *, reads: bool
    ) -> IOResult[Any, Any]:
        return await self._store._call(f"index.{name}", lambda store: call(store.index), reads=reads)


def _forwarding(name: str, method: Callable[..., object]) -> Callable[..., Awaitable[object]]:
    @functools.wraps(method)
    async def forward(self: _ForUser | _IndexForUser, /, *arguments: object, **keywords: object) -> object:
        reads = keywords.get("dry_run") is True or (
            name == "workspace_for" and keywords.get("remember") != "always"
        )
        return await self._call(name, lambda real: getattr(real, name)(*arguments, **keywords), reads=reads)

    return forward


def _standing_in(kind: type[T], differences: type) -> Callable[..., T]:
    """A subclass of ``kind`` that forwards each public coroutine. It is made at run time, as ``kind`` is final."""
    forwarded = {
        name: _forwarding(name, method)
        for name, method in inspect.getmembers(kind, inspect.iscoroutinefunction)
        if not name.startswith("_") and name not in ("changes", "close")
    }
    return type(f"User{kind.__name__}", (differences, kind), {"__module__": __name__, **forwarded})


user_store = _standing_in(Store, _ForUser)
_user_index = _standing_in(SearchIndex, _IndexForUser)
