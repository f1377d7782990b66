"""Transactional memory for agents, kept in git, one fact per HTML file."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memhtml.store import Store
else:

    def __getattr__(name: str) -> object:
        # Late, so that importing one small package does not import them all.
        if name == "Store":
            from memhtml.store import Store

            return Store
        raise AttributeError(f"module 'memhtml' has no attribute {name!r}")


__version__ = "2.0.0"
__all__ = ["Store"]
