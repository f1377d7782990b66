"""Move counters between the state database and git. The caller holds the checkout lock.

The sidecar repeats the sums of the device files, so only the counts that it has beyond those are imported. Each
line is compared with the device files of the commit that wrote it. Later device files hold later counts, which
would hide the difference.
"""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple, TypeVar

from memhtml._core.counters.formats import (
    ATTRIBUTES,
    DEVICES,
    FOLDER,
    MERGE_RULES,
    SIDECAR,
    Line,
    counts_from,
    device_file,
    device_of,
    parse_device,
    parse_sidecar,
    render_device,
    render_sidecar,
)
from memhtml._core.counters.ledger import (
    INHERITED,
    Counts,
    Database,
    Key,
    Ledger,
    absorb,
    totals,
    unexplained,
    with_database,
)
from memhtml._core.format.parser import parse_record
from memhtml._core.format.paths import Slot, is_usable_path, normalize_path, parse_slot
from memhtml._core.git.formats.trees import folders_of
from memhtml._core.git.history.queries import blobs_at, last_blobs, line_writers, list_folder, stamped_commits
from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import (
    FILE_MODE,
    MAX_FILE_BYTES,
    Blob,
    Change,
    GitObject,
    read_blobs,
    read_contents,
    read_objects,
)
from memhtml._core.git.process import off_loop
from memhtml._core.head.cache import consult, load_commit
from memhtml._core.head.view import HeadView
from memhtml._core.landing.commits import Tip, message
from memhtml._core.os.files import storage_failure
from memhtml._core.os.links import UntrustedFile, read_file, unlinked_path
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, Raise
from memhtml.effect.events import logger
from memhtml.failures import CountersLocked, GitFailure, StorageFailure

T = TypeVar("T")

STAMP: Final = "Sidecar"
"""The commit trailer in which an export gives the blob id of its sidecar, which holds nothing to inherit."""

_STAMPS_SOUGHT = 8


class Checkout(NamedTuple):
    """The working sidecar, and the number of lines in the devices' files that could not be read."""

    sidecar: bytes = b""
    skipped: int = 0


