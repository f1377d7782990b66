"""How a node queues a memory: in a channel of the graph's state, which the saver empties into the outbox.

A channel is the one thing that LangGraph stores with a step however the graph is retried, interrupted or killed. Each
memory has an id, since the channel keeps it until the run ends, and a subgraph hands it on to its parent.
"""

import copy
import hashlib
import json
import operator
import os
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Final, NamedTuple

import attrs
from langgraph.config import get_config
from langgraph.constants import START
from langgraph.runtime import get_runtime
from langgraph.types import Send
from returns.result import Failure
from typing_extensions import TypedDict

from memhtml._core.format.html.checks import block_tag_as_text
from memhtml.durable import InvalidValue
from memhtml.effect import FailureError, unwrap
from memhtml.integrations.langgraph._promises import CHANNEL, Promise, Promises
from memhtml.integrations.langgraph._recipients import for_user, recipient_of, unaddressed
from memhtml.integrations.langgraph._users import user_of_this_run
from memhtml.record import Draft, Edge, render_record

READ_CHANNELS: Final = "__pregel_read"
CHECKPOINTER: Final = "__pregel_checkpointer"


class MemoryState(TypedDict, total=False):
    """A base for the state of a graph whose nodes call `remember`."""

    queued_memories: Annotated[dict[str, Any], operator.or_]


class Memory(NamedTuple):
    """A draft, and if it is for one user, who that is and when the node asked for it."""

    draft: Draft
    user: str | None = None
    at: datetime | None = None


def remember(*drafts: Draft) -> dict[str, Any]:
    """An update for a node to return. The memories are queued by the commit that stores the step's checkpoint.

    The calls that a node makes in one attempt add up: the update of any of them has the drafts of all.

    Raises `FailureError` for a draft that no store would accept, and ``TypeError`` if the graph's state lacks the key
    of `MemoryState` or its checkpointer is not a `MemhtmlSaver`. If the saver serves users, the memories are for the
    run's user, and a run that has none is a ``TypeError`` too.
    """
    for draft in drafts:
        if problem := block_tag_as_text(unwrap(render_record(draft)).html):
            raise FailureError(
                Failure(InvalidValue(subject="memory", reason=problem, advice="Correct the draft."))
            )
    promise = _promise()
    memories, step = (promise.memories, promise.checkpoints.get("")) if promise else ({}, None)
    option = get_config()["configurable"][CHECKPOINTER]._user if promise else None
    user = None if option is None else user_of_this_run(option)
    for fields in map(attrs.asdict, drafts):
        # The id is the same whenever this step of the top graph says the same, as it does if it retries a subgraph.
        said = json.dumps([step or os.urandom(12).hex(), fields, *([user] if user else [])], default=repr)
        id = hashlib.blake2b(said.encode(), digest_size=12).hexdigest()
        if promise:
            promise.recipients[id] = for_user(user)
        memories[id] = fields
    return {CHANNEL: memories}


def _promise() -> Promise | None:
    """The promise of the running attempt of a node, or ``None`` outside a graph.

    LangGraph has no public way for a node to ask about its keys, its writes or its checkpointer, so this uses its
    insides. The ``langgraph`` extra bounds its version, and tests/integrations/test_private_names.py tests them.
    """
    try:
        task = get_config()["configurable"]
        read = task[READ_CHANNELS]
    except (RuntimeError, KeyError):
        return None
    try:
        read([CHANNEL], False)
    except KeyError:
        raise TypeError("to call `remember`, derive the graph's state from `MemoryState`") from None
    promises = getattr(task.get(CHECKPOINTER), "_promises", None)
    if not isinstance(promises, Promises):
        raise TypeError("to call `remember`, compile the top graph with a `MemhtmlSaver` as its checkpointer")
    execution = get_runtime().execution_info
    attempt = execution.node_attempt if execution else 1
    promise = Promise(task["checkpoint_ns"], task["checkpoint_map"], attempt, read.args[-1].writes)
    return promises.note(str(task["thread_id"]), promise)


def memories_in(values: Mapping[str, Any]) -> dict[str, Any]:
    """The memories in a checkpoint's values: in their channel, and in the input of the run."""
    given = values.get(START)
    return {**(given.get(CHANNEL) or {} if isinstance(given, dict) else {}), **(values.get(CHANNEL) or {})}


def without_memories(channel: str, value: Any) -> Any:
    """A channel's value as it is stored. A subgraph's input and a ``Send`` are often copies of the whole state."""
    if channel == CHANNEL:
        return {}
    return _emptied(value) if channel in (START, "__pregel_tasks") else value


def _emptied(value: Any) -> Any:
    if type(value) is list:
        return list(map(_emptied, value))
    if isinstance(value, Send):
        emptied = copy.copy(value)
        emptied.arg = _emptied(value.arg)
        return emptied
    return value | {CHANNEL: {}} if isinstance(value, dict) and value.get(CHANNEL) else value


def drafts_of(queued: Mapping[str, Any]) -> dict[str, Memory]:
    """The drafts in a value of the channel, by their ids."""
    return {id: _memory(fields) for id, fields in queued.items()}


def _memory(fields: Any) -> Memory:
    given = unaddressed(fields)
    given["links"] = [Edge(**link) for link in fields["links"]]
    return Memory(Draft(**given), *recipient_of(fields))
