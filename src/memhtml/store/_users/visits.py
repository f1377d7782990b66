"""How one call reaches a user's store: it waits for a turn, and holds the user's lock against `Stores.forget`."""

import os
import shutil
import tempfile
import time
import weakref
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from datetime import datetime, timedelta
from itertools import count
from math import inf
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.formats.template import Template
from memhtml._core.git.process import is_bare
from memhtml._core.os.files import failing_as
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.queue import Queue
from memhtml._core.os.threads import ctrl_c_held, has_loop, in_thread, run_without_a_loop
from memhtml.effect import Do, Raise, uninterruptible
from memhtml.failures import GitFailure, StorageFailure, UserLocked, UserNotFound
from memhtml.store._failures import InitFailure, StoreFailure
from memhtml.store._store import Store
from memhtml.store._users.folders import Place, User, digest_of, ensure_key, key_of

Absent: TypeAlias = Literal["empty", "try", "make", "fail"]
"""What a call gets if the user has no store. A new one is kept if it has a commit, or if ``make`` succeeded."""
Limit: TypeAlias = tuple[str, ...] | bool
"""The workspaces for `Store.confined_to`, or the ``read_only`` for `Store.for_remote_caller`."""

_MOST_OPEN = 16
_in_a_turn: ContextVar[bool] = ContextVar("memhtml.users.turn", default=False)


class Caller(NamedTuple):
    """Whose store is wanted, how it is limited, and the time after which the user must not have been forgotten."""

    user_id: str
    limits: tuple[Limit, ...] = ()
    since: datetime | None = None


class _Trial(NamedTuple):
    """A new store, which only the call that made it can reach. That call has the exclusive lock."""

    key: str
    user: User
    lock: KernelLock
    template: Template
    syncing: Future[None]


class Visits:
    """The calls on one root. Few run at once and few stores stay open, which bounds descriptors, threads and memory."""

    def __init__(self, root: Path, new_store: Callable[[Path], Store], wait: timedelta, turns: int) -> None:
        self.root, self.new_store, self._wait, self._turns = root, new_store, wait, turns
        self.closings = 0
        self._template: Template | None = None
        self._queues: dict[int, Queue[None]] = {}
        # Each step on it is atomic, so threads may share it.
        self._open: OrderedDict[tuple[Path, tuple[Limit, ...]], Store] = OrderedDict()

    def place_of(self, user_id: str) -> Place | None:
        """The user's folder, unless the root has had no user. It reads one small file, and raises ``OSError``."""
        key = key_of(self.root)
        return Place.of(self.root, digest_of(key, user_id)) if key else None

    def store_at(self, path: Path, limits: tuple[Limit, ...]) -> Store:
        store = self._open.pop((path, limits), None)
        if store is None:
            store = limited(self.store_at(path, limits[:-1]), limits[-1]) if limits else self.new_store(path)
        self._open[path, limits] = store
        with suppress(KeyError):  # another thread has emptied it
            while len(self._open) > _MOST_OPEN:
                self._open.popitem(last=False)[1]._release()
        return store

    def release(self, place: Place | None = None) -> None:
        """Close the stores of one user, or of all."""
        if place is None:
            self.closings += 1
        for key in list(self._open):
            if (place is None or key[0].parent == place.folder) and (store := self._open.pop(key, None)):
                store._release()

    @asynccontextmanager
    async def visit(self, fx: Raise[StoreFailure], caller: Caller, absent: Absent) -> AsyncIterator[Store]:
        """The user's store, which is not erased during the block."""
        async with self._turn():
            with ExitStack() as held:
                with failing_as(fx, "users.open"):
                    found = await self._enter(fx, caller, absent, held)
                if not isinstance(found, _Trial):
                    yield self.store_at(found, caller.limits)
                    return
                is_wanted = False
                try:
                    yield self.store_at(found.user.store, caller.limits)
                    is_wanted = absent == "make"
                finally:
                    with _to_the_end(), failing_as(fx, "users.make"):
                        await in_thread(self._settle, found, even_if_empty=is_wanted)

    async def forget(self, fx: Raise[StorageFailure], user_id: str) -> bool:
        async with self._turn():
            with failing_as(fx, "users.forget"):
                key = await in_thread(ensure_key, self.root)
                place, started = Place.of(self.root, digest_of(key, user_id)), time.monotonic()
                await in_thread(place.note_forgotten, key)
                existed = False
                for attempt in count():
                    # A first write may be under way, so a user who appears is hidden, but only once. Whoever makes
                    # the next store begins after that and erases the old one, so a busy user cannot keep us here.
                    existed = existed or await in_thread(place.hide)
                    if await in_thread(place.try_to_erase) or (existed and place.has_user()):
                        break
                    await self._pause(fx, started, attempt)
        self.release(place)
        return existed

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        # A call within another, as in the body of `transact`, must not wait for the turn that it is part of.
        if _in_a_turn.get():
            yield
            return
        # A forked process has none of the calls that held its parent's turns.
        queue = self._queues.get(pid := os.getpid()) or self._queues.setdefault(pid, Queue(self._turns))
        await queue.take(lambda: inf)
        token = _in_a_turn.set(True)
        try:
            yield
        finally:
            queue.release()
            _in_a_turn.reset(token)

    async def _enter(
        self, fx: Raise[StoreFailure], caller: Caller, absent: Absent, held: ExitStack
    ) -> Path | _Trial:
        """The store's folder, or a new store. ``held`` gets the lock, if the store is the user's own."""
        started, attempts = time.monotonic(), count()
        while True:
            place = self.place_of(caller.user_id)
            if place:
                _require_remembered(fx, place, caller)
            if place and (user := place.user()):
                if lock := _shared_lock(place, user):
                    held.callback(lock.release)
                    _require_remembered(fx, place, caller)  # they may have been forgotten and be back by now
                    return user.store
            elif absent in ("try", "make"):
                with _to_the_end():
                    if trial := await in_thread(self._try_to_make, fx, caller, held):
                        return trial
            else:
                if place:
                    self.release(place)
                    if place.folder.exists():  # a `forget` was killed, or is still waiting
                        await in_thread(place.try_to_erase)
                if absent == "fail":
                    fx.fail(
                        UserNotFound(operation="users.open", reason="this user has no store", advice=_AFRESH)
                    )
                return await _EMPTY.path(fx)
            await self._pause(fx, started, next(attempts))

    def _try_to_make(self, fx: Raise[StoreFailure], caller: Caller, held: ExitStack) -> _Trial | None:
        """Make a store for the user, unless they have one or another call has the folder. It blocks."""
        key = ensure_key(self.root)
        place = Place.of(self.root, digest_of(key, caller.user_id))
        lock = place.lock()
        with ExitStack() as unless_made:
            unless_made.callback(lock.release)
            try:
                place.make()
                if not lock.try_acquire() or place.user():
                    return None
            except FileNotFoundError:  # the folder has just been erased
                return None
            _require_remembered(fx, place, caller)
            path = place.new_store()
            if self._template:
                self._template.write(path)
            else:
                fx.bind(_init(path))
            template = self._template = self._template or Template.of(path)

            def sync() -> None:
                template.sync(path, branch=False)
                place.sync()

            # The disk does this while the first change is planned and committed.
            syncing = (helper := ThreadPoolExecutor(1, "memhtml new store")).submit(copy_context().run, sync)
            helper.shutdown(wait=False)
            held.push(unless_made.pop_all())
        return _Trial(key, User(caller.user_id, path), lock, template, syncing)

    def _settle(self, trial: _Trial, *, even_if_empty: bool) -> None:
        """Make the user exist, with a store that survives a power cut, or else erase that store. It blocks."""
        key, user, lock, template, syncing = trial
        syncing.result()
        place = Place(user.store.parent)
        if template.has_commit(user.store):
            place.admit(key, user)
        elif even_if_empty:
            template.sync(user.store, branch=True)
            place.admit(key, user)
        else:
            self.release(place)
            place.give_up(lock)

    async def _pause(self, fx: Raise[StorageFailure], started: float, attempt: int) -> None:
        if time.monotonic() - started > self._wait.total_seconds():
            reason = f"another call has held this user's store for {self._wait.total_seconds():g} seconds"
            fx.fail(UserLocked(operation="users.lock", reason=reason, advice="Try again."))
        await in_thread(time.sleep, min(0.002 * (attempt + 1), 0.1))


