"""Read commits, with their authors and trailers. `next_commits` costs the same in a log of any length."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.listing import FRUGAL_READING
from memhtml._core.git.process import GitFx, decode, encode, run_git
from memhtml._core.os.spool import Spool

WINDOW = 500
"""How many commits `next_commits` gives. It reads as many again to put them in order."""


class Commit(NamedTuple):
    sha: str
    parents: list[str]
    at: datetime
    message: str

    def trailer(self, name: str) -> str | None:
        """The value of a ``Memhtml-<name>`` line below the subject."""
        start = f"Memhtml-{name}: "
        lines = self.message.split("\n")[1:]
        return next((line.removeprefix(start) for line in lines if line.startswith(start)), None)


class Entry(NamedTuple):
    """A commit and its author, as git has them."""

    commit: Commit
    name: str
    email: str

    @property
    def author(self) -> str:
        """The client that made the commit, or else git's author."""
        return self.commit.trailer("Client") or self.name

    @property
    def person(self) -> str | None:
        """git's author, unless that is the name which stands in where git has no identity."""
        return None if self.name == "memhtml" else self.name


def next_commits(fx: GitFx, root: Path, tips: Collection[str]) -> list[Entry]:
    """The newest commits that ``tips`` reach, each before its parents.

    git's own ``--date-order`` reads the whole log before it prints a line, so the order is mended here.
    """
    entries = {entry.commit.sha: entry for entry in _entries(fx, root, [f"--max-count={2 * WINDOW}"], tips)}
    places = {sha: place for place, sha in enumerate(entries)}
    children = Counter(parent for entry in entries.values() for parent in entry.commit.parents)
    ready = [(place, sha) for sha, place in places.items() if not children[sha]]
    ordered: list[Entry] = []
    while ready and len(ordered) < WINDOW:
        ordered.append(entries[heapq.heappop(ready)[1]])
        for parent in ordered[-1].commit.parents:
            children[parent] -= 1
            if not children[parent] and parent in places:
                heapq.heappush(ready, (places[parent], parent))
    return ordered


def entries_named(fx: GitFx, root: Path, shas: Collection[str]) -> dict[str, Entry]:
    """The commits with these ids."""
    return {entry.commit.sha: entry for entry in _entries(fx, root, ["--no-walk"], shas)} if shas else {}


def commits_since(fx: GitFx, root: Path, tip: str, since: datetime) -> Iterator[Entry]:
    """The commits that ``tip`` reaches without passing one that is older than ``since``."""
    return _entries(fx, root, [f"--max-age={since.timestamp():.0f}"], [tip])


def commits_after(fx: GitFx, root: Path, since: str | None, tip: str) -> Iterator[Entry]:
    """The commits that ``tip`` reaches and ``since`` does not, each after its parents."""
    return _entries(fx, root, ["--date-order", "--reverse"], [tip, f"^{since}"] if since else [tip])


def commits_touching(fx: GitFx, root: Path, since: str, tip: str, paths: Iterable[str]) -> list[Commit]:
    """The commits in ``since..tip`` that changed one of these paths, newest first; merges only if no other did."""
    asked = [tip, f"^{since}", "--", *filter(str.isprintable, paths)]
    found = [entry.commit for entry in _entries(fx, root, ["--full-history", "--date-order"], asked)]
    return [commit for commit in found if len(commit.parents) < 2] or found


def commits_beyond(fx: GitFx, root: Path, tips: Iterable[str], known: Iterable[str] = ()) -> Iterator[Commit]:
    """The commits that ``tips`` reach, each after its parents. Most of those that ``known`` reach are left out."""
    asked = [*tips, *(f"^{sha}" for sha in known)]
    entries = _entries(fx, root, ["--topo-order", "--reverse"], asked) if asked else ()
    return (entry.commit for entry in entries)


def commits_with(fx: GitFx, root: Path, tips: Iterable[str], name: str) -> Iterator[Commit]:
    """The commits that ``tips`` reach which have a ``Memhtml-<name>`` trailer."""
    entries = _entries(fx, root, ["--fixed-strings", f"--grep=Memhtml-{name}: "], tips)
    return (entry.commit for entry in entries if entry.commit.trailer(name))


def commit_with_trailer(
    fx: GitFx, root: Path, since: str | None, sha: str, name: str, value: str
) -> Commit | None:
    """A commit in ``since..sha`` that has this trailer. If ``since`` is missing, all of history is searched."""
    options = ["--ignore-missing", "--fixed-strings", f"--grep=Memhtml-{name}: {value}"]
    entries = _entries(fx, root, options, [sha, f"^{since}"] if since else [sha])
    return next((entry.commit for entry in entries if entry.commit.trailer(name) == value), None)


def commits_with_trailer(fx: GitFx, root: Path, name: str, tip: str, beyond: Iterable[str]) -> list[Commit]:
    """The commits with a ``Memhtml-<name>`` trailer that ``tip`` reaches and none of ``beyond`` does, newest first."""
    options = ["--date-order", "--fixed-strings", f"--grep=Memhtml-{name}: "]
    return [entry.commit for entry in _entries(fx, root, options, [tip, *(f"^{sha}" for sha in beyond)])]


def has_message(fx: GitFx, root: Path, tip: str, texts: Iterable[str]) -> bool:
    """Whether ``tip`` reaches a commit whose message holds one of ``texts``."""
    options = ["--max-count=1", "--fixed-strings", *(f"--grep={text}" for text in texts)]
    return any(_entries(fx, root, options, [tip]))


def authors_of(fx: GitFx, root: Path, tip: str) -> set[tuple[str, str]]:
    """The name and the address of each author of a commit that ``tip`` reaches."""
    shape, said = ("--no-commit-header", "--encoding=UTF-8", "--format=%an<%ae"), Spool(b"\n")
    run_git(fx, root, "rev-list", *shape, tip, "--", into=said.write)
    return {decode(author).partition("<")[::2] for author in set(said)}


def _entries(fx: GitFx, root: Path, options: list[str], revisions: Iterable[str]) -> Iterator[Entry]:
    # rev-list, unlike log, ignores the user's log.* settings.
    shape = ("--no-commit-header", "--encoding=UTF-8", "--format=%ct %H %P%n%an%n%ae%n%B%x00")
    asked = encode("".join(f"{line}\n" for line in revisions))
    arguments, said = (*shape, *options, "--stdin"), Spool()
    run_git(fx, root, "rev-list", *arguments, stdin=asked, settings=FRUGAL_READING, into=said.write)
    return map(_entry, map(decode, said))


def _entry(field: str) -> Entry:
    header, name, email, message = field.lstrip("\n").split("\n", 3)
    at, sha, *parents = header.split()
    return Entry(Commit(sha, parents, datetime.fromtimestamp(int(at), UTC), message), name, email)
