"""The rule that says which file after a commit is which record before it. It does no I/O.

Two files that both have ids are one record if the ids say so, and never otherwise. Where either has none, the commit
itself is the evidence: it must have taken one away and brought the other, and the two must have

- the same article, and the same creation time or workspace; or else
- two of these three: the same path, the same creation time, and mostly the same text.

If several files fit equally well, none is taken. A title is never a sign.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from posixpath import basename
from typing import Generic, Protocol, TypeAlias, TypeVar

from memhtml._core.format.paths import parse_slot, workspace_of
from memhtml._core.git.objects import Change
from memhtml._core.lineage.files import File
from memhtml._core.lineage.ids import Identified, id_of, ids_of, stem_of

_ALIKE = 0.5  # the share that git, too, asks of a renamed file
_MOST_RIVALS = 200


class Comparable(Identified, Protocol):
    """A file of a record. Its ``text`` is asked for only if a record with no id was edited."""

    @property
    def title(self) -> str: ...
    @property
    def text(self) -> str: ...


R = TypeVar("R", bound=Comparable)
_Keys: TypeAlias = Callable[[Comparable], Iterable[Hashable]]
_Place: TypeAlias = Callable[[Comparable], Hashable]


def home(path: str) -> str:
    """The path itself or, for an archive slot, the path from which its record was archived."""
    return slot.original if (slot := parse_slot(path)) else path


def _path(record: Comparable) -> str:
    return record.path


def _archived_from(record: Comparable) -> str | None:
    return slot.original if (slot := parse_slot(record.path)) else None


def _name_and_article(record: Comparable) -> tuple[str, str]:
    return basename(record.path), record.content_hash


def _article_in_workspace(record: Comparable) -> list[Hashable]:
    return [(record.content_hash, workspace_of(record.path))]


def _anywhere(_: Comparable) -> bool:
    return True


# What must be equal in the old file and in the new, from the nearest. An archived copy is nearer than one written anew.
_SAME_HOME: Sequence[tuple[_Place, _Place]] = ((_path, _archived_from), (_path, _path))
_NEAREST_FIRST: Sequence[tuple[_Place, _Place]] = (
    *_SAME_HOME,
    (_name_and_article, _name_and_article),
    (_anywhere, _anywhere),
)


class Pairing(Generic[R]):
    """Moves files from ``gone`` and ``came``, which are by path, into ``pairs``."""

    def __init__(self, before: Iterable[R], after: Iterable[R]) -> None:
        self.gone = {record.path: record for record in before}
        self.came = {record.path: record for record in after}
        self.pairs: list[tuple[R, R]] = []

    def by_one_commit(self) -> "Pairing[R]":
        """Apply the whole rule."""
        self._match_ids(_NEAREST_FIRST)
        self._match(lambda record: [stem_of(id_of(record))], [(_path, _path)])  # a copy that was parted
        self._match(lambda record: [(record.content_hash, record.created_at)], _NEAREST_FIRST, _lack_an_id)
        self._match(_article_in_workspace, _NEAREST_FIRST, _lack_an_id)
        for old, new in _rewritten(list(self.gone.values()), self.came):
            if old.path in self.gone and new.path in self.came:
                self._take(old, new)
        return self

    def as_duplicates(self) -> "Pairing[R]":
        """Add what a merge by release 1.1 did: it dropped one of two copies of a fact, and kept no note of its id."""
        self._match(_article_in_workspace, _NEAREST_FIRST)
        return self

    def by_many_commits(self) -> "Pairing[R]":
        """Apply the part of the rule that holds whatever the commits in between did."""
        self._match_ids(_SAME_HOME)
        # With no id, the same article somewhere else may be another record that was written in the same second.
        self._match(lambda record: [id_of(record)], [(_anywhere, _anywhere)], _gives_an_id)
        return self

    def _match_ids(self, places: Sequence[tuple[_Place, _Place]]) -> None:
        self._match(lambda record: [id_of(record)], places)
        self._match(lambda record: [id_of(record), *record.former_ids], places)

    def _match(
        self,
        keys: _Keys,
        places: Sequence[tuple[_Place, _Place]],
        fits: Callable[[R, R], bool] | None = None,
    ) -> None:
        for old_place, new_place in places:
            if not (self.gone and self.came):
                return
            arrivals = _alone(self.came.values(), keys, new_place)
            for key, old in _alone(self.gone.values(), keys, old_place).items():
                new = arrivals.get(key)
                if new and old.path in self.gone and new.path in self.came and (not fits or fits(old, new)):
                    self._take(old, new)

    def _take(self, old: R, new: R) -> None:
        self.pairs.append((self.gone.pop(old.path), self.came.pop(new.path)))


def _alone(records: Iterable[R], keys: _Keys, place: _Place) -> dict[Hashable, R]:
    """The records by each key and place that no other has."""
    groups: dict[Hashable, list[R]] = defaultdict(list)
    for record in records:
        if where := place(record):
            for key in keys(record):
                groups[key, where].append(record)
    return {key: group[0] for key, group in groups.items() if len(group) == 1}


def may_pair(old: Comparable, new: Comparable) -> bool:
    """Whether the rule could find these to be one record, whichever other files the commit changed."""
    if not {stem_of(known) for known in ids_of(old)}.isdisjoint(map(stem_of, ids_of(new))):
        return True
    signs = (old.path == new.path, old.created_at == new.created_at, old.content_hash == new.content_hash)
    return _lack_an_id(old, new) and any(signs)


def _lack_an_id(old: Comparable, new: Comparable) -> bool:
    return not (old.id and new.id)


def _gives_an_id(_: Comparable, new: Comparable) -> bool:
    return bool(new.id)


def _rewritten(gone: Sequence[R], came: Mapping[str, R]) -> list[tuple[R, R]]:
    """The pairs that have two of the three signs, the most alike first."""
    born: dict[str, list[R]] = defaultdict(list)
    for new in came.values():
        born[new.created_at].append(new)
    pieces: dict[tuple[bool, str], set[str]] = {}

    def pieces_of(record: R, is_new: bool) -> set[str]:
        if (is_new, record.path) not in pieces:
            pieces[is_new, record.path] = _pieces(record.text)
        return pieces[is_new, record.path]

    def candidates(old: R) -> Iterator[R]:
        if old.path in came:
            yield came[old.path]
        if min(len(born[old.created_at]), len(gone)) <= _MOST_RIVALS:
            yield from (new for new in born[old.created_at] if new.path != old.path)

    ranked, titles = [], {old.title for old in gone}
    for old in gone:
        for new in (new for new in candidates(old) if _lack_an_id(old, new)):
            first, second = pieces_of(old, False), pieces_of(new, True)
            share = 2 * len(first & second) / (len(first) + len(second))
            other_signs = (new.path == old.path) + (new.created_at == old.created_at)
            # Records of one batch share their creation time, so one that took another's path has two signs too.
            is_anothers = new.title != old.title and new.title in titles
            if share >= _ALIKE or (other_signs == 2 and not is_anothers):
                ranked.append(((share < _ALIKE, -other_signs / 10 - share, old.path, new.path), old, new))
    return [(old, new) for _, old, new in sorted(ranked, key=lambda entry: entry[0])]


def _pieces(text: str) -> set[str]:
    """Runs of three characters, which compare texts in any script."""
    text = f"  {text}  "
    return {text[at : at + 3] for at in range(len(text) - 2)}


def pairing_of(changes: Iterable[Change], records: Mapping[File, R]) -> Pairing[R]:
    """The records before and after a diff, not yet paired."""
    before, after = [], []
    for path, old, new in changes:
        if old and (path, old) in records:
            before.append(records[path, old])
        if new and (path, new) in records:
            after.append(records[path, new])
    return Pairing(before, after)


def same_records(some: Iterable[R], others: Iterable[R]) -> list[tuple[R, R]]:
    """The files that are one record in two commits with no past in common. Only an id can tell that."""
    with_ids = ([record for record in side if record.id] for side in (some, others))
    return Pairing(*with_ids).by_many_commits().pairs


def paired(changes: Iterable[Change], records: Mapping[File, R]) -> list[tuple[R | None, R | None]]:
    """Each record before and after one commit, the new ones first. ``None`` stands where it was absent."""
    found = pairing_of(changes, records).by_one_commit()
    written = [(None, record) for record in found.came.values()]
    removed = [(record, None) for record in found.gone.values()]
    return [*written, *sorted(found.pairs, key=_least_changed_first), *removed]


def _least_changed_first(pair: tuple[Comparable, Comparable]) -> tuple[bool, bool, bool, str]:
    old, new = pair
    return (
        old.content_hash != new.content_hash,
        home(old.path) != home(new.path),
        old.path != new.path,
        old.path,
    )
