"""The events of a record's history."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from difflib import unified_diff
from pathlib import Path
from typing import final

import attrs

from memhtml._core.git.history.log import Entry
from memhtml._core.git.history.queries import Step, changes_in
from memhtml._core.git.process import GitFx
from memhtml._core.head.cache import Progress
from memhtml._core.head.confinement import Confinement
from memhtml._core.lineage.deeds import Deed, EventKind
from memhtml._core.lineage.files import parsed
from memhtml._core.lineage.ids import id_in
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
    ``author`` is the client that made the commit, or else git's author. An edit of the text has a unified ``diff``.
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
    diff: str | None = None


def history(
    fx: GitFx, root: Path, view: HeadView, target: str, inside: Confinement | None, progress: Progress | None
) -> tuple[HistoryEvent, ...]:
    """The events of `Store.history`. It runs git, so use it in a worker thread."""
    life = list(Tracer(fx, root, view, progress=progress).life(target))
    if inside:
        # The id of a record that is outside names nothing, and it must not start to when that record is removed.
        if life and id_in(target) and not inside.holds(life[-1][0].record.path):
            return ()
        life = list(_visible(life, inside))
    diffs = dict(_diffs(fx, root, life))
    return tuple(_event(deed, entry, diffs.get((deed.sha, deed.record.path))) for deed, entry in life)


def _visible(life: Sequence[tuple[Deed, Entry]], inside: Confinement) -> Iterator[tuple[Deed, Entry]]:
    """The life without the edits that a confined caller cannot see, such as a new edge that leads out."""
    latest: dict[str, str] = {}
    for deed, entry in life:
        shown = inside.shown(deed.record).html
        if deed.kind != "edited" or latest.get(deed.record.path) != shown:
            yield deed, entry
        latest[deed.record.path] = shown


def _diffs(
    fx: GitFx, root: Path, life: Sequence[tuple[Deed, Entry]]
) -> Iterator[tuple[tuple[str, str], str]]:
    """What each edit did to the text, by commit and path. git is asked only about one that follows another text."""
    texts: dict[str, set[str]] = {}
    edits = []
    for deed, entry in life:
        (had := texts.setdefault(deed.record.created_at, set())).add(deed.record.text)
        if deed.kind == "edited" and len(had) > 1:
            edits.append((Step(deed.sha, entry.commit.parents[0]), deed.record))
    paths = {record.path for _, record in edits}
    steps = [step for step, _ in edits]
    # Our arguments reach git in the locale's encoding, so it is told of the paths only if they are in ASCII.
    changes = changes_in(fx, root, steps, *paths if all(map(str.isascii, paths)) else ()) if edits else []
    olds = [
        (record.path, change.old) if (change := diff.get(record.path)) and change.old else None
        for (_, record), diff in zip(edits, changes, strict=True)
    ]
    before = dict(parsed(fx, root, list(filter(None, olds)))) if edits else {}
    for (step, record), old in zip(edits, olds, strict=True):
        if old in before and before[old].text != record.text:
            lines = unified_diff(before[old].text.split("\n"), record.text.split("\n"), n=1, lineterm="")
            yield (step.sha, record.path), "".join(f"{line}\n" for line in list(lines)[2:])


def _event(deed: Deed, entry: Entry, diff: str | None) -> HistoryEvent:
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
        diff=diff,
    )
