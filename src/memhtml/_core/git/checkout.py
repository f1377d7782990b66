"""Create a repository, and inspect, move and repair its index and working tree."""

import os
import stat
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from memhtml._core.git.edits import CheckedFiles
from memhtml._core.git.index import (
    index_lock_of,
    index_locked,
    next_index,
    readable_index,
    splice_entries,
    staged_ids,
)
from memhtml._core.git.layout import layout_of
from memhtml._core.git.lease import remove_if_idle, run_writer
from memhtml._core.git.objects import (
    Blob,
    Change,
    diff_trees,
    read_contents,
    resolve_commit,
)
from memhtml._core.git.process import GitFx, is_bare, nul_terminated, run_git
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
    return created


def configure_repository(fx: GitFx, root: Path, *, created: bool) -> None:
    """Define the merge driver that the store's attributes name, and sync a repository that was just ``created``."""
    layout = layout_of(fx, root)
    if run_git(fx, root, "config", "--local", "merge.ours.driver", accept=(0, 1)).line != "true":
        locks = [layout.common_dir / "config.lock"]
        output = run_writer(fx, root, "config", "--local", "merge.ours.driver", "true", locks=locks)
        if output.code:
            fx.fail(output.failure())
    if created:
        for path in (layout.git_dir / "HEAD", layout.git_dir / "config", layout.git_dir, root, root.parent):
            sync_directory(path)  # which syncs a plain file just as well


_NOT_A_FILE = "not a file"
_SUBMODULE = "160000"


def status_paths(fx: GitFx, root: Path, paths: Sequence[str] | None) -> list[str]:
    """What ``git status`` reports among ``paths``, or in the whole checkout for ``None``."""
    if paths is not None and "" in paths:
        fx.fail(GitFailure(command="status", reason="an empty path would match everything"))
    options = ("status", "--porcelain=v1", "-z", "--no-renames", "--untracked-files=all", "--")
    # In groups, to stay under the limit on a command line's length.
    groups = [()] if paths is None else [paths[at : at + 200] for at in range(0, len(paths), 200)]
    if not groups or is_bare(root):
        return []
    with readable_index(fx, root) as env:
        fields = [field for group in groups for field in run_git(fx, root, *options, *group, env=env).fields]
    return sorted({field[3:] for field in fields})


def read_tree_into_worktree(fx: GitFx, root: Path, old: str, new: str) -> None:
    # read-tree refuses a file whose stat data is stale, which is every file of a store that was copied.
    with next_index(fx, root) as index:
        index.run("update-index", "-q", "--unmerged", "--refresh", check=False)
        index.run("read-tree", "-m", "-u", "--end-of-options", old, new)


def is_sparse(fx: GitFx, root: Path) -> bool:
    return (layout_of(fx, root).git_dir / "info" / "sparse-checkout").exists()


def blob_id(blob: Blob | None) -> str | None:
    return blob.sha if blob else None


def working_id(fx: GitFx, root: Path, path: str, known: Collection[str | None]) -> str | None:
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
    """The changed paths at which the index or working tree holds uncommitted work, ignored files included.

    Under the same hold of ``index.lock``, `move_checkout` then spares a file that has been saved since.
    """
    index_lock_of(fx, root).checked = CheckedFiles.of(root, (change.path for change in changes))
    blocked = tuple(_blocked_directories(root, changes))
    removed = [change.path for change in changes if not change.new]
    dirty, unsure = [], []
    in_tree: list[str | None] = []
    reading = (working_id(fx, root, path, [blob_id(old)]) for path, old, _ in changes)
    in_index = staged_ids(fx, root, changes, meanwhile=lambda: in_tree.extend(reading))
    for (path, old, _), staged, working in zip(changes, in_index, in_tree, strict=True):
        if old and old.mode == _SUBMODULE:
            continue
        if staged != blob_id(old) or path.startswith(blocked):
            dirty.append(path)
        elif old and (working is None or os.lstat(f"{root}/{path}").st_mode & stat.S_IXUSR):
            unsure.append(path)  # a sparse checkout or core.fileMode may explain it
            if working not in (None, old.sha):
                dirty.append(path)
        elif working != blob_id(old) and not (working == _NOT_A_FILE and _holds_only(root, path, removed)):
            dirty.append(path)
    return sorted({*dirty, *status_paths(fx, root, unsure)})


def _holds_only(root: Path, directory: str, paths: Collection[str]) -> bool:
    held = [str(file.relative_to(root)) for file in (root / directory).rglob("*") if not file.is_dir()]
    return bool(held) and all(path in paths for path in held)


def move_checkout(fx: GitFx, root: Path, old: str | None, new: str, changes: Sequence[Change]) -> None:
    """Bring the checkout from one commit to the next. The paths must be free of `obstructions`."""
    with index_locked(fx, root) as lock:
        checked, lock.checked = lock.checked, CheckedFiles(root)
        if old and is_sparse(fx, root):
            read_tree_into_worktree(fx, root, old, new)
        else:
            entries = {change.path: change.new for change in changes}
            checked.refuse_if_saved(fx, entries)
            set_entries(fx, root, entries, entries, checked)
        lock.note_move(new, changes)


