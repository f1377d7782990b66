"""`Commits`: a whole history, of which only the shape is held in memory. It blocks, and raises ``OSError``."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from memhtml._core.git.history.log import Commit
from memhtml._core.os.scratch import Spill


class Commits(Mapping[str, Commit]):
    """Commits by id, each after its parents. ``shas`` has their order, and ``places`` the index of each in it."""

    def __init__(self) -> None:
        self.shas: list[str] = []
        self.places: dict[str, int] = {}
        self._parents: list[tuple[str, ...]] = []
        self._said = Spill[tuple[datetime, str]]()

    def add(self, commits: Iterable[Commit]) -> list[str]:
        """Add those that are new, which must come after their parents, and give their ids."""
        known = len(self.shas)
        for sha, parents, at, message in commits:
            if sha not in self.places:
                self._said[sha] = at, message
                self._parents.append(tuple(map(self._shared, parents)))
                self.places[sha] = len(self.shas)
                self.shas.append(sha)
        return self.shas[known:]

    def _shared(self, sha: str) -> str:
        """The equal string that is held already."""
        return self.shas[self.places[sha]] if sha in self.places else sha

    def parents(self, sha: str) -> tuple[str, ...]:
        """It is quicker than asking for the whole commit."""
        return self._parents[self.places[sha]]

    def reached(self, tips: Iterable[str]) -> list[str]:
        """The commits that ``tips`` reach, each after its parents."""
        awaited, found = set(tips), []
        for sha in reversed(self.shas):
            if sha in awaited:
                awaited.remove(sha)
                awaited.update(self.parents(sha))
                found.append(sha)
        return found[::-1]

    def __getitem__(self, sha: str) -> Commit:
        return Commit(sha, list(self.parents(sha)), *self._said[sha])

    def __contains__(self, sha: object) -> bool:
        return sha in self.places

    def __iter__(self) -> Iterator[str]:
        return iter(self.shas)

    def __len__(self) -> int:
        return len(self.shas)
