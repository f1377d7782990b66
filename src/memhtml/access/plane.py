"""Move counters between the state database and git. The caller holds the checkout lock."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from memhtml._core.engine.commits import Tip, message
from memhtml._core.format.paths import Slot, parse_slot
from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import FILE_MODE, Blob, Change, read_objects
from memhtml._core.git.process import off_loop
from memhtml._core.head.cache import consult, load_commit
from memhtml._core.os.threads import in_thread
from memhtml.access._counts import INHERITED, Counts, Ledger, absorb, totals
from memhtml.access._database import with_database
from memhtml.access._gathering import STAMP, Checkout, Gatherer
from memhtml.access.formats import (
    ATTRIBUTES,
    MERGE_RULES,
    SIDECAR,
    Line,
    device_file,
    render_device,
    render_sidecar,
)
from memhtml.effect import Raise
from memhtml.failures import GitFailure, StorageFailure
from memhtml.head import HeadView


class Export(NamedTuple):
    """What to commit, which is nothing if ``files`` is empty; and the sidecar as it then stands."""

    files: dict[str, bytes]
    message: str
    rows: int
    size: int


class Plane:
    """All counters that are known here, during one import, export or sync."""

    def __init__(self, fx: Raise[GitFailure | StorageFailure], root: Path) -> None:
        self._fx, self._root = fx, root
        self._gatherer = Gatherer(fx, root)
        self._device = ""
        self._stored: Ledger = {}
        self._ledger: Ledger = {}

    async def open(self, sha: str | None, *, checked_out: bool) -> Checkout:
        """Read the database, and gather what the commit holds, and its checkout too."""
        fx, gatherer = self._fx, self._gatherer
        self._device, self._stored, peer = await with_database(
            fx, self._root, lambda db: (db.device(), db.rows(), db.peer_rows())
        )
        self._ledger = dict(self._stored)
        if sha is None:
            return Checkout()
        await in_thread(gatherer.commit, sha)
        checkout = await in_thread(gatherer.checkout, sha) if checked_out else await self._committed(sha)
        if peer:
            view = await fx(load_commit(self._root, sha))
            await consult(fx, self._root, view, lambda view: gatherer.peer(view, peer))
        return checkout

    async def _committed(self, sha: str) -> Checkout:
        sidecar = await in_thread(self._gatherer.sidecar_at, sha)
        return Checkout(sidecar.content if sidecar else b"")

    async def gather(self, sha: str) -> None:
        await in_thread(self._gatherer.commit, sha)

    def _known(self) -> Ledger:
        absorb(self._ledger, self._gatherer.ledger.items())
        return self._ledger

    async def save(self) -> None:
        """Write what has been gathered to the database."""
        news = await in_thread(lambda: absorb(self._stored, self._known().items()))
        if news:
            await with_database(self._fx, self._root, lambda db: db.absorb(news))

    async def restored(self, sha: str, lines: Sequence[Line]) -> int:
        """How many of the lines the database is not already ahead of. Ask before `save`."""
        if not self._stored:
            return len(lines)

        def count(view: HeadView) -> int:
            before, after = totals(self._stored), totals(self._known())
            ahead = 0
            for line in lines:
                record = view.get(line.path)
                key = record.content_hash if record else f"/{line.path}"
                had = before.get(key, Counts())[:2]
                ahead += had == after.get(key, Counts())[:2] and had > line.counts[:2]
            return len(lines) - ahead

        return await consult(self._fx, self._root, await self._fx(load_commit(self._root, sha)), count)

    async def export(self, sha: str, *, even_if_empty: bool) -> Export:
        """What a commit over ``sha`` must change to hold all that is known."""
        sums = await in_thread(lambda: totals(self._known()))
        paths: dict[str, str] = {}
        if sums:
            view = await self._fx(load_commit(self._root, sha))
            paths = await consult(self._fx, self._root, view, lambda view: _paths(view, sums))
        # A row that names no record comes first, and so gives way to one that does.
        rows = {paths[record]: sums[record] for record in sorted(paths)}
        return await in_thread(self._export, sha, rows, even_if_empty)

    def _export(self, sha: str, rows: dict[str, Counts], even_if_empty: bool) -> Export:
        sidecar = render_sidecar(rows)
        old, rules = read_objects(self._fx, self._root, [f"{sha}:{SIDECAR}", f"{sha}:{ATTRIBUTES}"])
        changed = old.content != sidecar if old else bool(rows or even_if_empty)
        behind, counted = self._device_files(sha)
        files = {}
        # Inherited rows alone call for no commit: the sidecar that they came from still has them.
        if changed or counted:
            files = {device_file(device): render_device(ledger) for device, ledger in behind.items()}
            files[SIDECAR] = sidecar
            held = rules.content.splitlines() if rules else []
            if lacking := [rule for rule in MERGE_RULES if rule not in held]:
                files[ATTRIBUTES] = b"\n".join([*held, *lacking, b""])
        summary = f"export {len(rows)} access rows to the committed sidecar"
        stamp = {STAMP: layout_of(self._fx, self._root).object_id(b"blob", sidecar)}
        return Export(files, message("state", summary, **stamp), len(rows), len(sidecar))

    def _device_files(self, sha: str) -> tuple[dict[str, Ledger], bool]:
        """The files that lack something, brought up to date; and whether any lacks a device's own count.

        That is this device's file, unless another's was deleted, or this store was copied between two exports.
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
    """The one path under which the sidecar lists each record: its active one, or else its newest slot."""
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
