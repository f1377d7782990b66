"""Move a whole clone to a history without the purged records, and then erase the old one.

The branch moves first, in one landing, and that decides. All that follows can be done again from the note.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

import attrs

from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import resolve_commit
from memhtml._core.git.rewriting.erasure import erase_unreachable, still_stored, unpacked_files
from memhtml._core.git.rewriting.new_history import (
    Ref,
    list_refs,
    move_refs,
    require_rewritable,
    write_history,
)
from memhtml._core.git.rewriting.push_guard import refuse_pushes_of
from memhtml._core.head.cache import no_commit
from memhtml._core.landing.checkout import checked_out_ref
from memhtml._core.landing.commits import Tip, at_tip, message
from memhtml._core.landing.phases import build_commit
from memhtml._core.landing.recovery.races import forget_replaced_commit
from memhtml._core.lineage.purges import unfinished
from memhtml._core.lineage.purges.marks import Mark
from memhtml._core.lineage.purges.survey import Survey
from memhtml._core.lineage.purges.unfinished import Unfinished, read_note, remove_note, write_note
from memhtml._core.lineage.trails import Stay
from memhtml._core.os.files import failing_as
from memhtml._core.os.threads import in_abandonable_thread, in_thread
from memhtml._purge.failures import AdoptFailure, PurgeIncomplete
from memhtml._purge.rewrite import Rewrite
from memhtml._purge.traces import noted_commits, remove_caches, remove_traces
from memhtml.effect import Raise
from memhtml.git import PlumbingFactory
from memhtml.session.revising import between_commits

T = TypeVar("T")

_MARK_SUBJECT = "remove a record from all of history"


class Decision(NamedTuple):
    """A rewrite that carries out these purges. A ``new`` one gets its mark."""

    rewrite: Rewrite
    marks: Collection[Mark]
    new: bool = False


Decide: TypeAlias = Callable[[str, set[str]], Decision]
"""Is given the branch's tip and every commit that the clone keeps. It blocks."""


@attrs.define
class Clone:
    """One clone during a purge or an adoption. ``rewrites`` are those that were carried out.

    ``named`` has a stay of each record that this very call was asked to purge.
    """

    fx: Raise[AdoptFailure]
    root: Path
    branch: str
    plumbing: PlumbingFactory | None
    wait: timedelta
    survey: Survey
    rewrites: list[Rewrite] = attrs.Factory(list)
    warnings: list[str] = attrs.Factory(list)
    named: set[Stay] = attrs.Factory(set)

    async def run(self, work: Callable[[], T]) -> T:
        """Do blocking work in a thread."""
        with failing_as(self.fx, "purge"):
            return await in_thread(work)

    async def read(self) -> tuple[list[Ref], set[str]]:
        """Survey all that the clone keeps. Gives its refs, and their commits with those that notes name."""

        def read() -> tuple[list[Ref], set[str]]:
            fx, root = self.fx, self.root
            refs, noted = list_refs(fx, root), {*noted_commits(root), *read_note(root).tips}
            tips = {ref.commit for ref in refs} | {sha for sha in noted if resolve_commit(fx, root, sha)}
            self.survey.read(tips)
            return refs, tips

        with failing_as(self.fx, "purge"):
            return await in_abandonable_thread(read)

    async def rewrite(self, decide: Decide) -> None:
        """Move every ref to the history that is decided on, and clean the clone's own files."""
        fx, root = self.fx, self.root
        await self.run(partial(require_rewritable, fx, root))
        await self.read()
        rewrite, new_ids = await self._alone(partial(self._move, decide))
        self.rewrites.append(rewrite)
        self.warnings += await remove_traces(fx, rewrite, new_ids, self.branch, self.wait)
        await self.run(lambda: write_note(root, read_note(root)._replace(tips=frozenset())))

    async def _alone(self, work: Callable[[Tip], Awaitable[T]]) -> T:
        """Work at the tip, while no writer and no session is in the middle of a commit."""
        fx, root, plumbing, wait = self.fx, self.root, self.plumbing, self.wait
        locked = partial(at_tip, fx, root, work, ref=self.branch, plumbing=plumbing, wait=wait)
        return await between_commits(fx, root, locked, plumbing=plumbing, wait=wait)

    async def _move(self, decide: Decide, tip: Tip) -> tuple[Rewrite, Mapping[str, str]]:
        fx, root = self.fx, self.root
        old = tip.sha or fx.fail(no_commit(tip.ref))
        refs, tips = await self.read()
        rewrite, marks, new = await self.run(partial(decide, old, tips))
        new_ids = await self.run(partial(write_history, fx, root, rewrite.revisions, rewrite.known))
        target = new_ids.get(old, old)
        for mark in marks if new else ():
            trailers = mark.trailers(await self.run(lambda: rewrite.blobs))
            target = await build_commit(
                fx, tip.git, [target], {}, message("purge", _MARK_SUBJECT, **trailers)
            )
        await self.run(partial(self.note, rewrite, marks, tips))
        if target != old:
            await tip.move_to(target)
        checked_out = await checked_out_ref(fx, root, tip.git)
        for ref in refs:
            if ref.name == checked_out != tip.ref and ref.sha in new_ids:
                await attrs.evolve(tip, ref=ref.name, sha=ref.sha).move_to(new_ids[ref.sha])
        others = [ref for ref in refs if ref.name not in (tip.ref, checked_out)]
        await self.run(lambda: move_refs(fx, root, others, new_ids, rewrite.names.scrubbed))
        return rewrite, new_ids

    def note(self, rewrite: Rewrite, marks: Collection[Mark], tips: Collection[str] = ()) -> None:
        """Note what is left to do, and what no push may bring back. It blocks."""
        earlier, ids = read_note(self.root), frozenset(mark.id for mark in marks)
        blobs = rewrite.blobs
        if earlier.among(marks):  # the same work, taken up again
            ids, blobs = earlier.purges, blobs | rewrite.leaving(earlier.blobs)
        write_note(self.root, Unfinished(ids, earlier.tips.union(tips), blobs))
        warning = refuse_pushes_of(self.fx, layout_of(self.fx, self.root), blobs)
        if warning and warning not in self.warnings:
            self.warnings.append(warning)

    async def erase(self, *, finished: bool = True) -> None:
        """Delete the old history and the caches, and check that they are gone. The note goes if ``finished``."""
        fx, root = self.fx, self.root

        def erase(unpacked: list[Path]) -> None:
            require_rewritable(fx, root)
            note = read_note(root)
            write_note(root, note._replace(tips=frozenset()))
            forget_replaced_commit(fx, root)
            erase_unreachable(fx, root, unpacked)
            # Only now, or a reader could build one again from the old history.
            remove_caches(root)
            if left := still_stored(fx, root, sorted(note.blobs)):
                reason = "history was rewritten, but git still keeps a version of the record"
                advice = (
                    f"Look for it with `git log --all --find-object={left[0]}`, in tags and in `git ls-files -s`. "
                    f"Then run `memhtml purge --yes`, or give up by deleting {unfinished.FILE}."
                )
                fx.fail(PurgeIncomplete(reason=reason, advice=advice))
            if finished:
                remove_note(root)

        unpacked = await self.run(partial(unpacked_files, fx, root))
        await self._alone(lambda _: self.run(partial(erase, unpacked)))
