"""Check a batch of ops against the records of one commit. It does no I/O."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypedDict, Unpack

from returns.result import Failure, Success

from memhtml._core.format.html.checks import block_tag_as_text, is_well_formed_entity
from memhtml._core.format.model import Edge, Record
from memhtml._core.format.parser import parse_record
from memhtml._core.format.paths import (
    is_archived_path,
    is_root_relative,
    linked_path,
    parse_slot,
    path_problem,
)
from memhtml._core.format.text import utf16_key
from memhtml._core.format.vocabulary import RELS
from memhtml._core.head.view import HeadView, map_over
from memhtml._core.os.arguments import known_keywords
from memhtml._core.planning.config import (
    DEFAULT_WRITE_BAR,
    UNANCHORED_REASON,
    WriteBarPolicy,
    is_anchored,
    reasons_below_bar,
)
from memhtml._core.planning.edits import RecordEdit
from memhtml._core.planning.ops import (
    BATCH_CAP,
    Amend,
    Archive,
    BatchCapViolation,
    ClaimEditViolation,
    CommitScope,
    DuplicateViolation,
    EngineOp,
    FormatViolation,
    HeadOp,
    Label,
    Link,
    Move,
    OverlayOp,
    Put,
    ReservedPathViolation,
    Restore,
    Rewrite,
    Unlabel,
    Unlink,
    Vacate,
    Violation,
    WriteBarViolation,
    checked_scope,
    is_reserved_path,
    touched_paths,
)
from memhtml._core.planning.places import Places, is_active_path
from memhtml._core.planning.repoints import inbound_edges
from memhtml.effect import split


class ValidateOptions(TypedDict, total=False):
    """The keyword arguments of `validate_ops`: by default ``session``, no bar, and `BATCH_CAP`.

    ``batch_cap=math.inf`` lifts the cap.
    """

    scope: CommitScope
    write_bar: WriteBarPolicy
    batch_cap: float


def checked_options(function: str, options: ValidateOptions) -> ValidateOptions:
    """The keywords of a call to ``function``, with a scope. An unknown keyword or scope raises ``TypeError``."""
    known_keywords(function, options, ValidateOptions.__annotations__)
    return {**options, "scope": checked_scope(options.get("scope"))}


class Finding(NamedTuple):
    """A violation, and the positions in the batch of the ops that cause it."""

    violation: Violation
    culprits: tuple[int, ...]


def validate_ops(
    view: HeadView, ops: Sequence[OverlayOp], **options: Unpack[ValidateOptions]
) -> tuple[Violation, ...]:
    """Every reason for which a commit would refuse these ops over this head."""
    options = checked_options("validate_ops", options)
    return tuple(finding.violation for finding in Judgement(view, ops, **options).findings)


class Judgement:
    """Validates a batch. ``findings`` has every violation, and ``parsed`` each valid put's record by position.

    A put whose text is that of a record in ``known`` is not parsed again. With ``fragments`` a link may have one,
    which a session's may not.
    """

    def __init__(
        self,
        view: HeadView,
        ops: Sequence[EngineOp],
        *,
        scope: CommitScope = "session",
        write_bar: WriteBarPolicy = DEFAULT_WRITE_BAR,
        batch_cap: float = BATCH_CAP,
        known: Iterable[Record] = (),
        fragments: bool = False,
    ) -> None:
        self.findings: list[Finding] = []
        self.parsed: dict[int, Record] = {}
        if len(ops) > batch_cap:
            self.findings.append(Finding(BatchCapViolation(count=len(ops), cap=math.floor(batch_cap)), ()))
            return
        self._view, self._scope, self._bar, self._fragments = view, scope, write_bar, fragments
        self._known = {record.html: Success(record) for record in known}
        self._places = Places(view)
        self._targets = {touched_paths(op)[-1] for op in ops if isinstance(op, Put | Vacate | Restore)}
        self._edits: dict[str, RecordEdit] = {}  # live records that the batch has looked at, by present path
        self._put: set[str] = set()
        self._articles: dict[str, str] = {}
        self._given_up: set[str] = set()  # hashes that a record of the head had before it was rewritten
        self._restored: dict[str, int] = {}  # records that come back with their article unchanged
        self._moved_in: dict[str, RecordEdit] = {}
        self._left: set[str] = set()  # paths vacated by a valid move or archive
        self._archived: set[str] = set()  # paths named by an archive op, valid or not
        self._vacates: list[tuple[int, Vacate]] = []
        self._unlabelled: dict[str, tuple[RecordEdit, list[int]]] = {}
        map_over(view, lambda at: self._judge(at, ops[at]), range(len(ops)))
        self._judge_the_result()

    def _find(self, violation: Violation, *culprits: int) -> None:
        self.findings.append(Finding(violation, culprits))

    def _judge(self, at: int, op: EngineOp) -> None:
        for path in touched_paths(op):
            if is_reserved_path(path, self._scope):
                self._find(ReservedPathViolation(path=path), at)
        match op:
            case Put():
                reasons = self._judge_put(at, op)
            case Archive() | Move():
                reasons = self._judge_vacate(at, op)
            case Restore():
                reasons = self._judge_restore(at, op)
            case Rewrite():
                reasons = self._judge_rewrite(at, op)
            case _:
                reasons = self._judge_edit(at, op)
        if reasons:
            self._find(FormatViolation(path=op.path, reasons=tuple(reasons)), at)

    def _active_in_head(self, path: str) -> Record | None:
        return None if is_archived_path(path) else self._view.get(path)

    def _editable(self, path: str) -> RecordEdit | None:
        if path not in self._edits and path not in self._left and (record := self._active_in_head(path)):
            self._edits[path] = RecordEdit(record)
        return self._edits.get(path)

    def _judge_put(self, at: int, op: Put) -> list[str]:
        problem = path_problem(op.path)
        holder = None if problem else self._places.holder(op.path)
        over_a_claim = holder == op.path and bool(op.path in self._edits or self._active_in_head(op.path))
        reasons = [problem] if problem else [_held(op.path, holder)] if holder and not over_a_claim else []
        parsed = self._known.get(op.html) or split(parse_record(op.html))
        if isinstance(parsed, Failure):
            return [*reasons, *parsed.failure().reasons]
        if stray := block_tag_as_text(op.html):
            reasons.append(stray)
        if reasons:
            return reasons

        record = self.parsed[at] = parsed.unwrap()
        digest = record.content_hash
        if existing := self._holder_of(digest):
            self._find(DuplicateViolation(path=op.path, existing=existing), at)
        elif over_a_claim:
            self._find(ClaimEditViolation(path=op.path), at)
        if below := reasons_below_bar(op.path, record, self._bar):
            self._find(WriteBarViolation(path=op.path, reasons=below), at)
        self._places.take(op.path)
        self._put.add(op.path)
        self._articles[digest] = op.path
        self._edits[op.path] = RecordEdit(record)
        return []

    def _judge_restore(self, at: int, op: Restore) -> list[str]:
        record = self._view.get(op.path)
        if not record or not is_archived_path(op.path) or op.path in self._left:
            return ["there is no archived record at this path"]
        if path_problem(op.to) or not is_active_path(op.to):
            return [f"{op.to} is no path for an active record"]
        if holder := self._places.holder(op.to):
            return [_held(op.to, holder)]
        self._places.take(op.to)
        self._left.add(op.path)
        self._edits[op.to] = RecordEdit(record)
        self._restored[op.to] = at
        return []

    def _judge_rewrite(self, at: int, op: Rewrite) -> list[str]:
        old, parsed = self._editable(op.path), split(parse_record(op.html))
        if isinstance(parsed, Failure):
            return list(parsed.failure().reasons)
        record = self.parsed[at] = parsed.unwrap()
        if not old:
            return ["there is no active record at this path"]
        if (
            self._restored.pop(op.path, None) is None
            and self._view.by_content_hash(old.record.content_hash) == op.path
        ):
            self._given_up.add(old.record.content_hash)
        self._judge_unique(at, op.path, record.content_hash)
        self._edits[op.path] = RecordEdit(record)
        return []

    def _holder_of(self, digest: str) -> str | None:
        in_head = None if digest in self._given_up else self._view.by_content_hash(digest)
        return in_head or self._articles.get(digest)

    def _judge_unique(self, at: int, path: str, digest: str) -> None:
        existing = self._holder_of(digest)
        if existing and existing != path:
            self._find(DuplicateViolation(path=path, existing=existing), at)
        self._articles[digest] = path

    def _judge_vacate(self, at: int, op: Vacate) -> list[str]:
        known = (isinstance(op, Archive) and op.path in self._put) or self._active_in_head(op.path)
        source = self._editable(op.path) if known else None
        reasons = []
        if op.path in self._left or op.path in self._archived:
            reasons.append("the batch has already moved or archived this record")
        elif not source:
            where = " in the head" if op.path in self._edits else ""
            reasons.append(f"there is no active record at this path{where}")
        if not is_active_path(op.path):
            reasons.append("only a record under projects/, areas/ or resources/ can be moved or archived")
        reasons += self._judge_destination(op)
        reasons += _judge_article(op.html, source.record if source else None)

        if isinstance(op, Archive):
            self._archived.add(op.path)
        if isinstance(op, Archive) or not reasons:
            self._places.take(op.to)
        if source and not reasons:
            self._vacates.append((at, op))
            self._left.add(op.path)
            self._places.free(op.path)
            del self._edits[op.path]
            if isinstance(op, Move):
                self._edits[op.to] = self._moved_in[op.to] = source
        return reasons

    def _judge_destination(self, op: Vacate) -> list[str]:
        if problem := path_problem(op.to):
            return [f"destination {op.to}: {problem}"]
        slot = parse_slot(op.to)
        if isinstance(op, Archive) and not (slot and slot.original == op.path):
            return [f"{op.to} is not of the form archive/<year>/{op.path}"]
        if isinstance(op, Move) and is_archived_path(op.to):
            return ["a move cannot enter archive/; archive the record instead"]
        if holder := self._places.holder(op.to):
            return [_held(op.to, holder)]
        if op.to in self._put:
            return [f"the batch has already put a record at {op.to}"]
        if slot and parse_slot(free := self._places.free_slot(op.path, slot.year)) != slot:
            return [f"{op.to} skips the free slot {free}"]
        return []

    def _judge_edit(self, at: int, op: HeadOp | Amend) -> list[str]:
        record = self._editable(op.path)
        reasons = [] if record else ["there is no active record at this path, at this point of the batch"]
        if isinstance(op, Link | Unlink):
            reasons += self._judge_edge(op)
        elif isinstance(op, Label) and not is_well_formed_entity(op.entity):
            reasons.append(f"{op.entity!r} is not a lower-case type:name, such as system:billing")
        if reasons or not record:
            return reasons

        if isinstance(op, Unlink) and Edge(op.rel, op.href) not in record.edges:
            return [f"it has no {op.rel} edge to {op.href}"]
        if isinstance(op, Label) and ("entity", op.entity) in record.labels:
            return [f"it already names {op.entity}"]
        if isinstance(op, Unlabel) and ("entity", op.entity) not in record.labels:
            return [f"it does not name {op.entity}"]
        if isinstance(op, Unlabel) or (isinstance(op, Amend) and record.labels.keys() - op.labels):
            self._unlabelled.setdefault(op.path, (record, []))[1].append(at)
        record.apply(op)
        return []

    def _judge_edge(self, op: Link | Unlink) -> Iterator[str]:
        if op.rel not in RELS:
            yield f"{op.rel!r} is not one of {', '.join(RELS)}"
        if isinstance(op, Unlink):
            return
        target = linked_path(op.href) if self._fragments else op.href[1:]
        if not is_root_relative(op.href):
            yield f"{op.href!r} is not a path from the store's root, such as /areas/inbox/a.html"
        elif target not in self._targets and not self._view.get(target):
            yield f"{op.href} is no record of the head or the batch"

    def _judge_the_result(self) -> None:
        for path, at in self._restored.items():
            self._judge_unique(at, path, self._edits[path].record.content_hash)
        aimed_at: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for path, record in self._edits.items() if self._vacates else ():
            for edge in record.edges:
                aimed_at[edge.href].append((path, edge.rel))
        for at, op in sorted(self._vacates, key=lambda vacate: isinstance(vacate[1], Archive)):
            if isinstance(op, Move):
                self._judge_anchor(op.to, self._moved_in[op.to], at)
            if isinstance(op, Archive) or op.path not in self._put:
                self._judge_dangling(at, op, aimed_at[f"/{op.path}"])
        for path, (record, culprits) in self._unlabelled.items():
            if path not in self._archived:
                self._judge_anchor(path, record, *culprits)

    def _judge_anchor(self, path: str, record: RecordEdit, *culprits: int) -> None:
        if self._bar.require_anchor and not is_anchored(path, record.entities):
            self._find(WriteBarViolation(path=path, reasons=(UNANCHORED_REASON,)), *culprits)

    def _judge_dangling(self, at: int, op: Vacate, edited: list[tuple[str, str]]) -> None:
        untouched = inbound_edges(self._view, op.path, self._edits, self._left)
        for holder, rel in sorted([*untouched, *edited], key=lambda found: utf16_key(found[0])):
            retired = is_archived_path(holder) or holder in self._archived
            if not retired and not (isinstance(op, Archive) and is_reserved_path(holder, self._scope)):
                reason = f"{holder} keeps a {rel} edge to this path; unlink it and link /{op.to}"
                self._find(FormatViolation(path=op.path, reasons=(reason,)), at)


def _held(path: str, holder: str) -> str:
    return f"{path} is already held" if holder == path else f"{path} would collide with {holder}"


def _judge_article(html: str, source: Record | None) -> Sequence[str]:
    if source and html == source.html:
        return ()
    parsed = split(parse_record(html))
    if isinstance(parsed, Failure):
        return parsed.failure().reasons
    if source and parsed.unwrap().content_hash != source.content_hash:
        return ("the op was written for another article than the one now at this path",)
    return ()
