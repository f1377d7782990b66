"""The methods of `Store` that show what was changed or needs a look, and put it right."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Unpack

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.process import off_loop
from memhtml._core.head.filter import Filter, amended, conditions_of
from memhtml._core.os.arguments import (
    flag,
    instance_of,
    optional_string,
    string,
    strings,
    wrong_argument,
)
from memhtml._core.os.files import failing_as
from memhtml.effect import Do
from memhtml.effect.events import observed_methods
from memhtml.store._failures import (
    EditFailure,
    FilterFailure,
    ReadFailure,
    SettleFailure,
    StoreFailure,
)
from memhtml.store._methods.base import Base

if TYPE_CHECKING:
    from memhtml._citations.results import Checked
    from memhtml.store._changing.overlay import Item
    from memhtml.store._changing.plan import Plan
    from memhtml.store._edit_results import Updated
    from memhtml.store._reading.chores import TidyKind
    from memhtml.store._review.conflicts import Conflict, Settled
    from memhtml.store._review.history import HistoryEvent
    from memhtml.store._review.log import LoggedChange, LogOptions, LogPage
    from memhtml.store._review.revisions import Revision
    from memhtml.store._review.tidy import Tidying
    from memhtml.store._review.undo import UndoFailure, Undone


@observed_methods()
class Review(Base):
    async def history(self, path: str) -> IOResult[tuple[HistoryEvent, ...], ReadFailure]:
        """A record's history across moves and corrections, oldest event first, from any path or id that it has had."""
        from memhtml.store._review.history import history

        inside, progress = self._branch.inside, self._branch.progress
        with Do[ReadFailure]() as fx:
            return IOSuccess(
                await self._find(
                    fx, path, lambda view, path: history(fx, self.root, view, path, inside, progress)
                )
            )
        return IOFailure(fx.failure)

    async def revisions(self, path: str) -> IOResult[tuple[Revision, ...], ReadFailure]:
        """`history`, with the record as it was before and after each correction, edit and update."""
        from memhtml.store._review.revisions import revisions_of

        with Do[ReadFailure]() as fx:
            return IOSuccess(await revisions_of(fx, self._branch, await fx(self.history(path))))
        return IOFailure(fx.failure)

    async def log(self, **options: Unpack[LogOptions]) -> IOResult[LogPage, StoreFailure]:
        """One page of the commits that changed records, each before its ancestors. See `LogOptions`."""
        from memhtml.store._review.log import Log

        log = Log(options, self._described)
        with Do[StoreFailure]() as fx:
            return IOSuccess(await fx(off_loop("rev-list", log.page, self.root, await self._branch.tip(fx))))
        return IOFailure(fx.failure)

    async def logged_change(
        self, commit: str, *, whole: bool = False
    ) -> IOResult[LoggedChange | None, StoreFailure]:
        """The commit that `undo` would take this name for, as `log` shows it, or ``None`` if it changed no record.

        With ``whole``, none of its events is omitted.
        """
        from memhtml.store._review.log import Log
        from memhtml.store._review.undo import commit_named

        commit, log = string("commit", commit), Log({}, self._described, whole=flag("whole", whole))
        with Do[StoreFailure]() as fx:
            tip = await self._branch.tip(fx)
            named = await fx(off_loop("rev-list", commit_named, self.root, commit, tip))
            return IOSuccess(
                await fx(off_loop("rev-list", log.only, self.root, tip, named.sha)) if named else None
            )
        return IOFailure(fx.failure)

    async def activity(self, since: date) -> IOResult[Mapping[str, Counter[date]], StoreFailure]:
        """For each author, as `log` names them, the commits of each local day. Merges and upkeep are left out."""
        from memhtml.store._review.activity import commits_by_day

        instance_of("since", since, date)
        with Do[StoreFailure]() as fx:
            tip = await self._branch.tip(fx)
            return IOSuccess(await fx(off_loop("rev-list", commits_by_day, self.root, tip, since)))
        return IOFailure(fx.failure)

    async def undo(self, commit: str, *, reason: str = "") -> IOResult[Undone, UndoFailure]:
        """Reverse what one commit did to records, as a new commit. What it wrote is archived, and the rest goes back.

        If later changes depend on it, `UndoBlocked` names them and nothing is done.
        """
        from memhtml.store._review.undo import UndoFailure, undo

        commit, reason = string("commit", commit), string("reason", reason)
        with Do[UndoFailure]() as fx:
            return IOSuccess(await undo(fx, self._branch, commit, reason))
        return IOFailure(fx.failure)

    async def conflicts(
        self, where: Filter | None = None, *, workspace: str | None = None
    ) -> IOResult[tuple[Conflict, ...], FilterFailure]:
        """The pairs of live records that contradict each other, newest first. One of each pair meets the filter."""
        from memhtml.store._reading.sources import consult
        from memhtml.store._review.conflicts import conflicts_in

        with Do[FilterFailure]() as fx:
            conditions = conditions_of(fx, amended(where, Filter(workspace=workspace)))
            return IOSuccess(
                await consult(fx, self._branch, lambda sources: conflicts_in(sources, conditions))
            )
        return IOFailure(fx.failure)

    async def settle(
        self,
        keep: str,
        other: str,
        *,
        keep_both: bool = False,
        reason: str = "",
        if_unchanged: tuple[str, str] | None = None,
    ) -> IOResult[Settled, SettleFailure]:
        """End a conflict: ``keep`` supersedes ``other``, which is archived. ``keep_both`` only unlinks them.

        ``if_unchanged`` is as for `correct`, with a ``blob_sha`` for each of the two.
        """
        from memhtml._core.landing.commits import message
        from memhtml.store._review.conflicts import Settled, settle

        keep, other, both = string("keep", keep), string("other", other), flag("keep_both", keep_both)
        seen = (None, None) if if_unchanged is None else strings("if_unchanged", if_unchanged)
        if len(seen) != 2:
            raise wrong_argument("if_unchanged", "a pair of strings", if_unchanged)
        with Do[SettleFailure]() as fx:

            def planning(plan: Plan) -> tuple[Item, Item]:
                return settle(
                    fx, plan, plan.as_read(fx, keep, seen[0]), plan.as_read(fx, other, seen[1]), both
                )

            summary = f"keep {keep} {'and' if both else 'over'} {other}"
            text = message("settle", summary, reason=string("reason", reason))
            done = await self._branch.change(fx, planning, text, {"the reason": reason})
            kept, rival = (item.path for item in done.value)
            paths, archived = ((kept, rival), None) if both else ((kept,), rival)
            return IOSuccess(
                Settled(
                    kept=paths, archived_path=archived, commit_sha=done.commit_sha, warnings=done.warnings
                )
            )
        return IOFailure(await self._explained(fx.failure))

    async def tidy(
        self, where: Filter | None = None, *, kinds: Iterable[TidyKind] = (), limit: int = 20
    ) -> IOResult[Tidying, FilterFailure]:
        """What most needs a look among the active records that ``where`` means, best first. It changes nothing.

        Each item has its reason and the calls that would settle it. ``kinds`` lists only items of those kinds.
        """
        from memhtml.store._reading.sources import consult
        from memhtml.store._review.tidy import tidy

        with Do[FilterFailure]() as fx, failing_as(fx, "tidy"):
            consulting = partial(consult, fx, self._branch)
            return IOSuccess(await tidy(fx, consulting, self.check, {None: self.index}, where, kinds, limit))
        return IOFailure(fx.failure)

    async def keep(
        self, path: str, item: str | None = None
    ) -> IOResult[Updated, EditFailure | FilterFailure]:
        """Note in a record that an item of `tidy` was looked at, so that it stays off the list until something changes.

        ``item`` is from the item's calls. Without it, every item about the record that has such a call is kept.
        """
        from memhtml.store._review.tidy import keep, marks_about

        path, item = string("path", path), optional_string("item", item)
        with Do[EditFailure | FilterFailure]() as fx:
            if item is not None:
                return IOSuccess(await keep(fx, self._branch, path, [item]))
            record = await self._find(fx, path, lambda view, path: view.get(path))
            listed = await fx(self.tidy(limit=2**31))
            return IOSuccess(await keep(fx, self._branch, record.path, marks_about(record, listed.items)))
        return IOFailure(await self._explained(fx.failure))

    async def check(
        self, where: Filter | None = None, *, since: str | None = None, all: bool = False
    ) -> IOResult[Checked, FilterFailure]:
        """Compare citations with the working tree of the `project`. It makes no commit.

        It checks the active records that cite this project or are in its workspace, or those of the workspace that
        ``where`` names. It gives those that do not hold, or ``all``. ``since`` is a commit of the project, or a
        range ``A..B``, and limits the check to what changed there. One that this clone lacks is an `InvalidQuery`.
        """
        from memhtml.store._reading.checks import check
        from memhtml.store._reading.sources import consult

        since, everything = optional_string("since", since), flag("all", all)
        with Do[FilterFailure]() as fx:
            conditions = conditions_of(fx, amended(where))
            return IOSuccess(
                await consult(
                    fx, self._branch, lambda sources: check(fx, sources, conditions, since, everything)
                )
            )
        return IOFailure(fx.failure)
