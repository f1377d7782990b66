"""From a ranked path to what the caller sees."""

from collections.abc import Sequence

from memhtml.head import HeadCacheError, HeadView
from memhtml.record import Record, href_to_path
from memhtml.search._query import Term
from memhtml.search._ranking import Ranked
from memhtml.search._snippets import snippets
from memhtml.search._text import Snapshot
from memhtml.search.results import Hit


def record_at(head: HeadView, path: str) -> Record:
    record = head.get(path)
    if record is None:
        raise HeadCacheError(f"the head cache and the text index disagree about {path}")
    return record


def hits_of(
    head: HeadView, text: Snapshot, ranked: Sequence[Ranked], terms: Sequence[Term]
) -> tuple[Hit, ...]:
    records = head._map(lambda found: record_at(head, found.path), ranked)
    return tuple(
        Hit(
            record=record,
            score=found.score,
            shares={arm: round(share, 6) for arm, share in found.shares.items()},
            snippet=snippet,
            contradicted_by=_rivals(text, record),
        )
        for found, record, snippet in zip(ranked, records, snippets(records, terms), strict=True)
    )


def _rivals(text: Snapshot, record: Record) -> tuple[str, ...]:
    inbound = "SELECT path FROM labels JOIN docs USING (id) WHERE kind = 'contradicts' AND value = ? AND NOT archived"
    rivals = text.db.execute(inbound, (record.path,)).fetchall()
    for edge in record.links:
        if edge.rel == "contradicts":
            rivals += text.db.execute(
                "SELECT path FROM docs WHERE path = ? AND NOT archived", (href_to_path(edge.href),)
            )
    return tuple(sorted({path for (path,) in rivals} - {record.path}))
