"""Merge two versions of one record: its head field by field, and the rest as text."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Final, TypeAlias, TypeVar

import attrs

from memhtml._core.format.editors import add_links
from memhtml._core.format.markup import escape_text
from memhtml._core.format.vocabulary import META_RANKS, PREFIX
from memhtml.record import RELS, Edge, Record, add_meta, parse_record, remove_link, remove_meta, set_meta

T = TypeVar("T")
MergeLines: TypeAlias = Callable[[bytes, bytes, bytes], bytes | None]

SUPERSEDED_BY: Final = "superseded-by"

_FIELDS = {
    "type": "memory_type",
    "status": "status",
    "created": "created_at",
    "updated": "updated_at",
    "confidence": "confidence",
    "importance": "importance",
    "content-hash": "stated_hash",
    "author": "author",
    "session": "session_id",
    "prompt": "prompt_id",
    "turn": "turn_uuid",
    "valid-from": "valid_from",
    "valid-until": "valid_until",
    "reprieves": "reprieves",
    "archived": "archived_at",
    SUPERSEDED_BY: "superseded_by",
    "needs-revision": "needs_revision",
    "task-status": "task_status",
    "due": "due_at",
}
_EARLIEST_WINS = ("created", "archived", "valid-until")
_TITLE = r"(?is)(<title(?:\s[^>]*)?>).*?(?=</title)"


@attrs.define
class Head:
    """``values`` has the title and each single meta, and ``labels`` each entity, tag and alias."""

    values: dict[str, str] = attrs.Factory(dict)
    labels: list[tuple[str, str]] = attrs.Factory(list)
    edges: list[Edge] = attrs.Factory(list)

    @classmethod
    def of(cls, record: Record) -> "Head":
        stated = {
            name: value for name, field in _FIELDS.items() if (value := getattr(record, field)) is not None
        }
        values = {name: str(it).lower() if isinstance(it, bool) else str(it) for name, it in stated.items()}
        repeated = {"entity": record.entities, "tag": record.tags, "alias": record.aliases}
        labels = [(name, value) for name, found in repeated.items() for value in found]
        return cls(values | {"title": record.title}, labels, list(record.links))

    def says(self) -> object:
        return self.values, set(self.labels), set(self.edges)


def merge_items(base: Iterable[T], a: Sequence[T], b: Sequence[T]) -> list[T]:
    """What either side added, and what both kept."""
    removed = set(base) - (set(a) & set(b))
    return [item for item in dict.fromkeys((*a, *b)) if item not in removed]


def merge_heads(base: Head, a: Head, b: Head) -> Head:
    """Where both sides set one field, the side that was updated last wins, and then the greater value."""
    values = {}
    for name in dict.fromkeys((*a.values, *b.values)):
        edits = [head for head in (a, b) if head.values.get(name) != base.values.get(name)] or [a]
        if stated := [(head.values["updated"], head.values[name]) for head in edits if name in head.values]:
            values[name] = min(value for _, value in stated) if name in _EARLIEST_WINS else max(stated)[1]
    return Head(
        values, merge_items(base.labels, a.labels, b.labels), merge_items(base.edges, a.edges, b.edges)
    )


def _with_title(html: str, title: str) -> str:
    return re.sub(_TITLE, lambda found: found[1] + escape_text(title), html, count=1)


def _rest(record: Record) -> str:
    """The file less all that a `Head` holds."""
    html = _with_title(record.html, "").removeprefix("\ufeff").replace("\r\n", "\n")
    for name in META_RANKS:
        html = remove_meta(html, name)
    for rel in RELS:
        html = remove_link(html, rel)
    return html


def merge_rest(base: Record, a: Record, b: Record, merge_lines: MergeLines) -> Record | str | None:
    """The version whose article and markup to keep; or a text, with a bare head, that has both sides' edits."""
    was, first, second = map(_rest, (base, a, b))
    if second in (was, first):
        return a
    if first == was:
        return b
    merged = merge_lines(was.encode(), first.encode(), second.encode())
    return None if merged is None else merged.decode()


def with_head(source: Record | str, head: Head) -> str | None:
    """The text, edited only where its head differs. ``None`` if a reader would not find that head in it."""
    html, had = (source, Head()) if isinstance(source, str) else (source.html, Head.of(source))
    if had.says() == head.says():
        return html
    for name, value in head.values.items():
        if had.values.get(name) != value:
            html = _with_title(html, value) if name == "title" else set_meta(html, PREFIX + name, value)
    for name in had.values.keys() - head.values.keys():
        html = remove_meta(html, PREFIX + name)
    for name, value in set(had.labels) - set(head.labels):
        html = remove_meta(html, PREFIX + name, value)
    for name, value in merge_items(had.labels, head.labels, ()):
        html = add_meta(html, PREFIX + name, value)
    for edge in set(had.edges) - set(head.edges):
        html = remove_link(html, edge.rel, edge.href)
    html = add_links(html, ((edge.rel, edge.href) for edge in head.edges))
    read = parse_record(html).value_or(None)
    intact = read and (isinstance(source, str) or read.content_hash == source.content_hash)
    return html if read and intact and Head.of(read).says() == head.says() else None
