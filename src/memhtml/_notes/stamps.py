"""The ``data-import-`` attributes by which a record remembers the note that it came from."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import attrs

from memhtml._core.format.identity import article_data
from memhtml._core.format.markup import escape_attribute
from memhtml._core.format.model import Record
from memhtml._notes.model import Note, short_digest

_ATTRIBUTES = re.compile(r'<article(?: data-import-[a-z]++="[^"]*+")++')
_SHARED = re.compile(r'(<article(?: data-import-[a-z]++="[^"]*+")*+)(?: data-shared="[^"]*+")?')
_SET_BY_THE_STORE = ("status", "created", "updated", "archived", "superseded-by")


class Stamp(NamedTuple):
    """``path`` is relative to the folder whose id is ``folder``. ``digest`` is the text's, a dot, and the rest's.

    ``fields`` has the metadata that the note gave, so that a change in the note can be told from one made in the
    store. ``links`` has those of its links that became edges. ``ended`` is set when an import retires the record.
    """

    path: str = ""
    key: str = ""
    digest: str = ""
    folder: str = ""
    workspace: str = ""
    fields: str = ""
    links: str = ""
    ended: str = ""

    @property
    def text_digest(self) -> str:
        return self.digest.partition(".")[0]

    @property
    def linked(self) -> list[str]:
        return self.links.split("\n") if self.links else []

    def as_data(self) -> tuple[tuple[str, str], ...]:
        return tuple((f"import-{name}", it) for name, it in zip(self._fields, self, strict=True) if it)


def fields_of(note: Note) -> str:
    """The note's metadata as lines of ``name value``, with the names of `RecordEdit`."""
    draft = note.draft
    values: Mapping[str, str | None] = {
        "title": draft.title,
        "type": draft.memory_type,
        "valid-from": draft.valid_from,
        "valid-until": draft.valid_until,
        **(note.original.values if note.original else {}),
    }
    lists = (("tag", draft.tags), ("entity", draft.entities), ("alias", note.aliases))
    pairs = [*values.items(), *((name, value) for name, given in lists for value in given)]
    return "\n".join(
        f"{name} {it}" for name, it in pairs if it and name not in _SET_BY_THE_STORE and "\n" not in it
    )


def field_pairs(fields: str) -> list[tuple[str, str]]:
    return [(name, value) for name, _, value in (line.partition(" ") for line in fields.split("\n")) if value]


def digest_of(note: Note) -> str:
    rest = json.dumps(
        [fields_of(note), note.draft.article_html, [it for it in note.refs if not it.backwards]]
    )
    return f"{short_digest(note.draft.body)}.{short_digest(rest)}"


def stamp_of(record: Record) -> Stamp | None:
    data = article_data(record) if "data-import-" in record.html else {}
    stamp = Stamp(*(data.get(f"import-{name}", "") for name in Stamp._fields))
    return stamp if stamp.digest else None


def shared_of(record: Record) -> list[str]:
    """The labels and links that the record was given by notes which have its text but are not its own."""
    shared = article_data(record).get("shared") if "data-shared" in record.html else None
    return shared.split("\n") if shared else []


def with_shared(record: Record, lines: Iterable[str]) -> Record:
    """The record with ``lines`` as its `shared_of`."""
    value = "\n".join(lines)
    # A tag or a comment may spell "<article" too, so each place is tried.
    for found in _SHARED.finditer(record.html):
        tag = f'{found[1]} data-shared="{escape_attribute(value)}"'
        changed = attrs.evolve(
            record, html=record.html[: found.start()] + tag + record.html[found.end() :], blob_sha=""
        )
        if article_data(changed).get("shared") == value:
            return changed
    return record


def restamped(record: Record, stamp: Stamp) -> Record:
    """The stamped record with another stamp. Its hash stays, since that covers no attribute."""
    data = "".join(f' data-{name}="{escape_attribute(value)}"' for name, value in stamp.as_data())
    return attrs.evolve(
        record, html=_ATTRIBUTES.sub(lambda _: f"<article{data}", record.html, 1), blob_sha=""
    )
