"""Read the counters of commits and of the working tree into one ledger.

The sidecar repeats the sums of the device files, so only the counts that it has beyond those are imported. Each
line is compared with the device files of the commit that wrote it. Later device files hold later counts, which
would hide the difference.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple

from memhtml._core.counters.formats import (
    DEVICES,
    FOLDER,
    SIDECAR,
    Line,
    counts_from,
    device_of,
    parse_device,
    parse_sidecar,
)
from memhtml._core.counters.ledger import (
    INHERITED,
    Counts,
    Key,
    Ledger,
    absorb,
    totals,
    unexplained,
)
from memhtml._core.format.parser import parse_record
from memhtml._core.format.paths import is_usable_path, normalize_path
from memhtml._core.git.history.queries import blobs_at, last_blobs, line_writers, list_folder, stamped_commits
from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import (
    MAX_FILE_BYTES,
    GitObject,
    read_blobs,
    read_contents,
    read_objects,
)
from memhtml._core.head.view import HeadView
from memhtml._core.os.files import storage_failure
from memhtml._core.os.links import UntrustedFile, read_file, unlinked_path
from memhtml.effect import Raise
from memhtml.failures import GitFailure, StorageFailure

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
