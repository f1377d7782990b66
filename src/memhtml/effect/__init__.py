"""Compose operations that return ``Result`` and ``IOResult``, with no type-checker plugin."""

from memhtml.effect._combinators import and_then, catch, retry, run
from memhtml.effect._do import Do, Raise, split
from memhtml.effect.guard import uninterruptible

__all__ = ["Do", "Raise", "and_then", "catch", "retry", "run", "split", "uninterruptible"]
