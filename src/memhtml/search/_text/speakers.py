"""Take the names of a conversation's speakers out of a query, before it is embedded.

A model gives a name much of a query's vector, so "What does Maria cook?" comes out nearest to "Thanks, Maria!".
The ranking already favours what Maria said, so the vector is better spent on the rest of the question.
"""

import re
from collections.abc import Collection, Iterable

from memhtml.search._text.index import PLACE_BITS, Snapshot
from memhtml.search._text.query import any_of, fold, stop_words_of, words_of

_WORD = re.compile(r"\b(\w+)(?:['’]s)?\b[:,]? ?")
_MOST_NAMES = 8
# With fewer turns, what stands before a colon may well be a label, as in "Postgres: it is slow".
_LEAST_TURNS = 5
_TURNS = (
    """words CROSS JOIN docs ON id = words.rowid
    WHERE words MATCH 'body: ^' || :phrase AND opening = :name || ':'""",
    f"""passages CROSS JOIN docs ON id = passages.rowid >> {PLACE_BITS}
    WHERE passages MATCH 'speakers: ' || :phrase""",
)
_COUNTED = f"type = 'episodic' AND substr(:mask, id + 1, 1) = x'01' LIMIT {_LEAST_TURNS}"


def names_in(query: str) -> list[str]:
    """The first few words of a query that could be names, folded."""
    stop_words = stop_words_of(query)
    capitalised = (fold(word) for word in _WORD.findall(query) if word[0].isupper() and word.isalpha())
    return [name for name in dict.fromkeys(capitalised) if name not in stop_words][:_MOST_NAMES]


def speakers_among(names: Iterable[str], scopes: Collection[tuple[Snapshot, bytearray]]) -> set[str]:
    """Those of the names with which several episodes in scope start, or several passages of long ones."""

    def turns(name: str, text: Snapshot, mask: bytearray) -> int:
        values = {"name": name, "phrase": any_of([name]), "mask": mask}
        found = (text.db.execute(f"SELECT 1 FROM {rows} AND {_COUNTED}", values) for rows in _TURNS)
        return sum(len(rows.fetchall()) for rows in found)

    return {name for name in names if sum(turns(name, *scope) for scope in scopes) >= _LEAST_TURNS}


def without(query: str, speakers: Collection[str]) -> str:
    """The query less these names, unless it would then ask for nothing."""
    rest = _WORD.sub(lambda word: "" if fold(word[1]) in speakers else word[0], query)
    stop_words = stop_words_of(query)
    return query if all(fold(word) in stop_words for word in words_of(rest)) else rest
