"""Computes and applies JSON Patches (RFC 6902) that use ``add``, ``remove`` and ``replace``.

Parts that two trees share cost nothing to compare, and applying a patch shares what it does not touch.
"""

from collections.abc import Iterable

from memhtml.durable._json import Damage, differing, same
from memhtml.durable._model import Json, Patch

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
