"""Decide what each commit becomes without the purged records. All of it blocks.

Files go by the records that they are, never by path alone. But an edge or a counter names only a path, so for each
commit we note which of the records' paths are *taken*: held by another record, then or when they were last held.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from posixpath import basename

from memhtml._core.counters.formats import is_counter_file
from memhtml._core.format.editors import remove_links, set_data
from memhtml._core.format.paths import LISTINGS
from memhtml._core.git.objects import Blob, Change, read_contents
from memhtml._core.git.rewriting.new_history import NewBlobs, Revision
from memhtml._core.lineage.ids import REPLACES
from memhtml._core.lineage.purges.inventory import Key, Outline
from memhtml._core.lineage.purges.marks import Mark, as_successor, replacements
from memhtml._core.lineage.purges.survey import Survey, targets_of
from memhtml._core.lineage.trails import Stay
from memhtml._core.os.scratch import Spill
from memhtml._purge.wording import Names, emptied, without_reason
from memhtml._values import cached_property
from memhtml.record import Record, parse_record, remove_meta

_READ_AHEAD = 24
_COMMITS_PER_REPORT = 500


def without_references(html: str, paths: Collection[str], ids: Collection[str]) -> str:
    """A record's file without its edges to these paths, and without any of these ids as the one that it replaces."""
    if not (record := parse_record(html).value_or(None)):
        return html
    edges = [(edge.rel, edge.href) for edge in record.links if not targets_of(edge.href).isdisjoint(paths)]
    html = remove_links(html, edges)
    if record.replaces in ids:
        html = set_data(html, {REPLACES: None})
    superseded = record.superseded_by and not targets_of(record.superseded_by).isdisjoint(paths)
    return remove_meta(html, "memhtml-superseded-by") if superseded else html


