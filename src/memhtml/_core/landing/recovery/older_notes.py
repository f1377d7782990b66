"""Take in the four separate notes that releases 1.0 and 1.1 left."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from memhtml._core.git.process import GitFx, decode
from memhtml._core.landing.recovery.note import (
    ANY_REF,
    FOLDER,
    MALFORMED,
    Claim,
    Note,
    checked_claim,
    checked_landing,
    checked_move,
    read_note,
    require_version,
    write_note,
)
from memhtml._core.landing.recovery.site import Site
from memhtml._core.os.files import failing_as
from memhtml._core.os.threads import in_thread


def _with_move(note: Note, file: Path) -> Note:
    with suppress(*MALFORMED):  # a damaged one is dropped, and git status shows what is left
        stored = json.loads(file.read_bytes())
        require_version(file, stored["version"])
        ends = {"ref": stored["ref"], "old": stored["from_sha"], "new": stored["to_sha"]}
        since = file.lstat().st_mtime
        return note._replace(move=checked_move(**ends, adopted=stored.get("adopted", ()), since=since))
    return note


def _with_claim(note: Note, file: Path) -> Note:
    since = file.lstat().st_mtime
    with suppress(*MALFORMED):
        stored = json.loads(file.read_bytes())
        require_version(file, stored["version"])
        return note._replace(claim=checked_claim(locks=stored["locks"], commit=stored["commit"], since=since))
    return note._replace(claim=Claim(ANY_REF, since=since), was_damaged=True)


def _with_landing(note: Note, file: Path) -> Note:
    with suppress(*MALFORMED):
        version, *values = json.loads(file.read_bytes())
        require_version(file, version)
        fields = dict(zip(("ref", "old", "new", "stamp", "files", "overtaking"), values, strict=False))
        return note._replace(landing=checked_landing(**fields, since=file.lstat().st_mtime))
    return note._replace(landing=None, was_damaged=True)


def _with_mending(note: Note, file: Path) -> Note:
    paths = filter(None, decode(file.read_bytes()).split("\0"))
    return note._replace(mending=sorted({*note.mending, *paths}))


_READERS: dict[str, Callable[[Note, Path], Note]] = {
    "landing.json": _with_move,
    "git-child.json": _with_claim,
    "landed.json": _with_landing,
    "mending": _with_mending,
}


def find_older_notes(fx: GitFx, site: Site, note: Note) -> list[str]:
    """The notes to take in. One that would displace an entry of ours waits for the next writer."""
    waiting = {"landing.json": note.move, "git-child.json": note.claim}
    return [
        name for name in _READERS if not waiting.get(name) and os.path.lexists(f"{site.root}/{FOLDER}/{name}")
    ]


async def take_in_older_notes(site: Site, names: Sequence[str]) -> None:
    def take_in() -> None:
        note, folder = read_note(site.root), site.root / FOLDER
        for name in names:
            note = _READERS[name](note, folder / name)
        write_note(site.root, note, sync=True)
        for name in names:
            (folder / name).unlink()

    with failing_as(site.fx, "checkout.record"):
        await in_thread(take_in)
