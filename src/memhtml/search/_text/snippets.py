"""The part of an article that a hit shows."""

import itertools
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing

from memhtml._core.format.text import utf16_key, utf16_len
from memhtml._core.os.threads import stop_if_abandoned
from memhtml.record import Record
from memhtml.search._text.index import TOKENIZER
from memhtml.search._text.query import Term, any_of, camel_parts, prepare, spells

_UNITS = 700
# A piece is about 120 characters, extended to the end of a word if that is near.
_PIECE = re.compile(r".{1,120}\S{0,40}\s?", re.DOTALL)
_MOST_TERMS = 32


def snippets_of(records: Sequence[Record], terms: Sequence[Term]) -> list[str]:
    """A snippet for each record: the whole article if it is short, or else the part around its first match."""
    bodies = [record.text for record in records]
    if all(utf16_len(body) <= _UNITS for body in bodies):
        return bodies
    # Matches are found with the index's tokenizer, in a scratch table. FTS5's highlight() takes quadratic time.
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(
            f'CREATE VIRTUAL TABLE pieces USING fts5(text, camels, content = "", tokenize = "{TOKENIZER}")'
        )
        return [
            body if utf16_len(body) <= _UNITS else _cut(_from_first_match(db, body, terms[:_MOST_TERMS]))
            for body in bodies
        ]


def _from_first_match(db: sqlite3.Connection, body: str, terms: Sequence[Term]) -> str:
    stop_if_abandoned()
    pieces = _PIECE.findall(body)
    # Pieces are searched in overlapping pairs, so that no phrase is cut, and a match has some text before it.
    pairs = list(map("".join, itertools.pairwise(map(prepare, pieces))))
    first = _first_holder(db, pairs, list(map(camel_parts, pieces[1:])), terms)
    if utf16_len("".join(pieces[: first + 2])) < _UNITS:
        return body
    return "…" + "".join(pieces[first:])


def _first_holder(
    db: sqlite3.Connection, texts: Sequence[str], camels: Sequence[str], terms: Sequence[Term]
) -> int:
    """The index of the first text with an exact spelling, else with a term, else with a variant or a part, else 0."""
    literals = [term.literal for term in terms if term.literal]
    for place, text in enumerate(texts if literals else ()):
        if any(literal in text and spells(text, literal) for literal in literals):
            return place
    db.execute("INSERT INTO pieces (pieces) VALUES ('delete-all')")
    db.executemany(
        "INSERT INTO pieces (rowid, text, camels) VALUES (?, ?, ?)", zip(itertools.count(), texts, camels)
    )
    query = "SELECT rowid FROM pieces WHERE pieces MATCH ? ORDER BY rowid LIMIT 1"
    for phrases in (
        [term.forms for term in terms],
        [term.respellings for term in terms],
        [part.forms for term in terms for part in term.parts],
    ):
        if any(phrases) and (row := db.execute(query, (any_of(itertools.chain(*phrases)),)).fetchone()):
            return int(row[0])
    return 0


def _cut(text: str) -> str:
    if utf16_len(text) <= _UNITS:
        return text
    return utf16_key(text[:_UNITS])[: 2 * (_UNITS - 1)].decode("utf-16-be", "ignore") + "…"
