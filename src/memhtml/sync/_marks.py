"""The trailers by which a purge shows in history. They hold digests, since an old id could fetch the old object.

A purge ends in an empty commit, its *mark*. Each commit that it wrote anew says in ``Memhtml-Was`` which it replaces.
"""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.history.queries import Commit, commits_with
from memhtml._core.git.process import GitFx, encode
from memhtml._core.landing.commits import message
from memhtml.sync._identity import Article


def _digest(*parts: str) -> str:
    return hashlib.sha256(encode(" ".join(("memhtml purge", *parts)))).hexdigest()[:24]


class Mark(NamedTuple):
    """One purge. ``place`` is a digest of the path that was named, too short to tell that path from others."""

    id: str
    place: str
    articles: frozenset[str]

    @classmethod
    def new(cls, path: str, articles: Iterable[Article]) -> "Mark":
        id = os.urandom(8).hex()
        return cls(id, _digest(id, path)[:8], frozenset(_digest(id, *article) for article in articles))

    def names(self, path: str) -> bool:
        return self.place == _digest(self.id, path)[:8]

    def covers(self, article: Article) -> bool:
        return _digest(self.id, *article) in self.articles

    def message(self) -> str:
        summary, purged = "remove a record from all of history", " ".join(sorted(self.articles))
        return message("purge", summary, purge=f"{self.id} {self.place}", purged=purged)


def mark_of(commit: Commit) -> Mark | None:
    match (commit.trailer("Purge") or "").split():
        case [id, place]:
            return Mark(id, place, frozenset((commit.trailer("Purged") or "").split()))
    return None


def marks_in(fx: GitFx, root: Path, *tips: str) -> set[Mark]:
    return set(filter(None, map(mark_of, commits_with(fx, root, tips, "Purge"))))


def name_of(sha: str) -> str:
    """How a ``Memhtml-Was`` trailer names this commit."""
    return _digest(sha)


def former_names(commit: Commit) -> list[str]:
    return re.findall(r"(?m)^Memhtml-Was: (\w+)$", commit.message)


def as_successor(text: str, sha: str) -> str:
    """The message of a commit that replaces ``sha``."""
    text = text.rstrip("\n")
    in_trailers = "\n\n" in text and re.match(r"[\w-]+: ", text.rpartition("\n")[2])
    return text + ("\n" if in_trailers else "\n\n") + f"Memhtml-Was: {name_of(sha)}\n"
