"""Follow each record from the common ancestor to both sides. A record is known by its article, not its path."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from memhtml._core.format.paths import is_archived_path, parse_slot
from memhtml._core.git.objects import Blob, Change
from memhtml.record import Record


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
        """The earlier record wins a tie. Nothing in this says which side is ours, so every clone agrees."""
        return self.record.created_at, self.path, self.blob.sha


@attrs.define(eq=False)
class Life:
    """A record that some side changed. On a side it is ``None`` if it was deleted there, or never was there.

    The merge fills in ``path``, where it ends up.
    """

    base: Version | None
    sides: list[Version | None]
    path: str = ""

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
        """A version with the article that the merge will have, unless both sides edited that."""
        was = self.base.record.content_hash if self.base else None
        records = (version.record for version in self.versions)
        return min(records, key=lambda record: (record.content_hash == was, record.content_hash))

    @property
    def authors(self) -> set[int]:
        """The sides on which its article is new, or was taken out of the archive."""
        revived = self.base and self.base.archived and not self.archived
        was = self.base.record.content_hash if self.base and not revived else None
        return {
            side
            for side, it in enumerate(self.sides)
            if it and it != self.base and it.record.content_hash != was
        }


def trace(changes: Sequence[Sequence[Change]], records: Mapping[tuple[str, Blob], Record]) -> list[Life]:
    """The lives in each side's changes. ``records`` has each of their files that is a record."""

    def version(path: str, blob: Blob | None) -> Version | None:
        return Version(path, blob, records[path, blob]) if blob and (path, blob) in records else None

    old: dict[str, Life] = {}
    new: list[Life] = []
    for side, changed in enumerate(changes):
        before = [found for change in changed if (found := version(change.path, change.old))]
        after = {found.path: found for change in changed if (found := version(change.path, change.new))}
        fates = _fates(before, after)
        for base in before:
            old.setdefault(base.path, Life(base, [base, base])).sides[side] = fates.get(base.path)
        new += [Life(None, [None, added] if side else [added, None]) for added in after.values()]
    return [*old.values(), *new]


def _fates(before: Sequence[Version], after: dict[str, Version]) -> dict[str, Version]:
    """What each old version became, by its path. Those are taken out of ``after``, which leaves the new ones."""
    by_article: dict[str, list[Version]] = {}
    for version in after.values():
        by_article.setdefault(version.record.content_hash, []).append(version)
    fates = {}
    for base in before:
        if same := [it for it in by_article.get(base.record.content_hash, ()) if it.path in after]:
            fates[base.path] = after.pop(min((_distance(base, it), it.path) for it in same)[1])
    # What is left at its old path had its article edited by hand.
    return fates | {it.path: after.pop(it.path) for it in before if it.path not in fates and it.path in after}


def _distance(base: Version, version: Version) -> tuple[bool, ...]:
    """A fact that was archived and then written again is the one in the archive."""
    slot = parse_slot(version.path)
    reborn = version.record.created_at != base.record.created_at
    return reborn, not (slot and slot.original == base.path), version.path != base.path
