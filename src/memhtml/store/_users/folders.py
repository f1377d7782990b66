"""The files of a root of users' stores. All of it blocks, and raises ``OSError``.

::

    .memhtml/users.json                    the key of the digests
    memhtml-users/ab/DIGEST/user.json      the id, and the name of the store's folder
    memhtml-users/ab/DIGEST/lock           shared by calls, and exclusive to make or erase the store
    memhtml-users/ab/DIGEST/NAME/          the bare store
    memhtml-users/ab/DIGEST.forgotten      when the user was last forgotten

A user exists just while ``user.json`` does. Without it, whatever is in the folder is to be erased. ``NAME`` is new each
time, so nothing that still knows the path of an erased store can reach the next. Each note has a copy of the key.
"""

import errno
import hashlib
import hmac
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Final, NamedTuple

from memhtml._core.git.process import USERS, is_repository
from memhtml._core.os.cache import DIRECTORY
from memhtml._core.os.clock import ordered_now
from memhtml._core.os.files import sync_directory, write_atomically
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.links import NewerFile

DIGEST: Final = "[0-9a-f]{32}"

_VERSION = 1
_KEY_FILE = ".memhtml/users.json"
_PLACES = f"{USERS}/??/{'[0-9a-f]' * 32}"
_ERASE_TRIES = 5


class User(NamedTuple):
    """A user who has a store, and that store's folder."""

    id: str
    store: Path


def _read(file: str | Path, *fields: str) -> list[str] | None:
    """These fields of a note, or ``None`` if there is no such file."""
    try:
        with open(file, "rb", buffering=0) as opened:
            note = json.loads(opened.readall().decode("utf-8-sig", "surrogatepass"))
        if note["version"] > _VERSION:
            raise NewerFile(Path(file), "a later release of memhtml wrote this file", "Upgrade memhtml.")
        if all(isinstance(note[name], str) and note[name] for name in fields):
            return [note[name] for name in fields]
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError):
        pass
    raise OSError(errno.EBADMSG, "the file is damaged", str(file))


def _write(file: Path, **fields: str) -> None:
    text = json.dumps({"version": _VERSION, **fields}, ensure_ascii=False)
    write_atomically(file, f"{text}\n".encode(errors="surrogatepass"))


def _make_folders(folder: Path, mode: int = 0o777) -> None:
    """Like ``mkdir -p``, and it survives a power cut."""
    if not folder.is_dir():
        _make_folders(folder.parent)
        folder.mkdir(mode, exist_ok=True)
        sync_directory(folder.parent)


def key_of(root: Path) -> str | None:
    """The root's key, or ``None`` if it has had no user. A lost key is taken from a copy."""
    damage = None
    for file in _notes_of(root):
        try:
            if found := _read(file, "key"):
                return found[0]
        except OSError as error:
            if error.errno != errno.EBADMSG:
                raise
            damage = damage or error
    if damage:  # with a new key, every user would seem to be unknown
        raise damage
    if is_repository(root):
        raise OSError(errno.EINVAL, "this is one store, and not a folder of users' stores", str(root))
    return None


def _notes_of(root: Path) -> Iterator[str | Path]:
    yield f"{root}/{_KEY_FILE}"
    yield from root.glob(f"{_PLACES}/user.json")
    yield from root.glob(f"{_PLACES}.forgotten")


def ensure_key(root: Path) -> str:
    """The root's key. The root is made if need be, and a lost key is put back."""
    key = key_of(root)
    with suppress(OSError):
        if key and _read(root / _KEY_FILE, "key"):
            return key
    _make_folders(root, 0o700)
    _make_folders((root / _KEY_FILE).parent)
    with KernelLock(root / f"{_KEY_FILE}.lock").held():
        key = key_of(root) or os.urandom(32).hex()
        _make_folders(root / USERS)
        _write(root / _KEY_FILE, key=key)
    return key


def digest_of(key: str, user_id: str) -> str:
    return hmac.new(key.encode(), user_id.encode(errors="surrogatepass"), hashlib.sha256).hexdigest()[:32]


