"""Hold git's ``index.lock`` ourselves, and replace the index in one step.

While the lock is held, ``git add``, ``commit``, ``stash``, ``reset`` and ``switch`` refuse to start. Our own children
work on a second name for the index, which then takes its place.
docs/contributing/architecture.md has the order of a landing.

A bare store has no index. What keeps other programs from committing there is the lock that a push needs.
"""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, TypeAlias

from memhtml._core.git.attributes import is_checked_out_unchanged
from memhtml._core.git.edits import CheckedFiles, create_file, saved_meanwhile
from memhtml._core.git.formats.entries import MOST_PATHS, Entries, entries_for, read_entries
from memhtml._core.git.layout import Layout, layout_of
from memhtml._core.git.lease import LockWait, leases_in, run_writer
from memhtml._core.git.objects import Blob, Change, read_objects, recent_builds, resolve_commit
from memhtml._core.git.process import GitFx, run_git
from memhtml._core.git.settings import text_of
from memhtml._core.os.files import in_fleeting_folder
from memhtml._core.os.forks import in_forked_child
from memhtml.effect.events import note

_MARK = b"memhtml holds this lock. If it was killed, `memhtml doctor --fix` or any write clears it.\n"

Stamp: TypeAlias = tuple[int, ...]


def stamp_of(file: Path) -> Stamp:
    """A value that changes whenever the file is rewritten. It is empty if there is no file."""
    try:
        found = file.stat()
    except FileNotFoundError:
        return ()
    return found.st_ino, found.st_mtime_ns, found.st_size


def index_stamp(fx: GitFx, root: Path) -> Stamp:
    return stamp_of(layout_of(fx, root).git_dir / "index")


def was_left_by_a_commit(fx: GitFx, root: Path) -> bool:
    """Whether the index's cache of trees has a valid root, as after ``git commit``. Any change of an entry voids it."""
    return bool(re.search(rb"TREE.{4}\0\d", (layout_of(fx, root).git_dir / "index").read_bytes(), re.DOTALL))


class _Move(NamedTuple):
    commit: str
    changes: Sequence[Change]
    stamp: Stamp
    files: Sequence[str]


class IndexLock:
    """The ``index.lock`` of one work tree. ``waited`` says that another program had it first."""

    def __init__(self, root: Path, layout: Layout) -> None:
        self.root, self.index, self._bare = root, layout.git_dir / "index", layout.bare
        self._file = layout.git_dir / _lock_name(layout)
        self.waited = False
        self.move: _Move | None = None
        self.checked = CheckedFiles(root)
        self._held: tuple[int, Stamp] | None = None

    def take(self, fx: GitFx) -> bool:
        """Take the lock, waiting for another program's. False if this object already holds it."""
        if self._held:
            return False
        wait, leased = LockWait(fx, "update-index", bare=self._bare), self._is_leased(fx)

        def create() -> int:
            # git makes no lock file executable, so the mode marks ours even if its text never reaches the disk.
            return os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o766 if leased else 0o666)

        while not self.is_abandoned(fx):
            try:
                fd = in_fleeting_folder(self._file.parent, create, parents=True) if self._bare else create()
            except FileExistsError:
                self.waited = True
                wait.pause(self._file)
            else:
                with suppress(OSError):
                    os.write(fd, _MARK if leased else b"")
                os.close(fd)
                break
        else:
            note("repair", f"took over {self._file}, which a killed writer left", what="git-lock")
        self._held = os.getpid(), stamp_of(self._file)
        return True

    def _is_leased(self, fx: GitFx) -> bool:
        """Whether the caller holds the checkout lock. Only its holders mark the file, so a marked one is dead."""
        return any(lease.root.samefile(self.root) for lease in leases_in(fx, self.root))

    def is_abandoned(self, fx: GitFx) -> bool:
        """Whether the lock file is that of a dead writer of ours."""
        with suppress(FileNotFoundError, PermissionError), self._file.open("rb") as file:
            text = file.read(len(_MARK))
            # On a filesystem without modes, every file is executable.
            modes = os.fstat(file.fileno()).st_mode & ~self.index.with_name("HEAD").stat().st_mode
            if text == _MARK or (modes & stat.S_IXUSR and not text.strip(b"\0")):
                return self._is_leased(fx)
        return False

    def release(self) -> None:
        """Never raises. If a person has deleted our file and git has made its own, that one stays."""
        held, self._held = self._held, None
        with suppress(OSError):
            if held == (os.getpid(), stamp_of(self._file)):
                self._file.unlink()

    @contextmanager
    def shared(self, *, then_release: bool) -> Iterator[None]:
        """Make this the lock that `index_lock_of` gives inside the block. Only the block that took it releases it."""
        token = _shared.set((*_shared.get(), self))
        try:
            yield
        finally:
            if then_release:
                self.release()
            _shared.reset(token)

    def note_move(self, commit: str, changes: Sequence[Change]) -> None:
        """Remember what the checkout was just given, for `checkout_still_holds`."""
        files = [f"{self.root}/{change.path}" for change in changes if change.new]
        self.move = _Move(commit, changes, stamp_of(self.index), list(filter(os.path.lexists, files)))


