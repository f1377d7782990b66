"""Who sent a request, and what its token and its URL let it reach."""

from functools import lru_cache
from typing import NamedTuple, get_args
from urllib.parse import parse_qsl

from memhtml._api.operation import Effect
from memhtml._api.setup.address import query_problem
from memhtml._api.tokens import Token, digest_of
from memhtml._api.tools.setting import Setting
from memhtml._core.format.paths import workspace_folder
from memhtml._core.head.conditions import fold
from memhtml._mcp.http.pages import OwnPages, Shelf
from memhtml._mcp.http.refusals import Refusal
from memhtml._mcp.http.served import OneStore, Served
from memhtml.effect.events import logger
from memhtml.store import Store

_MOST_STORES_KEPT = 256
_READING: tuple[Effect, ...] = ("reads",)
_WITHIN: tuple[Effect, ...] = ("reads", "adds", "replaces")


class Caller(NamedTuple):
    """``store`` itself enforces the token's limits. ``effects`` are those of the tools that are listed."""

    name: str
    store: Store
    setting: Setting
    effects: tuple[Effect, ...]


class Callers:
    """The callers of one server, whose ``setting`` holds where a URL says nothing."""

    def __init__(self, served: Served, setting: Setting) -> None:
        self._served, self._setting, self._shelf = served, setting, Shelf()
        self._limited = lru_cache(_MOST_STORES_KEPT)(_limited)

    async def identify(self, authorization: str | None, query: str) -> Caller:
        """The caller with this ``Authorization`` header, and this query in its URL. Raises `Refusal`."""
        scheme, _, secret = (authorization or "").strip().partition(" ")
        if scheme.lower() != "bearer" or not (secret := secret.strip()):
            raise Refusal(401, "Send a token from `memhtml token create` as `Authorization: Bearer TOKEN`.")
        home, token = await self._token(secret)
        if problem := query_problem(query):
            raise Refusal(400, problem)
        options = dict(parse_qsl(query))
        workspace = options.get("workspace", None if token.workspaces else self._setting.workspace)
        if workspace and token.workspaces:
            workspace = _among(workspace, token.workspaces)
        size = int(options.get("page_size", self._setting.pages.size if self._setting.pages else 0))
        setting = Setting(
            scoped=workspace is not None,
            workspace=workspace,
            pages=OwnPages(size, self._shelf, digest_of(secret)) if size else None,
            daily=options["tools"].lower() == "daily" if "tools" in options else self._setting.daily,
            remote=True,
        )
        # The first takes a record that names none.
        reach = tuple(sorted(token.workspaces, key=lambda name: name != workspace))
        effects = _READING if token.read_only else _WITHIN if reach else get_args(Effect)
        return Caller(token.name, self._limited(home, reach, token.read_only), setting, effects)

    async def _token(self, secret: str) -> tuple[OneStore, Token]:
        try:
            home = await self._served.home_of(secret)
            # One small file, which costs less to read here than to send to a thread.
            token = home.tokens.find(secret) if home else None
        except OSError as error:
            logger().warning("a token cannot be checked: %s", error)
            raise Refusal(503, "The server cannot read its tokens. Its log says why.") from None
        if not (home and token):
            raise Refusal(401, "This token is unknown, or has been revoked.")
        if token.expired:
            raise Refusal(401, f"This token expired at {token.expires_at}.")
        return home, token


def _limited(home: OneStore, workspaces: tuple[str, ...], read_only: bool) -> Store:
    store = home.store.confined_to(workspaces) if workspaces else home.store
    return store.for_remote_caller(read_only=read_only)


def _among(workspace: str, allowed: tuple[str, ...]) -> str:
    """The workspace, as the token spells it."""
    for name in allowed:
        if fold(workspace_folder(name)) == fold(workspace_folder(workspace)):
            return name
    raise Refusal(403, f"The URL names a workspace that this token lacks. It has {', '.join(allowed)}.")
