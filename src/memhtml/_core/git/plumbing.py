"""`Plumbing`, the interface through which every commit reaches git, and its real implementation."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol, TypeAlias, cast, final

from returns.io import IOResult, IOSuccess

from memhtml._core.git import checkout as _checkout
from memhtml._core.git import objects as _objects
from memhtml._core.git import refs as _refs
from memhtml._core.git.formats import trees as _trees
from memhtml._core.git.layout import Layout, known_layout
from memhtml._core.git.lease import LEASES
from memhtml._core.git.objects import FILE_MODE, Blob, Change, NewCommit
from memhtml._core.git.process import GitFx, Output, nul_terminated, off_loop, run_git
from memhtml._core.os.arguments import strings
from memhtml._core.os.points import ACTIVE
from memhtml._values import frozen
from memhtml.failures import GitFailure

Phase: TypeAlias = Literal["built", "pending", "checkout", "swap", "cleared"]
"""A stage of a commit, whose name stays the same from release to release."""


@final
@frozen(kw_only=True)
class RefEntry:
    """A ref, its object, and that commit's committer time in epoch seconds (``None`` for no commit)."""

    ref: str
    sha: str
    committed_at: int | None


@final
@frozen(kw_only=True)
class IndexEntry:
    """A stored blob to stage at a path."""

    path: str
    sha: str
    mode: str = FILE_MODE


class ReferencePlumbing(Protocol):
    """The 15 git steps of the TypeScript session API. They are stable, and are all that `literal` needs."""

    async def commit_tree(self, tree: str, parents: Sequence[str], message: str) -> IOResult[str, GitFailure]:
        """Write a commit object, synced to disk, and give its id."""
        ...

    async def delete_refs(self, refs: Sequence[str]) -> IOResult[None, GitFailure]:
        """Delete all of the refs or none."""
        ...

    async def diff_tree_paths(self, from_sha: str, to_sha: str) -> IOResult[tuple[str, ...], GitFailure]:
        """The paths that differ between two commits."""
        ...

    async def dirty_paths(self, paths: Sequence[str]) -> IOResult[tuple[str, ...], GitFailure]:
        """Those of the literal paths that are staged, modified or untracked. An empty path is a failure."""
        ...

    async def for_each_ref(self, prefix: str) -> IOResult[tuple[RefEntry, ...], GitFailure]:
        """The refs under a prefix."""
        ...

    async def hash_object_write(self, data: bytes) -> IOResult[str, GitFailure]:
        """Store a blob, unfiltered, and give its id."""
        ...

    async def head_ref(self) -> IOResult[str | None, GitFailure]:
        """The branch that HEAD is on, or ``None`` when it is detached."""
        ...

    async def is_ancestor(self, sha: str, ref: str) -> IOResult[bool, GitFailure]:
        """Whether ``sha`` is reachable from ``ref``."""
        ...

    async def read_tree(self, sha: str) -> IOResult[None, GitFailure]:
        """Fill this plumbing's own index file from a commit. Fails without one, as all staging does."""
        ...

    async def read_tree_into_worktree(self, from_sha: str, to_sha: str) -> IOResult[None, GitFailure]:
        """Move the shared index and working tree by a two-tree merge, which keeps edits at other paths."""
        ...

    async def rev_parse(self, ref: str) -> IOResult[str | None, GitFailure]:
        """The commit that a name resolves to, or ``None``."""
        ...

    async def update_index_add(self, entries: Sequence[IndexEntry]) -> IOResult[None, GitFailure]:
        """Stage blobs in this plumbing's own index file."""
        ...

    async def update_index_remove(self, paths: Sequence[str]) -> IOResult[None, GitFailure]:
        """Remove paths from this plumbing's own index file."""
        ...

    async def update_ref(
        self, ref: str, next: str, expected: str | None
    ) -> IOResult[Literal["updated", "raced"], GitFailure]:
        """Move ``ref`` to ``next`` if it names ``expected`` (``None``: if it is absent), synced to disk."""
        ...

    async def write_tree(self) -> IOResult[str, GitFailure]:
        """Store this plumbing's own index file as a tree and give its id."""
        ...


