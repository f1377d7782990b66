"""The keys by which records are selected, and conditions on them that can be tested in SQL and in Python.

The head cache and the text index both store every key of `COLUMNS` and `TERMS`, under the same names. Their
versions depend on those names, so a key that is added here is stored by both, and older cache files are rebuilt.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Final, Literal, NamedTuple, TypeAlias

from memhtml._core.format.citations import has_citations, subjects_of
from memhtml._core.format.identity import may_be_from_1_0
from memhtml._core.format.model import Record
from memhtml._core.format.paths import fold_path, is_archived_path, workspace_of

UNFILED: Final = ""
"""The ``workspace`` of a record that has none."""

NEVER: Final = "~"  # sorts after every date
_EARLY = "/"  # follows the ``workspace`` of a record that release 1.0 can have written
_LONGEST_FACET_TERM = 80

fold: Final = fold_path
"""Gives the form in which names are compared. Neither letter case nor Unicode form (NFC, NFD) makes a difference."""


def facet_term(name: str, value: str) -> str:
    """The term of a facet. The name's length keeps ``a=b``, ``c`` apart from ``a``, ``b=c``."""
    folded = fold(name)
    term = f"{len(folded)}:{folded}={fold(value)}"
    return term if len(term) <= _LONGEST_FACET_TERM else hashlib.sha256(term.encode()).hexdigest()


def _workspace_key(record: Record, path: str) -> str:
    if not (folder := workspace_of(path)):
        return UNFILED
    return fold(folder) + (_EARLY if may_be_from_1_0(record, folder) else "")


def created_key(record: Record) -> str:
    """Sorts records by when they were written. Within one second, that is the order of their ids."""
    return f"{record.created_at},{(record.id or '')[:5]}"


COLUMNS: Final[Mapping[str, Callable[[Record, str], str]]] = {
    "type": lambda record, _: record.memory_type,
    "para": lambda _, path: path.partition("/")[0],
    "workspace": _workspace_key,
    "valid_from": lambda record, _: record.valid_from or record.event_at or record.created_at,
    "valid_until": lambda record, _: record.valid_until or NEVER,
    "created": lambda record, _: created_key(record),
    "expires": lambda record, path: NEVER if is_archived_path(path) else record.valid_until or NEVER,
}
"""The keys of which a record at a path has exactly one value. Each is a column of a cache's table of records."""

TERMS: Final[Mapping[str, Callable[[Record], Iterable[str]]]] = {
    "tag": lambda record: map(fold, record.tags),
    "folded entity": lambda record: map(fold, record.entities),
    "facet": lambda record: [facet_term(facet.name, facet.value) for facet in record.facets],
    "about": lambda record: set(map(fold, subjects_of(record))) if has_citations(record) else (),
    "task": lambda record: (record.task_status,) if record.task_status else (),
    "key": lambda record: (record.key,) if record.key else (),
}
"""The keys of which a record has any number of values. Each value is a row of the table ``terms(id, kind, term)``."""

COLUMN_DEFINITIONS: Final = ", ".join(f"{name} TEXT" for name in COLUMNS)
KEY_NAMES: Final = ",".join((*COLUMNS, *TERMS))

Operator: TypeAlias = Literal["IN", "NOT IN", "<=", ">"]

_TESTS: Mapping[Operator, Callable[[str, tuple[str, ...]], bool]] = {
    "IN": lambda value, operands: value in operands,
    "NOT IN": lambda value, operands: value not in operands,
    "<=": lambda value, operands: value <= operands[0],
    ">": lambda value, operands: value > operands[0],
}


def columns_of(record: Record, path: str) -> list[str]:
    """The record's value of each of `COLUMNS`, in order. A record that was just parsed does not know its ``path``."""
    return [value_of(record, path) for value_of in COLUMNS.values()]


def terms_of(record: Record) -> list[tuple[str, str]]:
    """The record's values of `TERMS`, as pairs of kind and term."""
    return [(kind, term) for kind, values_of in TERMS.items() for term in values_of(record)]


Keys: TypeAlias = tuple[list[str], list[tuple[str, str]]]
"""What `columns_of` and `terms_of` give for one record."""


def keys_of(record: Record, path: str) -> Keys:
    return columns_of(record, path), terms_of(record)


class Condition(NamedTuple):
    """Holds for a record if one of its values of ``key`` stands in this relation to the ``operands``."""

    key: str
    operator: Operator
    operands: tuple[str, ...]

    def holds_for(self, record: Record) -> bool:
        values = TERMS[self.key](record) if self.key in TERMS else (COLUMNS[self.key](record, record.path),)
        return any(_TESTS[self.operator](value, self.operands) for value in values)

    @property
    def sql(self) -> str:
        """The same test in SQL, with a parameter for each operand."""
        return f"id IN ({self.holders})" if self.key in TERMS else f"{self.key} {self._relation}"

    @property
    def holders(self) -> str:
        """For a key of `TERMS`, the query for the ids of the records for which the condition holds."""
        return f"SELECT id FROM terms WHERE kind = '{self.key}' AND term {self._relation}"

    @property
    def _relation(self) -> str:
        return f"{self.operator} ({', '.join('?' * len(self.operands))})"


Conditions: TypeAlias = tuple[Condition, ...]

NOT_A_TASK: Final = Condition("type", "NOT IN", ("task",))
ACTIVE: Final = Condition("para", "NOT IN", ("archive",))
CITING: Final = Condition("about", ">", ("",))
KEYED: Final = Condition("key", ">", ("",))


def in_workspaces(
    folders: Iterable[str], *, early_in: Iterable[str] = (), unfiled: bool = False
) -> Condition:
    """Holds for the records of ``folders``, and for those of ``early_in`` that release 1.0 can have written."""
    keys = [fold(folder) + ending for folder in folders for ending in ("", _EARLY)]
    keys += [fold(folder) + _EARLY for folder in early_in]
    return Condition("workspace", "IN", tuple(dict.fromkeys([*keys, UNFILED] if unfiled else keys)))


def unexpired(moment: str) -> Condition:
    return Condition("expires", ">", (moment,))


def all_hold(conditions: Conditions, record: Record) -> bool:
    return all(condition.holds_for(record) for condition in conditions)


def sql_of(conditions: Conditions) -> str:
    """An SQL expression that is true if all the conditions hold. `operands_of` gives its parameters."""
    return conjunction([condition.sql for condition in conditions])


def conjunction(tests: Sequence[str]) -> str:
    """SQL tests joined by ``AND``, in halves, because SQLite refuses an expression that is 1,000 levels deep."""
    if len(tests) < 2:
        return tests[0] if tests else "1"
    half = len(tests) // 2
    return f"({conjunction(tests[:half])} AND {conjunction(tests[half:])})"


def operands_of(conditions: Conditions) -> list[str]:
    return [operand for condition in conditions for operand in condition.operands]
