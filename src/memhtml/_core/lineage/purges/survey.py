"""Read all of history, and tell which of its files are versions of one record. All of it blocks."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from memhtml._core.format.identity import text_key
from memhtml._core.format.model import Edge, Record
from memhtml._core.format.parser import parse_record
from memhtml._core.format.paths import is_archived_path
from memhtml._core.format.secrets import credentials_in
from memhtml._core.git.history.queries import Commit, Step, changes_in, commits_beyond
from memhtml._core.git.objects import Blob, Change, read_blobs
from memhtml._core.git.process import GitFx
from memhtml._core.head.rows import should_be_record
from memhtml._core.lineage.articles import Article, edits_of_commit, parsed, record_files
from memhtml._core.os.threads import stop_if_abandoned

_BATCH = 1000


class Outline(NamedTuple):
    """What a purge must know of one blob. A damaged file has only an ``article``, and a blank one not even that."""

    article: Article | None
    text: str = ""
    title: str = ""
    links: tuple[Edge, ...] = ()
    superseded_by: str | None = None
    credentials: tuple[str, ...] = ()

    @property
    def hrefs(self) -> list[str]:
        return [*(edge.href for edge in self.links), *filter(None, [self.superseded_by])]


class Sighting(NamedTuple):
    """The commit ``sha`` put this blob at ``path``."""

    sha: str
    path: str
    blob: str
    outline: Outline

    @property
    def archived(self) -> bool:
        return is_archived_path(self.path)


def targets_of(href: str) -> set[str]:
    """The paths that an href may mean."""
    return {href.removeprefix("/"), re.split("[#?]", href)[0].removeprefix("/")}


def reached(commits: dict[str, Commit], tips: Iterable[str]) -> list[str]:
    """The commits that ``tips`` reach. Like ``commits``, it has each after its parents."""
    found = set(tips)
    for sha in reversed(commits):
        if sha in found:
            found.update(commits[sha].parents)
    return [sha for sha in commits if sha in found]


def _outline(blob: str, content: object) -> Outline:
    if not isinstance(content, bytes):
        return Outline(Article(blob, ""))
    if record := parse_record(content).value_or(None):
        article = Article(record.content_hash, record.created_at)
        found = credentials_in(f"{record.title}\n{record.body_text}\n{record.html}")
        return Outline(article, text_key(record), record.title, record.links, record.superseded_by, found)
    # Files that a power cut has blanked are all one blob, which must not join their records into one.
    blank = not content.strip(b"\0 \t\r\n")
    return Outline(
        None if blank else Article(blob, ""), credentials=credentials_in(content.decode(errors="replace"))
    )


class Survey:
    """The commits that have been `read`, each after its parents, with their changes from the first parent."""

    def __init__(self, fx: GitFx, root: Path) -> None:
        self.fx, self.root = fx, root
        self.commits: dict[str, Commit] = {}
        self.changes: dict[str, dict[str, Change]] = {}
        self._outlines: dict[str, Outline] = {}
        self._tips: set[str] = set()
        self._edits: dict[Article, set[Article]] = {}

    def read(self, tips: Iterable[str]) -> None:
        """Add what these commits reach. It costs little when they have been read, so do that before taking a lock."""
        fx, root, tips = self.fx, self.root, set(tips) - self.commits.keys()
        new = (
            [it for it in commits_beyond(fx, root, tips, self._tips) if it.sha not in self.commits]
            if tips
            else []
        )
        for start in range(0, len(new), _BATCH):
            commits = new[start : start + _BATCH]
            diffs = changes_in(fx, root, [Step(it.sha, next(iter(it.parents), "")) for it in commits])
            self._read_blobs(change for diff in diffs for change in diff.values())
            for commit, diff in zip(commits, diffs, strict=True):
                self.commits[commit.sha], self.changes[commit.sha] = commit, diff
                self._read_edits(commit)
        self._tips |= tips

    def _read_blobs(self, changes: Iterable[Change]) -> None:
        files = {
            new.sha for path, _, new in changes if new and new.mode[:3] == "100" and should_be_record(path)
        }
        blobs = list(files - self._outlines.keys())
        for start in range(0, len(blobs), _BATCH):
            stop_if_abandoned()
            batch = blobs[start : start + _BATCH]
            contents = read_blobs(self.fx, self.root, batch)
            self._outlines.update(zip(batch, map(_outline, batch, contents), strict=True))

    def _read_edits(self, commit: Commit) -> None:
        """Note what became of each article that the commit ended. Only an edit by hand or a new facet does that."""
        diff = list(self.changes[commit.sha].values())
        before, after = {self.article(it.old) for it in diff}, {self.article(it.new) for it in diff}
        if before - after <= {None} or after - before <= {None}:
            return
        others = changes_in(self.fx, self.root, [Step(commit.sha, it) for it in commit.parents[1:]])
        diffs = [diff, *(list(other.values()) for other in others)]
        records = dict(parsed(self.fx, self.root, record_files(change for diff in diffs for change in diff)))
        for old, new in edits_of_commit(diffs, records):
            if all(
                it.created_at or self._outlines.get(it.digest, Outline(None)).article for it in (old, new)
            ):
                self._edits.setdefault(old, set()).add(new)
                self._edits.setdefault(new, set()).add(old)

    def outline(self, blob: Blob | None) -> Outline | None:
        return self._outlines.get(blob.sha) if blob else None

    def article(self, blob: Blob | None) -> Article | None:
        outline = self.outline(blob)
        return outline.article if outline else None

    def reached(self, tips: Iterable[str]) -> list[str]:
        return reached(self.commits, tips)

    def sightings(self, commits: Iterable[str]) -> Iterator[Sighting]:
        for sha in commits:
            for path, _, new in self.changes[sha].values():
                if new and (outline := self.outline(new)):
                    yield Sighting(sha, path, new.sha, outline)

    def _first_parents(self, sha: str) -> Iterator[str]:
        while sha:
            yield sha
            sha = next(iter(self.commits[sha].parents), "")

    def file(self, sha: str, path: str) -> Blob | None:
        changes = (self.changes[it].get(path) for it in self._first_parents(sha))
        return next((change.new for change in changes if change), None)

    def files(self, sha: str) -> dict[str, Outline]:
        """The files of a commit that are records, or should be."""
        latest: dict[str, Change] = {}
        for commit in reversed(list(self._first_parents(sha))):
            latest |= self.changes[commit]
        return {path: outline for path, change in latest.items() if (outline := self.outline(change.new))}

    def records(self, blobs: Collection[str]) -> list[Record]:
        contents = (it for it in read_blobs(self.fx, self.root, list(blobs)) if isinstance(it, bytes))
        return [record for content in contents if (record := parse_record(content).value_or(None))]

    def with_edits(self, articles: Iterable[Article]) -> set[Article]:
        """The articles, and all that they were edited from or into."""
        waiting = list(articles)
        found = set(waiting)
        while waiting:
            waiting += (new := self._edits.get(waiting.pop(), set()) - found)
            found |= new
        return found

    def with_corrected(self, article: Article, tips: Sequence[str]) -> set[Article]:
        """Every version of a record and of those that it corrected, but for any that has been restored since.

        The first of ``tips`` has the record. A restore counts in the history of any of them.
        """
        seen, now = list(self.sightings(self.reached(tips[:1]))), self.files(tips[0])
        everywhere = list(self.sightings(self.reached(tips)))
        at_every_tip = set.intersection(*(set(self.files(tip).values()) for tip in tips))
        lives = [self.with_edits([article])]
        found = set(lives[0])
        for life in lives:
            versions = [it for it in seen if it.outline.article in life]
            # A merge may show a version again when its edges are out of date.
            current = [it for it in versions if now.get(it.path) is it.outline]
            current.sort(key=lambda it: len(self.commits[it.sha].parents) < 2)
            for holder in [*versions[:1], *(current[-1:] or versions[1:])]:
                replaced = list(self._replaced(holder))
                later = self._descendants(holder.sha) if replaced else set()
                revived = {it.outline.article for it in everywhere if it.sha in later and not it.archived}
                for article, old in replaced:
                    earlier = self.with_edits([article])
                    # A rival that lost to it, or that was linked by hand, is a record in its own right.
                    is_version = old.superseded_by or holder is versions[0]
                    # A restore that was undone leaves the record just as it was.
                    is_retired = revived.isdisjoint(earlier) or old in at_every_tip
                    if is_version and is_retired and article not in found:
                        found |= earlier
                        lives.append(earlier)
        return found

    def _replaced(self, holder: Sighting) -> Iterator[tuple[Article, Outline]]:
        """The archived records that a version superseded, as they were when it was written.

        An archived record's edges are not kept up to date, so later their paths may be other records'.
        """
        for edge in holder.outline.links:
            if edge.rel == "supersedes" and is_archived_path(edge.href[1:]):
                old = self.outline(self.file(holder.sha, edge.href[1:]))
                if old and old.article:
                    yield old.article, old

    def _descendants(self, sha: str) -> set[str]:
        found = {sha}
        for commit in self.commits.values():
            if not found.isdisjoint(commit.parents):
                found.add(commit.sha)
        return found

    def restored(self, articles: Collection[Article], commits: Iterable[str], tip: str) -> list[str]:
        """The paths at which ``tip`` has those of the articles active that these commits took out of the archive."""
        plain = (sha for sha in commits if len(self.commits[sha].parents) == 1)
        left = (
            it
            for sha in plain
            for it in self.changes[sha].values()
            if is_archived_path(it.path) and not it.new
        )
        revived = self.with_edits(
            it for change in left if (it := self.article(change.old)) and it in articles
        )
        files = self.files(tip) if revived else {}
        return [path for path, it in files.items() if it.article in revived and not is_archived_path(path)]

    def with_twins(
        self, articles: set[Article], commits: Collection[str], spared: Collection[object]
    ) -> set[Article]:
        """Add the records that have had the same text, unless one of their versions is ``spared``."""
        seen = [it.outline for it in self.sightings(commits)]
        texts = {it.text for it in seen if it.article in articles and it.text}
        twins = {it.article for it in seen if it.article and it.text in texts} - articles
        lives = (self.with_edits([twin]) for twin in twins)
        return articles | {it for life in lives if life.isdisjoint(spared) for it in life}
