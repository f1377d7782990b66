"""The rule by which `Store` is sure that two English claims cannot both hold. When in doubt, it says no."""

import functools
import re
from typing import NamedTuple


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_TOKEN = re.compile(r"\w++(?:[-.,:/]\w++)*+[+#%]*+|[$€£<>]|-(?=\d)")
_CONTRACTIONS = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "no longer": "not",
    "n't": " not",
}
_CONTRACTION = re.compile("|".join(_CONTRACTIONS))
_FILLERS = _set("the a an do does now currently still always anymore any")
_NEGATIONS = _set("not never no")
_OPPOSITES = {
    "disabled": "enabled",
    "disable": "enable",
    "forbidden": "allowed",
    "optional": "required",
    "unsupported": "supported",
    "unavailable": "available",
    "inactive": "active",
    "false": "true",
}
_COUNTS = {
    word: str(number)
    for number, word in enumerate(
        ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
    )
}
_REPLACED = _OPPOSITES | _COUNTS
_DROPPED = _FILLERS | _NEGATIONS
_NEGATING = _NEGATIONS.union(_OPPOSITES)
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}\b)")
# What does not change a value: the v of a version, and decimals that are zero.
_SPELLING = re.compile(r"v(?<!\wv)(?=\d+\b)|\.(?<=\d\.)0++(?:\.0++)*+(?!\w|\.\d)")
_UNIT = re.compile(r"(?<!\S)[\d.]++(?!st|nd|rd|th|[ap]m)([a-z]{1,3})(?!\S)")
_MONTHS = _set("january february march april may june july august september october november december")
_PRESENT = _set("is are has have must should will")
_PRONOUNS = _set("we i they you")
_PAST = _set("was were had did went took ran got made sent met came left paid sold bought built wrote spent")
# With one of these, a claim is about some cases only, and so is its opposite.
_HEDGES = _set("some sometimes often might also or")
# After one of these, a number is one of several that may all hold, or names a thing.
_OPEN_ENDED = _set(
    "support supports supported include includes contains accepts fixes closes blocks owns knows likes handles "
    "compatible tested available works depends affects exposes offers allows permits ticket issue bug pr pass passes"
)
# Just after one of these, a number or a date says which one is meant.
_NUMBERED = _set("part chapter step phase episode sprint section page item entry notes minutes log meeting")
_IMPERATIVES = _set("use pin set")
# A thing has one of each of these.
_ATTRIBUTES = _set(
    "owner capital default name lead manager maintainer author ceo cto port version region host address url "
    "color colour status deadline date limit timeout size price location timezone license licence value"
)
_PREPOSITIONS = _set("of for in on at to by with from as and")
_MAX_NAME_WORDS = 3


class _Stance(NamedTuple):
    """What a claim is about, its words apart from negations, and where its ``value`` starts, if that is a name.

    It is ``indefinite`` if it speaks of one thing among several, as "has a meeting on 3 May" does.
    """

    subject: str
    words: tuple[str, ...]
    negated: bool
    value: int | None
    indefinite: bool


def subject_key(claim: str) -> str:
    """A key that two claims share if `surely_contradict` holds for them."""
    return _subject(_tokens(claim))[0]


def surely_contradict(claim: str, other: str) -> bool:
    """Whether one claim negates the other, or gives the same subject another number, date, version or name.

    >>> surely_contradict("The API runs on port 80.", "The API runs on port 443.")
    True
    >>> surely_contradict("Ana is allergic to nuts.", "Ana is allergic to fish.")
    False
    """
    a, b = _stance(claim), _stance(other)
    if a.subject != b.subject or not _HEDGES.isdisjoint(a.words):
        return False
    if a.negated or b.negated:
        return a.negated != b.negated and list(map(_stem, a.words)) == list(map(_stem, b.words))
    if a.value and b.value:
        first, second = a.words[a.value :], b.words[b.value :]
        if first[0][0].isdigit() and second[0][0].isdigit():
            return first != second and _in_like_units(first, second)
        return not (set(first) <= set(second) or set(second) <= set(first))
    return not a.indefinite and _differ_in_one_value(a.words, b.words)


