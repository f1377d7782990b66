"""The many new records of one side that a merge takes as they are, and so need not hold. It raises ``OSError``."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from memhtml._core.format.paths import fold_path
from memhtml._core.git.listing import Changes, batched
from memhtml._core.git.objects import Change
from memhtml._core.lineage.files import Records, record_files
from memhtml._core.os.scratch import Scratch, as_key, from_key
from memhtml._core.planning.places import Places
from memhtml.head import HeadView

_FEW = 1000
_BATCH = 1000


class Bystanders:
    """The paths of the larger side's new records that are not among ``records``, and that nothing else displaces.

    ``side`` is the index of that side, or 0 if it is small. ``others`` has the rest of each side's changes.
    """

    def __init__(self, changes: Sequence[Changes], records: Records) -> None:
        self.side, self._db = 0, None
        if max(map(len, changes)) <= _FEW:
            self.others = [list(side) for side in changes]
            return
        self.side = int(len(changes[1]) > len(changes[0]))
        self._db = Scratch(
            "CREATE TABLE files (fold BLOB, path BLOB, PRIMARY KEY (fold, path)) WITHOUT ROWID"
        )
        few, kept = list(changes[1 - self.side]), list[Change]()
        met = {fold_path(change.path) for change in few} | {fold_path(path) for path, _ in records}
        for batch in batched(changes[self.side], _BATCH):
            added = record_files(change for change in batch if not change.old)
            apart = {path: fold for path, _ in added if (fold := fold_path(path)) not in met}
            rows = ((as_key(fold), as_key(path)) for path, fold in apart.items())
            self._db.for_each("INSERT INTO files VALUES (?, ?)", rows)
            kept += (change for change in batch if change.path not in apart)
        self.others = [few, kept] if self.side else [kept, few]

    def _paths(self, condition: str, *values: str) -> Iterator[str]:
        query = f"SELECT path FROM files WHERE {condition}"
        return (
            from_key(path) for (path,) in (self._db.each(query, *map(as_key, values)) if self._db else ())
        )

    def __iter__(self) -> Iterator[str]:
        return self._paths("1")

    def __contains__(self, path: str) -> bool:
        return path in self._paths("fold = ?", fold_path(path))

    def occupant(self, path: str) -> str | None:
        """As `HeadView.occupant`."""
        folds = list(accumulate(fold_path(path).split("/"), "{}/{}".format))
        within = f"fold IN ({','.join('?' * len(folds))}) OR fold > ? AND fold < ? LIMIT 1"
        return next(self._paths(within, *folds, f"{folds[-1]}/", f"{folds[-1]}0"), None)


class PlacesAmong(Places):
    """`Places` in which the paths of the bystanders are taken too."""

    def __init__(self, view: HeadView, bystanders: Bystanders) -> None:
        super().__init__(view)
        self._bystanders = bystanders

    def holder(self, path: str) -> str | None:
        return super().holder(path) or self._bystanders.occupant(path)