def set_entries(
    fx: GitFx,
    root: Path,
    entries: Mapping[str, Blob | None],
    files: Mapping[str, Blob | None],
    checked: CheckedFiles | None = None,
) -> None:
    """Set index entries, and have git write files from them, so that its filters apply.

    New files come first, then the index all at once, and old files go last. So wherever this is cut short, a record
    that is moving is both in the index and on disk at one of its two paths.
    """
    if not (entries or files):
        return
    gone = Blob("0", layout_of(fx, root).null_id)
    written = [path for path, blob in files.items() if blob]
    removed = {path for path, blob in files.items() if not blob}
    in_the_way = _in_the_way(removed, written)
    with index_locked(fx, root):
        if files == entries and not in_the_way and splice_entries(fx, root, files, checked):
            _remove_files(root, removed, checked)
            return
        with next_index(fx, root) as index:
            if entries:
                ordered = sorted(entries.items(), key=lambda entry: entry[1] is not None)
                lines = ("{} {}\t{}".format(*blob or gone, path) for path, blob in ordered)
                index.run("update-index", "--add", "-z", "--index-info", stdin=nul_terminated(lines))
            _remove_files(root, in_the_way)
            if written:
                options = ("--force", "--index", "--ignore-skip-worktree-bits", "-z", "--stdin")
                index.run("checkout-index", *options, stdin=nul_terminated(written))
        _remove_files(root, removed - in_the_way, checked)


def _in_the_way(removed: Collection[str], written: Iterable[str]) -> set[str]:
    """The removed paths that a written one replaces, or replaces a directory of, on a filesystem that folds names."""

    def folded(path: str) -> PurePosixPath:
        return PurePosixPath(unicodedata.normalize("NFC", path).casefold())

    taken = set(map(folded, written)) if removed else set()
    return {path for path in removed if taken.intersection((folded(path), *folded(path).parents))}


def _remove_files(root: Path, paths: Iterable[str], checked: CheckedFiles | None = None) -> None:
    for path in paths:
        if checked and checked.was_saved_since(path):
            continue
        if not (root / path).is_dir() or (root / path).is_symlink():
            with suppress(FileNotFoundError, NotADirectoryError):
                (root / path).unlink()
        with suppress(OSError):
            while path := path.rpartition("/")[0]:
                (root / path).rmdir()


def restore_checkout(
    fx: GitFx, root: Path, old: str | None, new: str, *, torn: bool, keep: Collection[str], to: str = "HEAD"
) -> None:
    """Make the paths of an interrupted move from ``old`` to ``new`` match HEAD again, or the commit ``to``.

    Only content that the move could have written is replaced; anything else is a user's edit, and stays. ``torn``
    says that git was writing files, so a missing or truncated one is also repaired. ``keep`` names untracked files
    that were there before the move, and must be there afterwards.
    """
    changes = diff_trees(fx, root, old, new)
    tip = resolve_commit(fx, root, to)
    since = {change.path: change.new for change in diff_trees(fx, root, old, tip)} if tip else None
    blocked = tuple(_blocked_directories(root, changes))
    index: dict[str, Blob | None] = {}
    files: dict[str, Blob | None] = {}
    for (path, before, after), staged in zip(changes, staged_ids(fx, root, changes), strict=True):
        wanted = None if since is None else since.get(path, before)
        ours = {blob_id(before), blob_id(after), blob_id(wanted)}
        if staged not in ours or (staged == blob_id(wanted) and not torn):
            continue
        if staged != blob_id(wanted):
            index[path] = wanted
        working = working_id(fx, root, path, ours)
        if working == _NOT_A_FILE or path.startswith(blocked):
            continue
        if path in keep and not wanted:
            damaged = torn and after and working != after.sha
            if after and damaged and (not working or is_truncated(fx, root, path, [after])):
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).write_bytes(read_contents(fx, root, [after.sha])[0])
            continue
        if working == staged == blob_id(wanted):
            continue
        if working in ours or (torn and (working is None or is_truncated(fx, root, path, (after, wanted)))):
            files[path] = wanted
    set_entries(fx, root, index, files)
    sync_files(root, (change.path for change in changes))


def restore_files(fx: GitFx, root: Path, files: Mapping[str, Blob], stage: Collection[str]) -> None:
    """Write working files again whatever they hold, after staging those of them that are named in ``stage``."""
    # git leaves alone a file whose size and time are as the index has them.
    for path in files:
        with suppress(FileNotFoundError):
            os.utime(root / path, (1, 1), follow_symlinks=False)
    set_entries(fx, root, {path: files[path] for path in stage}, files)


def tracked_paths(fx: GitFx, root: Path) -> list[str]:
    return run_git(fx, root, "ls-files", "-z").fields


@contextmanager
def rebuilding_index(fx: GitFx, root: Path) -> Iterator[list[str]]:
    """Build an index from HEAD, and give its paths. It replaces the old one if the block ends well."""
    with next_index(fx, root, empty=True) as index:
        index.run("read-tree", resolve_commit(fx, root, "HEAD") or "--empty")
        index.run("update-index", "-q", "--refresh", check=False)
        if is_sparse(fx, root):
            index.run("sparse-checkout", "reapply", check=False)
        yield run_git(fx, root, "ls-files", "-z", env={"GIT_INDEX_FILE": str(index.file)}).fields


def sync_files(root: Path, paths: Iterable[str]) -> None:
    """Sync the files of a repair. No landing notes them, so one that a power cut emptied would look edited."""
    for file in (root / path for path in paths):
        if os.path.isfile(file) and not os.path.islink(file):
            with suppress(FileNotFoundError, PermissionError):
                sync_directory(file)


def is_truncated(fx: GitFx, root: Path, path: str, blobs: Iterable[Blob | None]) -> bool:
    """Whether a working file holds the start of one of ``blobs``, or all of it."""
    if (root / path).is_symlink():
        return False
    start = (root / path).read_bytes().replace(b"\r", b"").rstrip(b"\0")  # a power cut may leave zeros
    contents = read_contents(fx, root, [blob.sha for blob in blobs if blob])
    return any(content.replace(b"\r", b"").startswith(start) for content in contents)
