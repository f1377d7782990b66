"""Holds one commit's changes to values in memory, then writes one revision for each value that changed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs

from memhtml.durable._backends.revisions import (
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
from memhtml.durable._backends.storage import Writer
from memhtml.durable._definitions import Definition, Ref, as_ref
from memhtml.durable._failures import (
    ConversationNotFound,
    ForkConflict,
    InvalidValue,
    TaskNotFound,
    TaskTerminal,
    TxFailure,
)
from memhtml.durable._model import Address, CheckpointInfo, Incarnation, Json, Patch, Scope, as_id
from memhtml.durable._transcript import delete
from memhtml.durable._values.codec import Held
from memhtml.durable._values.strict_json import MAX_BYTES, Diff, Misfit, apply, clone, dump, size_of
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

    def __init__(self, writer: Writer, cache: Cache, scope: int | None) -> None:
        self.db, self.seq, self.epoch, self.new_id = writer.db, writer.seq, writer.epoch, writer.new_id
        self.written = 0
        """About how many bytes the commit has written."""
        self.created: list[int] = []
        """The conversations that the commit creates."""
        self.deleted: list[int] = []
        self.appended: dict[int, int] = {}
        """The id of the last entry that the commit adds to each conversation."""
        self._cache = cache
        self._scope = scope
        self._slots: dict[Address, _Slot | None] = {}
        self._by_owner: dict[tuple[Scope, int], dict[Address, _Slot | None]] = {}
        self._retired: list[Incarnation] = []
        self._forked: set[int] = set()
        self._copied: set[int] = set()

    def require_in_scope(self, fx: Raise[InvalidValue], conversation: int | None, subject: object) -> None:
        """Refuses ``subject`` unless it belongs to the commit's conversation, or the commit declared none."""
        if self._scope not in (None, conversation):
            reason = f"this commit is limited to conversation {self._scope}"
            advice = "Do that in a commit without `conversation=`, or in one for its own conversation."
            fx.fail(InvalidValue(subject=f"access to {subject}", reason=reason, advice=advice))

    def require_owner_in_scope(self, fx: Raise[InvalidValue], address: Address) -> None:
        if self._scope is not None and address not in self._slots:
            if address.scope != "task":
                self.require_in_scope(fx, address.owner or None, address)
            elif found := self.db.task_status(address.owner):
                self.require_in_scope(fx, found[1], address)

    def require_conversation(self, fx: Raise[TxFailure], id: int) -> None:
        if self._scope is not None:
            self.require_in_scope(fx, id, f"conversation {id}")
        if type(id) is not int or id in self.deleted:
            fx.fail(ConversationNotFound(id=id))
        if self._cache.conversations.get(id) is not self.epoch and id not in self.created:
            if self.db.conversation(id) is None:
                fx.fail(ConversationNotFound(id=id))
            self._cache.conversations[id] = self.epoch

    def has_nothing_after(self, conversation: int, entry: int | None) -> bool:
        """Whether the cache shows that the conversation exists, and has no committed entry after this one."""
        last, epoch = self._cache.last_entries.get(conversation, (0, None))
        return epoch is self.epoch and entry is not None and as_id(entry) >= last

    def require_open_task(self, fx: Raise[TxFailure], id: int) -> None:
        found = self.db.task_status(id) if type(id) is int else None
        if found is None:
            fx.fail(TaskNotFound(id=id))
        self.require_in_scope(fx, found[1], f"task {id}")
        if found[0] == "terminal":
            fx.fail(TaskTerminal(id=id))

    def access(self, fx: Raise[TxFailure], ref: Ref[Any], change: Callable[[Any], Any] | None = None) -> Any:
        """Gets or creates the value, and replaces it if ``change`` is given. Returns the caller's own copy."""
        definition, address = as_ref(ref).definition, ref.address
        self.require_owner_in_scope(fx, address)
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
        elif stored := self._cache.current(self.db, address, self.epoch):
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
        self.require_owner_in_scope(fx, address)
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

    def keys(self, fx: Raise[TxFailure], family: Definition[Any], owner: int) -> tuple[str, ...]:
        self.require_owner_in_scope(fx, Address(family.kind, family.scope, owner, "*"))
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
        for id in self.deleted:
            changes += self._delete(id)
        return changes

    def _delete(self, conversation: int) -> list[Change]:
        """Deletes a conversation. To their watchers, its values and those of its tasks are retired."""
        ended = self.db.all_alive("conversation", conversation)
        for task in self.db.tasks(conversation, ended=False):
            ended += self.db.all_alive("task", task.id)
        delete(self.db, conversation, self.new_id(), self.seq)
        self._cache.conversations.pop(conversation, None)
        self._cache.last_entries.pop(conversation, None)
        self.appended.pop(conversation, None)
        return [Change(incarnation, None) for incarnation in ended]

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
        after = Stored(
            incarnation, before.number + 1, self.seq, slot.version, tree, *sizes, held, life=before.life
        )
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
        after = Stored(
            incarnation, number, self.seq, slot.version, slot.tree, size, held=slot.held, life=self.db.life()
        )
        return Change(incarnation, after, patch)
