"""Move personal records to the team's store.

The team's commit comes first, and the personal records are archived after it. A kill between the two leaves them in
both stores, where they show once, and the same call then finishes the move.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Literal, TypeAlias, final

import attrs

from memhtml._core.format.identity import text_key
from memhtml._core.format.paths import is_archived_path, workspace_folder, workspace_of
from memhtml._core.head.cache import no_commit
from memhtml._core.head.view import by_key
from memhtml._core.landing.commits import Tip, message
from memhtml._core.lineage.ids import holders, id_of, record_named
from memhtml._core.lineage.tracer import Tracer
from memhtml.effect import Do, Raise
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.head import HeadView
from memhtml.record import Record, normalize_path
from memhtml.store._branch import Branch
from memhtml.store._changing.batches import rehearse, require_within_cap
from memhtml.store._changing.plan import Plan
from memhtml.store._failures import CorrectFailure, DraftFailure, RecordChanged
from memhtml.store._team.failures import NoTeam, TeamRefused
from memhtml.store._team.routing import RECORD_NAME
from memhtml.store._team.status import proposed_in
from memhtml.store._team.team import PERSONAL_TYPES, Team
from memhtml.store._team.transfer import Copy, copy_records

ShareFailure: TypeAlias = NoTeam | TeamRefused | RecordChanged | CorrectFailure
"""How `Store.share` can fail."""

_RECENT = 500


@final
@attrs.frozen(kw_only=True)
class SharedRecord:
    """A personal ``record``, and the path ``to`` at which the team's store has its fact.

    It is ``new`` there, or was ``known``. If the team has archived it since an earlier move, it is ``restored`` when it
    was named and not replaced, and is otherwise ``retired``, and stays personal. One that was not named is also
    ``retired`` if the team has archived the same text since it was written, or may be ``refused``, as for a credential.
    ``remarks`` say what is left behind, and what deserves a second look.
    """

    record: Record
    to: str
    id: str | None
    state: Literal["new", "known", "restored", "retired", "refused"]
    remarks: tuple[str, ...] = ()

    @property
    def moves(self) -> bool:
        """Whether the team has it in place of the personal store, once it is shared."""
        return self.state not in ("retired", "refused")


@final
@attrs.frozen(kw_only=True)
class Shared:
    """What was shared or, in a ``dry_run``, would be. ``already`` are the given paths that are the team's by now.

    ``commit_sha`` is the team's commit, and ``personal_commit_sha`` the one that archived the personal records.
    """

    records: tuple[SharedRecord, ...]
    already: tuple[str, ...] = ()
    dry_run: bool = False
    commit_sha: str | None = None
    personal_commit_sha: str | None = None
    warnings: tuple[str, ...] = ()


@attrs.frozen
class Sharing:
    """One call of `Store.share`. Without ``paths`` it takes all that concerns the team. ``seen`` has blobs by path."""

    fx: Raise[ShareFailure]
    personal: Branch
    shared: Branch
    team: Team
    paths: Sequence[str] | None
    seen: Mapping[str, str]

    async def preview(self) -> Shared:
        return await self._give(await self.personal.tip(self.fx), dry_run=True)

    async def move(self) -> Shared:
        async def work(tip: Tip) -> Shared:
            # The personal store's lock is held throughout, so what is archived is what the team was given.
            done = await self._give(tip.sha or self.fx.fail(no_commit(tip.ref)), dry_run=False)
            paths = [moved.record.path for moved in done.records if moved.moves]
            if not paths:
                return done
            text = message(
                "share", _summary(paths), reason="moved to the team's store", shared=done.commit_sha
            )
            archived = await self.personal.commit(
                self.fx, tip, lambda plan: [plan.archive(self.fx, path) for path in paths], text
            )
            return attrs.evolve(done, personal_commit_sha=archived.commit_sha)

        await self.personal.warm(self.fx)
        await self.shared.warm(self.fx)
        return await self.personal.at_tip(self.fx, work)

    async def _give(self, sha: str, *, dry_run: bool) -> Shared:
        fx = self.fx
        records, gone = await self.personal.look(fx, self._chosen, sha)
        require_within_cap(fx, len(records))
        already = await self.shared.look(fx, lambda view: tuple(self._already(view, gone)))
        refused = await self._refused(records) if self.paths is None and records else ()
        held = {shared.record.path for shared in refused}
        if not (records := [record for record in records if record.path not in held]):
            return Shared(records=refused, already=already, dry_run=dry_run)
        targets, mentions = await self.personal.look(fx, lambda view: _around(view, records), sha)

        def planning(plan: Plan) -> list[Copy]:
            return copy_records(
                fx, plan, records, self.team.workspace, targets, revive=self.paths is not None
            )

        if dry_run:
            copies = await rehearse(fx, self.shared, planning)
            commit_sha, warnings = None, tuple[str, ...]()
        else:
            text = message("share", _summary([record.title for record in records]))
            copies, commit_sha, _, warnings = await self.shared.change(fx, planning, text)
        moved = (
            SharedRecord(
                record=record,
                to=copy.path,
                id=copy.id,
                state=copy.state,
                remarks=tuple(self._remarks(record, copy, mentions[record.path])),
            )
            for record, copy in zip(records, copies, strict=True)
        )
        return Shared(
            records=(*moved, *refused),
            already=already,
            dry_run=dry_run,
            commit_sha=commit_sha,
            warnings=warnings,
        )

    async def _refused(self, records: Sequence[Record]) -> tuple[SharedRecord, ...]:
        """The records that the team's store would refuse. A refusal ends a whole plan, so they are found by halving."""
        with Do[ShareFailure]() as fx:
            planning = partial(copy_records, fx, records=records, workspace=self.team.workspace, revive=False)
            await rehearse(fx, self.shared, planning)
            return ()
        if not isinstance(fx.failure, DraftFailure):
            self.fx.fail(fx.failure)
        if half := len(records) // 2:
            return await self._refused(records[:half]) + await self._refused(records[half:])
        [record], remark = records, f"it stays personal, since the team's store refuses it: {fx.failure}"
        return (
            SharedRecord(record=record, to=record.path, id=record.id, state="refused", remarks=(remark,)),
        )

    def _chosen(self, view: HeadView) -> tuple[list[Record], dict[str, Record | None]]:
        """The active records that are meant, and by each other name the archived record that it leads to."""
        if self.paths is None:
            return proposed_in(view, self.team), {}
        records, gone = dict[str, Record](), dict[str, Record | None]()
        for name in (normalize_path(path.removeprefix("personal:")) for path in self.paths):
            record = record_named(view, name)
            if record and not record.archived:
                self._require_shareable(record)
                records[record.path] = record
                continue
            gone[name] = record = record or Tracer(self.fx, self.personal.root, view, _RECENT).latest(name)
            if record and not record.archived:
                self.fx.fail(PathNotFound(path=name, moved_to=record.path))
        return list(records.values()), gone

    def _require_shareable(self, record: Record) -> None:
        if self.seen.get(record.path, record.blob_sha) != record.blob_sha:
            self.fx.fail(RecordChanged(path=record.path, blob_sha=record.blob_sha))
        if record.key:
            self.fx.fail(InvalidMemory(path=record.path, reasons=("it is a program's value, and no fact",)))
        if record.memory_type in PERSONAL_TYPES:
            reason = f"a record of the type {record.memory_type} is about one person, and stays personal"
            self.fx.fail(InvalidMemory(path=record.path, reasons=(reason,)))

    def _already(self, view: HeadView, gone: Mapping[str, Record | None]) -> Iterator[str]:
        folder = workspace_folder(self.team.workspace)
        for name, record in gone.items():
            if (
                record and (holders(view, id_of(record)) or by_key(view, "text", folder, text_key(record)))
            ) or record_named(view, name.removeprefix("team:")):
                yield name
            else:
                self.fx.fail(PathNotFound(path=record.path if record else name, archived=bool(record)))

    def _remarks(self, record: Record, copy: Copy, mentions: Sequence[str]) -> Iterator[str]:
        if copy.state == "retired":
            yield "the team has archived or corrected this fact, so it stays personal"
            return
        folder = workspace_of(record.path)
        if copy.state == "restored":
            yield "the team had archived it, and this restores it"
        if record.private:
            yield "it was written as private"
        if folder != workspace_folder(self.team.workspace):
            yield "it is from another workspace" if folder else "it has no workspace"
            if record.cites:
                yield "its citations are left behind"
        if record.pinned:
            yield "its pin is left behind"
        for edge in copy.dropped:
            if not is_archived_path(edge.href[1:]):
                yield f"its {edge.rel} edge to {edge.href[1:]} is left behind"
        for path in mentions:
            yield f"its text names the personal record {path}"


def _around(view: HeadView, records: Sequence[Record]) -> tuple[dict[str, Record], dict[str, list[str]]]:
    """The targets of the records' edges, by href, and by path the other records that each one's text names."""
    hrefs = {edge.href for record in records for edge in record.links}
    targets = {href: target for href in hrefs if (target := view.get(href[1:]))}
    moving, mentions = {record.path for record in records}, {}
    for record in records:
        found = RECORD_NAME.findall(record.html.partition("<article")[2])
        names = dict.fromkeys(name.removeprefix("personal:") for name in found)
        mentions[record.path] = [name for name in names if name not in moving and record_named(view, name)]
    return targets, mentions


def _summary(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{len(names)} records"
