"""Holds one commit's changes to values in memory, then writes one revision for each value that changed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs

from memhtml.durable._codec import Held
from memhtml.durable._definitions import Definition, Ref, as_ref
from memhtml.durable._failures import (
    ConversationNotFound,
    ForkConflict,
    TaskNotFound,
    TaskTerminal,
    TxFailure,
)
from memhtml.durable._json import MAX_BYTES, Diff, Misfit, apply, clone, dump, size_of
from memhtml.durable._model import Address, CheckpointInfo, Incarnation, Json, Patch, Scope
from memhtml.durable._sql import Database
from memhtml.durable._values import (
    Cache,
    Stored,
    call,
    check_key,
    check_semantics,
    held_by,
    interpret,
    invalid,
    rebuild,
)
from memhtml.effect import Raise

# Without checkpoint_when, a new base is written after this many deltas, or once they are twice the size of the
# last base. That bounds replay, and bases add at most half to the size of a history unless the value is large.
MAX_DELTAS = 1000
_MIN_DELTA_BYTES = 4096


class Change(NamedTuple):
    """What a commit did to one incarnation. ``stored`` is ``None`` if the commit retired it."""

    incarnation: Incarnation
    stored: Stored | None
    patch: Patch | None = None


@attrs.define(eq=False)
class _Slot:
    """An incarnation that the commit touched. ``stored`` is ``None`` if the commit created it."""

    incarnation: Incarnation
    stored: Stored | None
    version: int
    tree: Json
    definition: Definition[Any] | None = None
    held: Held | None = None
    assigned: bool = False


class Staging:
    """The values as one commit sees them, with its uncommitted changes, and the ids that it allocates."""

    def __init__(self, db: Database, cache: Cache, seq: int, last_id: int, conversations: set[int]) -> None:
        self.db = db
        self.seq = seq
        self.last_id = last_id
        self.written = 0
        """About how many bytes the commit has written."""
        self._cache = cache
        self._committed_ids = last_id
        self._conversations = conversations
        self._slots: dict[Address, _Slot | None] = {}
        self._by_owner: dict[tuple[Scope, int], dict[Address, _Slot | None]] = {}
        self._retired: list[Incarnation] = []
        self._forked: set[int] = set()
        self._copied: set[int] = set()

    def new_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def require_conversation(self, fx: Raise[TxFailure], id: int) -> None:
        if type(id) is not int or id not in self._conversations:
            if type(id) is not int or self.db.conversation(id) is None:
                fx.fail(ConversationNotFound(id=id))
            if id <= self._committed_ids:
                self._conversations.add(id)

    def require_open_task(self, fx: Raise[TxFailure], id: int) -> None:
        status = self.db.task_status(id) if type(id) is int else None
        if status is None:
            fx.fail(TaskNotFound(id=id))
        if status == "terminal":
            fx.fail(TaskTerminal(id=id))

    def access(self, fx: Raise[TxFailure], ref: Ref[Any], change: Callable[[Any], Any] | None = None) -> Any:
        """Gets or creates the value, and replaces it if ``change`` is given. Returns the caller's own copy."""
        definition, address = as_ref(ref).definition, ref.address
        try:
            slot, held = self._open(fx, ref)
            value = definition._codec.copy(held)
            if change is None:
                return value
            value = call(fx, "update", address, change, value)
            if self._slots[address] is not slot:
                # The change function retired the value, so its result starts a new incarnation.
                slot, held = self._open(fx, ref)
            slot.held = definition._codec.encode(value, held)
            slot.tree, slot.assigned = slot.held.tree, True
        except Misfit as misfit:
            fx.fail(invalid(address, misfit))
        return value

    def _open(self, fx: Raise[TxFailure], ref: Ref[Any]) -> tuple[_Slot, Held]:
        """The slot and the value at a ref, loaded, created or migrated as needed."""
        definition, address = ref.definition, ref.address
        if address in self._slots:
            slot = self._slots[address]
        elif stored := self._cache.current(self.db, address):
            slot = _Slot(stored.incarnation, stored, stored.version, stored.tree)
        else:
            slot = None
        if slot is None:
            check_key(fx, address)
            if address.scope == "conversation":
                self.require_conversation(fx, address.owner)
            elif address.scope == "task":
                self.require_open_task(fx, address.owner)
            held = definition._codec.encode(call(fx, "initial", address, definition.initial, *ref._arguments))
            born = Incarnation(self.new_id(), address, definition.history, definition.fork, self.seq)
            slot = _Slot(born, None, definition.version, held.tree)
        elif slot.held and slot.definition is definition:
            held = slot.held
        else:
            check_semantics(fx, definition, slot.incarnation)
            if slot.stored and slot.held is None:
                held = held_by(fx, definition, slot.stored)
            else:
                held = interpret(fx, definition, address, slot.version, slot.tree)
            if slot.version != definition.version:
                slot.version, slot.tree, slot.assigned = definition.version, held.tree, True
        slot.definition, slot.held = definition, held
        self._stage(address, slot)
        return slot, held

    def _stage(self, address: Address, slot: _Slot | None) -> None:
        self._slots[address] = self._by_owner.setdefault((address.scope, address.owner), {})[address] = slot

    def retire(self, fx: Raise[TxFailure], ref: Ref[Any]) -> None:
        address = as_ref(ref).address
        if address in self._slots:
            slot = self._slots[address]
            incarnation = slot.incarnation if slot else None
        else:
            incarnation = self.db.alive(address)
        if incarnation:
            check_semantics(fx, ref.definition, incarnation)
            self._end(incarnation)

    def retire_task(self, id: int) -> None:
        """Retire all the state of a task, whatever its kind."""
        staged = [slot.incarnation for slot in self._by_owner.get(("task", id), {}).values() if slot]
        committed = [found for found in self.db.all_alive("task", id) if found.address not in self._slots]
        for incarnation in staged + committed:
            self._end(incarnation)

    def _end(self, incarnation: Incarnation) -> None:
        self._stage(incarnation.address, None)
        self._retired.append(incarnation)

    def keys(self, family: Definition[Any], owner: int) -> tuple[str, ...]:
        keys = set(self.db.keys(family.kind, family.scope, owner))
        for address, slot in self._by_owner.get((family.scope, owner), {}).items():
            if address.key is not None and address.kind == family.kind:
                (keys.add if slot else keys.discard)(address.key)
        return tuple(sorted(keys))

    def fork(self, fx: Raise[TxFailure], child: int, parent: int, author: int, seq: int) -> None:
        """Copy state to a fork made at an entry that ``author`` wrote in commit ``seq``."""
        then = [found for found in self.db.all_alive("conversation", author, seq) if found.fork == "as_of"]
        now = [found for found in self.db.all_alive("conversation", parent) if found.fork == "current"]
        for source in then + now:
            address = source.address._replace(owner=child)
            if address in self._slots:
                fx.fail(ForkConflict(address=address, reason="has both an as_of and a current source"))
            value = rebuild(self.db, source, seq if source.fork == "as_of" else self.seq)
            born = Incarnation(self.new_id(), address, source.history, source.fork, self.seq)
            self._stage(address, _Slot(born, None, value.version, value.tree))
            self._copied.add(source.id)
        self._forked.add(parent)

    def write(self, fx: Raise[TxFailure]) -> list[Change]:
        """Writes every change to the database, retirements first, and returns the changes."""
        changes = []
        for incarnation in self._retired:
            if incarnation.created_at == self.seq:
                self.db.add_incarnation(incarnation)
            self.db.retire(incarnation.id, self.seq)
            if incarnation.history == "latest":
                self.db.discard_revisions(incarnation.id)
            changes.append(Change(incarnation, None))
        for address, slot in self._slots.items():
            try:
                if slot and (change := self._write(fx, slot)):
                    changes.append(change)
            except Misfit as misfit:
                fx.fail(invalid(address, misfit))
        for incarnation, _, _ in changes:
            copyable = incarnation.fork == "current" and incarnation.address.owner in self._forked
            if copyable or incarnation.id in self._copied:
                reason = "is written by the commit that copies it"
                fx.fail(ForkConflict(address=incarnation.address, reason=reason))
        return changes

    def _write(self, fx: Raise[TxFailure], slot: _Slot) -> Change | None:
        incarnation, before, tree, held = slot.incarnation, slot.stored, slot.tree, slot.held
        if before is None:
            self.db.add_incarnation(incarnation)
            return self._write_base(slot, 1, None)
        if not slot.assigned:
            return None
        if slot.version != before.version:
            return self._write_base(slot, before.number + 1, None)
        diff = Diff(before.tree, tree)
        if not diff.patch:
            return None
        if self._base_is_due(fx, slot, before, diff.patch):
            return self._write_base(slot, before.number + 1, diff.patch)
        text = dump(diff.patch, limited=False)
        size = size_of(text)
        # No value is longer than its base and deltas together, so most commits need not measure it.
        if before.base_size + before.delta_size + size > MAX_BYTES:
            dump(tree)
        if diff.reordered:
            # Keep the order of keys that replay will give.
            tree, held = apply(before.tree, [diff.patch]), None
        self.db.add_delta(incarnation.id, self.seq, before.number + 1, text)
        self.written += size
        sizes = before.base_size, before.deltas + 1, before.delta_size + size
        after = Stored(incarnation, before.number + 1, self.seq, slot.version, tree, *sizes, held)
        return Change(incarnation, after, diff.patch)

    def _base_is_due(self, fx: Raise[TxFailure], slot: _Slot, before: Stored, patch: Patch) -> bool:
        if slot.definition and slot.held and (predicate := slot.definition.checkpoint_when):
            value, info = slot.held.codec.copy(slot.held), CheckpointInfo(deltas_since_base=before.deltas)
            return call(fx, "checkpoint_when", slot.incarnation.address, predicate, value, clone(patch), info)
        return before.deltas >= MAX_DELTAS or before.delta_size >= max(2 * before.base_size, _MIN_DELTA_BYTES)

    def _write_base(self, slot: _Slot, number: int, patch: Patch | None) -> Change:
        incarnation, text = slot.incarnation, dump(slot.tree)
        if number > 1 and incarnation.history == "latest":
            self.db.discard_revisions(incarnation.id)
        self.db.add_base(incarnation.id, self.seq, number, slot.version, text)
        size = size_of(text)
        self.written += size
        after = Stored(incarnation, number, self.seq, slot.version, slot.tree, size, held=slot.held)
        return Change(incarnation, after, patch)
