"""Page through the records of several stores. It blocks."""

import heapq
import itertools
from collections.abc import Iterator, Sequence

import attrs

from memhtml._core.head.filter import Filter
from memhtml._core.os.arguments import optional_string
from memhtml.effect import Raise
from memhtml.failures import InvalidQuery
from memhtml.record import Record
from memhtml.store._group.naming import split_name
from memhtml.store._reading.crossings import is_repeat
from memhtml.store._reading.listing import Listing, ListOptions, Page
from memhtml.store._reading.sources import Source, Sources


class Paging:
    """A `Listing` of several stores. A page that ends at a path which another store has too names its store."""

    def __init__(
        self, fx: Raise[InvalidQuery], stores: Sequence[str], where: Filter | None, options: ListOptions
    ) -> None:
        last, self._cursor = split_name(stores, optional_string("cursor", options.get("cursor")) or "")
        self._later = stores[stores.index(last) + 1 :] if last else ()
        self._listing = Listing(fx, "StoreGroup.list", where, {**options, "cursor": self._cursor})

    def page(self, sources: Sources) -> Page:
        listing = self._listing
        each = (self._records(sources, source) for source in sources.members)
        merged = heapq.merge(*each, key=listing.place, reverse=listing.newest)
        page = listing.page(record for record in merged if not is_repeat(sources, record, listing.means))
        if page.next_cursor and page.records[-1].shares_path:
            page = attrs.evolve(page, next_cursor=f"{page.records[-1].store}:{page.next_cursor}")
        return attrs.evolve(page, records=tuple(sources.signed(page.records)))

    def _records(self, sources: Sources, source: Source) -> Iterator[Record]:
        listing, records = self._listing, self._listing.committed(source.view)
        if source.name in self._later:
            tied = source.view.get(self._cursor.partition(" ")[2] if listing.newest else self._cursor)
            if tied and listing.means(tied) and listing.place(tied) == self._cursor:
                records = itertools.chain([tied], records)
        for record in records:
            yield from sources.named(source, [record])
