"""`Branch`: read the tip of a store's branch, or plan a commit on it and land that.

The methods that change it import planning and landing, which would cost a command that only reads a sixth of its time.
"""

from __future__ import annotations

import contextvars
import importlib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NamedTuple, NoReturn, TypeAlias, TypeVar

import attrs

from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import NewCommit
from memhtml._core.git.process import is_bare, off_loop
from memhtml._core.head.cache import Progress, consult, consult_all, load_commit, load_new_commit, no_commit
from memhtml._core.head.confinement import Confinement
from memhtml._core.os.clock import instant, utc_now
from memhtml._core.os.kept import Kept
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise, split
from memhtml.failures import InvalidMemory
from memhtml.git import PlumbingFactory, make_plumbing
from memhtml.head import HeadCacheError, HeadView
from memhtml.store._failures import ChangeFailure, StoreFailure

if TYPE_CHECKING:
    from memhtml._core.format.secrets import Texts
    from memhtml._core.landing.commits import Tip, TipFailure
    from memhtml._core.landing.groups import Planned
    from memhtml._core.planning.config import WriteBarPolicy
    from memhtml._core.planning.screening import Screen
    from memhtml._core.planning.staging import Contradiction, Staged
    from memhtml.store._changing.plan import Plan

T = TypeVar("T")

_warming: set[Path] = set()
_MOST_FILES_TO_PREVIEW = 100
_MOST_FILES_TO_LOAD = 250


class Done(NamedTuple, Generic[T]):
    """What the planning function returned, and the commit that was made, unless the plan changed nothing."""

    value: T
    commit_sha: str | None
    contradictions: tuple[Contradiction, ...]
    warnings: tuple[str, ...] = ()


class _Step(NamedTuple):
    """A change of a group once it is planned, and the content hashes that it replaces."""

    planned: Planned
    new_hashes: dict[str, str]
    is_confined: bool = False
    """Whether its caller must not be told of repairs, which may name any record."""

    @property
    def is_large(self) -> bool:
        """Whether it ends its group, since a preview would cost more than the next changes save."""
        commit = self.planned.commit
        return commit is not None and len(commit.files) > _MOST_FILES_TO_PREVIEW


_Change: TypeAlias = "Callable[[HeadView, WriteBarPolicy], _Step]"


def _raise(error: BaseException, _: str | None) -> NoReturn:
    raise error


def _with_notices(planned: Planned, notices: tuple[str, ...]) -> Planned:
    """The change, with what the repairs before it had to leave among its warnings."""

    def answer(sha: str | None) -> Done[object]:
        done: Done[object] = planned.answer(sha)
        return done._replace(warnings=(*done.warnings, *notices))

    return planned._replace(answer=answer) if notices else planned


