"""The operations that bring notes into a store, and write its records out as notes."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Any

import attrs

from memhtml._api.encoding import answer
from memhtml._api.operations.workspaces import other_workspace, workspace_named
from memhtml._core.os.threads import in_thread

if TYPE_CHECKING:
    from collections.abc import Sequence

    from memhtml._api.operation import Answer, Fx
    from memhtml.store import FilesExported, FilesImported, Store


async def import_files(
    fx: Fx, store: Store, paths: Sequence[str], workspace: str | None, **options: Any
) -> Answer[FilesImported]:
    """Import, and warn if a project's own notes go to a workspace in which its agent does not look."""
    from memhtml.store import FileRemark

    name = await workspace_named(fx, workspace)
    done = await fx(store.import_files(paths, workspace=name, **options))
    if name and done.imported and (other := await in_thread(other_workspace, paths, name)):
        path, usual = other
        reason = (
            f"an agent in this repository uses the workspace {usual}, so it will not see notes in {name}. "
            f"Import with --workspace auto, or run `git config memhtml.workspace {shlex.quote(name)}` here"
        )
        done = attrs.evolve(done, warnings=(*done.warnings, FileRemark(path=path, reason=reason)))
    return answer("notes.import", done)


async def export_files(fx: Fx, store: Store, directory: str, **options: Any) -> Answer[FilesExported]:
    return answer("notes.export", await fx(store.export_files(directory, **options)))
