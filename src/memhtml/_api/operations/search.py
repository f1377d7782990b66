"""Search, and the upkeep of its index."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, TypeAlias, cast

import attrs

from memhtml._api.encoding import citation_state, task_state, whose
from memhtml._api.operation import Answer, tool
from memhtml._api.operations.filters import filter_shape, resolved
from memhtml._api.problems import Fx, Json
from memhtml._api.requests import Argument, Between, Flag, Operand
from memhtml._core.format.citations import has_citations
from memhtml._core.format.model import Record
from memhtml._core.format.paths import href_to_path
from memhtml.head import Filter
from memhtml.search import (
    COVERAGE_FLOOR,
    Hit,
    IndexStatus,
    MiniLM,
    ModelName,
    Passage,
    SearchAnswer,
    SearchIndex,
)

if TYPE_CHECKING:
    from memhtml.store import StoreGroup

# Bytes follow the cost in tokens more closely than characters do, whatever the script.
_GIST_BYTES = 120
_FILTER = filter_shape(
    "memory_types",
    "workspace",
    "tags",
    "entity",
    "facets",
    "about",
    "include_archived",
    "include_expired",
    "as_of",
)
_Progress: TypeAlias = Callable[[int, int], None] | None


class Search(NamedTuple):
    query: Annotated[
        str, Operand("QUERY...", join=" "), Argument("Words, or a question. Double quotes make a phrase.")
    ]
    where: Annotated[Filter, _FILTER]
    limit: Annotated[int, Between(1), Flag("The most hits.", "N"), Argument("10 by default.")] = 10
    all_workspaces: Annotated[bool, Argument("Search every project.")] = False
    explain: Annotated[bool, Flag("Show each arm's share of a score, and why any arm dropped out.")] = False
    compact: Annotated[
        bool,
        Flag("Give only each hit's path, claim and warnings, in unindented JSON if piped."),
        Argument("Short hits."),
    ] = False
    no_rerank: Annotated[bool, Flag("Skip the reranker, if it is on.")] = False


@tool("memory_search", "reads")
async def search(
    fx: Fx,
    index: "SearchIndex | StoreGroup",
    request: Search,
    progress: _Progress = None,
    project: Path | None = Path(),
) -> Answer[SearchAnswer]:
    """Find the records that best match a query. Search before you start work and before you write. A hit's
    contradicted_by lists live records that disagree with it; a weak hit is probably irrelevant."""
    # Only a group has an index of its own. That of a user's store stands in for a `SearchIndex`, and is none.
    own = cast("SearchIndex", getattr(index, "index", index))
    where = await resolved(
        fx,
        own.root,
        attrs.evolve(request.where, workspace=None) if request.all_workspaces else request.where,
    )
    query, limit, rerank = request.query, request.limit, not request.no_rerank
    if own is not index:
        found = await fx(index.search(query, where, limit=limit, rerank=rerank))
    else:
        found = await fx(own.search(query, where, limit=limit, rerank=rerank, progress=progress))
        if any(has_citations(hit.record) for hit in found.hits):
            from memhtml._citations.hits import with_states

            found = await with_states(found, own.root, project)
    if request.compact:
        return Answer("memory.hits", found, _compact_data(found))
    return Answer("memory.hits", found, answer_data(found, entity=where.entity, explain=request.explain))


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
        "archived": [{"path": old.name, "supersededBy": successor(old)} for old in answer.archived],
        "headSha": answer.head_sha,
    }


def _hit(hit: Hit) -> Json:
    record = hit.record
    return {
        "path": record.name,
        **whose(record),
        "id": record.id,
        "title": record.title,
        "gist": record.claim,
        "memoryType": record.memory_type,
        "score": hit.score,
        "confidence": 1 if record.confidence is None else record.confidence,
        "updatedAt": record.updated_at,
        "snippet": hit.snippet,
        "matches": [list(match) for match in hit.matches],
        "passages": [{"lines": lines_of(shown), "headings": list(shown.headings)} for shown in hit.passages],
        "entities": list(record.entities),
        "supersededBy": successor(record),
        "contradictedBy": list(hit.contradicted_by),
        **({"outdatedBy": hit.outdated_by} if hit.outdated_by else {}),
        "weak": hit.weak,
        "expired": record.expired,
        **task_state(record),
        **citation_state(hit.check),
    }


def _compact_data(answer: SearchAnswer) -> Json:
    """Each hit's path and claim, and only those marks and warnings that are set."""

    def only_set(marks: Json) -> Json:
        return {name: mark for name, mark in marks.items() if mark}

    hits = [
        {"path": hit.record.name, "gist": gist(hit.record)}
        | only_set(
            {
                **whose(hit.record),
                "weak": hit.weak,
                **citation_state(hit.check),
                "expired": hit.record.expired,
                "supersededBy": successor(hit.record),
                "contradictedBy": list(hit.contradicted_by),
                "outdatedBy": hit.outdated_by,
            }
        )
        for hit in answer.hits
    ]
    return {"hits": hits} | only_set(
        {"scopeEmpty": answer.scope_empty, "archivedMatches": answer.archived_matches}
    )


def lines_of(passage: Passage) -> str:
    """The passage's lines, as ``read`` takes them."""
    first, last = passage.first_line, passage.last_line
    return f"{first}-{last}" if last > first else str(first)


def gist(record: Record) -> str:
    """The claim, cut short for a compact hit."""
    claim = record.claim.encode()
    return (
        record.claim if len(claim) <= _GIST_BYTES else claim[: _GIST_BYTES - 1].decode(errors="ignore") + "…"
    )


def successor(record: Record) -> str | None:
    """The name of the record that superseded this one. Another store may have its path, so it names its own."""
    path = record.superseded_by and href_to_path(record.superseded_by)
    return f"{record.store}:{path}" if path and record.store else path


async def rebuild(fx: Fx, index: SearchIndex, progress: _Progress) -> Answer[IndexStatus]:
    return _report("rebuild", await fx(index.rebuild(progress=progress)))


async def status(fx: Fx, index: SearchIndex, progress: _Progress) -> Answer[IndexStatus]:
    return _report("status", await fx(index.status(progress=progress)))


class Embed(NamedTuple):
    model_dir: Annotated[
        Path | None,
        Flag(
            "Read the model from this folder, which holds its files from Hugging Face, and download nothing.",
            "DIR",
        ),
    ] = None
    model: Annotated[
        ModelName | None, Flag("The model that makes the vectors. [default: the one in use, or english]")
    ] = None
    rerank: Annotated[
        bool | None,
        Flag("Turn the reranker on or off. [default: as it is, at first off]", name="rerank/--no-rerank"),
    ] = None


async def embed(
    fx: Fx, root: Path, request: Embed, progress: _Progress, team: SearchIndex | None = None
) -> Answer[IndexStatus]:
    given = MiniLM(request.model_dir, model=request.model or "english") if request.model_dir else None
    index, model = SearchIndex(root, embedder=given), None if given else request.model
    index = SearchIndex.pooled({"personal": index, "team": team}) if team else index
    return _report("embed", await fx(index.embed(model=model, rerank=request.rerank, progress=progress)))


def _report(mode: Literal["rebuild", "embed", "status"], status: IndexStatus) -> Answer[IndexStatus]:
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
