"""Hold a stream of any length without holding it in memory. All of it blocks, and raises ``OSError``."""

import io
import weakref
from collections.abc import Iterator
from typing import IO

_IN_MEMORY = 4 << 20
_PIECE = 1 << 16


class Spool:
    """Takes bytes, and gives them back as fields. Beyond a few megabytes they go to a file that has no name.

    ``count`` is the number of fields so far, each of which has ``end`` after it.
    """

    def __init__(self, end: bytes = b"\0") -> None:
        self.count, self._end = 0, end
        self._file: IO[bytes] = io.BytesIO()

    def write(self, data: bytes) -> None:
        self.count += data.count(self._end)
        self._file.write(data)
        if isinstance(held := self._file, io.BytesIO) and held.tell() > _IN_MEMORY:
            import tempfile  # slow to import, and only a large store needs it

            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.write(held.getvalue())

    def __iter__(self) -> Iterator[bytes]:
        position, rest = 0, b""
        while piece := self._read(position):
            position += len(piece)
            *fields, rest = (rest + piece).split(self._end)
            yield from fields

    def _read(self, position: int) -> bytes:
        self._file.seek(position)
        return self._file.read(_PIECE)
