"""The `Reranker` protocol, the built-in one, and how its scores are blended with the first ranking."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, final

from returns.io import IOResult

from memhtml._core.os.arguments import string, strings
from memhtml.effect import Raise
from memhtml.head import HeadView
from memhtml.search._answer import Ranking
from memhtml.search._failures import EmbedderUnavailable
from memhtml.search._models.hub import SAFETENSORS, LocalModel, Published
from memhtml.search._ranking import Ranked, beside_better
from memhtml.search._text.context import previous_of
from memhtml.search._text.corpus import Corpus
from memhtml.search._text.index import IS_LONG, passage_of, record_at
from memhtml.search._text.query import terms_of

if TYPE_CHECKING:
    from memhtml.search._models.bert import Bert

POOL = 30
"""How many of the best records the reranker reads."""

# Rerankers learn from short questions, so past this many terms the weight shrinks in proportion.
_WEIGHT, _SHORT_QUERY = 0.3, 5
# A reranker is right about its favourites, but orders the rest worse than the first ranking does. So its scores,
# scaled from 0 to 1, are raised to this power. Any from 4 to 12 does about as well.
_SHARPNESS = 6
_PREVIOUS_LENGTH = _LONG_READING = 500
_PUBLISHED = Published(
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    SAFETENSORS,
    "index embed --rerank",
)


class Reranker(Protocol):
    """Judges passages against a query. Implement it to rerank with a model of your own."""

    async def score(
        self, query: str, passages: Sequence[str]
    ) -> IOResult[Sequence[float], EmbedderUnavailable]:
        """One number for each passage, on any scale: the higher, the better it answers the query."""
        ...


@final
class CrossEncoder:
    """ms-marco-MiniLM-L6-v2, an English reranker, run on this machine. It needs the ``embed`` extra.

    ``folder`` holds ``tokenizer.json``, ``config.json`` and ``model.safetensors``. Without one, the model is read
    from the Hugging Face cache, where ``SearchIndex.embed(rerank=True)`` downloads it.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._local = LocalModel(_PUBLISHED, folder, _load)

    def __repr__(self) -> str:
        return f"CrossEncoder({self._local.folder!r})"

    async def score(
        self, query: str, passages: Sequence[str]
    ) -> IOResult[Sequence[float], EmbedderUnavailable]:
        """The model's logit for each pair, cut to 256 tokens. Fails without the model or the extra."""
        query, given = string("query", query), strings("passages", passages)
        return await self._local.run(lambda bert: [bert.logit((query, passage)) for passage in given])


def _load(folder: Path) -> Bert:
    from memhtml.search._models.bert import Bert

    return Bert(folder, 256)


def readings_of(heads: Sequence[HeadView], text: Corpus, ranking: Ranking) -> list[list[str]]:
    """What the reranker reads of each of the best records: a turn alone and after the one before, or a note.

    Of a long record it reads the best passages.
    """
    ranked = ranking.ranked
    ids = {hit.id for hit in ranked[:POOL]}
    previous = previous_of(text, ids)
    paths = dict(text.rows("path", previous.values()))
    turns = {id for (id,) in text.rows("", ids, "AND thread IS NOT NULL")}
    long = {id for (id,) in text.rows("", ids, f"AND {IS_LONG}")}
    readings = []
    for hit in ranked[:POOL]:
        record = record_at(heads[hit.part], hit.path)
        passage = ranking.excerpt(hit, record, _LONG_READING).text if hit.id in long else passage_of(record)
        untitled = hit.id in turns or passage.startswith(record.title)
        readings.append([passage if untitled else f"{record.title}. {passage}"])
        if hit.id in previous:
            before = passage_of(record_at(heads[text.place_of(previous[hit.id])], paths[previous[hit.id]]))
            readings[-1].append(f"{before[-_PREVIOUS_LENGTH:]} {passage}")
    return readings


async def reranked(
    fx: Raise[EmbedderUnavailable],
    reranker: Reranker,
    query: str,
    ranked: Sequence[Ranked],
    readings: Sequence[Sequence[str]],
) -> list[Ranked]:
    """Blend the reranker's opinion into the scores. Fails if the reranker does, or if its answer is malformed."""
    passages = [passage for reading in readings for passage in reading]
    scores = await fx(reranker.score(query, passages)) if passages else ()
    if len(scores) != len(passages) or not all(map(math.isfinite, scores)):
        fx.fail(EmbedderUnavailable(reason="the reranker did not give one finite score for each passage"))
    by_passage = dict(zip(passages, map(float, scores), strict=True))
    merits = [sum(map(by_passage.__getitem__, reading)) / len(reading) for reading in readings]
    least, most = min(merits, default=0.0), max(merits, default=0.0)
    merits += [least] * (len(ranked) - len(merits))
    length = sum(term.times for term in terms_of(query))
    weight, blended = _WEIGHT * _SHORT_QUERY / max(length, _SHORT_QUERY), {}
    for hit, merit in zip(ranked, merits, strict=True):
        shares = {arm: (1 - weight) * share for arm, share in hit.shares.items()}
        scaled = (merit - least) / (most - least) if most > least else 1
        shares["reranker"] = weight * scaled**_SHARPNESS
        blended[hit.id] = shares
    blended = beside_better(blended, {hit.id: hit.neighbours for hit in ranked})
    return sorted((hit._replace(shares=blended[hit.id]) for hit in ranked), key=Ranked.order)
