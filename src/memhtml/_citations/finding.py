"""Look for the code of one citation in a working tree: in its own file, then in the others. It blocks."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from memhtml._citations.evidence import BYTES, Evidence
from memhtml._citations.matching.canonical import digest_of
from memhtml._citations.matching.fingerprint import Fingerprint, read_fingerprint
from memhtml._citations.matching.locating import SURE, Match, locate
from memhtml._citations.matching.source import Source, Span, short_hash, words_in
from memhtml._citations.tree import MAX_TEXT_BYTES, Missing, Opaque, Tree, Unreadable, text_in
from memhtml._core.format.staleness import CitationState

_MOST_FILES = 30
_MOST_COMMITS = 8
_MOST_VERSIONS = 40
# A shorter piece, such as `return None`, is in many files by chance.
_DISTINCTIVE_LENGTH = 40


class Finding(NamedTuple):
    """A state, and the lines of the file at ``path`` that it is about. ``last`` is 0 for a file with no lines.

    A finding that is ``local`` stands for as long as that file and the cited one are unchanged.
    """

    state: CitationState
    path: str = ""
    first: int = 0
    last: int = 0
    reason: str = ""
    unmerged: bool = False
    local: bool = True

    @property
    def now(self) -> str | None:
        return f"{self.path}:{self.first}-{self.last}" if self.last else self.path or None


class OutOfTime(Exception):
    pass


def match_in(source: Source, evidence: Evidence, mark: Fingerprint, *, at_home: bool = True) -> Match | None:
    """`locate`, for a citation of lines or of a whole file."""
    if (first := evidence.place.first) is not None:
        return locate(source, mark, first - 1 + mark.lead, at_home=at_home)
    whole = Span(0, len(source.lines))
    if len(source.gist) == mark.length and digest_of(source, source.core(whole)) == mark.digest:
        return Match(whole, True, SURE)
    share = sum(pair in source.pairs for pair in mark.pairs) / max(len(mark.pairs), 4)
    return Match(whole, False, SURE if at_home else share) if at_home or share >= 0.6 else None


def match_in_version(data: bytes | None, path: str, evidence: Evidence) -> tuple[Source, Match] | None:
    """The match in a committed version of the file at ``path``."""
    mark, text = read_fingerprint(evidence.fingerprint), text_in(data) if data else None
    if not (mark and text):
        return None
    source = _version(path, text)
    match = match_in(source, evidence, mark, at_home=path == evidence.place.path)
    return (source, match) if match else None


_version = lru_cache(maxsize=32)(Source)


def is_in_version(data: bytes | None, path: str, evidence: Evidence) -> bool:
    """Whether a committed version has the code as it was cited. Of a file with no lines, any version has."""
    if not read_fingerprint(evidence.fingerprint):
        return data is not None
    found = match_in_version(data, path, evidence)
    return bool(found and found[1].same)


def _found(path: str, match: Match, *, local: bool) -> Finding:
    return Finding(
        "holds" if match.same else "changed", path, match.span.start + 1, match.span.stop, local=local
    )


class Finder:
    """Finds citations in one tree. Past the monotonic ``deadline``, it raises `OutOfTime`."""

    def __init__(self, tree: Tree, deadline: float) -> None:
        self._tree, self._deadline = tree, deadline
        self._changed: dict[str, list[str] | None] = {}
        self._hash = cache(short_hash)
        self._clues: set[int] = set()
        self._clues_by_file: dict[str, set[int]] = {}
        self._versions = lru_cache(maxsize=4)(self._versions_here)
        self._committed = lru_cache(maxsize=256)(
            lambda *file: tree.git.read([file], MAX_TEXT_BYTES).get(file)
        )
        self._in_line = cache(lambda commit: tree.git.is_ancestor(commit, "HEAD"))

    def expect(self, evidence: Sequence[Evidence]) -> None:
        """Say what will be looked for, so that no other file need be read twice."""
        marks = filter(None, (read_fingerprint(line.fingerprint) for line in evidence))
        if not (clues := {clue for mark in marks for clue in mark.clues}) <= self._clues:
            self._clues |= clues
            self._clues_by_file.clear()

    def find(self, evidence: Evidence, unchanged_since: str = "") -> Finding:
        """The citation's state. Files that are as in the commit ``unchanged_since`` are known not to have it."""
        self._require_time()
        try:
            found = self._anywhere(evidence, unchanged_since or evidence.commit)
        except Unreadable as trouble:
            return Finding("unknown", reason=f"the file {trouble}")
        if found.state in ("holds", "unknown"):
            return found
        if self._is_unmerged(evidence):
            branch = self._tree.git.unveiled(evidence.branch)
            where = f"the branch {branch}" if branch else f"the commit {evidence.commit[:10]}"
            reason = f"it was written on {where}, and has not reached this branch"
            return found._replace(state="unknown", reason=reason, unmerged=True, local=False)
        return found

    def _require_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime

    def _anywhere(self, evidence: Evidence, base: str) -> Finding:
        tree, path, mark = self._tree, evidence.place.path, read_fingerprint(evidence.fingerprint)
        try:
            if evidence.is_watched:
                tree.status(path)
                return Finding("holds", path)
            content = tree.content(path)
        except Missing:
            if reason := tree.why_absent(path):
                return Finding("unknown", reason=reason, local=False)
            elsewhere = self._elsewhere(evidence, mark, base) if mark else self._renamed(evidence, base)
            return elsewhere or Finding("gone", local=False)
        if evidence.fingerprint.startswith(BYTES):
            return _compared_whole(evidence, content)
        if not mark:
            return Finding("unknown", reason="it has no usable fingerprint; confirm it to take one")
        if isinstance(content, Opaque):
            return Finding("unknown", reason="the file has become binary, or too large to compare")
        here = match_in(content, evidence, mark)
        if here and (here.same or (here.score >= SURE and evidence.place.first)):
            return _found(path, here, local=True)
        other = self._elsewhere(evidence, mark, base)
        if other and (other.state == "holds" or not here):
            return other
        return _found(path, here, local=False) if here else Finding("gone", local=False)

    def _candidates(self, path: str, base: str) -> list[str]:
        """The files to which code may have moved since the commit ``base``."""
        if base not in self._changed and len(self._changed) < _MOST_COMMITS:
            self._changed[base] = self._tree.changed_since(base)
        old, changed = PurePosixPath(path), self._changed.get(base)
        if changed is not None and len(changed) <= _MOST_FILES:
            return [other for other in changed if other != path]
        ending, stem = old.suffix or old.name, f"/{old.stem}."
        files = self._tree.files if changed is None else changed
        return [other for other in files if (other.endswith(ending) or stem in f"/{other}") and other != path]

    def _clues_in(self, path: str) -> set[int]:
        if path not in self._clues_by_file:
            self._require_time()
            text = None
            with suppress(Unreadable):
                text = text_in(self._tree.read(path, MAX_TEXT_BYTES) or b"")
            self._clues_by_file[path] = self._clues.intersection(map(self._hash, words_in(text or "")))
        return self._clues_by_file[path]

    def _matches(self, evidence: Evidence, mark: Fingerprint, base: str) -> Iterator[tuple[str, Match]]:
        self.expect([evidence])
        home, clues = evidence.place.path, set(mark.clues)
        counts = {path: len(clues & self._clues_in(path)) for path in self._candidates(home, base)}
        name = f"/{PurePosixPath(home).name}"
        likely = [path for path, count in counts.items() if count and 2 * count >= len(clues)]
        likely.sort(key=lambda path: (-counts[path], not f"/{path}".endswith(name), path))
        is_home_gone = not self._tree.has(home)
        for rank, path in enumerate(likely[:_MOST_FILES]):
            if rank >= 4 and counts[path] < len(clues):
                return
            with suppress(Unreadable):
                if isinstance(source := self._tree.content(path), Source):
                    is_heir = is_home_gone and f"/{path}".endswith(name) and bool(evidence.place.first)
                    match = match_in(source, evidence, mark, at_home=is_heir)
                    if match and (mark.length >= _DISTINCTIVE_LENGTH or is_home_gone or match.score >= 0.5):
                        yield path, match

    def _elsewhere(self, evidence: Evidence, mark: Fingerprint, base: str) -> Finding | None:
        """The best match in another file, unless that had the same lines all along."""
        matches = sorted(
            self._matches(evidence, mark, base), key=lambda pair: (not pair[1].same, -pair[1].score)
        )
        for path, match in matches:
            before = match_in_version(self._committed(evidence.commit, path), path, evidence)
            if not (before and (before[1].same or not match.same)):
                return _found(path, match, local=match.same)
        return None

    def _renamed(self, evidence: Evidence, base: str) -> Finding | None:
        """The new place of a file that has no lines, if its name and its bytes are the same."""
        name = f"/{PurePosixPath(evidence.place.path).name}"
        for path in (
            self._candidates(evidence.place.path, base) if evidence.fingerprint.startswith(BYTES) else ()
        ):
            with suppress(Unreadable):
                if f"/{path}".endswith(name) and _is_same_bytes(evidence, self._tree.content(path)):
                    return Finding("holds", path)
        return None

    def _is_unmerged(self, evidence: Evidence) -> bool:
        """Whether the code was cited on another branch, and this one has never had it."""
        git, path = self._tree.git, evidence.place.path
        branch = git.unveiled(evidence.branch)
        if not (evidence.commit and git.commit) or branch == git.branch != "":
            return False
        if self._in_line(evidence.commit):
            if not evidence.ahead or evidence.branch == git.branch == "":
                return False
            # The code was perhaps edited again before it was committed, so no version need have it.
            tip = git.resolve(f"refs/heads/{branch}")
            if tip and not tip.startswith(evidence.commit) and self._in_line(tip):
                return False
        elif not evidence.ahead and (git.is_shallow or not git.resolve(evidence.commit)):
            return False
        return not any(is_in_version(data, path, evidence) for data in self._versions(path, evidence.commit))

    def _versions_here(self, path: str, cited: str) -> list[bytes]:
        """The file as this branch has had it: in the ``cited`` commit, and in the last commits that changed it."""
        git = self._tree.git
        commits = [*([cited] if self._in_line(cited) else []), *git.commits_of(path, _MOST_VERSIONS)]
        return list(git.read(((commit, path) for commit in commits), MAX_TEXT_BYTES).values())


def bytes_fingerprint(content: Source | Opaque) -> str:
    """The fingerprint of a file that has no lines to compare."""
    return BYTES + (content.digest if isinstance(content, Opaque) else "text" if content.gist else "blank")


def _is_same_bytes(evidence: Evidence, content: Source | Opaque) -> bool:
    return evidence.fingerprint == bytes_fingerprint(content) != BYTES


def _compared_whole(evidence: Evidence, content: Source | Opaque) -> Finding:
    path, first, last = evidence.place
    if _is_same_bytes(evidence, content):
        return Finding("holds", path, first or 0, last or 0)
    if BYTES in (evidence.fingerprint, bytes_fingerprint(content)):
        return Finding("unknown", reason="the file is too large to compare")
    if first:
        return Finding(
            "unknown", reason="the file has changed, and is binary or too large to compare by lines"
        )
    return Finding("changed", path)
