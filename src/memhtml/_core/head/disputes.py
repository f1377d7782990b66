"""Find the live records that a ``contradicts`` edge joins."""

from collections.abc import Iterable

from memhtml._core.format.model import Record, is_live
from memhtml._core.head.view import HeadView

_HOLDERS = """id IN (SELECT id FROM terms WHERE kind = 'rel' AND term = 'contradicts') AND +hash IS NOT NULL
    ORDER BY +path"""


def disputes(
    view: HeadView, now: str, holders: Iterable[Record] | None = None
) -> list[tuple[Record, Record]]:
    """Each pair of active records that contradict each other and have not expired, once, the edge's holder first.

    With ``holders``, only their edges are followed.
    """
    pairs: dict[frozenset[str], tuple[Record, Record]] = {}
    for holder in view._records(_HOLDERS) if holders is None else holders:
        for edge in holder.links:
            other = view.get(edge.href[1:]) if edge.rel == "contradicts" else None
            if other and other.path != holder.path and is_live(holder, now) and is_live(other, now):
                pairs.setdefault(frozenset((holder.path, other.path)), (holder, other))
    return list(pairs.values())
