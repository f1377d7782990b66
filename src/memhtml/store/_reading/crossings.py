"""What the stores of one read have to do with each other: the same fact in two, and two that disagree. It blocks.

No edge joins two stores, so both are worked out from the keys that their head caches hold.
"""

import itertools
from collections.abc import Callable, Iterator

from memhtml._core.format.identity import text_key
from memhtml._core.format.model import is_live
from memhtml._core.format.paths import workspace_of
from memhtml._core.head.copies import KeyKind, keyed, stays_own, stored_size
from memhtml._core.head.rows import term_in
from memhtml._core.head.view import by_key
from memhtml._core.planning.staging import opposed_to
from memhtml.record import Record
from memhtml.store._reading.chores import mark_of
from memhtml.store._reading.sources import Source, Sources


def _alike_places(workspace: str | None, source: Source, other: Source) -> set[str | None]:
    """The workspaces of ``other`` where a fact is the same one. A shared workspace is alike to none at all."""
    if workspace is None:
        return {None, other.folder}
    return {workspace, None} if source.is_shared else {workspace}


def copies_of(sources: Sources, record: Record) -> list[Record]:
    """The records of the other stores that say the same as this named one, and are active or archived as it is."""
    source, key, found = sources.of(record), text_key(record), []
    for other in sources.others(source):
        places = _alike_places(workspace_of(record.path), source, other)
        paths = sorted(path for place in places for path in by_key(other.view, "text", place, key))
        found += sources.named(other, filter(None, map(other.view.get, paths)))
    return [copy for copy in found if copy.archived == record.archived]


def is_repeat(sources: Sources, record: Record, is_meant: Callable[[Record], bool]) -> bool:
    """Whether another store's copy of the fact, which the read also means, is shown in place of this one."""
    place = sources.members.index(sources.of(record))
    return any(
        stays_own(copy) if sources.members.index(sources.of(copy)) < place else not stays_own(record)
        for copy in copies_of(sources, record)
        if is_meant(copy)
    )


def with_copies(sources: Sources) -> list[Record]:
    """The active records whose text another store has too."""
    found: dict[str, Record] = {}
    for small, large in _pairs(sources):
        wanted = {
            term_in(place, term.partition("/")[2])
            for term, path in keyed(small.view, "text")
            for place in _alike_places(workspace_of(path), small, large)
        }
        paths = (path for _, path in keyed(large.view, "text", wanted))
        for record in sources.named(large, filter(None, map(large.view.get, paths))):
            found |= {copy.name: copy for copy in (record, *copies_of(sources, record))}
    return list(found.values())


def both_hold_mark(one: Record, other: Record) -> str:
    """What either record's ``kept`` holds once someone has decided that these two, of two stores, both hold."""
    return mark_of("conflict", *sorted((one.content_hash, other.content_hash)))


def rivals_of(sources: Sources, record: Record, now: str) -> list[Record]:
    """The records of the other stores that this named one surely contradicts, if both are live at ``now``."""
    if not is_live(record, now):
        return []
    if (opposed := sources.opposed.get((record.store, record.path))) is None:
        opposed = sources.opposed[record.store, record.path] = [
            rival
            for other in sources.others(sources.of(record))
            for rival in sources.named(other, opposed_to(other.view, record))
            if _is_open(sources, record, rival)
        ]
    return [rival for rival in opposed if is_live(rival, now)]


def _is_open(sources: Sources, one: Record, other: Record) -> bool:
    """Whether the conflict was not settled, and is not one that a single store has between the same two facts."""
    return both_hold_mark(one, other) not in (*one.kept, *other.kept) and not any(
        copy.store == second.store
        for first, second in ((one, other), (other, one))
        for copy in copies_of(sources, first)
    )


def disputes_across(sources: Sources, now: str) -> Iterator[tuple[Record, Record]]:
    """Each pair of live records of two stores that surely contradict each other, once."""
    meetings: dict[KeyKind, tuple[KeyKind, ...]] = {
        "subject": ("subject", "deep subject"),
        "deep subject": ("subject",),
    }
    for small, large in _pairs(sources):
        paths = set()
        for kind, their_kinds in meetings.items():
            ours = [(term, path) for term, path in keyed(small.view, kind) if not term.endswith("/")]
            terms = {term for term, _ in ours}
            met = {term for theirs in their_kinds for term, _ in keyed(large.view, theirs, terms)}
            paths |= {path for term, path in ours if term in met}
        for record in sources.named(small, filter(None, map(small.view.get, sorted(paths)))):
            yield from (
                (record, rival) for rival in rivals_of(sources, record, now) if rival.store == large.name
            )


def _pairs(sources: Sources) -> Iterator[tuple[Source, Source]]:
    """Each two stores, the smaller first. Only that one is read through."""
    return itertools.combinations(sorted(sources.members, key=lambda source: stored_size(source.view)), 2)
