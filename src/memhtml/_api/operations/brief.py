"""The brief that an agent starts with: the store's, and then the journal's."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from returns.result import Failure

from memhtml._api.memory import TEAM, Memory, own
from memhtml._api.operation import Answer, tool
from memhtml._api.operations.workspaces import checked_workspace, is_auto
from memhtml._api.problems import Fx
from memhtml._api.requests import Argument, Between, Flag
from memhtml._core.format.paths import workspace_folder
from memhtml._core.format.text import quoted
from memhtml._core.git.project import project_with_team
from memhtml._core.git.project.journals import claim_of_another, may_have_journal
from memhtml._core.git.project.membership import missing_file
from memhtml._core.git.project.submodules import superproject
from memhtml._core.os.threads import in_thread
from memhtml.effect import split
from memhtml.store import DEFAULT_BRIEF_BUDGET, MIN_BRIEF_BUDGET, Filter, Store

if TYPE_CHECKING:
    from memhtml.store import Brief as Made
    from memhtml.store import ProjectWorkspace

MIN_BUDGET = 2 * MIN_BRIEF_BUDGET
# Nothing of a project's file is quoted, since it is not trusted.
_TO_JOIN = "\nThis project has a team memory to join. Tell the user, who can run `memhtml team join`.\n"
_REFUSED = "\nThis project's team memory cannot be used. Tell the user: `memhtml team status` says why.\n"


class Brief(NamedTuple):
    workspace: Annotated[
        str | None,
        Flag("The project. [default: auto, the current one]", "NAME|auto"),
        Argument(may_be_empty=True),
    ] = None
    budget: Annotated[
        int,
        Between(MIN_BUDGET),
        Flag("The most characters to print.", "CHARS"),
        Argument(f"In characters, at least {MIN_BUDGET}."),
    ] = DEFAULT_BRIEF_BUDGET


@tool("memory_brief", "reads")
async def brief(
    fx: Fx, memory: Memory, request: Brief, folder: Path = Path(), *, is_final: bool = True
) -> Answer[str]:
    """Call at the start of a run, unless you were shown it: the user's preferences, and this project's main facts,
    open tasks, conflicts and journal."""
    store, name, budget = own(memory), checked_workspace(fx, request.workspace), request.budget
    here: ProjectWorkspace | None
    if store.project is None:  # the folder is not its caller's
        here, name = None, None if is_auto(name) else name
    elif is_auto(name):
        here = found = await fx(store.workspace_for(folder, remember="if-used"))
        name = found.name
    else:
        here = split(await store.workspace_for(folder)).value_or(None)
    journal = await _journal_part(folder, budget // 3) if store.project else ""
    nearby = await _team_part(store, folder, is_final)
    if name and here and name == here.name:
        for line in (await in_thread(_outer_part, store.root, folder), *map(_other_part, here.others[:3])):
            if len(nearby + line + journal) <= budget - MIN_BRIEF_BUDGET:
                nearby += line
    made = await _made(fx, memory, name, budget - len(nearby + journal))
    if journal and len(made.markdown + nearby + journal) > budget:  # pinned records come before the journal
        journal = "\nThe journal did not fit. Read it with `memhtml journal brief`.\n"
        made = await _made(fx, memory, name, budget - len(nearby + journal))
    markdown = made.markdown + nearby + journal
    if (
        is_final
        and not isinstance(memory, Store)
        and workspace_folder(made.workspace or "") == workspace_folder(memory.shared[TEAM])
    ):
        from memhtml._api.briefed import note_briefed

        await in_thread(note_briefed, memory.stores[TEAM].root, made.head_shas[TEAM])
    data = {
        "markdown": markdown,
        "workspace": made.workspace,
        "shown": len(made.paths),
        "omitted": made.omitted,
    }
    return Answer("memory.brief", markdown, data)


async def _made(fx: Fx, memory: Memory, workspace: str | None, budget: int) -> Made:
    if isinstance(memory, Store):
        return await fx(memory.brief(workspace=workspace, budget=budget, local_times=True))
    from memhtml._api.briefed import last_briefed

    last = await in_thread(last_briefed, memory.stores[TEAM].root)
    # A server that was given no workspace still runs in the team's project.
    where = Filter(workspace=workspace or memory.shared[TEAM], include_unfiled=not workspace)
    return await fx(
        memory.brief(where, budget=budget, local_times=True, since={TEAM: last} if last else None)
    )


async def _team_part(store: Store, folder: Path, is_final: bool) -> str:
    """What the person must hear of the project's team. A brief that ``is_final`` is one that they will be given."""
    if store.project is None:
        return ""
    if not project_with_team(folder):
        missing = missing_file(store.root, folder)
        return f"\nTell the user: {missing}\n" if missing else ""
    found = split(await store.team(folder))
    if isinstance(found, Failure):
        return _REFUSED
    if not (team := found.unwrap()):
        return ""
    if not team.store:
        return _TO_JOIN
    notice = await team.notice() if is_final else None
    return f"\nTell the user: {notice}\n" if notice else ""


def _other_part(other: str) -> str:
    return (
        f"\nThe workspace {quoted(other)} has records that may be this project's. Tell the user: if they are, "
        f"`memhtml workspace rename {workspace_folder(other)} auto --merge` brings them here.\n"
    )


def _outer_part(root: Path, folder: Path) -> str:
    """In the brief of a submodule, a line that names the workspace of the project around it. It blocks."""
    from memhtml._core.lineage.projects import workspace_in  # only `auto` needs it

    with suppress(OSError):
        outer = superproject(folder)
        if outer and (name := workspace_in(root, outer)):
            return f"\nThis is a submodule. The project around it has the workspace {quoted(name)}.\n"
    return ""


def _left_journal_part(folder: Path) -> str:
    """A line about a journal that may be this project's. It blocks."""
    if not (claim := claim_of_another(folder)):
        return ""
    return (
        "\nAn earlier repository at this path left a journal. Tell the user: if it is this project's, "
        f"deleting the file {claim} brings it back.\n"
    )


async def _journal_part(folder: Path, budget: int) -> str:
    """The journal's brief, if it has open entries. A journal that cannot be read costs the brief one line."""
    if not await in_thread(may_have_journal, folder):
        return await in_thread(_left_journal_part, folder)
    from memhtml import journal  # late, since it would add a tenth to the hook of a project that has none

    opened, budget = split(await journal.open_journal(folder)), max(budget, journal.MIN_BUDGET)
    made = opened if isinstance(opened, Failure) else split(await opened.unwrap().brief(budget=budget))
    if isinstance(made, Failure):
        trouble = " ".join(str(made.failure()).split())[:300]
        return "" if isinstance(made.failure(), journal.RepositoryNotFound) else f"\nNo journal: {trouble}\n"
    found = made.unwrap()
    return f"\n{found.markdown}" if found.whole or found.shortened or found.omitted else ""
