"""Read and edit the entries of git's index as bytes, because git takes far longer to rewrite a large one.

Only the default format is understood: version 2 of gitformat-index(5), with no extension but the cache of trees.
Any other index, and any unusual change, is left to git.
"""

import hashlib
import os
import re
import stat
import struct
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import Final, NamedTuple

from memhtml._core.git.formats.packs import in_runs
from memhtml._core.git.layout import Layout
from memhtml._core.git.objects import FILE_MODE, Blob
from memhtml._core.git.process import encode

MOST_PATHS: Final = 1000
"""With more paths than this to look up, change or check, git is the faster."""

_SIGNATURE = b"DIRC\0\0\0\2"
_STAT_SIZE = 40
_MODIFIED = slice(8, 12)
_SIZE = slice(36, 40)
_STAGE_BITS = 0x30
# git refuses some names, such as `.git` and its spellings on other filesystems. None of those has this form.
_ORDINARY_PATH = re.compile(r"(?:\w[\w.-]{0,254}/){0,14}\w[\w.-]{0,254}", re.ASCII)


class Entries(NamedTuple):
    """The entries of one index file, in its order.

    ``racy`` are those whose file is no older than the index, so that git does not trust their stat data.
    """

    layout: Layout
    rows: Sequence[bytes]
    racy: Sequence[bytes]

    @property
    def _flags_at(self) -> int:
        return _STAT_SIZE + self.layout.id_size

    def _path(self, row: bytes) -> bytes:
        return row[self._flags_at + 2 :].rstrip(b"\0")

    def _id(self, row: bytes) -> str:
        return row[_STAT_SIZE : self._flags_at].hex()

    def _seek(self, path: bytes) -> tuple[int, bytes]:
        """The place of a path, and the path that is there now."""
        # The NULs that pad a path do not change its place.
        at = bisect_left(self.rows, path, key=itemgetter(slice(self._flags_at + 2, None)))
        return at, self._path(self.rows[at]) if at < len(self.rows) else b""

    def staged_id(self, path: str) -> str | None:
        """The id at a path, or ``None`` if it has none or is unmerged."""
        at, found = self._seek(encode(path))
        merged = found == encode(path) and not self.rows[at][self._flags_at] & _STAGE_BITS
        return self._id(self.rows[at]) if merged else None

    def can_take(self, files: Mapping[str, Blob | None]) -> bool:
        """Whether these are a few ordinary files, none of them unmerged or with a folder's name, or the reverse."""
        if len(files) + len(self.racy) > MOST_PATHS:
            return False
        folders = set()
        for path, blob in files.items():
            if not _ORDINARY_PATH.fullmatch(path) or (blob and blob.mode != FILE_MODE):
                return False
            name = path.encode()
            unmerged = self._seek(name)[1] == name and not self.staged_id(path)
            if unmerged or self._seek(name + b"/")[1].startswith(name + b"/"):
                return False
            while path := path.rpartition("/")[0]:
                folders.add(path)
        return not any(
            folder in files or self._seek(folder.encode())[1] == folder.encode() for folder in folders
        )

    def may_hide_an_edit(self, root: Path) -> bool:
        """Whether a racy file has its entry's size and other bytes. A later index would vouch for its stat data.

        Only git can tell such an edit from the work of a filter, and it marks the entry when it writes an index.
        """
        for row in self.racy:
            path = b"%s/%s" % (os.fsencode(root), self._path(row))
            with suppress(FileNotFoundError, NotADirectoryError):
                found = os.lstat(path)
                if not stat.S_ISREG(found.st_mode) or not os.access(path, os.R_OK):
                    return True
                if found.st_size == int.from_bytes(row[_SIZE]):
                    with open(path, "rb", buffering=0) as file:
                        if self.layout.object_id(b"blob", file.readall()) != self._id(row):
                            return True
        return False

    def replaced(self, paths: Iterable[str], new: "Entries") -> "Entries":
        """These entries without those at ``paths``, and with the ``new`` ones."""
        edits: dict[bytes, list[bytes]] = {encode(path): [] for path in paths}
        edits |= {self._path(row): [row] for row in new.rows}
        rows, racy = list(self.rows), [row for row in self.racy if self._path(row) not in edits]
        for path in sorted(edits, reverse=True):
            at, found = self._seek(path)
            rows[at : at + (found == path)] = edits[path]
        return Entries(self.layout, rows, [*racy, *new.rows])

    def write(self, file: Path) -> "Entries":
        """Write a new index file, and give its entries. git makes the cache of trees again when it needs that."""
        digest = hashlib.new(self.layout.object_format, usedforsecurity=False)
        with file.open("xb") as opened:
            digest.update(header := _SIGNATURE + len(self.rows).to_bytes(4))
            opened.write(header)
            for piece in in_runs(self.rows):
                digest.update(piece)
                opened.write(piece)
            opened.write(digest.digest())
        return self._replace(racy=_no_older_than(file.stat(), self.racy))


def _no_older_than(index: os.stat_result, rows: Iterable[bytes]) -> list[bytes]:
    second = (int(index.st_mtime) & 0xFFFFFFFF).to_bytes(4)
    return [row for row in rows if row[_MODIFIED] >= second]


def entries_for(
    layout: Layout, files: Mapping[str, Blob | None], stats: Mapping[str, os.stat_result] | None = None
) -> Entries:
    """Entries for files that `Entries.can_take`. They have no stat data, unless ``stats`` gives each file's."""
    rows = []
    for path, blob in sorted(files.items()):
        if blob:
            mode = int(blob.mode, 8)
            row = _stat_data(stats[path], mode) if stats else struct.pack(">24xI12x", mode)
            row += bytes.fromhex(blob.sha)
            row += len(path).to_bytes(2) + path.encode()
            rows.append(row + bytes(8 - len(row) % 8))
    return Entries(layout, rows, ())


def _stat_data(found: os.stat_result, mode: int) -> bytes:
    times = (*divmod(found.st_ctime_ns, 10**9), *divmod(found.st_mtime_ns, 10**9))
    fields = (*times, found.st_dev, found.st_ino, mode, found.st_uid, found.st_gid, found.st_size)
    return struct.pack(">10I", *(field & 0xFFFFFFFF for field in fields))


def read_entries(layout: Layout, file: Path) -> Entries | None:
    """The entries of an undamaged index file, or ``None`` if it has another format."""
    with file.open("rb", buffering=0) as opened:
        if opened.read(len(_SIGNATURE)) != _SIGNATURE:
            return None
        count, data, found = int.from_bytes(opened.read(4)), opened.readall(), os.fstat(opened.fileno())
    id_size = layout.id_size
    # An entry's path is padded with NULs to a multiple of 8 bytes, so it ends with the first 8 that end in one.
    pattern = rb".{%d}(?:[^\0].{7})*+\0" % ((_STAT_SIZE + id_size + 2) | 7)
    rows: list[bytes] = re.findall(pattern, data, re.DOTALL)
    del rows[count:]
    rest = data[sum(map(len, rows)) : -id_size]
    only_trees = rest.startswith(b"TREE") and len(rest) == 8 + int.from_bytes(rest[4:8])
    if len(rows) != count or (rest and not only_trees):
        return None
    return Entries(layout, rows, _no_older_than(found, rows))
