"""`Corpus`: the records that one search ranks, from the text indexes of one store or of several."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from memhtml.search._text.index import Snapshot
from memhtml.search._text.masks import size_of

if TYPE_CHECKING:
    from memhtml.head import HeadView
    from memhtml.search._text.lengths import Lengths

Table: TypeAlias = Literal["words", "passages"]

TEXT = "' ' || title || ' ' || body || ' ' || names || ' '"
"""All the text of a row of ``words``, in SQL."""

COUNTED = "(:counted IS NULL OR substr(:counted, words.rowid + 1, 1) = x'01')"
"""The condition on ``words`` for a record that counts."""

FTS5_K1 = 1.2
_FTS5_B = 0.75


class Part(NamedTuple):
    """One store's index. In the corpus, ``start`` is added to each of its ids.

    For a confined caller, ``counted`` is the mask of the records that count in the statistics. Answers must not tell
    what the others hold, or whether there are any. ``lengths`` is needed only with that, or beside another part.
    """

    root: Path
    head: HeadView
    text: Snapshot
    start: int
    counted: bytearray | None
    lengths: Mapping[Table, Lengths]

    @property
    def size(self) -> int:
        """The number of records that count."""
        return self.text.size if self.counted is None else size_of(self.counted)

    def own(self, ids: Iterable[int]) -> list[int]:
        """Those of the corpus's ids that are of this part, as its index has them."""
        start, end = self.start, self.start + self.text.span
        return [id - start for id in ids if start <= id < end]

    def cut(self, mask: bytearray) -> bytearray:
        """Its share of a mask of the corpus."""
        return mask if len(mask) == self.text.span else mask[self.start : self.start + self.text.span]

    def last_change(self) -> int:
        """The latest update of a record that counts, in seconds, or 0."""
        if self.counted is None:
            [(updated,)] = self.text.db.execute("SELECT max(updated) FROM docs")
            return int(updated or 0)
        # One is usually among the newest. Either way, this reads no more rows than twice those that count.
        newest = "SELECT id, updated FROM docs ORDER BY updated DESC LIMIT ?"
        with closing(self.text.db.execute(newest, (self.size,))) as rows:
            updated = next((updated for id, updated in rows if self.counted[id]), None)
        if updated is None:
            [(updated,)] = self.text.rows("max(updated)", itertools.compress(itertools.count(), self.counted))
        return int(updated or 0)


class Corpus:
    """Several indexes give the scores that one of all their records would. Its methods raise ``sqlite3.Error``.

    ``size`` is the number of records that count, and ``span`` is greater than every id. ``threads`` is a place in
    which `Neighbours` keeps what holds for as long as these snapshots do.
    """

    def __init__(self, parts: Sequence[Part], threads: dict[str, Any]) -> None:
        self.parts, self.threads = parts, threads
        self.size = sum(part.size for part in parts)
        self.span = parts[-1].start + parts[-1].text.span
        self.is_confined = any(part.counted is not None for part in parts)
        self._is_fts5s_own = len(parts) == 1 and not self.is_confined

    def place_of(self, id: int) -> int:
        """The index in ``parts`` of the one that has this id."""
        return sum(part.start <= id for part in self.parts) - 1

    def spread(self, ids: Iterable[int]) -> Iterator[tuple[Part, Iterable[int]]]:
        """Each part that has some of these ids, with those as its index has them."""
        if len(self.parts) == 1:
            yield self.parts[0], ids
        else:
            listed = list(ids)
            yield from ((part, own) for part in self.parts if (own := part.own(listed)))

    def rows(self, columns: str, ids: Iterable[int], rest: str = "") -> list[Any]:
        """The id and then ``columns`` from the rows of ``docs`` with these ids. ``rest`` ends each part's query."""
        more = f", {columns}" if columns else ""
        return [
            row
            for part, own in self.spread(ids)
            for row in part.text.rows(f"id + {part.start}{more}", own, rest)
        ]

    def ids_where(self, condition: str) -> list[int]:
        """The records for whose row of ``docs`` an SQL condition holds."""
        found = (
            part.text.db.execute(f"SELECT id + {part.start} FROM docs WHERE {condition}")
            for part in self.parts
        )
        return [id for rows in found for (id,) in rows]

    def newest(self, ids: Iterable[int], column: str, count: int) -> list[int]:
        """The ``count`` of these with the latest ``column``. Ids change on a rebuild, so the path breaks a tie."""
        rows = self.rows(f"{column}, path", ids, f"ORDER BY {column} DESC, path LIMIT {count:d}")
        rows.sort(key=lambda row: row[2])
        rows.sort(key=lambda row: row[1], reverse=True)
        return [row[0] for row in rows[:count]]

    def highest(self, scores: Mapping[int, float], count: int) -> set[int]:
        """The ``count`` records with the highest scores. Of those tied for last place, the newest are kept."""
        if len(scores) <= count:
            return set(scores)
        least = heapq.nlargest(count, scores.values())[-1]
        above = {id for id, score in scores.items() if score > least}
        tied = [id for id, score in scores.items() if score == least]
        return above.union(self.newest(tied, "moment", count - len(above)))

    def execute(self, query: str, values: Sequence[object] = (), /) -> Iterable[Any]:
        """The distinct rows that the parts give for a query that has nothing to do with ids."""
        if len(self.parts) == 1:
            return self.parts[0].text.db.execute(query, values)
        return dict.fromkeys(row for part in self.parts for row in part.text.db.execute(query, values))

    def saturations(
        self, part: Part, table: Table, ranks: Mapping[int, float], holders: int, rows: int
    ) -> Mapping[int, float]:
        """For FTS5's ranks of one phrase, which ``holders`` of a part's ``rows`` hold, what count and length earn.

        That lies between 0 and 1, and is measured against the mean length of the corpus.
        """
        # FTS5's IDF is divided out. It is zero for a term in half of the records, which small stores have.
        theirs = math.log(max(rows - holders + 0.5, 0.5) / (holders + 0.5))
        best_rank = -(theirs if theirs > 0 else 1e-6) * (FTS5_K1 + 1)
        shares = {key: rank / best_rank for key, rank in ranks.items()}
        return shares if self._is_fts5s_own or not shares else self._restated(part, table, shares)

    def _restated(self, part: Part, table: Table, shares: Mapping[int, float]) -> Mapping[int, float]:
        """A share is ``count / (count + k)``, where only ``k`` depends on the mean length."""
        lengths, slope = part.lengths[table], _FTS5_B / (1 - _FTS5_B)
        totals = [each.lengths[table].totals(each.text, each.counted) for each in self.parts]
        ours = slope * sum(total.rows for total in totals) / (sum(total.tokens for total in totals) or 1)
        theirs = slope / lengths.totals(part.text).mean
        ids: Collection[int] = {key >> lengths.bits for key in shares} if lengths.bits else shares
        length = lengths.of(part.text, ids)
        if part.counted is not None:
            # The count is rounded, or the last bits of a score, which can break a tie, would depend on other records.
            least = FTS5_K1 * (1 - _FTS5_B)
            return {
                key: (count := round(least * (1 + theirs * (tokens := length[key])) * share / (1 - share)))
                / (count + least * (1 + ours * tokens))
                for key, share in shares.items()
            }
        return {
            key: share / (share + (1 - share) * (1 + ours * length[key]) / (1 + theirs * length[key]))
            for key, share in shares.items()
        }
