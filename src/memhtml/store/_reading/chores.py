"""What a record's outline and counters alone say needs a look, and the marks of the items that were kept.

The brief counts these, so nothing here decodes a record or reads git.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from memhtml._core.format.times import is_overdue
from memhtml._core.head.outlines import Outline
from memhtml._core.os.clock import instant

if TYPE_CHECKING:
    from memhtml._core.counters.usage import Usage

TidyKind: TypeAlias = Literal[
    "stale", "conflict", "reworded", "duplicate", "expired", "overdue", "unhelpful", "unread"
]
"""Why a record needs a look, the most pressing first. ``reworded`` is for a text in which a sync kept two wordings."""

OLD = timedelta(days=90)


class Chore(NamedTuple):
    """``grounds`` is what must change, besides the text, for it to come back once it was kept."""

    kind: TidyKind
    record: Outline
    grounds: object = None

    @property
    def mark(self) -> str:
        return mark_of(self.kind, self.record.content_hash, self.grounds)


def mark_of(kind: TidyKind, *grounds: object) -> str:
    """What a record's ``kept`` holds for an item. Every clone computes the same."""
    return f"{kind}-{hashlib.sha256(repr(grounds).encode(errors='replace')).hexdigest()[:8]}"


def chores(records: Iterable[Outline], usage: Mapping[str, "Usage"], now: datetime) -> Iterator[Chore]:
    """The chores that were not kept. An expired record has no other."""
    moment, long_ago = instant(now), instant(now - OLD)
    for record in records:
        used, is_old = usage.get(record.path), record.updated_at < long_ago
        if not (used or is_old or record.valid_until or record.due_at or record.needs_revision):
            continue
        is_open = record.task_status not in (None, "done")
        # A brief shows these to every agent, which counts as no read.
        is_shown = is_open or record.pinned or record.memory_type == "user_preference"
        found: list[Chore] = []
        if record.valid_until and record.valid_until <= moment:
            found.append(Chore("expired", record, record.valid_until))
        else:
            if record.needs_revision:
                found.append(Chore("reworded", record))
            if is_open and record.due_at and is_overdue(record.due_at, now):
                found.append(Chore("overdue", record, record.due_at))
            if used and used.outcome_score < 0:
                found.append(Chore("unhelpful", record, used.reinforcement_count))
            if is_old and not (is_shown or (used and used.access_count)):
                found.append(Chore("unread", record))
        yield from (chore for chore in found if chore.mark not in record.kept) if record.kept else found
