"""The vector arm: a model's vectors, in one row for each id of the text index. It needs numpy."""

import heapq
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhtml._core.os.threads import stop_if_abandoned
from memhtml.search._text.index import Snapshot, keys_in
from memhtml.search._text.masks import Mask, size_of
from memhtml.search._vectors.cache import VectorFile
from memhtml.search._vectors.table import Numbers, Table, Vectors, is_too_large_to_be_exact

# Cosines are rounded, because the last bits of a product depend on the row's position in the matrix.
_DIGITS = 4
# The share of a long record's cosine that comes from its nearest passage. The rest comes from the mean of them all.
_NEAREST = 0.85
_BATCH = 2000


def unit_vectors(given: Sequence[Sequence[float]], count: int) -> Vectors | None:
    """An embedder's answer, normalised; ``None`` unless it is ``count`` finite vectors of one length."""
    try:
        vectors = np.array(given, np.float32)
    except (ValueError, TypeError):
        return None
    if vectors.ndim != 2 or len(vectors) != count or not vectors.size or not np.isfinite(vectors).all():
        return None
    unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-12))
    return unit


def centre_of(vectors: Vectors) -> Vectors:
    """The unit vector that stands for all of a record's passages."""
    total = vectors.sum(axis=0)
    centre: Vectors = total / max(np.linalg.norm(total), np.float32(1e-12))
    return centre


class _Long(NamedTuple):
    """The ids that long records have or had, in order. ``starts`` has each one's first row, and then the end."""

    ids: Numbers
    starts: Numbers

    def rows_of(self, id: int) -> slice:
        at = int(self.ids.searchsorted(id))
        return slice(*self.starts[at : at + 2].tolist()) if id in self.ids[at : at + 1] else slice(0, 0)


class Cosines:
    """A query's cosine to every record. ``coverage`` is the share of the records that count which have a vector."""

    def __init__(
        self, values: Vectors, usable: NDArray[np.bool_], coverage: float, long: _Long, passages: Vectors
    ) -> None:
        self._values, self._usable, self.coverage = values, usable, coverage
        self._long, self._passages = long, passages

    def of_passages(self, id: int) -> list[float]:
        """The cosine of each passage of a long record in scope, and none for any other."""
        found: list[float] = self._passages[self._long.rows_of(id)].round(_DIGITS).tolist()
        return found if self._usable[id] else []

    def best(self, count: int) -> dict[int, float]:
        """At least the ``count`` nearest records in scope, with every record that ties with the last."""
        # The smallest of the maxima of `count` blocks is a quick lower bound on the `count` largest values.
        values = np.where(self._usable, self._values, np.float32(-2))
        width = len(values) // count
        bound = values[: width * count].reshape(count, width).max(axis=1).min() if width else -1
        ids = np.flatnonzero(values >= max(bound - 10**-_DIGITS, -1.5))
        rounded = values[ids].round(_DIGITS)
        if len(ids) > count:
            ids = ids[rounded >= np.partition(rounded, -count)[-count]]
        return self.of(ids.tolist())

    def of(self, wanted: Iterable[int]) -> dict[int, float]:
        """The cosines of those of these records that have a vector."""
        ids = np.fromiter(wanted, np.intp)
        ids = ids[self._usable[ids]]
        return dict(zip(ids.tolist(), self._values[ids].round(_DIGITS).tolist(), strict=True))


