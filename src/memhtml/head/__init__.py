"""The records of one commit, as a value that answers lookups at once."""

from memhtml.head._load import HeadFailure, load_head, memory_head
from memhtml.head._view import HeadCacheError, HeadView

__all__ = ["HeadCacheError", "HeadFailure", "HeadView", "load_head", "memory_head"]
