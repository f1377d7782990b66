"""Compare each new record with the active ones whose claims share its frame. Pure."""

from collections.abc import Collection, Sequence
from typing import Final, Literal, TypeAlias, final, get_args

import attrs

from memhtml._core.engine.ops import Archive, EngineOp, Move
from memhtml._core.format.frames import agree
from memhtml._core.format.model import Edge, Record
from memhtml._core.format.paths import parse_slot
from memhtml._core.head.view import HeadView

RestatementReason: TypeAlias = Literal["same-value", "superseded", "archived"]
"""Why a rival got no edge: it agrees with the put, the put supersedes it, or the batch archives it."""
RESTATEMENT_REASONS: Final[tuple[RestatementReason, ...]] = get_args(RestatementReason)
"""The reasons, in the order in which they are tried."""

MOST_RIVALS = 64


@final
@attrs.frozen(kw_only=True)
class Contradiction:
    """The new record at ``path`` got a ``contradicts`` edge to ``against``. Both stay live."""

    path: str
    against: str


@final
@attrs.frozen(kw_only=True)
class Restatement:
    """The new record at ``path`` shares a frame with ``against``, and got no edge."""

    path: str
    against: str
    reason: RestatementReason


class Rivals:
    """Finds the active records that each new record of a batch contradicts or restates.

    With ``within_batch`` a put is also compared with the batch's earlier puts. It is then compared with only the
    last `MOST_RIVALS` of its frame, or the edges of a large batch on one frame would grow quadratically.
    """

    def __init__(self, view: HeadView, ops: Sequence[EngineOp], *, within_batch: bool = False) -> None:
        self.contradictions: list[Contradiction] = []
        self.restatements: list[Restatement] = []
        self._view, self._within_batch = view, within_batch
        self._moved = {op.path: op.to for op in ops if isinstance(op, Move)}
        self._archived = {op.path for op in ops if isinstance(op, Archive)}
        self._frames: dict[str, list[tuple[str, Record]]] = {}

    def judge(self, path: str, put: Record, edges: Collection[Edge]) -> list[Edge]:
        """The ``contradicts`` edges to add to the new record ``put``, which already has ``edges``."""
        if put.frame_key is None:
            return []
        superseded = {edge.href[1:] for edge in edges if edge.rel == "supersedes"}
        superseded |= {slot.original for target in superseded if (slot := parse_slot(target))}
        rivals, added = self._rivals(put.frame_key), []
        for held_at, rival in rivals:
            against = self._moved.get(held_at, held_at)
            holds = (
                agree(put, rival),
                not superseded.isdisjoint((held_at, against)),
                held_at in self._archived,
            )
            if any(holds):
                reason = RESTATEMENT_REASONS[holds.index(True)]
                self.restatements.append(Restatement(path=path, against=against, reason=reason))
            else:
                self.contradictions.append(Contradiction(path=path, against=against))
                added.append(Edge("contradicts", f"/{against}"))
        if self._within_batch:
            rivals[:] = [*rivals, (path, put)][-MOST_RIVALS:]
        return added

    def _rivals(self, frame_key: str) -> list[tuple[str, Record]]:
        if frame_key not in self._frames:
            paths = self._view.by_frame_key(frame_key)[-MOST_RIVALS if self._within_batch else 0 :]
            self._frames[frame_key] = [(path, record) for path in paths if (record := self._view.get(path))]
        return self._frames[frame_key]
