"""`HeadView`: lookups among the records of one commit, answered by the head cache."""

import copy
import sqlite3
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, TypeVar, final

from memhtml._core.format.model import Record
from memhtml._core.format.paths import fold_path, workspace_of
from memhtml._core.format.text import utf16_key
from memhtml._core.head.conditions import COLUMNS, Condition
from memhtml._core.head.rows import counted_under, record_from, term_in
from memhtml._core.os.arguments import optional_string, string
from memhtml._core.os.cache import READ_ERRORS
from memhtml._core.os.forks import no_fork

T = TypeVar("T")
U = TypeVar("U")

_MOST_ANSWERS = 1000
_PAGE = 500
_TERMS_PER_PAGE = 5000
_ITEMS_PER_TRANSACTION = 200


class HeadCacheError(Exception):
    """The cache file behind a view was damaged after the view was loaded.

    The library's own operations catch it and rebuild. Elsewhere, call ``load_head(..., rebuild=True)``.
    """


@final
class HeadView:
    """The records of one commit. It keeps answering for that commit, whatever lands later.

    Get one from `load_head` or `memory_head`. Its members are quick, synchronous and thread-safe. They raise only
    `HeadCacheError`, or ``TypeError`` for a wrong argument. Paths, hrefs and entities must match exactly,
    and ``None`` matches nothing.
    """

    def __init__(self, db: sqlite3.Connection, generation: tuple[int, str | None, int, int]) -> None:
        self._db = db
        self._turn = threading.Lock()
        self._previewing = False
        self._answers: dict[tuple[str | None, ...], list[Any]] = {}
        self._narrowing: tuple[HeadView, Callable[[Record], Record]] | None = None
        self._show(generation)
        weakref.finalize(self, db.close).atexit = False

    def _show(self, generation: tuple[int, str | None, int, int]) -> None:
        number, self._sha, self._size, self._skipped = generation
        self._alive = f"born <= {number:d} AND died > {number:d}"

    def __repr__(self) -> str:
        return f"<HeadView {self._sha}: {self.size} records>"

    @property
    def sha(self) -> str | None:
        """The commit, or ``None`` for a view in memory that was given none."""
        if self._previewing and self._sha is None:
            raise HeadCacheError("a preview is of no commit")
        return self._sha

    @property
    def size(self) -> int:
        """The number of records, archived ones included."""
        return len(self.paths()) if self._narrowing else self._size

    @property
    def skipped(self) -> int:
        """The number of HTML files that are not valid records; see `skipped_files`."""
        return self._skipped

    def get(self, path: str) -> Record | None:
        """The record at this path."""
        rows = self._records("path = ?", optional_string("path", path))
        return rows[0] if rows else None

    def paths(self) -> tuple[str, ...]:
        """The path of every record, in git's order."""
        return tuple(row[0] for row in self._select("path FROM files", "type IS NOT NULL ORDER BY path"))

    def records(self, *, prefix: str = "", after: str = "") -> Iterator[Record]:
        """Every record whose path starts with ``prefix`` and comes after ``after``, lazily, in git's order."""
        start, end = max(string("after", after) + "\0", string("prefix", prefix)), prefix + "\U0010ffff"
        while page := self._records(f"path >= ? AND path < ? ORDER BY path LIMIT {_PAGE}", start, end):
            yield from page
            start = page[-1].path + "\0"

    def by_content_hash(self, content_hash: str) -> str | None:
        """The path of the first active record whose article has this content hash."""
        rows = self._recall("min(path) FROM files", "hash = ?", optional_string("content_hash", content_hash))
        return str(rows[0][0]) if rows and rows[0][0] else None

    def by_frame_key(self, frame_key: str) -> tuple[str, ...]:
        """The active records whose claims have this frame key, sorted."""
        return self._sorted("files", "frame = ?", optional_string("frame_key", frame_key))

    def inbound(self, href: str) -> tuple[str, ...]:
        """The records that carry an edge to this href, archived ones included, sorted."""
        return self._sorted(
            "terms JOIN files USING (id)", "kind = 'href' AND term = ?", optional_string("href", href)
        )

    def by_entity(self, entity: str) -> tuple[str, ...]:
        """The records that name this entity, archived ones included, sorted."""
        return self._sorted(
            "terms JOIN files USING (id)", "kind = 'entity' AND term = ?", optional_string("entity", entity)
        )

    def occupant(self, path: str) -> str | None:
        """A file of the commit, record or not, that a new file at ``path`` would displace.

        That is a file with the same path in any letter case or Unicode form, a file inside a directory of that
        name, or a file whose path is one of the parent directories of ``path``.
        """
        segments = fold_path(string("path", path)).split("/")
        folds = ["/".join(segments[: depth + 1]) for depth in range(len(segments))]
        # "0" follows "/" in ASCII, so this range holds every path inside the directory.
        within = f"(fold IN ({','.join('?' * len(folds))}) OR fold > ? AND fold < ?) LIMIT 8"
        held = [
            row[0]
            for row in self._recall("path FROM files", within, *folds, f"{folds[-1]}/", f"{folds[-1]}0")
        ]
        return path if path in held else min(held, default=None)

    def skipped_files(self) -> Mapping[str, str]:
        """Each HTML file that is not a valid record, with the reason."""
        return dict(self._select("path, problem FROM files", "problem IS NOT NULL ORDER BY path"))

    def _sorted(self, source: str, condition: str, value: str | None) -> tuple[str, ...]:
        rows = self._select(f"DISTINCT path FROM {source}", condition, value)
        return tuple(sorted((row[0] for row in rows), key=utf16_key))

    def _records(self, condition: str, *values: str | None) -> list[Record]:
        rows = self._select(
            "path, blob, fields, html FROM files CROSS JOIN records USING (id)", condition, *values
        )
        try:
            records = [record_from(*row) for row in rows]
        except (ValueError, TypeError) as error:
            raise HeadCacheError(f"a cached record cannot be read: {error}") from error
        return list(map(self._narrowing[1], records)) if self._narrowing else records

    def _select(self, what: str, condition: str, *values: str | None) -> list[Any]:
        return self._query(f"SELECT {what} WHERE {self._alive} AND {condition}", *values)

    def _recall(self, what: str, condition: str, *values: str | None) -> list[Any]:
        """`_select` for a few paths that a batch asks for twice: as it is planned, and as it is validated."""
        if self._previewing:
            return self._select(what, condition, *values)
        if (rows := self._answers.get(question := (self._alive, what, condition, *values))) is None:
            if len(self._answers) >= _MOST_ANSWERS:
                self._answers.clear()
            rows = self._answers[question] = self._select(what, condition, *values)
        return rows

    def _query(self, statement: str, *values: str | None) -> list[Any]:
        try:
            with no_fork, self._turn:
                return self._db.execute(statement, values).fetchall()
        except UnicodeEncodeError:
            return []  # the key has a lone surrogate, which no stored text has
        except READ_ERRORS as error:
            raise HeadCacheError(f"the head cache cannot be read: {error}") from error


