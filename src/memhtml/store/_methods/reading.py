"""The methods of `Store` that read and find records."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Never, Unpack

from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure

from memhtml._core.format.citations import has_citations
from memhtml._core.git.objects import is_full_id
from memhtml._core.head.filter import Filter, amended, conditions_of
from memhtml._core.head.tasks import blockers_of
from memhtml._core.os.arguments import (
    instance_of,
    one_of,
    optional_string,
    string,
    strings,
    whole_number,
    wrong_argument,
)
from memhtml._core.os.clock import instant
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, split
from memhtml.effect.events import logger, observed_methods
from memhtml.head import HeadView
from memhtml.record import Record
from memhtml.store._failures import (
    FilterFailure,
    ReadFailure,
    StoreFailure,
)
from memhtml.store._methods.base import Base

if TYPE_CHECKING:
    from memhtml._core.format.staleness import RecordCheck
    from memhtml.access import (
        Reinforced,
        ReinforceFailure,
        Signal,
    )
    from memhtml.search import SearchAnswer, SearchFailure
    from memhtml.store._reading.brief import Brief
    from memhtml.store._reading.listing import ListOptions, Page
    from memhtml.store._reading.names import NameKind
    from memhtml.store._reading.overview import Counts, Surroundings


DEFAULT_BRIEF_BUDGET = 6000
"""How long `Store.brief` may be, in characters, unless it is told otherwise."""
MIN_BRIEF_BUDGET = 1000
"""The smallest budget that `Store.brief` takes."""


def checked_budget(budget: int) -> int:
    if (budget := whole_number("budget", budget)) < MIN_BRIEF_BUDGET:
        raise wrong_argument("budget", f"at least {MIN_BRIEF_BUDGET}", budget)
    return budget


@observed_methods()
class Reading(Base):
    async def tip(self) -> IOResult[str, StoreFailure]:
        """The id of the branch's last commit."""
        with Do[StoreFailure]() as fx:
            return IOSuccess(await self._branch.tip(fx))
        return IOFailure(fx.failure)

    async def head(self) -> IOResult[HeadView, StoreFailure]:
        """An immutable view of all the records of the last commit."""
        with Do[StoreFailure]() as fx:
            return IOSuccess(await self._branch.look(fx, lambda view: view))
        return IOFailure(fx.failure)

    async def read(self, path: str) -> IOResult[Record, ReadFailure]:
        """The record at ``path``, active or archived. If it left lately, the failure says where it went.

        It counts as a use of the record, if the counters can be written. `head` and `resolve` count nothing.
        """
        from memhtml.access import record_read

        with Do[ReadFailure]() as fx:
            record = await self._find(fx, path, lambda view, path: view.get(path))
            if isinstance(counted := split(await record_read(self.root, record)), Failure):
                logger().info("the read was not counted: %s", counted.failure())
            return IOSuccess(record)
        return IOFailure(await self._explained(fx.failure))

    async def resolve(self, path: str) -> IOResult[Record, ReadFailure]:
        """What the record that was at ``path`` has become, through moves, archiving and corrections."""
        from memhtml._core.lineage.tracer import Tracer

        with Do[ReadFailure]() as fx:
            found = await self._find(
                fx, path, lambda view, path: Tracer(fx, self.root, view, progress=self.progress).latest(path)
            )
            return IOSuccess(found)
        return IOFailure(fx.failure)

    async def surroundings(
        self, path: str, *, since: str | None = None
    ) -> IOResult[Surroundings, ReadFailure]:
        """The record at ``path``, with the records at the far ends of its edges. Unlike `read`, it counts nothing.

        With ``since``, a commit's full id, it is the record that was at ``path`` then, wherever it is now.
        """
        from memhtml._core.lineage.files import records_in
        from memhtml._core.lineage.tracer import Tracer
        from memhtml.store._reading.overview import surroundings_in

        sha = optional_string("since", since) or ""
        with Do[ReadFailure]() as fx:

            def traced(view: HeadView, path: str) -> Surroundings | None:
                was = records_in(fx, self.root, sha, [path]) if is_full_id(sha) else []
                now = Tracer(fx, self.root, view).at_tip(was[0], sha) if was else None
                return surroundings_in(view, now.path) if now else None

            return IOSuccess(await self._find(fx, path, traced if sha else surroundings_in))
        return IOFailure(fx.failure if sha else await self._explained(fx.failure))

    async def names_like(self, kind: NameKind, text: str) -> IOResult[tuple[str, ...], StoreFailure]:
        """Up to eight workspaces, tags, entities or authors whose names hold ``text``, or else are close to it."""
        from memhtml.store._reading.names import names_like

        one_of("kind", kind, ["workspace", "tag", "entity", "author"])
        text = string("text", text)
        with Do[StoreFailure]() as fx:
            return IOSuccess(
                await self._branch.look(fx, lambda view: names_like(fx, self.root, view, kind, text))
            )
        return IOFailure(fx.failure)

    async def counts(self, *, limit: int = 100) -> IOResult[Counts, StoreFailure]:
        """The number of records of each type and task status, and of the ``limit`` largest workspaces and tags."""
        from memhtml.store._reading.overview import counts_in

        if not 0 <= (limit := whole_number("limit", limit)) < 2**31:
            raise wrong_argument("limit", "a count from 0", limit)
        with Do[StoreFailure]() as fx:
            return IOSuccess(await self._branch.look(fx, lambda view: counts_in(view, limit)))
        return IOFailure(fx.failure)

    async def list(
        self, where: Filter | None = None, **options: Unpack[ListOptions]
    ) -> IOResult[Page, FilterFailure]:
        """One page of the records that ``where`` means, by path or newest first. See `ListOptions`."""
        from memhtml.store._reading.listing import Listing

        with Do[FilterFailure]() as fx:
            listing = Listing(fx, "Store.list", where, options)
            return IOSuccess(await self._branch.look(fx, lambda view: listing.page(listing.committed(view))))
        return IOFailure(fx.failure)

    async def blockers(
        self, paths: Iterable[str]
    ) -> IOResult[Mapping[str, tuple[Record, ...]], StoreFailure]:
        """For each open task at one of these paths that has to wait, the open tasks that block it."""
        asked = strings("paths", paths)

        def waiting(view: HeadView) -> dict[str, tuple[Record, ...]]:
            now = instant()
            return {path: found for path in asked if (found := blockers_of(view, path, now))}

        with Do[StoreFailure]() as fx:
            return IOSuccess(await self._branch.look(fx, waiting))
        return IOFailure(fx.failure)

    async def brief(
        self,
        where: Filter | None = None,
        *,
        workspace: str | None = None,
        budget: int = DEFAULT_BRIEF_BUDGET,
        local_times: bool = False,
    ) -> IOResult[Brief, FilterFailure]:
        """What a starting agent should know, in at most ``budget`` characters, which must be 1,000 or more.

        That is the user's preferences, and the main facts, open tasks and conflicts of the workspace, or without
        one of the records that have none. ``where`` narrows them, and may name the workspace. Only live records are
        shown, and nothing is counted as read. Times are in UTC, or with ``local_times`` in this machine's zone.
        """
        from memhtml.store._reading.brief import write_brief
        from memhtml.store._reading.sources import consult

        where, budget = amended(where, Filter(workspace=workspace)), checked_budget(budget)
        with Do[FilterFailure]() as fx:
            asked = where.workspace, conditions_of(fx, where), budget, local_times
            return IOSuccess(await consult(fx, self._branch, lambda sources: write_brief(sources, *asked)))
        return IOFailure(fx.failure)

    async def search(
        self,
        query: str,
        where: Filter | None = None,
        *,
        limit: int = 10,
        memory_types: Iterable[str] = (),
        workspace: str | None = None,
        include_unfiled: bool = False,
        tags: Iterable[str] = (),
        entity: str | None = None,
        facets: Mapping[str, str | Iterable[str]] | None = None,
        include_archived: bool = False,
        include_expired: bool = False,
        as_of: str | datetime | None = None,
        rerank: bool = True,
    ) -> IOResult[SearchAnswer, SearchFailure]:
        """The records that best match ``query``. `SearchIndex.search` explains the filters.

        A hit with citations has their ``check``, and one that is stale comes after those that are not.
        """
        result = await self.index.search(
            query,
            where,
            limit=limit,
            memory_types=memory_types,
            workspace=workspace,
            include_unfiled=include_unfiled,
            tags=tags,
            entity=entity,
            facets=facets,
            include_archived=include_archived,
            include_expired=include_expired,
            as_of=as_of,
            rerank=rerank,
            progress=self._branch.progress,
        )
        if (found := split(result).value_or(None)) and any(has_citations(hit.record) for hit in found.hits):
            from memhtml._citations.hits import with_states

            return IOSuccess(await with_states(found, self.root, self.project))
        return result

    async def states(self, records: Iterable[Record]) -> IOResult[Mapping[str, RecordCheck], Never]:
        """The check of each of these active records that has citations, by its path, as a search makes it.

        Unlike `check`, it gives no diffs, and what it cannot check in about a second is ``unknown``.
        """
        from memhtml.store._reading.states import States

        citing = [record for record in records if has_citations(instance_of("each record", record, Record))]
        return IOSuccess(await in_thread(States(self.root, self.project).of, citing) if citing else {})

    async def reinforce(
        self, paths: str | Iterable[str], signal: Signal
    ) -> IOResult[Reinforced, ReinforceFailure]:
        """Say whether records helped, which moves them in `search`. If one is missing, none is rated."""
        from memhtml.access import reinforce

        with Do["ReinforceFailure"]() as fx:
            return IOSuccess(await fx(reinforce(self.root, paths, signal, ref=self._branch.ref)))
        return IOFailure(await self._explained(fx.failure))
