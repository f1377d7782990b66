"""Find the user's own copies of facts that a shared store has since corrected, edited or archived. It blocks.

Other people's changes write nothing in the user's store, so this is worked out at each read.
"""

from collections.abc import Iterable

from memhtml._core.format.identity import text_key
from memhtml._core.format.paths import workspace_of
from memhtml._core.git.process import GitFx, attempt
from memhtml._core.head.copies import keyed
from memhtml._core.head.rows import term_in
from memhtml._core.lineage.ids import PREFIX, id_of, ids_of, record_named
from memhtml.effect import split
from memhtml.record import Record
from memhtml.store._reading.crossings import both_hold_mark, copies_of
from memhtml.store._reading.sources import Source, Sources


def outdated(sources: Sources, records: Iterable[Record]) -> dict[str, Record]:
    """By the name of each such copy among these named records, what the shared record has become."""
    own = [
        record
        for record in records
        if not (sources.of(record).is_shared or record.archived or record.memory_type == "user_preference")
    ]
    found = {}
    for source in sources.members:
        alike = [record for record in own if workspace_of(record.path) in (None, source.folder)]
        if not (source.authors and alike):
            continue
        keys = list(map(text_key, alike))
        former = source.authors.former_holders(str(source.view.sha), keys)
        for record, key in zip(alike, keys, strict=True):
            if key in former and (latest := _outdated_by(sources, source, record, former[key])):
                found[record.name] = latest
    return found


def all_outdated(sources: Sources) -> dict[str, Record]:
    """`outdated`, among all the records. It reads only those whose text a changed record of a shared store had."""
    terms = [
        term_in(place, key)
        for source in sources.members
        if source.authors
        for key in source.authors.former_texts(str(source.view.sha))
        for place in (None, source.folder)
    ]
    records: list[Record] = []
    for source in sources.members:
        if terms and not source.is_shared:
            paths = sorted(path for _, path in keyed(source.view, "text", terms))
            records += sources.named(source, filter(None, map(source.view.get, paths)))
    return outdated(sources, records)


def _outdated_by(
    sources: Sources, source: Source, copy: Record, changes: Iterable[tuple[str, str]]
) -> Record | None:
    from memhtml._core.lineage.tracer import Tracer  # late, since few reads meet such a copy

    if any(same.store == source.name for same in copies_of(sources, copy)):
        return None
    # A text that was written after the change may well be the newer word.
    ids = (record_id for at, record_id in sorted(changes, reverse=True) if at >= copy.created_at)
    holder = next(filter(None, (record_named(source.view, PREFIX + record_id) for record_id in ids)), None)
    if holder is None:
        return None

    def trace(fx: GitFx) -> Record:
        return Tracer(fx, source.root, source.view).latest(holder.path) or holder

    [latest] = sources.named(source, [split(attempt("rev-list", trace)).value_or(holder)])
    # A fact that was made private, or whose sharing was undone, is archived there without being wrong.
    if latest.archived and latest.path == holder.path and (copy.private or id_of(copy) in ids_of(holder)):
        return None
    return None if both_hold_mark(copy, latest) in copy.kept else latest


def what_changed(latest: Record) -> str:
    """Why a copy is outdated, given what `outdated` found for it."""
    return f"the {latest.store} store has {'archived' if latest.archived else 'changed'} this fact"
