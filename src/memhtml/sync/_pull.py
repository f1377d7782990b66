"""Bring a remote's commit into the branch, holding the checkout lock only briefly however many records it adds.

The merge is computed first. If it adds many records, most of them land ahead of it in *parts*: a chain of commits
that starts at our tip, each adding a bounded number. A part is merged with whatever was written meanwhile, as a
remote's commit would be. If nothing was, the branch finally moves to the merge itself, and no part stays in history.
"""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import attrs

from memhtml._core.counters.usage import carry_counts
from memhtml._core.git.formats.trees import require_nameable
from memhtml._core.git.layout import layout_of
from memhtml._core.git.listing import batched, changes_between
from memhtml._core.git.objects import FULL_ID, recent_builds
from memhtml._core.git.process import GitFx, off_loop
from memhtml._core.head.cache import load_commit
from memhtml._core.landing.commits import Tip, message
from memhtml._core.landing.phases import build_commit
from memhtml._core.lineage.files import File, record_files
from memhtml._core.lineage.hashes import new_hashes
from memhtml._core.os.files import failing_as, write_atomically
from memhtml._core.os.links import read_file
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.sync._failures import PullInterrupted, SyncFailure
from memhtml.sync._merge.commits import files_in_the_way
from memhtml.sync._merge.join import Joined, Joiner
from memhtml.sync._merge.records import Resolution
from memhtml.sync._merge.selection import Sketches, meeting
from memhtml.sync.remote import Remote

PART_SIZE = 1000

Locked = Callable[[Callable[[Tip], Awaitable[None]]], Awaitable[None]]
"""Runs its argument at the branch's tip, under the checkout lock."""


class _Chain(NamedTuple):
    """The parts from our commit ``start`` up to ``last``, which hold records of the remote's commit ``theirs``."""

    start: str
    theirs: str
    last: str


@attrs.define
class Pull:
    """One pull of ``theirs``. Call `prepare` without the lock, `join` under it, and `forget` once that has landed."""

    fx: Raise[SyncFailure]
    remote: Remote
    joiner: Joiner
    theirs: str
    _chain: _Chain | None = None
    _whole: str = ""
    """A commit with the merge's files, whose parents are the merge and the last part."""
    _resolutions: list[Resolution] = attrs.field(factory=list)

    async def prepare(
        self, ours: str, locked: Locked, admit: Callable[[Tip], Awaitable[None]], *, republish: bool
    ) -> None:
        """Compute the merge and land its parts, if ``admit`` does not fail."""
        fx, joiner = self.fx, self.joiner
        chain = await self._interrupted(ours, republish)
        if not chain or (await joiner.join(chain.start, self.theirs)).conflicts:
            chain = _Chain(ours, self.theirs, ours)
        merge = await joiner.join(chain.start, self.theirs)
        if merge.conflicts:
            return
        self._chain = chain._replace(theirs=self.theirs)
        parts = await fx(off_loop("diff-tree", _parts, joiner.root, chain.last, merge.sha, joiner.sketches))
        while files := await fx(off_loop("diff-tree", lambda _: next(parts, None))):
            if self._chain.last == chain.last:
                await locked(admit)
            text = message("sync", f"pull part of {self.remote.name}/{self.remote.branch}")
            last = self._chain.last
            part = await build_commit(fx, joiner.git, [last], dict(files), text)
            await self._note(chain.start, self.theirs, last, part)
            await locked(partial(self._land, part))
            if self._chain.last != part:
                break
            # Otherwise the next writer would load all the parts, with the lock held.
            if tip := await fx(joiner.git.rev_parse(self.remote.local)):
                await fx(load_commit(joiner.root, tip))
        if self._chain.last != chain.start:
            text = message("sync", f"pull the rest of {self.remote.name}/{self.remote.branch}")
            self._whole = await build_commit(fx, joiner.git, [merge.sha, self._chain.last], {}, text)

    async def _land(self, part: str, tip: Tip) -> None:
        """Merge one part into the tip. A conflict is left for `join` to report."""
        assert self._chain
        ours = tip.sha
        if not ours or (joined := await self.joiner.join(ours, part)).conflicts:
            return
        if joined.sha != part:
            await carry_counts(
                tip.root, await self.fx(off_loop("diff-tree", new_hashes, tip.root, ours, joined.sha))
            )
        await tip.move_to(joined.sha)
        # A landing frees only its own commit's pack for the next repack.
        layout = await self.fx(off_loop("rev-parse", layout_of, tip.root))
        recent_builds(layout.common_dir).release_pack(part)
        self._chain = self._chain._replace(last=part)
        self._resolutions += joined.resolutions

    async def join(self, ours: str) -> Joined:
        """The commit to which the branch should move from ``ours``."""
        if not (self._chain and self._whole):
            return await self.joiner.join(ours, self.theirs)
        merge = await self.joiner.join(self._chain.start, self.theirs)
        if ours == self._chain.last:
            return merge
        rest = await self.joiner.join(ours, self._whole)
        return rest._replace(resolutions=[*merge.resolutions, *self._resolutions, *rest.resolutions])

    @property
    def _file(self) -> str:
        return f".memhtml/run/pull-{self.remote.key}"

    async def _note(self, *shas: str) -> None:
        with failing_as(self.fx, "sync.note"):
            await in_thread(write_atomically, self.joiner.root / self._file, " ".join(shas).encode())

    def forget(self) -> None:
        with suppress(OSError):  # if the note stays, the next sync sees that its pull has ended
            (self.joiner.root / self._file).unlink()

    async def _interrupted(self, ours: str, republish: bool) -> _Chain | None:
        """The parts that an earlier sync landed before it stopped.

        Without them as a base, their records would look new on both sides, and come back from the archive.
        """
        note = ""
        with suppress(OSError):
            note = (await in_thread(read_file, self.joiner.root, self._file, 1024)).decode(errors="replace")
        if len(shas := re.findall(FULL_ID, note)) != 4:
            return None
        start, theirs, *parts = shas
        landed = [part for part in parts if part != start and await self._is_in(part, ours)]
        if not landed or await self._is_in(theirs, ours):
            return None
        if not republish and not await self._is_in(theirs, self.theirs):
            reason = (
                f"{self.remote.name} has dropped commits whose records an interrupted sync had brought here"
            )
            advice = (
                f"If they were purged, run `git rebase -i {start[:12]}` and drop each 'pull part' commit. "
                "Otherwise run `memhtml sync --republish`."
            )
            self.fx.fail(PullInterrupted(reason=reason, advice=advice))
        return _Chain(start, theirs, landed[-1])

    async def _is_in(self, sha: str, tip: str) -> bool:
        git = self.joiner.git
        return bool(await self.fx(git.rev_parse(sha))) and await self.fx(git.is_ancestor(sha, tip))


def _parts(fx: GitFx, root: Path, old: str, new: str, sketches: Sketches) -> Iterator[Sequence[File]]:
    """The new records that may land ahead of the other changes. None, if there are few enough to land at once.

    One that continues or meets a changed record stays with it, so that no record is ever seen twice or not at all.
    """
    changes = changes_between(fx, root, old, new)

    def added() -> Iterator[File]:
        return (file for change in changes if not change.old for file in record_files([change]))

    if not any(islice(added(), PART_SIZE, None)) or files_in_the_way(
        lambda: (change.path for change in changes)
    ):
        return iter(())
    for change in changes:
        require_nameable(fx, change.path)
    changed = [change for change in changes if change.old]
    staying = meeting(fx, root, changed, added(), sketches) if record_files(changed) else set()
    return batched((file for file in added() if file not in staying), PART_SIZE)
