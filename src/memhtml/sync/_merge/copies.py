"""Join the copies of a fact that each side of a sync came by separately, where one side has since retired its own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from memhtml._core.format.identity import article_data, text_key
from memhtml._core.format.paths import workspace_of
from memhtml._core.lineage.deeds import superseded_paths
from memhtml.sync._merge.lives import Life, Version


def join_copies(lives: Sequence[Life]) -> list[Life]:
    """The lives, with one in place of each such pair. What became of either copy then holds for both."""
    if not any(version.archived for life in lives if not life.base for version in life.versions):
        return list(lives)
    new: dict[tuple[str, str | None], tuple[list[Life], list[Life]]] = defaultdict(lambda: ([], []))
    active, superseded = set(), set()
    for life in lives:
        for side, version in life.by_side:
            fact = text_key(version.record), workspace_of(version.path)
            superseded |= {(side, path) for path in superseded_paths(version.record)}
            if not version.archived:
                active.add((side, fact))
            if not life.base and not life.sides[1 - side]:
                new[fact][side].append(life)
    pairs = [
        pair
        for fact, sides in new.items()
        if all(sides)
        for pair in _pairs(sides, superseded, both_active={(0, fact), (1, fact)} <= active)
    ]
    joined = {life for pair in pairs for life in pair}
    return [
        *(life for life in lives if life not in joined),
        *(Life(None, [ours.sides[0], theirs.sides[1]]) for ours, theirs in pairs),
    ]


def _pairs(
    sides: Sequence[Sequence[Life]], superseded: set[tuple[int, str]], *, both_active: bool
) -> Iterator[tuple[Life, Life]]:
    """Pair the copies of one fact: first those that both sides retired, and then an active one with what is left.

    So a side that retired the text and then wrote it again keeps what it wrote, since it did that knowingly.
    """
    is_imported = any(_is_imported(life.versions[0]) for side in sides for life in side)

    def is_retired(life: Life) -> bool:
        [(side, version)] = life.by_side
        is_superseded = version.record.superseded_by or (side, version.path) in superseded
        return version.archived and bool(is_superseded or is_imported)

    retired = [sorted(filter(is_retired, side), key=lambda life: life.seniority) for side in sides]
    for side, copies in enumerate(sides):
        if not both_active and len(retired[side]) < len(retired[1 - side]):
            retired[side] += (life for life in copies if not life.versions[0].archived)
    return zip(retired[0], retired[1], strict=False)


def _is_imported(version: Version) -> bool:
    """Whether an import made it. An import does not bring back what was archived, so neither does its copy."""
    return "import-digest" in article_data(version.record)
