"""The operations that start, join and leave a team's memory, and share records with it. Only a person runs them."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, NamedTuple

import attrs
from returns.result import Failure

from memhtml._api.encoding import plain
from memhtml._api.operation import Answer
from memhtml._api.operations.upkeep import Seconds
from memhtml._api.problems import Fx, Json, refuse
from memhtml._api.requests import Flag, Operand
from memhtml.effect import split
from memhtml.sync import PushRejected

if TYPE_CHECKING:
    from collections.abc import Mapping

    from memhtml.store import Joined, Left, Shared, Store, Team, TeamStatus

_Yes = Annotated[bool, Flag("Go ahead without asking.")]
_SENDING = timedelta(seconds=10)


def readers_of(team: Team) -> str:
    """Who will be able to read the team's memory. Only the host knows who they are."""
    return (
        f"Everyone who can read {team.remote} can read the team's memory on its branch {team.branch}, with all its "
        "history. If that repository is public, so is the memory."
    )


def _team_data(team: Team) -> Json:
    return {
        "remote": team.remote,
        "branch": team.branch,
        "workspace": team.workspace,
        "write": team.write,
        "joined": team.store is not None,
        "root": team.store and str(team.store.root),
        "readers": readers_of(team),
    }


def _joined(type: str, done: Joined) -> Answer[Joined]:
    return Answer(
        type, done, _team_data(done.team) | {"created": done.created, "warnings": list(done.warnings)}
    )


class Init(NamedTuple):
    remote: Annotated[
        str | None,
        Flag("The repository that will hold it. [default: the project's origin]", "URL", once=True),
    ] = None
    branch: Annotated[str, Flag("Its branch there, which must hold nothing else.", "NAME", once=True)] = (
        "memhtml"
    )
    workspace: Annotated[
        str | None, Flag("The team's name for the project. [default: your own]", "NAME", once=True)
    ] = None
    propose: Annotated[bool, Flag("Keep new facts personal until someone shares them.")] = False
    yes: _Yes = False
    timeout: Seconds = 120


async def init(fx: Fx, store: Store, request: Init) -> Answer[Joined]:
    """Without ``yes`` it only gives the team that it would start."""
    started = store.init_team(
        remote=request.remote,
        branch=request.branch,
        workspace=request.workspace,
        propose=request.propose,
        dry_run=not request.yes,
        timeout=timedelta(seconds=request.timeout),
    )
    return _joined("team.init", await fx(started))


class Join(NamedTuple):
    via: Annotated[
        str | None,
        Flag("Your own address for the same repository, such as one with an ssh alias.", "URL", once=True),
    ] = None
    yes: _Yes = False
    timeout: Seconds = 120


async def offer(fx: Fx, store: Store) -> Answer[Team]:
    """The team that `join` would join. Nothing is contacted."""
    # If there is none, the status fails with the reason.
    team = await fx(store.team()) or (await fx(store.team_status())).team
    team = attrs.evolve(team, write=team.stated_write)
    return Answer("team.join", team, _team_data(team))


async def join(fx: Fx, store: Store, request: Join, team: Team) -> Answer[Joined]:
    timeout = timedelta(seconds=request.timeout)
    return _joined("team.join", await fx(store.join_team(team, via=request.via, timeout=timeout)))


async def status(fx: Fx, store: Store) -> Answer[TeamStatus]:
    found = await fx(store.team_status())
    counts = {name: getattr(found, name) for name in ("records", "unsent", "proposed")}
    data = {
        "changed": list(found.changed),
        "lastSync": plain(found.last_sync),
        "pushRefused": found.push_refused,
    }
    return Answer("team.status", found, _team_data(found.team) | counts | data)


class Leave(NamedTuple):
    timeout: Seconds = 120


async def leave(fx: Fx, store: Store, request: Leave) -> Answer[Left]:
    done = await fx(store.leave_team(timeout=timedelta(seconds=request.timeout)))
    return Answer("team.left", done, plain(done))


class Share(NamedTuple):
    paths: Annotated[tuple[str, ...], Operand("[PATH]...", "records")] = ()
    workspace: Annotated[
        bool, Flag("All your facts and tasks of this project, apart from preferences and private ones.")
    ] = False
    yes: _Yes = False


async def share(
    fx: Fx, store: Store, request: Share, seen: Mapping[str, str] | None = None
) -> Answer[Shared]:
    """Without ``yes`` it is a preview. ``seen`` has the blobs that a preview showed, by path."""
    if bool(request.paths) == request.workspace:
        code = "ERR_INVALID_FLAG" if request.paths else "ERR_MISSING_ARGUMENT"
        refuse(fx, "give either the paths of records, or --workspace", code)
    done = await fx(store.share(request.paths or None, dry_run=not request.yes, if_unchanged=seen))
    records = [
        {"path": shared.record.path, "title": shared.record.title, "text": shared.record.text}
        | {"to": shared.to, "id": shared.id, "state": shared.state, "remarks": list(shared.remarks)}
        for shared in done.records
    ]
    data = {
        "records": records,
        "already": list(done.already),
        "dryRun": done.dry_run,
        "commitSha": done.commit_sha,
        "personalCommitSha": done.personal_commit_sha,
        "warnings": list(done.warnings),
    }
    return Answer("memory.shared", done, data)


async def send(fx: Fx, store: Store) -> str | None:
    """Sync the team's store, without waiting long. Gives what the person should know if it was not sent."""
    team = await fx(store.team())
    if not team or not team.store:
        return None
    result = split(await team.store.sync(timeout=_SENDING))
    if not isinstance(result, Failure):
        return None
    if isinstance(result.failure(), PushRejected):
        return await team.notice() or "It is kept on this machine, since the remote refuses your pushes."
    return f"It is not sent yet ({result.failure()}). The next sync sends it."
