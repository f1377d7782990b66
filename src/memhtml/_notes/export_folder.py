"""The folder that an export fills: hidden until it is whole, and taken up again after a stop. All of it blocks."""

import errno
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from memhtml._core.os.files import write_all, write_atomically
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.threads import ctrl_c_held, stop_if_abandoned

_HIDDEN = ".memhtml-export"
_NOTED_EVERY = 1000
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)
_PATIENCE_SECONDS = 10.0  # the thread of a cancelled export may still be finishing its chunk


class FolderTaken(Exception):
    """The folder cannot take this export. The text says why, as the rest of a sentence about the folder."""


def is_occupied(directory: Path) -> bool:
    """Whether the folder holds something that surely is no part of a stopped export. Raises ``OSError``."""
    return directory.exists() and bool(_visible(directory)) and not os.path.lexists(directory / _HIDDEN)


def _visible(directory: Path) -> set[str]:
    # A new Obsidian vault has only its hidden settings, and no file of an export has a hidden name.
    return {name for name in os.listdir(directory) if not name.startswith(".")}


class ExportFolder:
    """Has the first ``count`` files of the export that ``key`` stands for. Methods raise ``OSError``.

    No file is synced. A checksum shows instead whether those of an earlier run are still whole.
    """

    def __init__(self, directory: Path, key: str) -> None:
        self._directory, self._key = directory, key
        self._work = directory / _HIDDEN / "work"
        self._files, self._note = self._work / "files", self._work / "written.json"
        self._moved: list[Path] = []
        self.count = self._checksum = 0

    def add(self, name: str, data: bytes) -> None:
        file = self._files / name
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as opened:
            write_all(opened, data)
        self.count, self._checksum = self.count + 1, zlib.crc32(data, self._checksum)
        if self.count % _NOTED_EVERY == 0:
            self._save_note()

    def _save_note(self) -> None:
        write_atomically(
            self._note, json.dumps({self._key: [self.count, self._checksum]}).encode(), sync=False
        )

    def take_up(self, names: Iterable[str]) -> None:
        """Keep what an earlier run of this export wrote, if that is whole, and delete anything else that one left."""
        # A run that was killed in `finish` has moved some of its folders into sight.
        visible, folders, found = _visible(self._directory), set[str](), 0
        with suppress(OSError, ValueError, KeyError, TypeError):
            count, checksum = json.loads(self._note.read_bytes())[self._key]
            for name in islice(names, count):
                stop_if_abandoned()
                folders.add(folder := name.partition("/")[0])
                found = zlib.crc32(
                    ((self._directory if folder in visible else self._files) / name).read_bytes(), found
                )
            if found == checksum and visible <= folders:
                self.count, self._checksum = count, checksum
        if not self.count:
            if visible:
                raise FolderTaken("is not empty")
            with suppress(FileNotFoundError):
                shutil.rmtree(self._work)
        self._files.mkdir(parents=True, exist_ok=True)

    def finish(self) -> None:
        self._save_note()
        with ctrl_c_held():
            for name in sorted(_visible(self._files)):
                if os.path.lexists(target := self._directory / name):  # a rename would replace a file
                    raise FolderTaken("is not empty")
                self._moved.append((self._files / name).rename(target))
            shutil.rmtree(self._work)

    def discard(self) -> None:
        for entry in (*self._moved, self._work):
            shutil.rmtree(entry, ignore_errors=True)
        for entry in self._moved:
            with suppress(OSError):
                entry.unlink()  # the note of a record that is in no folder


@contextmanager
def filling(directory: Path, key: str, names: Iterable[str]) -> Iterator[ExportFolder]:
    """The block adds the rest of ``names``, in order, and they all appear in ``directory`` when it ends.

    An error leaves nothing. Ctrl-C, a cancellation or a kill leaves the files hidden, for the next call with the same
    ``key``, which must stand for all that decides their names and bytes. Raises `FolderTaken` and ``OSError``.
    """
    with _reserved(directory):
        folder = ExportFolder(directory, key)
        folder.take_up(names)
        try:
            yield folder
            folder.finish()
        except Exception:
            folder.discard()
            raise


@contextmanager
def _reserved(directory: Path) -> Iterator[None]:
    """Keep other exports out. The folders that this makes are removed again if they are left empty by an error."""
    hidden = directory / _HIDDEN
    unwanted = [hidden, *(folder for folder in hidden.parents if not os.path.lexists(folder))]
    try:
        if hidden.is_symlink():
            raise FolderTaken(f"has a link named {_HIDDEN}")
        hidden.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _locked(hidden):
            yield
        unwanted = [hidden]
    finally:
        for folder in unwanted:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def _locked(hidden: Path) -> Iterator[None]:
    """Some network file systems have no locks. There a folder stands in for one, and a kill leaves it behind."""
    lock, stand_in = KernelLock(hidden / "lock"), None
    try:
        lock.acquire_by_polling(_PATIENCE_SECONDS)
    except FileNotFoundError:  # the other export has ended, and removed the lock's folder
        pass
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        lock.path.unlink(missing_ok=True)
        try:
            (stand_in := hidden / "busy").mkdir()
        except FileExistsError:
            raise FolderTaken(f"is being filled by another export; if not, delete {stand_in}") from None
    if lock.fd < 0 and not stand_in:
        raise FolderTaken("is being filled by another export")
    try:
        yield
    finally:
        lock.release(remove=True)
        if stand_in:
            with suppress(OSError):
                stand_in.rmdir()
