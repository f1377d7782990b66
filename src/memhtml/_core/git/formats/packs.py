"""Write packs, and repack in the background when many small ones have gathered.

As ``git fetch`` does, we put a ``.keep`` file beside a new pack, so that no repack deletes it before a ref reaches
it. We write the index ourselves because starting ``git index-pack`` would take longer than all the rest.
"""

import hashlib
import os
import struct
import threading
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import accumulate, repeat
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.layout import Layout, layout_of
from memhtml._core.git.process import GitFx, command_line, environment, run_git
from memhtml._core.os.files import ignored_directory, sync_descriptor, sync_directory, write_all
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.forks import no_fork
from memhtml.failures import GitFailure

OUR_PACKS = "pack-00000000"
"""The prefix of our packs' names. It tells our ``.keep`` files from those that a user made."""

# A larger pack would need the 64-bit offset table of the index, which we do not write.
_LARGEST = 2**31 - 1
_TYPES = {b"commit": 1, b"tree": 2, b"blob": 3, b"delta": 7}


class Packed(NamedTuple):
    """An object as a pack holds it."""

    sha: str
    header: bytes
    data: Sequence[bytes | memoryview]


def in_runs(entries: Sequence[bytes]) -> Iterator[bytes]:
    """Entries joined a few hundred at a time. For one long string, each page would be asked of the kernel anew."""
    return (b"".join(entries[at : at + 400]) for at in range(0, len(entries), 400))


def pack_object(layout: Layout, kind: bytes, content: bytes) -> Packed:
    """A blob or a commit."""
    # To clear zlib's usual tables takes longer than to compress a short record.
    deflater = zlib.compressobj(1, wbits=12, memLevel=4) if len(content) <= 4096 else zlib.compressobj(1)
    data = deflater.compress(content) + deflater.flush()
    return Packed(layout.object_id(kind, content), _header(kind, len(content)), [data])


def pack_tree(sha: str, pieces: Sequence[bytes]) -> Packed:
    """A tree, in deflate's blocks that are not compressed. It is mostly hashes, and a repack makes it a delta.

    zlib would copy it several times, which for a large folder costs more than to write it.
    """
    data: list[bytes | memoryview] = [b"\x78\x01"]
    checksum = 1
    for piece in pieces:
        checksum = zlib.adler32(piece, checksum)
        for start in range(0, len(piece), 0xFFFF):
            block = memoryview(piece)[start : start + 0xFFFF]
            data += struct.pack("<BHH", 0, len(block), len(block) ^ 0xFFFF), block
    data.append(b"\x01\0\0\xff\xff" + checksum.to_bytes(4))
    return Packed(sha, _header(b"tree", sum(map(len, pieces))), data)


def pack_delta(sha: str, pieces: Sequence[bytes], base_sha: str, base: Sequence[bytes]) -> Packed:
    """An object as a delta from another of the same pack. Each is in as many pieces, and equal ones are copied."""
    offsets = [0, *accumulate(map(len, base))]
    delta, copied = [_varint(offsets[-1]), _varint(sum(map(len, pieces)))], 0
    for at, piece in enumerate(pieces):
        if piece != base[at]:
            delta += _copies(offsets[copied], offsets[at])
            inserts = (piece[start : start + 127] for start in range(0, len(piece), 127))
            delta += (bytes([len(insert)]) + insert for insert in inserts)
            copied = at + 1
    data = b"".join([*delta, *_copies(offsets[copied], offsets[-1])])
    return Packed(sha, _header(b"delta", len(data)) + bytes.fromhex(base_sha), [zlib.compress(data, 1)])


def _copies(start: int, end: int) -> list[bytes]:
    """The instructions that copy a span of the base. Each has a 4-byte offset and a 3-byte size."""
    most = 0xFFFFFF
    return [struct.pack("<BII", 0xFF, at, min(end - at, most))[:-1] for at in range(start, end, most)]


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def write_pack(fx: GitFx, layout: Layout, objects: Sequence[Packed]) -> Path:
    """Store objects durably, with three syncs for any batch. Raises ``OSError``.

    Returns the pack's ``.keep`` file, which the caller removes once a ref reaches the objects.
    """
    distinct = {bytes.fromhex(found.sha): found for found in objects}
    pack: list[bytes | memoryview] = [struct.pack(">4sII", b"PACK", 2, len(distinct))]
    places: dict[bytes, tuple[int, int]] = {}
    offset = len(pack[0])
    for name, (_, header, data) in distinct.items():
        crc = zlib.crc32(header)
        for piece in data:
            crc = zlib.crc32(piece, crc)
        places[name] = crc, offset
        pack += header, *data
        offset += len(header) + sum(map(len, data))
    if offset > _LARGEST:
        fx.fail(GitFailure(command="write-tree", reason="one commit holds at most 2 GiB", advice="Split it."))
    pack.append(_checksum(layout.object_format, pack))

    names = sorted(places)
    firsts = Counter(name[0] for name in names)
    index = [
        struct.pack(">4s257I", b"\xfftOc", 2, *accumulate(map(firsts.get, range(256), repeat(0)))),
        b"".join(names),
        *(struct.pack(f">{len(names)}I", *(places[name][column] for name in names)) for column in (0, 1)),
        pack[-1],
    ]
    index.append(_checksum(layout.object_format, index))
    layout.packs.mkdir(exist_ok=True)
    # The name is random: a running repack may be about to delete an earlier pack of the same content.
    keep = layout.packs / f"{OUR_PACKS}{os.urandom(layout.id_size - 4).hex()}.keep"
    keep.touch()
    # git sees a pack once its index is there, so that comes last.
    for suffix, parts in (("pack", pack), ("idx", index)):
        install(keep.with_suffix(f".{suffix}"), suffix, parts)
    sync_directory(layout.packs)
    return keep


