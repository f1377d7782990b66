"""A parsed record, and the draft from which a new one is made."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import final

import attrs

from memhtml._core.format.fields import Given, Stored
from memhtml._core.format.html.markdown import article_text
from memhtml._core.format.vocabulary import MEMORY_TYPES, MemoryType, in_listed_case
from memhtml._core.os.clock import instant
from memhtml._values import frozen


@final
@frozen
class Edge:
    """A link from the record that holds it. ``rel`` is in underscore form, ``href`` as written."""

    rel: str
    href: str


@final
@frozen
class Facet:
    """A ``<dd>`` of the article, named by the ``<dt>`` before it."""

    name: str
    value: str


@final
@frozen(kw_only=True)
class Record(Stored):
    """One valid memory file. Dates are kept as written, and what the file does not state is ``None``.

    ``content_hash`` is computed from the article; ``stated_hash`` is what the file claims, and may be wrong.
    ``html`` is the whole text as given. ``path`` and ``blob_sha`` are empty unless a store gave the record.

    A `StoreGroup` also sets ``store``, and ``shares_path`` if another of its stores has a record at that path. For a
    shared store it sets ``person`` to git's name of whoever wrote the text.
    """

    path: str = ""
    blob_sha: str = ""
    content_hash: str
    frame_key: str | None = None
    claim: str
    event_at: str | None = None
    links: tuple[Edge, ...] = ()
    facets: tuple[Facet, ...] = ()
    body_text: str = attrs.field(repr=False)
    warnings: tuple[str, ...] = ()
    html: str = attrs.field(repr=False)
    store: str | None = None
    shares_path: bool = False
    person: str | None = None

    @property
    def name(self) -> str:
        """What leads back to just this record: its path, or ``STORE:PATH`` if it ``shares_path``."""
        return f"{self.store}:{self.path}" if self.shares_path else self.path

    @property
    def text(self) -> str:
        """The prose as it was written, or other markup as Markdown. It is read from ``html`` on each use."""
        return article_text(self.html)

    @property
    def archived(self) -> bool:
        """Whether the record lies under ``archive/``. Its ``status`` plays no part."""
        return self.path.startswith("archive/")

    @property
    def expired(self) -> bool:
        """Whether the record is active, and its ``valid_until`` has passed."""
        return not self.archived and has_ended(self.valid_until, instant())


def has_ended(valid_until: str | None, now: str) -> bool:
    """Whether a fact with this end no longer holds at ``now``. `Filter` asks the same in SQL."""
    return valid_until is not None and valid_until <= now


def is_live(record: Record, now: str) -> bool:
    """Whether the record is neither archived nor expired at ``now``."""
    return not record.archived and not has_ended(record.valid_until, now)


def _memory_type(value: MemoryType | None) -> MemoryType | None:
    return in_listed_case(value, MEMORY_TYPES)


def _expiry(value: str | date | timedelta | None) -> str | None:
    if isinstance(value, timedelta):
        return f"{int(value.total_seconds())}s"
    if isinstance(value, date):
        return instant(value) if isinstance(value, datetime) else value.isoformat()
    return value


def _edges(values: Iterable[Edge]) -> tuple[Edge, ...]:
    return tuple(values)


@final
@frozen(kw_only=True)
class Draft(Given):
    """A record that is not yet written. It is checked when it is rendered, not when it is built.

    The content is ``article_html`` unless that is blank, and otherwise prose: ``claim`` followed by ``body``,
    or ``body`` alone, whose first sentence is then the claim. ``memory_type`` may be in any letter case. Without
    it a new record is ``semantic``, and a correction keeps the old type. An unusable ``path`` is ignored, or
    refused if ``strict_path`` is set. A time may be in any form of ISO 8601, and is stored as UTC.

    ``expires`` sets ``valid_until``. It is a time, or a span from the moment of writing: ``14d``, or a ``timedelta``.

    A store refuses prose that shows a block tag such as ``<p>``, unless ``literal`` says that it is meant.
    ``literal`` also keeps the indentation of a first line that looks like code.
    ``article_data`` has ``(name, value)`` pairs, each of which becomes a ``data-`` attribute of the ``<article>``.
    """

    memory_type: MemoryType | None = attrs.field(default=None, converter=_memory_type)
    body: str = ""
    claim: str | None = None
    article_html: str | None = None
    path: str | None = None
    strict_path: bool = False
    workspace: str | None = None
    links: tuple[Edge, ...] = attrs.field(default=(), converter=_edges)
    literal: bool = False
    expires: str | None = attrs.field(default=None, converter=_expiry)
    article_data: tuple[tuple[str, str], ...] = ()
