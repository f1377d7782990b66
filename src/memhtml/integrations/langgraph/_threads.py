"""The LangGraph threads of one database. Use it from one event loop, since it caches without locks."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, Final, TypeAlias
from weakref import WeakValueDictionary

from returns.io import IOResult
from returns.result import Failure

from memhtml.durable import (
    ConversationId,
    ConversationNotFound,
    Delivery,
    Entry,
    InvalidValue,
    StateStore,
    Tx,
)
from memhtml.effect import FailureError, split, unwrap
from memhtml.effect.events import logger
from memhtml.integrations._conversations import Conversations
from memhtml.integrations._owners import THREAD_MARKS, erase_user
from memhtml.integrations.langgraph import _summary, _waiting
from memhtml.integrations.langgraph._deltas import Serialised
from memhtml.integrations.langgraph._memories import drafts_of
from memhtml.integrations.langgraph._recipients import Recipients
from memhtml.integrations.langgraph._retries import Handover
from memhtml.integrations.langgraph._thread import Key, Saved, Thread, Write
from memhtml.integrations.langgraph._users import Caller
from memhtml.store import Store, Stores

_CACHED_THREADS: Final = 1024
_CACHED_BYTES: Final = 64 * 2**20

_Needs: TypeAlias = Collection[tuple[str, str | None]] | None
"""The checkpoints that a call will look at, as `Thread.covers` takes them. ``None`` stands for all."""


class _Queue:
    """The calls that write one thread. A step's writes and its checkpoint come together, so they share a commit."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.waiting: dict[object, Callable[[Tx, Thread], list[Entry]]] = {}


def _meets(thread: Thread, needs: _Needs) -> bool:
    return thread.is_whole if needs is None else thread.covers(needs)


def _is_dropped(delivery: Delivery) -> bool:
    """Whether it was erased unsent, as it is when its user has been forgotten."""
    return delivery.status == "refused" and not delivery.draft.title


