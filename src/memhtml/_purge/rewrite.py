"""Decide what each commit becomes without the purged records. All of it blocks.

Files go by their articles and never by their paths. But an edge or a counter names only a path, so for each commit we
note which of the records' paths are *taken*: held by another record, then or when they were last held.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from posixpath import basename

from memhtml._core.counters.formats import is_counter_file
from memhtml._core.format.editors import remove_links
from memhtml._core.format.paths import LISTINGS
from memhtml._core.git.objects import Blob, Change, read_contents
from memhtml._core.git.rewriting.new_history import NewBlobs, Revision
from memhtml._core.lineage.articles import Article
from memhtml._core.lineage.purges.marks import as_successor, replacements
from memhtml._core.lineage.purges.survey import Outline, Survey, targets_of
from memhtml._purge.wording import Names, emptied, without_reason
from memhtml.record import Record, parse_record, remove_meta

_READ_AHEAD = 24


def without_edges(html: str, paths: Collection[str]) -> str:
    """A record's file without its edges to these paths."""
    if not (record := parse_record(html).value_or(None)):
        return html
    html = remove_links(
        html, [(it.rel, it.href) for it in record.links if not targets_of(it.href).isdisjoint(paths)]
    )
    superseded = record.superseded_by and not targets_of(record.superseded_by).isdisjoint(paths)
    return remove_meta(html, "memhtml-superseded-by") if superseded else html


class Rewrite:
    """The history of ``tips`` without ``articles``, set on that of ``onto`` where a purge has replaced its commits.

    ``known`` maps commits to those replacements, and ``revisions`` says how the others change. With ``dry``, the
    blobs that the revisions name are not stored.
    """

    def __init__(
        self, survey: Survey, tips: Iterable[str], articles: set[Article], onto: str | None, *, dry: bool
    ) -> None:
        self.survey, self.articles, self.commits = survey, articles, survey.reached(tips)
        self.versions = [it for it in survey.sightings(self.commits) if it.outline.article in articles]
        self.paths = {it.path for it in self.versions}
        self.credentials = {value for it in self.versions for value in it.outline.credentials}
        self.known: dict[str, str] = {}
        self.revisions: dict[str, Revision] = {}
        self._taken: dict[str, frozenset[str]] = {}
        self._decided: dict[tuple[str, Blob], str | None] = {}
        self._blobs = NewBlobs(survey.fx, survey.root, dry=dry)
        self._kept = set(survey.reached([onto] if onto else []))
        self._read_ahead: dict[str, bytes] = {}
        self._plan()
        self._blobs.flush()

    @cached_property
    def records(self) -> list[Record]:
        return self.survey.records({it.blob for it in self.versions})

    @cached_property
    def names(self) -> Names:
        return Names(
            self.paths, (text for it in self.records for text in (it.title, it.claim)), self.credentials
        )

    @cached_property
    def hashes(self) -> set[str]:
        """The content hashes under which only the purged records were counted."""
        others = {it.outline.article for it in self.survey.sightings(self.commits)} - self.articles
        return {it.digest for it in self.articles} - {it.digest for it in others if it}

    def _plan(self) -> None:
        commits, kept = self.survey.commits, self._kept
        self.known = replacements(commits, self.commits, kept)
        for sha in self.commits:
            self._note_taken(sha)
            if sha in kept:
                continue
            files = self._files(sha)
            if sha in self.known:
                continue
            commit, text = commits[sha], self._message(sha, files)
            moved = any(parent in self.known or parent in self.revisions for parent in commit.parents)
            if moved or files or text != commit.message:
                self.revisions[sha] = Revision(commit.parents, as_successor(text, sha), files)

    def _note_taken(self, sha: str) -> None:
        taken = self._taken.get(next(iter(self.survey.commits[sha].parents), ""), frozenset())
        for path in self.paths & self.survey.changes[sha].keys():
            if article := self.survey.article(self.survey.changes[sha][path].new):
                taken = taken - {path} if article in self.articles else taken | {path}
        self._taken[sha] = taken

    def _files(self, sha: str) -> dict[str, str | None]:
        """The other blob, or none, for each file that this commit sets and that must change."""
        paths, merge, files = self.paths - self._taken[sha], len(self.survey.commits[sha].parents) > 1, {}
        for path, _, new in self.survey.changes[sha].values() if self.paths else ():
            if new:
                # What a merge takes from its other side means what it meant there.
                if not (merge and (path, new) in self._decided):
                    self._decided[path, new] = self._cleaned(path, new, paths)
                if self._decided[path, new] != new.sha:
                    files[path] = self._decided[path, new]
        return files

    def _cleaned(self, path: str, blob: Blob, paths: set[str]) -> str | None:
        def content() -> bytes:
            return read_contents(self.survey.fx, self.survey.root, [blob.sha])[0]

        if outline := self.survey.outline(blob):
            if outline.article in self.articles or (not outline.article and path in paths):
                return None
            if any(not targets_of(href).isdisjoint(paths) for href in outline.hrefs):
                return self._blobs.add(without_edges(content().decode(), paths).encode())
        elif blob.mode[:3] == "100" and is_counter_file(path):
            old = self._counters(blob.sha)
            new = _without_rows(old, {*self.hashes, *paths, *(f"/{it}" for it in paths)})
            return blob.sha if new == old else self._blobs.add(new)
        elif blob.mode[:3] == "100" and basename(path) in LISTINGS:
            listing = content().decode(errors="replace")
            return None if any(basename(it) in listing for it in paths) else blob.sha
        return blob.sha

    @cached_property
    def _counter_blobs(self) -> list[str]:
        changes = (
            it for sha in self.commits if sha not in self._kept for it in self.survey.changes[sha].values()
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
        commit, changes = self.survey.commits[sha], self.survey.changes[sha]
        text = commit.message
        if not self.paths:
            return text
        for path, blob in files.items():  # an export names its sidecar
            text = text.replace(new.sha, blob) if blob and (new := changes[path].new) else text
        lost = [it for it in changes.values() if self._is_lost(it)]
        if changes and len(lost) == len(changes) and len(commit.parents) < 2:
            return self.names.scrubbed(emptied(text))
        if any(self.survey.article(blob) in self.articles for it in changes.values() for blob in it[1:]):
            return self.names.scrubbed(without_reason(text))
        if self.names.scrubbed(text) == text:
            return text
        outlines = (self.survey.outline(blob) or Outline(None) for it in changes.values() for blob in it[1:])
        others = [*changes, *(name for it in outlines for name in (it.title, *it.hrefs))]
        return self.names.scrubbed(text, () if lost or files else others)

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
