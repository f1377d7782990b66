"""The seam between a commit and git."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol, TypeAlias, final

import attrs
from returns.io import IOResult

from memhtml.failures import GitFailure
from memhtml.git._objects import FILE_MODE, Blob, Change

Phase: TypeAlias = Literal["built", "pending", "checkout", "swap", "cleared"]
"""A stage of a commit, whose name stays the same from release to release."""


@final
@attrs.frozen(kw_only=True)
class RefEntry:
    """A ref, its object, and that commit's committer time in epoch seconds (``None`` for no commit)."""

    ref: str
    sha: str
    committed_at: int | None


@final
@attrs.frozen(kw_only=True)
class IndexEntry:
    """A stored blob to stage at a path."""

    path: str
    sha: str
    mode: str = FILE_MODE


class Plumbing(Protocol):
    """Every git step of a commit. Wrap one with `memhtml.testing`; do not implement it.

    The methods down to `write_tree` are stable. Those after it serve the tuned path and may change.
    """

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

    async def write_tree_with(
        self, base: str | None, files: Mapping[str, bytes | Blob | None]
    ) -> IOResult[str, GitFailure]:
        """Store the tree of ``base`` with these paths set or removed, synced to disk, and give its id."""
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
        self, worktree: Path, from_sha: str | None, to_sha: str, *, torn: bool, keep: Sequence[str] = ()
    ) -> IOResult[None, GitFailure]:
        """Make the paths of an unfinished move match HEAD, keeping users' edits."""
        ...

    async def mark(self, when: Literal["before", "after"], phase: Phase) -> IOResult[None, GitFailure]:
        """Runs no git. It shows a wrapper where a phase of the commit begins and ends."""
        ...


PlumbingFactory: TypeAlias = Callable[[Path | None], Plumbing]
"""Gives the plumbing for an index file, or for ``None`` when the calls stage nothing."""