def _lock_name(layout: Layout) -> str:
    if not layout.bare:
        return "index.lock"
    if (layout.git_dir / "reftable").is_dir():
        return "reftable/tables.list.lock"
    # The branch's own, since a push under a recent git moves the branch even if it cannot have HEAD.lock.
    named = re.fullmatch(rb"ref: (refs(?:/[^./\s][^/\s]*)+)\s*", text_of(f"{layout.git_dir}/HEAD"))
    return f"{os.fsdecode(named[1]) if named else 'HEAD'}.lock"


_shared: ContextVar[tuple[IndexLock, ...]] = ContextVar("memhtml.index_locks", default=())
in_forked_child(lambda: _shared.set(()))


def index_lock_of(fx: GitFx, root: Path) -> IndexLock:
    """The lock that the calling code shares for this work tree, or else a new one."""
    layout = layout_of(fx, root)
    shared = (lock for lock in _shared.get() if lock.index.parent == layout.git_dir)
    return next(shared, None) or IndexLock(root, layout)


@contextmanager
def index_locked(fx: GitFx, root: Path) -> Iterator[IndexLock]:
    """Hold ``index.lock`` for the block. Re-entrant."""
    lock = index_lock_of(fx, root)
    with lock.shared(then_release=lock.take(fx)):
        yield lock


@contextmanager
def checkout_still_holds(fx: GitFx, commit: str) -> Iterator[bool]:
    """Lock the checkout that was just moved to ``commit``, if any, and say whether that move still stands."""
    for lock in _shared.get():
        if (move := lock.move) and move.commit == commit:
            with index_locked(fx, lock.root):
                wanted = [change.new.sha if change.new else None for change in move.changes]
                staged = (
                    stamp_of(lock.index) == move.stamp or staged_ids(fx, lock.root, move.changes) == wanted
                )
                yield staged and all(map(os.path.lexists, move.files))  # `git clean` takes no lock
            return
    yield True


def staged_ids(
    fx: GitFx, root: Path, changes: Sequence[Change], meanwhile: Callable[[], object] | None = None
) -> list[str | None]:
    """What the index holds at the path of each change."""
    if 0 < len(changes) <= MOST_PATHS and (entries := current_entries(fx, root)):
        if meanwhile:
            meanwhile()
        return [entries.staged_id(change.path) for change in changes]
    names = [f":0:{change.path}" for change in changes]
    staged = read_objects(fx, root, names, content=False, meanwhile=meanwhile)
    return [found.sha if found else None for found in staged]


class NextIndex(NamedTuple):
    """The index that `next_index` will install."""

    fx: GitFx
    root: Path
    file: Path

    def run(self, *arguments: str, stdin: bytes = b"", check: bool = True) -> None:
        """Run git on this index."""
        env = {"GIT_INDEX_FILE": str(self.file)}
        output = run_writer(self.fx, self.root, *arguments, locks=(), stdin=stdin, env=env)
        if output.code and check:
            in_the_way = re.search(r"(?m)^(.+) already exists, no checkout$", output.stderr)
            self.fx.fail(saved_meanwhile(in_the_way[1]) if in_the_way else output.failure())


@contextmanager
def next_index(fx: GitFx, root: Path, *, empty: bool = False) -> Iterator[NextIndex]:
    """Edit a copy of the index, or an ``empty`` one, under ``index.lock``. It is installed if the block ends well."""
    with index_locked(fx, root) as lock:
        file = lock.index.with_name("memhtml-index")
        for left in (file, file.with_suffix(".lock")):
            left.unlink(missing_ok=True)
        before = stamp_of(lock.index)
        try:
            if before and not empty:
                # git never writes an index in place, and needs its time to tell which stat data it can trust.
                try:
                    os.link(lock.index, file)
                except OSError:
                    import shutil  # late, like tempfile below, to keep a command's start-up short

                    shutil.copy2(lock.index, file)
            yield NextIndex(fx, root, file)
            with suppress(FileNotFoundError):  # there was no index, and git has written none
                file.replace(lock.index)
        finally:
            file.unlink(missing_ok=True)
        if empty or _sound.get(lock.index) == before:
            _sound[lock.index] = stamp_of(lock.index)


