"""The records of one commit, as a value that answers lookups at once."""

from memhtml._core.head.cache import HeadFailure, load_head, memory_head
from memhtml._core.head.view import HeadCacheError, HeadView

__all__ = ["HeadCacheError", "HeadFailure", "HeadView", "load_head", "memory_head"]
