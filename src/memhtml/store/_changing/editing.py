"""Replace a piece of a record's text, or append to it, under the same id and path."""

import re
import unicodedata
from difflib import get_close_matches
from itertools import islice
from typing import ClassVar, Literal, TypeAlias, final

import attrs

from memhtml._core.format.claims.contradictions import subject_key
from memhtml._core.format.claims.deep import deep_claims, opposed_claims
from memhtml._core.format.facets import with_facets, with_origin
from memhtml._core.format.fields.kinds import text_problems
from memhtml._core.format.html.markdown import GAP
from memhtml._core.format.rewording import reworded
from memhtml._core.format.secrets import findings, redacted
from memhtml._core.format.text import is_blank, trim
from memhtml._core.landing.commits import message
from memhtml._core.planning.corrections import kept_facets
from memhtml._core.planning.staging import opposed_to
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory, TaggedFailure
from memhtml.failures.advice import Advice, operation
from memhtml.record import Record
from memhtml.store._branch import Branch
from memhtml.store._changing.overlay import Item
from memhtml.store._changing.plan import Plan
from memhtml.store._failures import DuplicateContent, UpdateFailure
from memhtml.store._results import Similar

_MOST_PLACES = 10
_EXCERPT = 120
_MOST_LINES_COMPARED = 5000
_ITEM = r"[ \t]*+(?:[-*+]|\d{1,3}[.)]) "


@final
@attrs.frozen(kw_only=True)
class Place:
    """A place in a record's `text`, counted from 1, and the words around it."""

    line: int
    column: int
    excerpt: str

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {self.excerpt!r}"


@final
@attrs.frozen(kw_only=True)
class PieceNotFound(TaggedFailure):
    """The text of the record at ``path`` lacks the piece to replace. ``places`` are those that are most like it."""

    tag: ClassVar[Literal["edit.piece-not-found"]] = "edit.piece-not-found"
    code: ClassVar[str] = "ERR_PIECE_NOT_FOUND"
    path: str
    places: tuple[Place, ...]

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (Advice("Copy the piece exactly from the text that ", operation("read"), " shows."),)

    def __str__(self) -> str:
        nearest = f"; the nearest is {'; '.join(map(str, self.places))}" if self.places else ""
        return f"{self.path}: its text does not have that piece{nearest}"


@final
@attrs.frozen(kw_only=True)
class PieceRepeated(TaggedFailure):
    """The text of the record at ``path`` has the piece to replace more than once. ``places`` are the first ten."""

    tag: ClassVar[Literal["edit.piece-repeated"]] = "edit.piece-repeated"
    code: ClassVar[str] = "ERR_PIECE_REPEATED"
    path: str
    places: tuple[Place, ...]

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("Give a longer piece, with words that only one of the places has.",)

    def __str__(self) -> str:
        return f"{self.path}: its text has that piece more than once: {'; '.join(map(str, self.places))}"


TextEditFailure: TypeAlias = PieceNotFound | PieceRepeated | DuplicateContent | UpdateFailure
"""How `Store.edit` can fail."""


@final
@attrs.frozen(kw_only=True)
class Edited:
    """The record at ``path`` has the new text, and this ``claim``.

    ``contradicts`` are the live records that it has come to disagree with, and ``similar`` those close to a new claim.
    """

    path: str
    id: str | None
    claim: str
    content_hash: str
    commit_sha: str | None
    contradicts: tuple[str, ...] = ()
    similar: tuple[Similar, ...] = ()
    warnings: tuple[str, ...] = ()


@attrs.frozen
class Edit:
    """What `Store.edit` was asked for. A file's CRLF counts as LF, as in a draft."""

    old: str | None
    new: str | None
    append: str | None

    def applied_to(self, fx: Raise[TextEditFailure], record: Record) -> str:
        """The record's text after the edit."""
        given = {name: text for name, text in attrs.asdict(self).items() if text is not None}
        reasons = [reason for name, text in given.items() for reason in text_problems(name, text)]
        if set(given) not in ({"old", "new"}, {"append"}):
            reasons.append("an edit takes either old and new, or append")
        elif self.old == "" or (self.append is not None and is_blank(self.append)):
            reasons.append(f"{'old' if self.append is None else 'append'} is empty")
        if reasons:
            fx.fail(InvalidMemory(reasons=tuple(reasons)))
        text, given = record.text, {name: piece.replace("\r\n", "\n") for name, piece in given.items()}
        if addition := given.get("append", "").lstrip("\n"):
            continues_list = re.match(_ITEM, addition) and re.match(_ITEM, text.rpartition("\n")[2])
            return trim(text + ("\n" if continues_list else GAP) + addition)
        start, end = _only_place(fx, record.path, text, given["old"])
        return trim(text[:start] + given["new"] + text[end:])