# The index that this process last read or wrote. Only one is kept, as it is as large as its file.
_parsed: dict[tuple[Path, Stamp], Entries | None] = {}


def _keep_parsed(index: Path, stamp: Stamp, entries: Entries | None) -> None:
    _parsed.clear()
    _parsed[index, stamp] = entries


def current_entries(fx: GitFx, root: Path) -> Entries | None:
    """The entries of the index, or ``None`` if git must be asked for them."""
    layout = layout_of(fx, root)
    index = layout.git_dir / "index"
    stamp = stamp_of(index)
    with suppress(KeyError):
        return _parsed[index, stamp]
    if not stamp or index_is_damaged(fx, root):
        return None
    entries = read_entries(layout, index)
    if stamp_of(index) != stamp:
        return None
    _keep_parsed(index, stamp, entries)
    return entries


def splice_entries(
    fx: GitFx, root: Path, files: Mapping[str, Blob | None], checked: CheckedFiles | None = None
) -> bool:
    """Write files, or have git write them from an index of those alone, and copy their entries into the real one.

    ``None`` removes an entry, and leaves its file. False, with the index unchanged, if git must edit it.
    """
    with index_locked(fx, root) as lock:
        before = current_entries(fx, root)
        if not before or not before.can_take(files) or before.may_hide_an_edit(root):
            return False
        with next_index(fx, root, empty=True) as index:
            if not (written := _check_out(index, before.layout, files, checked)):
                return False
            after = before.replaced(files, written).write(index.file)
            with suppress(PermissionError):  # this honours core.sharedRepository
                index.file.chmod(stat.S_IMODE(lock.index.stat().st_mode))
        _keep_parsed(lock.index, stamp_of(lock.index), after)
    return True


def _check_out(
    index: NextIndex, layout: Layout, files: Mapping[str, Blob | None], checked: CheckedFiles | None
) -> Entries | None:
    """Write the working files, and give their entries. git is started unless they are the plain ones just stored."""
    fx, root = index.fx, index.root
    wanted = {path: blob.sha for path, blob in files.items() if blob}
    has_room = bool(checked and checked.make_room(fx, list(wanted)))
    stored = recent_builds(layout.common_dir).blobs
    if has_room and stored.keys() >= {*wanted.values()} and is_checked_out_unchanged(root, layout, wanted):
        stats = {path: create_file(fx, root, path, stored[sha]) for path, sha in wanted.items()}
        return entries_for(layout, files, stats)
    entries_for(layout, files).write(index.file)
    if wanted:
        index.run("checkout-index", *(() if has_room else ("--force",)), "--index", "--all")
    written = read_entries(layout, index.file)
    index.file.unlink()
    return written


# Each index as this process last checked or wrote it. A power cut ends the process, so that needs no second check.
_sound: dict[Path, Stamp] = {}


def index_is_damaged(fx: GitFx, root: Path) -> bool:
    """Whether the index is gone, cut short or partly zeroed. git does not sync it, nor test its checksum."""
    layout = layout_of(fx, root)
    index = layout.git_dir / "index"
    if not (stamp := stamp_of(index)):
        return resolve_commit(fx, root, "HEAD") is not None
    if _sound.get(index) == stamp:
        return False
    data = index.read_bytes()
    # With core.splitIndex, most entries are in a second file, which the index names by its id.
    shared = (file for file in layout.git_dir.glob("sharedindex.*") if _is_named_in(data, file.suffix[1:]))
    if sound := _is_sound(layout, data) and all(_is_sound(layout, file.read_bytes()) for file in shared):
        _sound[index] = stamp
    return not sound


def _is_named_in(data: bytes, id: str) -> bool:
    return bool(re.fullmatch("(?:[0-9a-f]{2})+", id)) and bytes.fromhex(id) in data


def _is_sound(layout: Layout, data: bytes) -> bool:
    body, checksum = memoryview(data)[: -layout.id_size], data[-layout.id_size :]
    if not any(checksum):  # index.skipHash
        return data.startswith(b"DIRC") and bytes(512) not in data
    return hashlib.new(layout.object_format, body, usedforsecurity=False).digest() == checksum


@contextmanager
def readable_index(fx: GitFx, root: Path) -> Iterator[dict[str, str]]:
    """The environment for a child that reads the index. A damaged one is stood in for by HEAD's tree."""
    if not index_is_damaged(fx, root):
        yield {}
        return
    import tempfile

    with tempfile.TemporaryDirectory(prefix="memhtml-index-") as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        run_git(fx, root, "read-tree", resolve_commit(fx, root, "HEAD") or "--empty", env=env)
        yield env
