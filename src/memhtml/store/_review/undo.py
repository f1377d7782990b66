"""Take one change back, as a new commit."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Literal, TypeAlias, final

import attrs

from memhtml._core.counters.usage import carry_counts
from memhtml._core.git.history.log import Commit, commits_touching, entries_named
from memhtml._core.git.history.queries import merge_bases
from memhtml._core.git.objects import diff_trees, resolve_commit
from memhtml._core.git.process import off_loop
from memhtml._core.head.cache import no_commit
from memhtml._core.landing.commits import Tip, message
from memhtml._core.lineage.projects import register_at, register_before
from memhtml._core.os.clock import utc_now
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.failures import GitFailure, TaggedFailure
from memhtml.failures.advice import Advice, operation
from memhtml.head import HeadView
from memhtml.store._branch import Branch
from memhtml.store._changing.rings import ring_in_files
from memhtml.store._failures import ChangeFailure
from memhtml.store._review.reversal import Reversal
from memhtml.store._review.undos import in_effect, undone_by, undos_after


@final
@attrs.frozen(kw_only=True)
class NotUndoable(TaggedFailure):
    """``commit`` names no change to records on this branch: it is unknown, undone, a merge, or about other files."""

    tag: ClassVar[Literal["undo.not-undoable"]] = "undo.not-undoable"
    code: ClassVar[str] = "ERR_NOT_UNDOABLE"
    commit: str
    reason: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (Advice("Find the change with ", operation("log"), ", and give its commit."),)

    def __str__(self) -> str:
        return f"{self.commit[:64]!r} cannot be undone: {self.reason}"


@final
@attrs.frozen(kw_only=True)
class UndoBlocked(TaggedFailure):
    """Later changes at ``paths`` depend on the commit. ``later`` has their subjects by commit, newest first."""

    tag: ClassVar[Literal["undo.blocked"]] = "undo.blocked"
    code: ClassVar[str] = "ERR_UNDO_BLOCKED"
    commit_sha: str
    later: Mapping[str, str] = attrs.field(hash=False)
    paths: tuple[str, ...]

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("Undo those first, newest first, or change the records directly. Nothing was changed.",)

    def __str__(self) -> str:
        named = [f"{sha[:10]} {subject}" for sha, subject in self.later.items()] or list(self.paths)
        more = f"; and {len(named) - 10} more" if len(named) > 10 else ""
        return f"later changes depend on {self.commit_sha[:10]}: {'; '.join(named[:10])}{more}"


UndoFailure: TypeAlias = NotUndoable | UndoBlocked | ChangeFailure
"""How `Store.undo` can fail."""


@final
@attrs.frozen(kw_only=True)
class Undone:
    """The commit ``commit_sha`` reversed the commit ``undone_sha``, by changing the files at ``paths``."""

    undone_sha: str
    subject: str
    paths: tuple[str, ...]
    commit_sha: str
    warnings: tuple[str, ...] = ()


async def undo(fx: Raise[UndoFailure], branch: Branch, name: str, reason: str) -> Undone:
    root = branch.root
    warnings = await in_thread(branch.screen().check, fx, {"the reason": reason})
    commit = await fx(off_loop("rev-list", commit_named, root, name, await branch.tip(fx)))
    if not commit:
        fx.fail(NotUndoable(commit=name, reason="the branch has no such commit"))
    if len(commit.parents) > 1:
        fx.fail(NotUndoable(commit=name, reason="it is a merge, which only joins changes that others made"))
    subject = commit.message.partition("\n")[0]
    changes = await fx(off_loop("diff-tree", diff_trees, root, next(iter(commit.parents), None), commit.sha))

    def reverse(view: HeadView) -> Reversal:
        reversal = Reversal(fx, root, view, commit, changes, utc_now())
        if paths := tuple(sorted(reversal.obstacles)):
            tip = view.sha or ""
            if undoing := undone_by(undos_after(fx, root, [commit.sha], tip)).get(commit.sha):
                fx.fail(NotUndoable(commit=name, reason=f"it was undone already, by {undoing[:10]}"))
            found = in_effect(commits_touching(fx, root, commit.sha, tip, paths))
            later = {other.sha: other.message.partition("\n")[0] for other in found}
            fx.fail(UndoBlocked(commit_sha=commit.sha, later=later, paths=paths))
        if branch.spares_pins and reversal.changes_a_pin():
            fx.fail(
                NotUndoable(commit=name, reason="only a person can change a record that the team has pinned")
            )
        if ring := ring_in_files(view, reversal.as_html()):
            fx.fail(NotUndoable(commit=name, reason=ring))
        return reversal

    async def work(tip: Tip) -> Undone:
        reversal = await branch.look(fx, reverse, tip.sha or fx.fail(no_commit(tip.ref)))
        files = reversal.files
        if subject.startswith("memhtml(rename):"):
            files |= register_before(changes, await fx(off_loop("ls-tree", register_at, root, tip.sha or "")))
        if not files:
            fx.fail(NotUndoable(commit=name, reason="no record differs from what it was before that commit"))
        summary = f"{commit.sha[:10]} {re.sub(r'^memhtml[(](.*?)[)]:', lambda verb: verb[1], subject)}"
        if new_hashes := reversal.new_hashes():
            await carry_counts(root, new_hashes)
        sha = await tip.commit(files, message("undo", summary, undoes=commit.sha, reason=reason))
        return Undone(
            undone_sha=commit.sha,
            subject=subject,
            paths=tuple(sorted(files)),
            commit_sha=sha,
            warnings=warnings,
        )

    await branch.warm(fx)
    return await branch.at_tip(fx, work)


def commit_named(fx: Raise[GitFailure], root: Path, name: str, tip: str) -> Commit | None:
    """The commit of the branch that has this id, or a name such as ``HEAD~2``."""
    name = name.strip()
    sha = resolve_commit(fx, root, name) if re.fullmatch(r"\w[\w/.~^-]{0,200}", name) else None
    if sha and merge_bases(fx, root, sha, tip) == [sha]:
        return entries_named(fx, root, [sha])[sha].commit
    return None