class Plumbing(ReferencePlumbing, Protocol):
    """Every git step of a commit. Wrap one with `memhtml.testing`; do not implement it.

    The methods of `ReferencePlumbing` are stable. Those that it adds, which commits use for speed, may change.
    """

    async def write_tree_with(
        self, base: str | None, files: Mapping[str, bytes | Blob | None]
    ) -> IOResult[str, GitFailure]:
        """Store the tree of ``base`` with these paths set or removed, synced to disk, and give its id."""
        ...

    async def write_chain(
        self, base: str | None, commits: Sequence[NewCommit]
    ) -> IOResult[list[str], GitFailure]:
        """Store each commit of a group on the one before, synced to disk, and give their ids."""
        ...

    async def diff_trees(self, from_sha: str | None, to_sha: str) -> IOResult[list[Change], GitFailure]:
        """The files that differ, with what each side holds."""
        ...

    async def other_checkout(self, ref: str) -> IOResult[Path | None, GitFailure]:
        """Another work tree that has ``ref`` checked out. Fails while the ref is being rebased."""
        ...

    async def obstructions(
        self, worktree: Path, changes: Sequence[Change]
    ) -> IOResult[list[str], GitFailure]:
        """The changed paths at which the checkout holds anything uncommitted."""
        ...

    async def move_checkout(
        self, worktree: Path, from_sha: str | None, to_sha: str, changes: Sequence[Change]
    ) -> IOResult[None, GitFailure]:
        """Apply the changes to the shared index and working tree."""
        ...

    async def restore_checkout(
        self,
        worktree: Path,
        from_sha: str | None,
        to_sha: str,
        *,
        torn: bool,
        keep: Sequence[str] = (),
        to: str = "HEAD",
    ) -> IOResult[None, GitFailure]:
        """Make the paths of an unfinished move match the commit ``to``, keeping users' edits."""
        ...

    async def restore_files(
        self, worktree: Path, files: Mapping[str, Blob], *, stage: Sequence[str]
    ) -> IOResult[None, GitFailure]:
        """Write again the working files that a power cut blanked, and stage those in ``stage``."""
        ...

    async def mark(self, when: Literal["before", "after"], phase: Phase) -> IOResult[None, GitFailure]:
        """Runs no git. It shows a wrapper where a phase of the commit begins and ends."""
        ...


PlumbingFactory: TypeAlias = Callable[[Path | None], Plumbing]
"""Gives the plumbing for an index file, or for ``None`` when the calls stage nothing."""


def make_plumbing(root: Path, index_file: Path | None = None) -> Plumbing:
    """The real plumbing over a store. Without ``index_file`` the four staging methods fail."""
    return _Git(Path(root).absolute(), Path(index_file).absolute() if index_file else None)


def plumbing_for(root: Path, factory: PlumbingFactory | None) -> Plumbing:
    """The plumbing of the caller's ``factory``, or the real one if there is none."""
    plumbing = factory(None) if factory else make_plumbing(root)
    injector = ACTIVE.get()
    return cast("Plumbing", injector.around(plumbing)) if injector else plumbing


def path_strings(paths: Sequence[str]) -> tuple[str, ...]:
    """A ``paths`` argument as strings. A lone string is one path, and a ``Path`` counts as its text."""
    return strings("paths", paths if isinstance(paths, str) else map(os.fspath, paths))


async def git_path_of(root: Path, relative: str) -> IOResult[Path, GitFailure]:
    """Where git keeps a file such as ``info/exclude``, which a linked worktree shares with its origin."""

    def ask(fx: GitFx) -> Path:
        options = ("--path-format=absolute", "--git-path")
        return Path(run_git(fx, Path(root), "rev-parse", *options, relative).line)

    return await off_loop("rev-parse", ask)