def _header(kind: bytes, size: int) -> bytes:
    header = [_TYPES[kind] << 4 | size & 0xF]
    size >>= 4
    while size:
        header[-1] |= 0x80
        header.append(size & 0x7F)
        size >>= 7
    return bytes(header)


def _checksum(algorithm: str, parts: Iterable[bytes | memoryview]) -> bytes:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    for part in parts:
        digest.update(part)
    return digest.digest()


def install(path: Path, kind: str, parts: Iterable[bytes | memoryview]) -> None:
    """Write and sync a read-only file of the object database, but not its folder. Raises ``OSError``."""
    # Named as git names its own, so that `git gc` removes one that a kill leaves.
    temporary = path.with_name(f"tmp_{kind}_{os.urandom(6).hex()}")
    try:
        with temporary.open("xb") as file:
            # Copying the folder's read permissions honours core.sharedRepository.
            with suppress(PermissionError):
                os.fchmod(file.fileno(), path.parent.stat().st_mode & 0o444)
            write_all(file, *parts)
            sync_descriptor(file.fileno())
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


FRUGAL_PACKING = (
    "core.packedGitLimit=32m",
    "core.packedGitWindowSize=8m",
    "core.deltaBaseCacheLimit=32m",
    "pack.deltaCacheSize=16m",
    "pack.windowMemory=48m",
    "pack.threads=1",
)
"""Settings that bound git's memory while it packs. Each commit in a large folder has a tree of megabytes."""

_EVERY = 32
_LOCK = "repack.lock"


def has_many(packs: Path) -> bool:
    """Whether a repack could be due. It only lists the folder. Raises ``OSError``."""
    return sum(name.endswith(".pack") for name in os.listdir(packs)) >= _EVERY


def repack_if_due(fx: GitFx, root: Path) -> None:
    """Start a repack in the background once enough packs have arrived since the last one began.

    A geometric repack rewrites only small packs and drops no object, so it is safe beside any writer.
    """
    packs = layout_of(fx, root).packs
    if not has_many(packs):
        return
    lock = KernelLock(ignored_directory(root, "run") / _LOCK)
    if not lock.try_acquire():
        return
    try:
        last = os.fstat(lock.fd)
        if _count_packs_since(packs, last.st_mtime if last.st_size else 0) < _EVERY:
            return
        os.pwrite(lock.fd, b"\n", 0)
        if run_git(fx, root, "config", "--type=bool", "memhtml.repack", accept=None).line == "false":
            return
        options = ("-d", "-q", "-n", "--geometric=2", "--no-write-bitmap-index", "--window=4")
        with no_fork:
            import subprocess  # most writes start no process

            child = subprocess.Popen(
                command_line(root, ("repack", *options), FRUGAL_PACKING),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment(),
                pass_fds=[lock.fd],
                start_new_session=True,
            )
        threading.Thread(target=child.wait, name="memhtml repack", daemon=True).start()
    finally:
        lock.leave_to_children()


def _count_packs_since(packs: Path, moment: float) -> int:
    """Count the packs newer than ``moment``, and delete old temporary and ``.keep`` files of killed writers."""
    count = 0
    for entry in os.scandir(packs):
        with suppress(FileNotFoundError):
            modified = entry.stat().st_mtime
            count += entry.name.endswith(".pack") and modified > moment
            torn = entry.name.startswith(("tmp_pack_", "tmp_idx_", "tmp_rev_"))
            kept = entry.name.startswith(OUR_PACKS) and entry.name.endswith(".keep")
            if (torn or kept) and modified < time.time() - (86400 if torn else 600):
                os.unlink(entry)
    return count


def no_repack(root: Path) -> AbstractContextManager[KernelLock]:
    """Wait until no repack of ours runs in this store, and let none start. Raises ``OSError``."""
    return KernelLock(ignored_directory(root, "run") / _LOCK).held()


def wait_for_repack(root: Path) -> None:
    """Block until no repack of ours runs in this store, so that it can be copied, measured or removed."""
    with suppress(OSError):
        if (root / ".memhtml" / "run" / _LOCK).exists():
            with no_repack(root):
                pass
