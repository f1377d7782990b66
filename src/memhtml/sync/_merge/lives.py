"""Match the versions that a changed record has in the merge base and on each side of a sync."""

from collections.abc import Callable, Sequence

import attrs

from memhtml._core.format.paths import is_archived_path, workspace_of
from memhtml._core.git.objects import Change
from memhtml._core.lineage.articles import Edits, Records, Version, fates, versions
from memhtml.record import Record


@attrs.define(eq=False)
class Life:
    """One changed record, as the merge base and each side have it. ``None`` stands where it is absent.

    The merge fills in ``path``, where it ends up, and ``successor``, its correction if it has exactly one.
    """

    base: Version | None
    sides: list[Version | None]
    path: str = ""
    successor: "Life | None" = None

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
    def memory_type(self) -> str:
        return self.article.memory_type

    @property
    def moved(self) -> list[Version]:
        """The versions that left the base's place, even if only to be restored and archived there again."""

        def place(version: Version) -> tuple[str | None, ...]:
            return version.path, version.record.archived_at, version.record.superseded_by

        base = self.base
        restored = base and base.archived and not all(it.archived for it in self.versions)
        return [
            it
            for it in self.versions
            if not base or it.path != base.path or (restored and place(it) != place(base))
        ]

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

    @property
    def newcomers(self) -> set[int]:
        """Its `authors`, and the sides that moved it to another workspace."""
        was = self.base and workspace_of(self.base.path)
        moved = (side for side, it in enumerate(self.sides) if it and workspace_of(it.path) != was)
        return self.authors.union(() if self.archived else moved)


def trace(
    changes: Sequence[Sequence[Change]], records: Records, histories: Sequence[Callable[[], Edits]]
) -> list[Life]:
    """Match the versions of each record across both sides' diffs. A side's history is read only if needed."""
    old: dict[str, Life] = {}
    new: list[Life] = []
    for side, (changed, history) in enumerate(zip(changes, histories, strict=True)):
        before, after = versions(changed, records)
        became = fates(before, after, history)
        for base in before:
            old.setdefault(base.path, Life(base, [base, base])).sides[side] = became.get(base.path)
        new += [Life(None, [None, added] if side else [added, None]) for added in after.values()]
    return [*old.values(), *new]
