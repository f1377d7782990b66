"""`Sources`: the stores that one read covers, and the names by which their records are told apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import attrs

from memhtml._core.head.conditions import Conditions
from memhtml._core.head.copies import held_among
from memhtml._core.head.outlines import Outline, outlines
from memhtml._values import cached_property
from memhtml.head import HeadView
from memhtml.record import Record

if TYPE_CHECKING:
    from memhtml._core.counters.usage import Usage
    from memhtml._core.lineage.authors import Authors
    from memhtml.effect import Raise
    from memhtml.store._branch import Branch
    from memhtml.store._failures import StoreFailure
    from memhtml.store._reading.states import States

T = TypeVar("T")
Opposed: TypeAlias = dict[tuple[str | None, str], list[Record]]


class Source:
    """One store at one commit. It has a ``name`` in a group, and a ``folder`` and ``authors`` if others write it too.

    The ``view`` of such a shared store has only the workspace of that folder.
    """

    def __init__(
        self,
        root: Path,
        view: HeadView,
        project: Path | None,
        name: str | None = None,
        folder: str | None = None,
        authors: Authors | None = None,
    ) -> None:
        self.root, self.view, self.project = root, view, project
        self.name, self.folder, self.authors = name, folder, authors

    @property
    def is_shared(self) -> bool:
        return self.folder is not None

    @cached_property
    def states(self) -> States:
        from memhtml.store._reading.states import States

        return States(self.root, self.project)


class Sources:
    """Gives each record its `Record.name`. For a store that is read alone, that is the path, and costs nothing.

    Its methods block. ``opposed`` is where `rivals_of` keeps its findings, which hold as long as the commits do.
    """

    def __init__(self, *members: Source, opposed: Opposed | None = None) -> None:
        self.members, self.opposed = members, {} if opposed is None else opposed
        self._is_alone = members[0].name is None
        self._by_name = {source.name: source for source in members}
        self._places: dict[str, tuple[Source, str]] = {}

    def of(self, record: Record) -> Source:
        """The source of a record that was `named` here."""
        return self._by_name[record.store]

    def others(self, source: Source) -> list[Source]:
        return [other for other in self.members if other is not source]

    def names(self, source: Source, paths: Sequence[str]) -> Sequence[str]:
        """The name for each of these paths of one source."""
        if self._is_alone or not paths:
            return paths
        taken = set().union(*(held_among(other.view, paths) for other in self.others(source)))
        names = [f"{source.name}:{path}" if path in taken else path for path in paths]
        self._places |= {name: (source, path) for name, path in zip(names, paths, strict=True)}
        return names

    def place(self, name: str) -> tuple[Source, str]:
        """The source and the path for a name that was given here, or by an earlier read of the same commits."""
        if self._is_alone:
            return self.members[0], name
        if name in self._places:
            return self._places[name]
        store, _, path = name.partition(":")
        if store in self._by_name:
            return self._by_name[store], path
        return next((source for source in self.members if source.view.get(name)), self.members[0]), name

    def named(self, source: Source, records: Iterable[Record]) -> list[Record]:
        """These records of one source, with their ``store`` and their name."""
        found = list(records)
        if self._is_alone:
            return found
        names = self.names(source, [record.path for record in found])
        return [_with_name(source, record, name) for record, name in zip(found, names, strict=True)]

    def get(self, name: str) -> Record | None:
        source, path = self.place(name)
        record = source.view.get(path)
        return record if self._is_alone or not record else _with_name(source, record, name)

    def outlines(self, conditions: Conditions) -> Iterator[list[Outline]]:
        """The outlines from every source, in pages, each with its name in place of its path."""
        for source in self.members:
            for page in outlines(source.view, conditions):
                if self._is_alone:
                    yield page
                else:
                    names = self.names(source, [outline.path for outline in page])
                    yield [outline._replace(path=name) for outline, name in zip(page, names, strict=True)]

    def signed(self, records: Sequence[Record]) -> list[Record]:
        """These named records, with the ``person`` of each that is from a shared store."""
        signed = list(records)
        for source in self.members:
            places = [at for at, record in enumerate(records) if record.store == source.name]
            if source.authors and places:
                people = source.authors.people(str(source.view.sha), [records[at] for at in places])
                for at, person in zip(places, people, strict=True):
                    signed[at] = attrs.evolve(records[at], person=person)
        return signed

    def usage(self, hashes: Iterable[tuple[str, str]]) -> Mapping[str, Usage]:
        """The counters, by name, of each pair of a name and a content hash that has been used."""
        from memhtml._core.counters.usage import usage_of  # late, to spare every other use of `Store` 2 ms

        if self._is_alone:
            return usage_of(self.members[0].root, hashes) or {}
        asked: dict[Source, list[tuple[str, str]]] = defaultdict(list)
        for name, content_hash in hashes:
            asked[self.place(name)[0]].append((name, content_hash))
        found = (usage_of(source.root, pairs) or {} for source, pairs in asked.items())
        return {name: used for usage in found for name, used in usage.items()}


async def consult(fx: Raise[StoreFailure], branch: Branch, reader: Callable[[Sources], T]) -> T:
    """`Branch.look`, for a reader that could read several stores."""
    return await branch.look(fx, lambda view: reader(Sources(Source(branch.root, view, branch.project))))


def _with_name(source: Source, record: Record, name: str) -> Record:
    if (record.store, record.name) == (source.name, name):
        return record
    return attrs.evolve(record, store=source.name, shares_path=name != record.path)
