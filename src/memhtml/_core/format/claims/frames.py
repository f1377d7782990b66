"""Frame keys, which show that two claims give a value to the same thing and so may conflict."""

import re

from memhtml._core.format.model import Record
from memhtml._core.format.text import flatten

_LAST_LINKING_WORD = re.compile(r"(.*\b(?:of|is|in|to|by|as)) (.+)", re.ASCII | re.DOTALL)
_MIN_FRAME_WORDS = 3
_MAX_VALUE_WORDS = 6


def frame_key(claim: str) -> str | None:
    """The claim in lower case, up to its last linking word; ``None`` unless a short value follows that.

    >>> frame_key("The owner of the billing queue is Team Red.")
    'the owner of the billing queue is'
    """
    frame = _frame(claim)
    return frame[0] if frame else None


def agree(a: Record, b: Record) -> bool:
    """Whether two records that share a frame key restate each other rather than conflict."""
    if a.memory_type == b.memory_type == "verdict" and _plain(a.title) != _plain(b.title):
        return False
    first, second = _frame(a.claim), _frame(b.claim)
    if first and second and first[1] == second[1]:
        return True
    return _plain(a.claim) == _plain(b.claim)


def _frame(claim: str) -> tuple[str, str] | None:
    found = _LAST_LINKING_WORD.match(flatten(claim))
    if not found:
        return None
    frame, rest = found.groups()
    value = rest.removesuffix(".") or rest
    if frame.count(" ") + 1 < _MIN_FRAME_WORDS or value.count(" ") + 1 > _MAX_VALUE_WORDS:
        return None
    return frame.lower(), value.lower()


def _plain(text: str) -> str:
    return flatten(text).lower().removesuffix(".")
