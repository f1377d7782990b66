"""The events of a record's history."""

from datetime import datetime
from pathlib import Path
from typing import final

import attrs

from memhtml._core.git.history.log import Entry
from memhtml._core.git.process import GitFx
from memhtml._core.lineage.deeds import Deed, EventKind
from memhtml._core.lineage.tracer import Tracer
from memhtml.head import HeadView

# Only our own operations update or restore. The same change by hand is an edit or a move.
_BY_HAND: dict[EventKind, EventKind] = {"updated": "edited", "restored": "moved"}
_OUR_CHANGES = tuple(
    f"memhtml({verb}):" for verb in ("update", "keep", "confirm", "restore", "transaction", "undo")
)


@final
@attrs.frozen(kw_only=True)
class HistoryEvent:
    """What one commit did to a record, which afterwards was at ``path``, had this ``id`` and said ``claim``.

    ``from_path`` is where a moved, archived or restored record came from, or the record that a correction supersedes.
    ``author`` is the client that made the commit, or else git's author.
    """

    kind: EventKind
    path: str
    id: str | None
    from_path: str | None
    claim: str
    commit_sha: str
    at: datetime
    author: str
    subject: str
    reason: str | None


def history(fx: GitFx, root: Path, view: HeadView, target: str) -> tuple[HistoryEvent, ...]:
    """The events of `Store.history`. It runs git, so use it in a worker thread."""
    return tuple(_event(deed, entry) for deed, entry in Tracer(fx, root, view).life(target))


def _event(deed: Deed, entry: Entry) -> HistoryEvent:
    commit = entry.commit
    return HistoryEvent(
        kind=deed.kind if commit.message.startswith(_OUR_CHANGES) else _BY_HAND.get(deed.kind, deed.kind),
        path=deed.record.path,
        id=deed.record.id,
        from_path=deed.from_path,
        claim=deed.record.claim,
        commit_sha=commit.sha,
        at=commit.at,
        author=entry.author,
        subject=commit.message.partition("\n")[0],
        reason=commit.trailer("Reason"),
    )
