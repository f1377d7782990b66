"""`RecordEdit`, the model of a record under edit that sessions, `Store` and sync all use. It does no I/O."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeAlias

from returns.result import Failure

from memhtml._core.format.editors import (
    add_links,
    add_metas,
    remove_links,
    remove_meta,
    remove_metas,
    set_data,
    set_meta,
)
from memhtml._core.format.fields import BY_KEY, LISTS, SINGLES
from memhtml._core.format.fields.kinds import as_text
from memhtml._core.format.markup import escape_text
from memhtml._core.format.model import Edge, Record
from memhtml._core.format.parser import parse_record
from memhtml._core.format.vocabulary import PREFIX
from memhtml._core.planning.ops import Amend, HeadOp, Label, Link, Unlabel, Unlink
from memhtml.effect import split

Labels: TypeAlias = dict[tuple[str, str], None]
"""The items of the fields that are lists, as an ordered set of ``(key, item)``."""

_TITLE = r"(?is)(<title(?:\s[^>]*)?>).*?(?=</title)"


class _Text(NamedTuple):
    """A file's text, with the edges and labels that it has and the values that were set in it."""

    html: str
    edges: Collection[Edge] = ()
    labels: Collection[tuple[str, str]] = ()
    values: Collection[tuple[str, str | None]] = ()


class RecordEdit:
    """A record, and the fields and edges that it should have. The article's content is never edited.

    Change ``edges`` and ``labels``, which are ordered sets, and put in ``values`` the new text of any field that is
    not a list (``None`` removes it). A field is named by its key in the table. Then `text` gives the edited file,
    and `problems` checks it.
    """

    def __init__(self, record: Record) -> None:
        self.record = record
        self.edges = dict.fromkeys(record.links)
        self.values: dict[str, str | None] = {}
        self._article: str | None = record.content_hash
        # These two are made on first use, since a large batch has thousands of records that need neither.
        self._labels: Labels | None = None
        self._text: _Text | None = None

    @property
    def labels(self) -> Labels:
        if self._labels is None:
            self._labels = labels_of(self.record)
        return self._labels

    @labels.setter
    def labels(self, labels: Labels) -> None:
        self._labels = labels

    @property
    def entities(self) -> list[str]:
        return [value for name, value in self.labels if name == "entity"]

    def all_values(self) -> dict[str, str]:
        """The text of every field that is not a list, as it will be after the edit."""
        values = {**_values_of(self.record), **self.values}
        return {name: value for name, value in values.items() if value is not None}

    def apply(self, op: HeadOp | Amend) -> None:
        """Make the change that ``op`` describes. What it removes must be present."""
        match op:
            case Link():
                self.edges[Edge(op.rel, op.href)] = None
            case Unlink():
                del self.edges[Edge(op.rel, op.href)]
            case Label():
                self.labels["entity", op.entity] = None
            case Unlabel():
                del self.labels["entity", op.entity]
            case Amend():
                self.values.update(op.values)
                self.labels = dict.fromkeys(op.labels)

    def stamp_archived(self, archived_at: str) -> None:
        self.values |= {"status": "archived", "archived": archived_at}

    def with_edges(self, edges: Iterable[Edge]) -> "RecordEdit":
        """A copy of this edit with other edges."""
        edit = RecordEdit(self.record)
        edit.edges, edit.values = dict.fromkeys(edges), self.values.copy()
        edit._labels = None if self._labels is None else self._labels.copy()
        return edit

    def carried_to(self, source: Record | str) -> "RecordEdit":
        """An edit that gives this head to another version of the record, or to a text with an empty head."""
        edit = RecordEdit(self.record if isinstance(source, str) else source)
        had, wanted = edit.all_values(), self.all_values()
        edit.edges, edit.labels = self.edges, self.labels
        edit.values = {name: wanted.get(name) for name in (*wanted, *had)}
        if isinstance(source, str):
            edit._text, edit._article = _Text(source), None
        else:
            edit.values = {name: value for name, value in edit.values.items() if value != had.get(name)}
        return edit

    def text(self) -> str:
        """The file with the changes since the last call spliced in. Every other byte stays as it was."""
        if self._is_untouched():
            return self.record.html
        record = self.record
        html, edges, labels, values = self._text or (record.html, set(record.links), labels_of(record), ())
        for name, value in self.values.items():
            if (name, value) not in values:
                html = with_value(html, name, value)
        html = _with_labels(html, labels, self.labels)
        if removed := [(edge.rel, edge.href) for edge in edges if edge not in self.edges]:
            html = remove_links(html, removed)
        if added := [(edge.rel, edge.href) for edge in self.edges if edge not in edges]:
            html = add_links(html, added)
        self._text = _Text(html, set(self.edges), set(self.labels), set(self.values.items()))
        return html

    def problems(self) -> tuple[str, ...]:
        """Why the edited file is invalid or does not read back as intended. Empty if the edit is sound."""
        if self._is_untouched():
            return ()
        html = self.text()
        if html == self.record.html and not self.values and self._has_edges_and_labels_of(self.record):
            return ()
        parsed = split(parse_record(html))
        if isinstance(parsed, Failure):
            return tuple(f"after the edit, {reason}" for reason in parsed.failure().reasons)
        read = parsed.unwrap()
        if self._article not in (None, read.content_hash) or not self._has_edges_and_labels_of(read):
            return ("its head cannot be edited safely; give each <meta> and <link> a line inside <head>",)
        # A reader ignores a meta whose value it cannot use, so such an edit would be lost without a word.
        wanted, found = self.all_values(), _values_of(read)
        wrong = (name for name in {**wanted, **found} if wanted.get(name) != found.get(name))
        return tuple(f"after the edit, its {name} would not read as {wanted.get(name)!r}" for name in wrong)

    def _is_untouched(self) -> bool:
        unused = self._labels is None and self._text is None
        return unused and not self.values and tuple(self.edges) == self.record.links

    def _has_edges_and_labels_of(self, record: Record) -> bool:
        return self.edges.keys() == set(record.links) and self.labels == labels_of(record)


