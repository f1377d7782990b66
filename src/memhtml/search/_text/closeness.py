"""Whether a hit is about the same thing as a claim. A hit's score cannot say, since it is relative to the best."""

import re

from memhtml._core.format.model import Record
from memhtml._core.format.text import LONG_TEXT
from memhtml.search._text.query import STOP_WORDS, prepare

STEM = 5
"""Words are compared by so many of their first letters, which ignores most endings in most languages."""

_MOST_CHARACTERS = 2000


def close_claim(claim: str, record: Record, snippet: str) -> str | None:
    """The sentence of a long record's snippet that has half of ``claim``, or else the record's claim if it is close."""
    if len(record.body_text) > LONG_TEXT:
        from memhtml._core.format.claims.deep import (
            sentences_shown,  # a search starts without the rules for claims
        )

        ours = set(_stems(claim))
        sentences = sentences_shown(snippet, record.text)
        shared = {
            sentence: len(ours.intersection(_stems(sentence))) for sentence in (record.claim, *sentences)
        }
        if shared[best := max(shared, key=shared.__getitem__)] >= max(2, len(ours) / 2):
            return best
    return record.claim if _is_close(claim, record) else None


def _is_close(claim: str, record: Record) -> bool:
    """Whether the record's claim shares the subject or much of ``claim``, or its text has most of it.

    Only telling words count, and the first of them stands for the subject.
    """
    ours, theirs = _stems(claim), _stems(record.claim)
    shared = set(ours) & set(theirs)
    if not shared.isdisjoint((*ours[:1], *theirs[:1])):
        return True
    if len(shared) >= max(2, min(len(ours), len(theirs)) / 3):
        return True
    return len(set(ours).intersection(_stems(record.text))) >= max(2, len(ours) * 2 / 3)


def _stems(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+(?:'\w+)?", prepare(text[:_MOST_CHARACTERS]))
    telling = (word.partition("'")[0] for word in words if word not in STOP_WORDS)
    return list(dict.fromkeys(word.removesuffix("s")[:STEM] for word in telling))
