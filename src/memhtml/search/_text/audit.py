"""Compare the text index with the records that it was made from."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import zip_longest
from pathlib import Path

from memhtml.head import HeadView
from memhtml.search._text.building import IdleConnection, IndexUnusable, TextIndex
from memhtml.search._text.index import PLACE_BITS, Snapshot

_TABLES = {"docs": "id", "terms": "id", "words": "rowid", "passages": f"rowid >> {PLACE_BITS}"}


def audit_text(root: Path, head: HeadView) -> bool:
    """Whether the index holds just what one built afresh from ``head`` does.

    It blocks for as long as a first build, and raises ``sqlite3.Error`` or ``OSError``.
    """
    index = TextIndex(root, head, IdleConnection(), None)
    fresh = index.load_afresh()

    def compare(cached: Snapshot) -> bool:
        # Only a writer may check FTS5's index, and a long read would delay writers, so a copy is examined.
        with closing(index.connect("")) as copy:
            cached.db.backup(copy)
            cached.db.rollback()
            for table in ("words", "passages"):
                copy.execute(f"INSERT INTO {table} ({table}) VALUES ('integrity-check')")
            # The vocabulary may also keep words of records that are gone.
            listed = "SELECT * FROM vocabulary ORDER BY inflected, key, word"
            held = copy.execute(listed)
            # Both are in one order, so the search for each word goes on where the last one ended.
            has_words = all(word in held for word in fresh.db.execute(listed))
            return (
                has_words
                and cached.size == fresh.size
                and all(a == b for a, b in zip_longest(_rows(copy), _rows(fresh.db)))
            )

    with closing(fresh.db):
        try:
            return index.read(compare)
        except IndexUnusable:
            return False


def _rows(db: sqlite3.Connection) -> Iterator[object]:
    """The rows of each table by path, without the ids, which depend on how the index grew."""
    yield db.execute("PRAGMA integrity_check").fetchall()
    for table, key in _TABLES.items():
        names = db.execute("SELECT name FROM pragma_table_info(?) WHERE name != 'id'", (table,))
        columns = ", ".join(f'source."{name}"' for (name,) in names)
        joined = f"{table} AS source LEFT JOIN docs ON docs.id = source.{key}"
        yield from db.execute(f"SELECT docs.path, {columns} FROM {joined} ORDER BY docs.path, {columns}")
