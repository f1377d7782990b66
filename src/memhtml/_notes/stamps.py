"""The ``data-import-`` attributes by which a record remembers the note that it came from."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import attrs

from memhtml._core.format.editors import set_data
from memhtml._core.format.fields import BY_KEY, LISTS
from memhtml._core.format.identity import article_data
from memhtml._core.format.model import Record
from memhtml._core.format.text import storable
from memhtml._notes.model import Note, short_digest


class Stamp(NamedTuple):
    """``path`` is relative to the folder whose id is ``folder``. ``digest`` is the text's, a dot, and the rest's.

    ``fields`` has the metadata that the note gave, so that a change in the note can be told from one made in the
    store. ``links`` has those of its links that became edges. ``ended`` is set when an import retires the record.
    ``facets`` has the names of the note's own properties.
    """

    path: str = ""
    key: str = ""
    digest: str = ""
    folder: str = ""
    workspace: str = ""
    fields: str = ""
    links: str = ""
    ended: str = ""
    facets: str = ""

    @property
    def name(self) -> str:
        """What tells the note from every other of its workspace."""
        return f"{self.folder}/{self.path}\n{self.key}"

    @property
    def text_digest(self) -> str:
        return self.digest.partition(".")[0]

    @property
    def linked(self) -> list[str]:
        return self.links.split("\n") if self.links else []

    def as_data(self) -> tuple[tuple[str, str], ...]:
        return tuple((f"import-{name}", value) for name, value in self._asdict().items() if value)


def fields_of(note: Note) -> str:
    """The note's metadata as lines of ``key value``, for the fields whose edits an import follows."""
    draft = note.draft
    values: Mapping[str, str | None] = {
        "title": draft.title,
        "type": draft.memory_type,
        "valid-from": draft.valid_from,
        "valid-until": draft.valid_until,
        **(note.original.values if note.original else {}),
    }
    items = [(field.key, item) for field in LISTS if field.given for item in field.stated_by(draft)]
    pairs = [*values.items(), *items, *(note.original.labels if note.original else ())]
    return "\n".join(
        f"{key} {text}"
        for key, text in pairs
        if text and BY_KEY[key].transfer == "followed" and "\n" not in text
    )


def field_pairs(fields: str) -> list[tuple[str, str]]:
    return [(name, value) for name, _, value in (line.partition(" ") for line in fields.split("\n")) if value]


def digest_of(note: Note) -> str:
    rest = json.dumps(
        [fields_of(note), note.draft.article_html, [ref for ref in note.refs if not ref.backwards]]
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


def sharers_of(record: Record) -> dict[str, list[str]]:
    """By its `Stamp.name`, each note that shares the record, with the lines of `shared_of` that it gave."""
    if "data-import-sharers" in record.html:
        with suppress(ValueError, AttributeError, TypeError, RecursionError):
            stated = json.loads(article_data(record).get("import-sharers", ""))
            return {name: [line for line in lines if isinstance(line, str)] for name, lines in stated.items()}
    return {}


def with_shared(record: Record, lines: Iterable[str], sharers: Mapping[str, list[str]]) -> Record:
    """The record with ``lines`` as its `shared_of`, and with these `sharers_of`."""
    stated = storable(json.dumps(sharers, ensure_ascii=False)) if sharers else None
    return _with_data(record, {"shared": "\n".join(lines) or None, "import-sharers": stated})


def restamped(record: Record, stamp: Stamp) -> Record:
    """The stamped record with another stamp."""
    return _with_data(record, {f"import-{name}": value or None for name, value in stamp._asdict().items()})


def _with_data(record: Record, values: Mapping[str, str | None]) -> Record:
    """The record needs no new parse, since these attributes are no fields and the hash covers none."""
    return attrs.evolve(record, html=set_data(record.html, values), blob_sha="")
