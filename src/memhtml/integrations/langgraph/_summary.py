"""Where a thread's summary is kept: one value of its conversation, which each new summary replaces.

A summary repeats what the entries say, so that a reader can start near their end. A thread reads the same without it.
"""

import json
import zlib
from base64 import b64decode, b64encode
from typing import Any, Final

from memhtml import durable
from memhtml.durable import ConversationId, StateStore, Tx
from memhtml.effect import split

# A value is limited to 16 MiB.
_MOST_CHARACTERS: Final = 15 * 2**20

_SUMMARY: Final = durable.conversation(
    "langgraph.summary",
    version=1,
    schema=str,
    initial=str,
    history="latest",
    fork="initial",
    checkpoint_when=lambda *_: True,  # or the earlier summaries would be kept
)


def keep(tx: Tx, conversation: ConversationId, index: object, values: bytes) -> None:
    """Stores a summary, which is JSON and the bytes that it describes. One that is too large is left out."""
    packed = b64encode(zlib.compress(json.dumps(index).encode() + b"\n" + values, 1)).decode()
    if len(packed) <= _MOST_CHARACTERS:
        tx.update(_SUMMARY.of(conversation), lambda _: packed)


async def kept(state: StateStore, conversation: ConversationId) -> tuple[Any, bytes] | None:
    """The summary, if there is one that can be read."""
    found = split(await state.snapshot(_SUMMARY.of(conversation))).value_or(None)
    if not (packed := found and found.value_or(None)):
        return None
    try:
        index, _, values = zlib.decompress(b64decode(packed)).partition(b"\n")
    except (ValueError, zlib.error):
        return None
    return json.loads(index), values
