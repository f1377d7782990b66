"""Read results, and combine operations into pipelines whose types name every possible failure.

A *step* is a call of an operation that has not been awaited yet, such as ``store.write(draft)``. Awaiting it gives an
``IOResult``, which holds either a value or a failure. The types need no plugin for mypy or pyright.
"""

from memhtml.effect._combinators import and_then, catch, map_failure, run, to_future
from memhtml.effect._do import Do, Raise, split
from memhtml.effect._for_each import for_each
from memhtml.effect._retry import FailedAttempt, retry
from memhtml.effect._timeout import TimedOut, timeout
from memhtml.effect._unwrap import FailureError, unwrap
from memhtml.effect.guard import uninterruptible

__all__ = [
    "Do",
    "FailedAttempt",
    "FailureError",
    "Raise",
    "TimedOut",
    "and_then",
    "catch",
    "for_each",
    "map_failure",
    "retry",
    "run",
    "split",
    "timeout",
    "to_future",
    "uninterruptible",
    "unwrap",
]
