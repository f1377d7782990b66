"""Sync a store in a process of its own, which a client cannot cut short. The functions block, and never fail."""

import logging
import sys
from pathlib import Path

from memhtml._core.git.detached import Detached
from memhtml._core.git.process import attempt
from memhtml._core.git.remote import upstream_of
from memhtml.effect import split


def has_remote(root: Path) -> bool:
    found = split(attempt("config", upstream_of, root, ""))
    return found.map(lambda upstream: bool(upstream.remotes)).value_or(False)


def detached_sync(root: Path) -> Detached | None:
    """A `memhtml sync` that has not started yet. How it went is kept for `Store.status`, as for any sync."""
    try:
        # Whatever store --repo names counts as the personal one.
        # Without -P, a module in the project's folder would be imported in place of one of ours.
        return Detached(
            [sys.executable, "-P", "-m", "memhtml", "sync", "--only=personal", "--repo", str(root)]
        )
    except OSError as error:
        logging.getLogger("memhtml").info("a sync cannot be started: %s", error)
        return None
