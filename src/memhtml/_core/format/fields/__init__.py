"""The table of a record's fields. Each attribute below is one row, and nothing else needs to name the field.

The class in which a row stands says who may set the field. `Draft` and `Record` inherit from these classes, and
`Store.update` takes its keywords from the first, so a type checker knows every row. `row` explains the rules.
"""

from typing import Any, Final, Literal

import attrs
from attrs import field

from memhtml._core.format.fields.kinds import FLAG, ID, LIST, TEXT, TIME, Kind
from memhtml._core.format.fields.rows import TITLE, Field, data, meta, row, strings
from memhtml._core.format.vocabulary import MEMORY_TYPES, PREFIX, TASK_STATUSES, MemoryType, TaskStatus

__all__ = [
    "BY_KEY",
    "BY_NAME",
    "DATA_FIELDS",
    "FIELDS",
    "GIVEN",
    "LISTS",
    "META_FIELDS",
    "SINGLES",
    "UPDATABLE",
    "Field",
    "Given",
    "Stored",
    "Updatable",
]


@attrs.frozen(kw_only=True, repr=False, eq=False)
class Updatable:
    """The fields that a draft may give, and that `Store.update` changes in place. The title is one too."""

    tags: tuple[str, ...] = field(
        default=(),
        converter=strings,
        metadata=row(meta("tag", 21), LIST, "A topic.", flag="tag", noun="a tag"),
    )
    entities: tuple[str, ...] = field(
        default=(),
        converter=strings,
        metadata=row(
            meta("entity", 20), LIST, "What it is about, as type:name.", flag="entity", noun="an entity"
        ),
    )
    aliases: tuple[str, ...] = field(
        default=(),
        converter=strings,
        metadata=row(meta("alias", 22), LIST, "Another name for it.", flag="alias", noun="an alias"),
    )
    importance: int | None = field(
        default=None,
        metadata=row(meta("importance", 6), Kind("integer", low=1, high=10), "How much it matters."),
    )
    confidence: float | None = field(
        default=None, metadata=row(meta("confidence", 5), Kind("number", high=1), "How sure it is.")
    )
    task_status: TaskStatus | None = field(
        default=None,
        metadata=row(
            meta("task-status", 18), Kind("choice", TASK_STATUSES), "A task's state.", flag="status"
        ),
    )
    due_at: str | None = field(
        default=None, metadata=row(meta("due", 19), TIME, "A task's deadline.", flag="due")
    )
    # An agent may have set the pin, and only a person may pin a record for the team.
    pinned: bool | None = field(
        default=None,
        metadata=row(
            data("memhtml-pinned"), FLAG, "Keep it in every brief of its workspace.", sharing="left"
        ),
    )
    private: bool | None = field(
        default=None, metadata=row(data("memhtml-private"), FLAG, "Keep it from the team.", sharing="left")
    )


@attrs.frozen(kw_only=True, repr=False, eq=False)
class Given(Updatable):
    """Adds the fields that only a draft may give. The type is one too, though a draft may leave it out."""

    title: str = field(metadata=row(TITLE, TEXT, "A few words; they also name the file.", required=True))
    cites: tuple[str, ...] = field(
        default=(),
        converter=strings,
        metadata=row(
            data("memhtml-cites"),
            LIST,
            "The code that it rests on, as path or path:10-24 from the project's root.",
            flag="cite",
            noun="a citation",
            sharing="within_project",
        ),
    )
    author: str | None = field(
        default=None, metadata=row(meta("author", 8), TEXT, "Who wrote this wording.", correction="left")
    )
    session_id: str | None = field(
        default=None,
        metadata=row(meta("session", 9), TEXT, "The agent session that this came from.", correction="left"),
    )
    prompt_id: str | None = field(
        default=None,
        metadata=row(meta("prompt", 10), TEXT, "The prompt that this came from.", correction="left"),
    )
    turn_uuid: str | None = field(
        default=None,
        metadata=row(
            meta("turn", 11), TEXT, "The turn that this came from.", noun="the turn id", correction="left"
        ),
    )
    valid_from: str | None = field(
        default=None, metadata=row(meta("valid-from", 12), TIME, "When it began to hold.", correction="left")
    )
    valid_until: str | None = field(
        default=None,
        metadata=row(
            meta("valid-until", 13), TIME, "When it ceases to hold.", correction="left", merge="earliest"
        ),
    )


