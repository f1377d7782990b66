"""How a person stands with the team's memory of a project."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, final

import attrs

from memhtml._core.format.paths import is_archived_path, workspace_folder
from memhtml._core.git.process import off_loop
from memhtml._core.git.project.membership import joined_terms, missing_file
from memhtml._core.git.remote.team_clone import unsent_paths
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.head import HeadView
from memhtml.store._failures import StoreFailure
from memhtml.store._last_sync import LastSync, last_sync, refusal_in
from memhtml.store._team.failures import NoTeam, TeamRefused
from memhtml.store._team.team import Team
from memhtml.store._team.terms import read_terms

if TYPE_CHECKING:
    from memhtml.record import Record
    from memhtml.store import Store

TeamStatusFailure: TypeAlias = NoTeam | TeamRefused | StoreFailure
"""How `Store.team_status` can fail."""


@final
@attrs.frozen(kw_only=True)
class TeamStatus:
    """``changed`` names the settings of the project's file that are no longer those on which the person joined.

    The rest is known only once they have joined. The team has ``records`` active ones, and the remote lacks changes to
    ``unsent`` records. ``push_refused`` is why it refused the last push. ``proposed`` personal records
    concern the team.
    """

    team: Team
    changed: tuple[str, ...] = ()
    records: int = 0
    unsent: int = 0
    proposed: int = 0
    last_sync: LastSync | None = None
    push_refused: str | None = None


async def team_of(fx: Raise[NoTeam | TeamRefused], personal: Store) -> Team:
    if team := await fx(personal.team()):
        return team
    missing = await in_thread(missing_file, personal.root, personal.project)
    advice = missing or "Pull the project, or start one with `memhtml team init` in its folder."
    fx.fail(NoTeam(reason="this project has no team memory", advice=advice))


def clone_in(fx: Raise[NoTeam], team: Team) -> Store:
    advice = "Run `memhtml team join`."
    return team.store or fx.fail(
        NoTeam(reason="you have not joined this project's team memory", advice=advice)
    )


def proposed_in(view: HeadView, team: Team) -> list[Record]:
    """The live records of a personal store that concern the team."""
    folder = f"projects/{workspace_folder(team.workspace)}/"
    found = filter(None, (view.get(path) for path in view.paths() if path.startswith(folder)))
    return [record for record in found if team.concerns(record) and not record.expired]


async def status_of(fx: Raise[TeamStatusFailure], personal: Store) -> TeamStatus:
    team = await team_of(fx, personal)
    changed = await in_thread(_changed, fx, personal.root, team)
    if not (store := team.store):
        return TeamStatus(team=team, changed=changed)
    refusal = await in_thread(refusal_in, store.root)
    return TeamStatus(
        team=team,
        changed=changed,
        records=await store._branch.look(
            fx, lambda view: sum(not is_archived_path(path) for path in view.paths())
        ),
        unsent=len(await fx(off_loop("diff-tree", unsent_paths, store.root, team.branch))),
        proposed=len(await personal._branch.look(fx, lambda view: proposed_in(view, team))),
        last_sync=await in_thread(last_sync, store.root),
        push_refused=refusal.reason if refusal else None,
    )


def _changed(fx: Raise[TeamRefused], personal: Path, team: Team) -> tuple[str, ...]:
    joined, stated = joined_terms(personal, team.project), read_terms(fx, team.project, personal)
    return tuple(key for key in stated._fields if joined and getattr(joined, key) != getattr(stated, key))