def _only_place(fx: Raise[TextEditFailure], path: str, text: str, piece: str) -> tuple[int, int]:
    # An accent that is typed after its letter looks the same as one that is part of it.
    forms = (piece, unicodedata.normalize("NFC", piece), unicodedata.normalize("NFD", piece))
    found = next((form for form in forms if form in text), None)
    if found is None:
        fx.fail(PieceNotFound(path=path, places=_nearest(text, piece)))
    starts = [text.find(found)]
    while len(starts) < _MOST_PLACES and (start := text.find(found, starts[-1] + 1)) >= 0:
        starts.append(start)
    if len(starts) > 1:
        fx.fail(PieceRepeated(path=path, places=tuple(_place(text, start) for start in starts)))
    return starts[0], starts[0] + len(found)


def _nearest(text: str, piece: str) -> tuple[Place, ...]:
    """The piece's start in other letter case or spacing, or else the lines that are most like it."""
    opening = trim(piece).partition("\n")[0][:_EXCERPT]
    if not opening:
        return ()
    loosely = re.finditer(r"\s++".join(map(re.escape, opening.split())), text, re.IGNORECASE)
    starts = [found.start() for found in islice(loosely, 3)]
    if not starts:
        sentences = islice(re.finditer(rf"\S[^.\n]{{0,{_EXCERPT}}}", text), _MOST_LINES_COMPARED)
        at = {found[0]: found.start() for found in sentences}
        starts = [at[sentence] for sentence in get_close_matches(opening, at, cutoff=0.4)]
    return tuple(_place(text, start) for start in starts)


def _place(text: str, start: int) -> Place:
    line_start = text.rfind("\n", 0, start) + 1
    line, column = text[line_start:].partition("\n")[0], start - line_start
    shown_from = max(column - _EXCERPT // 3, 0)
    excerpt = redacted(line)[shown_from : shown_from + _EXCERPT]
    return Place(line=text.count("\n", 0, start) + 1, column=column + 1, excerpt=excerpt)


async def edit(
    fx: Raise[TextEditFailure], branch: Branch, path: str, change: Edit, reason: str, seen: str | None
) -> tuple[Edited, Record | None]:
    """Land the edit. With the result comes the new record, if its claim changed."""

    def planning(plan: Plan) -> tuple[Item, Record, list[Record]]:
        item = plan.as_read(fx, path, seen)
        was = item.record
        text = change.applied_to(fx, was)
        plan.screen.check(fx, {"the new text": change.new or change.append})
        if not findings({"the text": was.text}):  # the piece may complete one; and an edit may take one out
            plan.screen.check(fx, {"the new text": text})
        record = was if text == was.text else with_origin(fx.bind(reworded(was, text)), was)
        if len(record.facets) < len(was.facets):  # its list had to become prose
            still_shown = [facet for facet in kept_facets(was, record) if f"{facet.name}:" in text]
            record = fx.bind(with_facets(record, still_shown))
        plan.reword(fx, item, record)
        if plan.citing:
            plan.citing.rewatch(item, was)
        if was.needs_revision and record is not was:
            item.values["needs-revision"] = None
        return item, was, _face_rivals(plan, item, was)

    text = message("edit", path, reason=reason)
    (item, was, rivals), sha, _, warnings = await branch.change(fx, planning, text, {"the reason": reason})
    done = Edited(
        path=item.path,
        id=item.id,
        claim=item.record.claim,
        content_hash=item.record.content_hash,
        commit_sha=sha,
        contradicts=tuple(rival.path for rival in rivals if not (rival.expired or was.expired)),
        warnings=warnings,
    )
    return done, item.record if done.claim != was.claim else None


def _face_rivals(plan: Plan, item: Item, was: Record) -> list[Record]:
    """Open the conflicts that are new with this text, and end those in which it now gives the other's answer."""
    record = item.record
    subjects = {subject_key(record.claim), *deep_claims(record)}
    for rival in list(plan.rivalry.in_conflict_with(item)):
        before = opposed_claims(was, rival.record)
        if before and subject_key(before[0]) in subjects and not opposed_claims(record, rival.record):
            item.edges.pop(rival.edge_to("contradicts"), None)
            rival.edges.pop(item.edge_to("contradicts"), None)
    # Two records that disagreed in the same words before may have been settled by keeping both.
    rivals = [
        rival
        for rival in opposed_to(plan.view, record)
        if rival.path != item.path and opposed_claims(record, rival) != opposed_claims(was, rival)
    ]
    for opposed in filter(None, (plan.get(rival.path) for rival in rivals)):
        plan.rivalry.oppose(item, opposed)
    return rivals
