"""Find the record that each edge of a version meant, and aim the edge at where the merge puts that record."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Final, TypeAlias

from memhtml._core.format.paths import is_archived_path
from memhtml._core.lineage.deeds import Past, superseded_paths
from memhtml._core.lineage.files import records_at
from memhtml._core.lineage.ids import holders, id_of, ids_of
from memhtml._core.lineage.reader import Reader
from memhtml._core.lineage.tracer import Tracer
from memhtml._core.lineage.versions import is_plainly_aimed
from memhtml._core.planning.edits import RecordEdit
from memhtml._core.planning.repoints import follow
from memhtml._values import cached_property
from memhtml.head import HeadView
from memhtml.record import Edge, Record
from memhtml.sync._merge.lives import BASE, Life, Version

Node: TypeAlias = Life | Record
"""A changed record, or one that neither side changed."""

SUPERSEDED_BY: Final = "superseded-by"


class Surroundings:
    """What a merge can ask beyond the changed records: our side's ``view``, and the history of each side.

    ``commits`` are ours, theirs and the merge base. ``is_changed`` tells the paths that either side changed.
    ``asked_paths`` and ``asked_ids`` gather what the merge has looked for, which may be among its bystanders.
    """

    def __init__(
        self, reader: Reader, view: HeadView, commits: Sequence[str | None], is_changed: Callable[[str], bool]
    ) -> None:
        self.view, self.tracer = view, Tracer(reader.fx, reader.root, view)
        self._reader, self._is_changed = reader, is_changed
        self.asked_paths: set[str] = set()
        self.asked_ids: set[str] = set()
        self._pasts = [Past(reader, commit) if commit else None for commit in commits]

    def corrected_ids(self, side: int, records: Sequence[Record]) -> list[list[str]]:
        """`Past.corrected_ids` of records of one side, or of the base."""
        past = self._pasts[side]
        return past.corrected_ids(records) if past else []

    def unchanged(self, path: str) -> Record | None:
        """The record at a path that neither side changed."""
        self.asked_paths.add(path)
        return None if self._is_changed(path) else self.view.get(path)

    def targets_then(
        self, side: int, archived: Sequence[Record]
    ) -> dict[tuple[str, str], tuple[Record, str]]:
        """By holder and path, the record that a path meant when the holder was archived, and a commit that has it."""
        past = self._pasts[side]
        written = past.last_written(archived) if past else {}
        asked: dict[str, set[str]] = {}
        for holder in archived:
            asked.setdefault(written[holder.path], set()).update(_paths_in(holder))
        found = records_at(self._reader.fx, self._reader.root, asked)
        return {
            (holder.path, path): (found[sha, path], sha)
            for holder in archived
            for path in _paths_in(holder)
            if (sha := written[holder.path], path) in found
        }


def _paths_in(record: Record) -> set[str]:
    hrefs = filter(None, (record.superseded_by, *(edge.href for edge in record.links)))
    return {path for href in hrefs for path in (href[1:], _without_fragment(href))}


def _without_fragment(href: str) -> str:
    return re.split("[#?]", href[1:])[0]


class Aims:
    """The changed records by where each commit has them. ``twins`` gives the record that stands for a dropped copy."""

    def __init__(self, lives: Sequence[Life], twins: Mapping[Life, Life], around: Surroundings) -> None:
        self._lives, self._twins, self._around = lives, twins, around
        self._at = {(side, version.path): life for life in lives for side, version in life.everywhere}
        self._meant: dict[tuple[int, str, str], Node] = {}

    def at(self, side: int, path: str) -> Life | None:
        return self._at.get((side, path))

    @cached_property
    def _by_id(self) -> dict[str, Life]:
        versions = [(life, version) for life in self._lives for _, version in life.everywhere]
        formers = {known: life for life, version in versions for known in ids_of(version.record)}
        return formers | {id_of(version.record): life for life, version in versions}

    def _changed_with(self, record_id: str) -> Life | None:
        self._around.asked_ids.add(record_id)
        return self._by_id.get(record_id)

    def with_id(self, record_id: str) -> Node | None:
        """The changed record that has this id, or else the unchanged one."""
        if life := self._changed_with(record_id):
            return life
        return next(filter(None, map(self.known_as, holders(self._around.view, record_id))), None)

    def known_as(self, record: Record) -> Node | None:
        """A record of our side as the merge knows it: its life if it is changed, or else itself."""
        return self.at(0, record.path) or self._around.unchanged(record.path)

    def _by_history(self, archived: Iterable[tuple[int, Version]]) -> dict[tuple[int, str, str], Node]:
        """By side, holder and path, the records that the edges of these versions meant."""
        by_side: dict[int, list[Record]] = {}
        for side, version in archived:
            by_side.setdefault(side, []).append(version.record)
        meant = {}
        for side, records in by_side.items():
            for (holder, path), (was, sha) in self._around.targets_then(side, records).items():
                target: Node | None = self._changed_with(id_of(was))
                if not target and (now := self._around.tracer.at_tip(was, sha)):
                    target = self.known_as(now)
                if target:
                    meant[side, holder, path] = target
        return meant

    def read_history(self, archived: Iterable[tuple[int, Version]]) -> bool:
        """Learn what the edges of these versions meant, since nothing keeps them up to date. Says if any was found."""
        self._meant = self._by_history(archived)
        return bool(self._meant)

    def supersessions(self) -> Iterator[tuple[int, Life, Node]]:
        """Each side, or the base, with a changed record and one that it says was retired in its favour."""
        doubtful = []
        for life in self._lives:
            for side, version in life.everywhere:
                for path in filter(is_archived_path, superseded_paths(version.record)):
                    older = self.at(side, path) or self._around.unchanged(path)
                    there = dict(older.everywhere)[side].record if isinstance(older, Life) else older
                    if older and there and is_plainly_aimed(version.record, there):
                        yield side, life, older
                    elif version.archived:
                        doubtful.append((side, life, version, path))
        meant = self._by_history((side, version) for side, _, version, _ in doubtful)
        for side, life, version, path in doubtful:
            if older := meant.get((side, version.path, path)):
                yield side, life, older

    def _target(self, side: int, holder: Version, path: str) -> Node | None:
        """The changed record that a path meant on one side, or an unchanged one that history has shown it to mean."""
        target = self._meant.get((side, holder.path, path)) or self.at(side, path)
        if target is None and not holder.archived:
            target = self.at(BASE, path)  # moved by a program that does not repoint
        return self._twins.get(target, target) if isinstance(target, Life) else target

    def head(self, life: Life, side: int, version: Version) -> RecordEdit:
        """One version's head, with its edges aimed at where their targets end up."""
        if version == life.base:
            side = BASE

        def aimed(href: str, rel: str) -> str:
            path = href[1:] if self._target(side, version, href[1:]) else _without_fragment(href)
            target = self._target(side, version, path)
            if isinstance(target, Life) and not is_archived_path(path):
                target = follow(target, rel, life)
            return f"/{target.path}{href[1 + len(path) :]}" if target else href

        head = RecordEdit(version.record)
        moves = ((edge, Edge(edge.rel, aimed(edge.href, edge.rel))) for edge in head.edges)
        head.edges = {new: None for old, new in moves if not _is_overturned(old, new)}
        if version.record.superseded_by is not None:
            head.values[SUPERSEDED_BY] = aimed(version.record.superseded_by, "supersedes")
        return head


def _is_overturned(old: Edge, new: Edge) -> bool:
    """Whether the edge told of a record's retirement, and that record ends up active."""
    return old.rel == "supersedes" and is_archived_path(old.href[1:]) and not is_archived_path(new.href[1:])
