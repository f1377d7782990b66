"""Merge the records that either side of a sync changed: decide the path, the edges and the file of each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, final

import attrs

from memhtml._core.format.claims.deep import opposed_claims
from memhtml._core.format.facets import qualified
from memhtml._core.format.identity import qualifier_of, text_key
from memhtml._core.format.paths import fold_path, is_archived_path, suffixed_paths, workspace_of
from memhtml._core.git.objects import Blob
from memhtml._core.lineage.ids import id_of
from memhtml._core.planning.edits import RecordEdit
from memhtml._core.planning.places import Places
from memhtml._core.planning.repoints import follow
from memhtml.record import Edge, Record, parse_record
from memhtml.sync._merge.aims import SUPERSEDED_BY, Aims, Surroundings
from memhtml.sync._merge.choices import Families, choices_in, crossed
from memhtml.sync._merge.heads import (
    MergeLines,
    add_to,
    identify,
    in_common,
    merge_heads,
    merge_rest,
    pass_changes,
    remove_edges,
    updatable_keys,
)
from memhtml.sync._merge.lives import BASE, Life, Version
from memhtml.sync._merge.paths import move_corrections, other_paths
from memhtml.sync._merge.rivals import mark_rivals, mark_versions
from memhtml.sync._merge.values import joined_value, outlasting
from memhtml.sync._merge.wording import file_with, merged_wording, passed_wording, second_record


@final
@attrs.frozen(kw_only=True)
class Resolution:
    """What a merge decided about the file that is now at ``path``.

    ``merged``: both sides edited it. ``renamed``: another record took its path, ``other``. ``deduped``: it also
    stands for the same fact that was at ``other``. ``repointed``: its edges followed their targets.
    ``contradicts``: it got that edge to ``other``. ``reopened``: one side retired it, but that choice crossed
    the other side's, so it stays active.
    """

    kind: Literal["merged", "renamed", "deduped", "repointed", "contradicts", "reopened"]
    path: str
    other: str | None = None


_ARCHIVE_STAMPS = ("status", "archived", "valid-until", SUPERSEDED_BY)


class RecordMerge:
    """Decides the path, head and edges of each changed record. ``places`` holds every path of either side.

    Call `run`, then read ``conflicts`` and ``resolutions``.
    """

    def __init__(
        self, lives: Sequence[Life], places: Places, merge_lines: MergeLines, around: Surroundings
    ) -> None:
        self.conflicts: dict[str, str] = {}
        self.resolutions: list[Resolution] = []
        self._places, self._merge_lines, self._around = places, merge_lines, around
        self._lives = sorted(filter(self._survives, lives), key=lambda life: life.seniority)
        for life in self._lives:
            _, life.path = min(
                (not version.archived, version.path) for version in life.moved or life.versions
            )
        self._twins: dict[Life, Life] = {}
        self._aims = Aims(self._lives, self._twins, around)
        self._supersessions = list(self._aims.supersessions())
        self._choices = list(choices_in(self._supersessions))
        self._overruled = {life: list[Life]() for life in outlasting(self._lives)} | crossed(self._choices)
        self._by_path: dict[str, Life] = {}
        self._copies: set[Life] = set()
        self._relocated: set[Life] = set()

    def run(self, other_files: Iterable[str]) -> dict[str, bytes | Blob]:
        """The merged records, by path. ``other_files`` are changed files that keep their paths."""
        for life in self._overruled:
            life.reopened = True
            life.path = next(version.path for version in life.versions if not version.archived)
        for heir in move_corrections(self._lives, self._places):
            self._relocated.add(heir)
            self.resolutions.append(Resolution(kind="merged", path=heir.path))
        for life in self._lives:
            life.wording = merged_wording(life)
        self._find_twins()
        kept = [life for life in self._lives if life not in self._twins]
        self._settle_paths(kept, other_files)
        self._by_path = {life.path: life for life in kept}
        self._find_copies(kept)
        self._find_heirs()
        for old in kept:
            if (heir := follow(old)) is not old and not heir.archived:
                heir.wording = passed_wording(old, heir) or heir.wording
        heads = self._heads()
        if self._aims.read_history(self._outdated(heads)):
            heads = self._heads()
        live = {life: heads[life] for life in kept if not life.archived}
        families = Families(self._lives, self._twins, self._supersessions, self._aims, self._around)
        for path, other in [*mark_rivals(live, set(self._twins.values())), *mark_versions(live, families)]:
            self.resolutions.append(Resolution(kind="contradicts", path=path, other=other))
        files = {life.path: self._file(life, heads[life]) for life in kept}
        files |= self._second_records(kept, files)
        return {path: content for path, content in files.items() if content}

    def _second_records(
        self, lives: Sequence[Life], files: Mapping[str, bytes | Blob | None]
    ) -> dict[str, bytes]:
        """A record for each edit that clashed with another, unless an active one has its text already."""
        added = {}
        held = {life.article.content_hash for life in lives if not life.archived}
        for life in lives:
            if not (life.wording and life.wording.other_text and (content := files[life.path])):
                continue
            html = content.decode() if isinstance(content, bytes) else life.article.html
            record = second_record(life, html, life.wording.other_text)
            path = next((path for path in suffixed_paths(life.path) if not self._places.holder(path)), None)
            if not (record and path):
                self.conflicts[life.path] = (
                    "both sides edited its text, and no second record can hold the other"
                )
                continue
            copy = self._around.view.by_content_hash(record.content_hash)
            if record.content_hash in held or (copy and self._around.unchanged(copy)):
                continue
            held.add(record.content_hash)
            self._places.take(path)
            added[path] = record.html.encode()
            self.resolutions.append(Resolution(kind="contradicts", path=path, other=life.path))
        return added

    def _survives(self, life: Life) -> bool:
        if life.base and None in life.sides:
            if life.versions not in ([], [life.base]):
                self.conflicts[life.base.path] = "one side changed it, and the other deleted or damaged it"
            return False
        return True

    def _find_twins(self) -> None:
        """Find each fact that both sides brought to one workspace or key. The older is kept, the other is its twin."""
        firsts: dict[tuple[str, str | None], Life] = {}
        holders: dict[str, Life] = {}
        for life in self._lives:
            if (key := life.article.key) and not life.archived:
                if (first := holders.setdefault(key, life)) is not life:
                    self._twins[life] = first
                    first.wording = joined_value(first.article, life.article)
            elif life.newcomers:
                first = firsts.setdefault(
                    (text_key(life.article), life.path if life.archived else workspace_of(life.path)), life
                )
                if first.newcomers.isdisjoint(life.newcomers):
                    self._twins[life] = first

    def _find_copies(self, lives: Sequence[Life]) -> None:
        """Find the active records that need a ``workspace`` facet, because an older one has their hash."""
        firsts: dict[str, Life] = {}
        for life in lives:
            if not life.archived and firsts.setdefault(life.article.content_hash, life) is not life:
                self._copies.add(life)
        # A facet that it has must name its new workspace.
        self._copies |= {life for life in self._relocated if qualifier_of(life.article) is not None}

    def _settle_paths(self, lives: Sequence[Life], other_files: Iterable[str]) -> None:
        # Paths that differ only in case may both stay if one side already had both. For each folded path, this
        # holds the sides that had every record now at it.
        held: dict[str, set[int]] = {fold_path(path): set() for path in other_files}
        for life in (life for life in lives if life not in self._relocated):
            sides = {side for side, version in enumerate(life.sides) if version and version.path == life.path}
            fold, wanted = fold_path(life.path), life.path
            if shared := held.get(fold, sides) & sides:
                held[fold] = shared
            elif free := next((path for path in other_paths(wanted) if not self._places.holder(path)), None):
                life.path = free
                self._places.take(free)
                self.resolutions.append(Resolution(kind="renamed", path=free, other=wanted))
            else:
                self.conflicts[wanted] = "each side put a file there, and no other name is free"
        for twin, life in self._twins.items():
            if twin.versions != life.versions:
                self.resolutions.append(Resolution(kind="deduped", path=life.path, other=twin.path))
        for life in lives:
            if life.reopened:
                self.resolutions.append(Resolution(kind="reopened", path=life.path))
            elif not life.base and len({id_of(version.record) for version in life.versions}) == 2:
                dropped = _leading_first(life)[1][1]
                self.resolutions.append(Resolution(kind="deduped", path=life.path, other=dropped.path))

    def _find_heirs(self) -> None:
        heirs: dict[Life, set[Life]] = {}
        for _, winner, loser, _ in self._choices:
            if loser.archived:
                heirs.setdefault(self._twins.get(loser, loser), set()).add(self._twins.get(winner, winner))
        for old, found in heirs.items():
            old.successor = found.pop() if len(found) == 1 else None

    def _heads(self) -> dict[Life, RecordEdit]:
        heads = {life: self._head(life) for life in self._lives}
        self._pass_on(heads)
        for twin, life in self._twins.items():
            if twin.versions != life.versions:
                identify(heads[life], life, twin)
        return heads

    def _outdated(self, heads: Mapping[Life, RecordEdit]) -> Iterator[tuple[int, Version]]:
        """The archived versions whose edges go into a file that the merge writes. They must be true of the merge."""
        for life in self._lives:
            changed = [(side, version) for side, version in life.by_side if version != life.base]
            if len(changed) == 2 and life.base:
                changed.append((BASE, life.base))
            for side, version in changed:
                if version.archived and version.record.links:
                    is_alone = len(changed) == 1 and life not in self._twins and version.path == life.path
                    if not is_alone or heads[life].carried_to(version.record).text() != version.record.html:
                        yield side, version

    def _head(self, life: Life) -> RecordEdit:
        heads = [self._aims.head(life, side, version) for side, version in _leading_first(life)]
        if not life.base:
            kept, *others = heads
            for other in others:
                add_to(kept, other.labels, other.edges, life.path)
                if id_of(other.record) != id_of(kept.record):
                    identify(kept, life)
            return kept
        base = self._aims.head(life, BASE, life.base)
        for head in heads if self._overruled else ():
            self._take_back(base, head)
        merged = merge_heads(base, *heads)
        # Where one side's restore or retirement lost, so do the stamps that it set.
        if len(life.active_on) == 1 and (life.reopened or (life.archived and life.base.archived)):
            standing = next(head for head in heads if head.record.archived == life.archived).all_values()
            merged.values |= {name: standing.get(name) for name in _ARCHIVE_STAMPS}
        return merged

    def _take_back(self, base: RecordEdit, head: RecordEdit) -> None:
        """Give back to a reopened record the edges that one side passed on to the record that it chose."""
        for edge in [edge for edge in base.edges if edge not in head.edges]:
            target = self._by_path.get(edge.href[1:])
            for winner in self._overruled.get(target, ()) if target else ():
                passed = Edge(edge.rel, f"/{winner.path}")
                if passed in head.edges and passed not in base.edges:
                    del head.edges[passed]
                    head.edges[edge] = None

    def _pass_on(self, heads: Mapping[Life, RecordEdit]) -> None:
        """Copy from a twin to the kept record, and from a corrected record to its correction."""
        for twin, life in self._twins.items():
            one_sided = heads[life].edges.keys() ^ heads[twin].edges.keys()
            add_to(heads[life], heads[twin].labels, heads[twin].edges, life.path)
            remove_edges(heads[life], [edge for edge in one_sided if self._was_settled(life, edge)])
            kept, dropped = heads[life].all_values(), heads[twin].all_values()
            for name in updatable_keys(heads[life], heads[twin]):
                heads[life].values[name] = kept.get(name, dropped.get(name))
        for old in self._lives:
            for side, version in old.by_side:
                if version.archived or (heir := follow(old)) is old:
                    continue
                now = self._aims.head(old, side, version)
                if old.base:
                    was = self._aims.head(old, BASE, old.base)
                else:
                    was = in_common(now, self._aims.head(old, *_leading_first(old)[0]))
                pass_changes(was, now, heads[heir], heir)

    def _was_settled(self, life: Life, edge: Edge) -> bool:
        """Whether both sides' writes of a new fact must have got this edge, so that a side without it removed it."""
        path = edge.href[1:]
        if (
            edge.rel != "contradicts"
            or is_archived_path(path)
            or workspace_of(path) != workspace_of(life.path)
        ):
            return False
        if changed := self._by_path.get(path):
            rival = changed.article if changed.base and not changed.authors else None
        else:
            rival = self._around.unchanged(path)
        return rival is not None and opposed_claims(life.article, rival) is not None

    def _file(self, life: Life, head: RecordEdit) -> bytes | Blob | None:
        base = life.base
        edits = {version.blob: version for version in life.versions if not base or version.blob != base.blob}
        first, *second = sorted(edits.values() or life.versions[:1], key=lambda version: version.seniority)
        if not base:
            first = _leading_first(life)[0][1]
        source: Record | str | None = first.record
        if base and second:
            source = merge_rest(base.record, first.record, second[0].record, self._merge_lines)
            if source is None and (source := _moved_twice(life)):
                head.values["content-hash"] = source.stated_hash
            self.resolutions.append(Resolution(kind="merged", path=life.path))
        elif not set(first.record.links) <= set(head.edges):
            self.resolutions.append(Resolution(kind="repointed", path=life.path))
        if life.wording:
            source = file_with(life.wording, source, head)
        if source and (life in self._copies or head.carried_to(source).text() != first.record.html):
            identify(head, life)
        if source is None:
            self.conflicts[life.path] = "both sides edited its markup, or its text would be too large"
        elif (edit := head.carried_to(source)).problems():
            self.conflicts[life.path] = "the edits to its head do not make a valid record together"
        elif life in self._copies:
            if copy := _qualified(edit.text(), life.path):
                return copy
            self.conflicts[life.path] = "another workspace has its article, which has no room for a facet"
        else:
            return first.blob if edit.text() == first.record.html else edit.text().encode()
        return None


def _leading_first(life: Life) -> list[tuple[int, Version]]:
    """The sides' versions, the older first. Of two copies, the one whose state stands comes first."""
    return sorted(
        life.by_side,
        key=lambda pair: (not life.base and pair[1].archived != life.archived, pair[1].seniority),
    )


def _moved_twice(life: Life) -> Record | None:
    """The version whose move stands, if the two differ only in the ``workspace`` facet that each move gave it."""
    texts = {version.record.text for version in life.versions}
    if len(texts) > 1 or any(qualifier_of(version.record) is None for version in life.versions):
        return None
    home = workspace_of(life.path)
    return next((version.record for version in life.versions if workspace_of(version.path) == home), None)


def _qualified(html: str, path: str) -> bytes | None:
    workspace = workspace_of(path) or ""
    record = parse_record(html).bind(lambda parsed: qualified(parsed, workspace)).value_or(None)
    return record.html.encode() if record else None
