"""Tell which records may meet, so that a large pull does not hold them all in memory."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from memhtml._core.format.claims.contradictions import subject_key
from memhtml._core.format.claims.deep import deep_claims
from memhtml._core.format.identity import text_key
from memhtml._core.format.paths import fold_path
from memhtml._core.git.listing import batched
from memhtml._core.git.objects import Blob, Change
from memhtml._core.git.process import GitFx
from memhtml._core.lineage.deeds import superseded_paths
from memhtml._core.lineage.files import File, parsed, record_files
from memhtml._core.lineage.ids import id_of
from memhtml._core.lineage.trails import spread
from memhtml._core.os.scratch import Scratch, Spill, as_key, from_key
from memhtml.record import Record

_BATCH = 2000


class Sketch(NamedTuple):
    """How a record can meet another: by hashes of what duplicates and rivals share, by an href, or as its version.

    ``id`` is its `id_of`. ``digest`` and ``key`` are hashes of its article and of its key. ``mentions`` are
    hashes of the subjects of its `deep_claims`, which meet another's ``keys``, but not its ``mentions``.
    """

    keys: tuple[int, ...]
    mentions: tuple[int, ...]
    hrefs: tuple[str, ...]
    id: str
    has_id: bool
    has_former_ids: bool
    digest: int
    key: int | None
    archived_at: str
    replaces: str | None
    superseded: tuple[str, ...]

    @property
    def has_kin(self) -> bool:
        return bool(self.has_former_ids or self.replaces or self.superseded)


Sketches: TypeAlias = Spill[Sketch]
"""By blob id and path. The merges of one sync share them, so that a second merge parses little."""


def sketch_of(record: Record) -> Sketch:
    ids = (record_id := id_of(record), record.replaces, *record.former_ids)
    keys = (record.content_hash, text_key(record), subject_key(record.claim), record.key, *ids)
    hrefs = (record.superseded_by, *(edge.href for edge in record.links))
    return Sketch(
        keys=tuple(hash(key) for key in keys if key),
        mentions=tuple(map(hash, deep_claims(record))),
        hrefs=tuple(filter(None, hrefs)),
        id=record_id,
        has_id=bool(record.id),
        has_former_ids=bool(record.former_ids),
        digest=hash(record.content_hash),
        key=hash(record.key) if record.key else None,
        archived_at=record.archived_at or "",
        replaces=record.replaces or None,
        superseded=tuple(superseded_paths(record)),
    )


def targets_of(sketch: Sketch) -> Iterator[str]:
    for href in sketch.hrefs:
        yield from {href[1:], re.split("[#?]", href[1:])[0]}


def sketched(
    fx: GitFx, root: Path, files: Iterable[File], sketches: Sketches
) -> Iterator[tuple[File, Sketch]]:
    """Those of the files that are valid records."""
    for batch in batched(files, _BATCH):
        found = {(path, blob): sketches.get(f"{blob.sha} {path}") for path, blob in batch}
        for (path, blob), record in parsed(fx, root, [file for file in batch if not found[file]]):
            found[path, blob] = sketches[f"{blob.sha} {path}"] = sketch_of(record)
        yield from ((file, sketch) for file, sketch in found.items() if sketch)


def meeting(
    fx: GitFx, root: Path, changes: Sequence[Change], added: Iterable[File], sketches: Sketches
) -> set[File]:
    """The added records that may repeat, rival, displace or link to a record of ``changes``. Raises ``OSError``."""
    near = [sketch for _, sketch in sketched(fx, root, record_files(changes), sketches)]
    keys = {key for sketch in near for key in sketch.keys}
    sought = keys.union(*(sketch.mentions for sketch in near))
    paths = {change.path for change in changes}
    folds = {fold_path(path) for path in paths} | {
        fold_path(target) for sketch in near for target in targets_of(sketch)
    }
    chosen: set[File] = set()
    links = Scratch(
        "CREATE TABLE links (target, path, mode, sha); CREATE INDEX links_target ON links (target)"
    )
    for batch in batched(sketched(fx, root, added, sketches), _BATCH):
        chosen.update(
            file
            for file, sketch in batch
            if fold_path(file[0]) in folds
            or sought.intersection(sketch.keys)
            or keys.intersection(sketch.mentions)
        )
        rows = (
            (as_key(target), as_key(path), *blob)
            for (path, blob), sketch in batch
            for target in targets_of(sketch)
        )
        links.for_each("INSERT INTO links VALUES (?, ?, ?, ?)", rows)

    # An edge has to follow its target, which the merge may move.
    def holders(target: str) -> Iterator[str]:
        for path, *blob in links.all("SELECT path, mode, sha FROM links WHERE target = ?", as_key(target)):
            chosen.add((from_key(path), Blob(*blob)))
            yield from_key(path)

    spread([*paths, *(path for path, _ in chosen)], holders)
    return chosen
