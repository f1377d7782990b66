"""Rebuilds values from their stored revisions, decodes them for a definition, and caches them."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import attrs

from memhtml.durable._backends.sql import Database
from memhtml.durable._definitions import Definition
from memhtml.durable._failures import (
    CallbackFailed,
    InvalidValue,
    MigrationMissing,
    NewerVersion,
    SemanticsMismatch,
    ValueFailure,
)
from memhtml.durable._model import NO_LIMIT, Address, Incarnation, Json, Revision
from memhtml.durable._values.codec import Held
from memhtml.durable._values.strict_json import Damage, Misfit, apply, clone, load, size_of
from memhtml.effect import Raise

T = TypeVar("T")


@attrs.define(eq=False)
class Stored:
    """The JSON of an incarnation at one revision. Only ``held``, which caches its last decoding, ever changes.

    ``deltas`` counts the deltas since the newest base; the two sizes are in bytes. ``life`` is the `Database.life`
    of the server that held it.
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
    life: object = attrs.field(kw_only=True)


def rebuild(
    db: Database, incarnation: Incarnation, upto: int = NO_LIMIT, known: Stored | None = None
) -> Stored:
    """The value at the end of commit ``upto``, replayed from ``known`` if no base has been stored since."""
    base = db.base_seq(incarnation.id, upto)
    if base is None:
        raise Damage(f"{incarnation.address} has no base")
    if (
        known
        and (known.incarnation.id, known.life) == (incarnation.id, db.life())
        and base <= known.seq <= upto
    ):
        return advance(known, db.revisions(incarnation.id, known.seq, upto))
    first, *deltas = db.revisions(incarnation.id, base - 1, upto)
    return advance(from_base(db, incarnation, first), deltas)


def from_base(db: Database, incarnation: Incarnation, base: Revision) -> Stored:
    if base.version is None:
        raise Damage(f"{incarnation.address} has no base")
    tree, size = load(base.content), size_of(base.content)
    return Stored(incarnation, base.number, base.seq, base.version, tree, size, life=db.life())


def advance(stored: Stored, deltas: Sequence[Revision]) -> Stored:
    """Applies the deltas that follow a revision, and returns the revision that they lead to."""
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


def check_semantics(
    fx: Raise[SemanticsMismatch], definition: Definition[Any], incarnation: Incarnation
) -> None:
    if incarnation.history != definition.history or incarnation.fork != definition.fork:
        stored, defined = (incarnation.history, incarnation.fork), (definition.history, definition.fork)
        fx.fail(SemanticsMismatch(address=incarnation.address, stored=stored, defined=defined))


def interpret(
    fx: Raise[ValueFailure], definition: Definition[Any], address: Address, version: int, tree: Json
) -> Held:
    """Decodes stored JSON, and migrates it if its version is older than the definition's. Raises `Misfit`."""
    if version == definition.version:
        return definition._codec.decode(tree)
    if version > definition.version:
        fx.fail(NewerVersion(address=address, stored=version, defined=definition.version))
    if definition.migrate is None:
        fx.fail(MigrationMissing(address=address, stored=version, defined=definition.version))
    return definition._codec.encode(call(fx, "migrate", address, definition.migrate, clone(tree), version))


def held_by(fx: Raise[ValueFailure], definition: Definition[Any], stored: Stored) -> Held:
    """Calls `interpret`, and caches the result on ``stored``."""
    held = stored.held
    if held is None or held.codec is not definition._codec:
        held = stored.held = interpret(
            fx, definition, stored.incarnation.address, stored.version, stored.tree
        )
    return held


def value_of(fx: Raise[ValueFailure], definition: Definition[T], stored: Stored) -> T:
    """Decodes a revision into a copy that the caller may change."""
    check_semantics(fx, definition, stored.incarnation)
    try:
        value: T = definition._codec.copy(held_by(fx, definition, stored))
    except Misfit as misfit:
        fx.fail(invalid(stored.incarnation.address, misfit))
    return value


def call(
    fx: Raise[CallbackFailed],
    name: Literal["initial", "migrate", "update", "checkpoint_when"],
    address: Address,
    callback: Callable[..., T],
    *arguments: object,
) -> T:
    """Runs one of the caller's functions, and fails with `CallbackFailed` if it raises."""
    try:
        return callback(*arguments)
    except Exception as error:
        fx.fail(CallbackFailed(callback=name, error=error, address=address))


def invalid(subject: Address | str, misfit: Misfit) -> InvalidValue:
    name = subject if isinstance(subject, str) else f"value for {subject}"
    return InvalidValue(subject=name, reason=str(misfit))


def check_key(fx: Raise[InvalidValue], address: Address) -> None:
    """Refuse a key that the database cannot hold as text."""
    try:
        size_of(address.key or "")
    except Misfit as misfit:
        fx.fail(invalid(f"key of {address.kind}", misfit))


class Cache:
    """The values that commits used most recently, by address, and the conversations and last entries that they saw.

    Each is kept with the `Writer.epoch` in which it was known to be current. Commits to different conversations may
    use the cache from several threads at once.
    """

    _MAX_VALUES = 1024
    _MAX_BYTES = 32 * 2**20

    def __init__(self) -> None:
        self.conversations: dict[int, object] = {}
        self.last_entries: dict[int, tuple[int, object]] = {}
        self._values: dict[Address, tuple[Stored, object]] = {}
        self._bytes = 0
        self._changing = threading.Lock()

    def hint(self, address: Address) -> Stored | None:
        """A cached revision, possibly out of date, from which `rebuild` can replay."""
        found = self._values.get(address)
        return found[0] if found else None

    def current(self, db: Database, address: Address, epoch: object) -> Stored | None:
        """The committed value at an address. The caller must hold the lock that covers it."""
        known, known_in = self._values.get(address, (None, None))
        if known_in is epoch:
            return known
        incarnation = db.alive(address)
        stored = rebuild(db, incarnation, known=known) if incarnation else None
        self.put(address, stored, epoch)
        return stored

    def put(self, address: Address, stored: Stored | None, epoch: object) -> None:
        with self._changing:
            self._drop(address)
            if stored:
                self._values[address] = stored, epoch
                self._bytes += stored.base_size + stored.delta_size
            while len(self._values) > self._MAX_VALUES or (
                self._bytes > self._MAX_BYTES and len(self._values) > 1
            ):
                self._drop(next(iter(self._values)))

    def _drop(self, address: Address) -> None:
        if found := self._values.pop(address, None):
            self._bytes -= found[0].base_size + found[0].delta_size
