"""Store a batch of objects as one pack and its index, in the version 2 formats of gitformat-pack(5).

``git index-pack`` would hash every byte twice more, with a slower SHA-1, and a large folder's tree is megabytes.
"""

import hashlib
import os
import struct
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memhtml._os.files import sync_descriptor, sync_directory
from memhtml.failures import GitFailure
from memhtml.git._keeping import keep_new_pack
from memhtml.git._layout import Layout
from memhtml.git._run import GitFx

# A larger offset needs the index's table of 64-bit ones.
_LARGEST = 2**31 - 1


class Packed(NamedTuple):
    """An object as a pack holds it."""

    sha: str
    header: bytes
    data: bytes


def pack_object(layout: Layout, kind: bytes, content: bytes) -> Packed:
    # A tree is mostly hashes, so compressing it is slow and saves little; a repack makes it a delta.
    data = zlib.compress(content, 0 if kind == b"tree" else 1)
    return Packed(layout.object_id(kind, content), _header(kind, len(content)), data)


def write_pack(fx: GitFx, layout: Layout, objects: Sequence[Packed]) -> None:
    """Store blobs and trees durably, with three syncs for any batch. Raises ``OSError``.

    The last object is the root tree. The pack is kept until `release_pack`.
    """
    distinct = {bytes.fromhex(found.sha): found for found in objects}
    pack = [struct.pack(">4sII", b"PACK", 2, len(distinct))]
    places: dict[bytes, tuple[int, int]] = {}
    offset = len(pack[0])
    for name, (_, header, data) in distinct.items():
        places[name] = zlib.crc32(data, zlib.crc32(header)), offset
        pack += header, data
        offset += len(header) + len(data)
    if offset > _LARGEST:
        fx.fail(GitFailure(command="write-tree", reason="one commit holds at most 2 GiB", advice="Split it."))
    pack.append(_checksum(layout.object_format, pack))

    names = sorted(places)
    firsts = [name[0] for name in names]
    index = [
        struct.pack(">4s257I", b"\xfftOc", 2, *(bisect_right(firsts, byte) for byte in range(256))),
        b"".join(names),
        *(struct.pack(f">{len(names)}I", *(places[name][column] for name in names)) for column in (0, 1)),
        pack[-1],
    ]
    index.append(_checksum(layout.object_format, index))
    layout.packs.mkdir(exist_ok=True)
    keep = keep_new_pack(layout.packs, objects[-1].sha)
    # git sees a pack once its index is there, so that comes last.
    for suffix, parts in (("pack", pack), ("idx", index)):
        _install(keep.with_suffix(f".{suffix}"), parts)
    sync_directory(layout.packs)


def _header(kind: bytes, size: int) -> bytes:
    header = [(0x20 if kind == b"tree" else 0x30) | size & 0xF]
    size >>= 4
    while size:
        header[-1] |= 0x80
        header.append(size & 0x7F)
        size >>= 7
    return bytes(header)


def _checksum(algorithm: str, parts: Iterable[bytes]) -> bytes:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    for part in parts:
        digest.update(part)
    return digest.digest()


def _install(path: Path, parts: Iterable[bytes]) -> None:
    # Named as git names its own, so that `git gc` removes one that a kill leaves.
    temporary = path.with_name(f"tmp_{path.suffix[1:]}_{os.urandom(6).hex()}")
    try:
        with temporary.open("xb") as file:
            # Readable by whoever may read the folder, which is how core.sharedRepository shows.
            with suppress(PermissionError):
                os.fchmod(file.fileno(), path.parent.stat().st_mode & 0o444)
            file.writelines(parts)
            file.flush()
            sync_descriptor(file.fileno())
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
