"""`Members`: the stores of a group, as far as it may read and change each."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from returns.io import IOFailure, IOResult

from memhtml._core.format.paths import workspace_folder
from memhtml._core.head.confinement import Confinement
from memhtml._core.lineage.authors import Authors
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory, StoreConfined
from memhtml.head import HeadView
from memhtml.store._branch import Branch
from memhtml.store._failures import StoreFailure
from memhtml.store._reading.sources import Opposed, Source, Sources
from memhtml.store._store import Store

if TYPE_CHECKING:
    from memhtml.store._changing.plan import Plan

T = TypeVar("T")

_MOST_OPPOSED = 10_000


class Members:
    """Each store twice, by its name: ``visible`` is for reading, and ``guarded`` for changing.

    Those differ from the store that was given only if it is ``shared``. The arguments are those of `StoreGroup`.
    """

    def __init__(
        self,
        stores: Mapping[str, Store],
        shared: Mapping[str, str],
        *,
        agent: bool,
        reviewed: Collection[str],
    ) -> None:
        self.visible, self.guarded = dict(stores), dict(stores)
        for name, workspace in shared.items():
            self.visible[name] = stores[name].confined_to(workspace)
            if not stores[name]._branch.inside:
                self.visible[name].index._inside = Confinement.of(workspace)._replace(is_secret=False)
            # That call gives a store with a branch of its own, which is as confined as the one given.
            self.guarded[name] = guarded = stores[name].for_remote_caller()
            guarded._branch.project = stores[name].project
            guarded._branch.rules = partial(_obey, name, Confinement.of(workspace), agent, name in reviewed)
            guarded._branch.spares_pins = agent
            if agent and name in reviewed:  # these two make no plan, so the rules would not see them
                vars(guarded).update(undo=partial(_refuse, name), purge=partial(_refuse, name))
        self._folders = {name: workspace_folder(workspace) for name, workspace in shared.items()}
        self._authors = {name: Authors(stores[name].root) for name in shared}
        self._opposed: tuple[list[str | None], Opposed] = [], {}

    async def consult(
        self, fx: Raise[StoreFailure], reader: Callable[[Sources], T], shas: Mapping[str, str] | None = None
    ) -> T:
        """`Branch.look`, for a reader of all the tips, or of ``shas``."""
        asked = [(store._branch, (shas or {}).get(name)) for name, store in self.visible.items()]
        return await Branch.look_together(fx, asked, lambda views: reader(self._sources(views)))

    def _sources(self, views: Sequence[HeadView]) -> Sources:
        tips, (last, opposed) = [view.sha for view in views], self._opposed
        if tips != last or len(opposed) > _MOST_OPPOSED:
            self._opposed = _, opposed = tips, {}
        members = (
            Source(store.root, view, store.project, name, self._folders.get(name), self._authors.get(name))
            for (name, store), view in zip(self.guarded.items(), views, strict=True)
        )
        return Sources(*members, opposed=opposed)


async def _refuse(name: str, /, *arguments: object, **keywords: object) -> IOResult[object, StoreConfined]:
    reason = f"only a person can undo or purge in the {name} store of this project"
    advice = "Ask the user to do it in their own terminal."
    return IOFailure(StoreConfined(operation="store.confined", reason=reason, advice=advice))


def _obey(
    name: str, inside: Confinement, agent: bool, reviewed: bool, fx: Raise[InvalidMemory], plan: Plan
) -> None:
    from memhtml.store._group.rules import obey_shared_rules  # late, since a read needs no planning

    obey_shared_rules(name, inside, agent, reviewed, fx, plan)
