"""Create a repository, and inspect, move and repair its index and working tree."""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from memhtml._core.git.layout import layout_of
from memhtml._core.git.lease import remove_abandoned_locks, remove_if_idle, run_writer, write_index
from memhtml._core.git.objects import (
    Blob,
    Change,
    GitObject,
    diff_trees,
    read_contents,
    read_objects,
    resolve_commit,
)
from memhtml._core.git.process import GitFx, nul_terminated, run_git
from memhtml._core.os.files import sync_directory
from memhtml.failures import GitFailure


def ensure_repository(fx: GitFx, root: Path, branch: str) -> bool:
    """Run ``git init``, or finish one that was killed, and say whether there was no repository.

    The caller holds the checkout lock.
    """
    # git recognises a repository by these three names, which `git init` creates in this order.
    created = not (root / ".git").is_file() and not all(
        (root / ".git" / name).exists() for name in ("refs", "HEAD", "objects")
    )
    if created:
        # There is no repository yet, so only a killed `git init` can have left these lock files.
        for name in ("HEAD.lock", "config.lock"):
            remove_if_idle(root / ".git" / name)
        run_git(fx, root, "init", "--quiet", f"--initial-branch={branch}")
    layout = layout_of(fx, root)
    if run_git(fx, root, "config", "--local", "merge.ours.driver", accept=(0, 1)).line != "true":
        remove_abandoned_locks(fx, root)
        locks = [layout.common_dir / "config.lock"]
        output = run_writer(fx, root, "config", "--local", "merge.ours.driver", "true", locks=locks)
        if output.code:
            fx.fail(output.failure())
    if created:
        for path in (layout.git_dir / "HEAD", layout.git_dir / "config", layout.git_dir, root, root.parent):
            sync_directory(path)  # which syncs a plain file just as well
    return created


_NOT_A_FILE = "not a file"
_SUBMODULE = "160000"


def status_paths(fx: GitFx, root: Path, paths: Sequence[str] | None) -> list[str]:
    """What ``git status`` reports among ``paths``, or in the whole checkout for ``None``."""
    if paths is not None and "" in paths:
        fx.fail(GitFailure(command="status", reason="an empty path would match everything"))
    options = ("status", "--porcelain=v1", "-z", "--no-renames", "--untracked-files=all", "--")
    # In groups, to stay under the limit on a command line's length.
    groups = [()] if paths is None else [paths[at : at + 200] for at in range(0, len(paths), 200)]
    return sorted({field[3:] for group in groups for field in run_git(fx, root, *options, *group).fields})


def read_tree_into_worktree(fx: GitFx, root: Path, old: str, new: str) -> None:
    # read-tree refuses a file whose stat data is stale, which is every file of a store that was copied.
    locks = [layout_of(fx, root).git_dir / "index.lock"]
    run_writer(fx, root, "update-index", "-q", "--unmerged", "--refresh", locks=locks)
    write_index(fx, root, "read-tree", "-m", "-u", "--end-of-options", old, new)


def _is_sparse(fx: GitFx, root: Path) -> bool:
    return (layout_of(fx, root).git_dir / "info" / "sparse-checkout").exists()


def _sha(blob: Blob | GitObject | None) -> str | None:
    return blob.sha if blob else None


def _staged_ids(
    fx: GitFx, root: Path, changes: Sequence[Change], meanwhile: Callable[[], object] | None = None
) -> list[str | None]:
    names = [f":0:{change.path}" for change in changes]
    return [_sha(it) for it in read_objects(fx, root, names, content=False, meanwhile=meanwhile)]


def _working_id(fx: GitFx, root: Path, path: str, known: Collection[str | None]) -> str | None:
    """The blob id of a working file. git's filters are run only if its raw bytes match no ``known`` id."""
    file = f"{root}/{path}"
    try:
        mode = os.lstat(file).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    layout = layout_of(fx, root)
    if stat.S_ISLNK(mode):
        return layout.object_id(b"blob", os.fsencode(os.readlink(file)))
    if not stat.S_ISREG(mode):
        return _NOT_A_FILE
    raw = layout.object_id(b"blob", Path(file).read_bytes())
    return raw if raw in known or not any(known) else run_git(fx, root, "hash-object", "--", path).line


def _blocked_directories(root: Path, changes: Sequence[Change]) -> set[str]:
    """The parent directories of the changes whose place is taken by a file or a symlink."""
    directories = {""}
    for path, _, _ in changes:
        while (path := path.rpartition("/")[0]) not in directories:
            directories.add(path)
    blocked = set()
    for directory in directories - {change.path for change in changes}:
        with suppress(FileNotFoundError, NotADirectoryError):
            if directory and not stat.S_ISDIR(os.lstat(f"{root}/{directory}").st_mode):
                blocked.add(f"{directory}/")
    return blocked


