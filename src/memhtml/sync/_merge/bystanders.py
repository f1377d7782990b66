"""The many changes of one side that a merge takes as they are, and so need not hold. It raises ``OSError``.

A merge gives the same result without them, because it holds every change that is one of these:

- Unusual, which is to say that the merge might alter it even if the other side had done nothing near it.
- *Involved*: it shares a path, an id, a text, a subject or a key with the other side or with an involved change.
  The subjects deep in a long note count only against the other side's claims, or all notes would involve each other.
- At either end of an edge of one of those. If it is *simple*, which is an active record that is new or edited in
  place, the merge can only repoint its edges. So it involves nothing but those of its targets that are not simple.
- Asked about by the merge, which then starts again. That covers what only history or an unchanged record can tell.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from memhtml._core.format.paths import fold_path, is_archived_path
from memhtml._core.git.listing import Changes, batched
from memhtml._core.git.objects import Change
from memhtml._core.git.process import GitFx
from memhtml._core.head.view import by_prefix
from memhtml._core.lineage.deeds import superseded_paths
from memhtml._core.lineage.files import File, record_files
from memhtml._core.lineage.pairing import home
from memhtml._core.os.scratch import Scratch, as_key, from_key
from memhtml._core.planning.places import Places
from memhtml.head import HeadView
from memhtml.sync._merge.selection import Sketch, Sketches, sketched, targets_of

_FEW = 50
_BATCH = 1000

_TABLES = """
CREATE TABLE changes (number INTEGER PRIMARY KEY, path BLOB, fold BLOB, has_new, is_simple, is_unusual);
CREATE TABLE versions (
    number INTEGER, is_new, is_archived, path BLOB, home BLOB,
    id, has_id, digest, key, archived_at, replaces, superseded BLOB
);
CREATE TABLE keys (key INTEGER, number INTEGER);
CREATE TABLE mentions (key INTEGER, number INTEGER);
CREATE TABLE edges (target INTEGER, number INTEGER, is_live);
CREATE TABLE vacated (key INTEGER PRIMARY KEY)
"""
_INDEXED = (
    "changes (fold)",
    "versions (id)",
    "keys (key)",
    "keys (number)",
    "mentions (key)",
    "edges (target)",
    "edges (number)",
)
_SHARING = "SELECT number FROM {0} AND {1} IN (SELECT {1} FROM {0} GROUP BY {1} HAVING count(*) > 1)"
_UNUSUAL = (
    "SELECT number FROM changes WHERE is_unusual",
    # Copies, which a merge tells apart or joins.
    _SHARING.format("versions WHERE is_new", "id"),
    _SHARING.format("versions WHERE NOT is_new", "id"),
    _SHARING.format("versions WHERE is_new AND NOT is_archived", "digest"),
    _SHARING.format("versions WHERE is_new AND NOT is_archived AND key IS NOT NULL", "key"),
    # A record that is gone, or of which only history can tell what became.
    """SELECT number FROM versions old WHERE NOT is_new AND NOT EXISTS (
        SELECT 1 FROM versions new WHERE new.id = old.id AND new.is_new AND (new.has_id OR new.home = old.path))""",
    # A correction, unless this side has plainly archived what it corrects.
    """SELECT number FROM versions new WHERE replaces IS NOT NULL AND NOT EXISTS (
        SELECT 1 FROM versions old WHERE old.id = new.replaces AND old.is_new AND old.is_archived
        AND old.path = new.superseded AND (NOT new.is_archived OR old.archived_at <= new.archived_at))""",
    # An edge that did not follow its target.
    "SELECT number FROM edges WHERE is_live AND target IN vacated",
)
_MOVED_HERE = """UPDATE changes SET is_simple = 0 WHERE number IN (
    SELECT new.number FROM versions old JOIN versions new USING (id) WHERE NOT old.is_new AND new.number != old.number)
