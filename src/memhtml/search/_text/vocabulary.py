"""The words of a store as they were written, and those among them that are variants of a query's word.

FTS5 keeps only English stems. So the table ``vocabulary`` lists the words themselves, under their folded spelling.
Those of records that may not be English are listed again as ``inflected``. The table is only added to: a word
that no record holds any more matches nothing, and changes no answer.
"""

import functools
import re
import sqlite3
import threading
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import Stemmer

from memhtml._core.os.cache import insert_rows
from memhtml.search._text.query import SHORTEST_ID, fold, words_of

# Snowball's stemmers, by the first word of a letter's Unicode name.
_LANGUAGES = {
    "ARABIC": "arabic persian",
    "ARMENIAN": "armenian",
    "CYRILLIC": "russian serbian",
    "DEVANAGARI": "hindi nepali",
    "GREEK": "greek",
    "HEBREW": "yiddish",
    "LATIN": """basque catalan czech danish dutch esperanto estonian finnish french german hungarian indonesian irish
        italian lithuanian norwegian polish portuguese romanian serbian sesotho spanish swedish turkish""",
    "TAMIL": "tamil",
}
# These also take prefixes off, so a word is listed under its stem too.
_PREFIXING = ("arabic", "indonesian")
# Common English words that are not words of the languages above.
_ENGLISH = re.compile(r"\b(?:[Tt]h(?:e|at|is|ey)|[Ww]h(?:at|en|ich)|[Yy]our?|with|from|should|were|uses)\b")
_FOREIGN_WORD = re.compile(r"[^\W\0-\x7f]\w*")
_SHORTEST_STEM, _SHORTEST_START, _SHORTEST_TYPO, _LONGEST_WORD = 3, 4, 5, 64
# A word of this length is taken for a typo even if it also lacks an ending of that length.
_LONG_TYPO, _LONGEST_ENDING = 7, 2
_MOST_NEIGHBOURS = 2000
# A stemmer has state, and must not be used by two threads at once.
_stemmers = threading.local()


class _Readable(Protocol):
    """One index's connection, or a corpus of several."""

    def execute(self, query: str, values: Sequence[object], /) -> Iterable[Any]: ...


def is_english(text: str) -> bool:
    """Whether a text is surely English, so that no other language's endings are looked for in it."""
    if text.isascii():
        return _ENGLISH.search(text) is not None
    # A note in another language may quote English, or code with keywords such as "from" and "this".
    return len(_ENGLISH.findall(text)) >= max(len(_FOREIGN_WORD.findall(text)), 1)


def _stemmer(language: str) -> Stemmer.Stemmer:
    made: dict[str, Stemmer.Stemmer] = vars(_stemmers)
    if language not in made:
        made[language] = Stemmer.Stemmer(language, 0)
    return made[language]


def _stem(language: str, word: str) -> str:
    return fold(_stemmer(language).stemWord(word))


@functools.cache
def _languages(letter: str) -> list[str]:
    return _LANGUAGES.get(unicodedata.name(letter, "").partition(" ")[0], "").split()


def list_words(db: sqlite3.Connection, pieces: Iterable[str], *, inflected: bool) -> None:
    """Add to the table the words in these pieces of text."""
    rows = _rows(sorted(_distinct_words(pieces)), inflected)
    insert_rows(db, "vocabulary", f"{inflected:d}, ?, ?", list(rows), if_new=True)


def listed_words(pieces: Iterable[str]) -> Iterator[str]:
    """The words that `list_words` adds for these pieces of text."""
    return (word for _, word in _rows(_distinct_words(pieces), inflected=False))


def _distinct_words(pieces: Iterable[str]) -> set[str]:
    return set(words_of(unicodedata.normalize("NFC", " ".join(pieces).lower())))


