"""Choose the records that a merge must look at, so that a large pull does not hold them all in memory."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from memhtml._core.format.claims.contradictions import subject_key
from memhtml._core.format.identity import text_key
from memhtml._core.format.paths import fold_path
from memhtml._core.git.listing import Changes, batched
from memhtml._core.git.objects import Blob, Change
from memhtml._core.git.process import GitFx
from memhtml._core.lineage.files import File, Records, parsed, record_files
from memhtml._core.lineage.trails import spread
from memhtml._core.os.scratch import Scratch, Spill, as_key, from_key
from memhtml.record import Record

_BATCH = 2000


class Sketch(NamedTuple):
    """How a record can meet another: by hashes of what duplicates and rivals share, or by an href."""

    keys: tuple[int, ...]
    hrefs: tuple[str, ...]


Sketches: TypeAlias = Spill[Sketch]
"""By blob id. The merges of one sync share them, so that a second merge parses little."""


def _sketch(record: Record) -> Sketch:
    ids = (record.id, record.replaces, *record.former_ids)
    keys = (record.content_hash, text_key(record), subject_key(record.claim), record.key, *ids)
    hrefs = (record.superseded_by, *(edge.href for edge in record.links))
    return Sketch(tuple(hash(key) for key in keys if key), tuple(filter(None, hrefs)))


def _targets(sketch: Sketch) -> Iterator[str]:
    for href in sketch.hrefs:
        yield from {href[1:], re.split("[#?]", href[1:])[0]}


def select(fx: GitFx, root: Path, changes: Sequence[Changes], sketches: Sketches) -> Records:
    """Parse the changed records. If the larger side only adds records, leave out those that meet no other."""
    fewer, many = sorted(changes, key=len)
    few = list(fewer)
    if record_files(change for change in many if change.old):
        return dict(parsed(fx, root, record_files([*few, *many])))
    added = (file for batch in batched(many, _BATCH) for file in record_files(batch))
    chosen = meeting(fx, root, few, added, sketches)
    records = dict(parsed(fx, root, chosen | record_files(few)))
    # An archived record's edges are not kept up to date, so their targets may be any of the others.
    if any(records[file].archived and _has_stated_edge(records[file]) for file in chosen):
        records.update(parsed(fx, root, record_files(many) - chosen))
    return records


def _has_stated_edge(record: Record) -> bool:
    return any(edge.rel != "supersedes" for edge in record.links)


def meeting(
    fx: GitFx, root: Path, changes: Sequence[Change], added: Iterable[File], sketches: Sketches
) -> set[File]:
    """The added records that may repeat, rival, displace or link to a record of ``changes``. Raises ``OSError``."""

    def sketched(files: Iterable[File]) -> Iterator[tuple[File, Sketch]]:
        for batch in batched(files, _BATCH):
            for (_, blob), record in parsed(
                fx, root, (file for file in batch if file[1].sha not in sketches)
            ):
                sketches[blob.sha] = _sketch(record)
            yield from ((file, sketch) for file in batch if (sketch := sketches.get(file[1].sha)))

    near = [sketch for _, sketch in sketched(record_files(changes))]
    keys = {key for sketch in near for key in sketch.keys}
    paths = {change.path for change in changes}
    folds = {fold_path(path) for path in paths} | {
        fold_path(target) for sketch in near for target in _targets(sketch)
    }
    chosen: set[File] = set()
    links = Scratch(
        "CREATE TABLE links (target, path, mode, sha); CREATE INDEX links_target ON links (target)"
    )
    for batch in batched(sketched(added), _BATCH):
        chosen.update(
            file for file, sketch in batch if fold_path(file[0]) in folds or not keys.isdisjoint(sketch.keys)
        )
        rows = (
            (as_key(target), as_key(path), *blob)
            for (path, blob), sketch in batch
            for target in _targets(sketch)
        )
        links.for_each("INSERT INTO links VALUES (?, ?, ?, ?)", rows)

    # An edge has to follow its target, which the merge may move.
    def holders(target: str) -> Iterator[str]:
        for path, *blob in links.all("SELECT path, mode, sha FROM links WHERE target = ?", as_key(target)):
            chosen.add((from_key(path), Blob(*blob)))
            yield from_key(path)

    spread([*paths, *(path for path, _ in chosen)], holders)
    return chosen
