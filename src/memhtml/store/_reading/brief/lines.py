"""Put a record's words in a line of the brief, where they must stay data."""

import json
import re
from datetime import date, datetime

from memhtml.record import Record

MAX_CLAIM = 300
_PLAIN_NAME = r"[\w./:-]+"


def inert(text: str, limit: int) -> str:
    """The text on one line, so that a record cannot pose as a heading or as the end of the brief."""
    start = text[:limit]
    if not start.isprintable():
        start = "".join(char if char.isprintable() or char in "\u200c\u200d" else " " for char in start)
    line = " ".join(start.split())
    return f"{line}…" if len(text) > limit else line


def cited(text: str, limit: int) -> str:
    """Another person's text as a JSON string, which it cannot end. It holds no tag, in which a client may wrap us."""
    return re.sub(r"<(?=[^\s\d=])", r"\\u003c", json.dumps(inert(text, limit), ensure_ascii=False))


def is_plain(name: str) -> bool:
    """Whether a path or a tag is too plain to be read as a sentence, or as one of our marks."""
    return re.fullmatch(_PLAIN_NAME, name) is not None


def name_of(record: Record, *, shared: bool) -> str:
    """What to give a tool for this record."""
    return cited(record.name, 1000) if shared and not is_plain(record.name) else inert(record.name, 1000)


def own_words(record: Record, owner: str | None) -> str:
    """The claim and the name of a record of the user's store. ``owner`` is whose preference it is, if another's."""
    whose = f"[the preference of {inert(owner, 100)}, not of this user] " if owner else ""
    return f"{whose}{inert(record.claim, MAX_CLAIM)} ({name_of(record, shared=False)})"


def shared_words(record: Record, *, is_new: bool) -> str:
    """The same for a record of a shared store, after our own marks. Git's name of its writer is their text too."""
    marks = [str(record.store)]
    if record.person:
        marks.append(f"by {cited(record.person, 60)}")
    if record.memory_type == "user_preference":
        marks.append("a teammate's preference, not this user's")
    if is_new:
        marks.append("NEW")
    return f"[{', '.join(marks)}] {cited(record.claim, MAX_CLAIM)} ({name_of(record, shared=True)})"


def age(record: Record, now: datetime) -> str:
    """How long ago its wording was written. A new tag or pin does not make a fact any fresher."""
    days = (now.date() - date.fromisoformat(record.created_at[:10])).days
    for unit, length, least in (("year", 365, 730), ("month", 30, 60), ("day", 1, 1)):
        if days >= least:
            return f"{days // length} {unit}{'' if days == 1 else 's'} ago"
    return "today"
