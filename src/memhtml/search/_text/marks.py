"""Find where a text holds the terms of a query. FTS5 could only say where they are in the text as it is indexed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import Stemmer

from memhtml.search._text.query import Term, as_part, camel_parts, fold, prepare, spells, words_of

VARIANT = 0.5
"""What another spelling or a part of a term is worth in a passage."""

MOST_TERMS = 64
"""How many terms of a query are looked for in passages."""

_KEPT_WORDS = 8192


class Mark(NamedTuple):
    """The characters from ``start`` to ``end`` are the term of this number, or a variant that has less ``worth``."""

    start: int
    end: int
    term: int
    worth: float


def phrases_of(term: Term) -> Iterator[tuple[str, float]]:
    """Each run of words that stands for the term, with its worth."""
    yield from ((form, 1.0) for form in term.forms)
    others = (*term.respellings, *(form for part in term.parts for form in part.forms))
    yield from ((phrase, VARIANT) for phrase in dict.fromkeys(others) if phrase not in term.forms)


def marks_in(text: str, terms: Sequence[Term]) -> list[Mark]:
    """Every match of the terms, in the order of the text. Matches may overlap."""
    words = _Words(text)
    marks: list[Mark] = []
    for number, term in enumerate(terms[:MOST_TERMS]):
        spelling = re.compile(re.escape(term.literal), re.IGNORECASE) if term.literal else None
        if spelling and not term.forms:
            marks += (Mark(*found.span(), number, 1.0) for found in spelling.finditer(text))
        for phrase, worth in phrases_of(term):
            for start, end in words.places_of(phrase):
                mark = Mark(start, end, number, worth)
                marks.append(_spelled(text, mark, term.literal, spelling) if spelling else mark)
    return sorted(marks)


def joined(marks: Iterable[Mark]) -> tuple[tuple[int, int], ...]:
    """The places of sorted marks, with those that overlap or touch made one."""
    places: list[tuple[int, int]] = []
    for start, end, _, _ in marks:
        if places and start <= places[-1][1]:
            places[-1] = places[-1][0], max(end, places[-1][1])
        else:
            places.append((start, end))
    return tuple(places)


def _spelled(text: str, mark: Mark, literal: str, spelling: re.Pattern[str]) -> Mark:
    """The mark with the punctuation of its term, or as a variant if the text has other punctuation."""
    slack = max(len(literal) - (mark.end - mark.start), 0)
    start, end = max(mark.start - slack, 0), mark.end + slack
    if not spells(fold(text[max(start - 2, 0) : end + 2]), literal):
        return mark._replace(worth=VARIANT)
    if found := spelling.search(text, start, end):
        return mark._replace(start=min(mark.start, found.start()), end=max(mark.end, found.end()))
    return mark


@lru_cache(_KEPT_WORDS)
def _key(word: str) -> str:
    # SQLite's stemmer leaves the shortest words alone too. A stemmer is cheap to make, and not safe to share.
    return Stemmer.Stemmer("porter", 0).stemWord(word) if len(word) > 2 else word


@lru_cache(_KEPT_WORDS)
def _keys(word: str) -> tuple[str, ...]:
    """The stems by which a word of a text is found."""
    return tuple(map(_key, (fold(word).strip(), *camel_parts(word).split())))


@lru_cache(_KEPT_WORDS)
def _stems(phrase: str) -> tuple[str, ...]:
    return tuple(map(_key, phrase.split()))


def _words_in(text: str) -> tuple[list[str], list[re.Match[str]]]:
    """The words that the index makes of the text, and for each a match that has its place."""
    if text.replace("…", "").isascii():  # a snippet that was cut has an ellipsis
        places = list(re.finditer("[A-Za-z0-9]+", text))
        return [found[0] for found in places], places
    roles = text.translate({ord(character): _role(character) for character in set(text)})
    places = list(re.finditer("Hj+|Aj*|[wHj]+", roles))
    words = [text[start:end] for start, end in map(re.Match.span, places)]
    if all(word.isascii() or len(_pieces(word)) == 1 for word in set(words)):
        return words, places
    pieces = list(map(_pieces, words))
    return [*chain(*pieces)], [found for found, own in zip(places, pieces, strict=True) for _ in own]


@lru_cache(_KEPT_WORDS)
def _role(character: str) -> str:
    """A letter for what the index makes of a character, or a space if that is no word.

    ``w`` is a part of a word, ``A`` stands alone, and ``H`` starts a Hangul syllable that is spelled in its letters.
    ``j`` joins the character before it, as the rest of that syllable does, and the mark that voices a kana.
    """
    if "\u1161" <= character <= "\u11c2" or character in "\u3099\u309a\uff9e\uff9f":
        return "j"
    if "\u1100" <= character <= "\u1112":
        return "H"
    indexed = prepare(character)
    if " " in indexed:
        return " " if indexed.isspace() else "A"
    return "w" if words_of(indexed) or not indexed else " "


@lru_cache(_KEPT_WORDS)
def _pieces(word: str) -> Sequence[str]:
    """The word, or the several that the index makes of it, as it does of ``½`` and of the Thai vowel in ``น้ำ``."""
    pieces = () if word.isascii() else words_of(prepare(word))
    return pieces if len(pieces) > 1 else (word,)


class _Words:
    """The words of one text, by their English stems."""

    def __init__(self, text: str) -> None:
        self._words, self._places = _words_in(text)
        self._numbers: dict[str, list[int]] = {}
        for number, word in enumerate(self._words):
            self._numbers.setdefault(word, []).append(number)
        self._spellings: dict[str, set[str]] = {}
        for word in self._numbers:
            for key in _keys(word):
                self._spellings.setdefault(key, set()).add(word)

    def places_of(self, phrase: str) -> Iterator[tuple[int, int]]:
        if not self._spellings.keys() >= set(stems := _stems(phrase)):
            return
        first, *rest = map(self._spellings.__getitem__, stems)
        if phrase.startswith(as_part("")):
            first, rest = first.intersection(*rest), []
        for number in (number for word in first for number in self._numbers[word]):
            following = self._words[number + 1 : number + 1 + len(rest)]
            if sum(word in words for word, words in zip(following, rest, strict=False)) == len(rest):
                yield self._places[number].start(), self._places[number + len(rest)].end()
