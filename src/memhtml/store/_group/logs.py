"""One log of several stores, newest first."""

import heapq
import itertools
from collections.abc import Mapping

import attrs

from memhtml._core.os.arguments import optional_string, wrong_argument
from memhtml.effect import Raise
from memhtml.store._failures import StoreFailure
from memhtml.store._reading.sources import Sources
from memhtml.store._review.log import LogOptions, LogPage
from memhtml.store._store import Store

_BETWEEN, _AT_START, _AT_END = "_", "start", "end"


async def merged_log(fx: Raise[StoreFailure], stores: Mapping[str, Store], options: LogOptions) -> LogPage:
    """A page whose changes have their ``store``. Its cursor is made of a cursor for each store."""
    given = optional_string("cursor", options.get("cursor"))
    places = given.split(_BETWEEN) if given else [_AT_START] * len(stores)
    if len(places) != len(stores):
        raise wrong_argument("cursor", "the next_cursor of a page", given)
    cursors, limit = dict(zip(stores, places, strict=True)), options.get("limit", 20)

    async def page_of(name: str, most: int) -> LogPage:
        cursor = None if cursors[name] == _AT_START else cursors[name]
        asked: LogOptions = {**options, "limit": most, "cursor": cursor}
        return await fx(stores[name].log(**asked))

    pages = {name: await page_of(name, limit) for name in stores if cursors[name] != _AT_END}
    each = ([attrs.evolve(change, store=name) for change in page.changes] for name, page in pages.items())
    changes = tuple(itertools.islice(heapq.merge(*each, key=lambda change: change.at, reverse=True), limit))
    for name, page in pages.items():
        if (taken := sum(change.store == name for change in changes)) == len(page.changes):
            cursors[name] = page.next_cursor or _AT_END
        elif taken:
            cursors[name] = (await page_of(name, taken)).next_cursor or _AT_END
    has_more = any(cursor != _AT_END for cursor in cursors.values())
    return LogPage(changes=changes, next_cursor=_BETWEEN.join(cursors.values()) if has_more else None)


def with_names(sources: Sources, page: LogPage) -> LogPage:
    """The page with a name for each path of its events. It blocks."""
    changes = []
    for change in page.changes:
        source = next(source for source in sources.members if source.name == change.store)
        paths = [path for event in change.events for path in (event.path, event.other_path) if path]
        names = dict(zip(paths, sources.names(source, paths), strict=True))
        events = (
            attrs.evolve(event, path=names[event.path], other_path=names.get(event.other_path or ""))
            for event in change.events
        )
        changes.append(attrs.evolve(change, events=tuple(events)))
    return attrs.evolve(page, changes=tuple(changes))
