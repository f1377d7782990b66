"""`StoreGroup`: several stores that are read as one."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Unpack, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.objects import is_full_id
from memhtml._core.head.filter import Filter, amended, conditions_of, live_at
from memhtml._core.head.tasks import blockers_of
from memhtml._core.os.arguments import (
    flag,
    instance_of,
    one_of,
    optional_string,
    string,
    strings,
    wrong_argument,
)
from memhtml._core.os.clock import instant
from memhtml._core.os.files import failing_as
from memhtml._values import cached_property
from memhtml.effect import Do, Raise, split
from memhtml.effect.events import observed_methods
from memhtml.failures import PathNotFound
from memhtml.record import Record
from memhtml.store._failures import (
    EditFailure,
    ExportFilesFailure,
    FilterFailure,
    NoConflict,
    ReadFailure,
    SettleFailure,
    StoreFailure,
)
from memhtml.store._group.members import Members
from memhtml.store._group.naming import Location, holders_in, split_name
from memhtml.store._methods.reading import DEFAULT_BRIEF_BUDGET, checked_budget
from memhtml.store._reading.sources import Sources
from memhtml.store._store import Store

if TYPE_CHECKING:
    from memhtml._citations.results import Checked
    from memhtml.search import SearchAnswer, SearchFailure, SearchIndex
    from memhtml.store._edit_results import Updated
    from memhtml.store._note_results import FilesExported
    from memhtml.store._reading.brief import Brief
    from memhtml.store._reading.chores import TidyKind
    from memhtml.store._reading.listing import ListOptions, Page
    from memhtml.store._reading.overview import Surroundings
    from memhtml.store._results import Similar
    from memhtml.store._review.conflicts import Conflict, Settled
    from memhtml.store._review.log import LogOptions, LogPage
    from memhtml.store._review.tidy import Tidying


@final
@observed_methods("group.")
class StoreGroup:
    """Reads the named ``stores`` as one. Making one does no I/O, and the methods mean what those of `Store` do.

    Each record in a result has its ``store``, and a `Record.name` that leads back to it. A fact that several stores
    have is given once: from the last of them, unless an earlier copy is pinned or a preference. To change a record,
    `locate` it.

    ``shared`` maps each store that other people write to the one workspace that is read of it. Its records have their
    ``person``, and the brief quotes them. Through `stores` it takes nothing private, no preference and no other
    workspace, and for an ``agent`` no change to a pin. Nor may an agent change anything in a shared store
    that is ``reviewed``. Raises ``TypeError`` unless each name is a word in lower case.
    """

    def __init__(
        self,
        stores: Mapping[str, Store],
        *,
        shared: Mapping[str, str] | None = None,
        agent: bool = False,
        reviewed: Iterable[str] = (),
    ) -> None:
        given, self._shared, reviewed = dict(stores), dict(shared or {}), strings("reviewed", reviewed)
        if not given or not all(
            re.fullmatch("(?!id$)[a-z][a-z0-9-]*", string("a name", name)) for name in given
        ):
            raise wrong_argument("stores", "one or more stores by names in lower case, other than id", stores)
        if not self._shared.keys() <= given.keys():
            raise wrong_argument("shared", "about the stores of the group", shared)
        for store in given.values():
            instance_of("each store", store, Store)
        if any(type(store) is not Store for store in given.values()):
            raise wrong_argument("stores", "made with Store(root), and not by Stores", stores)
        members = Members(given, self._shared, agent=flag("agent", agent), reviewed=reviewed)
        self._stores, self._visible, self._consult = members.guarded, members.visible, members.consult

    def __repr__(self) -> str:
        return f"StoreGroup({self._stores!r})"

    @property
    def stores(self) -> Mapping[str, Store]:
        """The stores by their names, in order."""
        return MappingProxyType(self._stores)

    @property
    def shared(self) -> Mapping[str, str]:
        """The workspace of each shared store, by its name."""
        return MappingProxyType(self._shared)

    async def locate(self, name: str) -> IOResult[Location, ReadFailure]:
        """The store that a path, an ``id:ID`` or either after ``STORE:`` means.

        A name that no store has now means the one that had it before, or else the first. If it could mean several
        records, it fails with a `PathNotFound` whose ``shared_by`` has their names.
        """
        store, path = split_name(self._stores, string("name", name))
        with Do[ReadFailure]() as fx:
            found = (
                [(store, path)]
                if store
                else await self._consult(fx, lambda sources: holders_in(sources, path))
            )
            for former, visible in self._visible.items() if not found else ():
                found += [(former, path)] if split(await visible.history(path)).value_or(None) else []
            if len({holder for holder, _ in found}) > 1:
                fx.fail(PathNotFound(path=name, shared_by=tuple(f"{holder}:{at}" for holder, at in found)))
            store = found[0][0] if found else next(iter(self._stores))
            return IOSuccess(Location(name=store, store=self._stores[store], path=path))
        return IOFailure(fx.failure)

    async def names(self, store: str, paths: Iterable[str]) -> IOResult[tuple[str, ...], StoreFailure]:
        """The name in this group for each of these paths of one store, such as those in the result of a change."""
        place, asked = [*self._stores].index(one_of("store", store, [*self._stores])), strings("paths", paths)
        with Do[StoreFailure]() as fx:
            return IOSuccess(
                await self._consult(fx, lambda sources: tuple(sources.names(sources.members[place], asked)))
            )
        return IOFailure(fx.failure)

    async def read(self, path: str) -> IOResult[Record, ReadFailure]:
        """The record that ``path`` names. It counts as a use, in that record's store."""
        with Do[ReadFailure]() as fx:
            where = await fx(self.locate(string("path", path)))
            record = await fx(self._visible[where.name].read(where.path))
            return IOSuccess(await self._consult(fx, partial(_described, where.name, record)))
        return IOFailure(fx.failure)

    async def surroundings(
        self, path: str, *, since: str | None = None
    ) -> IOResult[Surroundings, ReadFailure]:
        """The record among its neighbours, which are all in its store. It counts nothing."""
        with Do[ReadFailure]() as fx:
            where = await fx(self.locate(string("path", path)))
            around = await fx(self._visible[where.name].surroundings(where.path, since=since))
            record = await self._consult(fx, partial(_described, where.name, around.record))
            return IOSuccess(attrs.evolve(around, record=record))
        return IOFailure(fx.failure)

    async def list(
        self, where: Filter | None = None, **options: Unpack[ListOptions]
    ) -> IOResult[Page, FilterFailure]:
        """One page of the records that ``where`` means. Those with the same path are in the order of their stores."""
        from memhtml.store._group.paging import Paging

        with Do[FilterFailure]() as fx:
            return IOSuccess(await self._consult(fx, Paging(fx, [*self._stores], where, options).page))
        return IOFailure(fx.failure)

    async def search(
        self, query: str, where: Filter | None = None, *, limit: int = 10, rerank: bool = True
    ) -> IOResult[SearchAnswer, SearchFailure]:
        """The records that best match ``query``, ranked as if one store had them all.

        If any store has vectors or a reranker on, all are ranked with them. A hit's ``contradicted_by`` has names.
        """
        from memhtml.store._group.hits import completed

        with Do["SearchFailure"]() as fx:
            progress = next(iter(self._stores.values())).progress
            found = await fx(self.index.search(query, where, limit=limit, rerank=rerank, progress=progress))
            now = live_at(conditions_of(fx, amended(where)))
            return IOSuccess(
                await self._consult(fx, lambda sources: completed(sources, found, now), found.head_shas)
            )
        return IOFailure(fx.failure)

    async def similar(self, path: str) -> IOResult[tuple[Similar, ...], ReadFailure | SearchFailure]:
        """Up to three records, of any store, that are close to this one and in its workspace."""
        from memhtml.store._reading.similar import close_to, first_of, replacements_in

        with Do["ReadFailure | SearchFailure"]() as fx:
            record = await self._record(fx, path)
            replaced = await self._consult(fx, partial(replacements_in, fx, record))
            return IOSuccess(first_of(replaced, await close_to(fx, self.search, record)))
        return IOFailure(fx.failure)

    async def rivals(self, path: str) -> IOResult[tuple[Record, ...], ReadFailure]:
        """The live records of the other stores that this one surely contradicts."""
        from memhtml.store._reading.crossings import rivals_of

        with Do[ReadFailure]() as fx:
            record = await self._record(fx, path)
            return IOSuccess(
                await self._consult(fx, lambda sources: tuple(rivals_of(sources, record, instant())))
            )
        return IOFailure(fx.failure)

    async def copies(self, path: str) -> IOResult[tuple[Record, ...], ReadFailure]:
        """The records of the other stores that are the same fact as this one, and are active or archived as it is."""
        from memhtml.store._reading.crossings import copies_of

        with Do[ReadFailure]() as fx:
            record = await self._record(fx, path)
            return IOSuccess(await self._consult(fx, lambda sources: tuple(copies_of(sources, record))))
        return IOFailure(fx.failure)

    async def brief(
        self,
        where: Filter | None = None,
        *,
        workspace: str | None = None,
        budget: int = DEFAULT_BRIEF_BUDGET,
        local_times: bool = False,
        since: Mapping[str, str] | None = None,
    ) -> IOResult[Brief, FilterFailure]:
        """One brief of all the stores. Give the last one's ``head_shas`` as ``since``, to mark what is new."""
        from memhtml.store._reading.brief import write_brief

        where, budget = amended(where, Filter(workspace=workspace)), checked_budget(budget)
        if not all(is_full_id(string("since", sha)) for sha in dict(since or {}).values()):
            raise wrong_argument("since", "the head_shas of a brief", since)
        with Do[FilterFailure]() as fx:
            asked = where.workspace, conditions_of(fx, where), budget, local_times, since
            return IOSuccess(await self._consult(fx, lambda sources: write_brief(sources, *asked)))
        return IOFailure(fx.failure)

    async def conflicts(self, where: Filter | None = None) -> IOResult[tuple[Conflict, ...], FilterFailure]:
        """The conflicts in each store, and those between two. Nothing is written to find them."""
        from memhtml.store._review.conflicts import conflicts_in

        with Do[FilterFailure]() as fx:
            conditions = conditions_of(fx, amended(where))
            return IOSuccess(await self._consult(fx, lambda sources: conflicts_in(sources, conditions)))
        return IOFailure(fx.failure)

    async def settle(
        self,
        keep: str,
        other: str,
        *,
        keep_both: bool = False,
        reason: str = "",
        if_unchanged: tuple[str, str] | None = None,
    ) -> IOResult[Settled, SettleFailure | FilterFailure]:
        """End a conflict. Between two stores it makes a commit in one, which does not name the other's record.

        ``other`` is archived or, with ``keep_both``, the record that is not shared notes that both hold.
        """
        from memhtml.store._group.settling import settle_across

        both, reason = flag("keep_both", keep_both), string("reason", reason)
        with Do[SettleFailure | FilterFailure]() as fx:
            kept, rival = records = await self._record(fx, keep), await self._record(fx, other)
            store = str(rival.store)
            if kept.store == store:
                settling = self._stores[store].settle(
                    kept.path, rival.path, keep_both=both, reason=reason, if_unchanged=if_unchanged
                )
                done = await fx(settling)
                done = attrs.evolve(done, kept=await fx(self.names(store, done.kept)))
            elif rival.name in [found.name for found in await fx(self.rivals(kept.name))]:
                done = await settle_across(
                    fx, self._stores, self._shared, records, keep_both=both, reason=reason, seen=if_unchanged
                )
            else:
                fx.fail(NoConflict(path=kept.name, other=rival.name))
            if done.archived_path:
                done = attrs.evolve(
                    done, archived_path=(await fx(self.names(store, [done.archived_path])))[0]
                )
            return IOSuccess(done)
        return IOFailure(fx.failure)

    async def check(
        self, where: Filter | None = None, *, since: str | None = None, all: bool = False
    ) -> IOResult[Checked, FilterFailure]:
        """Compare the citations of each store's records with its ``project``. Each copy of a fact has its own."""
        from memhtml.store._reading.checks import check

        since, everything = optional_string("since", since), flag("all", all)
        with Do[FilterFailure]() as fx:
            conditions = conditions_of(fx, amended(where))
            return IOSuccess(
                await self._consult(fx, lambda sources: check(fx, sources, conditions, since, everything))
            )
        return IOFailure(fx.failure)

    async def tidy(
        self, where: Filter | None = None, *, kinds: Iterable[TidyKind] = (), limit: int = 20
    ) -> IOResult[Tidying, FilterFailure]:
        """What most needs a look in any store, or between two. The calls of its items take names."""
        from memhtml.store._review.tidy import tidy

        indexes: dict[str | None, SearchIndex] = {name: store.index for name, store in self._visible.items()}
        with Do[FilterFailure]() as fx, failing_as(fx, "tidy"):
            consulting = partial(self._consult, fx)
            return IOSuccess(await tidy(fx, consulting, self.check, indexes, where, kinds, limit))
        return IOFailure(fx.failure)

    async def keep(
        self, path: str, item: str | None = None
    ) -> IOResult[Updated, EditFailure | FilterFailure]:
        """`Store.keep` in the record's store. Without ``item`` it also keeps its items with another store."""
        from memhtml.store._review.tidy import marks_about

        with Do[EditFailure | FilterFailure]() as fx:
            record = await self._record(fx, path)
            store, marks = self._stores[str(record.store)], [item]
            if item is None:
                marks = [*marks_about(record, (await fx(self.tidy(limit=2**31))).items)] or marks
            each = [await fx(store.keep(record.path, mark)) for mark in marks]
            return IOSuccess(each[-1])
        return IOFailure(fx.failure)

    async def blockers(
        self, paths: Iterable[str]
    ) -> IOResult[Mapping[str, tuple[Record, ...]], StoreFailure]:
        """For each open task of these that has to wait, the open tasks of its store that block it."""
        asked, now = {name: split_name(self._stores, name) for name in strings("paths", paths)}, instant()

        def waiting(sources: Sources) -> dict[str, tuple[Record, ...]]:
            return {
                name: tuple(sources.named(source, found))
                for name, (store, path) in asked.items()
                for source in sources.members
                if store in (None, source.name) and (found := blockers_of(source.view, path, now))
            }

        with Do[StoreFailure]() as fx:
            return IOSuccess(await self._consult(fx, waiting))
        return IOFailure(fx.failure)

    async def log(self, **options: Unpack[LogOptions]) -> IOResult[LogPage, StoreFailure]:
        """One page of the changes to all the stores, by their times. The paths of its events are names."""
        from memhtml.store._group.logs import merged_log, with_names

        with Do[StoreFailure]() as fx:
            page = await merged_log(fx, self._stores, options)
            return IOSuccess(await self._consult(fx, lambda sources: with_names(sources, page)))
        return IOFailure(fx.failure)

    async def export_files(
        self,
        directory: str | os.PathLike[str],
        where: Filter | None = None,
        *,
        progress: Callable[[int, int], None] | None = None,
    ) -> IOResult[FilesExported, ExportFilesFailure]:
        """One export of all the `stores`, with every workspace of a shared one. ``head_sha`` is the first store's.

        The files of each store after the first go in a folder that has its name, which cannot be that of a top folder
        such as ``areas``.
        """
        from memhtml.store._reading.export import export_files

        (_, first), *others = self._stores.items()
        branches = {"": first._branch} | {name: store._branch for name, store in others}
        with Do[ExportFilesFailure]() as fx:
            return IOSuccess(await export_files(fx, branches, directory, where, progress))
        return IOFailure(fx.failure)

    @cached_property
    def index(self) -> SearchIndex:
        """The index behind `search`, whose ``embed``, ``rebuild`` and ``status`` cover every store."""
        from memhtml.search import SearchIndex

        return SearchIndex.pooled({name: store.index for name, store in self._visible.items()})

    async def _record(self, fx: Raise[ReadFailure], name: str) -> Record:
        return (await fx(self.surroundings(name))).record


def _described(store: str, record: Record, sources: Sources) -> Record:
    source = sources.of(attrs.evolve(record, store=store))
    return sources.signed(sources.named(source, [record]))[0]
