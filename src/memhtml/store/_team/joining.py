"""Start a team's memory, join one, and leave it."""

from __future__ import annotations

import json
import math
import os
import shlex
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, final

import attrs
from returns.result import Failure

from memhtml._core.format.paths import workspace_folder
from memhtml._core.format.text import quoted
from memhtml._core.git.process import is_repository, off_loop
from memhtml._core.git.project import TEAM_FILE, membership, project_in, project_top
from memhtml._core.git.project.membership import Terms
from memhtml._core.git.remote import team_clone
from memhtml._core.landing.commits import message
from memhtml._core.os.files import failing_as, write_atomically
from memhtml._core.os.flock import KernelLock
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise, split
from memhtml.head import HeadView
from memhtml.store._failures import CorrectFailure, InitFailure
from memhtml.store._team.cloning import Cloning
from memhtml.store._team.failures import NoTeam, TeamRefused
from memhtml.store._team.status import proposed_in
from memhtml.store._team.team import Team
from memhtml.store._team.terms import (
    address_problem,
    read_terms,
    terms_problem,
    without_credentials,
)
from memhtml.store._team.transfer import copy_of, copy_records
from memhtml.store._upkeep.workspaces import RenameFailure
from memhtml.sync import SyncFailure

if TYPE_CHECKING:
    from memhtml.store import Store

JoinFailure: TypeAlias = TeamRefused | NoTeam | InitFailure | SyncFailure | RenameFailure | CorrectFailure
"""How `Store.init_team` and `Store.join_team` can fail."""
LeaveFailure: TypeAlias = NoTeam | CorrectFailure
"""How `Store.leave_team` can fail."""

_FILE = """\
# This project's team memory. To use it, install memhtml and run `memhtml team join` here.
remote = {remote}
branch = {branch}
workspace = {workspace}
# With "propose", what agents learn stays personal until someone runs `memhtml share`.
write = {write}
"""


@final
@attrs.frozen(kw_only=True)
class Joined:
    """The ``team`` that was joined. ``created`` says that this call made its store."""

    team: Team
    created: bool = False
    warnings: tuple[str, ...] = ()


@final
@attrs.frozen(kw_only=True)
class Left:
    """The clone stays at ``root``. ``kept`` are the personal copies of the records that it could not send."""

    root: Path
    kept: tuple[str, ...]
    warnings: tuple[str, ...] = ()


async def top_of(fx: Raise[NoTeam], folder: Path | None) -> Path:
    top = await in_thread(project_top, folder) if folder else None
    return top or fx.fail(
        NoTeam(reason="this is not a git project", advice="Run it in the project's folder.")
    )


async def planned(
    fx: Raise[JoinFailure], personal: Store, remote: str | None, branch: str, name: str | None, propose: bool
) -> tuple[Team, str]:
    """The team that `start` would make, and the address as the person gave it. Nothing is contacted or changed."""
    top = await top_of(fx, personal.project)
    remotes = await fx(off_loop("remote", team_clone.remotes_of, top))
    if remote is None and "origin" not in remotes:
        fx.fail(
            TeamRefused(reason="the project has no origin", advice="Name a repository with --remote URL.")
        )
    given = "origin" if remote is None else remote
    address = remotes.get(given) or (
        given and team_clone.absolute(given, (personal.project or top).absolute())
    )
    name = await _own_workspace(fx, personal, top) if name is None else name
    terms = Terms(without_credentials(address), branch, name, "propose" if propose else "direct")
    await _require_sound(fx, personal, top, terms)
    if os.path.lexists(top / TEAM_FILE) and await in_thread(read_terms, fx, top, personal.root) != terms:
        advice = f"Run `memhtml team join`. To start another, delete {TEAM_FILE} first."
        fx.fail(TeamRefused(reason="the project has a team memory already", advice=advice))
    return Team(project=top, store=None, **terms._asdict()), address


