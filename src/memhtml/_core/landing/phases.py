"""The five phases of a commit. Every commit goes through these functions, and so through the caller's `Plumbing`."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from returns.result import Success

from memhtml._core.git.index import IndexLock, index_lock_of
from memhtml._core.git.layout import layout_of
from memhtml._core.git.literal import is_literal
from memhtml._core.git.objects import Files, NewCommit, recent_builds
from memhtml._core.git.plumbing import Phase, Plumbing
from memhtml._core.git.process import GitFx, attempt, off_loop
from memhtml.effect import Raise, split
from memhtml.failures import GitFailure


@asynccontextmanager
async def phase(fx: Raise[GitFailure], git: Plumbing, name: Phase) -> AsyncIterator[None]:
    """Show the plumbing where a phase begins and, unless the body fails, where it ends."""
    await fx(git.mark("before", name))
    yield
    await fx(git.mark("after", name))


async def build_commits(
    fx: Raise[GitFailure],
    git: Plumbing,
    parents: Sequence[str],
    commits: Sequence[NewCommit],
    *,
    packed: bool = False,
    start: str | None = None,
) -> list[str]:
    """The phase ``built``: store each commit on the one before, and give their ids. Only one may be a merge.

    ``packed`` has a single one stored as several are, in one pack with its trees, which saves three syncs.
    ``start`` is the parent to whose tree a merge's files are applied, if that is not the first.
    """
    async with phase(fx, git, "built"):
        if packed or len(commits) > 1:
            return await fx(git.write_chain(parents[0] if parents else None, commits))
        [(files, message)] = commits
        tree = await fx(git.write_tree_with(start or (parents[0] if parents else None), files))
        return [await fx(git.commit_tree(tree, parents, message))]


async def build_commit(
    fx: Raise[GitFailure],
    git: Plumbing,
    parents: Sequence[str],
    files: Files,
    text: str,
    *,
    start: str | None = None,
) -> str:
    """Store a commit whose tree is the first parent's, or that of ``start``, with ``files`` set or removed."""
    [sha] = await build_commits(fx, git, parents, [NewCommit(files, text)], start=start)
    return sha


@asynccontextmanager
async def without_a_log(fx: Raise[GitFailure], git: Plumbing) -> AsyncIterator[None]:
    """The phases ``pending`` and ``cleared`` around a landing that has no session's log to write in them."""
    async with phase(fx, git, "pending"):
        pass
    yield
    async with phase(fx, git, "cleared"):
        pass


async def advance(
    fx: Raise[GitFailure],
    git: Plumbing,
    ref: str,
    expected: str | None,
    sha: str,
    check_out: Callable[[], Awaitable[None]] | None,
) -> bool:
    """The phases ``checkout``, if the ref has one, and ``swap``. False if the ref was not at ``expected``."""
    # The checkout goes first: were the ref ahead of the index, git would show the new files as staged deletions.
    if check_out:
        async with phase(fx, git, "checkout"):
            await check_out()
    await fx(git.mark("before", "swap"))
    if await fx(git.update_ref(ref, sha, expected)) == "raced":
        return False
    await fx(git.mark("after", "swap"))
    return True


@asynccontextmanager
async def hold_index(fx: Raise[GitFailure], root: Path, git: Plumbing) -> AsyncIterator[IndexLock]:
    """Hold git's ``index.lock`` for the body, whose steps share it. The caller holds the checkout lock. Re-entrant.

    The steps of the TypeScript recipe take that lock for themselves, so for those only a killed writer's is held.
    """

    def take(fx: GitFx) -> tuple[IndexLock, bool]:
        lock = index_lock_of(fx, root)
        return lock, (not is_literal(git) or lock.is_abandoned(fx)) and lock.take(fx)

    lock, taken = await fx(off_loop("update-index", take))
    with lock.shared(then_release=taken):
        yield lock


def release_pack(root: Path, sha: str) -> None:
    """Let a repack have the pack of a commit that has landed, or never will. It cannot fail."""
    if isinstance(layout := split(attempt("rev-parse", layout_of, root)), Success):
        recent_builds(layout.unwrap().common_dir).release_pack(sha)
