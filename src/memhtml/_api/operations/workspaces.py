"""The workspace of the project in which the user, or an agent, works."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from memhtml._api.problems import Fx
from memhtml._api.requests import Flag
from memhtml._core.format.paths import workspace_folder
from memhtml._core.git.project import project_name, top_level
from memhtml._core.os.files import failing_as
from memhtml._core.os.threads import in_thread

OnlyWorkspace = Annotated[
    str | None, Flag("Only this workspace. auto is the current project.", "NAME|auto", once=True)
]


def is_auto(name: str | None) -> bool:
    """Whether the name stands for the current project's workspace."""
    return name is not None and name.strip().lower() == "auto"


async def workspace_named(fx: Fx, name: str | None, folder: Path = Path()) -> str | None:
    """The workspace that an option names. ``auto`` is the project in ``folder``, which may be none."""
    if not is_auto(name):
        return name or None
    with failing_as(fx, "workspace.find"):
        return await in_thread(project_name, folder)


def other_workspace(paths: Iterable[str], workspace: str) -> tuple[str, str] | None:
    """The first path in the current repository, with that project's workspace, if it is not this one. It blocks."""
    with suppress(OSError):
        top, name = top_level(Path()), project_name(Path())
        if top and name and workspace_folder(name) != workspace_folder(workspace):
            inside = (path for path in paths if os.path.exists(path) and top_level(Path(path)) == top)
            return next(((path, name) for path in inside), None)
    return None
