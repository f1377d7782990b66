"""A table of unit vectors in a file that is mapped into memory, so that processes share it. It needs numpy.

The vector of a number never changes, so any process may write any row at any time, with no lock and no sync. Each row
has a checksum, and counts as absent until that has been found right. So a kill or a power cut loses only work.
"""

import mmap
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vectors: TypeAlias = NDArray[np.float32]
Numbers: TypeAlias = NDArray[np.intp]

_MOST_EXACT_BYTES = 200 << 20
_SALT = 0x9E3779B1
_ROWS_IN_CACHE = 512


def is_too_large_to_be_exact(rows: int, width: int) -> bool:
    return 4 * rows * width > _MOST_EXACT_BYTES


class Table:
    """Vectors by number. ``held`` says which it has. With ``coarse``, each component is rounded to one byte.

    Without a ``stem`` for its file's path, or if that cannot be written, it is in this process's memory.
    """

    def __init__(self, stem: Path | None, width: int, *, coarse: bool) -> None:
        self.coarse, self._width = coarse, width
        component = np.dtype("i1" if coarse else "f4")
        end = -(-component.itemsize * width // 16) * 16
        # The last bytes of a row are always zero, so writing one of them extends the file and harms nothing.
        layout: Any = {
            "names": ["vector", "scale", "check"],
            "formats": [(component, (width,)), "f4", "u4"],
            "offsets": [0, end, end + 4],
            "itemsize": end + 16,
        }
        self._row, self._checked_words = np.dtype(layout), end // 4 + 1
        self._path = stem.with_name(f"{stem.name}-{width}x{component.itemsize}.bin") if stem else None
        self._inode: int | None = None
        self._words = np.zeros((0, self._row.itemsize // 4), np.uint32)
        self._scales: Vectors = np.zeros(0, np.float32)
        self.held = np.zeros(0, np.bool_)

    def is_intact(self) -> bool:
        """False if the file was deleted or cut short. To read the missing part would kill the process."""
        if not self._path or self._inode is None:
            return True
        with suppress(OSError):
            return self._is_ours(self._path.stat())
        return False

    def _is_ours(self, found: os.stat_result) -> bool:
        return self._inode is None or (found.st_ino == self._inode and found.st_size >= self._words.nbytes)

    def _open(self) -> int:
        """Raises ``OSError`` if there is no file, or it is not the one that is mapped."""
        if not self._path:
            raise FileNotFoundError
        descriptor = os.open(
            self._path, os.O_RDWR | os.O_NOFOLLOW | (os.O_CREAT if self._inode is None else 0), 0o666
        )
        if not self._is_ours(os.fstat(descriptor)):
            os.close(descriptor)
            raise FileNotFoundError
        return descriptor

    def make_room(self, count: int) -> None:
        """Make room for the numbers under ``count``. Another search may go on using the old arrays."""
        if count <= len(self._words):
            return
        rows = count + count // 8 + 16
        more, size = rows - len(self._words), rows * self._row.itemsize
        try:
            with open(self._open(), "r+b", buffering=0) as file:
                if (found := os.fstat(file.fileno())).st_size < size:
                    os.pwrite(file.fileno(), b"\0", size - 1)
                mapped = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
            self._words, self._inode = np.frombuffer(mapped, np.uint32).reshape(rows, -1), found.st_ino
        except OSError:
            self._words, self._path = np.pad(self._words, ((0, more), (0, 0))), None
        self._scales, self.held = np.pad(self._scales, (0, more)), np.pad(self.held, (0, more))

    def _fields(self, words: NDArray[np.uint32]) -> NDArray[np.void]:
        rows: NDArray[np.void] = words.view(self._row)[:, 0]
        return rows

    def _checks(self, numbers: Numbers, words: NDArray[np.uint32]) -> NDArray[np.uint32]:
        salts = (numbers + 1).astype(np.uint32) * np.uint32(_SALT)
        checks: NDArray[np.uint32] = words[:, : self._checked_words].sum(axis=1, dtype=np.uint32) + salts
        return checks

    def adopt(self, numbers: Numbers) -> None:
        """Hold those of these rows that some process has written whole."""
        words = self._words[numbers]
        rows = self._fields(words)
        self._scales[numbers], self.held[numbers] = (
            rows["scale"],
            rows["check"] == self._checks(numbers, words),
        )

    def put(self, numbers: Numbers, vectors: Vectors) -> None:
        words = np.zeros((len(numbers), self._words.shape[1]), np.uint32)
        rows, least = self._fields(words), np.float32(1e-12)
        if self.coarse:
            vectors = np.rint(127 * vectors / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), least))
        rows["vector"] = vectors
        rows["scale"] = 1 / np.maximum(np.linalg.norm(vectors, axis=1), least) if self.coarse else 1
        rows["check"] = self._checks(numbers, words)
        try:
            # Through the map, a full disk would kill the process.
            with open(self._open(), "r+b") as file:
                for run in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(numbers) != 1) + 1):
                    file.seek(int(numbers[run[0]]) * self._row.itemsize)
                    file.write(words[run].tobytes())
        except OSError:
            if self._path:
                self._words, self._path = self._words.copy(), None
            self._words[numbers] = words
        self._scales[numbers], self.held[numbers] = rows["scale"], True

    def cosines(self, query: Vectors, count: int) -> Vectors:
        """The query's cosine to each row under ``count``. That of a row which is not held means nothing."""
        vectors, values = self._fields(self._words)["vector"][:count], np.empty(count, np.float32)
        with np.errstate(all="ignore"):
            if not self.coarse:
                return np.matmul(vectors, query, out=values)
            block = np.empty((_ROWS_IN_CACHE, self._width), np.float32)
            for start in range(0, count, _ROWS_IN_CACHE):
                part = vectors[start : start + _ROWS_IN_CACHE]
                block[: len(part)] = part
                np.matmul(block[: len(part)], query, out=values[start : start + len(part)])
            return np.multiply(values, self._scales[:count], out=values)
