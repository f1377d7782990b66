"""What a brief does only where there are several stores. Here a path is a name that `Sources` gave."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from memhtml._core.head.outlines import Outline
from memhtml.store._reading.brief.lines import cited, is_plain
from memhtml.store._reading.crossings import is_repeat, with_copies
from memhtml.store._reading.outdated import all_outdated, what_changed
from memhtml.store._reading.sources import Sources


def new_among(sources: Sources, records: Mapping[str, Outline], since: Mapping[str, str]) -> set[str]:
    """Those of the records that a shared store has gained, or reworded, since its commit in ``since``."""
    new: set[str] = set()
    for source in sources.members:
        tip = str(source.view.sha)
        if source.authors and (last := since.get(str(source.name), tip)) != tip:
            hashes = source.authors.worded_since(tip, last)
            worded = (path for path, record in records.items() if record.content_hash in hashes)
            new.update(path for path in worded if sources.place(path)[0] is source)
    return new


def each_once(sources: Sources, records: Sequence[Outline]) -> list[Outline]:
    """One copy of each fact that several stores have. A preference in a shared store is only a fact to this user."""
    meant = {record.path for record in records}
    repeats = {
        copy.name
        for copy in with_copies(sources)
        if copy.name in meant and is_repeat(sources, copy, lambda other: other.name in meant)
    }
    return [
        record._replace(memory_type="semantic")
        if record.memory_type == "user_preference" and sources.place(record.path)[0].is_shared
        else record
        for record in records
        if record.path not in repeats
    ]


def outdated_marks(sources: Sources, records: Mapping[str, Outline]) -> dict[str, str]:
    """The mark for each of the records that is a copy of what a shared store no longer says."""
    marks = {}
    for path, latest in all_outdated(sources).items():
        name = latest.name if is_plain(latest.name) else cited(latest.name, 1000)
        marks[path] = f" [OUTDATED: {what_changed(latest)}, see {name}]"
    return {path: mark for path, mark in marks.items() if path in records}


def news_first(paths: Sequence[str], new: set[str]) -> Iterable[str]:
    """The new ones get every other place, so that they are seen while they are marked, and a flood hides nothing."""
    turns = itertools.zip_longest(
        filter(new.__contains__, paths), itertools.filterfalse(new.__contains__, paths)
    )
    return filter(None, itertools.chain.from_iterable(turns))
