"""A value as the file has it, and as a definition sees it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import attrs

from memhtml.durable._codec import Held
from memhtml.durable._definitions import Definition
from memhtml.durable._failures import (
    CallbackFailed,
    InvalidValue,
    MigrationMissing,
    NewerVersion,
    Refusal,
    SemanticsMismatch,
)
from memhtml.durable._json import Damage, Misfit, clone, load, size_of
from memhtml.durable._model import Address, Incarnation, Json, Revision
from memhtml.durable._patch import apply
from memhtml.durable._sql import NO_LIMIT, Database

T = TypeVar("T")


@attrs.define(eq=False)
class Stored:
    """An incarnation at one revision. Only ``held``, the last decoding of it, ever changes.

    ``deltas`` counts the deltas since the newest base; the two sizes are in bytes.
    """

    incarnation: Incarnation
    number: int
    seq: int
    version: int
    tree: Json
    base_size: int
    deltas: int = 0
    delta_size: int = 0
    held: Held | None = None


def rebuild(
    db: Database, incarnation: Incarnation, upto: int = NO_LIMIT, known: Stored | None = None
) -> Stored:
    """The value at the end of commit ``upto``, replayed from ``known`` if no base has been stored since."""
    base = db.base_seq(incarnation.id, upto)
    if base is None:
        raise Damage(f"{incarnation.address} has no base")
    if known and known.incarnation.id == incarnation.id and base <= known.seq <= upto:
        return advance(known, db.revisions(incarnation.id, known.seq, upto))
    first, *deltas = db.revisions(incarnation.id, base - 1, upto)
    return advance(from_base(incarnation, first), deltas)


def from_base(incarnation: Incarnation, base: Revision) -> Stored:
    if base.version is None:
        raise Damage(f"{incarnation.address} has no base")
    return Stored(incarnation, base.number, base.seq, base.version, load(base.content), size_of(base.content))


def advance(stored: Stored, deltas: Sequence[Revision]) -> Stored:
    """The value after the deltas that follow it."""
    if not deltas:
        return stored
    last = deltas[-1]
    if last.number != stored.number + len(deltas):
        raise Damage(f"{stored.incarnation.address} lacks a delta")
    text = ",".join([delta.content for delta in deltas])
    return attrs.evolve(
        stored,
        number=last.number,
        seq=last.seq,
        tree=apply(stored.tree, load(f"[{text}]")),
        deltas=stored.deltas + len(deltas),
        delta_size=stored.delta_size + size_of(text) - (len(deltas) - 1),
        held=None,
    )


def check_semantics(definition: Definition[Any], incarnation: Incarnation) -> None:
    if incarnation.history != definition.history or incarnation.fork != definition.fork:
        stored, defined = (incarnation.history, incarnation.fork), (definition.history, definition.fork)
        raise Refusal(SemanticsMismatch(address=incarnation.address, stored=stored, defined=defined))


def interpret(definition: Definition[Any], address: Address, version: int, tree: Json) -> Held:
    """Stored JSON as the definition's current version has it. Raises `Refusal` or `Misfit`."""
    if version == definition.version:
        return definition._codec.decode(tree)
    if version > definition.version:
        raise Refusal(NewerVersion(address=address, stored=version, defined=definition.version))
    if definition.migrate is None:
        raise Refusal(MigrationMissing(address=address, stored=version, defined=definition.version))
    return definition._codec.encode(call("migrate", address, definition.migrate, clone(tree), version))


def held_by(definition: Definition[Any], stored: Stored) -> Held:
    """`interpret`, remembered with the value."""
    held = stored.held
    if held is None or held.codec is not definition._codec:
        held = stored.held = interpret(definition, stored.incarnation.address, stored.version, stored.tree)
    return held


def value_of(definition: Definition[T], stored: Stored) -> T:
    """A reader's own copy. Raises `Refusal`."""
    check_semantics(definition, stored.incarnation)
    try:
        value: T = definition._codec.copy(held_by(definition, stored))
    except Misfit as misfit:
        raise invalid(stored.incarnation.address, misfit) from None
    return value


def call(
    name: Literal["initial", "migrate", "update", "checkpoint_when"],
    address: Address,
    callback: Callable[..., T],
    *arguments: object,
) -> T:
    """Run a function of the caller's. Raises `Refusal` if it raises."""
    try:
        return callback(*arguments)
    except Exception as error:
        raise Refusal(CallbackFailed(callback=name, error=error, address=address)) from None


def invalid(subject: Address | str, misfit: Misfit) -> Refusal:
    name = subject if isinstance(subject, str) else f"value for {subject}"
    return Refusal(InvalidValue(subject=name, reason=str(misfit)))


def check_key(address: Address) -> None:
    """Refuse a key that SQLite cannot hold as text."""
    try:
        size_of(address.key or "")
    except Misfit as misfit:
        raise invalid(f"key of {address.kind}", misfit) from None


class Cache:
    """The values that commits touched last, by address, and the file's ``epoch`` when each was current."""

    _MAX_VALUES = 1024
    _MAX_BYTES = 32 * 2**20

    def __init__(self) -> None:
        self.epoch = 0
        self._values: dict[Address, tuple[Stored, int]] = {}
        self._bytes = 0

    def hint(self, address: Address) -> Stored | None:
        """Some earlier state of the address, to replay from."""
        found = self._values.get(address)
        return found[0] if found else None

    def current(self, db: Database, address: Address) -> Stored | None:
        """The committed value. Needs the write lock."""
        known, epoch = self._values.get(address, (None, -1))
        if epoch == self.epoch:
            return known
        incarnation = db.alive(address)
        stored = rebuild(db, incarnation, known=known) if incarnation else None
        self.put(address, stored)
        return stored

    def put(self, address: Address, stored: Stored | None) -> None:
        self._drop(address)
        if stored:
            self._values[address] = stored, self.epoch
            self._bytes += stored.base_size + stored.delta_size
        while len(self._values) > self._MAX_VALUES or (
            self._bytes > self._MAX_BYTES and len(self._values) > 1
        ):
            self._drop(next(iter(self._values)))

    def _drop(self, address: Address) -> None:
        if found := self._values.pop(address, None):
            self._bytes -= found[0].base_size + found[0].delta_size
