"""Encode only what changed.

Sending a whole value through cattrs and back costs several times what storing its change does. A shape
follows a schema through its records, lists and dictionaries, skips each part that is still the object it was,
and hands the other types to cattrs. The JSON is the same as cattrs alone would give.

Beside each tree a shape keeps a private decoded value. Readers get copies, which share its immutable parts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from memhtml.durable._convert import check_written, name_of, structure, unstructure
from memhtml.durable._json import ABSENT, Misfit, clone, differing, differing_rows, strict
from memhtml.durable._model import Json

if TYPE_CHECKING:
    from cattrs import BaseConverter


class Shape:
    """Any schema, whole, through cattrs. ``frozen`` says that nothing in such a value can change."""

    def __init__(self, schema: Any, converter: BaseConverter, depth: int, *, frozen: bool = False) -> None:
        self.schema = schema
        self.converter = converter
        self.depth = depth
        self.frozen = frozen

    def encode(self, value: Any, kept: Any, tree: Json) -> tuple[Any, Json]:
        """The value to keep, and its JSON, given the pair before it or `ABSENT` twice. Raises `Misfit`."""
        tree = unstructure(self.converter, value, self.schema, self.depth)
        kept = structure(self.converter, tree, self.schema)
        check_written(value, kept)
        return kept, tree

    def copy(self, kept: Any, tree: Json) -> Any:
        """A value for a reader."""
        return kept if self.frozen else structure(self.converter, tree, self.schema)

    def copy_all(self, kept: Sequence[Any], trees: Sequence[Json]) -> Iterable[Any]:
        return kept if self.frozen else map(self.copy, kept, trees)

    def suspects(self, values: Sequence[Any], kept: Sequence[Any]) -> Iterable[int]:
        """The indexes at which two sequences may differ, as far as the shorter goes."""
        return differing(kept, values) if self.frozen else range(min(len(kept), len(values)))

    def _expected(self, value: object) -> Misfit:
        return Misfit(f"expected {name_of(self.schema)}, got {type(value).__name__}")


class Atom(Shape):
    """``str``, ``int``, ``bool``, ``None`` or a union of them: a value that is its own JSON."""

    def __init__(self, schema: Any, converter: BaseConverter, depth: int, kinds: Iterable[type]) -> None:
        super().__init__(schema, converter, depth, frozen=True)
        self._kinds = frozenset(kinds)

    def encode(self, value: Any, kept: Any, tree: Json) -> tuple[Any, Json]:
        if type(value) in self._kinds:
            return value, value
        if isinstance(value, bool) or not isinstance(value, tuple(self._kinds)):
            raise self._expected(value)
        return super().encode(value, kept, tree)


class Untyped(Shape):
    """``Any``, or a ``dict`` or ``list`` of it: JSON that is kept as it is."""

    def __init__(
        self, schema: Any, converter: BaseConverter, depth: int, accepts: tuple[type, ...] = (object,)
    ) -> None:
        super().__init__(schema, converter, depth)
        self._accepts = accepts

    def encode(self, value: Any, kept: Any, tree: Json) -> tuple[Any, Json]:
        if not isinstance(value, self._accepts):
            raise self._expected(value)
        tree = strict(value, tree, self.depth)
        return tree, tree

    def copy(self, kept: Any, tree: Json) -> Any:
        return clone(tree)

    def copy_all(self, kept: Sequence[Any], trees: Sequence[Json]) -> Iterable[Any]:
        return list(clone(trees))


class Array(Shape):
    """``list[T]`` or ``tuple[T, ...]``."""

    def __init__(self, schema: Any, item: Shape, make: Callable[[Iterable[Any]], Sequence[Any]]) -> None:
        super().__init__(schema, item.converter, item.depth - 1, frozen=item.frozen and make is tuple)
        self._item = item
        self._make = make

    def encode(self, value: Any, kept: Any, tree: Json) -> tuple[Any, Json]:
        if not isinstance(value, (list, tuple)):
            raise self._expected(value)
        old, old_trees = ((), []) if tree is ABSENT else (kept, tree)
        size = len(value)
        added = [ABSENT] * (size - len(old))
        items, trees = [*old[:size], *added], old_trees[:size] + added
        for index in (*self._item.suspects(value, old), *range(len(old), size)):
            try:
                items[index], trees[index] = self._item.encode(value[index], items[index], trees[index])
            except Misfit as misfit:
                misfit.trail.append(index)
                raise
        return self._make(items), trees

    def copy(self, kept: Any, tree: Json) -> Any:
        return kept if self.frozen else self._make(self._item.copy_all(kept, tree))


class Table(Shape):
    """``dict[str, T]``."""

    def __init__(self, schema: Any, item: Shape) -> None:
        super().__init__(schema, item.converter, item.depth - 1)
        self._item = item

    def encode(self, value: Any, kept: Any, tree: Json) -> tuple[Any, Json]:
        if not isinstance(value, dict):
            raise self._expected(value)
        if not set(map(type, value)) <= {str}:
            return super().encode(value, kept, tree)
        old, old_trees = ({}, {}) if tree is ABSENT else (kept, tree)
        keys, values = list(value), list(value.values())
        items = list(map(old.get, keys, repeat(ABSENT)))
        trees = list(map(old_trees.get, keys, repeat(ABSENT)))
        for index in self._item.suspects(values, items):
            try:
                items[index], trees[index] = self._item.encode(values[index], items[index], trees[index])
            except Misfit as misfit:
                misfit.trail.append(keys[index])
                raise
        return dict(zip(keys, items, strict=True)), dict(zip(keys, trees, strict=True))

    def copy(self, kept: Any, tree: Json) -> Any:
        items = self._item.copy_all(list(kept.values()), list(map(tree.__getitem__, kept)))
        return dict(zip(kept, items, strict=True))


class Field(NamedTuple):
    name: str
    argument: str
    shape: Shape


class Record(Shape):
    """An attrs class, a dataclass, or with ``make=dict`` a ``TypedDict`` whose keys are all required."""

    def __init__(
        self, whole: Shape, fields: Sequence[Field], make: type, *, sealed: bool, positional: bool
    ) -> None:
        self._flat = all(field.shape.frozen for field in fields)
        super().__init__(whole.schema, whole.converter, whole.depth, frozen=sealed and self._flat)
        self._make = make
        self._positional = positional
        getter: Callable[[str], Callable[[Any], Any]] = itemgetter if make is dict else attrgetter
        self._columns = [getter(field.name) for field in fields]
        self._fields = [(*field, get) for field, get in zip(fields, self._columns, strict=True)]
        self._names = {field.name for field in fields}

    def encode(self, value: Any, kept: Any, tree: Json) -> tuple[Any, Json]:
        if value is kept and self.frozen:
            return kept, tree
        if not (isinstance(value, dict) if self._make is dict else type(value) is self._make):
            raise self._expected(value)
        if self._make is dict and value.keys() != self._names:
            odd = min(map(str, value.keys() ^ self._names))
            raise Misfit(f"the key {odd!r} is {'missing' if odd in self._names else 'not in the schema'}")
        arguments, made = {}, {}
        for name, argument, shape, get in self._fields:
            part = get(value)
            old, old_tree = (ABSENT, ABSENT) if tree is ABSENT else (get(kept), tree[name])
            if part is old and shape.frozen:
                arguments[argument], made[name] = old, old_tree
                continue
            try:
                arguments[argument], made[name] = shape.encode(part, old, old_tree)
            except Misfit as misfit:
                misfit.trail.append(name)
                raise
        # Building it runs the class's validators, as reading it back will.
        return self._make(**arguments), made

    def copy(self, kept: Any, tree: Json) -> Any:
        if self.frozen:
            return kept
        return self._make(
            **{argument: shape.copy(get(kept), tree[name]) for name, argument, shape, get in self._fields}
        )

    def copy_all(self, kept: Sequence[Any], trees: Sequence[Json]) -> Iterable[Any]:
        if self._flat and self._make is dict:
            return map(dict.copy, kept)
        if self._flat and self._positional and not self.frozen:
            return map(self._make, *[map(get, kept) for get in self._columns])
        return super().copy_all(kept, trees)

    def suspects(self, values: Sequence[Any], kept: Sequence[Any]) -> Iterable[int]:
        by_column = self._flat and not self.frozen
        found = differing_rows(kept, values, self._make, self._columns) if by_column else None
        return super().suspects(values, kept) if found is None else found
