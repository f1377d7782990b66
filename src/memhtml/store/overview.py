"""What a person who looks through a store is shown. None of it counts as a use of a record."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.history.ancestry import count_beyond
from memhtml._core.git.history.log import commits_since
from memhtml._core.git.history.queries import Step, changes_in, commits_named
from memhtml._core.git.objects import Blob, resolve_commit
from memhtml._core.git.process import GitFx, off_loop
from memhtml._core.git.remote import upstream_of
from memhtml._core.head.view import counts_by, holders_of
from memhtml._core.lineage.files import parsed, record_files
from memhtml.effect import Do, Raise
from memhtml.head import HeadView
from memhtml.record import Record, href_to_path
from memhtml.store._failures import ReadFailure, StoreFailure
from memhtml.store._review.history import HistoryEvent
from memhtml.store._review.log import LoggedChange
from memhtml.store._review.undo import _commit_named
from memhtml.store._store import Store
from memhtml.store._upkeep.health import Status

_MOST_NEIGHBOURS = 50
_UPKEEP = tuple(f"memhtml({verb}):" for verb in ("init", "state", "sync"))


class Counts(NamedTuple):
    """Numbers of active records, largest first, and the number of archived ones. Tags are in lower case."""

    types: Mapping[str, int]
    workspaces: Mapping[str, int]
    tags: Mapping[str, int]
    tasks: Mapping[str, int]
    active: int
    archived: int


async def counts(fx: Raise[StoreFailure], store: Store, most: int) -> Counts:
    """The counts of every type and task status, and of the ``most`` largest workspaces and tags."""

    def count(view: HeadView) -> Counts:
        types = counts_by(view, "type")
        active = sum(types.values())
        workspaces, tags = counts_by(view, "workspace", most), counts_by(view, "tag", most)
        return Counts(types, workspaces, tags, counts_by(view, "task"), active, view.size - active)

    return await store._branch.look(fx, count)


class Neighbour(NamedTuple):
    """The far end of an edge. ``record`` is ``None`` if no record is at ``path``."""

    rel: str
    path: str
    record: Record | None


class Surroundings(NamedTuple):
    """A record with up to 50 neighbours in each direction. ``omitted`` counts the others."""

    record: Record
    incoming: Sequence[Neighbour]
    outgoing: Sequence[Neighbour]
    omitted: int


async def surroundings(fx: Raise[ReadFailure], store: Store, path: str) -> Surroundings:
    """The record at ``path``, and its edges. If it left lately, the failure says where it went."""

    def gather(view: HeadView, path: str) -> Surroundings | None:
        if not (record := view.get(path)):
            return None
        href = f"/{path}"
        holders, more = holders_of(view, href, _MOST_NEIGHBOURS)
        incoming = [
            Neighbour(edge.rel, it.path, it) for it in holders for edge in it.links if edge.href == href
        ]
        targets = [(edge.rel, href_to_path(edge.href)) for edge in record.links[:_MOST_NEIGHBOURS]]
        outgoing = [Neighbour(rel, target, view.get(target)) for rel, target in targets]
        return Surroundings(record, incoming, outgoing, more + len(record.links) - len(outgoing))

    with Do[ReadFailure]() as finding:
        return await store._find(finding, path, gather)
    fx.fail(await store._explained(finding.failure))


class Revision(NamedTuple):
    """An event of a record's history. A correction, an edit or an update has the record before and after it."""

    event: HistoryEvent
    before: Record | None
    after: Record | None


async def revisions(fx: Raise[ReadFailure], store: Store, path: str) -> list[Revision]:
    """`Store.history`, with the versions that each event compares. A correction stands for its archiving too."""
    life = await fx(store.history(path))
    replaced = {(it.commit_sha, it.from_path) for it in life if it.kind == "corrected"}
    events = [it for it in life if (it.commit_sha, it.path) not in replaced]
    found = await fx(off_loop("diff-tree", _revisions, store.root, events))

    def completed(view: HeadView) -> list[Revision]:
        # A record can supersede one that an earlier commit archived, which is then not in its commit's diff.
        return [
            it._replace(before=view.get(it.event.from_path))
            if it.after and it.event.from_path and not it.before
            else it
            for it in found
        ]

    return await store._branch.look(fx, completed)


