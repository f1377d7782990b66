"""Find the records that a writer should compare with the one that it has just written."""

import itertools
from collections.abc import Awaitable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import attrs
from returns.io import IOResult

from memhtml._core.format.identity import text_key
from memhtml._core.format.paths import is_archived_path, workspace_folders, workspace_of
from memhtml._core.head.filter import Filter, outside_workspaces
from memhtml._core.head.view import by_key
from memhtml._core.lineage.tracer import Tracer
from memhtml.effect import Do, Raise
from memhtml.effect.events import logger
from memhtml.head import HeadView
from memhtml.record import Record
from memhtml.search import SearchAnswer, SearchFailure, SearchIndex
from memhtml.search.similar import claim_about, records_about
from memhtml.store._branch import Branch
from memhtml.store._failures import StoreFailure
from memhtml.store._results import Similar

if TYPE_CHECKING:
    from memhtml.store._reading.sources import Sources

_MOST = 3
_HITS = 20
_QUERY_LENGTH = 1000


async def similar_to(
    branch: Branch, index: SearchIndex, record: Record, path: str, name: str | None
) -> tuple[Similar, ...]:
    """The closest active records of the workspace of ``record``, which is at ``path``. ``name`` is the draft's for it.

    The write has landed, so a failure here is logged and gives a shorter answer.
    """
    found: dict[str, Similar] = {}
    with Do[SearchFailure | StoreFailure]() as fx:
        found |= await branch.look(fx, lambda view: _replacements(fx, branch.root, view, record, path))
        for close in await _close_in(fx, index, attrs.evolve(record, path=path), name):
            found.setdefault(close.path, close)
        return tuple(found.values())[:_MOST]
    logger().warning("similar records were not looked up: %s", fx.failure)
    return tuple(found.values())[:_MOST]


async def _close_in(
    fx: Raise[SearchFailure], index: SearchIndex, record: Record, name: str | None
) -> Sequence[Similar]:
    found = await records_about(fx, index, record.claim, _beside(record, name), _MOST + 1)
    if found is None:
        return await close_to(fx, index.search, record, name)
    return [
        Similar(path=close.path, claim=claim, id=close.id)
        for close, claim in found
        if close.path != record.path
    ]


def _beside(record: Record, name: str | None) -> Filter:
    """The records with which this one is compared: those of its workspace, and tasks only if it is one."""
    workspace = workspace_of(record.path)
    if not name or workspace not in workspace_folders(name):
        name = workspace
    where = Filter(workspace=name, memory_types=["task"] if record.memory_type == "task" else [])
    return outside_workspaces(where) if name is None else where


class _Search(Protocol):
    def __call__(
        self, query: str, where: Filter, /, *, limit: int
    ) -> Awaitable[IOResult[SearchAnswer, SearchFailure]]: ...


async def close_to(
    fx: Raise[SearchFailure], search: _Search, record: Record, name: str | None = None
) -> tuple[Similar, ...]:
    """The closest other records of the record's workspace that ``search`` finds. ``name`` is a draft's for it."""
    query = record.claim[:_QUERY_LENGTH].replace('"', " ")
    answer = await fx(search(query, _beside(record, name), limit=_HITS))
    close = (
        Similar(path=hit.record.name, claim=claim, id=hit.record.id, store=hit.record.store)
        for hit in answer.hits
        if hit.record.name != record.name and (claim := claim_about(hit, record.claim))
    )
    return tuple(itertools.islice(close, _MOST))


def replacements_in(fx: Raise[StoreFailure], record: Record, sources: "Sources") -> list[Similar]:
    """`_replacements` for a named record, from each of several stores. It blocks."""
    found = []
    for source in sources.members:
        own = _replacements(fx, source.root, source.view, record, record.path)
        names = sources.names(source, list(own))
        found += [
            attrs.evolve(own[path], path=name, store=source.name)
            for path, name in zip(own, names, strict=True)
        ]
    return found


def first_of(*lists: Sequence[Similar]) -> tuple[Similar, ...]:
    """As many as a writer is shown, each once."""
    found: dict[str, Similar] = {}
    for close in itertools.chain(*lists):
        found.setdefault(close.path, close)
    return tuple(found.values())[:_MOST]


def _replacements(
    fx: Raise[StoreFailure], root: Path, view: HeadView, record: Record, own: str
) -> dict[str, Similar]:
    """The active records that replaced an earlier record with this text."""
    found = {}
    for path in filter(is_archived_path, by_key(view, "text", workspace_of(own), text_key(record))):
        if (
            (latest := Tracer(fx, root, view).latest(path))
            and not (latest.archived or latest.expired)
            and workspace_of(latest.path) == workspace_of(own)
            and latest.path != own
        ):
            found[latest.path] = Similar(path=latest.path, claim=latest.claim, replaced=path, id=latest.id)
    return found