def archive_body(html: str, archived_at: str) -> str:
    """Return the record's HTML, marked as archived at that time. Its text and its content hash do not change."""
    return with_value(with_value(html, "status", "archived"), "archived", archived_at)


def with_value(html: str, key: str, value: str | None) -> str:
    """The text with the field that has this key set to ``value``. ``None`` removes any field but the title."""
    where = BY_KEY[key].place.where
    if where == "title":
        return re.sub(_TITLE, lambda found: found[1] + escape_text(value or ""), html, count=1)
    if where == "data":
        return set_data(html, {key: value})
    return remove_meta(html, PREFIX + key) if value is None else set_meta(html, PREFIX + key, value)


def _with_labels(html: str, had: Collection[tuple[str, str]], wanted: Labels) -> str:
    removed = [label for label in had if label not in wanted]
    added = [label for label in wanted if label not in had]
    if metas := [(PREFIX + key, item) for key, item in removed if BY_KEY[key].place.where == "meta"]:
        html = remove_metas(html, metas)
    for key in dict.fromkeys(key for key, _ in added if BY_KEY[key].place.where == "meta"):
        html = add_metas(html, PREFIX + key, (item for name, item in added if name == key))
    changed = {key for key, _ in (*removed, *added)}
    lists = [field.key for field in LISTS if field.place.where == "data" and field.key in changed]
    return set_data(
        html, {key: "\n".join(item for name, item in wanted if name == key) or None for key in lists}
    )


def labels_of(record: Record) -> Labels:
    return {(field.key, item): None for field in LISTS for item in getattr(record, field.name)}


def _values_of(record: Record) -> dict[str, str]:
    return {
        field.key: as_text(value)
        for field in SINGLES
        if (value := getattr(record, field.name)) is not field.default
    }
