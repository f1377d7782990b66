"""List the records that contradict each other, and settle a pair."""

from typing import final

import attrs

from memhtml._core.format.claims.deep import opposed_claims
from memhtml._core.format.fields import BY_NAME
from memhtml._core.head.conditions import Conditions, all_hold
from memhtml._core.head.disputes import disputes
from memhtml._core.head.filter import live_at
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.record import Edge, Record
from memhtml.store._changing.overlay import Item
from memhtml.store._changing.plan import Plan
from memhtml.store._failures import NoConflict
from memhtml.store._reading.crossings import disputes_across
from memhtml.store._reading.sources import Sources
from memhtml.store._review.duplicates import alike_in_words, duplicate_mark


@final
@attrs.frozen(kw_only=True)
class Conflict:
    """Two live records that a ``contradicts`` edge joins. ``newer`` was created last.

    No edge joins two stores of a `StoreGroup`. There it is two records whose claims surely cannot both hold.
    """

    newer: Record
    older: Record

    @property
    def claims(self) -> tuple[str, str]:
        """What the newer and the older record say. For a long note, that is the sentence which is contradicted."""
        return opposed_claims(self.newer, self.older) or (self.newer.claim, self.older.claim)


@final
@attrs.frozen(kw_only=True)
class Settled:
    """The records at ``kept`` stay active. If only one does, the other is now at ``archived_path``."""

    kept: tuple[str, ...]
    archived_path: str | None
    commit_sha: str | None
    warnings: tuple[str, ...] = ()


def conflicts_in(sources: Sources, conditions: Conditions) -> tuple[Conflict, ...]:
    """The conflicts with a record for which the conditions hold, newest first."""
    now = live_at(conditions)
    pairs = [sources.named(source, pair) for source in sources.members for pair in disputes(source.view, now)]
    pairs += map(list, disputes_across(sources, now))
    found = [
        Conflict(newer=a, older=b) if a.created_at >= b.created_at else Conflict(newer=b, older=a)
        for a, b in map(sources.signed, pairs)
        if all_hold(conditions, a) or all_hold(conditions, b)
    ]
    return tuple(sorted(found, key=lambda conflict: conflict.newer.created_at, reverse=True))


def settle(
    fx: Raise[InvalidMemory | NoConflict | PathNotFound], plan: Plan, kept: Item, rival: Item, keep_both: bool
) -> tuple[Item, Item]:
    """Remove the ``contradicts`` edges between two records and, unless both are kept, retire ``rival``."""
    ways = ((kept, rival), (rival, kept))
    joined = any(Edge("contradicts", f"/{target.path}") in holder.edges for holder, target in ways)
    if not joined or kept is rival or kept.archived or rival.archived:
        fx.fail(NoConflict(path=kept.path, other=rival.path))
    for holder, target in ways:
        plan.unlink(fx, holder, "contradicts", target)
    if not keep_both:
        plan.archive(fx, rival)
        kept.edges[rival.edge_to("supersedes")] = None
        plan.rivalry.hand_over(rival, kept)
    elif any(alike_in_words([kept.record, rival.record])):  # or `tidy` would ask about the same two again
        kept.labels[BY_NAME["kept"].key, duplicate_mark(kept.record, rival.record)] = None
    return kept, rival
