"""Turn a sound batch into the files of a commit. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import attrs
from returns.result import Failure

from memhtml._core.engine.ops import Archive, HeadOp, Label, Link, Move, OverlayOp, Put, Unlink
from memhtml._core.engine.rivals import Contradiction, Restatement, Rivals
from memhtml._core.engine.validation import Finding, Judgement
from memhtml._core.engine.violations import FormatViolation, Violation
from memhtml._core.format.editors import add_links, add_meta, remove_links, remove_meta, set_meta
from memhtml._core.format.model import Edge, Record
from memhtml._core.format.parser import parse_record
from memhtml._core.git.objects import FILE_MODE, Blob
from memhtml._core.head.view import HeadView
from memhtml.effect import split

_ENTITY = "memhtml-entity"


def archive_body(html: str, archived_at: str) -> str:
    """The record with its head stamped as archived at that instant. The article and its hash stay."""
    return set_meta(set_meta(html, "memhtml-status", "archived"), "memhtml-archived", archived_at)


class Staged(NamedTuple):
    """What a batch changes, a removal being ``None``; or, with ``findings``, why it may change nothing."""

    findings: Sequence[Finding] = ()
    files: Mapping[str, bytes | Blob | None] = {}
    contradictions: tuple[Contradiction, ...] = ()
    restatements: tuple[Restatement, ...] = ()

    @property
    def violations(self) -> tuple[Violation, ...]:
        return tuple(finding.violation for finding in self.findings)


@attrs.define
class _File:
    """A record under edit, and what a reader must find in it afterwards."""

    record: Record
    html: str
    edges: dict[Edge, None]
    entities: set[str]
    editors: list[int] = attrs.Factory(list)
    unwritten: list[Edge] = attrs.Factory(list)
    unwanted: list[Edge] = attrs.Factory(list)  # removed before the unwritten are added

    @classmethod
    def of(cls, record: Record) -> "_File":
        return cls(record, record.html, dict.fromkeys(record.links), set(record.entities))

    def link(self, edges: Iterable[Edge]) -> None:
        for edge in edges:
            self.edges[edge] = None
            self.unwritten.append(edge)

    def text(self) -> str:
        if self.unwanted:
            self.html = remove_links(self.html, ((edge.rel, edge.href) for edge in self.unwanted))
            self.unwanted = []
        if self.unwritten:
            self.html = add_links(self.html, ((edge.rel, edge.href) for edge in self.unwritten))
            self.unwritten = []
        return self.html

    def edit(self, op: HeadOp) -> None:
        if isinstance(op, Link):
            self.link([Edge(op.rel, op.href)])
        elif isinstance(op, Unlink):
            if self.unwritten:
                self.text()
            self.unwanted.append(Edge(op.rel, op.href))
            del self.edges[Edge(op.rel, op.href)]
        elif isinstance(op, Label):
            self.html = add_meta(self.text(), _ENTITY, op.entity)
            self.entities.add(op.entity)
        else:
            self.html = remove_meta(self.text(), _ENTITY, op.entity)
            self.entities.discard(op.entity)

    def damage(self) -> Sequence[str]:
        """How the edited text differs from what the ops meant."""
        parsed = split(parse_record(self.text()))
        if isinstance(parsed, Failure):
            return [f"after the edit, {reason}" for reason in parsed.failure().reasons]
        read = parsed.unwrap()
        meant = (self.record.content_hash, set(self.edges), self.entities)
        if (read.content_hash, set(read.links), set(read.entities)) != meant:
            return ["its head cannot be edited safely; give each <meta> and <link> a line inside <head>"]
        return ()


def stage(
    view: HeadView,
    ops: Sequence[OverlayOp],
    judgement: Judgement,
    archived_at: str,
    *,
    rivals: Rivals | None = None,
    stamps: Mapping[str, Mapping[str, str]] | None = None,
) -> Staged:
    """Apply judged ops in order, then mark contradictions. ``stamps`` are further metas, by archive slot."""
    if judgement.findings:
        return Staged(judgement.findings)
    files: dict[str, _File | None] = {}
    for at, op in enumerate(ops):
        if isinstance(op, Put):
            files[op.path] = _File.of(judgement.parsed[at])
            continue
        file = files[op.path] = files.get(op.path) or _File.of(_present(view.get(op.path)))
        file.editors.append(at)
        if isinstance(op, Archive):
            file.html = archive_body(file.text(), archived_at)
            for name, value in (stamps or {}).get(op.to, {}).items():
                file.html = set_meta(file.html, name, value)
        if isinstance(op, Archive | Move):
            files[op.path], files[op.to] = None, file
        else:
            file.edit(op)

    rivals = rivals or Rivals(view, ops)
    for at, op in enumerate(ops):
        if isinstance(op, Put) and (put := files[op.path]) and put.record is judgement.parsed[at]:
            put.link(rivals.judge(op.path, put.record, put.edges))
            put.editors.append(at)
    return _finish(ops, files, rivals)


def _present(record: Record | None) -> Record:
    assert record, "validation saw this record"
    return record


def _finish(ops: Sequence[OverlayOp], files: Mapping[str, _File | None], rivals: Rivals) -> Staged:
    contents: dict[str, bytes | Blob | None] = {}
    findings = []
    for path, file in files.items():
        if file is None:
            contents[path] = None
            continue
        unchanged = file.text() == file.record.html
        intact = unchanged and (set(file.edges), file.entities) == (
            set(file.record.links),
            set(file.record.entities),
        )
        if not intact and (reasons := file.damage()):
            violation = FormatViolation(path=ops[file.editors[0]].path, reasons=tuple(reasons))
            findings.append(Finding(violation, tuple(file.editors)))
            continue
        stored = unchanged and file.record.blob_sha
        contents[path] = Blob(FILE_MODE, file.record.blob_sha) if stored else file.html.encode()
    if findings:
        return Staged(findings)
    return Staged((), contents, tuple(rivals.contradictions), tuple(rivals.restatements))
