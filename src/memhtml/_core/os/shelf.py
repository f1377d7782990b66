"""Lists for work that has more to remember than memory should hold. All of it blocks, and raises ``OSError``."""

import hashlib
import os
import pickle
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, Generic, Protocol, TypeVar

from memhtml._core.os.scratch import as_key
from memhtml._values import cached_property

V = TypeVar("V")

_IN_MEMORY = 20_000
_ABSENT = -1
_BUFFERED = 4096
_SIZES = 64


def fingerprint(*texts: str) -> bytes:
    """A short key that stands for texts, of which only the last may have a NUL."""
    return hashlib.blake2b(as_key("\0".join(texts)), digest_size=15).digest()


class Stash:
    """Values in a temporary file with no name. `put` gives the place at which `get` finds a copy."""

    def __init__(self) -> None:
        self._written, self._buffer = 0, bytearray()

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def put(self, value: object) -> int:
        """A place tells the value's offset, and a power of two that its size is under."""
        data, offset = pickle.dumps(value), self._written + len(self._buffer)
        self._buffer += data
        if len(self._buffer) > _BUFFERED:
            while self._buffer:
                self._written += (count := self._file.write(self._buffer))
                del self._buffer[:count]
        return offset * _SIZES + len(data).bit_length()

    def get(self, place: int) -> Any:
        offset, size = place // _SIZES, 1 << place % _SIZES
        if (start := offset - self._written) >= 0:
            return pickle.loads(self._buffer[start : start + size])
        return pickle.loads(os.pread(self._file.fileno(), size, offset))


def _unchanged(value: Any) -> Any:
    return value


class Shelf(Generic[V]):
    """A list that holds only its first items in memory, and 8 bytes for each of the rest.

    Those come back as copies, so an item that was changed must be set again. One that was never set is ``default``.
    ``pack`` makes an item fit for `pickle`, and ``unpack`` reverses that.
    """

    def __init__(
        self, default: V, pack: Callable[[V], Any] = _unchanged, unpack: Callable[[Any], V] = _unchanged
    ) -> None:
        self._default, self._pack, self._unpack = default, pack, unpack
        self._first: list[V] = []
        self._places, self._stash = array("q"), Stash()
        self._last_number, self._last = _ABSENT, default  # one item is often asked for several times in a row

    def __len__(self) -> int:
        return len(self._first) + len(self._places)

    def __iter__(self) -> Iterator[V]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> V:
        if number == self._last_number:
            return self._last
        if (at := number - len(self._first)) < 0:
            return self._first[number]
        if at >= len(self._places) or (place := self._places[at]) == _ABSENT:
            return self._default
        self._last = self._unpack(self._stash.get(place))
        self._last_number = number
        return self._last

    def __setitem__(self, number: int, value: V) -> None:
        if number < _IN_MEMORY:
            self._first += [self._default] * (number + 1 - len(self._first))
            self._first[number] = value
            return
        if len(self._first) < _IN_MEMORY:
            self[_IN_MEMORY - 1] = self._default
        at = number - _IN_MEMORY
        while len(self._places) <= at:
            self._places.append(_ABSENT)
        self._places[at] = _ABSENT if value == self._default else self._stash.put(self._pack(value))
        self._last_number = _ABSENT

    def append(self, value: V) -> None:
        self[len(self._first) + len(self._places)] = value


class Row(Protocol):
    """An object whose larger attributes are the items with its ``number`` on ``shelves``."""

    shelves: Mapping[str, Shelf[Any]]
    number: int


class Shelved(Generic[V]):
    """An attribute of a `Row` that is on the shelf of its name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, row: Row, owner: type) -> V:
        value: V = row.shelves[self._name][row.number]
        return value

    def __set__(self, row: Row, value: V) -> None:
        row.shelves[self._name][row.number] = value