def _rows(words: Iterable[str], inflected: bool) -> Iterator[tuple[str, str]]:
    for word in words:
        shortest = SHORTEST_ID if word.isdigit() else _SHORTEST_STEM
        if shortest <= len(word) <= _LONGEST_WORD and (word.isascii() or _languages(word[0])):
            yield (key := fold(word)), word
            if inflected:
                stems = (_stem(language, word) for language in _languages(word[0]) if language in _PREFIXING)
                yield from ((stem, word) for stem in stems if not key.startswith(stem))


def _starting_with(db: _Readable, start: str, *, every: bool, inflected: bool = False) -> list[str]:
    listed = "SELECT word FROM vocabulary WHERE inflected = ? AND key >= ? AND key < ?"
    limit = "" if every else f"ORDER BY length(key), key LIMIT {_MOST_NEIGHBOURS}"
    return [word for (word,) in db.execute(f"{listed} {limit}", (inflected, start, start + "\U0010ffff"))]


def inflections(db: _Readable, typed: str, *, every: bool = False) -> Iterator[str]:
    """The words, with their accents, that have the same stem as this one in some language of its script.

    Only the shortest words that start alike are tried, unless ``every`` one is to be.
    """
    key = fold(typed)
    by_start: dict[str, list[str]] = {}
    for language in _languages(typed[0]):
        stem_of = _stemmer(language).stemWord
        if len(stem := fold(stem_of(typed))) < _SHORTEST_STEM:
            continue
        # A stemmer may respell the end of a stem, or all of it in another script.
        shared = len(stem) if key.startswith(stem) else _shared_length(stem, key)
        start = stem if language in _PREFIXING else key[: max(shared - 1, _SHORTEST_STEM)]
        if start not in by_start:
            by_start[start] = _starting_with(db, start, every=every, inflected=True)
            if every and typed.isalpha():
                # No stemmer takes a digit off, and there may be a name such as user1234 for each record.
                by_start[start] = [word for word in by_start[start] if not word[-1].isdigit()]
        if words := by_start[start]:
            yield from [word for word in words if fold(stem_of(word)) == stem]


def completions(db: _Readable, word: str, *, every: bool = False) -> Iterator[str]:
    """The shortest words that start with this one, or ``every`` one. A short number is not the start of anything."""
    if len(word) >= (SHORTEST_ID if word.isdigit() else _SHORTEST_START):
        yield from (key for key in map(fold, _starting_with(db, word, every=every)) if key.startswith(word))


def corrections(db: _Readable, word: str, is_held: Callable[[str], bool]) -> Iterator[str]:
    """The words that differ by one letter added, dropped or changed, or by two swapped.

    A long word may also lack their ending, or have a plural's ``s`` that they lack, unless a nearer word ``is_held``.
    """
    if len(word) < _SHORTEST_TYPO or not word.isalpha():
        return
    # One typo leaves the part before the middle letter as it was, or the part after it.
    bare, ending = (word.removesuffix("s"), _LONGEST_ENDING) if len(word) >= _LONG_TYPO else (word, 0)
    middle = len(bare) // 2
    alike = "length(key) BETWEEN ? AND ? AND (key GLOB ? OR instr(key, ?))"
    values = len(bare) - 1, len(word) + 1 + ending, f"{bare[:middle]}*", bare[middle + 1 :]
    near = db.execute(f"SELECT word FROM vocabulary WHERE inflected = 0 AND {alike}", values)
    keys = [fold(other) for (other,) in near]
    exact = [key for key in keys if _one_typo_apart(word, key) and is_held(key)]
    yield from exact or (
        key
        for key in keys
        if _one_typo_apart(bare, key) or any(_one_typo_apart(word, key[: -1 - cut]) for cut in range(ending))
    )


def _shared_length(one: str, other: str) -> int:
    """How many letters two words have in common at their start."""
    differing = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _one_typo_apart(one: str, other: str) -> bool:
    same = _shared_length(one, other)
    one, other = one[same:], other[same:]
    swapped = one[1::-1] + one[2:]
    return other in (one[1:], swapped) or other[1:] in (one, one[1:])
