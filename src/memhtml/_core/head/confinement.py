"""`Confinement`: the workspaces to which a caller is limited, and what it is shown of the records."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import attrs
from returns.io import IOFailure, IOResult

from memhtml._core.format.editors import remove_links, remove_meta, set_data
from memhtml._core.format.model import Record
from memhtml._core.format.paths import href_to_path, workspace_folders, workspace_of, workspace_problem
from memhtml._core.head.conditions import Condition, fold, in_workspaces
from memhtml._core.head.view import HeadView, narrowed
from memhtml._core.os.arguments import strings, wrong_argument
from memhtml.failures import StoreConfined


class Confinement(NamedTuple):
    """The workspaces as they were named, and their folded folders. The first takes a record that names none."""

    names: tuple[str, ...]
    folders: frozenset[str]
    is_secret: bool = True
    """False if the caller may know what is outside, and has only chosen not to read it."""

    @classmethod
    def of(cls, workspaces: str | Iterable[str], outer: "Confinement | None" = None) -> "Confinement":
        """Raises ``TypeError`` if there is no name, or one is blank or reaches beyond ``outer``."""
        names = strings(
            "workspaces", sorted(workspaces) if isinstance(workspaces, set | frozenset) else workspaces
        )
        if not names or any(map(workspace_problem, names)):
            raise wrong_argument("workspaces", "one or more names that are not blank", names)
        if outer and not all(fold(workspace_folders(name)[0]) in outer.folders for name in names):
            raise wrong_argument("workspaces", "among those to which the store is already confined", names)
        # Not the folder where release 1.0 filed a name, since that is another workspace's too.
        return cls(names, frozenset(fold(workspace_folders(name)[0]) for name in names))

    @property
    def condition(self) -> Condition:
        return in_workspaces(sorted(self.folders))

    def has_folder(self, folder: str | None) -> bool:
        return folder is not None and fold(folder) in self.folders

    def holds(self, path: str) -> bool:
        """Whether a record at this path, active or archived, is inside."""
        return self.has_folder(workspace_of(path)) and ".." not in path.split("/")

    def view(self, whole: HeadView) -> HeadView:
        """A view that has only the records inside, each as it is `shown`."""
        return narrowed(whole, self.condition, self.shown)

    def shown(self, record: Record) -> Record:
        """The record without what its head says of records outside."""
        if hidden := [edge for edge in record.links if not self.holds(href_to_path(edge.href))]:
            html = remove_links(record.html, [(edge.rel, edge.href) for edge in hidden])
            record = attrs.evolve(
                record, html=html, links=tuple(edge for edge in record.links if edge not in hidden)
            )
            if any(edge.rel == "supersedes" for edge in hidden):
                record = attrs.evolve(record, html=set_data(html, {"memhtml-replaces": None}), replaces=None)
        if record.superseded_by and not self.holds(href_to_path(record.superseded_by)):
            html = remove_meta(record.html, "memhtml-superseded-by")
            record = attrs.evolve(record, html=html, superseded_by=None)
        return record


def refusal(reason: str) -> StoreConfined:
    return StoreConfined(operation="store.confined", reason=reason, advice="Ask the store's owner.")


def refuse_all_but(target: object, allowed: Collection[str], reason: str = "") -> None:
    """Make each other public method of this one object fail, so that a method that is added later leaks nothing."""

    def refusing(name: str) -> object:
        async def refuse(*arguments: object, **keywords: object) -> IOResult[object, StoreConfined]:
            usual = f"{name} is about the whole store, and this caller is confined to some of its workspaces"
            return IOFailure(refusal(reason or usual))

        return refuse

    for name in dir(type(target)):
        if callable(getattr(type(target), name)) and not name.startswith("_") and name not in allowed:
            setattr(target, name, refusing(name))
