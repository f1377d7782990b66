"""Mark the hits of a search with the state of their citations, and rank the stale ones lower."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from memhtml._citations.checking import Checker
from memhtml._core.format.staleness import RecordCheck
from memhtml._core.os.threads import in_thread
from memhtml.search import Hit, SearchAnswer


async def with_states(answer: SearchAnswer, root: Path, folder: Path | None) -> SearchAnswer:
    """The answer of one store's index, as `stale_last` leaves it."""
    records = [hit.record for hit in answer.hits]
    states = await in_thread(lambda: Checker(root, folder, hurried=True).states(records))
    return stale_last(answer, [states.get(hit.path) for hit in answer.hits])


def stale_last(answer: SearchAnswer, checks: Sequence[RecordCheck | None]) -> SearchAnswer:
    """The same hits with their checks. A stale one follows those that hold, but not the weak ones after them."""
    hits = [attrs.evolve(hit, check=check) for hit, check in zip(answer.hits, checks, strict=True)]
    end = max((at + 1 for at, hit in enumerate(hits) if hit.check or not hit.weak), default=0)
    return attrs.evolve(answer, hits=(*sorted(hits[:end], key=_is_stale), *hits[end:]))


def _is_stale(hit: Hit) -> bool:
    return bool(hit.check and hit.check.stale)
