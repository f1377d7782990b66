"""The methods of `Store` that concern the team's store beside it."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, cast

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.project import project_with_team
from memhtml._core.os.arguments import (
    duration,
    flag,
    instance_of,
    optional_string,
    string,
    strings,
    wrong_argument,
)
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do
from memhtml.effect.events import observed_methods
from memhtml.store._methods.base import Base

if TYPE_CHECKING:
    from memhtml.store import Store
    from memhtml.store._team.failures import TeamRefused
    from memhtml.store._team.joining import Joined, JoinFailure, LeaveFailure, Left
    from memhtml.store._team.sharing import Shared, ShareFailure
    from memhtml.store._team.status import TeamStatus, TeamStatusFailure
    from memhtml.store._team.team import Team


@observed_methods()
class Teams(Base):
    @property
    def _personal(self) -> Store:
        return cast("Store", self)

    @abstractmethod
    def _beside(self, root: Path, project: Path) -> Store:
        """Another store with the settings of this one, whose citations lead into ``project``."""

    async def team(self, folder: str | os.PathLike[str] | None = None) -> IOResult[Team | None, TeamRefused]:
        """The team's memory of the project in ``folder``, by default `project`, or ``None`` if it names none.

        It reads a few small files, and contacts no remote. It fails if the project's file must not be used. A confined
        store has no team.
        """
        place = self.project if folder is None else Path(os.path.expanduser(folder))
        if self._branch.inside or place is None or not (top := await in_thread(project_with_team, place)):
            return IOSuccess(None)
        from memhtml.store._team.team import team_of

        with Do["TeamRefused"]() as fx:
            return IOSuccess(
                await in_thread(team_of, fx, self.root, top, lambda root: self._beside(root, place))
            )
        return IOFailure(fx.failure)

    async def init_team(
        self,
        *,
        remote: str | None = None,
        branch: str = "memhtml",
        workspace: str | None = None,
        propose: bool = False,
        dry_run: bool = False,
        timeout: timedelta = timedelta(seconds=120),
    ) -> IOResult[Joined, JoinFailure]:
        """Make a team's store for the `project`, join it, and write the project's ``.memhtml.toml``. Safe to repeat.

        ``remote`` is an address, or the name of one of the project's remotes, by default ``origin``. A ``dry_run``
        contacts nothing and changes nothing, and gives the team that would be made.
        """
        from memhtml.store._team.joining import Joined, planned, start

        remote, workspace = optional_string("remote", remote), optional_string("workspace", workspace)
        branch, propose, dry_run = (
            string("branch", branch),
            flag("propose", propose),
            flag("dry_run", dry_run),
        )
        timeout = duration("timeout", timeout)
        with Do["JoinFailure"]() as fx:
            team, address = await planned(fx, self._personal, remote, branch, workspace, propose)
            return IOSuccess(
                Joined(team=team) if dry_run else await start(fx, self._personal, team, address, timeout)
            )
        return IOFailure(fx.failure)

    async def join_team(
        self, team: Team, *, via: str | None = None, timeout: timedelta = timedelta(seconds=120)
    ) -> IOResult[Joined, JoinFailure]:
        """Trust a `team` that the person has seen, and fetch its store. This store is made if there is none.

        ``via`` is another address of the same repository, for a person who reaches it in another way. The project's
        personal records move to the team's workspace, and stay personal.
        """
        from memhtml.store._team.joining import join
        from memhtml.store._team.team import Team

        instance_of("team", team, Team)
        via, timeout = optional_string("via", via), duration("timeout", timeout)
        with Do["JoinFailure"]() as fx:
            return IOSuccess(await join(fx, self._personal, team, via, timeout))
        return IOFailure(fx.failure)

    async def team_status(self) -> IOResult[TeamStatus, TeamStatusFailure]:
        """How this person stands with the `project`'s team. It contacts no remote."""
        from memhtml.store._team.status import status_of

        with Do["TeamStatusFailure"]() as fx:
            return IOSuccess(await status_of(fx, self._personal))
        return IOFailure(fx.failure)

    async def leave_team(
        self, *, timeout: timedelta = timedelta(seconds=120)
    ) -> IOResult[Left, LeaveFailure]:
        """Sync once more, and stop using the `project`'s team store. What cannot be sent is copied to this store."""
        from memhtml.store._team.joining import leave

        timeout = duration("timeout", timeout)
        with Do["LeaveFailure"]() as fx:
            return IOSuccess(await leave(fx, self._personal, timeout))
        return IOFailure(fx.failure)

    async def share(
        self,
        paths: str | Iterable[str] | None = None,
        *,
        dry_run: bool = False,
        if_unchanged: Mapping[str, str] | None = None,
    ) -> IOResult[Shared, ShareFailure]:
        """Move up to 10,000 records to the `project`'s team store, and archive them here. The next sync sends them.

        Without ``paths`` it takes those that `Team.concerns`. They keep their ids, and lose their pins and their edges
        to records that stay. ``if_unchanged`` has the ``blob_sha`` that a preview showed, by path. After a failure or
        a kill each record is in at least one store, and the same call finishes the move.
        """
        from memhtml.store._team.sharing import Sharing
        from memhtml.store._team.status import clone_in, team_of

        named, dry_run = None if paths is None else strings("paths", paths), flag("dry_run", dry_run)
        seen = {} if if_unchanged is None else if_unchanged
        if not isinstance(seen, Mapping):
            raise wrong_argument("if_unchanged", "a mapping of paths to blob ids", seen)
        with Do["ShareFailure"]() as fx:
            team = await team_of(fx, self._personal)
            sharing = Sharing(fx, self._branch, clone_in(fx, team)._branch, team, named, seen)
            return IOSuccess(await (sharing.preview() if dry_run else sharing.move()))
        return IOFailure(fx.failure)