def narrowed(whole: HeadView, condition: Condition, shown: Callable[[Record], Record]) -> HeadView:
    """A view of just the records for which an ``IN`` condition on a column holds, each changed by ``shown``."""
    view = copy.copy(whole)
    # The two share a connection, which is closed when nothing refers to ``whole`` any more.
    view._narrowing, view._skipped = (whole, shown), 0
    values = (f"CAST(x'{value.encode(errors='replace').hex()}' AS TEXT)" for value in condition.operands)
    view._alive += f" AND {condition.key} IN ({', '.join(values)})"
    return view


def is_preview(view: HeadView) -> bool:
    return view._previewing


def is_narrowed(view: HeadView) -> bool:
    return view._narrowing is not None


def map_over(view: HeadView, work: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Call ``work`` on each item inside a read transaction of ``view``, so that no lookup locks the file anew.

    The transaction is renewed regularly, because it blocks the loading of later commits.
    """
    if view._previewing:  # that transaction is not ours to end
        return list(map(work, items))
    answers: list[U] = []
    for start in range(0, len(items), _ITEMS_PER_TRANSACTION):
        with no_fork:
            with view._turn, suppress(sqlite3.Error):
                view._db.execute("BEGIN")
            try:
                answers += map(work, items[start : start + _ITEMS_PER_TRANSACTION])
            finally:
                with view._turn, suppress(sqlite3.Error):
                    view._db.rollback()
    return answers


def stored_rows(view: HeadView) -> Iterator[object]:
    """Everything that the view answers from, in an order that does not depend on how its cache grew."""
    yield view._size, view._skipped
    with no_fork, view._turn:
        soundness = view._db.execute("PRAGMA integrity_check").fetchall()
    yield soundness
    start = ""
    page = f"path >= ? ORDER BY path LIMIT {_PAGE}"
    while files := view._select(
        f"path, fold, blob, hash, frame, problem, {', '.join(COLUMNS)} FROM files", page, start
    ):
        yield from files
        start = files[-1][0] + "\0"
    yield _digest_of_terms(view)
    yield from view._select("kind, name, total FROM counts", "total != 0 ORDER BY 1, 2")
    yield from view.records()


def _digest_of_terms(view: HeadView) -> int:
    """A sum over the rows of ``terms``, which does not depend on their order. It holds only within one process."""
    [(last,)] = view._query("SELECT coalesce(max(rowid), 0) FROM terms")
    page = f"terms.rowid > ? + 0 AND terms.rowid <= ? + {_TERMS_PER_PAGE}"
    pages = (
        view._select(
            "path, kind, term, holder FROM terms CROSS JOIN files USING (id)", page, str(start), str(start)
        )
        for start in range(0, last, _TERMS_PER_PAGE)
    )
    return sum(hash(repr(row)) for rows in pages for row in rows)


def undecoded(view: HeadView, after: bytes, size: int) -> Iterator[list[tuple[str, str, str, str]]]:
    """The arguments of `record_from` for each record whose path comes after the given one, ``size`` at a time."""
    source = "path, blob, fields, html FROM files CROSS JOIN records USING (id)"
    # The position may be a file's whose name is not UTF-8.
    while page := view._select(source, f"path > CAST(x'{after.hex()}' AS TEXT) ORDER BY path LIMIT {size:d}"):
        yield page
        after = page[-1][0].encode()


def by_key(
    view: HeadView, kind: Literal["text", "subject", "deep subject"], workspace: str | None, key: str
) -> tuple[str, ...]:
    """A workspace's records with this `text_key`, archived or not, or its active ones with this `subject_key`.

    A ``deep subject`` is that of one of a record's `deep_claims`.
    """
    rows = view._select(
        "path FROM terms JOIN files USING (id)", "kind = ? AND term = ?", kind, term_in(workspace, key)
    )
    return tuple(sorted(row[0] for row in rows))


def by_prefix(view: HeadView, kind: Literal["id", "replaces"], start: str) -> tuple[str, ...]:
    """The records that have or once had an id which starts so, or those that name such an id in ``replaces``."""
    within = "kind = ? AND term >= ? AND term < ?"
    # "." follows "-" in ASCII, so this range holds the id itself, and each that adds a suffix to it.
    rows = view._select("DISTINCT path FROM terms JOIN files USING (id)", within, kind, start, f"{start}.")
    return tuple(sorted(row[0] for row in rows))


def paths_between(view: HeadView, start: str, end: str, most: int, *, backwards: bool = False) -> list[str]:
    """The first ``most`` files, records or not, from the path ``start`` to just before ``end``; or the last."""
    within = f"path >= ? AND path < ? ORDER BY path {'DESC' if backwards else 'ASC'} LIMIT {most:d}"
    return [path for (path,) in view._select("path FROM files", within, start, end)]


def count_within(view: HeadView, folder: str, most: int) -> int:
    """The number of files in a folder, at any depth, up to ``most``."""
    within = f"SELECT 1 FROM files WHERE {view._alive} AND path >= ? AND path < ? LIMIT {most:d}"
    return int(view._query(f"SELECT count(*) FROM ({within})", f"{folder}/", f"{folder}0")[0][0])


def linking_to(view: HeadView, path: str) -> list[str]:
    """The records with an edge to ``path``, with or without a fragment or a query. The active ones come first."""
    # "#" and "?" come before "@" in ASCII.
    hrefs = "kind = 'href' AND term >= ? AND term < ? AND substr(term, length(?) + 1, 1) IN ('', '#', '?')"
    holding = f"id IN (SELECT id FROM terms WHERE {hrefs}) ORDER BY +hash IS NULL, +path"
    return [row[0] for row in view._select("path FROM files", holding, f"/{path}", f"/{path}@", f"/{path}")]


def holders_of(view: HeadView, path: str, most: int) -> tuple[list[Record], int]:
    """Up to ``most`` of the records that are `linking_to` a path, and the number of the others."""
    paths = linking_to(view, path)
    return list(filter(None, map(view.get, paths[:most]))), len(paths[most:])


def counts_by(
    view: HeadView, kind: Literal["type", "workspace", "tag", "task"], most: int = -1
) -> dict[str, int]:
    """The number of active records with each type, workspace, folded tag or task status, largest first."""
    if view._narrowing:  # the stored totals are those of the whole store
        active = (record for record in view.records() if not record.archived)
        names = (name for record in active for name in counted_under(record, workspace_of(record.path)))
        totals = Counter(sorted(name for counted, name in names if counted == kind))
        return dict(totals.most_common(None if most < 0 else most))
    largest = f"kind = ? AND total > 0 ORDER BY total DESC, name LIMIT {most:d}"
    return dict(view._select("name, total FROM counts", largest, kind))


def folded_entities(view: HeadView) -> list[str]:
    """Every entity that a record names, in the form in which names are compared."""
    rows = view._select("DISTINCT term FROM terms JOIN files USING (id)", "kind = 'folded entity'")
    return [term for (term,) in rows]


def count_records(view: HeadView) -> tuple[dict[str, int], int, int]:
    """The numbers of active records by type, of archived records, and of edges."""
    by_type = dict(sorted(counts_by(view, "type").items()))
    if view._narrowing:
        return by_type, view.size - sum(by_type.values()), sum(len(record.links) for record in view.records())
    [(edges,)] = view._select("count(*) FROM terms JOIN files USING (id)", "kind = 'href'")
    return by_type, view._size - sum(by_type.values()), edges