class Matrix:
    """The vectors of the indexed records, in mapped files. Those that the files lack are copied from ``file``."""

    def __init__(self, file: VectorFile, model: str, width: int) -> None:
        self.file, self.kind, self._width = file, (model, width), width
        self.complete_at: str | None = None
        """A commit at which no vector was missing."""
        self._turn = threading.Lock()
        self._records = self._passages = Table(None, width, coarse=False)
        self._long = _Long(np.zeros(0, np.intp), np.zeros(1, np.intp))
        self._alive = self._loaded = np.zeros(0, np.bool_)
        self._indexed = Mask(())
        self._state = ("", -1)

    def missing(self, text: Snapshot, counted: bytearray | None = None) -> dict[bytes, str]:
        """The texts of the newest records that have no vector, as their records' paths by key, newest first.

        They are those of the records in the mask ``counted``, or of all.
        """
        with self._turn:
            lacking = _among(self._align(text), counted)
        rows = (
            row for ids in _batches(lacking) for row in text.rows("-updated, path, passage", ids.tolist())
        )
        wanted = {key: path for _, path, passage in heapq.nsmallest(_BATCH, rows) for key in keys_in(passage)}
        held = self._stored(list(wanted))
        return {key: path for key, path in wanted.items() if key not in held}

    def _stored(self, keys: Sequence[bytes]) -> dict[bytes, Vectors]:
        found = {
            key: data for batch in self.file.load(keys) for key, data in batch if len(data) == 4 * self._width
        }
        vectors = np.frombuffer(b"".join(found.values()), np.float32).reshape(-1, self._width)
        rows = zip(found, vectors, np.ravel(np.isfinite(vectors).all(axis=1)), strict=True)
        return {key: vector for key, vector, is_finite in rows if is_finite}

    def cosines(
        self,
        text: Snapshot,
        query: Vectors,
        in_scope: bytearray,
        counted: bytearray | None,
        *,
        either: bool = False,
    ) -> Cosines:
        """With ``either``, a long record has the cosine of its nearest passage or of its whole, whichever is higher.

        The coverage is that of the records in the mask ``counted``, or of all.
        """
        with self._turn:
            lacking = self._align(text)
            usable = self._loaded & np.frombuffer(in_scope, np.bool_)
            records, passages, long = self._records, self._passages, self._long
        values, parts = records.cosines(query, text.span), passages.cosines(query, int(long.starts[-1]))
        if (shown := usable[long.ids]).any():
            gains = np.fmax.reduceat(parts, long.starts[:-1])[shown] - values[long.ids[shown]]
            values[long.ids[shown]] += np.maximum(gains, 0) if either else _NEAREST * gains
        lacking, size = _among(lacking, counted), text.size if counted is None else size_of(counted)
        return Cosines(values, usable, 1 - len(lacking) / max(size, 1), long, parts)

    def _align(self, text: Snapshot) -> Numbers:
        """Load what the snapshot needs, and give the ids that still have no vector."""
        if not (self._records.is_intact() and self._passages.is_intact()):
            self._state = ("", -1)
        if text.state != self._state:
            self._follow(text)
        elif text.sha == self.complete_at:
            return np.zeros(0, np.intp)
        for ids in _batches(self._lacking()):
            self._records.adopt(ids)
            for numbers in _batches(self._passages_of(ids)):
                self._passages.adopt(numbers)
        for ids in _batches(self._lacking()):
            self._copy(text.rows("id, passage", ids.tolist(), "ORDER BY id"))
        lacking = self._lacking()
        self.complete_at = None if len(lacking) else text.sha
        return lacking

    def _follow(self, text: Snapshot) -> None:
        """Take the snapshot's ids. Those of one file of the text index always mean the same texts."""
        lengths = np.fromiter(text.db.execute("SELECT id, passages FROM lengths ORDER BY id"), (np.intp, 2))
        long = _Long(lengths[:, 0], np.concatenate([[0], lengths[:, 1].cumsum()]))
        coarse = is_too_large_to_be_exact(text.span + int(long.starts[-1]), self._width)
        if text.state[0] != self._state[0] or coarse != self._records.coarse:
            stems = self.file.mapped_stems(text.state[0])
            self._records, self._passages = (Table(stem, self._width, coarse=coarse) for stem in stems)
        self._records.make_room(text.span)
        self._passages.make_room(int(long.starts[-1]))
        self._alive, self._long = np.frombuffer(self._indexed.at(text), np.bool_), long
        self._state, self.complete_at = text.state, None

    def _passages_of(self, ids: Numbers) -> Numbers:
        long = self._long
        places = np.flatnonzero(np.isin(long.ids, ids))
        return np.concatenate([places[:0], *(np.arange(*long.starts[at : at + 2]) for at in places)])

    def _copy(self, rows: Sequence[tuple[int, bytes]]) -> None:
        """Put in the tables those of the records of which every passage has a vector."""
        keys = {id: keys_in(passage) for id, passage in rows}
        held = self._stored([own[0] for own in keys.values() if len(own) == 1])
        found = {id: held[own[0]] for id, own in keys.items() if len(own) == 1 and own[0] in held}
        for id, own in keys.items():
            if len(own) > 1 and (held := self._stored(own)).keys() == set(own):
                vectors = np.stack([held[key] for key in own])
                self._passages.put(np.r_[self._long.rows_of(id)], vectors)
                found[id] = centre_of(vectors)
        if found:
            self._records.put(np.fromiter(found, np.intp), np.stack(list(found.values())))

    def _lacking(self) -> Numbers:
        self._loaded, long = self._records.held[: len(self._alive)].copy(), self._long
        if len(long.ids):
            self._loaded[long.ids] &= np.logical_and.reduceat(
                self._passages.held[: long.starts[-1]], long.starts[:-1]
            )
        return np.flatnonzero(self._alive & ~self._loaded)


def _among(ids: Numbers, mask: bytearray | None) -> Numbers:
    return ids if mask is None else ids[np.frombuffer(mask, np.bool_)[ids]]


def _batches(numbers: Numbers) -> Iterator[Numbers]:
    for start in range(0, len(numbers), _BATCH):
        stop_if_abandoned()
        yield numbers[start : start + _BATCH]
