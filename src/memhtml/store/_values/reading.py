"""`Values`: the values that the records of one commit hold under their keys."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, TypeAlias, final

import attrs

from memhtml._core.format.values import (
    changed_at,
    exact_text,
    json_object,
    key_parts,
    key_text,
    moment_of,
    options_of,
)
from memhtml._core.head.keys import Holder, holders_between, holders_of_key
from memhtml._core.os.arguments import string, wrong_argument
from memhtml._core.os.clock import instant
from memhtml.head import HeadView
from memhtml.record import Record

if TYPE_CHECKING:
    from memhtml.search import SearchIndex

Key: TypeAlias = tuple[str, ...]

SECOND: Final = timedelta(seconds=1)
_SLACK = 0.05
_LAST = datetime(9999, 12, 31, tzinfo=UTC)
_AFTER_ALL = "\U0010ffff"


@final
@attrs.frozen(kw_only=True)
class KeyedValue:
    """The ``value`` under ``key``, and the ``record`` that holds it.

    A JSON object that a hand has made into something else reads as a text. ``ranked_by`` and ``ttl`` are as they were
    given to `ValueChanges.put`.
    """

    key: tuple[str, ...]
    value: str | dict[str, Any] = attrs.field(hash=False)
    created_at: datetime
    updated_at: datetime
    ranked_by: tuple[str, ...] | None
    ttl: timedelta | None
    expires_at: datetime | None
    record: Record = attrs.field(repr=False)

    def renewal(self, now: datetime) -> datetime | None:
        """The later expiry that a use at ``now`` calls for, unless the value already lasts for its ``ttl`` from then.

        It is a twentieth of the ``ttl`` later than it has to be, so that the uses which follow need no commit.
        """
        if self.ttl is None or self.expires_at is None or self.expires_at - now >= self.ttl:
            return None
        return expiry(now, self.ttl, _SLACK)


def expiry(now: datetime, ttl: timedelta, slack: float = 0) -> datetime:
    """The moment ``ttl`` after ``now``, or the last that a record can state."""
    try:
        return min(now + ttl * (1 + slack), _LAST)
    except OverflowError:
        return _LAST


def whole_second(moment: datetime) -> str:
    """The first date that a record can state which is not before ``moment``."""
    return instant(moment + SECOND if moment.microsecond else moment)


def text_of(name: str, key: Sequence[str], *, may_be_empty: bool = False) -> str:
    """A caller's key as a record states it. Raises ``TypeError`` unless it is a sequence of strings."""
    if isinstance(key, str) or not isinstance(key, Sequence) or not (may_be_empty or any(key)):
        raise wrong_argument(name, "a tuple of strings that are not all empty", key)
    return key_text([string(f"each part of {name}", part) for part in key])


class Values:
    """The values at one commit. It is good only inside the function that `Store.read_values` gave it to.

    A key is a tuple of any strings, compared exactly. A key is *under* each shorter tuple with which it starts. Values
    that have expired are left out, unless ``include_expired`` was asked for.
    """

    def __init__(
        self,
        root: Path,
        view: HeadView,
        now: datetime,
        include_expired: bool,
        index: Callable[[], SearchIndex] | None = None,
    ) -> None:
        self._index = index
        self._root, self._view, self._include_expired = root, view, include_expired
        self.now = now
        """The moment by which expiry is judged."""

    def get(self, key: Sequence[str]) -> KeyedValue | None:
        """The value under this key."""
        found = self._stored(text_of("key", key))
        return found if found and (self._include_expired or not self._has_expired(found)) else None

    def keys(self, under: Sequence[str] = ()) -> Iterator[tuple[str, ...]]:
        """The keys under a prefix, lazily, in an order that is always the same."""
        return (key for key, _ in self._holders(*_bounds(under)))

    def expired(self, under: Sequence[str] = ()) -> Iterator[tuple[str, ...]]:
        """The keys under a prefix whose values have expired."""
        for holder in holders_between(self._view, *_bounds(under)):
            if (key := key_parts(holder.key)) and self._is_past(holder):
                yield key

    def search(
        self, query: str, under: Sequence[str], words: Callable[[KeyedValue], str]
    ) -> Iterator[tuple[tuple[str, ...], float | None]]:
        """Each key under a prefix with its score: those that match, best first, and then the others with ``None``.

        ``words`` gives the text by which a value is ranked, and must depend on nothing else. The texts are indexed in
        memory, and that index is kept for the next search with the same prefix and function. In `Store.read_values`,
        a store that has vectors ranks by meaning too.
        """
        from memhtml.search.scratch import embedder_of, scratch_index

        def read(text: str) -> tuple[Record, str]:
            found = self._stored(text)
            assert found
            return found.record, words(found)

        bounds = _bounds(under)
        listed = {holder.key: (key, holder.blob_sha) for key, holder in self._holders(*bounds)}
        versions = {text: blob_sha for text, (_, blob_sha) in listed.items()}
        index = scratch_index(self._root, (bounds, words))
        embedder = embedder_of(self._index()) if self._index else None
        scores = index.scores(self._view, string("query", query), versions, read, embedder) if listed else {}
        others = (text for text in listed if text not in scores)
        return ((listed[text][0], scores.get(text)) for text in itertools.chain(scores, others))

    def _holders(self, start: str, end: str) -> Iterator[tuple[Key, Holder]]:
        for holder in holders_between(self._view, start, end):
            if (key := key_parts(holder.key)) and (self._include_expired or not self._is_past(holder)):
                yield key, holder

    def _is_past(self, holder: Holder) -> bool:
        """Whether its value has expired. The record is read only if its date, in whole seconds, leaves that open."""
        if holder.expires > instant(self.now + SECOND):
            return False
        found = self._stored(holder.key)
        return found is not None and self._has_expired(found)

    def _has_expired(self, found: KeyedValue) -> bool:
        return found.expires_at is not None and found.expires_at <= self.now

    def _records(self, text: str) -> list[Record]:
        """The active records with this key. The first is the one that counts, which is the last that was changed."""
        records = holders_of_key(self._view, text)
        return sorted(records, key=lambda record: (changed_at(record), record.path), reverse=True)

    def _stored(self, text: str) -> KeyedValue | None:
        records, key = self._records(text), key_parts(text)
        return _held_by(records[0], key) if records and key else None


def _bounds(under: Sequence[str]) -> tuple[str, str]:
    text = text_of("under", under, may_be_empty=True)
    # "0" follows "/" in ASCII.
    return (f"{text}/", f"{text}0") if under else ("", _AFTER_ALL)


def _held_by(record: Record, key: Key) -> KeyedValue:
    options, text = options_of(record), exact_text(record.text)
    parsed = json_object(text) if options.is_json else None
    expires_at = moment_of(record.valid_until) if record.valid_until else None
    if expires_at and options.until and timedelta() <= expires_at - options.until < SECOND:
        expires_at = options.until
    return KeyedValue(
        key=key,
        value=text if parsed is None else parsed,
        created_at=moment_of(record.created_at),
        updated_at=changed_at(record),
        ranked_by=options.ranked_by,
        ttl=options.ttl,
        expires_at=expires_at,
        record=record,
    )
