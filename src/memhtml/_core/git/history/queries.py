"""Questions about history: parents, changes, merge bases, and where files and lines came from."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from memhtml._core.git.listing import FRUGAL_READING, changes_between
from memhtml._core.git.objects import Blob, Change, change_from, read_objects
from memhtml._core.git.process import GitFx, decode, encode, run_git
from memhtml._core.os.spool import Spool

_REMOVED_FILES = ("--stdin", "-r", "-z", "--raw", "--no-renames", "--no-abbrev", "--diff-filter=D")


class Step(NamedTuple):
    """A commit and one of its parents."""

    sha: str
    parent: str


class Ancestry:
    """The commits that `parents_beyond` found."""

    def __init__(self, said: Spool) -> None:
        self._said = said

    def __len__(self) -> int:
        return self._said.count

    def __iter__(self) -> Iterator[tuple[str, int, list[str]]]:
        return (
            (sha, int(at), parents) for at, sha, *parents in (line.decode().split() for line in self._said)
        )


def parents_beyond(fx: GitFx, root: Path, tips: Iterable[str], known: Iterable[str]) -> Ancestry:
    """The id, time and parents of each commit that ``tips`` reach, after its parents and otherwise oldest first.

    Most of those that ``known`` reach are left out. A commit that git lacks is passed over.
    """
    asked, said = (
        encode("".join([*(f"{sha}\n" for sha in tips), *(f"^{sha}\n" for sha in known)])),
        Spool(b"\n"),
    )
    options = ("--date-order", "--reverse", "--parents", "--timestamp", "--ignore-missing", "--stdin")
    run_git(fx, root, "rev-list", *options, stdin=asked, settings=FRUGAL_READING, into=said.write)
    return Ancestry(said)


def recent_steps(fx: GitFx, root: Path, sha: str, most: int) -> list[Step]:
    """The steps of the newest commits that ``sha`` reaches."""
    lines = run_git(fx, root, "rev-list", f"--max-count={most}", "--parents", sha, "--").line.splitlines()
    return [Step(commit, parent) for commit, *parents in map(str.split, lines) for parent in parents]


def each_change(fx: GitFx, root: Path, steps: Sequence[Step], *paths: str) -> Iterator[tuple[int, Change]]:
    """Each change, with the index of its step. A first commit has the parent ``""``. ``paths`` limits the search."""
    return (
        (index, change_from(header, path))
        for index, header, path in _raw_diffs(fx, root, steps, "--", *paths)
    )


def own_changes(fx: GitFx, root: Path, commits: Sequence[Sequence[str]]) -> list[list[Change]]:
    """For each commit, given with its parents after it, the changes from the first that it took from none of them.

    git leaves out what a merge only passed on, which may be every record of the store.
    """
    found: list[list[Change]] = [[] for _ in commits]
    for index, header, path in _raw_diffs(fx, root, commits, "-c") if commits else ():
        # Each parent has a colon, a mode, an id and a letter of the status. The commit's mode and id follow theirs.
        *modes_and_ids, status = header.lstrip(":").split()
        modes, ids = modes_and_ids[: len(status) + 1], modes_and_ids[len(status) + 1 :]
        old, new = (Blob(modes[at], ids[at]) if int(modes[at]) else None for at in (0, -1))
        found[index].append(Change(path, old, new))
    return found


def _raw_diffs(
    fx: GitFx, root: Path, commits: Iterable[Sequence[str]], *more: str
) -> Iterator[tuple[int, str, str]]:
    """The header and the path of each entry of git's raw diff, after the index of its commit."""
    asked, said = encode("".join(" ".join(ids).rstrip() + "\n" for ids in commits)), Spool()
    options = ("--stdin", "-r", "-z", "--raw", "--no-renames", "--no-abbrev", "--root", "--always")
    run_git(fx, root, "diff-tree", *options, *more, stdin=asked, settings=FRUGAL_READING, into=said.write)
    fields, index = map(decode, said), -1
    for field in fields:
        if field.startswith(":"):
            yield index, field, next(fields)
        else:
            index += 1


def changes_in(fx: GitFx, root: Path, steps: Sequence[Step], *paths: str) -> list[dict[str, Change]]:
    """For each step, the changes of `each_change` by path."""
    found: list[dict[str, Change]] = [{} for _ in steps]
    for index, change in each_change(fx, root, steps, *paths):
        found[index][change.path] = change
    return found


