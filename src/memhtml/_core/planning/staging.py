"""Turn a valid batch into the files of a commit, and mark the claims that it contradicts. It does no I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Final, Literal, NamedTuple, TypeAlias, final, get_args

from memhtml._core.format.claims.contradictions import subject_key
from memhtml._core.format.claims.deep import all_claims, deep_claims, opposed_claims
from memhtml._core.format.claims.frames import agree
from memhtml._core.format.model import Edge, Record
from memhtml._core.format.paths import parse_slot, workspace_of
from memhtml._core.git.objects import FILE_MODE, Blob
from memhtml._core.head.view import HeadView, by_key
from memhtml._core.planning.edits import RecordEdit
from memhtml._core.planning.ops import (
    Archive,
    EngineOp,
    FormatViolation,
    Move,
    Put,
    Restore,
    Rewrite,
    Violation,
)
from memhtml._core.planning.validation import Finding, Judgement
from memhtml._values import frozen

RestatementReason: TypeAlias = Literal["same-value", "superseded", "archived"]
"""Why a `Restatement` is no contradiction: the two agree, the new one supersedes the old, or the old is archived."""
RESTATEMENT_REASONS: Final[tuple[RestatementReason, ...]] = get_args(RestatementReason)
"""Each `RestatementReason`. If several hold, the first in this order is reported."""

MOST_RIVALS = 64


@final
@frozen(kw_only=True)
class Contradiction:
    """The new record at ``path`` got a ``contradicts`` edge to ``against``. Both stay live."""

    path: str
    against: str


@final
@frozen(kw_only=True)
class Restatement:
    """The new record at ``path`` gives a value to the same thing as ``against``, but does not contradict it."""

    path: str
    against: str
    reason: RestatementReason


class Rivals:
    """Finds the active records that each new record of a batch contradicts or restates.

    A session's rivals are those of its frame, in any workspace. ``within_batch`` selects the rule of `Store`: a rival
    is in the same workspace, may be an earlier put of the batch, and is surely contradicted. A put is then compared
    with only the last `MOST_RIVALS` of its subject, or the edges of a large batch would grow quadratically.
    """

    def __init__(self, view: HeadView, ops: Sequence[EngineOp], *, within_batch: bool = False) -> None:
        self.contradictions: list[Contradiction] = []
        self.restatements: list[Restatement] = []
        self._view, self._within_batch = view, within_batch
        self._moved = {op.path: op.to for op in ops if isinstance(op, Move)}
        self._archived = {op.path for op in ops if isinstance(op, Archive)}
        self._frames: dict[tuple[str | None, str], list[tuple[str, Record]]] = {}
        self._new_notes: dict[tuple[str | None, str], list[tuple[str, Record]]] = defaultdict(list)
        for op in ops if within_batch and any(isinstance(op, Put) for op in ops) else ():
            if isinstance(op, Restore) or (
                isinstance(op, Move) and workspace_of(op.path) != workspace_of(op.to)
            ):
                self._expect(op.to, view.get(op.path))

    def _expect(self, path: str, arrival: Record | None) -> None:
        """Let the puts meet a record that the batch brings to their workspace."""
        if arrival and (key := subject_key(arrival.claim)):
            self._rivals(workspace_of(path), key).append((path, arrival))
            for subject in deep_claims(arrival):
                self._new_notes[workspace_of(path), subject].append((path, arrival))

    def judge(self, path: str, put: Record, edges: Collection[Edge]) -> list[Edge]:
        """The ``contradicts`` edges to add to the new record ``put``, which already has ``edges``."""
        key = subject_key(put.claim) if self._within_batch else put.frame_key
        if not key:
            return []
        superseded = {edge.href[1:] for edge in edges if edge.rel == "supersedes"}
        superseded |= {slot.original for target in superseded if (slot := parse_slot(target))}
        rivals, added = self._rivals(workspace_of(path) if self._within_batch else None, key), []
        deep = self._deep_rivals(path, put, key) if self._within_batch else []
        for held_at, rival in dict([*rivals, *deep]).items() if deep else rivals:
            against = self._moved.get(held_at, held_at)
            if self._within_batch and not _are_rivals(path, put, against, rival):
                continue
            holds = (
                not self._within_batch and agree(put, rival),
                not superseded.isdisjoint((held_at, against)),
                held_at in self._archived,
            )
            if any(holds):
                reason = RESTATEMENT_REASONS[holds.index(True)]
                self.restatements.append(Restatement(path=path, against=against, reason=reason))
            else:
                # An expired rival still gets its edge, so that the two are a conflict if it is renewed.
                if not (self._within_batch and (rival.expired or put.expired)):
                    self.contradictions.append(Contradiction(path=path, against=against))
                added.append(Edge("contradicts", f"/{against}"))
        if self._within_batch:
            rivals[:] = [*rivals, (path, put)][-MOST_RIVALS:]
        return added

    def _deep_rivals(self, path: str, put: Record, key: str) -> list[tuple[str, Record]]:
        """The long records that speak of the put's subject, and the records on whose subjects a long put speaks."""
        workspace, subjects = workspace_of(path), deep_claims(put)
        found = self._notes_on(workspace, key)
        for subject in subjects:
            found += self._rivals(workspace, subject)
            self._new_notes[workspace, subject].append((path, put))
        return found

    def _notes_on(self, workspace: str | None, key: str) -> list[tuple[str, Record]]:
        paths = by_key(self._view, "deep subject", workspace, key)[-MOST_RIVALS:]
        stored = [(path, record) for path in paths if (record := self._view.get(path))]
        return [*stored, *self._new_notes.get((workspace, key), ())][-MOST_RIVALS:]

    def _rivals(self, workspace: str | None, key: str) -> list[tuple[str, Record]]:
        if (workspace, key) not in self._frames:
            view = self._view
            paths = (
                by_key(view, "subject", workspace, key)[-MOST_RIVALS:]
                if self._within_batch
                else view.by_frame_key(key)
            )
            self._frames[workspace, key] = [(path, record) for path in paths if (record := view.get(path))]
        return self._frames[workspace, key]


