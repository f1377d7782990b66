"""The trailers by which a purge shows in history. They hold digests, since an old id could fetch the old object.

A purge ends in an empty commit, its *mark*. Each commit that it wrote anew says in ``Memhtml-Was`` which it replaces.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.history.log import Commit, commits_with
from memhtml._core.git.process import GitFx, encode
from memhtml._core.lineage.trails import Stay

_BLOB_END = 16


def _digest(*parts: str) -> str:
    return hashlib.sha256(encode(" ".join(("memhtml purge", *parts)))).hexdigest()[:24]


class Mark(NamedTuple):
    """One purge. ``place`` is a digest of the path that was named, too short to tell that path from others.

    ``stays`` has a digest of each stay that it removed. Release 1.1 reads and writes only ``articles``, whose digests
    leave out the path and the id.
    """

    id: str
    place: str
    articles: frozenset[str]
    stays: frozenset[str]

    @classmethod
    def new(cls, path: str, stays: Collection[Stay]) -> "Mark":
        salt = os.urandom(8).hex()
        articles = frozenset(_digest(salt, stay.digest, stay.created_at) for stay in stays)
        return cls(
            salt, _digest(salt, path)[:8], articles, frozenset(_stay_digest(salt, stay) for stay in stays)
        )

    def names(self, path: str) -> bool:
        return self.place == _digest(self.id, path)[:8]

    def covers(self, stay: Stay) -> bool:
        if self.stays:
            return _stay_digest(self.id, stay) in self.stays
        return _digest(self.id, stay.digest, stay.created_at) in self.articles

    def trailers(self, blobs: Iterable[str]) -> dict[str, str]:
        """What the mark's commit must say, for `mark_of` and `purged_blobs` to read.

        Of each blob it has the end of the id, since git finds an object only by the start.
        """
        articles, stays = " ".join(sorted(self.articles)), " ".join(sorted(self.stays))
        ends = " ".join(sorted(blob[-_BLOB_END:] for blob in blobs))
        return {"purge": f"{self.id} {self.place}", "purged": articles, "erased": stays, "blobs": ends}


def _stay_digest(salt: str, stay: Stay) -> str:
    return _digest(salt, stay.digest, stay.created_at, stay.id or "", stay.path)


def mark_of(commit: Commit) -> Mark | None:
    match (commit.trailer("Purge") or "").split():
        case [salt, place]:
            articles, stays = (
                frozenset((commit.trailer(name) or "").split()) for name in ("Purged", "Erased")
            )
            return Mark(salt, place, articles, stays)
    return None


def marks_in(fx: GitFx, root: Path, *tips: str) -> set[Mark]:
    return set(filter(None, map(mark_of, commits_with(fx, root, tips, "Purge"))))


def purged_blobs(fx: GitFx, root: Path, tip: str) -> set[str]:
    """The end of the id of each blob that a purge in this history has erased."""
    said = (commit.trailer("Blobs") or "" for commit in commits_with(fx, root, [tip], "Blobs"))
    return {end for ends in said for end in re.findall(rf"\b[0-9a-f]{{{_BLOB_END}}}\b", ends)}


def replaced_by_1_1(fx: GitFx, root: Path, tip: str) -> set[str]:
    """The `name_of` each commit that was replaced, if this history has a purge by release 1.1, which named no blob."""
    if all(commit.trailer("Blobs") for commit in commits_with(fx, root, [tip], "Purge")):
        return set()
    return {name for commit in commits_with(fx, root, [tip], "Was") for name in former_names(commit)}


def name_of(sha: str) -> str:
    """How a ``Memhtml-Was`` trailer names this commit."""
    return _digest(sha)


def former_names(commit: Commit) -> list[str]:
    return re.findall(r"(?m)^Memhtml-Was: (\w+)$", commit.message)


def names_of(commit: Commit) -> list[str]:
    return [name_of(commit.sha), *former_names(commit)]


def replacements(commits: Mapping[str, Commit], old: Iterable[str], kept: Collection[str]) -> dict[str, str]:
    """For each of the ``old`` commits that a purge has replaced, the one among ``kept`` that stands for it."""
    successors = {name: sha for sha in commits if sha in kept for name in names_of(commits[sha])}
    found = {}
    for sha in old if successors else ():
        if sha not in kept and (names := [name for name in names_of(commits[sha]) if name in successors]):
            found[sha] = successors[names[0]]
    return found


def spared_from(commit: Commit) -> list[str]:
    """The ids of the purges that left the records which this commit restored."""
    return re.findall(r"(?m)^Memhtml-Spared: (\w+)$", commit.message)


def as_successor(text: str, sha: str, sparing: Iterable[Mark] = ()) -> str:
    """The message of a commit that replaces ``sha``. The purges in ``sparing`` leave what it restores."""
    text = text.rstrip("\n")
    in_trailers = "\n\n" in text and re.match(r"[\w-]+: ", text.rpartition("\n")[2])
    spared = "".join(sorted(f"Memhtml-Spared: {mark.id}\n" for mark in sparing))
    return text + ("\n" if in_trailers else "\n\n") + f"{spared}Memhtml-Was: {name_of(sha)}\n"
