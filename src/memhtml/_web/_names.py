"""Name a record in a link or a form. Beside a team's store each name has its store, so no later record can take it."""

import re

from memhtml._core.lineage import ids
from memhtml.record import Record


def parts_of(name: str) -> tuple[str | None, str]:
    """The store that a name starts with, if it does, and the rest."""
    found = re.match("(personal|team):", name)
    return (found[1], name[found.end() :]) if found else (None, name)


def target_of(name: str, record_id: str | None, store: str | None = None) -> str:
    """The most lasting way to name a record: by its id if it has one, in its ``store`` or in that of ``name``."""
    named, path = parts_of(name)
    target = ids.target_of(path, record_id)
    return f"{store or named}:{target}" if store or named else target


def target(record: Record) -> str:
    return target_of(record.path, record.id, record.store)


def placed(record: Record) -> str:
    """The name of the record at its present path."""
    return target_of(record.path, None, record.store)
