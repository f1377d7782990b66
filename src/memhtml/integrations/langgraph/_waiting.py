"""The memories of nodes that have ended, while the rest of their step has not.

Entries never change, so a node's stored write has only the ids of its memories. Each text is a value of the thread's
conversation until the memory is queued, and then it is erased.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping
from typing import Final

from memhtml import durable
from memhtml.durable import ConversationId, StateStore, Tx
from memhtml.effect import unwrap
from memhtml.integrations.langgraph._deltas import Serialised

IDS: Final = "memhtml.ids"
"""The format of a write that has only ids."""

_TEXTS: Final = durable.conversation_family(
    "langgraph.memory",
    version=1,
    schema=list[str],
    initial=lambda _: [],
    history="latest",
    fork="initial",
)


def as_ids(memories: Iterable[str]) -> Serialised:
    return IDS, json.dumps(list(memories)).encode()


def ids_in(value: Serialised) -> list[str]:
    return json.loads(value[1]) if value[0] == IDS else []


def id_in(key: str) -> str:
    """A text is held under its memory's id, which a space and the run of a subgraph may follow."""
    return key.partition(" ")[0]


def hold(tx: Tx, conversation: ConversationId, texts: Mapping[str, Serialised]) -> None:
    for id, (format, text) in texts.items():
        tx.update(_TEXTS.of(conversation, id), _set_to([format, b64encode(text).decode()]))


def _set_to(value: list[str]) -> Callable[[list[str]], list[str]]:
    return lambda _: value


def release(tx: Tx, conversation: ConversationId, id: str) -> None:
    tx.retire(_TEXTS.of(conversation, id))


def all_held(tx: Tx, conversation: ConversationId) -> dict[str, Serialised]:
    ids = tx.keys(_TEXTS, conversation).unwrap()
    return {id: _decoded(tx.get(_TEXTS.of(conversation, id)).unwrap()) for id in ids}


async def held(
    state: StateStore, conversation: ConversationId, ids: Iterable[str] | None = None
) -> dict[str, Serialised]:
    """The texts of these ids, or of all."""
    ids = unwrap(await state.keys(_TEXTS, conversation)) if ids is None else ids
    found = {id: unwrap(await state.snapshot(_TEXTS.of(conversation, id))).value_or(None) for id in ids}
    return {id: _decoded(stored) for id, stored in found.items() if stored}


def _decoded(stored: list[str]) -> Serialised:
    return stored[0], b64decode(stored[1])
