"""The records of one commit, as a value that answers lookups at once, and the `Filter` that selects among them."""

from memhtml._core.head.cache import HeadFailure, load_head, memory_head
from memhtml._core.head.filter import Filter
from memhtml._core.head.view import HeadCacheError, HeadView

__all__ = ["Filter", "HeadCacheError", "HeadFailure", "HeadView", "load_head", "memory_head"]
