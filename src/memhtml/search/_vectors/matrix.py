"""The vector arm: a model's vectors in memory, one row for each id of the text index. It needs numpy."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhtml._core.os.threads import stop_if_abandoned
from memhtml.search._text.index import KEY_BYTES, Snapshot, keys_in
from memhtml.search._text.masks import Mask
from memhtml.search._vectors.cache import VectorFile

Vectors: TypeAlias = NDArray[np.float32]

# Cosines are rounded, because the last bits of a product depend on the row's position in the matrix.
_DIGITS = 4
# The share of a long record's cosine that comes from its nearest passage. The rest comes from the mean of them all.
_NEAREST = 0.7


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


class Cosines:
    """A query's cosine to every record. ``coverage`` is the share of the store's records that have a vector.

    ``passages`` has the cosines of the passages of each long record in scope.
    """

    def __init__(
        self, values: Vectors, usable: NDArray[np.bool_], coverage: float, passages: Mapping[int, Vectors]
    ) -> None:
        self._values, self._usable, self.coverage, self.passages = values, usable, coverage, passages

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
    """The vectors of the indexed records. For each new snapshot it reads only those that it does not have."""

    def __init__(self, file: VectorFile, model: str, width: int) -> None:
        self.file, self.kind = file, (model, width)
        self.complete_at: str | None = None
        """A commit at which no vector was missing."""
        self._turn = threading.Lock()
        self._rows: Vectors = np.zeros((0, width), np.float32)
        self._loaded = self._alive = np.zeros(0, np.bool_)
        self._passages: dict[int, Vectors] = {}
        self._indexed = Mask(())
        self._state = ("", -1)

    def missing(self, text: Snapshot) -> dict[bytes, str]:
        """The texts that have no vector, as their records' paths by key, newest first."""
        with self._turn:
            rows = text.rows("passage, path", self._align(text), "ORDER BY updated DESC, path")
        wanted = {key: path for passage, path in rows for key in keys_in(passage)}
        held = self._stored(list(wanted))
        return {key: path for key, path in wanted.items() if key not in held}

    def _stored(self, keys: Sequence[bytes]) -> dict[bytes, Vectors]:
        size = self._rows.itemsize * self._rows.shape[1]
        found = (row for batch in self.file.load(keys) for row in batch if len(row[1]) == size)
        vectors = {key: np.frombuffer(vector, np.float32) for key, vector in found}
        return {key: vector for key, vector in vectors.items() if np.isfinite(vector).all()}

    def cosines(
        self, text: Snapshot, query: Vectors, in_scope: bytearray, *, either: bool = False
    ) -> Cosines:
        """With ``either``, a long record has the cosine of its nearest passage or of its whole, whichever is higher."""
        with self._turn:
            lacking = len(self._align(text))
            rows, usable = (
                self._rows[: text.span],
                self._loaded[: text.span] & np.frombuffer(in_scope, np.bool_),
            )
            long = [(id, vectors) for id, vectors in self._passages.items() if usable[id]]
        values, passages = rows @ query, {id: vectors @ query for id, vectors in long}
        for id, cosines in passages.items():
            gain = cosines.max() - values[id]
            values[id] += max(gain, 0) if either else _NEAREST * gain
        return Cosines(values, usable, 1 - lacking / max(text.size, 1), passages)

    def _align(self, text: Snapshot) -> list[int]:
        """Load what the snapshot needs, and give the ids that still have no vector."""
        if text.state == self._state and text.sha == self.complete_at:
            return []
        if text.state != self._state:
            self._make_room(text.span, keep=text.state[0] == self._state[0])
            self._alive = np.zeros_like(self._loaded)
            self._alive[: text.span] = np.frombuffer(self._indexed.at(text), np.bool_)
            self._state, self.complete_at = text.state, None
            for id in [id for id in self._passages if not self._alive[id]]:
                del self._passages[id]
                self._loaded[id] = False
        wanted: dict[bytes, list[int]] = {}
        for id, passage in text.rows("id, passage", self._lacking()):
            wanted.setdefault(passage, []).append(id)
        for passage in [passage for passage in wanted if len(passage) > KEY_BYTES]:
            self._load_long(wanted.pop(passage), keys_in(passage))
        size = self._rows.itemsize * self._rows.shape[1]
        for batch in self.file.load(list(wanted)):
            stop_if_abandoned()
            found = {id: vector for passage, vector in batch if len(vector) == size for id in wanted[passage]}
            vectors = np.frombuffer(b"".join(found.values()), np.float32).reshape(-1, self._rows.shape[1])
            self._rows[list(found)] = vectors
            self._loaded[list(found)] = np.isfinite(vectors).all(axis=1)
        lacking = self._lacking()
        self.complete_at = None if lacking else text.sha
        return lacking

    def _load_long(self, ids: Sequence[int], keys: Sequence[bytes]) -> None:
        """Load records that have these passages, if every one of them has a vector."""
        stop_if_abandoned()
        if (held := self._stored(keys)).keys() == set(keys):
            vectors = np.stack([held[key] for key in keys])
            for id in ids:
                self._passages[id], self._rows[id], self._loaded[id] = vectors, centre_of(vectors), True

    def _lacking(self) -> list[int]:
        ids: list[int] = np.flatnonzero(self._alive & ~self._loaded).tolist()
        return ids

    def _make_room(self, span: int, *, keep: bool) -> None:
        if keep and span <= len(self._rows):
            return
        # Allocate new arrays, because another search may still be using the old ones.
        rows = np.zeros((span + span // 8 + 64, self._rows.shape[1]), np.float32)
        loaded = np.zeros(len(rows), np.bool_)
        if keep:
            rows[: len(self._rows)], loaded[: len(self._rows)] = self._rows, self._loaded
        else:
            self._passages = {}
        self._rows, self._loaded, self._state = rows, loaded, ("", -1)