def can_conflict(one: Record, other: Record) -> bool:
    """Whether ``contradicts`` may join two records. It never joins a task, or a value under a key."""
    return "task" not in (one.memory_type, other.memory_type) and not (one.key or other.key)


def opposed_to(
    view: HeadView, record: Record, others: Iterable[Record] = (), *, at: str = ""
) -> list[Record]:
    """The active records, and those of ``others``, that `Store` would mark as contradicted if ``record`` were new.

    ``at`` is the path that it would have, if that is not its own.
    """
    at = at or record.path
    key, workspace = subject_key(record.claim), workspace_of(at)
    found = [by_key(view, "subject", workspace, subject) for subject in all_claims(record) if subject]
    found.append(by_key(view, "deep subject", workspace, key))
    paths = dict.fromkeys(path for holders in found for path in holders[-MOST_RIVALS:])
    rivals = (*filter(None, map(view.get, paths)), *others)
    return [rival for rival in rivals if _are_rivals(at, record, rival.path, rival)]


def _are_rivals(path: str, put: Record, against: str, rival: Record) -> bool:
    return (
        can_conflict(put, rival)
        and opposed_claims(put, rival) is not None
        and workspace_of(path) == workspace_of(against)
    )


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
        if isinstance(op, Put | Rewrite):
            edits[op.path] = RecordEdit(judgement.parsed[at])
            continue
        edit = edits[op.path] = edits.get(op.path) or RecordEdit(_present(view.get(op.path)))
        if editors[edit] and type(ops[editors[edit][-1]]) is not type(op):
            edit.text()  # Ops of one kind are spliced together. Between kinds, the order decides the bytes.
        editors[edit].append(at)
        if isinstance(op, Archive):
            edit.stamp_archived(archived_at)
        if isinstance(op, Archive | Move | Restore):
            edits[op.path], edits[op.to] = None, edit
        else:
            edit.apply(op)

    rivals = Rivals(view, ops, within_batch=within_batch)
    for at, op in enumerate(ops):
        if isinstance(op, Put) and (put := edits[op.path]) and put.record is judgement.parsed[at]:
            if contradicted := rivals.judge(op.path, put.record, put.edges):
                put.text()
                put.edges |= dict.fromkeys(contradicted)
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
