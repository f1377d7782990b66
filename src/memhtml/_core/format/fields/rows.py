"""`Field`, which is one row of the table, and the functions with which a row is written."""

from collections.abc import Iterable
from typing import Any, Final, Literal, NamedTuple, TypeAlias

from memhtml._core.format.fields.kinds import Kind
from memhtml._core.format.text import quoted, with_lf

Correction: TypeAlias = Literal["kept", "left"]
Merge: TypeAlias = Literal["latest", "earliest"]
Transfer: TypeAlias = Literal["followed", "once", "never"]
Sharing: TypeAlias = Literal["copied", "within_project", "left"]


class Place(NamedTuple):
    """Where a file states a field. ``key`` is its name there, without ``memhtml-`` or ``data-``."""

    where: Literal["title", "meta", "data"]
    key: str
    rank: int


TITLE: Final = Place("title", "title", 0)


def meta(key: str, rank: int) -> Place:
    """The meta ``memhtml-KEY``, which is written ``rank``-th. Their list is closed, so no new field has one."""
    return Place("meta", key, rank)


def data(key: str) -> Place:
    """The attribute ``data-KEY`` of the ``<article>``. A list has one item on each line of it."""
    return Place("data", key, 100)


class Field(NamedTuple):
    """All that is known of one field. `row` explains the rules.

    ``name``, ``type`` and ``default`` are those of its attribute. It is ``given`` if a draft can state it, and
    ``updatable`` if `Store.update` can change it. ``key`` is that of its place, and ``is_text`` says that it holds
    free text, alone or in a list.
    """

    name: str
    type: Any
    default: Any
    given: bool
    updatable: bool
    place: Place
    kind: Kind
    about: str
    flag: str
    noun: str
    required: bool
    correction: Correction
    merge: Merge
    transfer: Transfer
    sharing: Sharing
    key: str
    is_list: bool
    is_text: bool

    def stated_by(self, holder: object) -> tuple[Any, ...]:
        """The values that a draft or a record states: a list's items, one value, or none."""
        value = getattr(holder, self.name)
        if value is None:
            return ()
        return tuple(value) if self.is_list else (value,)

    def problem(self, value: object) -> str | None:
        """Why a caller may not give this value, or this item of a list. `text_problems` has the rules for any text."""
        if self.is_list and self.place.where == "data" and ("\n" in str(value) or "\r" in str(value)):
            return f"{self.name} has {quoted(value)}, which is not one line"
        return self.kind.problem(self.name, value)

    def read_attribute(self, text: str) -> Any:
        """The value of the field's ``data-`` attribute. What is not of its kind is read as absent."""
        if self.is_list:
            return tuple(line for line in with_lf(text).split("\n") if line and self.kind.read(line))
        # In HTML, an attribute with no value is a flag that is set.
        value = True if self.kind.shape == "flag" and not text else self.kind.read(text)
        return None if value == "" else value


def row(
    place: Place,
    kind: Kind,
    about: str,
    *,
    flag: str = "",
    noun: str = "",
    required: bool = False,
    correction: Correction = "kept",
    merge: Merge = "latest",
    transfer: Transfer = "followed",
    sharing: Sharing = "copied",
) -> dict[str, Any]:
    """The metadata that makes an attribute a field. ``about`` describes it in help texts and tool schemas.

    The attribute's default is ``None``, or ``()`` for a list, so that a correction can tell what was not given.
    ``flag`` is its flag on the command line, and ``noun`` how a sentence names one value. Both follow from the
    attribute's name unless they are given. A file without a ``required`` field is not a record.

    ``correction``: the old value is ``kept`` unless the correction has its own, and a list gains the new items.
    Or it was about the old wording, and is ``left`` with the old record.

    ``merge``: where both sides of a sync changed it, the value of the side with the ``latest`` update wins, or the
    ``earliest`` value does. A list always gets what either side added, and loses what either removed.

    ``transfer``: it is exported, and an edit of it in the note is ``followed`` by the next import. Or it is
    imported only ``once``, when the record is made. Or it is ``never`` exported.

    ``sharing``: it is ``copied`` with the record to another store, or only ``within_project``, to the same workspace
    there. Or it is ``left``, since it is about the record's life in its own store, or names other records there.
    """
    rules: dict[str, object] = {
        "correction": correction,
        "merge": merge,
        "transfer": transfer,
        "sharing": sharing,
    }
    rules |= {"key": place.key, "is_list": kind.shape == "list", "is_text": kind.shape in ("text", "list")}
    return {
        "place": place,
        "kind": kind,
        "about": about,
        "flag": flag,
        "noun": noun,
        "required": required,
        **rules,
    }


def strings(values: str | Iterable[str]) -> tuple[str, ...]:
    """The converter of every list. One string is one item."""
    return (values,) if isinstance(values, str) else tuple(values)