"""
_CORRECTED = """SELECT old.number, old.id, old.path FROM versions new JOIN versions old ON old.id = new.replaces
    WHERE NOT old.is_new"""


def path_key(path: str) -> int:
    """A path among the ``keys`` of sketches."""
    return hash(("path", fold_path(path)))


def _is_entangled(sketch: Sketch, *, is_new: bool) -> bool:
    """Whether it may be a version of the same fact as any record but one that it has just corrected."""
    if not is_new:
        return sketch.has_kin
    return sketch.has_former_ids or len(sketch.superseded) != bool(sketch.replaces)


class Bystanders:
    """The larger side's changes that are not held. ``side`` is the index of that side, or 0 if it is small."""

    def __init__(
        self, fx: GitFx, root: Path, view: HeadView, changes: Sequence[Changes], sketches: Sketches
    ) -> None:
        self._changes, self._db, self.side = changes, Scratch(_TABLES), 0
        self._held: set[int] = set()
        self._involved: set[int] = set()
        self._keys: set[int] = set()
        self._count = 0
        if max(map(len, changes)) <= _FEW:
            return
        self.side = int(len(changes[1]) > len(changes[0]))
        for batch in batched(changes[self.side], _BATCH):
            self._add(batch, dict(sketched(fx, root, record_files(batch), sketches)))
        for number, columns in enumerate(_INDEXED):
            self._db.all(f"CREATE INDEX index_{number} ON {columns}")
        self._db.all(_MOVED_HERE)
        few = changes[1 - self.side]
        near = [sketch for _, sketch in sketched(fx, root, record_files(few), sketches)]
        keys = [*(path_key(change.path) for change in few), *(key for sketch in near for key in sketch.keys)]
        targets = {path_key(target) for sketch in near for target in targets_of(sketch)}
        unusual = [number for query in _UNUSUAL for (number,) in self._db.each(query)]
        notes = [number for key in set(keys) for number, _ in self._ends("mentions WHERE key = ?", key)]
        keys += (key for sketch in near for key in sketch.mentions)
        self._spread([*unusual, *notes, *self._named_by_others(view)], keys, targets)

    def _add(self, batch: Sequence[Change], sketches: dict[File, Sketch]) -> None:
        rows: dict[str, list[tuple[object, ...]]] = defaultdict(list)
        for number, (path, *blobs) in enumerate(batch, self._count):
            found = {bool(is_new): sketches.get((path, blob)) for is_new, blob in enumerate(blobs) if blob}
            versions = {is_new: sketch for is_new, sketch in found.items() if sketch}
            is_archived, key = is_archived_path(path), path_key(path)
            is_unusual = len(versions) < len(found) or (is_archived and False in found)
            is_unusual |= any(_is_entangled(sketch, is_new=is_new) for is_new, sketch in versions.items())
            is_simple = True in versions and not (is_archived or versions[True].has_kin)
            is_simple &= len({sketch.id for sketch in versions.values()}) == 1
            rows["changes"].append(
                (number, as_key(path), as_key(fold_path(path)), True in found, is_simple, is_unusual)
            )
            keys = {key}.union(*(sketch.keys for sketch in versions.values()))
            rows["keys"] += ((key, number) for key in keys)
            if True not in found:
                rows["vacated"].append((key,))
            for is_new, sketch in versions.items():
                place = number, is_new, is_archived, as_key(path), as_key(home(path))
                names = sketch.id, sketch.has_id, sketch.digest, sketch.key
                past = sketch.archived_at, sketch.replaces, as_key("\0".join(sketch.superseded))
                rows["versions"].append((*place, *names, *past))
                is_live = is_new and not is_archived
                rows["mentions"] += ((key, number) for key in sketch.mentions if is_live)
                rows["edges"] += ((path_key(target), number, is_live) for target in targets_of(sketch))
        for table, values in rows.items():
            if values:
                marks = ",".join("?" * len(values[0]))
                self._db.for_each(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", values)
        self._count += len(batch)

    def _named_by_others(self, view: HeadView) -> Iterator[int]:
        """The corrected records that a record outside this side's changes also corrects or supersedes."""

        def outside(paths: Iterable[str]) -> list[str]:
            query = "SELECT 1 FROM changes WHERE fold = ? AND path = ?"
            return [path for path in paths if not self._db.all(query, as_key(fold_path(path)), as_key(path))]

        for number, record_id, stored in self._db.each(_CORRECTED):
            path = from_key(stored)
            holders = filter(None, map(view.get, outside(view.inbound(f"/{path}"))))
            if outside(by_prefix(view, "replaces", record_id)) or any(
                path in superseded_paths(holder) for holder in holders
            ):
                yield number

    def involve(self, keys: Iterable[int]) -> bool:
        """Involve the changes that have any of these keys. Says whether more are held than before."""
        before = len(self._held)
        if self:
            self._spread([], keys, [])
        return len(self._held) > before

    def _spread(self, numbers: Iterable[int], keys: Iterable[int], targets: Iterable[int]) -> None:
        """Involve these changes and those with these ``keys``, and hold those whose `path_key` is in ``targets``."""
        waiting, new_keys = list(numbers), list(keys)
        ends = [row for target in targets for row in self._ends("keys WHERE key = ?", target)]
        while waiting or new_keys or ends:
            if ends:
                number, is_simple = ends.pop()
                if not is_simple:
                    waiting.append(number)
                elif number not in self._held:
                    self._held.add(number)
                    waiting += (target for target, is_simple in self._targets(number) if not is_simple)
            elif new_keys:
                if (key := new_keys.pop()) not in self._keys:
                    self._keys.add(key)
                    waiting += (number for number, _ in self._ends("keys WHERE key = ?", key))
                    ends += self._ends("edges WHERE target = ?", key)
            elif (number := waiting.pop()) not in self._involved:
                self._involved.add(number)
                self._held.add(number)
                new_keys += (key for (key,) in self._db.all("SELECT key FROM keys WHERE number = ?", number))
                ends += self._targets(number)

    def _ends(self, rows: str, value: int) -> list[tuple[int, bool]]:
        """The number of the change in each of these rows, and whether it is simple."""
        query = f"SELECT number, is_simple FROM changes WHERE number IN (SELECT number FROM {rows})"
        return self._db.all(query, value)

    def _targets(self, number: int) -> list[tuple[int, bool]]:
        return self._ends("keys WHERE key IN (SELECT target FROM edges WHERE number = ?)", number)

    def __bool__(self) -> bool:
        return len(self._held) < self._count

    def others(self) -> list[list[Change]]:
        """The rest of each side's changes."""
        return [
            [change for at, change in enumerate(changes) if at in self._held]
            if self and side == self.side
            else list(changes)
            for side, changes in enumerate(self._changes)
        ]

    def _paths(self, condition: str, *values: str) -> Iterator[str]:
        query = f"SELECT number, path FROM changes WHERE {condition}"
        rows = self._db.each(query, *map(as_key, values)) if self else ()
        return (from_key(path) for number, path in rows if number not in self._held)

    def files(self) -> Iterator[str]:
        """The paths at which they leave a file."""
        return self._paths("has_new")

    def __contains__(self, path: str) -> bool:
        return path in self._paths("fold = ?", fold_path(path))

    def occupant(self, path: str) -> str | None:
        """As `HeadView.occupant`, but a path that they have vacated counts too."""
        folds = list(accumulate(fold_path(path).split("/"), "{}/{}".format))
        within = f"fold IN ({','.join('?' * len(folds))}) OR fold > ? AND fold < ?"
        return next(self._paths(within, *folds, f"{folds[-1]}/", f"{folds[-1]}0"), None)


class PlacesAmong(Places):
    """`Places` in which the paths of the bystanders are taken too."""

    def __init__(self, view: HeadView, bystanders: Bystanders) -> None:
        super().__init__(view)
        self._bystanders = bystanders

    def holder(self, path: str) -> str | None:
        return super().holder(path) or self._bystanders.occupant(path)
