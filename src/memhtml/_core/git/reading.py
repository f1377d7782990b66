"""Read a few small objects straight from their files, since starting git costs more than a whole write should.

It is only a short cut. Whatever is large, deep, elsewhere or odd raises `AskGit`, and every object is checked against
its id. The formats are those of gitformat-pack(5). All of it blocks.
"""

import os
import re
import zlib
from bisect import bisect_left

from memhtml._core.git.layout import Layout
from memhtml._values import cached_property

_KINDS = {1: b"commit", 2: b"tree", 3: b"blob"}
_OFFSET_DELTA, _ID_DELTA = 6, 7
_DEEPEST = 50  # git's own default
_NAMES_AT = 8 + 4 * 256
_LEAST_COST = 8192
"""What finding an object is counted as, in bytes, so that one budget bounds their number too."""


class AskGit(Exception):
    """The short cut gives no answer. That says nothing about the object."""


def entries_of(tree: bytes, id_size: int) -> list[bytes]:
    """A tree's entries, each as the tree spells it."""
    return re.findall(rb"[^\0]++\0.{%d}" % id_size, tree, re.DOTALL)


class Reader:
    """Reads objects until it has handled ``budget`` bytes. It keeps no file open. Each method raises `AskGit`."""

    def __init__(self, layout: Layout, budget: int) -> None:
        self._layout, self._budget = layout, budget

    def read(self, sha: str, kind: bytes) -> bytes:
        """The content of an object of this kind."""
        self._spend(_LEAST_COST)
        try:
            name = bytes.fromhex(sha)
            if (content := self._loose(name.hex())) is None:
                content = self._packed(name)
        except (OSError, ValueError, LookupError, OverflowError, zlib.error) as error:
            raise AskGit from error  # the file is damaged, or a repack has removed it
        if self._layout.object_id(kind, content) != sha:
            raise AskGit
        return content

    def top_tree(self, commit: str) -> str:
        return self.read(commit, b"commit")[5 : 5 + len(commit)].decode(errors="replace")

    def entries(self, tree: str) -> list[bytes]:
        return entries_of(self.read(tree, b"tree"), self._layout.id_size)

    def _spend(self, size: int) -> None:
        self._budget -= size
        if self._budget < 0:
            raise AskGit

    def _loose(self, sha: str) -> bytes | None:
        try:
            with open(f"{self._layout.common_dir}/objects/{sha[:2]}/{sha[2:]}", "rb") as file:
                self._spend(os.fstat(file.fileno()).st_size)
                data = zlib.decompressobj().decompress(file.read(), self._budget + 1)
        except FileNotFoundError:
            return None
        self._spend(len(data))
        return data.partition(b"\0")[2]

    @cached_property
    def _packs(self) -> list[str]:
        """Their paths without the suffix. The newest comes first, as it has most of what a writer needs."""
        with os.scandir(self._layout.packs) as files:
            indexes = [(file.stat().st_mtime_ns, file.path) for file in files if file.name.endswith(".idx")]
        return [path.removesuffix(".idx") for _, path in sorted(indexes, reverse=True)]

    def _packed(self, name: bytes) -> bytes:
        for pack in self._packs:
            if offset := _offset_in(pack, name):
                with open(f"{pack}.pack", "rb", buffering=0) as file:
                    return self._unpacked(pack, file.fileno(), offset, _DEEPEST)
        raise AskGit

    def _unpacked(self, pack: str, fd: int, offset: int | None, depth: int) -> bytes:
        if not offset or depth < 0:
            raise AskGit
        head = os.pread(fd, 64, offset)
        kind, size, at = head[0] >> 4 & 7, head[0] & 15, 1
        if head[0] & 0x80:
            more, at = _varint(head, 1)
            size |= more << 4
        base = None
        if kind == _OFFSET_DELTA:
            back, at = _distance(head, at)
            base = offset - back
        elif kind == _ID_DELTA:
            base, at = _offset_in(pack, head[at : at + self._layout.id_size]), at + self._layout.id_size
        self._spend(size)
        # Deflate makes no data much longer than it was.
        data = zlib.decompressobj().decompress(os.pread(fd, size + size // 8 + 64, offset + at), size + 1)
        return data if kind in _KINDS else self._patched(self._unpacked(pack, fd, base, depth - 1), data)

    def _patched(self, base: bytes, delta: bytes) -> bytes:
        size, at = _varint(delta, _varint(delta, 0)[1])
        self._spend(size)
        pieces: list[bytes | memoryview] = []
        while at < len(delta):
            order, at = delta[at], at + 1
            if order & 0x80:
                fields = 0  # four bytes of offset and three of length, of which those that are 0 are left out
                for place in range(7):
                    if order >> place & 1:
                        fields, at = fields | delta[at] << 8 * place, at + 1
                pieces.append(memoryview(base)[fields & 0xFFFFFFFF :][: fields >> 32 or 0x10000])
            else:
                pieces.append(delta[at : at + order])
                at += order
        if sum(map(len, pieces)) != size:
            raise AskGit
        return b"".join(pieces)


def _offset_in(pack: str, name: bytes) -> int | None:
    """Where a pack has an object, by its index of version 2."""
    fd = os.open(f"{pack}.idx", os.O_RDONLY)
    try:
        start = os.pread(fd, _NAMES_AT, 0)

        def up_to(byte: int) -> int:
            return int.from_bytes(start[8 + 4 * byte : 12 + 4 * byte]) if byte >= 0 else 0

        def name_at(place: int) -> bytes:
            return os.pread(fd, len(name), _NAMES_AT + place * len(name))

        count, end = up_to(255), up_to(name[0])
        place = bisect_left(range(end), name, lo=up_to(name[0] - 1), key=name_at)
        if place >= end or name_at(place) != name:
            return None
        offsets = _NAMES_AT + count * (len(name) + 4)
        offset = int.from_bytes(os.pread(fd, 4, offsets + 4 * place))
        if offset >> 31:
            return int.from_bytes(os.pread(fd, 8, offsets + 4 * count + 8 * (offset & 0x7FFFFFFF)))
        return offset
    finally:
        os.close(fd)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A size, whose lowest seven bits come first, and the place after it."""
    number = shift = 0
    while True:
        number, shift, at = number | (data[at] & 0x7F) << shift, shift + 7, at + 1
        if not data[at - 1] & 0x80:
            return number, at


def _distance(data: bytes, at: int) -> tuple[int, int]:
    """How far back a delta's base is, and the place after that."""
    number = data[at] & 0x7F
    while data[at] & 0x80:
        at += 1
        number = (number + 1) << 7 | data[at] & 0x7F
    return number, at + 1
