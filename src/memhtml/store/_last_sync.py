"""How this clone's last sync went, kept in files that git ignores. The functions block, and never fail."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, final

from memhtml._core.git.layout import layout_of
from memhtml._core.git.private import private_path
from memhtml._core.git.process import attempt, is_repository
from memhtml._core.git.remote import upstream_of
from memhtml._core.os.clock import instant
from memhtml._core.os.files import ignored_directory, write_atomically
from memhtml._core.os.links import read_file
from memhtml._values import frozen
from memhtml.effect import split
from memhtml.effect.events import logger
from memhtml.failures import TaggedFailure

_FILE = ".memhtml/run/last-sync.json"
# By remote, a digest of the address that it had when a sync with it last worked. An address may hold a token.
_ADDRESSES = ".memhtml/run/synced-with.json"
_REFUSAL = ".memhtml/run/push-refused.json"
_MAX_REASON = 1000


@final
@frozen(kw_only=True)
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


def has_moved(root: Path, remote: str, address: str) -> bool:
    """Whether the remote is known to have had another address when a sync with it last worked."""
    return _addresses(root).get(remote, _digest(address)) != _digest(address)


def _addresses(root: Path) -> dict[str, object]:
    with suppress(OSError, ValueError):
        if isinstance(found := json.loads(read_file(root, _ADDRESSES, 1 << 16)), dict):
            return found
    return {}


def _digest(address: str) -> str:
    return hashlib.sha256(address.encode(errors="replace")).hexdigest()[:16]


def _keep_address(root: Path, remote: str) -> None:
    upstream = split(attempt("config", upstream_of, root, "")).value_or(None)
    known = _addresses(root)
    if upstream and (address := upstream.remotes.get(remote)) and known.get(remote) != _digest(address):
        content = json.dumps(known | {remote: _digest(address)}).encode()
        write_atomically(private_path(root, _ADDRESSES), content, sync=False)


def keep_result(root: Path, outcome: TaggedFailure | str) -> None:
    """Note that a sync has just failed like this, or has worked with the remote of this name."""
    if not is_repository(root):
        return
    layout = split(attempt("rev-parse", layout_of, root)).value_or(None)
    if is_teams := layout and layout.is_teams:
        outcome = _as_a_member(root, outcome)
    now, before = instant(), last_sync(root)
    result: tuple[str, str | None, str | None] = now, now, None
    if not isinstance(outcome, str):
        from memhtml._core.git.project.membership import aimed_at_clone

        advice = (aimed_at_clone(root, each) if is_teams else each for each in outcome.suggestions)
        reason = " ".join((f"{str(outcome)[:_MAX_REASON].rstrip('.')}.", *advice))
        result = now, before.worked_at if before else None, reason
    try:
        ignored_directory(root, "run")
        write_atomically(private_path(root, _FILE), json.dumps(result).encode(), sync=False)
        if isinstance(outcome, str):
            _keep_address(root, outcome)
    except OSError as error:
        logger().info("the result of the sync was not kept: %s", error)


def _as_a_member(root: Path, outcome: TaggedFailure | str) -> TaggedFailure | str:
    """A member who may read and not push is told that once, so a sync that pulled counts as one that worked."""
    from memhtml.sync import PushRejected

    if isinstance(outcome, PushRejected):
        earlier = refusal_in(root)
        keep_refusal(root, Refusal(outcome.reason[:_MAX_REASON], told=bool(earlier and earlier.told)))
        return outcome.remote
    if isinstance(outcome, str):
        keep_refusal(root, None)
    return outcome


class Refusal(NamedTuple):
    """Why the remote last refused a push, and whether the person has been told that it does."""

    reason: str
    told: bool = False


def refusal_in(root: Path) -> Refusal | None:
    with suppress(OSError, ValueError):
        private_path(root, _REFUSAL)
        match json.loads(read_file(root, _REFUSAL, 1 << 16)):
            case [str(reason), bool(told)]:
                return Refusal(reason, told)
    return None


def keep_refusal(root: Path, refusal: Refusal | None) -> None:
    """Note the refusal, or with ``None`` that there is none. If that fails, the person is only told again."""
    with suppress(OSError):
        ignored_directory(root, "run")
        if refusal:
            write_atomically(private_path(root, _REFUSAL), json.dumps(refusal).encode(), sync=False)
        else:
            private_path(root, _REFUSAL).unlink(missing_ok=True)
