"""How a store stands with its remotes, as far as it knows without contacting them."""

from typing import final

import attrs

from memhtml._core.git.history.ancestry import count_beyond
from memhtml._core.git.objects import resolve_commit
from memhtml._core.git.process import GitFx
from memhtml._core.git.remote import upstream_of
from memhtml.store._last_sync import has_moved
from memhtml.store._upkeep.health import Status


@final
@attrs.frozen(kw_only=True)
class SyncState:
    """How a store stands with its remotes. ``unsent`` counts the commits that ``upstream`` lacked when last seen.

    If the remote was ``readdressed`` since the last sync, nothing is known to be there, and every commit counts.
    Remotes are only named, since an address may hold a token.
    """

    status: Status
    remotes: tuple[str, ...]
    upstream: str | None = None
    unsent: int | None = None
    readdressed: bool = False


def sync_state_of(fx: GitFx, status: Status) -> SyncState:
    remotes, remote, ref = upstream_of(fx, status.root, (status.ref or "").removeprefix("refs/heads/"))
    if remote not in remotes or not ref:
        return SyncState(status=status, remotes=tuple(remotes))
    upstream = f"{remote}/{ref.removeprefix('refs/heads/')}"
    moved = has_moved(status.root, remote, remotes[remote])
    seen = None if moved else resolve_commit(fx, status.root, f"refs/remotes/{upstream}")
    unsent = count_beyond(fx, status.root, status.head_sha, seen)
    return SyncState(
        status=status, remotes=tuple(remotes), upstream=upstream, unsent=unsent, readdressed=moved
    )
