"""One LangGraph thread as the entries of a conversation, and the index that is built by reading them.

A ``checkpoint`` entry holds each of its parts as a delta on the same part of the entry that ``base`` names, or as
``null`` if that is unchanged. A ``writes`` entry holds what one task wrote, and a ``memories`` entry the ids of
memories that have been queued. An entry that would be too large has its JSON cut into ``piece`` entries.

So that a long thread need not be read from its start, a summary of its latest checkpoints is stored now and then.
"""

from __future__ import annotations

import io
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
# A summary is due after so many entries, or for a large state, one entry for so many of its bytes.
_SUMMARY_ENTRIES: Final = 128
_SUMMARY_BYTES_AN_ENTRY: Final = 2048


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
    """What has been read of a conversation, which is its entries up to ``last``. ``size`` is about their bytes.

    One that was resumed from a summary lacks the older checkpoints, so ask whether it `covers` what you need.
    """

    def __init__(self, conversation: ConversationId, generation: int = 0) -> None:
        self.conversation = conversation
        self.generation = generation
        self.last = EntryId(0)
        self.size = 0
        self.checkpoints: dict[Key, Saved] = {}
        self.latest: dict[str, str] = {}
        self.memories: set[str] = set()
        self.is_whole = True
        self.since_summary = 0
        self._has_gap = False
        self._writes: dict[Key, dict[tuple[str, int], Write]] = {}
        self._by_entry: dict[int, Saved] = {}
        self._pieces: list[str] = []

    def writes(self, key: Key) -> list[Write]:
        return sorted(self._writes.get(key, {}).values())

    def written_channels(self) -> set[str]:
        return {write.channel for writes in self._writes.values() for write in writes.values()}

    def covers(self, places: Iterable[tuple[str, str | None]]) -> bool:
        """Whether it has all that is stored about these checkpoints. Without an id, the namespace's latest is meant."""
        return not self._has_gap and all(self._knows(*place) for place in places)

    def _knows(self, namespace: str, id: str | None) -> bool:
        latest = self.latest.get(namespace)
        if self.is_whole or latest is None:
            return True
        return (namespace, id or latest) in self.checkpoints or (id or "") > latest

    # Summaries

    def summary_if_due(self) -> tuple[object, bytes] | None:
        """An index, and the bytes of each value that it lists, from which `resume` makes this thread's latest state."""
        if self.since_summary < _SUMMARY_ENTRIES:
            return None
        # A subgraph has ended once its graph has gone on, unless it keeps its state, and so has no task in its name.
        current = [
            key for key in self.latest.items() if ":" not in key[0] or key[1] > self.latest.get("", "")
        ]
        saved = [self.checkpoints[key] for key in current if key in self.checkpoints]
        cost = sum(value.cost for checkpoint in saved for value in checkpoint.parts.values())
        if self.since_summary * _SUMMARY_BYTES_AN_ENTRY < cost:
            return None
        values = io.BytesIO()

        def listed(value: Serialised) -> tuple[str, int]:
            return value[0], values.write(value[1])

        checkpoints = [
            (
                entry,
                key,
                parent,
                [(name, part.cost, *listed(part.serialised())) for name, part in parts.items()],
            )
            for entry, key, parent, parts in saved
        ]
        # A task's writes may be stored before their checkpoint is.
        pending = (key for key in self._writes if key in current or key[1] > self.latest.get(key[0], ""))
        writes = [(key, *write[:4], *listed(write.value)) for key in pending for write in self.writes(key)]
        return (self.last, self.latest, sorted(self.memories), checkpoints, writes), values.getvalue()

    def resume(self, index: Any, values: bytes) -> None:
        """Starts a new thread from a summary."""
        self.last, self.latest, memories, checkpoints, writes = index
        self.is_whole, self.memories, self.size = False, set(memories), len(values)
        take = io.BytesIO(values).read
        for entry, (namespace, id), parent, listed in checkpoints:
            parts = {
                name: Value(format, None, [(0, 0, take(size))], cost) for name, cost, format, size in listed
            }
            self.checkpoints[namespace, id] = self._by_entry[entry] = Saved(
                entry, (namespace, id), parent, parts
            )
        for (namespace, id), path, task, slot, channel, format, size in writes:
            write = Write(path, task, slot, channel, (format, take(size)))
            self._writes.setdefault((namespace, id), {})[task, slot] = write

    # Reading

    def absorb(self, entries: Iterable[Entry]) -> None:
        """Indexes committed entries, which must leave no gap after ``last``."""
        for entry in entries:
            if entry.id > self.last:
                self._index(entry.id, entry.kind, entry.data)
                self.last = entry.id
                self.since_summary += 1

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
        lacks_base = not self.is_whole and data["base"] and data["base"] not in self._by_entry
        if lacks_base or not self._knows(data["ns"], data["id"]):
            self._has_gap = True
            return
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
