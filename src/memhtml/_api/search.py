"""Search, and the upkeep of its index."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from memhtml._api.operation import Answer, Fx, Json, flag, string, strings, tool, typed
from memhtml._api.requests import FACETS, TYPE, parse_facets
from memhtml.record import Record, href_to_path
from memhtml.search import Hit, IndexStatus, SearchAnswer, SearchIndex
from memhtml.search.results import COVERAGE_FLOOR


@tool(
    "memory_search",
    "reads",
    "query",
    query=string("Words, or a question. Double quotes make a phrase."),
    limit=typed("integer", "10 by default.", minimum=1),
    memory_types=typed("array", "Tasks are left out unless named.", items=TYPE),
    workspace=string(),
    tags=strings(),
    entity=string(),
    facets=FACETS,
    include_archived=flag(),
    as_of=string("An ISO date or instant: what was held true then."),
)
async def search(
    fx: Fx, index: SearchIndex, query: str, facets: Sequence[str] = (), explain: bool = False, **options: Any
) -> Answer[SearchAnswer]:
    """Find the records that best match a query. Search before you start work and before you write. A hit's
    contradicted_by lists live records that disagree with it."""
    found = await fx(index.search(query, facets=parse_facets(fx, facets), **options))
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
    }


def successor(record: Record) -> str | None:
    return record.superseded_by and href_to_path(record.superseded_by)


async def index_report(
    fx: Fx,
    index: SearchIndex,
    mode: Literal["rebuild", "embed", "status"],
    progress: Callable[[int, int], None],
) -> Answer[IndexStatus]:
    """Run the method of the index that ``mode`` names, and report how the index then stands."""
    run = {"rebuild": index.rebuild, "embed": index.embed, "status": index.status}[mode]
    status = await fx(run(progress=progress))
    data = {
        "mode": mode,
        "headSha": status.head_sha,
        "files" if mode == "status" else "filesIndexed": status.records,
        "embedModel": status.model,
        "whyNoModel": status.why_no_model,
        "embeddings": status.embedded,
        "embeddingsWritten": status.newly_embedded,
        "embeddingsRemaining": status.records - status.embedded,
        "vectorCoverage": status.vector_coverage,
        "vectorCoverageFloor": COVERAGE_FLOOR,
        "skipped": [{"path": path, "reason": reason} for path, reason in status.skipped.items()],
    }
    return Answer("index.report", status, data)
