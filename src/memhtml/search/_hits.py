"""From a ranked path to what the caller sees."""

import re
from collections.abc import Sequence

from memhtml.head import HeadCacheError, HeadView
from memhtml.record import Record, href_to_path
from memhtml.record._text import utf16_key, utf16_len
from memhtml.search._model import Hit
from memhtml.search._query import Term
from memhtml.search._ranking import Ranked
from memhtml.search._text import Snapshot

_SNIPPET_UNITS = 700
_LEAD = 120


def record_at(head: HeadView, path: str) -> Record:
    record = head.get(path)
    if record is None:
        raise HeadCacheError(f"the head cache and the text index disagree about {path}")
    return record


def hit_of(head: HeadView, text: Snapshot, ranked: Ranked, terms: Sequence[Term]) -> Hit:
    record = record_at(head, ranked.path)
    return Hit(
        record=record,
        score=ranked.score,
        shares={arm: round(share, 6) for arm, share in ranked.shares.items()},
        snippet=_snippet(record.body_text, terms),
        contradicted_by=_rivals(text, record),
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


def _snippet(body: str, terms: Sequence[Term]) -> str:
    """The start of the text, or else the part around the first of the query's words."""
    if utf16_len(body) <= _SNIPPET_UNITS:
        return body
    words = [term.literal or term.forms[0] for term in terms[:32]]
    found = re.search("|".join(re.escape(word).replace("\\ ", r"\W*") for word in words), body, re.IGNORECASE)
    if found and found.end() >= _SNIPPET_UNITS:
        start = max(found.start() - _LEAD, 0)
        body = "…" + body[body.find(" ", start, found.start()) + 1 or start :]
    if utf16_len(body) <= _SNIPPET_UNITS:
        return body
    return utf16_key(body[:_SNIPPET_UNITS])[: 2 * (_SNIPPET_UNITS - 1)].decode("utf-16-be", "ignore") + "…"