def _revisions(fx: GitFx, root: Path, events: Sequence[HistoryEvent]) -> list[Revision]:
    rewrites = [it for it in events if it.kind in ("corrected", "edited", "updated")]
    commits = commits_named(fx, root, {it.commit_sha for it in rewrites})
    steps = [Step(sha, next(iter(commit.parents), "")) for sha, commit in commits.items()]
    paths = {path for it in rewrites for path in (it.path, it.from_path) if path}
    # Our arguments reach git in the locale's encoding, which may not be that of its paths.
    asked = paths if all(map(str.isascii, paths)) else ()
    diffs = dict(zip(commits, changes_in(fx, root, steps, *asked) if steps else (), strict=True))
    records = dict(
        parsed(fx, root, record_files(diff[path] for diff in diffs.values() for path in paths & diff.keys()))
    )

    def version(path: str, blob: Blob | None) -> Record | None:
        return records.get((path, blob)) if blob else None

    def revision(event: HistoryEvent) -> Revision:
        diff = diffs[event.commit_sha] if event in rewrites else {}
        if not (change := diff.get(event.path)):
            return Revision(event, None, None)
        replaced = diff.get(event.from_path or "")
        before = version(replaced.path, replaced.new) if replaced else version(change.path, change.old)
        return Revision(event, before, version(change.path, change.new))

    return list(map(revision, events))


async def change(fx: Raise[StoreFailure], store: Store, name: str) -> LoggedChange | None:
    """The commit that `Store.undo` would take ``name`` for, as the log shows it, if it changed any record."""
    commit = await fx(off_loop("rev-list", _commit_named, store.root, name, await fx(store.tip())))
    changes = (await fx(store.log(cursor=commit.sha, limit=1))).changes if commit else ()
    return next((it for it in changes if commit and it.commit_sha == commit.sha), None)


async def activity(fx: Raise[StoreFailure], store: Store, since: date) -> dict[str, Counter[date]]:
    """For each author, as `Store.log` names them, the commits of each local day. Merges and upkeep are left out."""
    start = datetime.combine(since, time.min).astimezone()
    entries = await fx(off_loop("rev-list", commits_since, store.root, await fx(store.tip()), start))
    days: dict[str, Counter[date]] = {}
    for entry in entries:
        commit = entry.commit
        if len(commit.parents) < 2 and not commit.message.startswith(_UPKEEP):
            days.setdefault(entry.author, Counter())[commit.at.astimezone().date()] += 1
    return days


class SyncState(NamedTuple):
    """How a store stands with its remotes. ``unsent`` counts the commits that ``upstream`` lacked when last seen.

    Remotes are only named, since an address may hold a token.
    """

    status: Status
    remotes: Sequence[str]
    upstream: str | None = None
    unsent: int | None = None


async def sync_state(fx: Raise[StoreFailure], store: Store) -> SyncState:
    """It runs ``git status``, and contacts no remote."""
    return await fx(off_loop("config", _sync_state, await fx(store.status())))


def _sync_state(fx: GitFx, status: Status) -> SyncState:
    remotes, remote, ref = upstream_of(fx, status.root, (status.ref or "").removeprefix("refs/heads/"))
    if remote not in remotes or not ref:
        return SyncState(status, list(remotes))
    upstream = f"{remote}/{ref.removeprefix('refs/heads/')}"
    seen = resolve_commit(fx, status.root, f"refs/remotes/{upstream}")
    return SyncState(status, list(remotes), upstream, count_beyond(fx, status.root, status.head_sha, seen))