class Threads:
    """Each call first reads the entries that are new to it, so any number of processes may share a thread."""

    def __init__(self, state: StateStore, store: Store | Stores | None) -> None:
        self.state = state
        self._store = store
        self._conversations = Conversations(state, THREAD_MARKS.of)
        self._cache: dict[str, Thread] = {}
        self._queues: WeakValueDictionary[str, _Queue] = WeakValueDictionary()

    def _cached(self, name: str, conversation: ConversationId) -> Thread | None:
        thread = self._cache.pop(name, None)
        if thread is None or (thread.conversation, thread.generation) != (
            conversation,
            self.state.generation,
        ):
            return None
        self._cache[name] = thread
        return thread

    def _keep(self, name: str, thread: Thread) -> Thread:
        self._cache.pop(name, None)
        size = sum(cached.size for cached in self._cache.values())
        while len(self._cache) >= _CACHED_THREADS or size > _CACHED_BYTES:
            size -= self._cache.pop(next(iter(self._cache))).size
        self._cache[name] = thread
        return thread

    def _current(self, tx: Tx, name: str, conversation: ConversationId, needs: _Needs = None) -> Thread:
        if thread := self._cached(name, conversation):
            thread.absorb(tx.entries(conversation, after=thread.last).unwrap())
        if not (thread and _meets(thread, needs)):
            thread = self._keep(name, Thread(conversation, self.state.generation))
            thread.absorb(tx.entries(conversation).unwrap())
        return thread

    async def _read(self, name: str, needs: _Needs = None) -> Thread | None:
        async def catch_up(thread: Thread) -> IOResult[Thread, object]:
            entries = await self.state.entries(thread.conversation, after=thread.last)
            if thread.generation == self.state.generation:  # otherwise `read` is called again
                entries.map(thread.absorb)
            return entries.map(lambda _: thread)

        async def read(conversation: ConversationId) -> IOResult[Thread, object]:
            if (thread := self._cached(name, conversation)) is None:
                thread = Thread(conversation, self.state.generation)
                if needs is not None and (summary := await _summary.kept(self.state, conversation)):
                    thread.resume(*summary)
                self._keep(name, thread)
            caught_up = await catch_up(thread)
            if _meets(thread, needs):
                return caught_up
            return await catch_up(self._keep(name, Thread(conversation, self.state.generation)))

        return await self._conversations.read(name, read)

    async def _read_for(self, caller: Caller | None, name: str, needs: _Needs = None) -> Thread | None:
        """As `_read`, but another user's thread raises ``PermissionError``, and a run takes one that is nobody's."""
        if caller is None:
            return await self._read(name, needs)
        marks: Collection[str] = ()
        # The marks are read last, so that they are those of everything that has been read.
        while thread := await self._read(name, needs):
            found = split(await THREAD_MARKS.read(self.state, thread.conversation))
            if not (isinstance(found, Failure) and isinstance(found.failure(), ConversationNotFound)):
                marks = unwrap(found)
                break
        if caller.is_run and caller.user and not caller.is_among(marks):
            # It is taken before any node runs, so that of two users who start one thread, only one goes on.
            await self._conversations.commit(name, partial(self._take, caller, name))
            return await self._read_for(caller._replace(is_run=False), name, needs)
        if thread and not marks:
            latest = thread.checkpoints.get(("", thread.latest.get("", "")))
            # A visitor's thread stays unmarked, and must not cost its whole history at each turn.
            marks = caller.marks_in(
                name, thread.checkpoints.values() if caller.user else filter(None, [latest])
            )
        caller.check(name, marks)
        return thread

    def _take(self, caller: Caller, name: str, tx: Tx, conversation: ConversationId) -> None:
        """Marks the thread as the caller's, or raises ``PermissionError``."""
        if not caller.user:
            caller.check(name, THREAD_MARKS.on(tx, conversation))
        elif (others := THREAD_MARKS.add_user(tx, conversation, caller.user)) is not None:
            marks = others or caller.marks_in(
                name, self._current(tx, name, conversation).checkpoints.values()
            )
            caller.check(name, marks)  # which takes the new mark back with the transaction
            THREAD_MARKS.add(tx, conversation, marks)

    async def _append(
        self,
        name: str,
        queue: _Queue,
        write: Callable[[Tx, Thread], list[Entry]] = lambda tx, thread: [],
        needs: _Needs = (),
    ) -> list[Entry]:
        """Commits the writes that wait in the queue, whose lock the caller holds, and then what ``write`` adds."""

        def body(tx: Tx, conversation: ConversationId) -> tuple[Thread, list[object], list[Entry]]:
            thread = self._current(tx, name, conversation, needs)
            if summary := thread.summary_if_due():
                _summary.keep(tx, conversation, *summary)
                thread.since_summary = 0
            entries = [entry for add in queue.waiting.values() for entry in add(tx, thread)]
            return thread, list(queue.waiting), entries + write(tx, thread)

        thread, stored, entries = await self._conversations.commit(name, body)
        for ticket in stored:
            queue.waiting.pop(ticket, None)
        thread.absorb(entries)
        return entries

    async def _writes(self, thread: Thread, key: Key) -> list[Write]:
        writes = thread.writes(key)
        for at, write in enumerate(writes):
            if ids := [id for id in _waiting.ids_in(write.value) if id not in thread.memories]:
                writes[at] = write._replace(texts=await _waiting.held(self.state, thread.conversation, ids))
        return writes

    async def get(
        self, name: str, namespace: str, id: str | None, caller: Caller | None
    ) -> tuple[Saved, list[Write]] | None:
        """One checkpoint, by default the latest of the namespace, with the writes of its tasks."""
        if thread := await self._read_for(caller, name, [(namespace, id)]):
            key = namespace, id or thread.latest.get(namespace, "")
            if key in thread.checkpoints:
                return thread.checkpoints[key], await self._writes(thread, key)
        return None

    async def history(self, name: str | None, caller: Caller | None) -> list[tuple[str, Saved, list[Write]]]:
        """The checkpoints of one thread, or of all that the caller may read, newest first."""
        found = []
        for each in await self._conversations.names() if name is None else [name]:
            try:
                thread = await self._read_for(caller and caller._replace(is_run=False), each)
            except PermissionError:
                if name is not None:
                    raise
                continue
            if thread:
                checkpoints = list(thread.checkpoints.values())
                found += [(each, saved, await self._writes(thread, saved.key)) for saved in checkpoints]
        return sorted(found, key=lambda row: row[1].key[1], reverse=True)

    async def put(
        self,
        name: str,
        key: Key,
        parent: str | None,
        parts: Callable[[Saved | None], Mapping[str, Serialised | None]],
        handover: Handover,
        recipients: Recipients,
        caller: Caller | None,
    ) -> None:
        """Stores a checkpoint, whose ``parts`` are made given its parent, and queues the memories that are new."""

        def write(tx: Tx, thread: Thread) -> list[Entry]:
            if caller:
                self._take(caller, name, tx, thread.conversation)
            base = thread.checkpoints.get((key[0], parent or ""))
            return thread.add_checkpoint(tx, key, parent, parts(base))

        await self.queue(name, handover, recipients, write, [key, (key[0], parent)] if parent else [key])

    async def queue(
        self,
        name: str,
        handover: Handover,
        recipients: Recipients,
        also: Callable[[Tx, Thread], list[Entry]] = lambda tx, thread: [],
        needs: _Needs = (),
    ) -> None:
        """Queues the memories that are new and delivers them. Raises `FailureError` if the store refuses one."""
        queued: list[str] = []

        def write(tx: Tx, thread: Thread) -> list[Entry]:
            entries, memories = also(tx, thread), drafts_of(handover.settle(tx, thread, recipients))
            fresh = [id for id in memories if id not in thread.memories]
            for id in fresh:
                draft, user, at = memories[id]
                queued.append(tx.remember(draft, user_id=user or recipients.default_user(), at=at).unwrap())
                _waiting.release(tx, thread.conversation, id)
            return entries + (thread.add_memories(tx, fresh) if fresh else [])

        queue = self._queues.setdefault(name, _Queue())
        async with queue.lock:
            await self._append(name, queue, write, needs)
        if queued and self._store:
            await self.deliver()
            await self._raise_if_refused(queued)

    async def held(self, name: str) -> dict[str, Serialised]:
        """The texts of the memories that wait to be queued."""
        thread = await self._read(name, ())
        return await _waiting.held(self.state, thread.conversation) if thread else {}

    async def marks(self, name: str) -> Collection[str]:
        return await self._conversations.read(name, partial(THREAD_MARKS.read, self.state)) or ()

    async def prepare(self, name: str, marks: Collection[str], texts: Mapping[str, Serialised]) -> None:
        """Gives a thread that is about to be copied its `marks`, and the memories that are `held` for it."""

        def body(tx: Tx, conversation: ConversationId) -> None:
            THREAD_MARKS.add(tx, conversation, marks)
            _waiting.hold(tx, conversation, texts)

        await self._conversations.commit(name, body)

    async def _raise_if_refused(self, ids: Collection[str]) -> None:
        # Another thread or process may have been the one to offer them.
        for delivery in unwrap(await self.state.deliveries(status="refused")):
            if delivery.id in ids and not _is_dropped(delivery):
                advice = (
                    f"The step is stored. `saver.state.discard({delivery.id!r})` erases the memory's text."
                )
                reason = f"the store refused it: {delivery.reason}"
                raise FailureError(Failure(InvalidValue(subject="memory", reason=reason, advice=advice)))

    async def put_writes(
        self, name: str, key: Key, writes: list[Write], memories: Mapping[str, Any], recipients: Recipients
    ) -> None:
        """Stores a task's writes. They have only the ids of its ``memories``, whose texts are held apart."""

        def add(tx: Tx, thread: Thread) -> list[Entry]:
            recipients.hold(tx, thread, memories)
            return thread.add_writes(tx, key, writes)

        queue, ticket = self._queues.setdefault(name, _Queue()), object()
        queue.waiting[ticket] = add
        try:
            async with queue.lock:
                if ticket in queue.waiting:
                    await self._append(name, queue)
        finally:
            queue.waiting.pop(ticket, None)

    async def deliver(self) -> None:
        """Delivers the queue. A failure is only logged, since the memories stay queued and the graph can go on."""
        if self._store is None:
            return
        result = split(await self.state.deliver(self._store))
        if isinstance(result, Failure):
            logger().warning("queued memories wait for the next delivery: %s", result.failure())
            return
        for delivery in result.unwrap():
            if delivery.status != "delivered" and not _is_dropped(delivery):
                logger().warning(
                    "the queued memory %s is %s: see `StateStore.deliveries`", delivery.id, delivery.status
                )

    async def delete(self, name: str) -> None:
        await self._conversations.delete(name)
        self._cache.pop(name, None)

    async def forget(self, user: str, caller: Caller) -> None:
        """Erases the queued memories, store and chats of this user, who is the ``caller``."""

        async def unmarked(name: str) -> Collection[str]:
            thread = await self._read(name)
            return caller.marks_in(name, thread.checkpoints.values()) if thread else ()

        stores = self._store if isinstance(self._store, Stores) else None
        try:
            await erase_user(user, self.state, stores, unmarked)
        finally:
            self._cache.clear()  # it holds the text of the threads that are gone

    async def copy(self, source: str, target: str) -> None:
        def body(tx: Tx) -> None:
            if self._conversations.find(tx, target):
                raise ValueError(f"the thread {target!r} exists: delete it first, or copy to another id")
            if conversation := self._conversations.find(tx, source):
                thread = self._current(tx, source, conversation)
                self._copy(tx, thread, target, thread.checkpoints.keys())

        await self._conversations.rearrange(body)

    def _copy(self, tx: Tx, thread: Thread, name: str, keys: Collection[Key]) -> None:
        texts = _waiting.all_held(tx, thread.conversation)
        for key in thread.checkpoints.keys() - keys:
            for write in thread.writes(key):
                texts = {id: texts[id] for id in texts.keys() - _waiting.ids_in(write.value)}
        marks = THREAD_MARKS.on(tx, thread.conversation)
        conversation = self._conversations.replace(tx, name)
        THREAD_MARKS.add(tx, conversation, marks)
        thread.copy_to(tx, conversation, keys)
        _waiting.hold(tx, conversation, texts)

    async def keep_only(self, names: Iterable[str] | None, choose: Callable[[Thread], set[Key]]) -> None:
        """Rewrites each of these threads, or all, with only the checkpoints that ``choose`` picks."""
        for name in await self._conversations.names() if names is None else names:

            def body(tx: Tx, name: str = name) -> None:
                if conversation := self._conversations.find(tx, name):
                    thread = self._current(tx, name, conversation)
                    self._copy(tx, thread, name, choose(thread))

            # Looking first spares the lock of the whole database where there is nothing to remove.
            if (thread := await self._read(name)) and len(choose(thread)) < len(thread.checkpoints):
                await self._conversations.rearrange(body)
                self._cache.pop(name, None)