async def _own_workspace(fx: Raise[JoinFailure], personal: Store, top: Path) -> str:
    if is_repository(personal.root):
        return (await fx(personal.workspace_for(top))).name or ""
    with failing_as(fx, "workspace.find"):
        project = await in_thread(project_in, top)
    return project.name if project else ""


async def _require_sound(fx: Raise[JoinFailure], personal: Store, top: Path, terms: Terms) -> None:
    problem = await in_thread(terms_problem, terms, top, personal.root)
    if not problem and await fx(off_loop("rev-parse", team_clone.is_for_code, top, terms.branch)):
        problem = "the branch is one of the project's own"
    if problem:
        fx.fail(TeamRefused(reason=problem, advice="Nothing was fetched or sent."))


async def start(
    fx: Raise[JoinFailure], personal: Store, team: Team, address: str, timeout: timedelta
) -> Joined:
    """Join, making the team's store if the remote has none, and then write the project's file."""
    joined = await join(fx, personal, team, address, timeout, create=True)
    values = {key: json.dumps(value, ensure_ascii=False) for key, value in _terms_of(team)._asdict().items()}
    if not (file := team.project / TEAM_FILE).exists():
        with failing_as(fx, "team.file"):
            await in_thread(write_atomically, file, _FILE.format(**values).encode())
    return joined


def _terms_of(team: Team) -> Terms:
    return Terms(team.remote, team.branch, team.workspace, team.stated_write)


async def join(
    fx: Raise[JoinFailure],
    personal: Store,
    team: Team,
    via: str | None,
    timeout: timedelta,
    *,
    create: bool = False,
) -> Joined:
    top, terms = team.project, _terms_of(team)
    await _require_sound(fx, personal, top, terms)
    if via is not None and (problem := address_problem(without_credentials(via), top, personal.root)):
        fx.fail(TeamRefused(reason=problem, advice="Nothing was fetched or sent."))
    if not is_repository(personal.root):
        await fx(personal.init())
    own = await _own_workspace(fx, personal, top)
    await _require_free_workspace(fx, personal, own, terms.workspace)
    remotes = await fx(off_loop("remote", team_clone.remotes_of, top))
    addresses = [via] if via else team_clone.ways_to(terms.remote, remotes)
    earlier = await in_thread(membership.joined_terms, personal.root, top)
    with failing_as(fx, "team.join"):
        root = membership.clone_of(personal.root, terms)
        if earlier and membership.clone_of(personal.root, earlier) == root:
            earlier = None
        root.parent.mkdir(parents=True, exist_ok=True)
        turn = KernelLock(root.with_suffix(".lock"))
        await turn.acquire(math.inf)
    try:
        created = await Cloning(fx, personal, top, terms, root, timeout, earlier).run(
            addresses, create=create
        )
    finally:
        turn.release()
    store, warnings = personal._beside(root, personal.project or top), []
    if (
        earlier
        and is_repository(clone := membership.clone_of(personal.root, earlier))
        and not await fx(off_loop("merge-base", team_clone.has_all_of, root, clone))
        and (kept := await _keep_unsent(fx, personal, top, earlier))
    ):
        warnings.append(
            f"{len(kept):,} of your records never reached the earlier address, and are now in your personal "
            "store; `memhtml share --workspace` sends them"
        )
    if advice := await _left_behind(fx, store, terms.workspace):
        warnings.append(advice)
    await fx(personal.workspace_for(top, remember="always"))
    differs = workspace_folder(own) != workspace_folder(terms.workspace) and await _has_workspace(
        fx, personal, own
    )
    if differs and (await fx(personal.rename_workspace(own, terms.workspace))).moved:
        warnings.append(f"your personal records of {quoted(own)} are now in the team's workspace, unshared")
    with failing_as(fx, "team.join"):
        await in_thread(membership.note_joined, personal.root, top, terms)
    await _archive_stand_ins(fx, personal, store, team)
    return Joined(
        team=attrs.evolve(team, store=store, write=terms.write), created=created, warnings=tuple(warnings)
    )


