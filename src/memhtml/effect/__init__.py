"""Read results, and combine operations into pipelines whose types name every possible failure.

A *step* is a call of an operation that has not been awaited yet, such as ``store.write(draft)``. Awaiting it gives an
``IOResult``, which holds either a value or a failure. The types need no plugin for mypy or pyright.
"""

import importlib
from typing import TYPE_CHECKING

from memhtml.effect._do import Do, Raise, split
from memhtml.effect._unwrap import FailureError, unwrap
from memhtml.effect.guard import uninterruptible

if TYPE_CHECKING:
    from memhtml.effect._combinators import and_then, catch, map_failure, run, to_future
    from memhtml.effect._for_each import for_each
    from memhtml.effect._retry import FailedAttempt, retry
    from memhtml.effect._timeout import TimedOut, timeout
else:
    # Imported at their first use, since every command imports this package and none of the everyday ones needs them.
    _LATE = {
        "_combinators": "and_then catch map_failure run to_future",
        "_for_each": "for_each",
        "_retry": "FailedAttempt retry",
        "_timeout": "TimedOut timeout",
    }

    def __getattr__(name: str) -> object:
        for module, names in _LATE.items():
            if name in names.split():
                return getattr(importlib.import_module(f"memhtml.effect.{module}"), name)
        raise AttributeError(f"module 'memhtml.effect' has no attribute {name!r}")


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
