"""What the journal uses of `Store` beyond its public methods."""

from memhtml.store._review.history import Tracer

__all__ = ["Tracer"]