@attrs.frozen(kw_only=True, repr=False, eq=False)
class Stored(Given):
    """Adds the fields that a store sets, or that only other programs do."""

    memory_type: MemoryType = field(
        metadata=row(
            meta("type", 1), Kind("choice", MEMORY_TYPES), "The kind of memory.", flag="type", required=True
        )
    )
    status: Literal["active", "archived"] = field(
        metadata=row(
            meta("status", 2),
            Kind("choice", ("active", "archived")),
            "Whether it was archived.",
            required=True,
            correction="left",
            transfer="once",
        )
    )
    created_at: str = field(
        metadata=row(
            meta("created", 3),
            TIME,
            "When it was written.",
            required=True,
            correction="left",
            merge="earliest",
            transfer="once",
        )
    )
    updated_at: str = field(
        metadata=row(
            meta("updated", 4),
            TIME,
            "When it last changed.",
            required=True,
            correction="left",
            transfer="once",
        )
    )
    stated_hash: str | None = field(
        default=None,
        metadata=row(
            meta("content-hash", 7),
            TEXT,
            "The hash that the file claims.",
            correction="left",
            transfer="never",
        ),
    )
    reprieves: int | None = field(
        default=None,
        metadata=row(meta("reprieves", 14), Kind("integer"), "How often it was spared eviction."),
    )
    archived_at: str | None = field(
        default=None,
        metadata=row(
            meta("archived", 15),
            TIME,
            "When it was archived.",
            correction="left",
            merge="earliest",
            transfer="once",
        ),
    )
    superseded_by: str | None = field(
        default=None,
        metadata=row(
            meta("superseded-by", 16),
            TEXT,
            "The record that replaced it.",
            correction="left",
            transfer="once",
            sharing="left",
        ),
    )
    needs_revision: bool | None = field(
        default=None,
        metadata=row(meta("needs-revision", 17), FLAG, "Whether its wording needs work.", correction="left"),
    )
    id: str | None = field(
        default=None,
        metadata=row(data("memhtml-id"), ID, "What names it for life.", correction="left", transfer="once"),
    )
    replaces: str | None = field(
        default=None,
        metadata=row(
            data("memhtml-replaces"),
            ID,
            "The id of the record that it corrected.",
            correction="left",
            transfer="once",
            sharing="left",
        ),
    )
    evidence: tuple[str, ...] = field(
        default=(),
        converter=strings,
        metadata=row(
            data("memhtml-evidence"),
            LIST,
            "The fingerprints of the code that it cites or watches.",
            sharing="within_project",
        ),
    )
    former_ids: tuple[str, ...] = field(
        default=(),
        converter=strings,
        metadata=row(
            data("memhtml-former-ids"),
            ID._replace(shape="list"),
            "The ids of the duplicates that a sync folded into it.",
            correction="left",
            transfer="once",
            sharing="left",
        ),
    )
    kept: tuple[str, ...] = field(
        default=(),
        converter=strings,
        metadata=row(
            data("memhtml-kept"),
            Kind("list", pattern="[a-z]{1,20}-[0-9a-f]{8}", form="an item as tidy names it"),
            "The items of tidy that were looked at and kept.",
            correction="left",
            transfer="once",
            sharing="left",
        ),
    )
    key: str | None = field(
        default=None,
        metadata=row(
            data("memhtml-key"), TEXT, "The key under which a program reads its text.", transfer="once"
        ),
    )
    value_options: str | None = field(
        default=None,
        metadata=row(
            data("memhtml-value-options"), TEXT, "How the value under its key was put.", transfer="once"
        ),
    )


def _field(attribute: "attrs.Attribute[Any]") -> Field:
    name, rules = attribute.name, dict(attribute.metadata)
    rules["flag"] = rules["flag"] or name.replace("_", "-")
    rules["noun"] = rules["noun"] or f"the {name.replace('_', ' ')}"
    given = name in attrs.fields_dict(Given) or name == "memory_type"
    updatable = name in attrs.fields_dict(Updatable) or name == "title"
    return Field(name, attribute.type, attribute.default, given, updatable, **rules)


_DECLARED = tuple(map(_field, attrs.fields_dict(Stored).values()))

FIELDS: Final = tuple(sorted(_DECLARED, key=lambda entry: entry.place.rank))
"""Every field, in the order in which a file states them."""
BY_NAME: Final = {entry.name: entry for entry in FIELDS}
BY_KEY: Final = {entry.key: entry for entry in FIELDS}
SINGLES: Final = tuple(entry for entry in FIELDS if not entry.is_list)
LISTS: Final = tuple(entry for entry in _DECLARED if entry.is_list)
GIVEN: Final = tuple(entry for entry in FIELDS if entry.given)
UPDATABLE: Final = tuple(entry for entry in FIELDS if entry.updatable)
META_FIELDS: Final = {PREFIX + entry.key: entry for entry in FIELDS if entry.place.where == "meta"}
"""The fields that are metas, by their full names, such as ``memhtml-due``."""
DATA_FIELDS: Final = {f"data-{entry.key}": entry for entry in FIELDS if entry.place.where == "data"}
"""The fields that are attributes of the ``<article>``, by their full names."""
