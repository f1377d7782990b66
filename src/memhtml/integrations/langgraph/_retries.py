"""Holds back the memories of a subgraph whose node may be retried, until that node has ended.

LangGraph starts the subgraph afresh in each attempt of the node, and stores the steps of every attempt. So a memory is
stored with its step, under the namespace of that run, and only those of the last attempt's runs are queued.
"""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, NamedTuple, TypeAlias

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.base import SerializerProtocol

from memhtml.durable import Tx
from memhtml.integrations.langgraph import _waiting
from memhtml.integrations.langgraph._recipients import Recipients
from memhtml.integrations.langgraph._thread import Thread
from memhtml.integrations.langgraph._users import RUNTIME

CALL: Final = "__pregel_call"

Memories: TypeAlias = Mapping[tuple[str, str], Any]
"""The fields of each, by its namespace and id."""


class Run(NamedTuple):
    """A run of a subgraph in one attempt of a node's ``task``. ``checkpoints`` is as in a `Promise`."""

    namespace: str
    checkpoints: Mapping[str, str]
    task: str
    attempt: int
    may_be_retried: bool


def run_of(config: RunnableConfig) -> Run | None:
    """The run that asks for its checkpoint with ``config``, unless that is a top graph's or is shared by all attempts.

    This uses LangGraph's insides, which tests/integrations/test_private_names.py tests.
    """
    given = config["configurable"]
    execution, call = getattr(given.get(RUNTIME), "execution_info", None), given.get(CALL)
    namespace = given.get("checkpoint_ns") or ""
    if not (execution and call and execution.task_id in namespace):
        return None
    policy = getattr(call.args[0](), "retry_policy", None) or call.keywords.get("retry_policy")
    checkpoints = given.get("checkpoint_map") or {}
    return Run(namespace, checkpoints, execution.task_id, execution.node_attempt, bool(policy))


class Retries:
    """The runs of the latest attempt of each node that has not ended. Any thread of the process may use it."""

    def __init__(self, serde: SerializerProtocol) -> None:
        self._serde, self._lock = serde, threading.Lock()
        self._runs: dict[str, list[Run]] = {}

    def note(self, thread: str, run: Run) -> None:
        with self._lock:
            known = self._runs.get(thread, [])
            others = [other for other in known if other.task != run.task or other.attempt == run.attempt]
            self._runs[thread] = [*others, run]

    def handover(
        self, thread: str, namespace: str, memories: Memories, has_ended: Callable[[Run], bool]
    ) -> "Handover":
        """For a call of the graph that has this namespace. The runs that it is given are forgotten here."""
        with self._lock:
            runs = self._runs.get(thread, [])
            if any(run.may_be_retried and run.task in namespace for run in runs):
                return Handover(memories, True, (), self._serde)
            self._runs.pop(thread, None)
            if left := [run for run in runs if not has_ended(run)]:
                self._runs[thread] = left
            return Handover(memories, False, list(filter(has_ended, runs)), self._serde)


class Handover(NamedTuple):
    """The ``memories`` that reach the saver in one call, and what becomes of them.

    If the call's graph ``may_repeat``, they are held. If not, they are queued with those held for the ``ended`` runs.
    """

    memories: Memories
    may_repeat: bool
    ended: Sequence[Run]
    serde: SerializerProtocol

    def settle(self, tx: Tx, thread: Thread, recipients: Recipients) -> dict[str, Any]:
        """The memories to queue in this transaction, by their ids. Some that are held may have been queued before."""
        fresh = recipients.address(tx, thread, {id: fields for (_, id), fields in self.memories.items()})
        keyed = {
            f"{id} {_without_names(namespace)}": fresh[id] for namespace, id in self.memories if id in fresh
        }
        if self.may_repeat:
            _waiting.hold(tx, thread.conversation, {key: self.serde.dumps_typed(keyed[key]) for key in keyed})
            return {}
        for key, text in _waiting.all_held(tx, thread.conversation).items() if self.ended else ():
            if any(run.task in key for run in self.ended):
                keyed[key] = self.serde.loads_typed(text)
                _waiting.release(tx, thread.conversation, key)
        due = {}
        for key, fields in keyed.items():
            if self._is_of_the_last_attempt(key):
                due[_waiting.id_in(key)] = fields
            else:  # the text that its node's stored write refers to
                _waiting.release(tx, thread.conversation, _waiting.id_in(key))
        return due

    def _is_of_the_last_attempt(self, key: str) -> bool:
        last = {(run.task, _number_in(run.namespace, run.task)) for run in self.ended}
        return all((task, _number_in(key, task)) in last for task, _ in last if task in key)


def _without_names(namespace: str) -> str:
    """A namespace is ``node:task|node:task``, and a node's name may be any text."""
    return "|".join(part.rpartition(":")[2] for part in namespace.split("|"))


def _number_in(namespace: str, task: str) -> str:
    """Which of the task's runs the namespace is in. LangGraph numbers all but the first, through all attempts."""
    found = re.search(rf"{re.escape(task)}\|(\d++)(?:\||\Z)", namespace)
    return found[1] if found else ""
