"""The state of citations, for the records that a read shows. All of it blocks."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from memhtml._core.format.citations import has_citations
from memhtml._values import cached_property
from memhtml.record import Record

if TYPE_CHECKING:
    from memhtml._citations.checking import Checker
    from memhtml._core.format.staleness import RecordCheck


class States:
    """The states of records in the project around ``folder``. For records with no citations it does nothing."""

    def __init__(self, root: Path, folder: Path | None) -> None:
        self._root, self._folder = root, folder

    @cached_property
    def _checker(self) -> Checker:
        from memhtml._citations.checking import Checker

        return Checker(self._root, self._folder, hurried=True)

    def of(self, records: Iterable[Record]) -> dict[str, RecordCheck]:
        citing = list(filter(has_citations, records))
        return self._checker.states(citing) if citing else {}
