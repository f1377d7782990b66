"""Find a merged record another path: where the record that it corrects has moved, or because its own is taken."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from posixpath import basename, dirname

from memhtml._core.format.paths import parse_slot, suffixed_paths
from memhtml._core.planning.folders import home_folder, subfolder
from memhtml._core.planning.places import Places
from memhtml.record import archive_slot
from memhtml.sync._merge.lives import Life


def move_corrections(lives: Sequence[Life], places: Places) -> Iterator[Life]:
    """Put a correction in the folder to which the other side moved the record that it corrects, and yield it."""
    superseders = {
        (side, edge.href): life
        for life in lives
        for side, version in enumerate(life.sides)
        for edge in (version.record.links if version else ())
        if edge.rel == "supersedes"
    }
    for old in lives:
        for side, moved in enumerate(old.sides):
            if not (old.base and old.archived and moved) or moved.archived:
                continue
            heir, was = _last_correction(old, 1 - side, superseders), home_folder(old.base.path)
            if not heir or home_folder(moved.path) == was or home_folder(heir.path) != was:
                continue
            wanted = f"{dirname(moved.path)}/{basename(heir.path)}"
            names = itertools.chain([wanted], suffixed_paths(wanted))
            if free := next((path for path in names if not places.holder(path)), None):
                heir.path = free
                places.take(free)
                yield heir


def _last_correction(old: Life, side: int, superseders: Mapping[tuple[int, str], Life]) -> Life | None:
    """The active record, new on that side, to which that side's corrections of ``old`` lead."""
    seen: set[Life] = set()
    life: Life | None = old
    while life and life not in seen and (version := life.sides[side]):
        if not version.archived:
            return None if life.base or life.sides[1 - side] else life
        seen.add(life)
        life = superseders.get((side, f"/{version.path}"))
    return None


def other_paths(path: str) -> Iterator[str]:
    """The paths to try for a record whose own is taken."""
    if slot := parse_slot(path):
        return (archive_slot(slot.original, slot.year, generation) for generation in range(2, 1000))
    # Two sides may each have given one title half of the suffixes that there are.
    spare = (f"{subfolder(home_folder(path), number)}/{basename(path)}" for number in range(100))
    return itertools.chain(suffixed_paths(path), spare)
