"""The calls of `remember` in this process whose memories may not have reached the saver yet.

A subgraph's step is not always stored, and LangGraph drops in silence what a graph above it has no key for. So each
call is noted here too, and what a subgraph's node returned is queued when a node or a step above it is stored.
"""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Final

import attrs

CHANNEL: Final = "queued_memories"
ERROR: Final = "__error__"
INTERRUPT: Final = "__interrupt__"


@attrs.define(eq=False)
class Promise:
    """The ``memories`` of one attempt of one node, by their ids.

    ``namespace`` has the ids of the node's task and of those above it. ``checkpoints`` has, for the namespace of each
    of their graphs, the checkpoint from which the step began. ``writes`` is LangGraph's own list of the task's writes.
    LangGraph is given ``memories`` itself, so the fields that say whom each is for are apart, in ``recipients``.
    """

    namespace: str
    checkpoints: Mapping[str, str]
    attempt: int
    writes: Sequence[tuple[str, Any]]
    memories: dict[str, Any] = attrs.Factory(dict)
    recipients: dict[str, dict[str, Any]] = attrs.Factory(dict)

    def is_due(self) -> bool:
        """Whether the node, which has ended, returned these. One that left by ``Command.PARENT`` has no writes."""
        writes = list(self.writes)
        returned = any(
            channel == CHANNEL and self.memories.keys() & value.keys() for channel, value in writes
        )
        return not writes or (returned and all(channel != ERROR for channel, _ in writes))


class Promises:
    """The open promises of each thread. Any thread of the process may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[str, dict[int, Promise]] = {}

    def note(self, thread: str, promise: Promise) -> Promise:
        """Returns the promise that the same attempt has already made, or else this one."""
        with self._lock:
            # A promise keeps its task's writes alive, so their id is not used again meanwhile.
            by_task, task = self._open.setdefault(thread, {}), id(promise.writes)
            if task not in by_task or by_task[task].attempt != promise.attempt:
                by_task[task] = promise
            return by_task[task]

    def of_task(self, thread: str, task: str) -> list[Promise]:
        """The promises of a task, and of the subgraphs that it ran."""
        return self._matching(thread, lambda promise: task in promise.namespace)

    def of_steps(self, thread: str, namespace: str, parent: str, checkpoint: str) -> list[Promise]:
        """The promises of the steps that led from ``parent`` to ``checkpoint``, which are several on exit."""
        return self._matching(
            thread, lambda promise: parent <= promise.checkpoints.get(namespace, checkpoint) < checkpoint
        )

    def addressed(self, thread: str, ids: Iterable[str]) -> dict[str, Any]:
        """Those of these memories that an open promise has, with their recipients."""
        wanted = set(ids)
        found = (
            self._matching(thread, lambda promise: not wanted.isdisjoint(promise.memories)) if wanted else []
        )
        return {
            id: promise.memories[id] | promise.recipients[id]
            for promise in found
            for id in wanted.intersection(promise.memories, promise.recipients)
        }

    def _matching(self, thread: str, matches: Callable[[Promise], bool]) -> list[Promise]:
        with self._lock:
            return list(filter(matches, self._open.get(thread, {}).values()))

    def close(self, thread: str, promises: Sequence[Promise]) -> None:
        with self._lock:
            by_task = self._open.get(thread, {})
            for promise in promises:
                by_task.pop(id(promise.writes), None)
            if not by_task:
                self._open.pop(thread, None)


def memories_due(promises: Sequence[Promise]) -> dict[tuple[str, str], Any]:
    """By their namespace and id."""
    due = (promise for promise in promises if promise.is_due())
    return {(promise.namespace, id): fields for promise in due for id, fields in promise.memories.items()}
