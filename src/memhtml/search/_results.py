"""The results of searches and of the other methods of `SearchIndex`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias, final

import attrs

from memhtml._core.format.model import Record
from memhtml._values import frozen
from memhtml.search._text.marks import joined, marks_in
from memhtml.search._text.query import Term

if TYPE_CHECKING:
    from memhtml._core.format.staleness import RecordCheck

Arm: TypeAlias = Literal["fts", "vector", "recency", "salience", "reranker"]
"""One source of a hit's score: words, meaning, age, use, or the reranker if it is on."""

# The share of records that must have a vector. With fewer, those that have one would crowd out the rest.
COVERAGE_FLOOR = 0.95
"""The share of the records that must have a vector for a search to use vectors."""


@final
@frozen(kw_only=True)
class Passage:
    """The lines of a record's ``text`` from which a part of a snippet comes. They count from 1, and include the last.

    ``headings`` are those that it is under, outermost first.
    """

    first_line: int
    last_line: int
    headings: tuple[str, ...] = ()


@final
@frozen(kw_only=True)
class Hit:
    """One record found. ``score`` lies between 0 and 1, and compares only with others of the same answer.

    ``shares`` splits the score among the arms used. ``contradicted_by`` holds the paths of the live records
    that are joined to this one by a ``contradicts`` edge, whichever of the two carries it. A ``weak`` hit
    has little in common with the query, whatever its rank. ``snippet`` is the text of a short record, or the best
    ``passages`` of a long one. `Store.search` sets ``check`` if the record has citations. From a `StoreGroup`,
    ``outdated_by`` names the shared record that once said the same, as it is now: corrected, edited or archived.
    """

    record: Record
    score: float
    shares: Mapping[Arm, float] = attrs.field(hash=False)
    snippet: str
    contradicted_by: tuple[str, ...] = ()
    weak: bool = False
    check: "RecordCheck | None" = None
    passages: tuple[Passage, ...] = ()
    outdated_by: str | None = None
    _terms: Sequence[Term] = attrs.field(default=(), eq=False, repr=False)

    @property
    def path(self) -> str:
        """The record's path."""
        return self.record.path

    @property
    def store(self) -> str | None:
        """The name of the record's store, if several were searched."""
        return self.record.store

    @property
    def matches(self) -> tuple[tuple[int, int], ...]:
        """Where the snippet holds the query's terms, in order. Each is ``snippet[start:end]``."""
        return joined(marks_in(self.snippet, self._terms))


@final
@frozen(kw_only=True)
class SearchAnswer:
    """The hits at one commit, best first, with the ``arms`` that ranked them and why any was ``dropped``.

    ``vector_coverage`` is the share of the store's records that had a vector. ``scope_empty`` says that the
    filters admit no record at all; ``archived_matches`` then counts the archived records that they would admit,
    and ``archived`` holds the first of those.

    Where several stores were searched, ``head_shas`` has the commit of each by its name, and ``head_sha`` is the first.
    """

    hits: tuple[Hit, ...]
    head_sha: str
    arms: tuple[Arm, ...]
    dropped: Mapping[Arm, str] = attrs.field(hash=False)
    vector_coverage: float = 0.0
    scope_empty: bool = False
    archived_matches: int = 0
    archived: tuple[Record, ...] = ()
    head_shas: Mapping[str, str] = attrs.field(factory=dict, hash=False)


@final
@frozen(kw_only=True)
class NearDuplicate:
    """An active record that says nearly the same as another. ``similarity`` is the cosine of their vectors."""

    path: str
    similarity: float


@final
@frozen(kw_only=True)
class IndexStatus:
    """The index at one commit. ``skipped`` maps each HTML file that is not a valid record to the reason.

    ``embedded`` of the ``records`` have a vector from ``model``, and ``newly_embedded`` got it in this call.
    When there is no model, ``why_no_model`` gives the reason. ``reranks`` says whether a reranker is on.
    """

    head_sha: str
    records: int
    skipped: Mapping[str, str] = attrs.field(hash=False)
    model: str | None = None
    why_no_model: str | None = None
    embedded: int = 0
    newly_embedded: int = 0
    reranks: bool = False

    @property
    def vector_coverage(self) -> float:
        """The share of the records that have a vector."""
        return self.embedded / self.records if self.records else float(self.model is not None)
