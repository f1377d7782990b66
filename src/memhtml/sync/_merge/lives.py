"""Match the versions that a changed record has in the merge base and on each side of a sync."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import attrs

from memhtml._core.format.paths import is_archived_path, workspace_of
from memhtml._core.git.objects import Blob, Change
from memhtml._core.lineage.files import Records
from memhtml._core.lineage.ids import id_of
from memhtml._core.lineage.pairing import same_records
from memhtml._core.lineage.trails import Follower, fates
from memhtml.record import Record

BASE: Final = 2
"""The index of the merge base, after those of the two sides."""


class Version(NamedTuple):
    """A record as one commit has it."""

    path: str
    blob: Blob
    record: Record

    @property
    def archived(self) -> bool:
        return is_archived_path(self.path)

    @property
    def seniority(self) -> tuple[str, str, str]:
        """A sort key that puts the older record first. It ignores which side is ours, so every clone agrees."""
        return self.record.created_at, self.path, self.blob.sha


class Wording(NamedTuple):
    """A record with a text that the merge has put together.

    Where two edits clashed, it either ``has_both``, or ``other_text`` is the same with the edit that it lacks.
    """

    record: Record
    other_text: str | None = None
    has_both: bool = False


@attrs.define(eq=False)
class Life:
    """One changed record, as the merge base and each side have it. ``None`` stands where it is absent.

    The merge fills in ``path``, where it ends up, and ``successor``, its correction if it has exactly one. It is
    ``reopened`` if it stays active although one side retired it.
    """

    base: Version | None
    sides: list[Version | None]
    path: str = ""
    successor: "Life | None" = None
    reopened: bool = False
    wording: Wording | None = None

    @property
    def by_side(self) -> list[tuple[int, Version]]:
        return [(side, version) for side, version in enumerate(self.sides) if version]

    @property
    def everywhere(self) -> list[tuple[int, Version]]:
        """`by_side`, and the merge base."""
        return [(side, version) for side, version in enumerate([*self.sides, self.base]) if version]

    @property
    def active_on(self) -> set[int]:
        return {side for side, version in self.by_side if not version.archived}

    @property
    def versions(self) -> list[Version]:
        return [version for version in self.sides if version]

    @property
    def seniority(self) -> tuple[str, str, str]:
        return min(version.seniority for version in self.versions)

    @property
    def archived(self) -> bool:
        return is_archived_path(self.path)

    @property
    def article(self) -> Record:
        """A version with the article that the merge will have."""
        if self.wording:
            return self.wording.record
        was = self.base.record.content_hash if self.base else None
        records = (version.record for version in self.versions)
        return min(records, key=lambda record: (record.content_hash == was, record.content_hash))

    @property
    def memory_type(self) -> str:
        return self.article.memory_type

    @property
    def moved(self) -> list[Version]:
        """The versions that left the base's place, even if only to be restored and archived there again."""

        def place(version: Version) -> tuple[str | None, ...]:
            return version.path, version.record.archived_at, version.record.superseded_by

        base = self.base
        restored = base and base.archived and not all(version.archived for version in self.versions)
        return [
            version
            for version in self.versions
            if not base or version.path != base.path or (restored and place(version) != place(base))
        ]

    @property
    def authors(self) -> set[int]:
        """The sides on which its article is new, or was taken out of the archive."""
        if self.reopened or (self.base and self.base.archived and not self.archived):
            return self.active_on
        was = self.base.record.content_hash if self.base else None
        return {
            side
            for side, version in enumerate(self.sides)
            if version and version != self.base and version.record.content_hash != was
        }

    @property
    def newcomers(self) -> set[int]:
        """Its `authors`, and the sides that moved it to another workspace."""
        was = self.base and workspace_of(self.base.path)
        moved = (
            side for side, version in enumerate(self.sides) if version and workspace_of(version.path) != was
        )
        return self.authors.union(() if self.archived else moved)


def trace(changes: Sequence[Sequence[Change]], records: Records, followers: Sequence[Follower]) -> list[Life]:
    """Match the versions of each record across both sides' diffs. A side's history is read only if needed."""
    old: dict[str, Life] = {}
    added: list[list[Version]] = []
    for side, (changed, follower) in enumerate(zip(changes, followers, strict=True)):
        before = _versions([(path, blob) for path, blob, _ in changed], records)
        after = _versions([(path, blob) for path, _, blob in changed], records)
        became = {was.path: after.pop(now.path) for was, now in fates(changed, records, follower)}
        for path, base in before.items():
            old.setdefault(path, Life(base, [base, base])).sides[side] = became.get(path)
        added.append(list(after.values()))
    for side in (0, 1):
        _follow_folds(list(old.values()), side)
    return [*old.values(), *_new_lives(*added)]


def _follow_folds(lives: Sequence[Life], side: int) -> None:
    """Account for the records of the base that a merge on ``side`` folded into another of the base. None was deleted.

    If the other was in the archive, and the other side left it there, the folded record is the one that lives on.
    Otherwise one that the other side changed stays, as if that side had added it.
    """
    keepers = {
        former: life
        for life in lives
        if (version := life.sides[side])
        for former in version.record.former_ids
    }
    for life in lives:
        if not life.base or life.sides[side] or not (keeper := keepers.pop(id_of(life.base.record), None)):
            continue
        is_left_archived = keeper.base and keeper.base.archived and keeper.sides[1 - side] == keeper.base
        if is_left_archived and life.sides[1 - side]:
            life.sides[side], keeper.sides[side] = keeper.sides[side], None
        elif life.sides[1 - side] not in (None, life.base):
            life.base = None


def _versions(files: Sequence[tuple[str, Blob | None]], records: Records) -> dict[str, Version]:
    return {
        path: Version(path, blob, records[path, blob])
        for path, blob in files
        if blob and (path, blob) in records
    }


def _new_lives(ours: Sequence[Version], theirs: Sequence[Version]) -> list[Life]:
    """A life for each new record. Both sides have one if they imported it, and one has since moved it."""
    first, second = ({version.path: version for version in side} for side in (ours, theirs))
    both = [
        Life(None, [first.pop(one.path), second.pop(other.path)])
        for one, other in same_records(
            (version.record for version in ours), (version.record for version in theirs)
        )
        if one.text == other.text
        and (one.archived, workspace_of(one.path)) != (other.archived, workspace_of(other.path))
    ]
    return [
        *both,
        *(Life(None, [version, None]) for version in first.values()),
        *(Life(None, [None, version]) for version in second.values()),
    ]