@final
class _Git:
    def __init__(self, root: Path, index_file: Path | None) -> None:
        self._root = root
        self._index_file = index_file

    def _layout_under_lock(self) -> Layout | None:
        """The holder of the lock reads a ref's file on the event loop, as a thread would cost ten times the read."""
        return known_layout(self._root) if LEASES.get() else None

    async def _run(
        self, *arguments: str, stdin: bytes = b"", accept: Sequence[int] = (0,)
    ) -> IOResult[Output, GitFailure]:
        return await off_loop(arguments[0], run_git, self._root, *arguments, stdin=stdin, accept=accept)

    async def _stage(self, *arguments: str, items: Sequence[str] = ()) -> IOResult[str, GitFailure]:
        def stage(fx: GitFx) -> str:
            if self._index_file is None:
                fx.fail(GitFailure(command=arguments[0], reason="this plumbing has no index file"))
            env = {"GIT_INDEX_FILE": str(self._index_file)}
            output = run_git(fx, self._root, *arguments, stdin=nul_terminated(items), env=env)
            if "Ignoring path" in output.stderr:  # git exits 0 all the same
                fx.fail(
                    GitFailure(command=arguments[0], exit_code=0, reason="git cannot hold one of the paths")
                )
            return output.line

        return await off_loop(arguments[0], stage)

    async def commit_tree(self, tree: str, parents: Sequence[str], message: str) -> IOResult[str, GitFailure]:
        from memhtml._core.git.formats.commits import write_commit  # a reader does not need it

        parents = strings("parents", parents)
        return await off_loop("commit-tree", write_commit, self._root, tree, parents, message)

    async def delete_refs(self, refs: Sequence[str]) -> IOResult[None, GitFailure]:
        if not refs:
            return IOSuccess(None)
        commands = nul_terminated(f"delete {ref}\0" for ref in strings("refs", refs))
        return (await self._run("update-ref", "-z", "--stdin", stdin=commands)).map(_nothing)

    async def diff_tree_paths(self, from_sha: str, to_sha: str) -> IOResult[tuple[str, ...], GitFailure]:
        changes = await self.diff_trees(from_sha, to_sha)
        return changes.map(lambda found: tuple(change.path for change in found))

    async def dirty_paths(self, paths: Sequence[str]) -> IOResult[tuple[str, ...], GitFailure]:
        return (await off_loop("status", _checkout.status_paths, self._root, path_strings(paths))).map(tuple)

    async def for_each_ref(self, prefix: str) -> IOResult[tuple[RefEntry, ...], GitFailure]:
        def entries(output: Output) -> tuple[RefEntry, ...]:
            rows = (line.split(" ") for line in output.line.split("\n") if line)
            return tuple(
                RefEntry(ref=ref, sha=sha, committed_at=int(at) if at else None) for ref, sha, at in rows
            )

        shape = "--format=%(refname) %(objectname) %(committerdate:unix)"
        return (await self._run("for-each-ref", shape, "--", prefix)).map(entries)

    async def hash_object_write(self, data: bytes) -> IOResult[str, GitFailure]:
        return (await self._run("hash-object", "-w", "--stdin", stdin=data)).map(lambda output: output.line)

    async def head_ref(self) -> IOResult[str | None, GitFailure]:
        if (layout := self._layout_under_lock()) and (branch := layout.loose_branch()):
            return IOSuccess(branch)
        return await off_loop("symbolic-ref", _refs.head_ref, self._root)

    async def is_ancestor(self, sha: str, ref: str) -> IOResult[bool, GitFailure]:
        asked = await self._run("merge-base", "--is-ancestor", "--end-of-options", sha, ref, accept=(0, 1))
        return asked.map(lambda output: output.code == 0)

    async def read_tree(self, sha: str) -> IOResult[None, GitFailure]:
        return (await self._stage("read-tree", "--end-of-options", sha)).map(_nothing)

    async def read_tree_into_worktree(self, from_sha: str, to_sha: str) -> IOResult[None, GitFailure]:
        return await off_loop("read-tree", _checkout.read_tree_into_worktree, self._root, from_sha, to_sha)

    async def rev_parse(self, ref: str) -> IOResult[str | None, GitFailure]:
        if (layout := self._layout_under_lock()) and (sha := layout.loose_tip(ref)):
            return IOSuccess(sha)
        return await off_loop("rev-parse", _objects.resolve_commit, self._root, ref)

    async def update_index_add(self, entries: Sequence[IndexEntry]) -> IOResult[None, GitFailure]:
        lines = [f"{entry.mode} {entry.sha}\t{entry.path}" for entry in entries]
        return (await self._stage("update-index", "--add", "-z", "--index-info", items=lines)).map(_nothing)

    async def update_index_remove(self, paths: Sequence[str]) -> IOResult[None, GitFailure]:
        options = ("--force-remove", "-z", "--stdin")
        return (await self._stage("update-index", *options, items=path_strings(paths))).map(_nothing)

    async def update_ref(
        self, ref: str, next: str, expected: str | None
    ) -> IOResult[Literal["updated", "raced"], GitFailure]:
        def swap(fx: GitFx) -> Literal["updated", "raced"]:
            return "updated" if _refs.swap_ref(fx, self._root, ref, next, expected) else "raced"

        return await off_loop("update-ref", swap)

    async def write_tree(self) -> IOResult[str, GitFailure]:
        return await self._stage("write-tree")

    async def write_tree_with(
        self, base: str | None, files: Mapping[str, bytes | Blob | None]
    ) -> IOResult[str, GitFailure]:
        return await off_loop("write-tree", _trees.write_tree_with, self._root, base, files)

    async def write_chain(
        self, base: str | None, commits: Sequence[NewCommit]
    ) -> IOResult[list[str], GitFailure]:
        from memhtml._core.git.formats.chains import write_chain  # a reader does not need it

        return await off_loop("commit-tree", write_chain, self._root, base, commits)

    async def diff_trees(self, from_sha: str | None, to_sha: str) -> IOResult[list[Change], GitFailure]:
        layout = self._layout_under_lock()
        if layout and (known := _objects.recent_builds(layout.common_dir).diff(from_sha, to_sha)):
            return IOSuccess(list(known))
        return await off_loop("diff-tree", _objects.diff_trees, self._root, from_sha, to_sha)

    async def other_checkout(self, ref: str) -> IOResult[Path | None, GitFailure]:
        layout = self._layout_under_lock()
        if layout and layout.bare and layout.loose_tip(ref) and not (self._root / "worktrees").exists():
            return IOSuccess(None)
        return await off_loop("worktree", _refs.other_checkout, self._root, ref)

    async def obstructions(
        self, worktree: Path, changes: Sequence[Change]
    ) -> IOResult[list[str], GitFailure]:
        return await off_loop("status", _checkout.obstructions, worktree, changes)

    async def move_checkout(
        self, worktree: Path, from_sha: str | None, to_sha: str, changes: Sequence[Change]
    ) -> IOResult[None, GitFailure]:
        return await off_loop("checkout-index", _checkout.move_checkout, worktree, from_sha, to_sha, changes)

    async def restore_checkout(
        self,
        worktree: Path,
        from_sha: str | None,
        to_sha: str,
        *,
        torn: bool,
        keep: Sequence[str] = (),
        to: str = "HEAD",
    ) -> IOResult[None, GitFailure]:
        return await off_loop(
            "checkout-index",
            _checkout.restore_checkout,
            worktree,
            from_sha,
            to_sha,
            torn=torn,
            keep=keep,
            to=to,
        )

    async def restore_files(
        self, worktree: Path, files: Mapping[str, Blob], *, stage: Sequence[str]
    ) -> IOResult[None, GitFailure]:
        return await off_loop("checkout-index", _checkout.restore_files, worktree, files, stage)

    async def mark(self, when: Literal["before", "after"], phase: Phase) -> IOResult[None, GitFailure]:
        return IOSuccess(None)


def _nothing(_: object) -> None:
    return None
