"""Turn a sound batch into the files of a commit. Pure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from memhtml._core.engine.edits import RecordEdit
from memhtml._core.engine.ops import Archive, EngineOp, Move, Put
from memhtml._core.engine.rivals import Contradiction, Restatement, Rivals
from memhtml._core.engine.validation import Finding, Judgement
from memhtml._core.engine.violations import FormatViolation, Violation
from memhtml._core.format.model import Record
from memhtml._core.git.objects import FILE_MODE, Blob
from memhtml._core.head.view import HeadView


class Staged(NamedTuple):
    """The files that a batch changes, with ``None`` for a removal. If it has ``findings``, it is refused."""

    findings: Sequence[Finding] = ()
    files: Mapping[str, bytes | Blob | None] = {}
    contradictions: tuple[Contradiction, ...] = ()
    restatements: tuple[Restatement, ...] = ()

    @property
    def violations(self) -> tuple[Violation, ...]:
        return tuple(finding.violation for finding in self.findings)


def stage(
    view: HeadView,
    ops: Sequence[EngineOp],
    judgement: Judgement,
    archived_at: str,
    *,
    within_batch: bool = False,
) -> Staged:
    """Apply validated ops in order, then add ``contradicts`` edges. `Rivals` explains ``within_batch``."""
    if judgement.findings:
        return Staged(judgement.findings)
    edits: dict[str, RecordEdit | None] = {}
    editors: dict[RecordEdit, list[int]] = defaultdict(list)
    for at, op in enumerate(ops):
        if isinstance(op, Put):
            edits[op.path] = RecordEdit(judgement.parsed[at])
            continue
        edit = edits[op.path] = edits.get(op.path) or RecordEdit(_present(view.get(op.path)))
        if editors[edit] and type(ops[editors[edit][-1]]) is not type(op):
            edit.text()  # Ops of one kind are spliced together. Between kinds, the order decides the bytes.
        editors[edit].append(at)
        if isinstance(op, Archive):
            edit.stamp_archived(archived_at)
        if isinstance(op, Archive | Move):
            edits[op.path], edits[op.to] = None, edit
        else:
            edit.apply(op)

    rivals = Rivals(view, ops, within_batch=within_batch)
    for at, op in enumerate(ops):
        if isinstance(op, Put) and (put := edits[op.path]) and put.record is judgement.parsed[at]:
            put.text()
            put.edges |= dict.fromkeys(rivals.judge(op.path, put.record, put.edges))
            editors[put].append(at)

    findings = [
        Finding(FormatViolation(path=ops[editors[edit][0]].path, reasons=reasons), tuple(editors[edit]))
        for edit in edits.values()
        if edit and (reasons := edit.problems())
    ]
    if findings:
        return Staged(findings)
    files = {path: _content(edit) if edit else None for path, edit in edits.items()}
    return Staged((), files, tuple(rivals.contradictions), tuple(rivals.restatements))


def _present(record: Record | None) -> Record:
    assert record, "validation saw this record"
    return record


def _content(edit: RecordEdit) -> bytes | Blob:
    """The edited file. One that only moved keeps the blob that git already has."""
    html, record = edit.text(), edit.record
    return Blob(FILE_MODE, record.blob_sha) if record.blob_sha and html == record.html else html.encode()