def obstructions(fx: GitFx, root: Path, changes: Sequence[Change]) -> list[str]:
    """The changed paths at which the index or working tree holds uncommitted work, ignored files included."""
    blocked = tuple(_blocked_directories(root, changes))
    removed = [change.path for change in changes if not change.new]
    dirty, unsure = [], []
    in_tree: list[str | None] = []
    reading = (_working_id(fx, root, path, [_sha(old)]) for path, old, _ in changes)
    in_index = _staged_ids(fx, root, changes, meanwhile=lambda: in_tree.extend(reading))
    for (path, old, _), staged, working in zip(changes, in_index, in_tree, strict=True):
        if old and old.mode == _SUBMODULE:
            continue
        if staged != _sha(old) or path.startswith(blocked):
            dirty.append(path)
        elif old and (working is None or os.lstat(f"{root}/{path}").st_mode & stat.S_IXUSR):
            unsure.append(path)  # a sparse checkout or core.fileMode may explain it
            if working not in (None, old.sha):
                dirty.append(path)
        elif working != _sha(old) and not (working == _NOT_A_FILE and _holds_only(root, path, removed)):
            dirty.append(path)
    return sorted({*dirty, *status_paths(fx, root, unsure)})


def _holds_only(root: Path, directory: str, paths: Collection[str]) -> bool:
    held = [str(file.relative_to(root)) for file in (root / directory).rglob("*") if not file.is_dir()]
    return bool(held) and all(path in paths for path in held)


def move_checkout(fx: GitFx, root: Path, old: str | None, new: str, changes: Sequence[Change]) -> None:
    """Bring the checkout from one commit to the next. The paths must be free of `obstructions`."""
    if old and _is_sparse(fx, root):
        read_tree_into_worktree(fx, root, old, new)
    else:
        entries = {change.path: change.new for change in changes}
        _set_entries(fx, root, entries, entries)


def _set_entries(
    fx: GitFx, root: Path, index: Mapping[str, Blob | None], files: Mapping[str, Blob | None]
) -> None:
    """Set index entries, then have git write files from the index, so that its filters apply."""
    gone = Blob("0", layout_of(fx, root).null_id)
    if index:
        ordered = sorted(index.items(), key=lambda entry: entry[1] is not None)
        lines = ("{} {}\t{}".format(*blob or gone, path) for path, blob in ordered)
        write_index(fx, root, "update-index", "--add", "-z", "--index-info", stdin=nul_terminated(lines))
    _remove_files(root, (path for path, blob in files.items() if not blob))
    if written := [path for path, blob in files.items() if blob]:
        options = ("--force", "--index", "--ignore-skip-worktree-bits", "-z", "--stdin")
        write_index(fx, root, "checkout-index", *options, stdin=nul_terminated(written))


def _remove_files(root: Path, paths: Iterable[str]) -> None:
    for path in paths:
        if not (root / path).is_dir() or (root / path).is_symlink():
            with suppress(FileNotFoundError, NotADirectoryError):
                (root / path).unlink()
        with suppress(OSError):
            while path := path.rpartition("/")[0]:
                (root / path).rmdir()


def restore_checkout(
    fx: GitFx, root: Path, old: str | None, new: str, *, torn: bool, keep: Collection[str]
) -> None:
    """Make the paths of an interrupted move from ``old`` to ``new`` match HEAD again.

    Only content that the move could have written is replaced; anything else is a user's edit, and stays. ``torn``
    says that git was writing files, so a missing or truncated one is also repaired. ``keep`` names untracked files
    that were there before the move, and must be there afterwards.
    """
    changes = diff_trees(fx, root, old, new)
    tip = resolve_commit(fx, root, "HEAD")
    since = {change.path: change.new for change in diff_trees(fx, root, old, tip)} if tip else None
    blocked = tuple(_blocked_directories(root, changes))
    index: dict[str, Blob | None] = {}
    files: dict[str, Blob | None] = {}
    for (path, before, after), staged in zip(changes, _staged_ids(fx, root, changes), strict=True):
        wanted = None if since is None else since.get(path, before)
        ours = {_sha(before), _sha(after), _sha(wanted)}
        if staged not in ours or (staged == _sha(wanted) and not torn):
            continue
        if staged != _sha(wanted):
            index[path] = wanted
        working = _working_id(fx, root, path, ours)
        if working == _NOT_A_FILE or path.startswith(blocked):
            continue
        if path in keep and not wanted:
            damaged = torn and after and working != after.sha
            if after and damaged and (not working or _is_truncated(fx, root, path, [after])):
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).write_bytes(read_contents(fx, root, [after.sha])[0])
            continue
        if working == staged == _sha(wanted):
            continue
        if working in ours or (torn and (working is None or _is_truncated(fx, root, path, (after, wanted)))):
            files[path] = wanted
    _set_entries(fx, root, index, files)


def _is_truncated(fx: GitFx, root: Path, path: str, blobs: Iterable[Blob | None]) -> bool:
    if (root / path).is_symlink():
        return False
    start = (root / path).read_bytes().replace(b"\r", b"")
    contents = read_contents(fx, root, [blob.sha for blob in blobs if blob])
    return any(content.replace(b"\r", b"").startswith(start) for content in contents)
