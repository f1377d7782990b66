"""Find the records that say nearly the same in nearly the same words, at a cost in proportion to their number."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

from memhtml._core.format.claims.deep import sentences_in
from memhtml._core.format.paths import workspace_of
from memhtml._core.format.text import LONG_TEXT
from memhtml._core.format.vocabulary import names
from memhtml._core.os.scratch import Spill
from memhtml.record import Record
from memhtml.store._reading.chores import mark_of

_ALIKE = 0.75
_SENTENCE, _WHOLE = "0", "1"
_FILLERS = names("a an the is are was were be of to in on at for by with and that this it its we our")
_NEGATIONS = names("no not never cannot t")
_STEM = 6
# A record is compared with at most the product of these two.
_RAREST_WORDS = 4
_HOLDERS = 6
# Chinese, Japanese and Thai put no space between words, so each of their characters counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"


def alike_in_words(records: Iterable[Record]) -> Iterator[tuple[str, str, float]]:
    """The name of each record, with that of an older one or a long note that shares most of its words, and the share.

    Both are of one workspace. A long note counts as a whole and by each sentence. Two texts that share most words also
    share one of their rarest, so only those that do are compared. Raises ``OSError``.
    """
    texts, frequency = Spill[tuple[int, str, str, frozenset[str]]](), Counter[str]()
    for number, record in enumerate(records):
        # The keys put every sentence before the records, and each of the two by age.
        age = f"{record.created_at}\0{record.path}\0{number:012d}"
        place = f"{workspace_of(record.path) or ''}/{record.memory_type == 'task':d}"
        sentences = sentences_in(record.text) if len(record.body_text) > LONG_TEXT else ()
        parts = {f"{_SENTENCE}{age}{at:09d}": sentence for at, sentence in enumerate(sentences)}
        for key, text in (parts | {f"{_WHOLE}{age}": record.body_text}).items():
            texts[key] = number, record.name, place, (words := _words(text))
            frequency.update(words)
    holders = Spill[tuple[str, ...]]()
    for key, (number, name, place, ours) in texts.items():
        # Of the words that make the first quarter, a text that is alike enough cannot lack them all.
        rarest = sorted(ours, key=lambda word: (frequency[word], word))[: len(ours) // 4 + 1]
        shared = [word for word in rarest if frequency[word] > 1][:_RAREST_WORDS]
        groups = {place + word: holders.get(place + word, ()) for word in shared}
        others = ((other, texts[other]) for other in set().union(*groups.values()) if key.startswith(_WHOLE))
        shares = (
            (_share(ours, theirs), other, named) for other, (at, named, _, theirs) in others if at != number
        )
        share, _, best = max(shares, default=(0.0, "", ""))
        if share >= _ALIKE:
            yield name, best, share
        for word, group in groups.items():
            holders[word] = (*group, key)[-_HOLDERS:]


def duplicate_mark(one: Record, other: Record) -> str:
    """What either record's ``kept`` holds once someone has chosen to have both."""
    return mark_of("duplicate", *sorted((one.content_hash, other.content_hash)))


def state_the_same_values(one: Record, other: Record) -> bool:
    """Whether neither text negates the other, or has a number in place of one of the other's."""
    return _agree(_words(one.body_text), _words(other.body_text))


def _words(text: str) -> frozenset[str]:
    folded = unicodedata.normalize("NFKC", text).casefold()
    found = set(re.findall(rf"[{_UNSPACED}]|\d++(?:[.,:-]\d++)*+|[^\W\d_{_UNSPACED}]++", folded)) - _FILLERS
    return frozenset(word if word[0].isdigit() else word.removesuffix("s")[:_STEM] or word for word in found)


def _share(ours: frozenset[str], theirs: frozenset[str]) -> float:
    common = len(ours & theirs)
    share = common / (len(ours) + len(theirs) - common)
    return share if share >= _ALIKE and _agree(ours, theirs) else 0.0


def _agree(ours: frozenset[str], theirs: frozenset[str]) -> bool:
    own_numbers = (any(word[0].isdigit() for word in own) for own in (ours - theirs, theirs - ours))
    return not all(own_numbers) and ours.isdisjoint(_NEGATIONS) == theirs.isdisjoint(_NEGATIONS)
