"""Where the lines of a file, and the files of a folder, came from."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from memhtml.git._objects import diff_trees, read_objects
from memhtml.git._run import GitFx, decode, encode, run_git


def list_folder(fx: GitFx, root: Path, name: str, *, files_only: bool = True) -> dict[str, str]:
    """The id of every plain file, or every entry, in ``<commit>:<folder>``, by name. Nothing if it is no folder."""
    [tree] = read_objects(fx, root, [name])
    if not tree or tree.kind != b"tree":
        return {}
    entries = re.findall(rb"(\d+) ([^\0]+)\0(.{%d})" % (len(tree.sha) // 2), tree.content, re.DOTALL)
    return {
        decode(name): sha.hex() for mode, name, sha in entries if mode.startswith(b"100") or not files_only
    }


def line_writers(fx: GitFx, root: Path, sha: str, path: str, *, stop_at: Iterable[str]) -> dict[int, str]:
    """The commit that wrote each line of a file, by index. One of ``stop_at`` answers for all before it."""
    options = ("--incremental", "--no-textconv", "--no-ignore-revs-file")
    said = run_git(fx, root, "blame", *options, sha, *(f"^{stop}" for stop in stop_at), "--", path).line
    return {
        int(first) - 1 + offset: commit
        for commit, first, count in re.findall(r"^([0-9a-f]{40,64}) \d+ (\d+) (\d+)$", said, re.MULTILINE)
        for offset in range(int(count))
    }


def blobs_at(fx: GitFx, root: Path, sha: str, paths: Collection[str]) -> dict[str, str]:
    """For each of the paths, a name that `read_objects` resolves to what the commit holds there, if anything."""
    # To resolve a path git scans its folder, so many paths would cost the square of a large folder.
    if len(paths) <= 200:
        return {path: f"{sha}:{path}" for path in paths}
    return {it.path: it.new.sha for it in diff_trees(fx, root, None, sha) if it.new and it.path in paths}


def last_blobs(fx: GitFx, root: Path, sha: str, paths: Collection[str]) -> dict[str, str]:
    """What each of the paths held when it was last removed, up to ``sha``."""
    wanted = {path for path in paths if path.isprintable()}
    if not wanted:
        return {}
    # Past some number, matching the paths costs more than the commits that it would leave out.
    asked = encode("".join(f"{line}\n" for line in (sha, "--", *(wanted if len(wanted) <= 200 else ()))))
    commits = run_git(fx, root, "rev-list", "--full-history", "--no-merges", "--stdin", stdin=asked).stdout
    options = (
        "--stdin",
        "--no-commit-id",
        "-r",
        "-z",
        "--raw",
        "--no-renames",
        "--no-abbrev",
        "--diff-filter=D",
    )
    fields = run_git(fx, root, "diff-tree", *options, stdin=commits).fields
    removals = list(zip(fields[::2], fields[1::2], strict=True))
    return {path: header.split()[2] for header, path in reversed(removals) if path in wanted}


def stamped_commits(fx: GitFx, root: Path, sha: str, folder: str, name: str, limit: int) -> dict[str, str]:
    """The newest commits that change ``folder`` and have a ``Memhtml-<name>`` trailer, with its value."""
    shape = f"--format=%H %(trailers:key=Memhtml-{name},valueonly,separator=%x2C)"
    search = ("--fixed-strings", f"--grep=Memhtml-{name}: ", f"--max-count={limit}")
    said = run_git(fx, root, "rev-list", "--no-commit-header", shape, *search, sha, "--", folder).line
    return dict(re.findall(r"^(\w+) (\w+)$", said, re.MULTILINE))