async def _archive_stand_ins(fx: Raise[JoinFailure], personal: Store, shared: Store, team: Team) -> None:
    """Archive the copies that `leave` made, which would otherwise outlive the team's correction of their facts."""
    own = await personal._branch.look(fx, lambda view: proposed_in(view, team))

    def taken_over(view: HeadView) -> list[str]:
        pairs = ((record, copy_of(view, record)) for record in own if not record.pinned)
        return [record.path for record, copy in pairs if copy and (copy.superseded_by or not copy.archived)]

    if paths := await shared._branch.look(fx, taken_over):
        text = message("share", "records that the team's store has", reason="joined the team again")
        await personal._branch.change(fx, lambda plan: [plan.archive(fx, path) for path in paths], text)


async def _left_behind(fx: Raise[JoinFailure], shared: Store, name: str) -> str | None:
    """What to say if the team's records are all in other workspaces, as when the project's file was given a new one."""
    folders = [known.folder for known in await fx(shared.workspaces()) if known.active]
    if not folders or workspace_folder(name) in folders:
        return None
    rename = shlex.join(("memhtml", "workspace", "rename", folders[0], name, "--repo", str(shared.root)))
    return (
        f"the team's store has records in {quoted(folders[0])}, which are not read here. If they are this "
        f"project's, one member should run `{rename}`"
    )


async def _has_workspace(fx: Raise[JoinFailure], personal: Store, name: str) -> bool:
    return any(known.folder == workspace_folder(name) for known in await fx(personal.workspaces()))


async def _require_free_workspace(fx: Raise[JoinFailure], personal: Store, own: str, name: str) -> None:
    """Fail if the team's workspace is another project's here, whose facts would then go to this team."""
    if workspace_folder(own) != workspace_folder(name) and await _has_workspace(fx, personal, name):
        rename = f"memhtml workspace rename {shlex.quote(own)} {shlex.quote(name)} --merge"
        fx.fail(
            TeamRefused(
                reason=f"you use the team's workspace, {quoted(name)}, for something other than this project",
                advice=f"Rename that with `memhtml workspace rename`. If it is this project, run `{rename}`.",
            )
        )


async def leave(fx: Raise[LeaveFailure], personal: Store, timeout: timedelta) -> Left:
    """Leave on the terms that were joined, whatever the project's file says by now."""
    top = await top_of(fx, personal.project)
    terms = await in_thread(membership.joined_terms, personal.root, top)
    if terms is None:
        fx.fail(NoTeam(reason="you have not joined a team's memory in this project"))
    root, warnings = membership.clone_of(personal.root, terms), []
    if is_repository(root):
        synced = split(await personal._beside(root, top).sync(timeout=timeout))
        if isinstance(synced, Failure):
            warnings.append(f"the last sync failed ({synced.failure()}); joining again sends what is unsent")
    kept = await _keep_unsent(fx, personal, top, terms)
    with failing_as(fx, "team.leave"):
        await in_thread(membership.note_left, personal.root, top)
    return Left(root=root, kept=kept, warnings=tuple(warnings))


async def _keep_unsent(
    fx: Raise[CorrectFailure], personal: Store, top: Path, terms: Terms
) -> tuple[str, ...]:
    """Copy into the personal store the records of the workspace that the remote does not have as the clone does."""
    root = membership.clone_of(personal.root, terms)
    if not is_repository(root):
        return ()
    paths = await fx(off_loop("diff-tree", team_clone.unsent_paths, root, terms.branch))
    own = [path for path in paths if path.startswith(f"projects/{workspace_folder(terms.workspace)}/")]
    records = await personal._beside(root, top)._branch.look(
        fx, lambda view: list(filter(None, map(view.get, own)))
    )
    if not records:
        return ()
    # They were accepted once, and a refusal now would keep the person from leaving.
    branch = attrs.evolve(personal._branch, allow_secrets=True)
    text = message("keep", "records that the team's remote never got")
    done = await branch.change(
        fx, lambda plan: copy_records(fx, plan, records, terms.workspace, revive=True), text
    )
    return tuple(copy.path for copy in done.value)
