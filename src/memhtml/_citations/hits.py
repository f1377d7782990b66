"""Mark the hits of a search with the state of their citations, and rank the stale ones lower."""

from pathlib import Path

import attrs

from memhtml._citations.checking import Checker
from memhtml._core.os.threads import in_thread
from memhtml.search import Hit, SearchAnswer


async def with_states(answer: SearchAnswer, root: Path, folder: Path | None) -> SearchAnswer:
    """The same hits, so that none is hidden. A stale one follows those that hold, but not the weak ones after them."""
    records = [hit.record for hit in answer.hits]
    states = await in_thread(lambda: Checker(root, folder, hurried=True).states(records))
    hits = [attrs.evolve(hit, check=states.get(hit.path)) for hit in answer.hits]
    end = max((at + 1 for at, hit in enumerate(hits) if hit.check or not hit.weak), default=0)
    return attrs.evolve(answer, hits=(*sorted(hits[:end], key=_is_stale), *hits[end:]))


def _is_stale(hit: Hit) -> bool:
    return bool(hit.check and hit.check.stale)