class Gatherer:
    """Collects the counters of commits and of the working tree into ``ledger``. Its methods block."""

    def __init__(self, fx: Raise[GitFailure | StorageFailure], root: Path) -> None:
        self.ledger: Ledger = {}
        self._fx, self._root = fx, root
        self._files: dict[tuple[str, str], tuple[Ledger, int]] = {}
        self._folders: dict[str, dict[str, str]] = {}
        self._seen: set[str] = set()

    def _file(self, device: str, blob: str, data: bytes | None = None) -> tuple[Ledger, int]:
        if (device, blob) not in self._files:
            data = read_contents(self._fx, self._root, [blob])[0] if data is None else data
            self._files[device, blob] = parse_device(self._fx, device, data)
        return self._files[device, blob]

    def device_files(self, sha: str) -> dict[str, Ledger]:
        """The rows of each device's file in a commit."""
        if sha not in self._folders:
            self._folders[sha] = list_folder(self._fx, self._root, f"{sha}:{DEVICES}")
        blobs = self._folders[sha]
        return {
            device: self._file(device, blob)[0] for name, blob in blobs.items() if (device := device_of(name))
        }

    def _take(self, files: Iterable[Ledger]) -> Ledger:
        """Gather device files, and give their rows as one ledger."""
        joined: Ledger = {}
        for rows in files:
            absorb(joined, rows.items())
        absorb(self.ledger, joined.items())
        return joined

    def sidecar_at(self, sha: str) -> GitObject | None:
        return self.file_at(sha, SIDECAR)

    def file_at(self, sha: str, path: str) -> GitObject | None:
        """A regular file of a commit. A link counts as none."""
        folder, _, name = path.rpartition("/")
        blob = list_folder(self._fx, self._root, f"{sha}:{folder}").get(name)
        return GitObject(blob, b"blob", *read_contents(self._fx, self._root, [blob])) if blob else None

    def commit(self, sha: str) -> None:
        """Gather the counters in a commit's device files and sidecar."""
        if sha in self._seen:
            return
        self._seen.add(sha)
        self._take(self.device_files(sha).values())
        sidecar = self.sidecar_at(sha)
        if not (sidecar and sidecar.content):
            return
        exports = self._exports(sha)
        # A device's file may have been deleted since the last export. Its counts must not be taken as inherited.
        # git lists the exports of merged branches by their clocks, so the one that wrote this sidecar is sought.
        source = next((export for export, blob in exports.items() if blob == sidecar.sha), None)
        for export in filter(None, {source, next(iter(exports), None)}):
            self._take(self.device_files(export).values())
        if source:
            return
        writers = line_writers(self._fx, self._root, sha, SIDECAR, stop_at=exports)
        by_writer: dict[str, list[Line]] = {}
        for line in parse_sidecar(sidecar.content)[0]:
            by_writer.setdefault(writers[line.number], []).append(line)
        foreign = {writer: lines for writer, lines in by_writer.items() if writer not in exports}
        records = self._records(sha, foreign)
        for writer in by_writer:
            known = self._take(self.device_files(writer).values())
            self._inherit(
                [(records[writer, line.path], line.counts) for line in foreign.get(writer, ())], known
            )

    def _exports(self, sha: str) -> dict[str, str]:
        """The latest export commits, with their sidecars' blob ids, unless a rebase changed the sidecar."""
        stamps = stamped_commits(self._fx, self._root, sha, FOLDER, STAMP, _STAMPS_SOUGHT)
        held = read_objects(self._fx, self._root, [f"{commit}:{SIDECAR}" for commit in stamps], content=False)
        return {
            commit: stamp
            for (commit, stamp), found in zip(stamps.items(), held, strict=True)
            if found and found.sha == stamp
        }

    def checkout(self, sha: str) -> Checkout:
        """Gather the counters in the working tree that the commit ``sha`` does not have."""
        try:
            held, data = _working_files(self._root)
        except OSError as error:
            self._fx.fail(storage_failure("state.read", error))
        identify = layout_of(self._fx, self._root).object_id
        files = [self._file(device, identify(b"blob", text), text) for device, text in held.items()]
        known = self._take([*self.device_files(sha).values(), *(rows for rows, _ in files)])
        committed = self.sidecar_at(sha)
        if not committed or committed.content != data:
            old = {line[:2] for line in parse_sidecar(committed.content if committed else b"")[0]}
            new = [line for line in parse_sidecar(data)[0] if line[:2] not in old]
            records = self._records(sha, {sha: new})
            self._inherit([(records[sha, line.path], line.counts) for line in new], known)
        return Checkout(data, sum(bad for _, bad in files))

    def peer(self, view: HeadView, rows: Sequence[Sequence[object]]) -> None:
        """Gather what the TypeScript tool has counted in this checkout, as if it had just exported."""
        lines = []
        for path, *values in rows:
            record, counts = view.get(str(path)), counts_from(values)
            # Its rows do not follow our moves, so one may be about an earlier record at that path.
            if record and counts and counts.accessed_at >= record.created_at:
                lines.append((record.content_hash, counts))
        self._inherit(lines, self.ledger)

    def _inherit(self, lines: Sequence[tuple[str, Counts]], known: Mapping[Key, Counts]) -> None:
        devices = totals({key: row for key, row in known.items() if key.device != INHERITED}) if lines else {}
        for record, counts in lines:
            key = Key(INHERITED, record)
            if excess := unexplained(counts, devices.get(record), known.get(key)):
                absorb(self.ledger, [(key, excess)])

    def _records(self, sha: str, lines: Mapping[str, Sequence[Line]]) -> dict[tuple[str, str], str]:
        """Identify the record of each sidecar line. Returns a `Key.record` by the writing commit and the path.

        It is the record at that path in the writing commit, or else in ``sha``, or else the last one in history.
        """
        fx, root = self._fx, self._root
        places = {
            (writer, line.path): normalize_path(line.path) for writer in lines for line in lines[writer]
        }
        found: dict[tuple[str, str], str] = {}

        def identify(wanted: Iterable[tuple[str, str]], find: Callable[[set[str]], dict[str, str]]) -> None:
            paths = {key: places[key] for key in wanted if key not in found and is_usable_path(places[key])}
            names = find(set(paths.values()))
            ids = read_objects(fx, root, list(names.values()), content=False)
            blobs = {path: blob.sha for path, blob in zip(names, ids, strict=True) if blob and not blob.kind}
            hashes = {
                path: record.content_hash
                for path, blob in zip(blobs, read_blobs(fx, root, list(blobs.values())), strict=True)
                if isinstance(blob, bytes) and (record := parse_record(blob).value_or(None))
            }
            found.update({place: hashes[path] for place, path in paths.items() if path in hashes})

        for writer, written in lines.items():
            identify(((writer, line.path) for line in written), partial(blobs_at, fx, root, writer))
        identify(places, partial(blobs_at, fx, root, sha))
        identify(places, partial(last_blobs, fx, root, sha))
        return {place: found.get(place) or f"/{place[1]}" for place in places}


def _working_files(root: Path) -> tuple[dict[str, bytes], bytes]:
    """The devices' files in the working tree, and its sidecar. A link, or a file past the limit, is left out."""
    ignoring = suppress(FileNotFoundError, NotADirectoryError, UntrustedFile)
    names, devices, sidecar = [], {}, b""
    with ignoring:
        names = os.listdir(unlinked_path(root, DEVICES))
    for name in names:
        if device := device_of(name):
            with ignoring:
                devices[device] = read_file(root, f"{DEVICES}/{name}", MAX_FILE_BYTES)
    with ignoring:
        sidecar = read_file(root, SIDECAR, MAX_FILE_BYTES)
    return devices, sidecar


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
