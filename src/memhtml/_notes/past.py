"""What people did to imported records, which their stamps cannot tell. It runs git, so use a worker thread."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from memhtml._core.format.model import Record
from memhtml._core.git.history.log import entries_named, has_message
from memhtml._core.git.process import GitFx
from memhtml._core.head.view import HeadView
from memhtml._core.lineage.deeds import Deed, Past
from memhtml._core.lineage.ids import holders, id_of, ids_of
from memhtml._core.lineage.reader import Reader
from memhtml._notes.stamps import Stamp, stamp_of

_IMPORT = "memhtml(import)"
# These say nothing of whether someone wants one record.
_IMPERSONAL = (_IMPORT, "memhtml(sync)", "memhtml(rename)")
_TAKING_BACK = ("memhtml(undo)", "This reverts commit")


def versions_before(view: HeadView, record: Record) -> Iterator[Record]:
    """The record that this one corrected, then the one that that corrected, and so on."""
    seen = {record.path}
    while older := next(iter(holders(view, record.replaces)), None) if record.replaces else None:
        if older.path in seen:
            return
        seen.add(older.path)
        yield (record := older)


def _deeds(
    fx: GitFx, root: Path, view: HeadView, records: Sequence[Record]
) -> dict[str, list[tuple[Deed, str]]]:
    """By each record's path, what was done to it with the commit's message, the newest first."""
    assert view.sha
    paths = {known: record.path for record in records for known in ids_of(record)}
    deeds = list(Past(Reader(fx, root), view.sha).deeds(records))
    commits = entries_named(fx, root, {deed.sha for deed in deeds})
    found = defaultdict(list)
    for deed in deeds:
        found[paths.get(id_of(deed.record), deed.record.path)].append(
            (deed, commits[deed.sha].commit.message)
        )
    return found


def untouched(fx: GitFx, root: Path, view: HeadView, records: Sequence[Record]) -> list[Record]:
    """Those of ``records`` that only imports have changed, in this version and in each that it corrected."""
    lines = [[record, *versions_before(view, record)] for record in records]
    deeds = _deeds(
        fx, root, view, list({version.path: version for line in lines for version in line}.values())
    )
    return [line[0] for line in lines if all(_is_imports_alone(deeds[version.path]) for version in line)]


def _is_imports_alone(deeds: Sequence[tuple[Deed, str]]) -> bool:
    earlier = [deed.record for deed, _ in deeds[1:]]
    return bool(deeds) and all(
        message.startswith(_IMPERSONAL)
        or (deed.kind == "edited" and before and _substance(before) == _substance(deed.record))
        for (deed, message), before in itertools.zip_longest(deeds, earlier)
    )


def _substance(record: Record) -> tuple[object, ...]:
    """What stays when an edge only follows its target, or when the store notes a conflict."""
    rels = Counter(edge.rel for edge in record.links if edge.rel != "contradicts")
    return record.content_hash, record.title, rels, stamp_of(record)


def last_stamps(fx: GitFx, root: Path, view: HeadView, records: Sequence[Record]) -> dict[str, Stamp]:
    """By path, the stamp that the last import gave each record, where an undo has since put an older one back."""
    assert view.sha
    if not has_message(fx, root, view.sha, _TAKING_BACK):
        return {}
    deeds, stamps = _deeds(fx, root, view, records), {}
    for record in records:
        given = (stamp_of(deed.record) for deed, message in deeds[record.path] if message.startswith(_IMPORT))
        last, present = next(given, None), stamp_of(record)
        if last and present and last.text_digest == present.text_digest and last.digest != present.digest:
            stamps[record.path] = last
    return stamps