class Place(NamedTuple):
    """The folder that one user has, or would have."""

    folder: Path

    @classmethod
    def of(cls, root: Path, digest: str) -> "Place":
        return cls(root / f"{USERS}/{digest[:2]}/{digest}")

    @classmethod
    def all_in(cls, root: Path) -> Iterator["Place"]:
        return map(cls, root.glob(_PLACES))

    def lock(self) -> KernelLock:
        return KernelLock(self.folder / "lock")

    def user(self) -> User | None:
        found = _read(file := f"{self.folder}/user.json", "id", "store")
        if found and not found[1].isalnum():
            raise OSError(errno.EBADMSG, "the file is damaged", file)
        return User(found[0], self.folder / found[1]) if found else None

    def has_user(self) -> bool:
        return (self.folder / "user.json").exists()

    def make(self) -> None:
        """Make the folder, which `sync` makes durable. Until its lock is held, another call may erase it."""
        # `exist_ok` looks at the folder a second time, and raises if it has been erased by then.
        with suppress(FileExistsError):
            self.folder.mkdir(parents=True)

    def sync(self) -> None:
        for above in self.folder.parents[:2]:
            sync_directory(above)

    def new_store(self) -> Path:
        """The path for a store, once what an earlier one left is erased. The caller has the exclusive lock."""
        self._empty()
        return self.folder / os.urandom(6).hex()

    def admit(self, key: str, user: User) -> None:
        """Make the user exist. The caller has the exclusive lock, and has synced the folder and the store."""
        _write(self.folder / "user.json", key=key, id=user.id, store=user.store.name)

    def give_up(self, lock: KernelLock) -> None:
        """Remove the folder of a user who does not exist, and release its exclusive lock."""
        self._empty()
        lock.release(remove=True)
        with suppress(OSError):  # a new write has begun there
            self.folder.rmdir()

    def hide(self) -> bool:
        """Make the user unknown to every new call, and say whether they were known."""
        try:
            (self.folder / "user.json").unlink()
        except FileNotFoundError:
            return False
        with suppress(FileNotFoundError):  # another process has erased the rest
            sync_directory(self.folder)
        return True

    def forgotten_at(self) -> datetime | None:
        found = _read(file := f"{self.folder}.forgotten", "at")
        try:
            return datetime.fromisoformat(found[0]).astimezone(UTC) if found else None
        except ValueError:
            raise OSError(errno.EBADMSG, "the file is damaged", file) from None

    def note_forgotten(self, key: str) -> None:
        """Note the time, which never goes back."""
        at = ordered_now()
        with suppress(OSError):
            at = max(at, self.forgotten_at() or at)
        _make_folders(self.folder.parent)
        _write(self.folder.with_suffix(".forgotten"), key=key, at=at.isoformat())

    def try_to_erase(self) -> bool:
        """Remove the folder of a user who does not exist. False if a call is in it, or the user exists again."""
        lock = self.lock()
        try:
            if not lock.try_acquire() or self.has_user():
                return False
            self.give_up(lock)
        except FileNotFoundError:
            return not self.folder.exists()
        finally:
            lock.release()
        return True

    def _empty(self) -> None:
        entries = [entry for entry in self.folder.iterdir() if entry.name != "lock"]
        for entry in entries:
            if entry.is_dir() and not entry.is_symlink():
                _erase(entry.rename(self.folder / f"{os.urandom(6).hex()}.erased"))
            else:
                entry.unlink()
        if entries:
            sync_directory(self.folder)


def _erase(store: Path) -> None:
    # A `HeadView` that some process has kept would go on answering from a file that was only unlinked.
    for cache in store.glob(f"{DIRECTORY}/head-*.db"):
        with suppress(FileNotFoundError):
            os.truncate(cache, 0)
    # The git child of a killed writer may still be adding a file.
    for _ in range(_ERASE_TRIES):
        shutil.rmtree(store, ignore_errors=True)
        if not store.exists():
            return
    shutil.rmtree(store)
