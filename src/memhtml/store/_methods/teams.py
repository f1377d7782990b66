"""The methods of `Store` that concern the team's store beside it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.project import project_with_team
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do
from memhtml.effect.events import observed_methods
from memhtml.store._methods.base import Base

if TYPE_CHECKING:
    from memhtml.store import Store
    from memhtml.store._team.failures import TeamRefused
    from memhtml.store._team.team import Team


@observed_methods()
class Teams(Base):
    def _beside(self, root: Path, project: Path) -> Store:
        """Another store with the settings of this one, whose citations lead into ``project``."""
        raise NotImplementedError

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