@attrs.define(eq=False, repr=False)
class Branch:
    """The branch ``ref``, or with ``None`` whichever is checked out. Its last view is reused until the tip moves."""

    root: Path
    ref: str | None
    plumbing: PlumbingFactory | None
    wait: timedelta
    progress: Progress | None
    allow_secrets: bool = False
    inside: Confinement | None = None
    new_plan: Callable[[Path, HeadView, datetime, WriteBarPolicy, Screen], Plan] | None = None
    project: Path | None = None
    rules: Callable[[Raise[InvalidMemory], Plan], None] | None = None
    """Refuses a finished plan that this caller may not land."""
    spares_pins: bool = False
    """Whether an undo or a purge, which makes no plan, is refused if it would change a pinned record."""
    _last: Kept[HeadView] = attrs.field(factory=Kept, init=False)

    async def tip(self, fx: Raise[StoreFailure]) -> str:
        rev = self.ref or "HEAD"
        return await fx(make_plumbing(self.root).rev_parse(rev)) or fx.fail(no_commit(rev))

    async def look(
        self, fx: Raise[StoreFailure], reader: Callable[[HeadView], T], sha: str | None = None
    ) -> T:
        """Run a reader of the tip, or of ``sha``, in a thread. It runs again if the cache proves damaged.

        The reader of a confined branch is given only the records ``inside``.
        """
        return await self._look_at_all(fx, lambda view: reader(self._confined(view)), sha)

    @staticmethod
    async def look_together(
        fx: Raise[StoreFailure],
        asked: Sequence[tuple[Branch, str | None]],
        reader: Callable[[Sequence[HeadView]], T],
    ) -> T:
        """`look` at several branches at once, each at its tip or at the commit beside it."""

        def keep_and_read(views: Sequence[HeadView]) -> T:
            pairs = zip(asked, views, strict=True)
            return reader([branch._confined(branch._last.keep(view)) for (branch, _), view in pairs])

        heads = [(branch.root, await branch._view(fx, sha)) for branch, sha in asked]
        return await consult_all(fx, heads, keep_and_read)

    def _confined(self, view: HeadView) -> HeadView:
        return self.inside.view(view) if self.inside else view

    async def _look_at_all(
        self, fx: Raise[StoreFailure], reader: Callable[[HeadView], T], sha: str | None
    ) -> T:
        def keep_and_read(view: HeadView) -> T:
            return reader(self._last.keep(view))

        return await consult(fx, self.root, await self._view(fx, sha), keep_and_read)

    async def _view(self, fx: Raise[StoreFailure], sha: str | None) -> HeadView:
        sha, view = sha or await self.tip(fx), self._last.value
        if view is None or view.sha != sha:
            view = await fx(load_commit(self.root, sha, self.progress))
        return self._last.keep(view)

    def screen(self) -> Screen:
        """A check for credentials, to be used for one change."""
        from memhtml._core.planning.screening import Screen

        return Screen(self.root, self.allow_secrets)

    def plan(self, view: HeadView, bar: WriteBarPolicy) -> Plan:
        from memhtml.store._changing.plan import Plan

        plan = (self.new_plan or Plan)(self.root, view, utc_now(), bar, self.screen())
        plan.cite_in(self.project)
        return plan

    def forget(self) -> None:
        """Drop the last view, whose cache has been replaced."""
        self._last.value = None

    async def warm(self, fx: Raise[StoreFailure]) -> None:
        """Load the tip once before the lock is taken. A first load can be slow, and would delay other writers."""
        importlib.import_module("memhtml.store._changing.plan")  # so would the import of the planning
        # One task loads for all, since each load costs a thread and descriptors, and any number may call at once.
        if self._last.value is None and self.root not in _warming:
            _warming.add(self.root)
            try:
                await self.look(fx, id)
            finally:
                _warming.discard(self.root)

    def load_own(self, commit: NewCommit, sha: str) -> None:
        """Load a commit that this process has just made, unless it is large. It blocks, and cannot fail.

        It still has the files and the diff, which in a large store the next writer would ask git for. A bare store's
        first record is left to whoever comes next, since a product makes many stores that nobody opens again soon.
        """
        is_first = (view := self._last.value) and not view.size and is_bare(self.root)
        if len(commit.files) <= _MOST_FILES_TO_LOAD and not is_first:
            split(load_new_commit(self.root, sha)).map(self._last.keep)

    async def at_tip(self, fx: Raise[TipFailure], work: Callable[[Tip], Awaitable[T]]) -> T:
        from memhtml._core.landing.commits import at_tip

        return await at_tip(fx, self.root, work, ref=self.ref, plumbing=self.plumbing, wait=self.wait)

    async def change(
        self, fx: Raise[ChangeFailure], planning: Callable[[Plan], T], text: str, said: Texts | None = None
    ) -> Done[T]:
        """Plan at the tip, under the checkout lock, and land the plan as one commit with the message ``text``.

        ``said`` is the caller's own text in that message, which is checked for credentials as the plan is. Changes
        that wait at the same time land in their order, as a group.
        """
        from memhtml._core.landing.groups import land_in_a_group

        done: Done[T] = await land_in_a_group(fx, self, self._change(fx, planning, text, said))
        return done

    async def commit(
        self,
        fx: Raise[ChangeFailure],
        tip: Tip,
        planning: Callable[[Plan], T],
        text: str,
        said: Texts | None = None,
    ) -> Done[T]:
        """`change`, for a caller that holds the lock."""
        [(commit, answer)] = await self.plan_in_turn(fx, tip, [self._change(fx, planning, text, said)])
        done: Done[T] = answer(await tip.commit(*commit) if commit else None)
        return done

    def _change(
        self, fx: Raise[ChangeFailure], planning: Callable[[Plan], T], text: str, said: Texts | None
    ) -> _Change:
        """A change that any task can plan. It keeps its caller's clock and client, and its caller gets its failure."""
        from memhtml._core.landing.groups import Planned

        context = contextvars.copy_context()

        def screened(plan: Plan) -> tuple[T, Screen]:
            plan.screen.check(fx, said or {})
            return planning(plan), plan.screen

        def plan_over(view: HeadView, bar: WriteBarPolicy) -> _Step:
            try:
                (value, screen), staged, new_hashes = context.run(self.stage, fx, view, bar, screened)
            except HeadCacheError:
                raise
            except BaseException as error:  # a failure must leave its own block, in its own task
                return _Step(Planned(None, partial(_raise, error)), {})
            done = partial(Done, value, contradictions=staged.contradictions, warnings=screen.warnings)
            commit = NewCommit(staged.files, text) if staged.files else None
            return _Step(Planned(commit, done), new_hashes, is_confined=self.inside is not None)

        return plan_over

    async def plan_in_turn(
        self, fx: Raise[ChangeFailure], tip: Tip, changes: Sequence[_Change]
    ) -> Sequence[Planned]:
        """Plan the first change over the tip, and the next ones over a preview of those before."""
        from memhtml._core.planning.config import read_write_bar

        def plan_the_first(view: HeadView) -> tuple[WriteBarPolicy, list[_Step]]:
            bar = fx.bind(read_write_bar(self.root))
            return bar, [changes[0](view, bar)]

        sha = tip.sha or fx.fail(no_commit(tip.ref))
        bar, steps = await self._look_at_all(fx, plan_the_first, sha)
        if len(changes) > 1 and not steps[0].is_large:
            from memhtml._core.head.preview import previewing

            view = await fx(load_commit(self.root, sha, self.progress))  # a preview needs a view of its own
            layout = await fx(off_loop("rev-parse", layout_of, self.root))

            def plan_the_rest() -> None:
                # A change that cannot be planned on a preview, as one that reads history, leads the next group.
                with suppress(HeadCacheError), previewing(view, partial(layout.object_id, b"blob")) as show:
                    while len(steps) < len(changes) and not steps[-1].is_large:
                        if commit := steps[-1].planned.commit:
                            show(commit.files)
                        steps.append(changes[len(steps)](view, bar))

            await in_thread(plan_the_rest)
        for step in steps:
            await self._carry_counts(step.new_hashes)
        return [_with_notices(step.planned, () if step.is_confined else tip.notices) for step in steps]

    async def prepare(
        self, fx: Raise[ChangeFailure], tip: Tip, planning: Callable[[Plan], T]
    ) -> tuple[T, Staged]:
        """Plan over the tip, then validate and stage the plan's ops as a session's would be."""
        from memhtml._core.planning.config import load_write_bar

        if tip.sha is None:
            fx.fail(no_commit(tip.ref))
        bar = await fx(load_write_bar(self.root))
        value, staged, new_hashes = await self._look_at_all(
            fx, lambda view: self.stage(fx, view, bar, planning), tip.sha
        )
        await self._carry_counts(new_hashes)
        return value, staged

    async def _carry_counts(self, new_hashes: dict[str, str]) -> None:
        """Called before the commit, so that a crash cannot come between the two. An unused copy does no harm."""
        if new_hashes:
            from memhtml._core.counters.usage import (
                carry_counts,
            )  # few changes need the counters, which are slow to import

            await carry_counts(self.root, new_hashes)

    def stage(
        self, fx: Raise[InvalidMemory], view: HeadView, bar: WriteBarPolicy, planning: Callable[[Plan], T]
    ) -> tuple[T, Staged, dict[str, str]]:
        """The part of `prepare` that blocks. It also gives the content hashes that the plan changes."""
        from memhtml._core.planning.staging import stage
        from memhtml._core.planning.validation import Judgement

        plan = self.plan(view, bar)
        value = planning(plan)
        if self.rules:
            self.rules(fx, plan)
        ops = plan.ops()
        rendered = (item.record for item in plan.items.values() if item.new)
        # The curate scope lets edges in reserved folders be repointed. `Plan` keeps new records out of those.
        judgement = Judgement(
            view, ops, scope="curate", write_bar=bar, batch_cap=len(ops), known=rendered, fragments=True
        )
        staged = stage(view, ops, judgement, instant(plan.now), within_batch=True)
        if staged.findings:
            fx.fail(InvalidMemory(reasons=tuple(map(str, staged.violations))))
        return value, staged, plan.new_hashes()
