"""Move counters between the state database and git. The caller holds the checkout lock."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from memhtml._core.counters.formats import (
    ATTRIBUTES,
    MERGE_RULES,
    SIDECAR,
    Line,
    device_file,
    render_device,
    render_sidecar,
)
from memhtml._core.counters.gathering import STAMP, Checkout, Gatherer
from memhtml._core.counters.ledger import (
    INHERITED,
    Counts,
    Database,
    Ledger,
    absorb,
    totals,
    with_database,
)
from memhtml._core.format.paths import Slot, parse_slot
from memhtml._core.git.formats.trees import folders_of
from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import (
    FILE_MODE,
    Blob,
    Change,
    read_objects,
)
from memhtml._core.git.process import off_loop
from memhtml._core.head.cache import consult, load_commit
from memhtml._core.head.view import HeadView
from memhtml._core.landing.commits import Tip, message
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, Raise
from memhtml.effect.events import logger
from memhtml.failures import CountersLocked, GitFailure, StorageFailure

T = TypeVar("T")


class Export(NamedTuple):
    """The files and message of an export commit, and the size of its sidecar. No files means no commit."""

    files: dict[str, bytes | None]
    message: str
    rows: int
    size: int


class Plane:
    """All counters that are known here, during one import, export or sync.

    With ``best_effort``, a database that another process keeps locked is left out. Its counts stay in it, and those
    that it lacks stay in git, so the next exchange makes up for this one.
    """

    def __init__(
        self, fx: Raise[GitFailure | StorageFailure], root: Path, *, best_effort: bool = False
    ) -> None:
        self._fx, self._root = fx, root
        self._best_effort, self._is_left_out = best_effort, False
        self._gatherer = Gatherer(fx, root)
        self._device = ""
        self._stored: Ledger = {}
        self._ledger: Ledger = {}

    async def open(self, sha: str | None, *, checked_out: bool) -> Checkout:
        """Read the database and gather the commit's counters, and the working tree's if it is checked out."""
        fx, gatherer = self._fx, self._gatherer
        found = await self._with_database(lambda db: (db.device(), db.rows(), db.peer_rows()))
        # Inherited rows may go in any device's file, so without the database a new name will do.
        self._device, self._stored, peer = found or (os.urandom(8).hex(), {}, [])
        self._ledger = dict(self._stored)
        if sha is None:
            return Checkout()
        await in_thread(gatherer.commit, sha)
        checkout = await in_thread(gatherer.checkout, sha) if checked_out else await self._committed(sha)
        if peer:
            view = await fx(load_commit(self._root, sha))
            await consult(fx, self._root, view, lambda view: gatherer.peer(view, peer))
        return checkout

    async def _with_database(self, work: Callable[[Database], T]) -> T | None:
        if self._is_left_out:
            return None
        with Do[GitFailure | StorageFailure]() as fx:
            return await with_database(fx, self._root, work)
        if not (self._best_effort and isinstance(fx.failure, CountersLocked)):
            self._fx.fail(fx.failure)
        logger().warning("some counts wait for the next sync: %s", fx.failure)
        self._is_left_out = True
        return None

    async def _committed(self, sha: str) -> Checkout:
        sidecar = await in_thread(self._gatherer.sidecar_at, sha)
        return Checkout(sidecar.content if sidecar else b"")

    async def gather(self, sha: str) -> None:
        await in_thread(self._gatherer.commit, sha)

    async def carry(self, new_hashes: Mapping[str, str], sha: str | None = None) -> None:
        """Copy to each new content hash the old one's counts: those in the commit ``sha``, or all known so far."""
        source = self._known()
        if sha and new_hashes:
            gatherer = Gatherer(self._fx, self._root)
            await in_thread(gatherer.commit, sha)
            source = gatherer.ledger
        rows = [(key, row) for key, row in source.items() if key.record in new_hashes]
        absorb(self._ledger, ((key._replace(record=new_hashes[key.record]), row) for key, row in rows))

    def _known(self) -> Ledger:
        absorb(self._ledger, self._gatherer.ledger.items())
        return self._ledger

    async def save(self) -> None:
        """Write what has been gathered to the database."""
        news = await in_thread(lambda: absorb(self._stored, self._known().items()))
        if news:
            await self._with_database(lambda db: db.absorb(news))

    async def restored(self, sha: str, lines: Sequence[Line]) -> int:
        """Count the sidecar lines for which the database had no higher counts. Call it before `save`."""
        if not self._stored:
            return len(lines)

        def count(view: HeadView) -> int:
            before, after = totals(self._stored), totals(self._known())
            ahead = 0
            for line in lines:
                record = view.get(line.path)
                key = record.content_hash if record else f"/{line.path}"
                had = before.get(key, Counts())[:2]
                if had == after.get(key, Counts())[:2] and had > line.counts[:2]:
                    ahead += 1
            return len(lines) - ahead

        return await consult(self._fx, self._root, await self._fx(load_commit(self._root, sha)), count)

    async def export(self, sha: str, *, even_if_empty: bool) -> Export:
        """The changes with which a child of the commit ``sha`` would hold every known counter."""
        sums = await in_thread(lambda: totals(self._known()))
        paths: dict[str, str] = {}
        if sums:
            view = await self._fx(load_commit(self._root, sha))
            paths = await consult(self._fx, self._root, view, lambda view: _paths(view, sums))
        # A row keyed by an href sorts first, so a row keyed by a content hash replaces it at the same path.
        rows = {paths[record]: sums[record] for record in sorted(paths)}
        return await in_thread(self._export, sha, rows, even_if_empty)

    def _export(self, sha: str, rows: dict[str, Counts], even_if_empty: bool) -> Export:
        sidecar = render_sidecar(rows)
        old, rules = self._gatherer.sidecar_at(sha), self._gatherer.file_at(sha, ATTRIBUTES)
        changed = old.content != sidecar if old else bool(rows or even_if_empty)
        behind, counted = self._device_files(sha)
        files: dict[str, bytes | None] = {}
        # Inherited rows alone need no commit, because the sidecar that they came from still has them.
        if changed or counted:
            files = {device_file(device): render_device(ledger) for device, ledger in behind.items()}
            files[SIDECAR] = sidecar
            # A link that someone has committed in place of one of their folders gives way.
            folders = sorted(folders_of(self._fx, files) - {"", ".memhtml"})
            found = read_objects(self._fx, self._root, [f"{sha}:{folder}" for folder in folders])
            files |= {
                path: None
                for path, entry in zip(folders, found, strict=True)
                if entry and entry.kind != b"tree"
            }
            held = rules.content.splitlines() if rules else []
            if lacking := [rule for rule in MERGE_RULES if rule not in held]:
                files[ATTRIBUTES] = b"\n".join([*held, *lacking, b""])
        summary = f"export {len(rows)} access rows to the committed sidecar"
        stamp = {STAMP: layout_of(self._fx, self._root).object_id(b"blob", sidecar)}
        return Export(files, message("state", summary, **stamp), len(rows), len(sidecar))

    def _device_files(self, sha: str) -> tuple[dict[str, Ledger], bool]:
        """The new rows of each outdated device file, and whether any change is more than an inherited row.

        Usually only this device's file is outdated. Another is if it was deleted, or if this store is a copy
        that was made between two exports.
        """
        files = self._gatherer.device_files(sha)
        committed: Ledger = {}
        for ledger in files.values():
            absorb(committed, ledger.items())
        news = absorb(committed, self._ledger.items())
        behind: dict[str, Ledger] = {}
        for key, counts in news.items():
            device = self._device if key.device == INHERITED else key.device
            if device not in behind:
                behind[device] = dict(files.get(device, {}))
            behind[device][key] = counts
        return behind, any(key.device != INHERITED for key in news)


async def restore_sidecar(fx: Raise[GitFailure], tip: Tip) -> bool:
    """Undo edits to the working sidecar that added nothing to the committed one. False if there were none."""
    dirty = await fx(tip.git.dirty_paths([SIDECAR]))
    if not (tip.sha and dirty):
        return False
    [held] = await fx(off_loop("cat-file", read_objects, tip.root, [f"{tip.sha}:{SIDECAR}"], content=False))
    blob = Blob(FILE_MODE, held.sha) if held else None
    await fx(tip.git.move_checkout(tip.root, None, tip.sha, [Change(SIDECAR, blob, blob)]))
    return True


def _paths(view: HeadView, records: Collection[str]) -> dict[str, str]:
    """The one path under which the sidecar lists each record: its active one, or else its newest archived one."""
    paths = {
        record: path
        for record in records
        if (path := record[1:] if record.startswith("/") else view.by_content_hash(record))
    }
    if len(paths) < len(records):
        archived = [
            (parse_slot(record.path) or Slot(0, 0, ""), record.path, record.content_hash)
            for record in view.records(prefix="archive/")
            if record.content_hash in records and record.content_hash not in paths
        ]
        paths |= {digest: path for _, path, digest in sorted(archived)}
    return paths
