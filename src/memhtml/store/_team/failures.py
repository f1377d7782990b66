"""How finding, joining and leaving a team's memory can fail."""

from typing import ClassVar, final

from memhtml.failures import Explained


@final
class TeamRefused(Explained):
    """A team's memory cannot be what the project's file, or the caller, says that it is. Nothing was sent."""

    __slots__ = ()
    tag: ClassVar[str] = "team.refused"
    code: ClassVar[str] = "ERR_TEAM_REFUSED"


@final
class NoTeam(Explained):
    """The project has no team's memory, or this person has not joined it."""

    __slots__ = ()
    tag: ClassVar[str] = "team.none"
    code: ClassVar[str] = "ERR_NO_TEAM"
