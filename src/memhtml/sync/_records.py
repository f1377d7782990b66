"""Decide what becomes of each changed record: its path, its head, and the edges between the two sides' work."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from memhtml._core.engine.places import Places
from memhtml._core.engine.rivals import MOST_RIVALS
from memhtml._core.format.frames import agree
from memhtml._core.format.paths import fold_path, is_archived_path, parse_slot, suffixed_paths
from memhtml._core.format.vocabulary import follows_corrections, passes_to_correction
from memhtml._core.git.objects import Blob
from memhtml.record import Edge, Record, archive_slot
from memhtml.sync._heads import (
    SUPERSEDED_BY,
    Head,
    MergeLines,
    merge_heads,
    merge_items,
    merge_rest,
    with_head,
)
from memhtml.sync._lives import Life, Version
from memhtml.sync._results import Resolution

_BASE = 2


class RecordMerge:
    """Call `run`, then read ``conflicts`` and ``resolutions``. ``places`` holds every path of either side."""

    def __init__(self, lives: Sequence[Life], places: Places, merge_lines: MergeLines) -> None:
        self.conflicts: dict[str, str] = {}
        self.resolutions: list[Resolution] = []
        self._places, self._merge_lines = places, merge_lines
        self._lives = sorted(filter(self._survives, lives), key=lambda life: life.seniority)
        self._at = {
            (side, version.path): life
            for life in self._lives
            for side, version in enumerate([*life.sides, life.base])
            if version
        }
        self._twins: dict[Life, Life] = {}
        self._heirs: dict[Life, list[Life]] = {}

    def run(self, other_files: Iterable[str]) -> dict[str, bytes | Blob]:
        """The merged records, by path. ``other_files`` are changed files that keep their paths."""
        for life in self._lives:
            moved = [
                it for it in life.versions if not life.base or it.path != life.base.path
            ] or life.versions
            life.path = min((not it.archived, it.path) for it in moved)[1]
        self._find_twins()
        kept = [life for life in self._lives if life not in self._twins]
        self._settle_paths(kept, other_files)
        self._find_heirs()
        heads = {life: self._head(life) for life in self._lives}
        self._pass_on(heads)
        self._mark_rivals({life: heads[life] for life in kept if not life.archived})
        files = {life.path: self._file(life, heads[life]) for life in kept}
        return {path: content for path, content in files.items() if content}

    def _survives(self, life: Life) -> bool:
        if life.base and None in life.sides:
            if life.versions not in ([], [life.base]):
                self.conflicts[life.base.path] = "one side changed it, and the other deleted or damaged it"
            return False
        return True

    def _find_twins(self) -> None:
        """One fact that each side added is one record: the senior."""
        firsts: dict[tuple[str, str], Life] = {}
        for life in (life for life in self._lives if life.authors):
            first = firsts.setdefault((life.article.content_hash, life.path if life.archived else ""), life)
            if first.authors.isdisjoint(life.authors):
                self._twins[life] = first

    def _settle_paths(self, lives: Sequence[Life], other_files: Iterable[str]) -> None:
        # For each name, the sides on which all its holders stood together, as they may where case matters.
        held: dict[str, set[int]] = {fold_path(path): set() for path in other_files}
        for life in lives:
            sides = {side for side, version in enumerate(life.sides) if version and version.path == life.path}
            fold, wanted = fold_path(life.path), life.path
            if shared := held.get(fold, sides) & sides:
                held[fold] = shared
            elif free := next((it for it in _other_paths(wanted) if not self._places.holder(it)), None):
                life.path = free
                self._places.take(free)
                self.resolutions.append(Resolution(kind="renamed", path=free, other=wanted))
            else:
                self.conflicts[wanted] = "each side put a file there, and no other name is free"
        for twin, life in self._twins.items():
            if twin.versions != life.versions:
                self.resolutions.append(Resolution(kind="deduped", path=life.path, other=twin.path))

    def _target(self, side: int, holder: Version, path: str) -> Life | None:
        """The changed record that a path meant on one side."""
        life = self._at.get((side, path))
        if life is None and not holder.archived:
            life = self._at.get((_BASE, path))  # moved by a program that does not repoint
        return life and self._twins.get(life, life)

    def _find_heirs(self) -> None:
        for life in self._lives:
            for side, version in enumerate(life.sides):
                for edge in version.record.links if version else ():
                    old = version and edge.rel == "supersedes" and self._target(side, version, edge.href[1:])
                    heir = self._twins.get(life, life)
                    if old and old.archived and heir not in self._heirs.setdefault(old, []):
                        self._heirs[old].append(heir)

    def _latest(self, life: Life, holder: Life | None = None) -> Life:
        """What corrections have made of a record, as far as they agree."""
        seen = {life, holder}
        while len(heirs := self._heirs.get(life, [])) == 1 and heirs[0] not in seen:
            life = heirs[0]
            seen.add(life)
        return life

    def _side_head(self, life: Life, side: int, version: Version) -> Head:
        """One version's head, with its edges aimed at where their targets end up."""

        def aimed(href: str, rel: str) -> str:
            path = re.split("[#?]", href[1:])[0] if (side, href[1:]) not in self._at else href[1:]
            target = self._target(side, version, path)
            if target and not is_archived_path(path):
                heir = self._latest(target, life)
                target = heir if _passes(rel, target, heir) else target
            return f"/{target.path}{href[1 + len(path) :]}" if target else href

        head = Head.of(version.record)
        head.edges = [Edge(edge.rel, aimed(edge.href, edge.rel)) for edge in head.edges]
        if SUPERSEDED_BY in head.values:
            head.values[SUPERSEDED_BY] = aimed(head.values[SUPERSEDED_BY], "supersedes")
        return head

    def _head(self, life: Life) -> Head:
        found = [(it.seniority, self._side_head(life, side, it)) for side, it in enumerate(life.sides) if it]
        heads = [head for _, head in sorted(found, key=lambda pair: pair[0])]
        return merge_heads(self._side_head(life, _BASE, life.base), *heads) if life.base else heads[0]

    def _pass_on(self, heads: Mapping[Life, Head]) -> None:
        """Give a record what its twin had, and what one side added to the record that the other corrected."""
        for twin, life in self._twins.items():
            _add(heads[life], heads[twin], life.path)
            for name in {"importance", "confidence"} & heads[twin].values.keys():
                heads[life].values.setdefault(name, heads[twin].values[name])
        for old in self._lives:
            for side, version in enumerate(old.sides):
                if old.base and version and not version.archived and (heir := self._latest(old)) is not old:
                    was, now = self._side_head(old, _BASE, old.base), self._side_head(old, side, version)
                    added = merge_items(was.edges, now.edges, ())
                    edges = [edge for edge in added if _passes(edge.rel, old, heir)]
                    _add(heads[heir], Head({}, merge_items(was.labels, now.labels, ()), edges), heir.path)

    def _mark_rivals(self, live: Mapping[Life, Head]) -> None:
        """Claims that never met: in one frame, or correcting one record. The junior gets the edge."""
        met = set(self._twins.values())
        groups: dict[str | Life, list[Life]] = {}
        for life in live:
            if life.article.frame_key and len(life.authors) == 1 and life not in met:
                groups.setdefault(life.article.frame_key, []).append(life)
        for old, heirs in self._heirs.items():
            ends = {end for heir in heirs if (end := self._latest(heir)) in live and end not in met}
            groups[old] = sorted(ends, key=lambda life: life.seniority)
        for group in groups.values():
            seniors: dict[frozenset[int], list[Life]] = {}
            for life in group:
                for authors, rivals in seniors.items():
                    for rival in rivals[-MOST_RIVALS:] if authors.isdisjoint(life.authors) else ():
                        if _disagree(life.article, rival.article) and not _joined(life, rival, live):
                            live[life].edges.append(Edge("contradicts", f"/{rival.path}"))
                            self.resolutions.append(
                                Resolution(kind="contradicts", path=life.path, other=rival.path)
                            )
                seniors.setdefault(frozenset(life.authors), []).append(life)

    def _file(self, life: Life, head: Head) -> bytes | Blob | None:
        base = life.base
        edits = {it.blob: it for it in life.versions if not base or it.blob != base.blob}
        first, *second = sorted(edits.values() or life.versions[:1], key=lambda version: version.seniority)
        source: Record | str | None = first.record
        if base and second:
            source = merge_rest(base.record, first.record, second[0].record, self._merge_lines)
            self.resolutions.append(Resolution(kind="merged", path=life.path))
        elif not set(first.record.links) <= set(head.edges):
            self.resolutions.append(Resolution(kind="repointed", path=life.path))
        if source is None:
            self.conflicts[life.path] = "both sides edited its text"
        elif (html := with_head(source, head)) is None:
            self.conflicts[life.path] = "the edits to its head do not make a valid record together"
        else:
            return first.blob if html == first.record.html else html.encode()
        return None


def _other_paths(path: str) -> Iterator[str]:
    if slot := parse_slot(path):
        return (archive_slot(slot.original, slot.year, generation) for generation in range(2, 1000))
    return suffixed_paths(path)


def _add(head: Head, more: Head, path: str) -> None:
    head.labels += more.labels
    head.edges += [edge for edge in more.edges if edge.href != f"/{path}"]


def _passes(rel: str, old: Life, heir: Life) -> bool:
    return passes_to_correction(rel, old.article.memory_type, heir.article.memory_type)


def _disagree(a: Record, b: Record) -> bool:
    return a.frame_key != b.frame_key or not agree(a, b)


def _joined(a: Life, b: Life, heads: Mapping[Life, Head]) -> bool:
    return any(
        edge.href == f"/{target.path}" and not follows_corrections(edge.rel)
        for holder, target in itertools.permutations((a, b))
        for edge in heads[holder].edges
    )
