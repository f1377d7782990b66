"""What other packages may use of a `Store` beyond its public methods."""

from memhtml._core.head.cache import Progress
from memhtml.store._changing.plan import MAX_OPS
from memhtml.store._reading.brief import DEFAULT_BRIEF_BUDGET, MIN_BRIEF_BUDGET
from memhtml.store._review.history import Tracer
from memhtml.store._store import Store

__all__ = [
    "DEFAULT_BRIEF_BUDGET",
    "MAX_OPS",
    "MIN_BRIEF_BUDGET",
    "Tracer",
    "progress_of",
]


def progress_of(store: Store) -> Progress | None:
    """The ``progress`` callback that the store was made with."""
    return store._branch.progress
