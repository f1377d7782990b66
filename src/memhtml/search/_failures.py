"""How searching and embedding fail."""

from typing import ClassVar, Literal, TypeAlias, final

from memhtml._values import frozen
from memhtml.failures import GitFailure, InvalidQuery, StorageFailure, TaggedFailure
from memhtml.failures.advice import install_extra


@final
@frozen(kw_only=True)
class EmbedderUnavailable(TaggedFailure):
    """An embedder or a reranker cannot answer. A search goes on without it, and gives this as the reason."""

    tag: ClassVar[Literal["embedder.unavailable"]] = "embedder.unavailable"
    code: ClassVar[str] = "ERR_MODEL_UNAVAILABLE"
    reason: str
    advice: str = ""

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (self.advice,) if self.advice else ()

    def __str__(self) -> str:
        return self.reason


def extra_missing(error: ImportError) -> EmbedderUnavailable:
    return EmbedderUnavailable(
        reason=f"vectors need the embed extra ({error})",
        advice=install_extra("embed"),
    )


SearchFailure: TypeAlias = InvalidQuery | GitFailure | StorageFailure
"""How a search can fail."""

EmbedFailure: TypeAlias = EmbedderUnavailable | GitFailure | StorageFailure
"""How filling the vector cache can fail."""
