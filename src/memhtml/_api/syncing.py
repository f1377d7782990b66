"""Sync a store in a process of its own, which a client cannot cut short. The functions block, and never fail."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from memhtml._core.git.detached import Detached
from memhtml._core.git.process import attempt
from memhtml._core.git.remote import upstream_of
from memhtml._core.os.files import ignored_directory
from memhtml.effect import split
from memhtml.effect.events import logger

# The mark goes before the sync starts, so whoever still sees it knows that their change will be sent.
_AFTER_A_PAUSE = 'sleep 2; rm -f "$0"; exec "$@"'
_MARK_HOLDS_SECONDS = 10


def has_remote(root: Path) -> bool:
    found = split(attempt("config", upstream_of, root, ""))
    return found.map(lambda upstream: bool(upstream.remotes)).value_or(False)


def detached_sync(root: Path, wrapper: Sequence[str] = ()) -> Detached | None:
    """A `memhtml sync` that has not started yet. How it went is kept for `Store.status`, as for any sync."""
    try:
        # Whatever store --repo names counts as the personal one.
        # Without -P, a module in the project's folder would be imported in place of one of ours.
        return Detached(
            [*wrapper, sys.executable, "-P", "-m", "memhtml", "sync", "--only=personal", "--repo", str(root)]
        )
    except OSError as error:
        logger().info("a sync cannot be started: %s", error)
        return None


def sync_soon(root: Path) -> None:
    """Have the store synced in two seconds, and do not wait. The calls that come until then share that sync."""
    with suppress(OSError):
        mark = ignored_directory(root, "run") / "sync-soon"
        if mark.exists() and 0 <= time.time() - mark.stat().st_mtime < _MARK_HOLDS_SECONDS:
            return
        mark.touch()
        if sync := detached_sync(root, ["/bin/sh", "-c", _AFTER_A_PAUSE, str(mark)]):
            sync.start()
            sync.wait(0)
