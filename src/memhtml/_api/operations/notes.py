"""The operations that bring notes into a store, and write its records out as notes."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Annotated, NamedTuple

import attrs

from memhtml._api.encoding import answer, plain
from memhtml._api.memory import PERSONAL, Memory, own, team_of
from memhtml._api.operation import Answer
from memhtml._api.operations.filters import FILTER, resolved
from memhtml._api.operations.workspaces import other_workspace, workspace_named, workspace_to_fill
from memhtml._api.requests import Flag, Operand
from memhtml._core.os.threads import in_thread
from memhtml.head import Filter
from memhtml.store import FileRemark

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from memhtml._api.problems import Fx
    from memhtml.store import FilesExported, FilesImported, Store


class Import(NamedTuple):
    paths: Annotated[tuple[str, ...], Operand("PATH...", "files")]
    workspace: Annotated[
        str | None,
        Flag("The notes' project. auto is the current one, as its agent names it.", "NAME|auto", once=True),
    ] = None
    dry_run: Annotated[bool, Flag("Report what would be imported, and write nothing.")] = False


async def import_files(
    fx: Fx, store: Store, request: Import, clients: Sequence[str], progress: Callable[[int, int], None]
) -> Answer[FilesImported]:
    """Import, and warn if a project's own notes go to a workspace in which its agent does not look."""
    paths, name = request.paths, request.workspace
    name = await (
        workspace_named(fx, store.root, name) if request.dry_run else workspace_to_fill(fx, store, name)
    )
    done = await fx(
        store.import_files(paths, workspace=name, dry_run=request.dry_run, clients=clients, progress=progress)
    )
    if name and done.imported and (other := await in_thread(other_workspace, store.root, paths, name)):
        path, usual = other
        reason = (
            f"an agent in this repository uses the workspace {usual}, so it will not see notes in {name}. "
            f"Import with --workspace auto, or run `git config memhtml.workspace {shlex.quote(name)}` here"
        )
        done = attrs.evolve(done, warnings=(*done.warnings, FileRemark(path=path, reason=reason)))
    if not (team := await team_of(store)) or not team.store:
        return answer("notes.import", done)
    # Notes are often a person's own, and their records name the files that they came from.
    return Answer("notes.import", done, plain(done) | {"store": PERSONAL})


class Export(NamedTuple):
    """Without any criterion in ``where``, the archived records are exported too."""

    directory: Annotated[str, Operand("DIR", "files")]
    where: Annotated[Filter, FILTER]


async def export_files(
    fx: Fx, memory: Memory, request: Export, progress: Callable[[int, int], None]
) -> Answer[FilesExported]:
    """The team's records go in a folder of their own, since the two stores may have the same paths."""
    where = None if request.where == Filter() else await resolved(fx, own(memory).root, request.where)
    return answer("notes.export", await fx(memory.export_files(request.directory, where, progress=progress)))
