"""`OwnWords`: the variants of a word that a confined search may use.

The vocabulary lists the words of every workspace, and of records that are gone. So a word is taken only if a record
that counts would have put it there, and limits are applied only to the words that are taken.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from memhtml._core.os.threads import stop_if_abandoned
from memhtml.search._text import vocabulary
from memhtml.search._text.corpus import COUNTED, TEXT, Corpus, Part
from memhtml.search._text.index import record_at, texts_of
from memhtml.search._text.query import any_of, as_part, as_words, camel_parts, fold, words_of

# Past this many words to ask FTS5 about, the text of the records that count is searched once for them all.
_MOST_ASKED = 2000


class OwnWords:
    """Each method gives folded words, lazily and shortest first. They raise ``sqlite3.Error`` and `HeadCacheError`."""

    def __init__(self, text: Corpus) -> None:
        self._text = text

    def inflections(self, typed: str) -> Iterator[str]:
        words = _shortest_first(vocabulary.inflections(self._text, typed, every=True))
        return (fold(word) for word in words if self._is_inflected(word))

    def completions(self, start: str) -> Iterator[str]:
        keys = _shortest_first(vocabulary.completions(self._text, start, every=True))
        yield from filter(self._is_held, keys[:_MOST_ASKED])
        if rest := keys[_MOST_ASKED:]:
            yield from filter(self._is_held, filter(self._starting_with(start).__contains__, rest))

    def corrections(self, word: str) -> Iterator[str]:
        return filter(self._is_held, _shortest_first(vocabulary.corrections(self._text, word, self._is_held)))

    def _is_held(self, key: str) -> bool:
        return any(key in map(fold, words) for words in self._words_of_holders(key, inflected=False))

    def _is_inflected(self, word: str) -> bool:
        return any(word in words for words in self._words_of_holders(fold(word), inflected=True))

    def _words_of_holders(self, key: str, *, inflected: bool) -> Iterator[Iterable[str]]:
        """What each record that counts and has this word gives to the vocabulary.

        The index cannot say that. It has no accents, and also has words that are not listed, as in full-width letters.
        """
        if words_of(key) != [key]:
            return
        condition = "NOT english" if inflected else "1"
        holders = (
            f"path, {TEXT} FROM words CROSS JOIN docs ON id = words.rowid "
            f"WHERE words MATCH :phrase AND {COUNTED} AND {condition} AND instr({TEXT}, :key)"
        )
        forms = key, as_part(key)
        for part in self._text.parts:
            for path, text in _rows(part, holders, phrase=any_of(forms), key=key):
                # FTS5 matches by the stem.
                if not set(forms).isdisjoint(words_of(text)):
                    whole = " ".join(texts_of(record_at(part.head, path)))
                    parts = [] if inflected else as_words(camel_parts(whole))
                    yield vocabulary.listed_words([whole, *parts])

    def _starting_with(self, start: str) -> set[str]:
        """At least the words with this start that the records that count have."""
        texts = f"{TEXT} FROM words WHERE {COUNTED} AND instr({TEXT}, :start)"
        pieces = re.compile(rf"{re.escape(start)}\S*")
        return {
            word
            for part in self._text.parts
            for (text,) in _rows(part, texts, start=start)
            for word in words_of(" ".join(pieces.findall(text)))
        }


def _shortest_first(words: Iterable[str]) -> list[str]:
    return sorted(sorted(set(words)), key=len)


def _rows(part: Part, query: str, **named: object) -> Iterator[Any]:
    stop_if_abandoned()
    with closing(part.text.db.execute(f"SELECT {query}", {"counted": part.counted, **named})) as rows:
        yield from rows
