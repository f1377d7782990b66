"""`Site`: a work tree while it is being repaired, and the way in which a repair commits."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import attrs

from memhtml._core.git.objects import Files
from memhtml._core.git.plumbing import Plumbing
from memhtml._core.git.process import GitFx, off_loop
from memhtml._core.landing.phases import advance, build_commit, hold_index, release_pack, without_a_log
from memhtml.effect import Raise
from memhtml.failures import BranchMoved, GitFailure, StorageFailure

P = ParamSpec("P")
T = TypeVar("T")


@attrs.define(eq=False, repr=False)
class Site:
    """A work tree whose checkout lock is held. ``async with site.held`` bounds `lock_index`."""

    fx: Raise[GitFailure | StorageFailure]
    root: Path
    git: Plumbing
    torn: bool = True
    """Whether an unfinished move may have been cut short inside a step. Only its own writer can know better."""
    tips: Mapping[str, str | None] = attrs.Factory(dict)
    """The tips that the caller has just read, for which git need not be asked again."""
    committed: bool = False
    notices: list[str] = attrs.Factory(list)
    """What no repair may put right, and the writer's caller should be told."""
    held: AsyncExitStack = attrs.Factory(AsyncExitStack)
    race: Raise[GitFailure] = attrs.Factory(lambda self: self.fx, takes_self=True)
    """Takes the failure of a commit that another program has overtaken."""

    async def run(self, work: Callable[Concatenate[GitFx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Do blocking work on git's files in a thread."""
        return await self.fx(off_loop("update-index", work, *args, **kwargs))

    async def lock_index(self) -> None:
        """Keep other programs' git commands out until the last repair has ended."""
        await self.held.enter_async_context(hold_index(self.fx, self.root, self.git))

    async def commit(
        self,
        ref: str,
        parents: Sequence[str],
        files: Files,
        summary: str,
        check_out: Callable[[str], Awaitable[None]],
    ) -> str:
        """Commit ``files`` on ``ref``, whose tip is the first parent. ``check_out`` is given the commit.

        The move is not noted: if it is cut short, the signs that called for the repair are still there.
        """
        fx, git = self.fx, self.git
        self.committed, self.tips = True, {}  # the branch moves, by our commit or by one that overtakes it
        sha = await build_commit(fx, git, parents, files, f"memhtml(repair): {summary}\n")
        try:
            async with without_a_log(fx, git):
                if not await advance(fx, git, ref, parents[0], sha, partial(check_out, sha)):
                    reason, advice = f"{ref} moved during a repair", "Try again."
                    self.race.fail(
                        GitFailure(command="update-ref", reason=reason, advice=advice, cause=BranchMoved)
                    )
        finally:
            release_pack(self.root, sha)
        return sha
