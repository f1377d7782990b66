"""Ranked search over a store's committed records, by text, meaning, recency and use."""

from memhtml.failures import InvalidQuery
from memhtml.search._failures import EmbedderUnavailable, EmbedFailure, SearchFailure
from memhtml.search._index import SearchIndex
from memhtml.search._models.minilm import MiniLM, ModelName
from memhtml.search._models.reranker import CrossEncoder, Reranker
from memhtml.search._results import (
    COVERAGE_FLOOR,
    Arm,
    Hit,
    IndexStatus,
    NearDuplicate,
    Passage,
    SearchAnswer,
)
from memhtml.search._text.query import MAX_QUERY_LENGTH
from memhtml.search._vectors.embedding import Embedder

__all__ = [
    "COVERAGE_FLOOR",
    "MAX_QUERY_LENGTH",
    "Arm",
    "CrossEncoder",
    "EmbedFailure",
    "Embedder",
    "EmbedderUnavailable",
    "Hit",
    "IndexStatus",
    "InvalidQuery",
    "MiniLM",
    "ModelName",
    "NearDuplicate",
    "Passage",
    "Reranker",
    "SearchAnswer",
    "SearchFailure",
    "SearchIndex",
]