class Rewrite:
    """The history of ``tips`` without ``stays``, set on that of ``onto`` where a purge has replaced its commits.

    ``known`` maps commits to those replacements, and ``revisions`` says how the others change. With ``dry``, the
    blobs that the revisions name are not stored. ``sparing`` gives, for a commit, the purges that leave what it
    restores.
    """

    def __init__(
        self,
        survey: Survey,
        tips: Iterable[str],
        stays: set[Stay],
        onto: str | None,
        *,
        dry: bool,
        sparing: Mapping[str, Collection[Mark]] | None = None,
    ) -> None:
        self.survey, self.stays, self.commits = survey, stays, survey.reached(tips)
        self.versions = survey.sightings_of(stays, set(self.commits))
        self.paths = {seen.path for seen in self.versions}
        self.credentials = {value for seen in self.versions for value in seen.outline.credentials}
        self.known: dict[str, str] = {}
        self.revisions = Spill[Revision]()
        self._taken: dict[str, frozenset[str]] = {}
        self._decided: dict[tuple[str, Blob], str | None] = {}  # only for the files that change
        self._planned: set[str] = set()
        self._at_paths: dict[str, list[Change]] = {}
        for path in self.paths:
            for sha, change in survey.inventory.changes_at(path).items():
                self._at_paths.setdefault(sha, []).append(change)
        self._blobs = NewBlobs(survey.fx, survey.root, dry=dry)
        self._kept = set(survey.reached([onto] if onto else []))
        self._sparing = sparing or {}
        self._read_ahead: dict[str, bytes] = {}
        self._plan()
        self._taken, self._planned = {}, set()  # they have an entry for each commit, and are no longer needed
        self._blobs.flush()

    @cached_property
    def records(self) -> list[Record]:
        return self.survey.records({seen.blob for seen in self.versions})

    @cached_property
    def names(self) -> Names:
        phrases = (text for record in self.records for text in (record.title, record.claim))
        return Names(self.paths, [*phrases, *self.ids], self.credentials)

    def _others_with(self, key: Key, values: Iterable[str]) -> set[Stay]:
        found = self.survey.sightings_with(key, values, set(self.commits))
        return {stay for seen in found if (stay := seen.stay)} - self.stays

    def leaving(self, blobs: frozenset[str]) -> frozenset[str]:
        """Those of the blobs that no other record has. One that stays may have had the very same bytes elsewhere."""
        found = self.survey.sightings_with("blob", blobs, self._kept.union(self.commits))
        return blobs - {seen.blob for seen in found if seen.stay not in self.stays}

    @cached_property
    def blobs(self) -> frozenset[str]:
        """The blobs that must go."""
        return self.leaving(frozenset(seen.blob for seen in self.versions))

    @cached_property
    def ids(self) -> set[str]:
        """The ids that only the purged records had."""
        ids = {
            known for seen in self.versions for known in (seen.outline.id, *seen.outline.former_ids) if known
        }
        return ids - {stay.id for stay in self._others_with("id", ids)}

    @cached_property
    def hashes(self) -> set[str]:
        """The content hashes under which only the purged records were counted."""
        hashes = {stay.digest for stay in self.stays}
        return hashes - {stay.digest for stay in self._others_with("digest", hashes)}

    def _plan(self) -> None:
        commits, kept = self.survey.commits, self._kept
        self.known = replacements(commits, self.commits, kept)
        for done, sha in enumerate(self.commits):
            if not done % _COMMITS_PER_REPORT:
                self.survey.report(done, len(self.commits))
            self._note_taken(sha)
            if sha in kept:
                continue
            files = self._files(sha)
            if sha in self.known:
                continue
            commit, text = commits[sha], self._message(sha, files)
            moved = any(parent in self.known or parent in self.revisions for parent in commit.parents)
            sparing = self._sparing.get(sha, ())
            if moved or files or sparing or text != commit.message:
                self.revisions[sha] = Revision(commit.parents, as_successor(text, sha, sparing), files)
        self.survey.report(len(self.commits), len(self.commits))

    def _note_taken(self, sha: str) -> None:
        taken = self._taken.get(next(iter(self.survey.commits.parents(sha)), ""), frozenset())
        for path, _, new in self._at_paths.get(sha, ()):
            if stay := self.survey.stay(path, new):
                taken = taken - {path} if stay in self.stays else taken | {path}
        self._taken[sha] = taken

    def _files(self, sha: str) -> dict[str, str | None]:
        """The other blob, or none, for each file that this commit sets and that must change."""
        paths, merge, files = self.paths - self._taken[sha], len(self.survey.commits.parents(sha)) > 1, {}
        for path, _, new in self.survey.inventory.changes(sha) if self.paths else ():
            # What a merge takes from its other side means what it meant there.
            if new and not (merge and self._is_decided(path, new)):
                self._decided.pop((path, new), None)
                if (cleaned := self._cleaned(path, new, paths)) != new.sha:
                    self._decided[path, new] = cleaned
            if new and (path, new) in self._decided:
                files[path] = self._decided[path, new]
        self._planned.add(sha)
        return files

    def _is_decided(self, path: str, blob: Blob) -> bool:
        changes = self.survey.inventory.changes_at(path).items()
        return any(sha in self._planned and change.new == blob for sha, change in changes)

    def _cleaned(self, path: str, blob: Blob, paths: set[str]) -> str | None:
        def content() -> bytes:
            return read_contents(self.survey.fx, self.survey.root, [blob.sha])[0]

        if outline := self.survey.outline(blob):
            if outline.at(path) in self.stays or (not outline.digest and path in paths):
                return None
            if outline.replaces in self.ids or any(
                not targets_of(href).isdisjoint(paths) for href in outline.hrefs
            ):
                return self._blobs.add(without_references(content().decode(), paths, self.ids).encode())
        elif blob.mode[:3] == "100" and is_counter_file(path):
            old = self._counters(blob.sha)
            new = _without_rows(old, {*self.hashes, *paths, *(f"/{purged}" for purged in paths)})
            return blob.sha if new == old else self._blobs.add(new)
        elif blob.mode[:3] == "100" and basename(path) in LISTINGS:
            listing = content().decode(errors="replace")
            return None if any(basename(purged) in listing for purged in paths) else blob.sha
        return blob.sha

    @cached_property
    def _counter_blobs(self) -> list[str]:
        changes = (
            change
            for sha in self.commits
            if sha not in self._kept
            for change in self.survey.inventory.changes(sha)
        )
        files = (new for path, _, new in changes if new and new.mode[:3] == "100" and is_counter_file(path))
        return list(dict.fromkeys(file.sha for file in files))

    def _counters(self, blob: str) -> bytes:
        """A counter file. Every sync may have written two, so the next ones are read with it."""
        if blob not in self._read_ahead:
            start = self._counter_blobs.index(blob)
            batch = self._counter_blobs[start : start + _READ_AHEAD]
            self._read_ahead = dict(
                zip(batch, read_contents(self.survey.fx, self.survey.root, batch), strict=True)
            )
        return self._read_ahead[blob]

    def _cleaned_id(self, path: str, blob: Blob | None) -> str | None:
        return self._decided.get((path, blob), blob.sha) if blob else None

    def _message(self, sha: str, files: Mapping[str, str | None]) -> str:
        commit, changes = self.survey.commits[sha], partial(self.survey.inventory.changes, sha)
        text = commit.message
        if not self.paths:
            return text
        lost = Counter[bool]()
        for change in changes():
            lost[self._is_lost(change)] += 1
            if change.new and (blob := files.get(change.path)):  # an export names its sidecar
                text = text.replace(change.new.sha, blob)
        if lost[True] and not lost[False] and len(commit.parents) < 2:
            return self.names.scrubbed(emptied(text))
        touched = ((path, blob) for path, *blobs in self._at_paths.get(sha, ()) for blob in blobs)
        if any(self.survey.stay(path, blob) in self.stays for path, blob in touched):
            return self.names.scrubbed(without_reason(text))
        if lost[True] or files or self.names.scrubbed(text) == text:
            return self.names.scrubbed(text)
        outlines = (self.survey.outline(blob) or Outline() for _, *blobs in changes() for blob in blobs)
        others = [change.path for change in changes()]
        others += (name for outline in outlines for name in (outline.title, *outline.hrefs))
        return self.names.scrubbed(text, others)

    def _is_lost(self, change: Change) -> bool:
        """Whether nothing is left of a change."""
        path, old, new = change
        only_mode = old and new and old.sha == new.sha
        return not only_mode and self._cleaned_id(path, old) == self._cleaned_id(path, new)


def _without_rows(data: bytes, keys: set[str]) -> bytes:
    """A counter file without the rows for these paths and content hashes."""
    needles = {spelling.encode() for key in keys for spelling in (key, json.dumps(key)[1:-1])}

    def is_purged(line: bytes) -> bool:
        if not any(needle in line for needle in needles):
            return False
        try:
            row = json.loads(line)
            return row.get("path", row.get("record")) in keys
        except (ValueError, AttributeError, TypeError):
            return True

    if not any(needle in data for needle in needles):
        return data
    return b"".join(line for line in data.splitlines(keepends=True) if not is_purged(line))
