"""The workspace of the project in which the user, or an agent, works."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from memhtml._api.problems import Fx, refuse
from memhtml._api.requests import Flag
from memhtml._core.format.paths import workspace_folder, workspace_problem
from memhtml._core.git.project import top_level
from memhtml._core.os.files import failing_as
from memhtml._core.os.threads import in_thread

if TYPE_CHECKING:
    from memhtml.store import Store

OnlyWorkspace = Annotated[
    str | None, Flag("Only this workspace. auto is the current project.", "NAME|auto", once=True)
]


def is_auto(name: str | None) -> bool:
    """Whether the name stands for the current project's workspace."""
    return name is not None and name.strip().lower() == "auto"


def checked_workspace(fx: Fx, name: str | None) -> str | None:
    """The name, unless it is blank. An unset shell variable must not stand for the whole store."""
    if name is not None and (problem := workspace_problem(name)):
        refuse(fx, problem)
    return name


async def workspace_named(fx: Fx, root: Path, name: str | None, folder: Path = Path()) -> str | None:
    """The workspace that an option names. ``auto`` is that of the project in ``folder``, which may be none.

    It only reads the store at ``root``. Before a write, ask `workspace_to_fill`.
    """
    if not is_auto(name):
        return checked_workspace(fx, name)
    from memhtml._core.lineage.projects import workspace_in  # only `auto` needs it

    with failing_as(fx, "workspace.find"):
        return await in_thread(workspace_in, root, folder)


async def workspace_to_fill(fx: Fx, store: Store, name: str | None) -> str | None:
    """`workspace_named`, for new records. The store remembers the project, so that no other takes its workspace."""
    if is_auto(name):
        return (await fx(store.workspace_for(Path(), remember="always"))).name
    return await workspace_named(fx, store.root, name)


def other_workspace(root: Path, paths: Iterable[str], workspace: str) -> tuple[str, str] | None:
    """The first path in the current repository, with that project's workspace, if it is not this one. It blocks."""
    from memhtml._core.lineage.projects import workspace_in  # few commands need it

    with suppress(OSError):
        top, name = top_level(Path()), workspace_in(root, Path())
        if top and name and workspace_folder(name) != workspace_folder(workspace):
            inside = (path for path in paths if os.path.exists(path) and top_level(Path(path)) == top)
            return next(((path, name) for path in inside), None)
    return None
