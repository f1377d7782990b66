"""Commits by the TypeScript session API's own recipe, through its 15 methods of `Plumbing` and no others."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, cast, final

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.objects import Blob, Change, NewCommit
from memhtml._core.git.plumbing import (
    IndexEntry,
    Phase,
    Plumbing,
    PlumbingFactory,
    ReferencePlumbing,
    make_plumbing,
)
from memhtml.effect import Do
from memhtml.failures import GitFailure

REFERENCE_METHODS = tuple(name for name in vars(ReferencePlumbing) if not name.startswith("_"))

# git knows the empty tree without storing it. The key is the length of an id: SHA-1, then SHA-256.
_EMPTY_TREE = {
    40: "4b825dc642cb6eb9a060e54bf8d69288fbee4904",
    64: "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321",
}


def literal(factory: Callable[[Path | None], ReferencePlumbing]) -> PlumbingFactory:
    """Return a factory for ``plumbing=`` whose commits take the same git steps as those of the TypeScript API.

    It is meant for ported tests, and is slower and less safe than the default. The objects that ``factory`` returns
    need only the 15 methods of `ReferencePlumbing`. ``factory`` is called with a temporary index file to build each
    tree, and with ``None`` for the other steps.
    """
    if not callable(factory):
        raise TypeError(f"factory must be a function of an index file, not {factory!r}")
    return lambda index_file: cast("Plumbing", Recipe(factory, index_file))


def is_literal(git: object) -> bool:
    """Whether this plumbing follows the recipe. A wrapper passes the attribute on."""
    return getattr(git, "literal", False) is True


@final
class Recipe:
    """The tuned methods of `Plumbing`, each written with the reference's. Those are forwarded as they are."""

    literal = True

    def __init__(self, factory: Callable[[Path | None], ReferencePlumbing], index_file: Path | None) -> None:
        self._factory, self._index_file = factory, index_file
        self._git = factory(index_file)
        self._adopting = False
        self._moved: tuple[str | None, str] | None = None

    def __getattr__(self, name: str) -> Any:
        if name not in REFERENCE_METHODS:
            raise AttributeError(name)
        return getattr(self._git, name)

    def through(self, wrap: Callable[[ReferencePlumbing], ReferencePlumbing]) -> "Recipe":
        """The same recipe, with each object that its factory gives passed through ``wrap``."""
        return Recipe(
            lambda index_file: wrap(
                self._git if index_file == self._index_file else self._factory(index_file)
            ),
            self._index_file,
        )

    async def write_tree_with(
        self, base: str | None, files: Mapping[str, bytes | Blob | None]
    ) -> IOResult[str, GitFailure]:
        import tempfile  # slow to import, and every command imports this module

        try:
            scratch = tempfile.TemporaryDirectory(prefix="memhtml-index-", ignore_cleanup_errors=True)
        except OSError as error:
            return IOFailure(GitFailure(command="read-tree", reason=f"no temporary index: {error.strerror}"))
        with scratch as folder, Do[GitFailure]() as fx:
            git, entries = self._factory(Path(folder) / "index"), []
            if base:
                await fx(git.read_tree(base))
            for path, content in files.items():
                if isinstance(content, bytes):
                    entries.append(IndexEntry(path=path, sha=await fx(git.hash_object_write(content))))
                elif content:
                    entries.append(IndexEntry(path=path, sha=content.sha, mode=content.mode))
            if removed := [path for path, content in files.items() if content is None]:
                await fx(git.update_index_remove(removed))
            if entries:
                await fx(git.update_index_add(entries))
            return IOSuccess(await fx(git.write_tree()))
        return IOFailure(fx.failure)

    async def write_chain(
        self, base: str | None, commits: Sequence[NewCommit]
    ) -> IOResult[list[str], GitFailure]:
        shas: list[str] = []
        with Do[GitFailure]() as fx:
            for files, message in commits:
                tree = await fx(self.write_tree_with(base, files))
                shas.append(base := await fx(self._git.commit_tree(tree, [base] if base else [], message)))
            return IOSuccess(shas)
        return IOFailure(fx.failure)

    async def diff_trees(self, from_sha: str | None, to_sha: str) -> IOResult[list[Change], GitFailure]:
        """The changes have only their paths, which is all that the other steps of this recipe read."""
        paths = await self._git.diff_tree_paths(from_sha or _EMPTY_TREE[len(to_sha)], to_sha)
        return paths.map(lambda found: [Change(path, None, None) for path in found])

    async def other_checkout(self, ref: str) -> IOResult[Path | None, GitFailure]:
        return IOSuccess(None)

    async def obstructions(
        self, worktree: Path, changes: Sequence[Change]
    ) -> IOResult[list[str], GitFailure]:
        with Do[GitFailure]() as fx:
            dirty = await fx(self._git.dirty_paths([change.path for change in changes])) if changes else ()
            self._adopting = bool(dirty)  # a move follows only if the commit takes these files as they are
            return IOSuccess(list(dirty))
        return IOFailure(fx.failure)

    async def move_checkout(
        self, worktree: Path, from_sha: str | None, to_sha: str, changes: Sequence[Change]
    ) -> IOResult[None, GitFailure]:
        with Do[GitFailure]() as fx:
            if from_sha and not self._adopting:
                await fx(self._git.read_tree_into_worktree(from_sha, to_sha))
                self._moved = (from_sha, to_sha)
            else:
                # No session makes a store's first commit or adopts untracked files, so the recipe has no step for it.
                real = make_plumbing(worktree)
                whole = await fx(real.diff_trees(from_sha, to_sha))
                await fx(real.move_checkout(worktree, from_sha, to_sha, whole))
            return IOSuccess(None)
        return IOFailure(fx.failure)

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
        """Undo this object's own move by the reverse merge. What that cannot mend, as after a kill, gets our repair."""
        with Do[GitFailure]() as fx:
            moved, self._moved = self._moved == (from_sha, to_sha), None
            if from_sha and moved and not torn and not await fx(self._git.is_ancestor(to_sha, "HEAD")):
                await fx(self._git.read_tree_into_worktree(to_sha, from_sha))
            return await make_plumbing(worktree).restore_checkout(
                worktree, from_sha, to_sha, torn=torn, keep=keep, to=to
            )
        return IOFailure(fx.failure)

    async def restore_files(
        self, worktree: Path, files: Mapping[str, Blob], *, stage: Sequence[str]
    ) -> IOResult[None, GitFailure]:
        return await make_plumbing(worktree).restore_files(worktree, files, stage=stage)

    async def mark(self, when: Literal["before", "after"], phase: Phase) -> IOResult[None, GitFailure]:
        return await show_phase(self._git, when, phase)


async def show_phase(
    git: ReferencePlumbing, when: Literal["before", "after"], phase: Phase
) -> IOResult[None, GitFailure]:
    """Call `Plumbing.mark` if this object has it, as an injector's does."""
    return await cast("Plumbing", git).mark(when, phase) if hasattr(git, "mark") else IOSuccess(None)
