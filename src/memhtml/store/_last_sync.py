"""How this clone's last sync went, kept in a file that git ignores. The functions block, and never fail."""

import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import final

import attrs

from memhtml._core.git.private import private_path
from memhtml._core.os.clock import instant
from memhtml._core.os.files import ignored_directory, write_atomically
from memhtml._core.os.links import read_file
from memhtml.failures import TaggedFailure

_FILE = ".memhtml/run/last-sync.json"
_MAX_REASON = 1000


@final
@attrs.frozen(kw_only=True)
class LastSync:
    """When a sync last ended and last worked. ``blocked_by`` is why the last one failed, with what to do."""

    tried_at: str
    worked_at: str | None = None
    blocked_by: str | None = None

    def __str__(self) -> str:
        worked = f"last worked at {self.worked_at}" if self.worked_at else "has never worked"
        return f"{worked}; at {self.tried_at} it failed: {self.blocked_by}" if self.blocked_by else worked


def last_sync(root: Path) -> LastSync | None:
    with suppress(OSError, ValueError):
        found = json.loads(read_file(root, _FILE, 1 << 16))
        private_path(root, _FILE)
        match found:
            case [str(tried), str() | None as worked, str() | None as blocker]:
                return LastSync(tried_at=tried, worked_at=worked, blocked_by=blocker)
    return None


def keep_result(root: Path, failure: TaggedFailure | None) -> None:
    """Note that a sync has just worked, or has failed like this."""
    if not os.path.lexists(root / ".git"):
        return
    now, before = instant(), last_sync(root)
    result: tuple[str, str | None, str | None] = now, now, None
    if failure:
        reason = " ".join((f"{str(failure)[:_MAX_REASON].rstrip('.')}.", *failure.suggestions[:1]))
        result = now, before.worked_at if before else None, reason
    try:
        ignored_directory(root, "run")
        write_atomically(private_path(root, _FILE), json.dumps(result).encode(), sync=False)
    except OSError as error:
        logging.getLogger("memhtml").info("the result of the sync was not kept: %s", error)
