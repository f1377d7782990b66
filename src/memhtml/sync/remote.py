"""Choose the remote and its branch, fetch from it and push to it. No call to it holds the checkout lock."""

import hashlib
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Literal, TypeVar

import attrs
from returns.result import Failure

from memhtml._core.git.objects import resolve_commit
from memhtml._core.git.process import GitFx, attempt, encode, off_loop
from memhtml._core.git.remote import (
    Refusal,
    Upstream,
    fetch_objects,
    push,
    remote_branches,
    remote_refs,
    set_upstream,
    upstream_of,
)
from memhtml._core.os.points import When, reach
from memhtml._core.os.threads import in_abandonable_thread
from memhtml.effect import Raise, split
from memhtml.sync._failures import NoRemote, RemoteRewritten, RemoteUnreachable, SyncFailure

T = TypeVar("T")

_USUAL = ("refs/heads/main", "refs/heads/master")


@attrs.define
class Remote:
    """A remote's branch, ``ref``, and the ``local`` branch that syncs with it.

    ``known`` has the commits that the `tracking_refs` named before the last fetch.
    """

    fx: Raise[SyncFailure]
    root: Path
    name: str
    ref: str
    local: str
    upstream: Upstream
    timeout: timedelta
    known: tuple[str | None, ...] = ()

    @classmethod
    async def find(
        cls, fx: Raise[SyncFailure], root: Path, local: str, name: str | None, timeout: timedelta
    ) -> "Remote":
        """The remote called ``name``, or the one that `sync` would choose for the full ref ``local``."""
        upstream = await fx(off_loop("config", upstream_of, root, _short(local)))
        known = list(upstream.remotes)
        if name is None:
            name = upstream.remote if upstream.remote in known else known[0] if len(known) == 1 else "origin"
        if name not in known:
            fx.fail(NoRemote(remote=name, known=tuple(known)))
        ref = upstream.ref if upstream.ref and upstream.remote == name else local
        return cls(fx, root, name, ref, local, upstream, timeout)

    @property
    def branch(self) -> str:
        """The short name of ``ref``."""
        return _short(self.ref)

    @property
    def tracking_refs(self) -> tuple[str, str]:
        """The refs that say what the branch last was: git's, which a plain fetch moves too, and our own."""
        # Ours is keyed by the remote's URL, since `git remote` renames and removes only git's own refs.
        place = _digest(self.upstream.remotes[self.name])
        return f"refs/remotes/{self.name}/{self.branch}", f"refs/memhtml/synced/{place}/{self.branch}"

    @property
    def key(self) -> str:
        """A name for this pair of branches that is safe in a file's name."""
        return _digest(f"{self.upstream.remotes[self.name]} {self.ref} {self.local}")

    async def _call(self, work: Callable[[GitFx, float], T]) -> T:
        result = split(await in_abandonable_thread(attempt, "remote", work, self.timeout.total_seconds()))
        if isinstance(result, Failure):
            failure = result.failure()
            self.fx.fail(RemoteUnreachable(remote=self.name, reason=failure.reason or str(failure)))
        return result.unwrap()

    async def fetch(self) -> str | None:
        """The branch's commit, with all that it reaches stored here; ``None`` if there is no such branch."""
        await self._reach("before", "fetch")
        await self.recall()
        branches = await self._call(lambda fx, limit: remote_branches(fx, self.root, self.name, limit))
        # A clone takes its branch's name from the bare repository, which may differ from `memhtml init`.
        if self.ref not in branches and self.ref in _USUAL and not any(self.known):
            self.ref = next((ref for ref in _USUAL if ref in branches), self.ref)
            await self.recall()
        sha = branches.get(self.ref)
        if sha and sha not in self.known:
            await self._call(lambda fx, limit: fetch_objects(fx, self.root, self.name, self.ref, limit))
            if not await self._resolve(sha):
                self.fx.fail(RemoteUnreachable(remote=self.name, reason="its branch was replaced meanwhile"))
        await self._reach("after", "fetch")
        return sha

    async def _reach(self, when: When, point: Literal["fetch", "push"]) -> None:
        await reach(self.fx, when, point, lambda reason: RemoteUnreachable(remote=self.name, reason=reason))

    async def recall(self) -> None:
        """Read ``known`` again, after the tracking refs have moved."""
        self.known = tuple([await self._resolve(ref) for ref in self.tracking_refs])

    async def _resolve(self, rev: str) -> str | None:
        return await self.fx(off_loop("rev-parse", resolve_commit, self.root, rev))

    async def other_refs(self) -> dict[str, str]:
        """The commit of each of the remote's other branches, tags and the like."""
        refs = await self._call(lambda fx, limit: remote_refs(fx, self.root, self.name, limit))
        return {ref: sha for ref, sha in refs.items() if ref != self.ref}

    def rewritten(self, sha: str, *, purged: Literal["here", "there"] | None = None) -> RemoteRewritten:
        """The failure for a branch that was last synced at ``sha``, and has been rewritten since."""
        return RemoteRewritten(remote=self.name, branch=self.branch, synced_sha=sha, purged=purged)

    async def push(self, sha: str, seen: str | None, *, replace: bool = False) -> Refusal | None:
        """Move the branch from ``seen`` to ``sha``, or give the remote's refusal. Only ``replace`` drops commits."""
        await self._reach("before", "push")
        refusal = await self._call(
            lambda fx, limit: push(fx, self.root, self.name, sha, self.ref, seen, limit, replace=replace)
        )
        await self._reach("after", "push")
        return refusal

    async def track(self) -> None:
        """Set the branch's upstream, so that a plain ``git pull`` works. A failure here does not fail the sync.

        The caller holds the checkout lock, so that the next writer clears up after a kill.
        """
        _, remote, ref = self.upstream
        if self.local.startswith("refs/heads/") and (not remote or (remote == self.name and ref != self.ref)):
            await off_loop("config", set_upstream, self.root, _short(self.local), self.name, self.ref)
            self.upstream = self.upstream._replace(remote=self.name, ref=self.ref)


def _digest(text: str) -> str:
    return hashlib.sha256(encode(text)).hexdigest()[:16]


def _short(ref: str) -> str:
    return ref.removeprefix("refs/heads/")
