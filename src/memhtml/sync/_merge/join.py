"""Build the commit that holds both sides of a sync. It moves no ref, so it needs no lock."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from memhtml._core.git.history.queries import merge_bases
from memhtml._core.git.process import attempt, off_loop
from memhtml._core.head.cache import consult, load_commit
from memhtml._core.landing.commits import message
from memhtml._core.landing.phases import build_commit
from memhtml.effect import Raise
from memhtml.git import Plumbing
from memhtml.sync._failures import SyncFailure
from memhtml.sync._merge.commits import Merged, merge
from memhtml.sync._merge.records import Resolution
from memhtml.sync._merge.selection import Sketches


class Joined(NamedTuple):
    """``sha`` holds both sides, unless there are ``conflicts``."""

    sha: str
    resolutions: list[Resolution]
    conflicts: dict[str, str]


@attrs.define
class Joiner:
    """Joins commits for one sync, and remembers its work. ``summary`` goes in the message of a merge."""

    fx: Raise[SyncFailure]
    root: Path
    git: Plumbing
    summary: str
    _done: dict[tuple[str, str], Joined] = attrs.field(factory=dict, init=False)
    sketches: Sketches = attrs.field(factory=Sketches, init=False)

    async def join(self, ours: str, theirs: str) -> Joined:
        if (ours, theirs) not in self._done:
            self._done[ours, theirs] = await self._join(ours, theirs)
        return self._done[ours, theirs]

    async def _join(self, ours: str, theirs: str) -> Joined:
        bases = [ours] if ours == theirs else await self._bases(ours, theirs)
        if bases in ([ours], [theirs]):
            return Joined(theirs if ours in bases else ours, [], {})
        merged = await self._merge(bases, ours, theirs)
        if merged.conflicts:
            return Joined(ours, [], merged.conflicts)
        return Joined(await self._commit([ours, theirs], merged, self.summary), merged.resolutions, {})

    async def _bases(self, a: str, b: str) -> list[str]:
        return await self.fx(off_loop("merge-base", merge_bases, self.root, a, b))

    async def _commit(self, parents: Sequence[str], merged: Merged, summary: str) -> str:
        text = message("sync", summary)
        return await build_commit(self.fx, self.git, parents, merged.files, text, start=merged.start)

    async def _merge(self, bases: Sequence[str], ours: str, theirs: str) -> Merged:
        """Merge two commits. If they have several merge bases, those are first merged into one, as git does.

        Against any single base, the others' records would look new on both sides, and come back from the archive.
        """
        fx, root = self.fx, self.root
        base, *others = bases or [""]
        for other in others:
            both = await self._merge(await self._bases(base, other), base, other)
            if not both.conflicts:
                base = await self._commit([base, other], both, "merge the bases")
        head = await fx(load_commit(root, ours))
        return fx.bind(
            await consult(
                fx,
                root,
                head,
                lambda view: attempt("merge", merge, root, base or None, view, theirs, self.sketches),
            )
        )
