"""Search, and the upkeep of its index."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal

from returns.io import IOResult

from memhtml._api.operation import Answer, Fx, Json, flag, string, strings, tool, typed
from memhtml._api.requests import FACETS, TYPE, parse_facets
from memhtml.record import Record, href_to_path
from memhtml.search import EmbedFailure, Hit, IndexStatus, SearchAnswer, SearchIndex
from memhtml.search.results import COVERAGE_FLOOR

# Bytes follow the cost in tokens more closely than characters do, whatever the script.
_GIST_BYTES = 120


@tool(
    "memory_search",
    "reads",
    "query",
    query=string("Words, or a question. Double quotes make a phrase."),
    limit=typed("integer", "10 by default.", minimum=1),
    memory_types=typed("array", "Tasks are left out unless named.", items=TYPE),
    workspace=string(),
    all_workspaces=flag("Search every project."),
    tags=strings(),
    entity=string(),
    facets=FACETS,
    include_archived=flag(),
    as_of=string("An ISO date or instant: what was held true then."),
    compact=flag("Short hits."),
)
async def search(
    fx: Fx,
    index: SearchIndex,
    query: str,
    facets: Sequence[str] = (),
    explain: bool = False,
    all_workspaces: bool = False,
    compact: bool = False,
    **options: Any,
) -> Answer[SearchAnswer]:
    """Find the records that best match a query. Search before you start work and before you write. A hit's
    contradicted_by lists live records that disagree with it; a weak hit is probably irrelevant."""
    if all_workspaces:
        options["workspace"] = None
    found = await fx(index.search(query, facets=parse_facets(fx, facets), **options))
    if compact:
        return Answer("memory.hits", found, _compact_data(found))
    return Answer("memory.hits", found, answer_data(found, entity=options.get("entity"), explain=explain))


def answer_data(answer: SearchAnswer, *, entity: str | None = None, explain: bool = False) -> Json:
    """``entity`` is the filter that the search was given. ``explain`` adds each hit's ``shares``."""
    return {
        "hits": [_hit(hit) | ({"shares": dict(hit.shares)} if explain else {}) for hit in answer.hits],
        "degraded": "vector" in answer.dropped,
        "vectorCoverage": answer.vector_coverage,
        "arms": list(answer.arms),
        "droppedArms": dict(answer.dropped),
        "entityScope": entity,
        "scopeEmpty": answer.scope_empty,
        "archivedMatches": answer.archived_matches,
        "archived": [{"path": old.path, "supersededBy": successor(old)} for old in answer.archived],
        "headSha": answer.head_sha,
    }


def _hit(hit: Hit) -> Json:
    record = hit.record
    return {
        "path": record.path,
        "title": record.title,
        "gist": record.claim,
        "memoryType": record.memory_type,
        "score": hit.score,
        "confidence": 1 if record.confidence is None else record.confidence,
        "updatedAt": record.updated_at,
        "snippet": hit.snippet,
        "entities": list(record.entities),
        "supersededBy": successor(record),
        "contradictedBy": list(hit.contradicted_by),
        "weak": hit.weak,
    }


def _compact_data(answer: SearchAnswer) -> Json:
    """Each hit's path and claim, and only those marks and warnings that are set."""

    def only_set(**marks: object) -> Json:
        return {name: mark for name, mark in marks.items() if mark}

    hits = [
        {"path": hit.path, "gist": gist(hit.record)}
        | only_set(
            weak=hit.weak, supersededBy=successor(hit.record), contradictedBy=list(hit.contradicted_by)
        )
        for hit in answer.hits
    ]
    return {"hits": hits} | only_set(scopeEmpty=answer.scope_empty, archivedMatches=answer.archived_matches)


def gist(record: Record) -> str:
    """The claim, cut short for a compact hit."""
    claim = record.claim.encode()
    return (
        record.claim if len(claim) <= _GIST_BYTES else claim[: _GIST_BYTES - 1].decode(errors="ignore") + "…"
    )


def successor(record: Record) -> str | None:
    return record.superseded_by and href_to_path(record.superseded_by)


async def index_report(
    fx: Fx,
    index: SearchIndex,
    mode: Literal["rebuild", "embed", "status"],
    progress: Callable[[int, int], None],
    **options: Any,
) -> Answer[IndexStatus]:
    """Run the method of the index that ``mode`` names, and report how the index then stands."""
    runs: dict[str, Callable[..., Awaitable[IOResult[IndexStatus, EmbedFailure]]]]
    runs = {"rebuild": index.rebuild, "embed": index.embed, "status": index.status}
    status = await fx(runs[mode](progress=progress, **options))
    data = {
        "mode": mode,
        "headSha": status.head_sha,
        "files" if mode == "status" else "filesIndexed": status.records,
        "embedModel": status.model,
        "whyNoModel": status.why_no_model,
        "reranks": status.reranks,
        "embeddings": status.embedded,
        "embeddingsWritten": status.newly_embedded,
        "embeddingsRemaining": status.records - status.embedded,
        "vectorCoverage": status.vector_coverage,
        "vectorCoverageFloor": COVERAGE_FLOOR,
        "skipped": [{"path": path, "reason": reason} for path, reason in status.skipped.items()],
    }
    return Answer("index.report", status, data)
