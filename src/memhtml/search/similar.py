"""Find the records that are about a claim by its words alone, for `Store.write`. It is not public."""

from collections.abc import Iterator
from itertools import islice

from memhtml._core.format.model import Record
from memhtml._core.format.text import LONG_TEXT
from memhtml._core.head.filter import Filter
from memhtml._core.head.view import HeadView
from memhtml.effect import Raise
from memhtml.search._caches import Requests, at_tips
from memhtml.search._failures import EmbedderUnavailable, SearchFailure
from memhtml.search._index import SearchIndex, _scope_of
from memhtml.search._results import Hit
from memhtml.search._text.closeness import STEM, close_claim
from memhtml.search._text.index import Snapshot, record_at
from memhtml.search._text.marks import MOST_TERMS, phrases_of
from memhtml.search._text.query import any_of, scrub, terms_of
from memhtml.search._text.snippets import UNITS, excerpt_of

_CANDIDATES = 20
_QUERY_LENGTH = 1000
_BEST = f"""
SELECT path FROM (
    SELECT rowid AS id, bm25(words, 2.0) AS merit FROM words
    WHERE words MATCH ? AND substr(?, rowid + 1, 1) = x'01' ORDER BY merit, id DESC LIMIT {4 * _CANDIDATES}
) CROSS JOIN docs USING (id) ORDER BY merit, moment DESC, path LIMIT {_CANDIDATES}
"""


def is_warm(index: SearchIndex) -> bool:
    """Whether the index has been read lately, so that its caches need little work."""
    return index._head.value is not None


async def records_about(
    fx: Raise[SearchFailure], index: SearchIndex, claim: str, where: Filter, most: int
) -> list[tuple[Record, str]] | None:
    """Up to ``most`` records that are about the claim, best first, each with what it says of it.

    It gives ``None`` where only a search will do: if vectors are on, or the index is pooled. So it does if the index is
    confined, because FTS5 weighs a word by the whole store, which such a caller must learn nothing of.
    """
    scope = _scope_of(fx, where)

    async def look_up(requests: Requests) -> list[tuple[Record, str]] | None:
        [(_, request)] = requests

        def read(text: Snapshot) -> list[tuple[Record, str]]:
            return list(
                islice(_by_words(request.head, text, index._searcher.in_scope(scope, text), claim), most)
            )

        return await index._read(request, read) if isinstance(request.embedder, EmbedderUnavailable) else None

    return None if index._inside or index._pool else await at_tips(fx, [index], look_up, None)


def claim_about(hit: Hit, claim: str) -> str | None:
    """What a hit's record says about ``claim``: its own claim or, if it is long, a sentence of the snippet."""
    return close_claim(claim, hit.record, hit.snippet)


def _by_words(
    head: HeadView, text: Snapshot, in_scope: bytearray, claim: str
) -> Iterator[tuple[Record, str]]:
    """One FTS5 query, whose records are read only until enough are found. It takes a third of the time of a search."""
    terms = terms_of(scrub(claim[:_QUERY_LENGTH].replace('"', " ")))[:MOST_TERMS]
    phrases = dict.fromkeys(phrase for term in terms for phrase, _ in phrases_of(term))
    if not phrases:
        return
    # `close_claim` compares the starts of words, so a word with another ending must be found too.
    starts = dict.fromkeys(f'"{word[:STEM]}"*' for word in phrases if len(word) >= STEM and word.isalpha())
    for (path,) in text.db.execute(_BEST, (" OR ".join((any_of(phrases), *starts)), in_scope)).fetchall():
        record = record_at(head, path)
        snippet = excerpt_of(record.text, terms, (), UNITS).text if len(record.body_text) > LONG_TEXT else ""
        if said := close_claim(claim, record, snippet):
            yield record, said
