"""The operations that list workspaces and rename one."""

from typing import Annotated, NamedTuple

import attrs

from memhtml._api.encoding import answer, plain
from memhtml._api.memory import team_of
from memhtml._api.operation import Answer
from memhtml._api.operations.workspaces import workspace_named
from memhtml._api.problems import Fx, refuse
from memhtml._api.requests import Flag, Operand
from memhtml._core.format.paths import workspace_folder
from memhtml.store import Store, Workspace, WorkspaceRenamed


async def list_workspaces(fx: Fx, store: Store) -> Answer[tuple[Workspace, ...]]:
    found, here = await fx(store.workspaces()), await workspace_named(fx, store.root, "auto")
    current = workspace_folder(here) if here else None
    rows = [plain(workspace) | {"current": workspace.folder == current} for workspace in found]
    return Answer("workspace.list", found, {"workspaces": rows})


class Rename(NamedTuple):
    old: Annotated[str, Operand()]
    new: Annotated[str, Operand()]
    merge: Annotated[bool, Flag("If NEW exists, add the records to it.")] = False


async def rename(fx: Fx, store: Store, request: Rename) -> Answer[WorkspaceRenamed]:
    old, new = [await workspace_named(fx, store.root, name) for name in (request.old, request.new)]
    if old is None or new is None:
        refuse(fx, "name both workspaces; in the home folder, auto stands for none")
    done, team = await fx(store.rename_workspace(old, new, merge=request.merge)), await team_of(store)
    if team and team.store and workspace_folder(old) == workspace_folder(team.workspace):
        warning = (
            "only your personal records moved. This project keeps the workspace that its team's file names, so "
            "its agents no longer find them"
        )
        done = attrs.evolve(done, warnings=(*done.warnings, warning))
    return answer("workspace.renamed", done)
