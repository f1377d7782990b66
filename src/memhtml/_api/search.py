"""The ``data`` of each answer, for the command line and the MCP server."""

from collections.abc import Iterable

from returns.result import Failure, Result, Success

from memhtml._core.format.text import quoted
from memhtml.record import Record, href_to_path
from memhtml.search import Hit, IndexStatus, InvalidQuery, SearchAnswer
from memhtml.search.results import COVERAGE_FLOOR


def parse_facets(pairs: Iterable[str]) -> Result[dict[str, list[str]], InvalidQuery]:
    """``name=value`` strings, as the ``facets`` of a search."""
    facets: dict[str, list[str]] = {}
    for pair in pairs:
        name, _, value = map(str.strip, pair.partition("="))
        if not (name and value):
            return Failure(InvalidQuery(reason=f"the facet {quoted(pair)} is not written name=value"))
        facets.setdefault(name, []).append(value)
    return Success(facets)


def answer_data(
    answer: SearchAnswer, *, entity: str | None = None, explain: bool = False
) -> dict[str, object]:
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


def _hit(hit: Hit) -> dict[str, object]:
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


def status_data(status: IndexStatus, mode: str) -> dict[str, object]:
    """The report of ``index rebuild``, ``index embed`` or ``index status``."""
    return {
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