_AFRESH = "Nothing was written. A write through `Stores.of` with only the id starts a new store."


def _to_the_end() -> AbstractContextManager[object]:
    """A cancelled caller must not leave a thread behind that has, or counts on, the user's lock."""
    return uninterruptible() if has_loop() else ctrl_c_held()


def limited(store: Store, limit: Limit) -> Store:
    return store.for_remote_caller(read_only=limit) if isinstance(limit, bool) else store.confined_to(limit)


def _require_remembered(fx: Raise[StorageFailure], place: Place, caller: Caller) -> None:
    if caller.since and (at := place.forgotten_at()) and at >= caller.since:
        fx.fail(UserNotFound(operation="users.open", reason="the user has been forgotten", advice=_AFRESH))


def _shared_lock(place: Place, user: User) -> KernelLock | None:
    """The lock, unless the store is being made or erased, or is no longer the user's."""
    lock, is_held = place.lock(), False
    try:
        with suppress(FileNotFoundError):
            is_held = lock.try_acquire(shared=True) and place.user() == user
        return lock if is_held else None
    finally:
        if not is_held:
            lock.release()


def _init(path: Path) -> IOResult[None, StoreFailure]:
    """Make a store and its cache. Other users get copies, so it must hold nothing of this caller. It blocks."""

    async def init() -> IOResult[None, StoreFailure]:
        with Do[InitFailure]() as fx, Store(path) as store:
            await fx(store.init(bare=True))
            await fx(store.head())
            # The hook is for pushes, which a user's store does not take. It would cost each 8 KB and two syncs.
            shutil.rmtree(path / "hooks", ignore_errors=True)
            return IOSuccess(None)
        if isinstance(failure := fx.failure, GitFailure | StorageFailure):
            return IOFailure(failure)
        return IOFailure(StorageFailure(operation="users.make", reason=str(failure)))

    return Context().run(run_without_a_loop, init())


class _EmptyStore:
    """The store that answers for every unknown user. It is in a temporary folder, so the root is left as it is."""

    def __init__(self) -> None:
        self._folders: dict[int, Path] = {}
        self._ready: set[Path] = set()

    def holds(self, store: Store) -> bool:
        return store.root in self._ready

    async def path(self, fx: Raise[StoreFailure]) -> Path:
        folder = self._folders.get(pid := os.getpid())
        if not folder or (folder in self._ready and not is_bare(folder)):  # old temporary files get removed
            folder = self._folders[pid] = Path(tempfile.mkdtemp(prefix="memhtml-empty-"))
            weakref.finalize(self, _remove_own, folder, pid)
        if folder not in self._ready:
            await fx(in_thread(_init, folder))
            self._ready.add(folder)
        return folder


def _remove_own(folder: Path, pid: int) -> None:
    if pid == os.getpid():
        shutil.rmtree(folder, ignore_errors=True)


_EMPTY = _EmptyStore()
is_empty_store = _EMPTY.holds
