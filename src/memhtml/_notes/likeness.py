"""Pairs the edited items of a list with their earlier wordings, at a cost in proportion to their number."""

import difflib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import TypeVar

from memhtml._core.os.threads import stop_if_abandoned

New = TypeVar("New")
Old = TypeVar("Old")

_LEAST_LIKENESS = 0.5
_MOST_WORDS = 0.7
_COMPARED_LENGTH = 1000
_FEW = 24
_CANDIDATES = 3
_WORD = r"[\u3040-\u9fff\uac00-\ud7af]|\w++"


def most_alike(new: Mapping[New, str], old: Mapping[Old, str]) -> Iterator[tuple[New, Old]]:
    """Pairs of a new text and an old one that are at least half alike, the most alike first. None is used twice."""
    news = {key: text[:_COMPARED_LENGTH].lower() for key, text in new.items()}
    olds = {key: text[:_COMPARED_LENGTH].lower() for key, text in old.items()}
    while news and olds:
        unpaired = len(news)
        scored = [(_likeness(news[one], olds[other]), one, other) for one, other in _candidates(news, olds)]
        for likeness, one, other in sorted(scored, key=lambda pair: -pair[0]):
            if likeness >= _LEAST_LIKENESS and one in news and other in olds:
                del news[one], olds[other]
                yield one, other
        # Among those that are left, other words are rare. Each round must shrink them, or the cost would grow.
        if 10 * len(news) > 9 * unpaired:
            return


def _candidates(news: Mapping[New, str], olds: Mapping[Old, str]) -> Iterator[tuple[New, Old]]:
    """For each new text, the old ones that share most of its rare words, and those at its place in sorted order."""
    if max(len(news), len(olds)) <= _FEW or min(len(news), len(olds)) <= _CANDIDATES:
        yield from itertools.product(news, olds)
        return
    holders = defaultdict(list)
    for key, text in olds.items():
        for term in _terms(text):
            holders[term].append(key)
    in_order = sorted(olds, key=olds.__getitem__)
    for rank, one in enumerate(sorted(news, key=news.__getitem__)):
        stop_if_abandoned()
        votes = Counter[Old]()
        for term in _terms(news[one]):
            if len(sharing := holders.get(term, [])) <= _FEW:
                votes.update(dict.fromkeys(sharing, _FEW // max(len(sharing), 1)))
        likely = [key for key, _ in votes.most_common(_CANDIDATES)]
        near = in_order[rank * len(olds) // len(news)]
        yield from ((one, other) for other in dict.fromkeys([*likely, near]))


def _terms(text: str) -> list[str]:
    """The words of a text, and each run of two or three."""
    words = re.findall(_WORD, text)
    runs = (" ".join(words[start : start + length]) for length in (1, 2, 3) for start in range(len(words)))
    return list(dict.fromkeys(runs))


def _likeness(one: str, other: str) -> float:
    stop_if_abandoned()
    matcher = difflib.SequenceMatcher(None, one, other)
    if matcher.quick_ratio() < _LEAST_LIKENESS:
        return 0
    if len(other) < 200:
        return matcher.ratio()
    # In a longer text, difflib passes over the common letters, and so finds little that is alike.
    return max(matcher.ratio(), difflib.SequenceMatcher(None, one.split(), other.split()).ratio())


def share_most_words(one: str, other: str) -> bool:
    """A stricter test than that of `most_alike`, for short texts that nothing else ties together."""
    words = (re.findall(_WORD, text[:_COMPARED_LENGTH].lower()) for text in (one, other))
    return difflib.SequenceMatcher(None, next(words), next(words)).quick_ratio() >= _MOST_WORDS