def _differ_in_one_value(a: tuple[str, ...], b: tuple[str, ...]) -> bool:
    if len(a) != len(b):
        return False
    places = [at for at in range(len(a)) if _stem(a[at]) != _stem(b[at])]
    if not places or not all(map(_is_value, a[places[0] : places[-1] + 1])):
        return False
    before = a[: places[0]]
    if not _OPEN_ENDED.isdisjoint(before) or not _PRESENT.isdisjoint(a[places[-1] :]):
        return False
    named = [word for word in before if word not in _PREPOSITIONS]
    if _NUMBERED.intersection(named[-1:]) or not _in_like_units(a[places[0] :], b[places[0] :]):
        return False
    # A number before the verb tells which thing is meant, and an event in the past may happen twice.
    for at, word in enumerate(before):
        if word in _PRESENT:
            return True
        if at and (word in _PAST or word.endswith("ed")):
            return False
    # Either the verb or its plural subject ends in s, unless the subject is a pronoun.
    return len(before) > 1 and (
        before[0] in _IMPERATIVES or any(_stem(word) != word or word in _PRONOUNS for word in before)
    )


def _in_like_units(a: tuple[str, ...], b: tuple[str, ...]) -> bool:
    """Whether two values can be compared as they are written. The same amount may be written in another unit."""
    units = [_UNIT.findall(" ".join(words)) for words in (a, b)]
    return _shape(a) == _shape(b) and units[0] == units[1]


@functools.lru_cache(4096)
def _stance(claim: str) -> _Stance:
    tokens = _tokens(claim)
    subject, words, value = _subject(tokens)
    negated = sum(map(_NEGATING.__contains__, tokens)) % 2 == 1
    return _Stance(subject, words, negated, value, _is_indefinite(tokens))


def _tokens(claim: str) -> list[str]:
    plain = claim.lower().replace("\u2019", "'")
    # Every record's claim comes through here, and few have what these patterns replace.
    if "n't" in plain or "cannot" in plain or "no longer" in plain:
        plain = _CONTRACTION.sub(lambda found: _CONTRACTIONS[found[0]], plain)
    if "," in plain:
        plain = _THOUSANDS.sub("", plain)
    plain = _SPELLING.sub("", plain).removesuffix(".")
    return plain.split() if plain.replace(" ", "").isalnum() else _TOKEN.findall(plain)


def _subject(tokens: list[str]) -> tuple[str, tuple[str, ...], int | None]:
    """The ``subject``, ``words`` and ``value`` of a `_Stance`."""
    words = tuple([_REPLACED.get(token, token) for token in tokens if token not in _DROPPED])
    value = _start_of_name(words) if tokens[:1] != ["a"] and tokens[:1] != ["an"] else None
    return _shape(words) if value is None else " ".join(words[:value]), words, value


def _is_indefinite(tokens: list[str]) -> bool:
    for at, token in enumerate(tokens) if "a" in tokens or "an" in tokens else ():
        if at and token in ("a", "an"):
            is_measure = "of" in tokens[at : at + 4] or not _ATTRIBUTES.isdisjoint(
                tokens[at:]
            )  # "a TTL of 60"
            return not is_measure and not any(map(_is_value, tokens[: at + 2]))
    return False


def _start_of_name(words: tuple[str, ...]) -> int | None:
    """Where the value starts in a claim such as "the owner of billing is Team Red"."""
    if "is" not in words:
        return None
    start = words.index("is") + 1
    subject, value = words[: start - 1], words[start:]
    if not subject or not 0 < len(value) <= _MAX_NAME_WORDS or not _PREPOSITIONS.isdisjoint(value):
        return None
    head = next(
        (subject[at - 1] for at in range(1, len(subject)) if subject[at] in _PREPOSITIONS), subject[-1]
    )
    is_participle = len(value[-1]) > 5 and value[-1].endswith(("ed", "ing", "able"))
    return start if (head in _ATTRIBUTES or subject[0] == "default") and not is_participle else None


def _shape(words: tuple[str, ...]) -> str:
    return " ".join(map(_shape_of_word, words))


@functools.lru_cache(16384)
def _shape_of_word(word: str) -> str:
    return "#" if _is_value(word) else _stem(word)


def _is_value(word: str) -> bool:
    return word in _MONTHS or word.removeprefix("v")[:1].isdigit()


def _stem(word: str) -> str:
    """The word without the ending of a plural or a third person."""
    if word == "has":
        return "have"
    if len(word) < 4 or not word.endswith("s") or word.endswith(("ss", "us", "is")) or word[0].isdigit():
        return word
    return re.sub("ies$", "y", word) if word.endswith("ies") else re.sub("(?:(?<=ss|ch|sh)e)?s$", "", word)
