"""`RecordEdit`, the model of a record under edit that sessions, `Store` and sync all use. It does no I/O."""

import re
from collections.abc import Collection, Iterable
from typing import Final, NamedTuple, TypeAlias

from returns.result import Failure

from memhtml._core.format.editors import add_links, add_meta, remove_links, remove_meta, set_meta
from memhtml._core.format.markup import escape_text
from memhtml._core.format.model import Edge, Record
from memhtml._core.format.parser import parse_record
from memhtml._core.format.vocabulary import META_RANKS, PREFIX
from memhtml._core.planning.ops import Amend, HeadOp, Label, Link, Unlabel, Unlink
from memhtml.effect import split

Labels: TypeAlias = dict[tuple[str, str], None]
"""The metas that may repeat (entity, tag and alias), as an ordered set of ``(name, value)``."""

_RENAMED: Final = {
    "type": "memory_type",
    "created": "created_at",
    "updated": "updated_at",
    "content-hash": "stated_hash",
    "session": "session_id",
    "prompt": "prompt_id",
    "turn": "turn_uuid",
    "archived": "archived_at",
    "due": "due_at",
}
# The title and each meta that occurs once, with the attribute of `Record` that holds it.
_ATTRIBUTES: Final = {
    name: _RENAMED.get(name, name.replace("-", "_"))
    for name in (*(meta.removeprefix(PREFIX) for meta in META_RANKS), "title")
    if name not in ("entity", "tag", "alias")
}
_TITLE = r"(?is)(<title(?:\s[^>]*)?>).*?(?=</title)"


class _Text(NamedTuple):
    """A file's text, with the edges and labels that it has and the values that were set in it."""

    html: str
    edges: Collection[Edge] = ()
    labels: Collection[tuple[str, str]] = ()
    values: Collection[tuple[str, str | None]] = ()


class RecordEdit:
    """A record, and the ``<head>`` that it should have. The article is never edited.

    Change ``edges`` and ``labels``, which are ordered sets, and put in ``values`` the new title or the new value
    of any meta that occurs once (``None`` removes it). Metas are named without ``memhtml-``. Then `text` gives
    the edited file, and `problems` checks it.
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
        """The title and every meta that occurs once, as they will be after the edit."""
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
        for name, label in labels:
            if (name, label) not in self.labels:
                html = remove_meta(html, PREFIX + name, label)
        for name, label in self.labels:
            if (name, label) not in labels:
                html = add_meta(html, PREFIX + name, label)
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


def with_value(html: str, name: str, value: str | None) -> str:
    """The text with its title, or a meta that occurs once, set to ``value``. ``None`` removes a meta."""
    if name == "title":
        return re.sub(_TITLE, lambda found: found[1] + escape_text(value or ""), html, count=1)
    return remove_meta(html, PREFIX + name) if value is None else set_meta(html, PREFIX + name, value)


def labels_of(record: Record) -> Labels:
    repeated = (("entity", record.entities), ("tag", record.tags), ("alias", record.aliases))
    return {(name, value): None for name, values in repeated for value in values}


def _values_of(record: Record) -> dict[str, str]:
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, attribute in _ATTRIBUTES.items()
        if (value := getattr(record, attribute)) is not None
    }
