"""Find the workspace that belongs to a project, and enter the project in the register."""

from __future__ import annotations

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Literal, final

import attrs

from memhtml._core.git.process import GitFx, off_loop
from memhtml._core.git.project import Project
from memhtml._core.head.cache import no_commit
from memhtml._core.lineage.projects import Recognition, project_for, register_at
from memhtml._core.os.files import failing_as
from memhtml._core.os.threads import in_thread
from memhtml._values import frozen
from memhtml.effect import Do, Raise
from memhtml.effect.events import logger
from memhtml.store._branch import Branch
from memhtml.store._failures import StoreFailure

if TYPE_CHECKING:
    from memhtml._core.landing.commits import Tip, TipFailure

_WAIT_OF_A_READER = timedelta(seconds=0.5)


@final
@frozen(kw_only=True)
class ProjectWorkspace:
    """A project's workspace, which is ``None`` in the home folder.

    ``others`` have records that may be the project's too: it used them before, or it resembles their project.
    """

    name: str | None
    others: tuple[str, ...] = ()


async def workspace_for(
    fx: Raise[StoreFailure], branch: Branch, folder: Path, remember: Literal["never", "if-used", "always"]
) -> ProjectWorkspace:
    with failing_as(fx, "workspace.find"):
        project = await in_thread(project_for, branch.root, folder)
    if project is None:
        return ProjectWorkspace(name=None)

    def look(git_fx: GitFx) -> tuple[ProjectWorkspace, bool]:
        found = Recognition(project, register_at(git_fx, branch.root, branch.ref or "HEAD"))
        is_wanted = remember == "always" or (remember == "if-used" and found.has_records)
        answer = ProjectWorkspace(name=found.workspace, others=found.others())
        return answer, is_wanted and found.new_entry() is not None

    answer, is_new = await fx(off_loop("ls-tree", look))
    if not is_new:
        return answer
    with Do["TipFailure"]() as noting:
        writer = branch if remember == "always" else attrs.evolve(branch, wait=_WAIT_OF_A_READER)
        return attrs.evolve(answer, name=await _enter(noting, writer, project))
    logger().info("the project was not entered in the register: %s", noting.failure)
    return answer


async def _enter(fx: Raise[TipFailure], branch: Branch, project: Project) -> str:
    """Enter the project in the register. Its workspace is chosen again under the lock, where no other can take it."""
    from memhtml._core.landing.commits import message  # late, since the hook mostly finds its project entered

    async def work(tip: Tip) -> str:
        sha = tip.sha or fx.fail(no_commit(tip.ref))
        found = Recognition(project, await fx(off_loop("ls-tree", register_at, branch.root, sha)))
        if entry := await in_thread(found.new_entry):
            await tip.commit(
                dict([entry.as_file()]), message("project", f"{entry.name} uses {entry.workspace}")
            )
        return found.workspace

    return await branch.at_tip(fx, work)
