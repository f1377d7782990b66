"""Keep a new pack from ``git repack -a -d`` and ``git gc``, which delete it while no ref reaches its objects.

As ``git fetch`` does, we put a ``.keep`` file beside the pack until the ref has moved.
"""

import os
from collections import deque
from contextlib import suppress
from pathlib import Path

OUR_PACKS = "pack-00000000"
"""How our packs' names start, which tells a ``.keep`` that a killed writer left from a user's."""

# The last few .keep files that this process made, under the id of their tree and then of its commit.
_kept: deque[tuple[str, Path]] = deque(maxlen=256)


def keep_new_pack(packs: Path, tree: str) -> Path:
    """The ``.keep`` file of a pack that is about to be written. Raises ``OSError``."""
    # Never a name used before: a running repack may have doomed that pack, and would skip it once it was kept.
    name = f"{OUR_PACKS}{os.urandom(len(tree) // 2 - 4).hex()}.keep"
    (packs / name).touch()
    _kept.append((tree, packs / name))
    return packs / name


def keep_for_commit(tree: str, commit: str) -> None:
    _kept.extend([(commit, file) for held, file in tuple(_kept) if held == tree])


def release_pack(commit: str) -> None:
    """Call once the commit has landed, or will not."""
    for held, file in tuple(_kept):
        if held == commit:
            with suppress(OSError):
                file.unlink()
