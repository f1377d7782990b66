"""Merge the edits that the two sides of a sync made to a record's text. It does no I/O."""

import hashlib

from memhtml._core.format.editors import set_data
from memhtml._core.format.identity import article_data
from memhtml._core.format.lines import merged_lines
from memhtml._core.format.paths import workspace_of
from memhtml._core.format.rewording import reworded
from memhtml._core.lineage.ids import FORMER_ID, ID, REPLACES, id_of, stem_of
from memhtml._core.planning.edits import RecordEdit
from memhtml.record import Edge, Record, parse_record
from memhtml.sync._merge.lives import Life, Wording
from memhtml.sync._merge.values import merged_value, state_value


def merged_wording(life: Life) -> Wording | None:
    """The text that has both sides' edits, if their texts differ and each side changed the file.

    Where both changed a line, the record has the later edit, and the other is for a second record. No conflict can
    join a task or an archived record, so those get both lines. It is ``None`` if no record can hold the result.
    """
    if not life.base or len(life.versions) < 2 or life.base in life.versions:
        return None
    base = life.base.record
    latest_first = sorted(
        life.versions, key=lambda version: (version.record.updated_at, version.seniority), reverse=True
    )
    first, second = (version.record for version in latest_first)
    if base.key and first.key and second.key:
        return merged_value(base, first, second)
    if first.text == second.text:
        return None
    # A side that only changed the markup, as a move may, has the file to put the other's text in.
    carrier = min(
        (first, second),
        key=lambda record: (workspace_of(record.path) != workspace_of(life.path), record.text != base.text),
    )
    texts = merged_lines(base.text, first.text, second.text)
    is_alone = life.archived or first.memory_type == "task"
    record = _with_text(carrier, texts.both if is_alone else texts.first)
    if is_alone:
        return Wording(record, has_both=texts.clash) if record else None
    if record:
        return Wording(record, other_text=texts.second if texts.clash else None)
    return Wording(first, other_text=second.text)


def passed_wording(old: Life, heir: Life) -> Wording | None:
    """A new correction with the edits that the other side made meanwhile, to lines which the correction left alone."""
    edited = next((version.record for version in old.versions if not version.archived), None)
    if (
        not (old.base and edited and heir.article.replaces)
        or heir.base
        or edited.text == old.base.record.text
    ):
        return None
    text = merged_lines(old.base.record.text, heir.article.text, edited.text).first
    record = _with_text(heir.article, text) if text != heir.article.text else None
    return Wording(record) if record else None


def _with_text(record: Record, text: str) -> Record | None:
    return record if text == record.text else reworded(record, text).value_or(None)


def second_record(life: Life, html: str, text: str) -> Record | None:
    """A copy of the merged file ``html`` with the other side's ``text``, in conflict with it.

    Its id keeps the stem of the record's, so that a purge of either takes both.
    """
    record = parse_record(html).bind(lambda merged: reworded(merged, text)).value_or(None)
    if not record:
        return None
    edit = RecordEdit(record)
    sides = "".join(sorted(version.blob.sha for version in life.versions))
    edit.values |= {
        ID: f"{stem_of(id_of(record))}-{hashlib.sha256(sides.encode()).hexdigest()[:6]}",
        REPLACES: None,
    }
    edit.labels = {label: None for label in edit.labels if label[0] != FORMER_ID}
    edges = [edge for edge in edit.edges if edge.rel not in ("supersedes", "contradicts")]
    edit.edges = dict.fromkeys((*edges, Edge("contradicts", f"/{life.path}")))
    # Only one record can be the one that a note was imported as.
    stamps = dict.fromkeys(name for name in article_data(record) if name.startswith("import-"))
    return parse_record(set_data(edit.text(), stamps)).value_or(None)


def file_with(wording: Wording, merged: Record | str | None, head: RecordEdit) -> Record | str:
    """The file to put ``head`` on, whose stated hash it makes true. ``merged`` is git's merge of the two files.

    That is the better one if it has the wording, since it also has what both sides did to the markup.
    """
    record = wording.record
    fits = merged and parse_record(head.carried_to(merged).text()).value_or(None)
    source = merged if merged and fits and fits.text == record.text and not record.key else record
    if record.key:
        state_value(head, record)
    if record.stated_hash == record.content_hash:
        head.values["content-hash"] = fits.content_hash if fits and source is merged else record.content_hash
    if wording.has_both and head.all_values()["status"] == "active":
        head.values["needs-revision"] = "true"
    return source
