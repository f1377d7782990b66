"""List a store's workspaces, and rename one."""

from collections import Counter
from typing import ClassVar, Literal, TypeAlias, final

import attrs

from memhtml._core.format.paths import is_archived_path, workspace_folder, workspace_of, workspace_problem
from memhtml._core.format.text import quoted
from memhtml._core.git.process import off_loop
from memhtml._core.head.cache import no_commit
from memhtml._core.head.selection import each_path
from memhtml._core.landing.commits import Tip, message
from memhtml._core.lineage.projects import Register, register_at, renamed_entries
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory, TaggedFailure
from memhtml.failures.advice import Advice, operation, option
from memhtml.head import HeadView
from memhtml.store._branch import Branch
from memhtml.store._changing.plan import Plan
from memhtml.store._changing.renaming import Renaming, plan_renaming, with_the_archive
from memhtml.store._failures import StoreFailure, WriteFailure


@final
@attrs.frozen(kw_only=True)
class Workspace:
    """The records under ``projects/<folder>/``, and the names of the projects that are known to use them."""

    name: str
    folder: str
    active: int
    archived: int
    projects: tuple[str, ...]


@final
@attrs.frozen(kw_only=True)
class WorkspaceRenamed:
    """``moved`` active records went from ``old`` to ``new``. ``folded`` more were archived, since ``new`` had them."""

    old: str
    new: str
    moved: int
    folded: int
    commit_sha: str | None
    warnings: tuple[str, ...] = ()


@final
@attrs.frozen(kw_only=True)
class WorkspaceNotFound(TaggedFailure):
    """The store has no workspace called ``name``."""

    tag: ClassVar[Literal["workspace.not-found"]] = "workspace.not-found"
    code: ClassVar[str] = "ERR_WORKSPACE_NOT_FOUND"
    name: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (Advice("See which there are with ", operation("workspace list"), "."),)

    def __str__(self) -> str:
        return f"there is no workspace {quoted(self.name)}"


@final
@attrs.frozen(kw_only=True)
class WorkspaceExists(TaggedFailure):
    """The workspace ``name`` has records or a project already, and no merge was asked for."""

    tag: ClassVar[Literal["workspace.exists"]] = "workspace.exists"
    code: ClassVar[str] = "ERR_WORKSPACE_EXISTS"
    name: str

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (Advice("Choose another name, or join the two with ", option("merge"), "."),)

    def __str__(self) -> str:
        return f"the workspace {quoted(self.name)} exists already"


RenameFailure: TypeAlias = WorkspaceNotFound | WorkspaceExists | WriteFailure
"""How `Store.rename_workspace` can fail."""


async def workspaces_of(fx: Raise[StoreFailure], branch: Branch) -> tuple[Workspace, ...]:
    sha = await branch.tip(fx)
    register = await fx(off_loop("ls-tree", register_at, branch.root, sha))
    return tuple((await branch.look(fx, lambda view: _by_folder(view, register), sha)).values())


def _by_folder(view: HeadView, register: Register) -> dict[str, Workspace]:
    counts = Counter((workspace_of(path), is_archived_path(path)) for path in each_path(view))
    names = {folder: folder for folder, _ in counts if folder}
    projects: dict[str, set[str]] = {}
    for entry in sorted(register.entries.values()):
        if not entry.former:
            projects.setdefault(entry.folder, set()).add(entry.name)
        if not entry.former or entry.folder in names:
            names[entry.folder] = entry.workspace
    return {
        folder: Workspace(
            name=name,
            folder=folder,
            active=counts[folder, False],
            archived=counts[folder, True],
            projects=tuple(sorted(projects.get(folder, ()))),
        )
        for folder, name in sorted(names.items())
    }


async def rename(
    fx: Raise[RenameFailure], branch: Branch, old: str, new: str, merge: bool
) -> WorkspaceRenamed:
    if workspace_problem(new) or not new.isprintable() or len(new) > 200:
        fx.fail(
            InvalidMemory(reasons=("a workspace's name is one line of up to 200 characters, and not blank",))
        )

    async def work(tip: Tip) -> WorkspaceRenamed:
        sha = tip.sha or fx.fail(no_commit(tip.ref))
        register = await fx(off_loop("ls-tree", register_at, branch.root, sha))
        known = await branch.look(fx, lambda view: _by_folder(view, register), sha)
        # A folder that was made by hand has a name that no workspace folds to.
        source = known.get(old) or known.get(workspace_folder(old)) or fx.fail(WorkspaceNotFound(name=old))
        target = workspace_folder(new)
        exists = target in known and target != source.folder
        if exists and not merge:
            fx.fail(WorkspaceExists(name=known[target].name))
        name = known[target].name if exists and new == target else new

        def planning(plan: Plan) -> Renaming:
            plan.screen.check(fx, {"the workspace": new})
            return plan_renaming(fx, plan, source.folder, target)

        renaming, staged = await branch.prepare(fx, tip, planning)
        files = await in_thread(with_the_archive, fx, renaming, staged.files, source.folder, target)
        files = {**files, **renamed_entries(register, source.folder, name)}
        text = message("rename", f"{source.name} -> {name}")
        return WorkspaceRenamed(
            old=source.name,
            new=name,
            moved=renaming.moved,
            folded=renaming.folded,
            commit_sha=await tip.commit(files, text) if files else None,
            warnings=renaming.plan.screen.warnings,
        )

    await branch.warm(fx)
    return await branch.at_tip(fx, work)
