"""The note in which the holder of the checkout lock tells the next one what may need repair.

It is always replaced whole. It is synced if it tells of unfinished work on the checkout, which nothing else would
show. Otherwise it is not, so a power cut may damage it, and that damage is itself the sign of the cut.

All of this blocks, and needs the checkout lock.
"""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, NamedTuple, TypeVar

from memhtml._core.git.process import Output
from memhtml._core.git.refs import is_ref_name
from memhtml._core.os.arguments import string, strings
from memhtml._core.os.files import ignored_directory, write_atomically
from memhtml._core.os.links import NewerFile

T = TypeVar("T")

FOLDER: Final = ".memhtml/run"
_NAME = "recovery.json"
_VERSION = 1

NOW: Final = 0.0
"""The ``since`` of a new entry. It is read back as the file's time, since git's files are dated by the same clock."""

ANY_REF: Final = ("refs/**/*.lock", "HEAD.lock", "worktrees/*/HEAD.lock", "config.lock", "reftable/*.lock")
"""The lock files that a claim is taken to have listed, if it cannot be read."""

MALFORMED: Final = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""What decoding a damaged note may raise."""

_FRESH_SECONDS = 10


class Move(NamedTuple):
    """A move of a ref and its checkout that has begun. ``adopted`` are untracked files that it takes as they are."""

    ref: str
    old: str | None
    new: str
    adopted: Sequence[str] = ()
    since: float = NOW


class Claim(NamedTuple):
    """The lock files that a git child may make, as paths or glob patterns under the common git directory.

    git's lock files name no owner. ``commit`` is the id that the child will write into that of a ref.
    """

    locks: Sequence[str]
    commit: str = ""
    since: float = NOW


class LastLanding(NamedTuple):
    """The last landing in a work tree, the stamp of the index that it left, and a few of the files that it wrote.

    It was ``overtaking`` if a git command that could drop it was under way. ``since`` is when its files were last
    known to be whole.
    """

    ref: str
    old: str | None
    new: str
    stamp: Sequence[int]
    files: Sequence[str]
    overtaking: bool = False
    since: float = NOW


class Doubt(NamedTuple):
    """git has taken back the changes from ``old`` to ``new``, perhaps on purpose. That was found at ``since``."""

    old: str
    new: str
    since: float


class Note(NamedTuple):
    """All that one writer leaves for the next.

    ``mending`` are the files that a repair is writing again: its own steps erase the signs by which it knew them.
    ``was_damaged`` stays set from when a damaged note is found until the files have been checked.
    """

    move: Move | None = None
    claim: Claim | None = None
    landing: LastLanding | None = None
    mending: Sequence[str] = ()
    was_damaged: bool = False
    doubts: Sequence[Doubt] = ()

    @property
    def is_unfinished(self) -> bool:
        return bool(self.move or self.mending)


def read_note(root: Path) -> Note:
    """The note, which is empty if there is none. Raises ``OSError``, also for one that a newer release wrote."""
    file = root / FOLDER / _NAME
    try:
        written_at, data = file.lstat().st_mtime, file.read_bytes()
    except FileNotFoundError:
        return Note()
    try:
        stored = json.loads(data)
        require_version(file, stored["version"])

        def entry(name: str, checked: Callable[..., T]) -> T | None:
            fields = stored[name]
            return checked(**fields | {"since": float(fields["since"]) or written_at}) if fields else None

        return Note(
            entry("move", checked_move),
            entry("claim", checked_claim),
            entry("landing", checked_landing),
            strings("mending", stored["mending"]),
            bool(stored["was_damaged"]),
            tuple(_checked_doubt(*fields) for fields in stored.get("doubts", ())),
        )
    except MALFORMED:
        return Note(claim=Claim(ANY_REF, since=written_at), was_damaged=True)


def require_version(file: Path, version: int) -> None:
    if version > _VERSION:
        reason = f"the note has format version {version}, and this memhtml knows {_VERSION}"
        raise NewerFile(file, reason, "Upgrade memhtml.")


def checked_move(**fields: Any) -> Move:
    """An entry from its stored fields. Like the next two, it raises one of `MALFORMED`."""
    move = Move(**fields)
    _check_ends(move.ref, move.old, move.new)
    return move._replace(adopted=strings("adopted", move.adopted))


def checked_claim(**fields: Any) -> Claim:
    claim = Claim(**fields)
    return Claim(strings("locks", claim.locks), string("commit", claim.commit), claim.since)


def checked_landing(**fields: Any) -> LastLanding:
    landing = LastLanding(**fields)
    _check_ends(landing.ref, landing.old, landing.new)
    if not 0 <= landing.stamp[1] < 1e30:
        raise ValueError("the index has no such time")
    return landing._replace(stamp=tuple(landing.stamp), files=strings("files", landing.files))


def _checked_doubt(old: str, new: str, since: float) -> Doubt:
    if not (old.isalnum() and new.isalnum()):
        raise ValueError("not the ids of commits")
    return Doubt(old, new, float(since))


def _check_ends(ref: str, old: str | None, new: str) -> None:
    if not (is_ref_name(ref) and new and (new + (old or "")).isprintable()):
        raise ValueError("not a move of a ref")


def write_note(root: Path, note: Note, *, sync: bool = False) -> None:
    """Replace the note. Raises ``OSError``."""
    entries = {"move": note.move, "claim": note.claim, "landing": note.landing}
    stored = {"version": _VERSION, **note._asdict()}
    stored |= {name: entry._asdict() for name, entry in entries.items() if entry}
    file = ignored_directory(root, "run") / _NAME
    write_atomically(file, json.dumps(stored).encode(), sync=sync or note.is_unfinished)


def sign_off(root: Path, finished: Callable[[Note], Note]) -> None:
    """Change the note to say that some work is done. It never raises, since that work stands without it."""
    with suppress(OSError):
        note = finished(read_note(root))
        try:
            write_note(root, note)
        except OSError:
            # Even a full disk allows this. A move that stayed would have the next writer take edits for damage.
            if not note.is_unfinished:
                (root / FOLDER / _NAME).unlink()


def run_claiming(root: Path, locks: Sequence[str], commit: str, child: Callable[[], Output]) -> Output:
    """Run a git child that may make these lock files, so that the next writer removes them if it is killed.

    A child that exits by itself has removed them. Raises ``OSError``.
    """
    note, exited = read_note(root), False
    # The locks of a move's ref are cleared anyway if we die. To claim them as well would cost two more syncs.
    move = note.move
    implied = move and move.new == commit and abs(time.time() - move.since) < _FRESH_SECONDS
    if not implied:
        write_note(root, note._replace(claim=Claim(locks, commit)))
    try:
        output = child()
        exited = output.code >= 0
        return output
    finally:
        if exited and not implied:
            sign_off(root, lambda note: note._replace(claim=None))
        elif move and implied and not exited:  # the child died and we did not
            with suppress(OSError):
                write_note(root, note._replace(claim=Claim(locks, commit, move.since)))
