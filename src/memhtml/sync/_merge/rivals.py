"""Join the active records that a merge shows to conflict. Each function yields the two ends of each edge it adds."""

import itertools
from collections.abc import Collection, Iterator, Mapping

from memhtml._core.format.claims.contradictions import subject_key, surely_contradict
from memhtml._core.format.paths import workspace_of
from memhtml._core.format.vocabulary import follows_corrections
from memhtml._core.planning.edits import RecordEdit
from memhtml._core.planning.staging import MOST_RIVALS, can_conflict
from memhtml.record import Edge
from memhtml.sync._merge.choices import Families
from memhtml.sync._merge.lives import Life


def mark_rivals(live: Mapping[Life, RecordEdit], met: Collection[Life]) -> Iterator[tuple[str, str]]:
    """Add ``contradicts`` edges between claims from different sides, from the newer to the older.

    The rule is that of `Store`: the claims are in one workspace, and surely cannot both hold. Both sides wrote those
    of ``met``, and so have marked their rivals already.
    """
    groups: dict[tuple[str | None, str], list[Life]] = {}
    for life in live:
        if len(life.claimants) == 1 and life not in met and can_conflict(life.article, life.article):
            groups.setdefault((workspace_of(life.path), subject_key(life.article.claim)), []).append(life)
    for group in groups.values():
        seniors: dict[frozenset[int], list[Life]] = {}
        for life in group:
            for authors, rivals in seniors.items():
                for rival in rivals[-MOST_RIVALS:] if authors.isdisjoint(life.claimants) else ():
                    sure = surely_contradict(life.article.claim, rival.article.claim)
                    if sure and not _joined(life, rival, live):
                        live[life].edges[Edge("contradicts", f"/{rival.path}")] = None
                        yield life.path, rival.path
            seniors.setdefault(frozenset(life.claimants), []).append(life)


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
