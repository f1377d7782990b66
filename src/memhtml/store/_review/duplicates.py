"""Find the records that say nearly the same in nearly the same words, at a cost in proportion to their number."""

import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence

from memhtml._core.format.claims.deep import LONG_TEXT, sentences_in
from memhtml._core.format.paths import workspace_of
from memhtml._core.format.vocabulary import names
from memhtml.record import Record
from memhtml.store._reading.chores import mark_of

_ALIKE = 0.75
_FILLERS = names("a an the is are was were be of to in on at for by with and that this it its we our")
_NEGATIONS = names("no not never cannot t")
_STEM = 6
# A record is compared with at most the product of these two.
_RAREST_WORDS = 4
_HOLDERS = 6
# Chinese, Japanese and Thai put no space between words, so each of their characters counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"


def alike_in_words(records: Sequence[Record]) -> Iterator[tuple[Record, Record, float]]:
    """Each record with an earlier one of its workspace, or a long note, that shares most of its words, and the share.

    A long note counts as a whole and by each sentence. Two texts that share most words also share one of their
    rarest, so only those that do are compared.
    """
    notes = (record for record in records if len(record.body_text) > LONG_TEXT)
    sentences = [(note, sentence) for note in notes for sentence in sentences_in(note.text)]
    texts = [*sentences, *((record, record.body_text) for record in records)]
    words = [_words(text) for _, text in texts]
    frequency = Counter(word for found in words for word in found)
    holders: dict[object, deque[int]] = defaultdict(lambda: deque(maxlen=_HOLDERS))
    for at, ((record, _), ours) in enumerate(zip(texts, words, strict=True)):
        # Of the words that make the first quarter, a text that is alike enough cannot lack them all.
        rarest = sorted(ours, key=lambda word: (frequency[word], word))[: len(ours) // 4 + 1]
        place = workspace_of(record.path), record.memory_type == "task"
        groups = [
            holders[place, word] for word in [word for word in rarest if frequency[word] > 1][:_RAREST_WORDS]
        ]
        others = {
            other
            for group in groups
            for other in group
            if at >= len(sentences) and texts[other][0] is not record
        }
        share, best = max(((_share(ours, words[other]), other) for other in others), default=(0.0, 0))
        if share >= _ALIKE:
            yield record, texts[best][0], share
        for group in groups:
            group.append(at)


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
