"""Validates, copies, compares, serialises and patches strict JSON.

A tree is a value made of plain dicts, lists and scalars. This package never changes a tree in place, so trees share
their unchanged parts.

Patches are JSON Patch (RFC 6902), with ``add``, ``remove`` and ``replace``. Shared parts cost nothing to compare.
"""

import json
import marshal
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, count
from operator import is_not, itemgetter, ne
from typing import Any, Final

from memhtml.durable._model import Json, Patch

MAX_BYTES: Final = 16 * 2**20
MAX_DEPTH: Final = 256
ABSENT: Final[Json] = object()

_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), check_circular=False
).encode
_ATOMS = frozenset({str, int, bool, type(None)})
_LEAVES = _ATOMS | {float}
_CONTAINERS = (dict, list, tuple)
_LONG = 8


class Misfit(Exception):
    """A value cannot be stored or read. ``trail`` collects the path to the bad part, innermost step first."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.trail: list[object] = []

    def __str__(self) -> str:
        if not self.trail or len(self.trail) >= MAX_DEPTH:
            return self.reason
        return f"{self.reason}, at /{'/'.join(map(str, reversed(self.trail)))}"


class Damage(Exception):
    """The file holds something that this package cannot have written."""


def strict(value: object, like: Json = ABSENT, depth: int = 0) -> Json:
    """A private JSON copy of ``value``, reusing the parts of ``like`` that match. Raises `Misfit`."""
    if type(value) in _ATOMS:
        return value
    if depth >= MAX_DEPTH and isinstance(value, _CONTAINERS):
        raise Misfit(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return _strict_object(value, like if type(like) is dict else {}, depth + 1)
    if isinstance(value, list | tuple):
        return _strict_array(value, like if type(like) is list else [], depth + 1)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        if math.isfinite(value):
            return float(value)
        raise Misfit(f"JSON has no {value}")
    raise Misfit(f"JSON has no {type(value).__name__}")


def _strict_object(value: dict[object, object], like: dict[str, Json], depth: int) -> Json:
    made = {}
    changed = len(value) != len(like)
    for key, item in value.items():
        if type(key) is not str:
            if not isinstance(key, str):
                raise Misfit(f"the key {key!r} is not a string")
            key = str.__str__(key)
        old = like.get(key, ABSENT)
        if item is not old:
            try:
                item = strict(item, old, depth)
            except Misfit as misfit:
                misfit.trail.append(key)
                raise
            changed = changed or item is not old
        made[key] = item
    return made if changed else like


def _strict_array(value: list[object] | tuple[object, ...], like: list[Json], depth: int) -> Json:
    made = like[: len(value)] + [ABSENT] * (len(value) - len(like))
    changed = len(value) != len(like)
    for index in _suspects(value, like):
        old = made[index]
        try:
            made[index] = strict(value[index], old, depth)
        except Misfit as misfit:
            misfit.trail.append(index)
            raise
        changed = changed or made[index] is not old
    return made if changed else like


def differing(old: Iterable[object], new: Iterable[object]) -> Iterator[int]:
    """The indexes at which two sequences hold different objects, as far as the shorter goes."""
    return compress(count(), map(is_not, old, new))


def differing_rows(
    old: Sequence[Any], new: Sequence[Any], kind: type, columns: Sequence[Callable[[Any], object]]
) -> list[int] | None:
    """`differing` for the cells of two tables. ``None`` if a new row is not a ``kind`` with just these columns.

    It goes column by column, so that the loops over the rows run in C.
    """
    if set(map(type, new)) != {kind} or (kind is dict and set(map(len, new)) != {len(columns)}):
        return None
    found: set[int] = set()
    try:
        for cell in columns:
            found.update(differing(map(cell, old), map(cell, new)))
    except (KeyError, AttributeError, TypeError):
        return None
    return sorted(found)


def _suspects(value: Sequence[object], like: list[Json]) -> Iterable[int]:
    """The indexes at which ``value`` may differ from ``like``. A long list is compared by loops that run in C."""
    if len(like) >= _LONG:
        added = range(len(like), len(value))
        # `clone` shares scalars, so one that the caller did not replace is still the same object.
        found: list[int] | None = None
        if type(like[0]) in _LEAVES:
            found = list(differing(like, value))
        elif _is_table(like[:1]) and set(map(type, like)) == {dict} and len(set(map(len, like))) == 1:
            found = differing_rows(like, value, dict, list(map(itemgetter, like[0])))
        if found is not None and len(found) < _LONG:
            return (*found, *added)
        # An item that cannot be compared or marshalled is not JSON, and the full check then reports it.
        with suppress(Exception):
            unequal = list(compress(count(), map(ne, value, like)))
            equal, known = list(value[: len(like)]), like[: len(value)]
            for index in unequal:
                equal[index] = known[index] = None
            # Unlike ==, marshal tells True from 1.
            if marshal.dumps(equal, 2) == marshal.dumps(known, 2):
                return (*unequal, *added)
    return range(len(value))


def clone(tree: Json) -> Json:
    """A copy that the caller may change. It shares strings and numbers where that is the quicker way."""
    if type(tree) in _LEAVES:
        return tree
    if type(tree) is dict and len(tree) < _LONG:
        return dict(zip(tree, map(clone, tree.values()), strict=True))
    if type(tree) is list and len(tree) >= _LONG:
        if _LEAVES.issuperset(map(type, tree)):
            return tree.copy()
        if _is_table(tree):
            return list(map(dict.copy, tree))
    # Version 2 keeps no shared references.
    return marshal.loads(marshal.dumps(tree, 2))


def _is_table(items: list[Json]) -> bool:
    """Whether every item is a dict whose values are all scalars."""
    return set(map(type, items)) == {dict} and _LEAVES.issuperset(
        map(type, chain.from_iterable(map(dict.values, items)))
    )


def same(left: Json, right: Json) -> bool:
    """Compares as JSON does: ``1`` equals ``1.0``, and does not equal ``true``. A zero keeps its sign."""
    if left is right:
        return True
    if left != right:
        return False
    if type(left) is dict:
        return all(map(same, left.values(), map(right.__getitem__, left)))
    if type(left) is list:
        return all(map(same, left, right))
    if left == 0 and math.copysign(1, left) != math.copysign(1, right):
        return False
    return (type(left) is bool) == (type(right) is bool)


def size_of(text: str) -> int:
    """The length of the text in UTF-8. Raises `Misfit` if it cannot be encoded."""
    try:
        return len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError:
        raise Misfit("its text holds a lone surrogate, which is not Unicode") from None


def dump(tree: Json, *, limited: bool = True) -> str:
    """The stored text of a strict tree. Raises `Misfit`."""
    try:
        text = _encode(tree)
    except ValueError as error:
        raise Misfit(str(error)) from None
    if (size := size_of(text)) > MAX_BYTES and limited:
        raise Misfit(f"its JSON is {size:,} bytes, and the limit is 16 MiB")
    return text


def _no_constant(name: str) -> None:
    raise ValueError(name)


_decode = json.JSONDecoder(parse_constant=_no_constant).decode


def load(text: str) -> Json:
    """The tree of stored text. Raises `Damage`."""
    try:
        return _decode(text)
    except (ValueError, TypeError, RecursionError):
        raise Damage("a row does not hold JSON") from None


# A list that lost up to this many items from its front is patched as a sliding window.
_MAX_SLIDE = 8
# Replay shifts a list for each item that is removed or put inside it. Past this many, the list is replaced.
_MAX_SHIFTS = 1000


def replacement(tree: Json, path: str = "") -> Patch:
    """The patch that puts ``tree`` in place of whatever is there."""
    return [{"op": "replace", "path": path, "value": tree}]


class Diff:
    """The ``patch`` from one tree to another. It is empty if they are equal as JSON.

    ``reordered`` says that applying it gives some object's keys in another order than ``new`` has them.
    """

    __slots__ = ("patch", "reordered")

    def __init__(self, old: Json, new: Json) -> None:
        self.patch: Patch = []
        self.reordered = False
        self._compare(old, new, "")

    def _compare(self, old: Json, new: Json, path: str) -> None:
        if type(old) is dict and type(new) is dict:
            self._objects(old, new, path)
        elif type(old) is list and type(new) is list:
            self._arrays(old, new, path)
        elif not same(old, new):
            self.patch += replacement(new, path)

    def _objects(self, old: dict[str, Json], new: dict[str, Json], path: str) -> None:
        if list(old) != list(new):
            kept = [key for key in old if key in new]
            self.reordered |= kept != list(new)[: len(kept)]
            self.patch += ({"op": "remove", "path": _step(path, key)} for key in old if key not in new)
        for key, item in new.items():
            if key not in old:
                self.patch.append({"op": "add", "path": _step(path, key), "value": item})
            elif item is not old[key]:
                self._compare(old[key], item, _step(path, key))

    def _arrays(self, old: list[Json], new: list[Json], path: str) -> None:
        mark, rest = len(self.patch), old
        if slid := _slide(old, new):
            self.patch += ({"op": "remove", "path": f"{path}/0"} for _ in range(slid))
            rest = old[slid:]
        if len(rest) != len(new):
            rest = self._resize(rest, new, path)
        for index in differing(rest, new):
            self._compare(rest[index], new[index], f"{path}/{index}")
        steps = len(self.patch) - mark
        wordy = steps > 2 * _MAX_SLIDE and (steps > len(new) // 2 or abs(len(new) - len(old)) > _MAX_SHIFTS)
        if wordy and not (len(new) > len(old) and all(map(same, old, new))):
            self.patch[mark:] = replacement(new, path)

    def _resize(self, old: list[Json], new: list[Json], path: str) -> list[Json]:
        """Adds or removes items just before the longest common suffix, and returns the list left to compare."""
        at = shorter = min(len(old), len(new))
        if not all(same(old[index], new[index]) for index in differing(old, new)):
            while at and same(old[at - shorter - 1], new[at - shorter - 1]):
                at -= 1
        self.patch += ({"op": "remove", "path": f"{path}/{at}"} for _ in range(len(old) - shorter))
        for index in range(at, at + len(new) - shorter):
            self.patch.append({"op": "add", "path": f"{path}/{index}", "value": new[index]})
        return old[:at] + new[at:] if at < shorter else old


def _slide(old: list[Json], new: list[Json]) -> int:
    """How many items left the front of ``old``, if the rest of it is how ``new`` starts."""
    if new and old and old[0] is not new[0] and old[0] != new[0]:
        for gone in range(1, min(_MAX_SLIDE, len(old) // 2) + 1):
            if len(old) - gone <= len(new) and all(map(same, old[gone:], new)):
                return gone
    return 0


def _step(path: str, key: str) -> str:
    return f"{path}/{key.replace('~', '~0').replace('/', '~1')}"


def apply(tree: Json, patches: Iterable[Patch]) -> Json:
    """The tree after the patches, in order. Changes none of its arguments. Raises `Damage`."""
    root = [tree]
    # Copies made here, which may be changed in place. Holding them keeps their ids from being reused.
    ours: dict[int, Json] = {}
    try:
        for patch in patches:
            for operation in patch:
                parent, key = _locate(root, operation["path"], ours)
                _perform(operation, parent, key)
        (tree,) = root
    except (LookupError, TypeError, ValueError, AttributeError):
        raise Damage("a delta does not apply to its value") from None
    return tree


def _locate(root: list[Json], path: str, ours: dict[int, Json]) -> tuple[Json, Json]:
    parent: Json = root
    key: Json = 0
    first, *steps = path.split("/")
    if first:
        raise ValueError(path)
    for step in steps:
        child = parent[key]
        if id(child) not in ours:
            parent[key] = child = child.copy()
            ours[id(child)] = child
        parent = child
        key = int(step) if type(parent) is list else step.replace("~1", "/").replace("~0", "~")
    return parent, key


def _perform(operation: dict[str, Json], parent: Json, key: Json) -> None:
    match operation["op"]:
        case "remove":
            del parent[key]
        case "add" if type(parent) is dict:
            parent[key] = operation["value"]
        case "add" if 0 <= key <= len(parent):
            parent.insert(key, operation["value"])
        case "replace" if type(parent) is list or key in parent:
            parent[key] = operation["value"]
        case _:
            raise ValueError(operation)
