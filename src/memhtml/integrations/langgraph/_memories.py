"""How a node queues a memory: in a channel of the graph's state, which the saver empties into the outbox.

A channel is the one thing that LangGraph stores with a step however the graph is retried, interrupted or killed. Each
memory has an id, since the channel keeps it until the run ends, and a subgraph hands it on to its parent.
"""

import operator
import os
from collections.abc import Mapping
from typing import Annotated, Any, Final

import attrs
from langgraph.config import get_config
from typing_extensions import TypedDict

from memhtml.effect import unwrap
from memhtml.record import Draft, Edge, render_record

CHANNEL: Final = "queued_memories"
READ_CHANNELS: Final = "__pregel_read"


class MemoryState(TypedDict, total=False):
    """A base for the state of a graph whose nodes call `remember`."""

    queued_memories: Annotated[dict[str, Any], operator.or_]


def remember(*drafts: Draft) -> dict[str, Any]:
    """An update for a node to return. The memories are queued by the commit that stores the step's checkpoint.

    Raises `FailureError` for a draft that no store would accept, and ``TypeError`` if the graph's state lacks the key
    of `MemoryState`.
    """
    for draft in drafts:
        unwrap(render_record(draft))
    _require_channel()
    return {CHANNEL: {os.urandom(12).hex(): attrs.asdict(draft) for draft in drafts}}


def _require_channel() -> None:
    """LangGraph drops an update to an unknown key in silence, which would lose the memory.

    It has no public way for a node to ask which keys there are, so this is the one place where we use its insides.
    The ``langgraph`` extra bounds its version, and tests/integrations/test_private_names.py tests what we rely on.
    """
    try:
        read = get_config()["configurable"][READ_CHANNELS]
    except (RuntimeError, KeyError):
        return
    try:
        read([CHANNEL], False)
    except KeyError:
        raise TypeError("to call `remember`, derive the graph's state from `MemoryState`") from None


def drafts_of(queued: Mapping[str, Any]) -> dict[str, Draft]:
    """The drafts in a value of the channel, by their ids."""
    return {
        id: Draft(**fields | {"links": [Edge(**link) for link in fields["links"]]})
        for id, fields in queued.items()
    }
