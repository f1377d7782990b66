"""How a server of the tools was started."""

from typing import NamedTuple

from memhtml._api.tools.pages import Pages


class Setting(NamedTuple):
    """A server's default workspace, and its pages. ``scoped`` says that it has the option, even if that gave none.

    ``daily`` offers only the everyday tools. ``client`` is the one that `setup` registered the server with.
    ``follows`` says that the workspace is the current project's, whatever that comes to be called. ``remote`` says that
    the server's current folder is not its caller's, so that ``auto`` is ``workspace``, and no tool reads that folder.
    ``busy`` has a write skip its search for similar records, which costs several times as much as its commit.
    """

    scoped: bool = False
    workspace: str | None = None
    pages: Pages | None = None
    daily: bool = False
    sync: bool = False
    client: str | None = None
    follows: bool = False
    remote: bool = False
    busy: bool = False
