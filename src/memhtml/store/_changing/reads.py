"""`Reads`: what a transaction has seen of the store, which must still hold when it lands."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import takewhile
from typing import TypeAlias

from memhtml._core.lineage.ids import record_named
from memhtml.effect import Raise
from memhtml.head import HeadView
from memhtml.record import Record, normalize_path
from memhtml.store._changing.overlay import Item
from memhtml.store._failures import RecordChanged
from memhtml.store._reading.listing import Listing, Page

_Question: TypeAlias = Callable[[HeadView], Iterable[Record]]


class Reads:
    """The questions that reads have put to committed records, and the files that answered each."""

    def __init__(self) -> None:
        self._answers: list[tuple[_Question, dict[str, str]]] = []
        self._targets: set[str] = set()

    def note_target(self, view: HeadView, target: str) -> None:
        """Note the record at a path or with an id, or that there is none."""
        if (target := normalize_path(target)) not in self._targets:
            self._note(view, partial(_named, target))
            self._targets.add(target)

    def note_item(self, view: HeadView, item: Item) -> None:
        """Note the committed records from which a record of the plan has its text and its fields."""
        sources = [item]
        for source in sources:
            sources += source.predecessors
            if not source.new:
                self.note_target(view, source.origin)

    def note_page(self, view: HeadView, listing: Listing, page: Page) -> None:
        """Note every record that matches, as far as the page goes. So one that comes to match is a change too."""
        self._note(view, partial(_listed, listing, page.next_cursor))

    def check(self, fx: Raise[RecordChanged], view: HeadView) -> None:
        """Fail if any read would have another answer from ``view``."""
        for question, then in self._answers:
            now = _files(question(view))
            if differing := then.items() ^ now.items():
                path = min((path for path, _ in differing), key=lambda path: (path not in then, path))
                record = view.get(path)
                fx.fail(
                    RecordChanged(
                        path=path, blob_sha=record.blob_sha if record else None, in_transaction=True
                    )
                )

    def _note(self, view: HeadView, question: _Question) -> None:
        self._answers.append((question, _files(question(view))))


def _files(records: Iterable[Record]) -> dict[str, str]:
    return {record.path: record.blob_sha for record in records}


def _named(target: str, view: HeadView) -> Iterable[Record]:
    return filter(None, [record_named(view, target)])


def _listed(listing: Listing, last: str | None, view: HeadView) -> Iterable[Record]:
    return takewhile(
        lambda record: last is None or not listing.follows(record, last), listing.committed(view)
    )