def merge_bases(fx: GitFx, root: Path, a: str, b: str) -> list[str]:
    """The best common ancestors, in the same order on every clone; none if the histories are unrelated."""
    return sorted(run_git(fx, root, "merge-base", "--all", a, b, accept=(0, 1)).line.split())


def merge_lines(fx: GitFx, root: Path, base: bytes, a: bytes, b: bytes) -> bytes | None:
    """Both sides' edits to a text, or ``None`` if they overlap or it is binary."""
    import tempfile  # only a merge needs it, and it is slow to import

    with tempfile.TemporaryDirectory(prefix="memhtml-") as folder:
        files = {Path(folder, name): content for name, content in (("a", a), ("base", base), ("b", b))}
        for file, content in files.items():
            file.write_bytes(content)
        merged = run_git(fx, root, "merge-file", "--stdout", *map(str, files), accept=None)
    return None if merged.code else merged.stdout


def list_folder(fx: GitFx, root: Path, name: str, *, files_only: bool = True) -> dict[str, str]:
    """The object ids in the tree ``name`` (``<commit>:<folder>``), by file name. Empty if it is no tree."""
    [tree] = read_objects(fx, root, [name])
    if not tree or tree.kind != b"tree":
        return {}
    entries = re.findall(rb"(\d+) ([^\0]+)\0(.{%d})" % (len(tree.sha) // 2), tree.content, re.DOTALL)
    return {
        decode(name): sha.hex() for mode, name, sha in entries if mode.startswith(b"100") or not files_only
    }


def line_writers(fx: GitFx, root: Path, sha: str, path: str, *, stop_at: Iterable[str]) -> dict[int, str]:
    """The commit that ``git blame`` gives for each line, counted from 0. It looks no further than ``stop_at``."""
    options = ("--incremental", "--no-textconv", "--no-ignore-revs-file")
    said = run_git(fx, root, "blame", *options, sha, *(f"^{stop}" for stop in stop_at), "--", path).line
    return {
        int(first) - 1 + offset: commit
        for commit, first, count in re.findall(r"^([0-9a-f]{40,64}) \d+ (\d+) (\d+)$", said, re.MULTILINE)
        for offset in range(int(count))
    }


def blobs_at(fx: GitFx, root: Path, sha: str, paths: Collection[str]) -> dict[str, str]:
    """For each path, an object name that `read_objects` resolves to the commit's file there, if it has one."""
    # To resolve a path git scans its folder, so many paths would cost the square of a large folder.
    if len(paths) <= 200:
        return {path: f"{sha}:{path}" for path in paths}
    return {
        change.path: change.new.sha
        for change in changes_between(fx, root, None, sha)
        if change.new and change.path in paths
    }


def last_blobs(fx: GitFx, root: Path, sha: str, paths: Collection[str]) -> dict[str, str]:
    """The blob id that each path had when it was last deleted in the history of ``sha``."""
    wanted = {path for path in paths if path.isprintable()}
    if not wanted:
        return {}
    # With many paths, matching the pathspec costs more than diffing the commits that it would skip.
    asked = encode("".join(f"{line}\n" for line in (sha, "--", *(wanted if len(wanted) <= 200 else ()))))
    commits = run_git(
        fx, root, "rev-list", "--full-history", "--no-merges", "--date-order", "--stdin", stdin=asked
    ).stdout
    fields = run_git(fx, root, "diff-tree", *_REMOVED_FILES, "--no-commit-id", stdin=commits).fields
    removals = list(zip(fields[::2], fields[1::2], strict=True))
    return {path: header.split()[2] for header, path in reversed(removals) if path in wanted}


def stamped_commits(fx: GitFx, root: Path, sha: str, folder: str, name: str, limit: int) -> dict[str, str]:
    """The newest commits that change ``folder`` and have a ``Memhtml-<name>`` trailer, with its value."""
    shape = f"--format=%H %(trailers:key=Memhtml-{name},valueonly,separator=%x2C)"
    search = ("--fixed-strings", f"--grep=Memhtml-{name}: ", f"--max-count={limit}")
    said = run_git(fx, root, "rev-list", "--no-commit-header", shape, *search, sha, "--", folder).line
    return dict(re.findall(r"^(\w+) (\w+)$", said, re.MULTILINE))
