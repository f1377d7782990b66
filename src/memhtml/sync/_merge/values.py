"""Merge the records that hold values under keys, so that each key is left with one. It does no I/O.

A JSON object is put whole, so the later one stands. A text is merged by lines, and keeps both where they clash.
"""

from collections.abc import Iterable, Iterator

from memhtml._core.format.lines import merged_lines
from memhtml._core.format.values import KEY, OPTIONS, changed_at, exact_text, holding, moment_of, options_of
from memhtml._core.planning.edits import RecordEdit
from memhtml.record import Record
from memhtml.sync._merge.lives import Life, Wording


def outlasting(lives: Iterable[Life]) -> Iterator[Life]:
    """The values that one side deleted and the other put later, or that one swept away while the other renewed them."""
    for life in lives:
        if not (
            life.base and life.base.record.key and len(life.active_on) == 1 and life.base not in life.versions
        ):
            continue
        kept, deleted = sorted(
            (version.record for version in life.versions), key=lambda record: record.archived
        )
        if life.base.archived or deleted.superseded_by or not deleted.archived_at:
            continue
        was_swept = (
            deleted.valid_until or "~"
        ) <= deleted.archived_at and kept.valid_until != deleted.valid_until
        is_put = (
            options_of(kept).put_at != options_of(life.base.record).put_at
            or kept.text != life.base.record.text
        )
        if was_swept or (is_put and changed_at(kept) >= moment_of(deleted.archived_at)):
            yield life


def merged_value(base: Record, one: Record, other: Record) -> Wording:
    """The value that a record has once both sides have changed its file."""
    first, second = _latest_first(one, other)
    key = next((record.key for record in (first, second) if record.key != base.key), base.key)
    if options_of(first).is_json or options_of(second).is_json:
        # A side that only renamed it, tagged it or renewed it has not put a value.
        puts = [record for record in (first, second) if _put(record) != _put(base)]
        first = next((record for record in puts if record.text != base.text or record.key == base.key), first)
        return _holding(first, key, exact_text(first.text))
    return _by_lines(first, key, [exact_text(base.text)], second)


def joined_value(kept: Record, twin: Record) -> Wording:
    """The value of a key for which each side has a record of its own."""
    first, second = _latest_first(kept, twin)
    if options_of(first).is_json or options_of(second).is_json:
        joined = _holding(first, first.key, exact_text(first.text))
    else:
        joined = _by_lines(first, first.key, [], second)
    return joined._replace(has_both=joined.record.text not in (first.text, second.text))


def state_value(head: RecordEdit, record: Record) -> None:
    """Give the merged head the fields that belong with the value of ``record``."""
    head.values |= {KEY: record.key, OPTIONS: record.value_options}
    if head.all_values()["status"] == "active":
        head.values |= {
            "valid-until": record.valid_until,
            "updated": max(record.updated_at, head.all_values()["updated"]),
        }


def _put(record: Record) -> tuple[object, ...]:
    return options_of(record).put_at, record.text


def _latest_first(*records: Record) -> list[Record]:
    def order(record: Record) -> tuple[object, ...]:
        # Archiving sets the time of the last change, and is no put.
        when = (record.archived and options_of(record).put_at) or changed_at(record)
        return when, record.valid_until or "", record.value_options or "", record.html

    return sorted(records, key=order, reverse=True)


def _by_lines(first: Record, key: str | None, base: list[str], second: Record) -> Wording:
    def framed(*texts: str) -> str:
        """The merge of lines drops blank space at the two ends."""
        return "\n".join(("[", *texts, "]"))

    texts = merged_lines(framed(*base), framed(exact_text(first.text)), framed(exact_text(second.text)))
    merged = _holding(first, key, texts.both[len("[\n") : -len("\n]")])
    return merged._replace(has_both=texts.clash or merged.has_both)


def _holding(record: Record, key: str | None, text: str) -> Wording:
    """If the text is too large for a record, the record stays as it is, and is marked for `tidy`."""
    held = holding(record, key or record.key or "", options_of(record), text).value_or(None)
    return Wording(held or record, has_both=held is None)
