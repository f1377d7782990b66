"""One LangGraph thread as the entries of a conversation, and the index that is built by reading them.

A ``checkpoint`` entry holds each of its parts as a delta on the same part of the entry that ``base`` names, or as
``null`` if that is unchanged. A ``writes`` entry holds what one task wrote, and a ``memories`` entry the ids of
memories that have been queued. An entry that would be too large has its JSON cut into ``piece`` entries.
"""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from typing import Any, Final, NamedTuple, TypeAlias

from memhtml.durable import ConversationId, Entry, EntryId, Tx
from memhtml.integrations.langgraph._deltas import Serialised, Value, after

Key: TypeAlias = tuple[str, str]
"""A namespace, and the id of a checkpoint in it."""

# Escaping may double a piece, and an entry is limited to 16 MiB.
_PIECE: Final = 7 * 2**20


class Saved(NamedTuple):
    """A stored checkpoint. ``parent`` is the id of the one before it in the same namespace."""

    entry: EntryId
    key: Key
    parent: str | None
    parts: dict[str, Value]


class Write(NamedTuple):
    """Something that a task wrote. These sort in the order that LangGraph applies them."""

    path: str
    task: str
    slot: int
    channel: str
    value: Serialised
    texts: Mapping[str, Serialised] | None = None
    """Of a write that has only the ids of memories, the text of each that is not yet queued."""


class Thread:
    """What has been read of a conversation, which is its entries up to ``last``. ``size`` is about their bytes."""

    def __init__(self, conversation: ConversationId, generation: int = 0) -> None:
        self.conversation = conversation
        self.generation = generation
        self.last = EntryId(0)
        self.size = 0
        self.checkpoints: dict[Key, Saved] = {}
        self.latest: dict[str, str] = {}
        self.memories: set[str] = set()
        self._writes: dict[Key, dict[tuple[str, int], Write]] = {}
        self._by_entry: dict[int, Saved] = {}
        self._pieces: list[str] = []

    def writes(self, key: Key) -> list[Write]:
        return sorted(self._writes.get(key, {}).values())

    def written_channels(self) -> set[str]:
        return {write.channel for writes in self._writes.values() for write in writes.values()}

    # Reading

    def absorb(self, entries: Iterable[Entry]) -> None:
        """Indexes committed entries, which must leave no gap after ``last``."""
        for entry in entries:
            if entry.id > self.last:
                self._index(entry.id, entry.kind, entry.data)
                self.last = entry.id

    def _index(self, id: EntryId, kind: str, data: Any) -> None:
        if kind == "langgraph.piece":
            self._pieces.append(data)
            return
        if self._pieces:
            data, self._pieces = json.loads("".join(self._pieces)), []
        if kind == "langgraph.checkpoint":
            self._index_checkpoint(id, data)
        elif kind == "langgraph.memories":
            self.memories.update(data)
        elif kind == "langgraph.writes":
            known = self._writes.setdefault((data["ns"], data["id"]), {})
            for path, task, slot, channel, format, text in data["writes"]:
                self.size += len(text)
                # An error or an interrupt has a negative slot, and replaces the task's earlier one.
                if slot < 0 or (task, slot) not in known:
                    known[task, slot] = Write(path, task, slot, channel, (format, b64decode(text)))

    def _index_checkpoint(self, entry: EntryId, data: Any) -> None:
        inherited = self._by_entry[data["base"]].parts if data["base"] else {}
        parts = {}
        for name, part in data["parts"].items():
            if part is None:
                parts[name] = inherited[name]
                continue
            format, is_delta, encoded = part
            splices = [(start, end, b64decode(text)) for start, end, text in encoded]
            parts[name] = Value.of(format, inherited[name] if is_delta else None, splices)
            self.size += sum(256 + len(text) for _, _, text in encoded)
        namespace, id = key = data["ns"], data["id"]
        self.checkpoints[key] = self._by_entry[entry] = Saved(entry, key, data["parent"], parts)
        self.latest[namespace] = max(id, self.latest.get(namespace, ""))

    # Writing. Each method returns the entries that it appended, to be absorbed once they are committed.

    def add_checkpoint(
        self, tx: Tx, key: Key, parent: str | None, parts: Mapping[str, Serialised | None]
    ) -> list[Entry]:
        """A part that is ``None`` is the same as the parent's."""
        base = self.checkpoints.get((key[0], parent or ""))
        inherited = base.parts if base else {}
        encoded: dict[str, object] = dict.fromkeys(parts)
        for name, part in parts.items():
            if part and (value := after(inherited.get(name), part)) is not inherited.get(name):
                splices = [(start, end, _text(data)) for start, end, data in value.splices]
                encoded[name] = value.format, value.base is not None, splices
        data = {"ns": key[0], "id": key[1], "parent": parent, "base": base and base.entry, "parts": encoded}
        return self._append(tx, "langgraph.checkpoint", data)

    def add_writes(self, tx: Tx, key: Key, writes: Iterable[Write]) -> list[Entry]:
        rows = [(*write[:4], write.value[0], _text(write.value[1])) for write in writes]
        return self._append(tx, "langgraph.writes", {"ns": key[0], "id": key[1], "writes": rows})

    def add_memories(self, tx: Tx, ids: Iterable[str]) -> list[Entry]:
        return self._append(tx, "langgraph.memories", sorted(ids))

    def _append(self, tx: Tx, kind: str, data: object) -> list[Entry]:
        text = json.dumps(data)
        if len(text) <= _PIECE:
            return [tx.append(self.conversation, kind, data).unwrap()]
        pieces = [("langgraph.piece", text[at : at + _PIECE]) for at in range(0, len(text), _PIECE)]
        return [tx.append(self.conversation, *entry).unwrap() for entry in (*pieces, (kind, None))]

    def copy_to(self, tx: Tx, conversation: ConversationId, keys: Iterable[Key]) -> None:
        """Writes these checkpoints to an empty conversation, with nothing left in it of the others."""
        copy, wanted = Thread(conversation), set(keys)
        for key in sorted(wanted):
            saved = self.checkpoints[key]
            parts = {name: value.serialised() for name, value in saved.parts.items()}
            copy.absorb(copy.add_checkpoint(tx, key, saved.parent, parts))
        for key in self._writes:
            # A task's writes may be stored before their checkpoint is.
            if key in wanted or key not in self.checkpoints:
                copy.add_writes(tx, key, self.writes(key))
        if self.memories:
            copy.add_memories(tx, self.memories)


def _text(data: bytes) -> str:
    return b64encode(data).decode()
