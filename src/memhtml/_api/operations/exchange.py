"""The operation that syncs the personal store and, in a team's project, the team's."""

from __future__ import annotations

import shlex
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, NamedTuple

from returns.result import Failure, Result

from memhtml._api.encoding import plain
from memhtml._api.memory import StoreName
from memhtml._api.operation import Answer, tool
from memhtml._api.operations.upkeep import RemoteName, Seconds
from memhtml._api.problems import Fx, Json, Problem, refuse
from memhtml._api.requests import Flag
from memhtml._api.syncing import has_remote
from memhtml._core.git.project.membership import aimed_at_clone, missing_file
from memhtml._core.os.threads import in_thread
from memhtml.effect import split

if TYPE_CHECKING:
    from memhtml.failures import TaggedFailure
    from memhtml.store import Purged, Store, Team
    from memhtml.sync import Synced


class Sync(NamedTuple):
    remote: RemoteName = None
    republish: Annotated[bool, Flag("Push even the commits that the remote has had and dropped.")] = False
    adopt: Annotated[bool, Flag("After a purge elsewhere, keep your changes and drop the old history.")] = (
        False
    )
    only: Annotated[StoreName | None, Flag("In a team's project, sync this store alone.")] = None
    timeout: Seconds = 120


class Exchanged(NamedTuple):
    """What was ``done``, by store. A store that failed or was passed over is missing."""

    done: dict[str, Synced | Purged]
    warnings: tuple[str, ...] = ()


@tool("memory_sync", "exchanges")
async def sync(fx: Fx, store: Store, request: Sync) -> Answer[Exchanged]:
    """Exchange records and usage counts with other machines, through the store's git remote."""
    from memhtml.sync import PushRejected

    if request.adopt and request.republish:
        refuse(fx, "--adopt drops the old history and --republish pushes it; give only one")
    team, warnings = await _team(fx, store, request)
    stores = {"team": team.store} if team and team.store else {}
    if request.only != "team" and (not stores or await in_thread(has_remote, store.root)):
        stores = {"personal": store, **stores}
    done, problems = dict[str, "Synced | Purged"](), list[Problem]()
    for name, each in stores.items():
        result = await _exchange(each, request)
        if not isinstance(result, Failure):
            done[name] = result.unwrap()
        elif team and name == "team" and isinstance(result.failure(), PushRejected):
            warnings += filter(None, [await team.notice()])
        else:
            problems.append(
                Problem.of(result.failure()) if name == "personal" else _of_team(each, result.failure())
            )
    problem = problems[0] if problems else None
    if problem and problems[1:]:
        error, suggestions = (
            f"{problem.error}; {problems[1].error}",
            problem.suggestions + problems[1].suggestions,
        )
        problem = problem._replace(error=error, suggestions=suggestions)
    if problem and not done:
        fx.fail(problem)
    data: Json = plain(next(iter(done.values()), {}))
    if team or warnings:
        data |= {"stores": {name: plain(done.get(name)) for name in stores}}
        data["warnings"] = [*data.get("warnings", ()), *warnings]
    return Answer(
        "sync.adopted" if request.adopt else "sync.report", Exchanged(done, tuple(warnings)), data, problem
    )


async def _exchange(store: Store, request: Sync) -> Result[Synced | Purged, TaggedFailure]:
    timeout = timedelta(seconds=request.timeout)
    if request.adopt:
        return split(await store.adopt(remote=request.remote, timeout=timeout))
    return split(await store.sync(remote=request.remote, republish=request.republish, timeout=timeout))


async def _team(fx: Fx, store: Store, request: Sync) -> tuple[Team | None, list[str]]:
    """The joined team whose store is to be synced, or else why the project's is not."""
    # These two are about one store, and might bring back in the other what someone removed on purpose.
    if request.only == "personal" or (not request.only and (request.remote or request.republish)):
        return None, []
    found = split(await store.team())
    advice = ("Run `memhtml team status`.",)
    if isinstance(found, Failure):
        problem = Problem.of(found.failure())
    elif (team := found.unwrap()) and team.store:
        return team, []
    elif team:
        problem = Problem("ERR_NO_TEAM", "this project has a team memory that you have not joined", advice)
    elif missing := await in_thread(missing_file, store.root, store.project):
        problem = Problem("ERR_NO_TEAM", "the team's memory is not used in this checkout", (missing,))
    elif request.only:
        problem = Problem("ERR_NO_TEAM", "this project has no team memory", advice)
    else:
        return None, []
    # A personal store needs no remote, so without one it is the team's that was meant.
    if request.only or not await in_thread(has_remote, store.root):
        fx.fail(problem)
    return None, [problem.error]


def _of_team(store: Store, failure: TaggedFailure) -> Problem:
    advice = [aimed_at_clone(store.root, suggestion) for suggestion in failure.suggestions]
    where = f"The team's store is at {shlex.quote(str(store.root))}."
    return Problem(failure.code, f"the team's store: {failure}", (*advice, where))
