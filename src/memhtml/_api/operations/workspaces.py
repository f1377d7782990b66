"""The workspace of the project in which the user, or an agent, works."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from memhtml._api.operation import Fx
from memhtml._core.format.paths import workspace_folder
from memhtml._core.git.project import project_name, top_level
from memhtml._core.os.files import failing_as
from memhtml._core.os.threads import in_thread


async def workspace_named(fx: Fx, name: str | None, folder: Path = Path()) -> str | None:
    """The workspace that an option names. ``auto`` is the project in ``folder``, which may be none."""
    if name is None or name.lower() != "auto":
        return name or None
    with failing_as(fx, "workspace.find"):
        return await in_thread(project_name, folder)


def other_workspace(paths: Iterable[str], workspace: str) -> tuple[str, str] | None:
    """The first path in the current repository, with that project's workspace, if it is not this one. It blocks."""
    with suppress(OSError):
        top, name = top_level(Path()), project_name(Path())
        if top and name and workspace_folder(name) != workspace_folder(workspace):
            inside = (it for it in paths if os.path.exists(it) and top_level(Path(it)) == top)
            return next(((it, name) for it in inside), None)
    return None
