"""What search asks of a model."""

from collections.abc import Sequence
from typing import Protocol

from returns.io import IOResult

from memhtml.search._failures import EmbedderUnavailable


class Embedder(Protocol):
    """Turns text into vectors. Implement it to search with a model of your own."""

    @property
    def name(self) -> str:
        """Keys the cached vectors, so it must change whenever the vectors would."""
        ...

    @property
    def floor(self) -> float:
        """A cosine that nonsense does not reach. A query with no word in the store must reach it to get hits."""
        ...

    async def embed(
        self, texts: Sequence[str], *, is_query: bool
    ) -> IOResult[Sequence[Sequence[float]], EmbedderUnavailable]:
        """One vector for each text, all of one length. They need not be normalised.

        ``is_query`` is for models that treat questions and passages differently.
        """
        ...
