"""Ignore rules for one clone, which leave the store's committed ``.gitignore`` alone."""

import fcntl
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Success

from memhtml._core.git.plumbing import git_path_of
from memhtml._core.os.arguments import strings
from memhtml._core.os.files import failing_as, write_atomically
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, Raise, split
from memhtml.effect.events import logger
from memhtml.failures import GitFailure, StorageFailure

HEAD_SOCKET: Final = ".memhtml/head.sock"
"""The ignore pattern for the socket of the TypeScript tool's head server."""


@final
@attrs.frozen(kw_only=True)
class ExcludeResult:
    """The exclude file, and the patterns that one call added to it."""

    file: Path
    added: tuple[str, ...]


async def ensure_excluded(
    root: Path, patterns: Sequence[str]
) -> IOResult[ExcludeResult, StorageFailure | GitFailure]:
    """Add to ``info/exclude`` each pattern that is not a line of it. Fails with ``exclude.read`` or ``.write``."""
    with Do[StorageFailure | GitFailure]() as fx:
        patterns = strings("patterns", patterns)
        file = await fx(git_path_of(root, "info/exclude"))
        return IOSuccess(ExcludeResult(file=file, added=await in_thread(_append, fx, file, patterns)))
    return IOFailure(fx.failure)


async def ensure_excluded_quietly(root: Path, patterns: Sequence[str]) -> ExcludeResult | None:
    """`ensure_excluded`, except that a failure is logged and gives ``None``."""
    result = split(await ensure_excluded(root, patterns))
    if isinstance(result, Success):
        return result.unwrap()
    logger().warning("git status may list memhtml's own files: %s", result.failure())
    return None


def _append(fx: Raise[StorageFailure], file: Path, patterns: Sequence[str]) -> tuple[str, ...]:
    def lacking() -> tuple[bytes, tuple[str, ...]]:
        text = b""
        with failing_as(fx, "exclude.read"), suppress(FileNotFoundError):
            text = file.read_bytes()
        present = {line.strip() for line in text.decode("utf-8-sig", "replace").split("\n")}
        return text, tuple(pattern for pattern in dict.fromkeys(patterns) if pattern.strip() not in present)

    if not lacking()[1]:
        return ()
    with failing_as(fx, "exclude.write"):
        file.parent.mkdir(exist_ok=True)
        directory = os.open(file.parent, os.O_RDONLY)
        try:
            fcntl.flock(directory, fcntl.LOCK_EX)  # or two writers would each drop the other's lines
            text, added = lacking()
            gap = "\n" if text and not text.endswith(b"\n") else ""
            write_atomically(file, text + os.fsencode(gap + "".join(f"{pattern}\n" for pattern in added)))
            return added
        finally:
            os.close(directory)
