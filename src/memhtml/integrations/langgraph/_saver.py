"""`MemhtmlSaver`, which translates between LangGraph's checkpoints and `Threads`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from typing import Any, Self, TypeAlias, TypeVar, Unpack, final

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from memhtml._core.os.arguments import flag, user_id_of
from memhtml.durable import StateStore
from memhtml.integrations._conversations import ConnectionOptions, Durability, Location, checked, open_state
from memhtml.integrations._users import UserOption, checked_option
from memhtml.integrations.langgraph._checkpoints import (
    VALUE,
    as_tuple,
    config_of,
    latest,
    load,
    matching,
    namespace_of,
    outside_runs,
    thread_of,
)
from memhtml.integrations.langgraph._copying import Side, copy_beside_checkpoints, copy_checkpoints
from memhtml.integrations.langgraph._deltas import Serialised
from memhtml.integrations.langgraph._memories import memories_in, without_memories
from memhtml.integrations.langgraph._promises import CHANNEL, ERROR, INTERRUPT, Promises, memories_due
from memhtml.integrations.langgraph._recipients import Recipients
from memhtml.integrations.langgraph._retries import Retries, run_of
from memhtml.integrations.langgraph._thread import Saved, Write
from memhtml.integrations.langgraph._threads import Threads
from memhtml.integrations.langgraph._users import RUNTIME, Admitted, Caller, user_in_metadata, user_of_call
from memhtml.integrations.langgraph._waiting import as_ids
from memhtml.integrations.langgraph._worker import Worker
from memhtml.store import Store, Stores

T = TypeVar("T")
_History: TypeAlias = Sequence[tuple[str, Saved, Sequence[Write]]]


@final
class MemhtmlSaver(BaseCheckpointSaver[int]):
    """A LangGraph checkpointer on durable state, for synchronous and asynchronous graphs. Get one from `open`.

    It has the methods of ``BaseCheckpointSaver``. A failure of the database is raised as `FailureError`.
    """

    def __init__(
        self,
        worker: Worker,
        serde: SerializerProtocol | None,
        user: UserOption | None = None,
        shared_threads: bool = False,
    ) -> None:
        super().__init__(serde=serde)
        self._worker, self._user, self._shared_threads = worker, user, shared_threads
        self._promises, self._retries = Promises(), Retries(self.serde)

    @classmethod
    def open(
        cls,
        location: Location,
        *,
        store: Store | Stores | None = None,
        user: str | Callable[[RunnableConfig], str | None] | None = None,
        shared_threads: bool = False,
        schema: str = "memhtml",
        durability: Durability = "full",
        serde: SerializerProtocol | None = None,
        **options: Unpack[ConnectionOptions],
    ) -> MemhtmlSaver:
        """A saver on a SQLite file or a PostgreSQL URL, to be entered by ``with`` or ``async with``.

        The memories that nodes queue are delivered to ``store``. ``schema`` is for PostgreSQL and ``durability`` for
        SQLite, as in `StateStore`. So are the ``options``: ``wait``, and for PostgreSQL ``idle_timeout`` and
        ``connections``.

        With `Stores`, each memory goes to the store of the run's ``user``, which is found as in `memory_tools`. Give
        ``user`` without a ``store`` if another process delivers. A thread then belongs to the first user who runs it.
        Unless ``shared_threads`` is set, it raises ``PermissionError`` for a config that names another user, or none.
        The calls that take no config, and ``list(None)``, are the application's own and reach every thread.
        """
        checked("MemhtmlSaver.open", options)
        if isinstance(store, Store) and user is not None:
            raise TypeError("to keep users apart, give `Stores` as the store")
        if not isinstance(store, Store | Stores | None):
            raise TypeError(
                f"store must be a `memhtml.Store`, not {type(store).__name__}: write `Store(path)` for a folder,"
                " and give LangGraph's own kind of store to `compile`"
            )

        async def connect() -> Threads:
            return Threads(await open_state(location, schema, durability, options), store)

        serves_users = isinstance(store, Stores) or user is not None
        option = checked_option(user) if serves_users else None
        return cls(Worker(connect), serde, option, flag("shared_threads", shared_threads))

    @property
    def state(self) -> StateStore:
        """The open database, for `StateStore.deliveries` or for state of your own."""
        if self._worker.threads is None:
            raise RuntimeError("this saver is not open")
        return self._worker.threads.state

    def __enter__(self) -> Self:
        started = self._worker.start()
        with ExitStack() as on_failure:
            on_failure.callback(self._worker.stop)
            started.result()
            on_failure.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._worker.stop()

    async def __aenter__(self) -> Self:
        started = self._worker.start()
        try:
            await asyncio.wrap_future(started)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        await asyncio.to_thread(self._worker.stop)

    def _caller(self, config: RunnableConfig | None) -> Caller | None:
        """Who makes this call, or ``None`` if it is the application's own and is not limited."""
        if self._user is None or config is None:
            return None
        given = config.get("configurable", {})
        if isinstance(thread := given.get("thread_id"), Admitted) and thread.speaks_for(config, self._user):
            return Caller(thread.user, False, self._shared_threads, self._user_of) if thread.user else None
        return Caller(user_of_call(self._user, config), RUNTIME in given, self._shared_threads, self._user_of)

    def _admitted(self, config: RunnableConfig | None, thread: T) -> T | Admitted:
        """The id of a thread, for the configs in the answer to a call with ``config``."""
        caller = self._caller(config)
        if self._user is None or (caller and not caller.user):
            return thread
        return Admitted.to(caller.user if caller else None, str(thread), self._user)

    def _user_of(self, thread: str, saved: Saved) -> str | None:
        return self._user and user_in_metadata(self._user, thread, load(self.serde, saved, "metadata"))

    def _recipients(self, thread: str, ids: Iterable[str], caller: Caller | None) -> Recipients:
        promised = self._promises.addressed(thread, ids)
        return Recipients(promised, caller.user if caller else None, caller is not None, self.serde)

    # Reading

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        found = self._get(config).result()
        return found and as_tuple(self.serde, self._admitted(config, thread_of(config)), *found)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        found = await asyncio.wrap_future(self._get(config))
        return found and as_tuple(self.serde, self._admitted(config, thread_of(config)), *found)

    def _get(self, config: RunnableConfig) -> Future[tuple[Saved, Sequence[Write]] | None]:
        place = thread_of(config), namespace_of(config), get_checkpoint_id(config)
        run, caller = run_of(config), self._caller(config)
        thread = config["configurable"]["thread_id"]
        if (
            caller
            and not caller.is_run
            and place[2]
            and isinstance(thread, Admitted)
            and caller.user == thread.user
        ):
            # A `DeltaChannel` is rebuilt by such a call for each ancestor. No later thread has these checkpoints.
            caller = None

        async def get(threads: Threads) -> tuple[Saved, Sequence[Write]] | None:
            found = await threads.get(*place, caller)
            # A run that is resumed may have memories from when its node still had a retry policy.
            if run and (run.may_be_retried or found):
                self._retries.note(place[0], run)
            return found

        return self._worker.submit(get)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        history = self._listed(config, self._history(config).result())
        yield from islice(matching(self.serde, history, config, filter, before), limit)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        history = self._listed(config, await asyncio.wrap_future(self._history(config)))
        for found in islice(matching(self.serde, history, config, filter, before), limit):
            yield found

    def _history(self, config: RunnableConfig | None) -> Future[_History]:
        name = thread_of(config) if config and "thread_id" in config.get("configurable", {}) else None
        caller = self._caller(config)
        return self._worker.submit(lambda threads: threads.history(name, caller))

    def _listed(self, config: RunnableConfig | None, history: _History) -> _History:
        threads = {name: self._admitted(config, name) for name in {row[0] for row in history}}
        return [(threads[name], saved, writes) for name, saved, writes in history]

    # Writing

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        self._put(config, checkpoint, metadata, new_versions).result()
        return self._stored_at(config, checkpoint)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        await asyncio.wrap_future(self._put(config, checkpoint, metadata, new_versions))
        return self._stored_at(config, checkpoint)

    def _stored_at(self, config: RunnableConfig, checkpoint: Checkpoint) -> RunnableConfig:
        thread = self._admitted(config, config["configurable"]["thread_id"])
        return config_of(thread, namespace_of(config), checkpoint["id"])

    def _put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new: ChannelVersions,
    ) -> Future[None]:
        name, key = thread_of(config), (namespace_of(config), checkpoint["id"])
        dump, given, parent_id = (
            self.serde.dumps_typed,
            checkpoint["channel_values"],
            get_checkpoint_id(config),
        )
        ran = metadata.get("source") == "loop"
        promised = self._promises.of_steps(name, key[0], parent_id or "", key[1]) if ran else []
        carried, due = memories_in(given), memories_due(promised)
        handover = self._retries.handover(
            name,
            key[0],
            {(key[0], id): fields for id, fields in carried.items()} | due,
            lambda run: ran and (parent_id or "") <= run.checkpoints.get(key[0], key[1]) < key[1],
        )
        caller = self._caller(config)
        if self._user and not caller and (user := user_in_metadata(self._user, name, metadata)):
            # It is being copied, so it may join a thread that others are in.
            caller = Caller(user, False, True, self._user_of)
        recipients = self._recipients(name, (id for _, id in handover.memories), caller)
        # From this commit on they are in the queue, so the state need not carry them.
        values = {channel: without_memories(channel, value) for channel, value in given.items()}
        # What has surely changed is serialised before the lock is taken.
        changed = {VALUE + channel: dump(values[channel]) for channel in values if channel in new}
        changed["checkpoint"] = dump({**checkpoint, "channel_values": {}})
        changed["metadata"] = dump(get_checkpoint_metadata(config, metadata))

        def parts(parent: Saved | None) -> dict[str, Serialised | None]:
            earlier = load(self.serde, parent, "checkpoint")["channel_versions"] if parent else {}
            made: dict[str, Serialised | None] = dict(changed)
            for channel in values.keys() - new.keys():
                part, version = VALUE + channel, checkpoint["channel_versions"].get(channel)
                same = parent and part in parent.parts and version and version == earlier.get(channel)
                made[part] = None if same else dump(values[channel])
            return made

        async def store(threads: Threads) -> None:
            try:
                await threads.put(name, key, parent_id, parts, handover, recipients, caller)
            finally:
                self._promises.close(name, promised)

        return self._worker.submit(store)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self._put_writes(config, writes, task_id, task_path).result()

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await asyncio.wrap_future(self._put_writes(config, writes, task_id, task_path))

    def _put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task: str, path: str
    ) -> Future[None]:
        name, key = thread_of(config), (namespace_of(config), config["configurable"]["checkpoint_id"])
        rows = [
            Write(path, task, WRITES_IDX_MAP.get(channel, slot), channel, self._to_write(channel, value))
            for slot, (channel, value) in enumerate(writes)
        ]
        written: dict[str, Any] = {}
        for channel, value in writes:
            if channel == CHANNEL and isinstance(value, dict):
                written |= value
        promised, caller = self._promises.of_task(name, task), self._caller(config)
        recipients = self._recipients(
            name, chain(written, *(promise.recipients for promise in promised)), caller
        )
        if has_stopped := any(channel in (ERROR, INTERRUPT) for channel, _ in writes):
            self._promises.close(name, promised)
            promised = []
        # The task's own memories wait for the rest of its step. Its subgraphs' steps have all ended.
        memories = memories_due([promise for promise in promised if not promise.namespace.endswith(task)])
        handover = self._retries.handover(name, key[0], memories, lambda run: task in run.namespace)

        async def store(threads: Threads) -> None:
            if caller and not caller.is_run:  # a run was let in when it started
                await threads.get(name, *key, caller)
            # Once the writes are stored the task never runs again, so the memories go first.
            if memories or (handover.ended and not has_stopped):
                await threads.queue(name, handover, recipients)
            await threads.put_writes(name, key, rows, written, recipients)

        return self._worker.submit(store)

    def _to_write(self, channel: str, value: Any) -> Serialised:
        if channel == CHANNEL and isinstance(value, dict):
            return as_ids(value)
        return self.serde.dumps_typed(without_memories(channel, value))

    # Copying and deleting

    def delete_thread(self, thread_id: str) -> None:
        self._worker.submit(lambda threads: threads.delete(str(thread_id))).result()

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    def forget(self, user_id: str) -> None:
        """Erases a user: their store, as `Stores.forget` does, each thread that they ran, and their queued memories.

        Their sessions of the OpenAI Agents SDK in this database go too.
        It looks at every chat. End the user's runs first. If it is cut short, call it again.
        """
        user_id = user_id_of("user_id", user_id)
        if self._user is None:
            raise TypeError("this saver knows no users: open it with `Stores` as its store, or with `user`")
        caller = Caller(user_id, False, False, self._user_of)
        self._worker.submit(lambda threads: threads.forget(user_id, caller)).result()

    async def aforget(self, user_id: str) -> None:
        """`forget`, to be awaited."""
        await asyncio.to_thread(self.forget, user_id)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._worker.submit(
            lambda threads: threads.copy(str(source_thread_id), str(target_thread_id))
        ).result()

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    def copy_from(self, source: BaseCheckpointSaver[Any]) -> int:
        """Copies every thread of another checkpointer, with its history and interrupts. It blocks.

        Returns the number of checkpoints copied. Those that are here already are skipped, so a copy that was cut
        short can be run again. Nothing may write to ``source`` meanwhile.
        """
        places = [found.config for found in source.list(None)]
        if isinstance(source, MemhtmlSaver):
            sides = Side(source._worker, source.serde), Side(self._worker, self.serde)
            for name in dict.fromkeys(map(thread_of, places)):
                copy_beside_checkpoints(*sides, name)
        return copy_checkpoints(source, self, places, lambda name: self._admitted(None, name))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        if runs := set(_ids("run_ids", run_ids)):
            self._worker.submit(
                lambda threads: threads.keep_only(None, partial(outside_runs, self.serde, runs))
            ).result()

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        names = _ids("thread_ids", thread_ids)
        if strategy == "keep_latest":
            self._worker.submit(
                lambda threads: threads.keep_only(names, partial(latest, self.serde))
            ).result()
        elif strategy == "delete":
            for name in names:
                self.delete_thread(name)
        else:
            raise ValueError(f"strategy must be 'keep_latest' or 'delete', not {strategy!r}")

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)


def _ids(argument: str, given: Sequence[str]) -> Sequence[str]:
    if isinstance(given, str):
        raise TypeError(f"{argument} must be a list of ids, not the single id {given!r}")
    return [str(id) for id in given]
