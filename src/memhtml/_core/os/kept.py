"""Keep a connection between calls, without letting idle stores use up the process's descriptors."""

import weakref
from collections import OrderedDict
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# A store that is read and searched keeps three. macOS allows a process 256 descriptors by default.
_MOST_KEPT = 48

# Each step on it is atomic, so it needs no lock that a fork could copy.
_by_last_use: OrderedDict["weakref.ref[Kept[Any]]", None] = OrderedDict()


class Kept(Generic[T]):
    """A place for one value that holds a descriptor until nothing refers to it.

    Only the places that were filled last keep theirs, so ``value`` may become ``None`` at any moment.
    """

    def __init__(self) -> None:
        self.value: T | None = None

    def keep(self, value: T) -> T:
        self.value, place = value, weakref.ref(self)
        _by_last_use.pop(place, None)
        _by_last_use[place] = None
        with suppress(KeyError):  # another thread has emptied it
            while len(_by_last_use) > _MOST_KEPT:
                if oldest := _by_last_use.popitem(last=False)[0]():
                    oldest.value = None
        return value
