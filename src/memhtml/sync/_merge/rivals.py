"""Join the active records that a merge shows to conflict. Each function yields the two ends of each edge it adds."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import TypeAlias

from memhtml._core.format.claims.contradictions import surely_contradict
from memhtml._core.format.claims.deep import all_claims
from memhtml._core.format.paths import workspace_of
from memhtml._core.format.vocabulary import follows_corrections
from memhtml._core.planning.edits import RecordEdit
from memhtml._core.planning.staging import MOST_RIVALS, can_conflict
from memhtml.record import Edge
from memhtml.sync._merge.choices import Families
from memhtml.sync._merge.lives import Life

# The sides that had a claim in an active record, each with the workspace in which it had it.
_Seen: TypeAlias = frozenset[tuple[int, str | None]]


def mark_rivals(live: Mapping[Life, RecordEdit], met: Collection[Life]) -> Iterator[tuple[str, str]]:
    """Add ``contradicts`` edges between claims that no side had together, from the newer record to the older.

    The rule is that of `Store`: the claims are in one workspace, surely cannot both hold, and are not both deep in
    long notes. Both sides wrote those of ``met``, and so have marked their rivals already.
    """
    seniors: dict[tuple[str | None, str], dict[tuple[_Seen, bool], list[tuple[Life, str]]]] = {}
    for life in live:
        if life in met or not can_conflict(life.article, life.article):
            continue
        for subject, claim, seen in _new_claims(life):
            groups = seniors.setdefault((workspace_of(life.path), subject), {})
            is_deep = claim != life.article.claim
            for (seen_too, are_deep), rivals in groups.items():
                is_new = seen.isdisjoint(seen_too) and not (is_deep and are_deep)
                for rival, theirs in rivals[-MOST_RIVALS:] if is_new else ():
                    if surely_contradict(claim, theirs) and not _joined(life, rival, live):
                        live[life].edges[Edge("contradicts", f"/{rival.path}")] = None
                        yield life.path, rival.path
            groups.setdefault((seen, is_deep), []).append((life, claim))


def _new_claims(life: Life) -> Iterator[tuple[str, str, _Seen]]:
    """The record's claims with their subjects, apart from those that both sides had in its workspace."""
    held = [
        ((side, workspace_of(version.path)), all_claims(version.record))
        for side, version in life.by_side
        if not version.archived
    ]
    on_both = {(side, workspace_of(life.path)) for side in range(len(life.sides))}
    for subject, claim in all_claims(life.article).items():
        seen = frozenset(place for place, claims in held if claims.get(subject) == claim)
        if seen and seen != on_both:
            yield subject, claim, seen


def mark_versions(live: Mapping[Life, RecordEdit], families: Families) -> Iterator[tuple[str, str]]:
    """Add ``contradicts`` edges between the active versions of one fact, whatever their claims say."""
    for life, rival in families.rivals():
        edge, held = Edge("contradicts", f"/{rival.path}"), live[life].edges
        theirs = live[rival].edges if isinstance(rival, Life) else rival.links
        if edge not in held and Edge("contradicts", f"/{life.path}") not in theirs:
            held[edge] = None
            yield life.path, rival.path


def _joined(a: Life, b: Life, heads: Mapping[Life, RecordEdit]) -> bool:
    return any(
        edge.href == f"/{target.path}" and not follows_corrections(edge.rel)
        for holder, target in itertools.permutations((a, b))
        for edge in heads[holder].edges
    )
