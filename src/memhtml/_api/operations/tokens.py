"""The operations on the tokens with which agents reach a store over HTTP."""

from pathlib import Path
from typing import Annotated, NamedTuple

from memhtml._api.encoding import plain
from memhtml._api.operation import Answer
from memhtml._api.operations.workspaces import workspace_named
from memhtml._api.problems import Fx, Json, Problem, refuse
from memhtml._api.requests import Flag, Operand
from memhtml._api.tokens import Token, Tokens, new_secret
from memhtml._core.format.secrets import redacted
from memhtml._core.format.text import quoted
from memhtml._core.format.times import expiry_time
from memhtml._core.git.layout import layout_of
from memhtml._core.git.process import off_loop
from memhtml._core.os.authorship import as_client_name
from memhtml._core.os.clock import instant, utc_now
from memhtml._core.os.files import failing_as
from memhtml._core.os.threads import in_thread
from memhtml.effect.causes import by_cause


async def tokens_of(fx: Fx, root: Path) -> Tokens:
    """The tokens of the store at ``root``. It fails if there is no store."""
    layout = await off_loop("rev-parse", layout_of, root)
    return Tokens(fx.bind(layout.alt(by_cause)).common_dir)


class Create(NamedTuple):
    name: Annotated[str, Operand()]
    read_only: Annotated[bool, Flag("It can change nothing, and its reads are not counted.")] = False
    workspaces: Annotated[
        tuple[str, ...],
        Flag("It reaches only this workspace. Repeatable; the first takes new records.", "NAME", "workspace"),
    ] = ()
    expires: Annotated[
        str | None,
        Flag(
            "When it stops working: a span such as 12h or 90d, or a time.", "SPAN", once=True, time="moment"
        ),
    ] = None


async def described(fx: Fx, root: Path, request: Create) -> Token:
    """The token that is asked for. It fails if the request is malformed, and changes nothing."""
    name, now = request.name, instant(utc_now())
    if name != as_client_name(redacted(name)):
        refuse(fx, "a token's name is up to 100 printable characters, with single spaces and no credential")
    ends = None if request.expires is None else expiry_time(request.expires, now)
    if request.expires is not None and (ends is None or ends <= now):
        refuse(fx, f"--expires must be a span such as 90d, or a time to come, not {quoted(request.expires)}")
    workspaces: dict[str, None] = {}
    for given in request.workspaces:
        if (workspace := await workspace_named(fx, root, given)) is None:
            refuse(fx, "there is no project here for auto to name")
        workspaces[workspace] = None
    return Token(
        name=name,
        read_only=request.read_only,
        workspaces=tuple(workspaces),
        created_at=now,
        expires_at=ends,
    )


async def create(fx: Fx, root: Path, token: Token, user_digest: str | None = None) -> Answer[Token]:
    """Keep the token. Its text is in the answer's data, and nowhere else."""
    tokens, secret = await tokens_of(fx, root), new_secret(user_digest)
    with failing_as(fx, "token.create"):
        if not await in_thread(tokens.add, token, secret):
            advice = "Choose another name, or first run `memhtml token revoke NAME`."
            fx.fail(Problem("ERR_TOKEN_EXISTS", f"there is a token named {quoted(token.name)}", (advice,)))
    return Answer("token.created", token, {"token": secret, **_data(token)})


async def list_tokens(fx: Fx, root: Path) -> Answer[list[Token]]:
    tokens = await tokens_of(fx, root)
    with failing_as(fx, "token.list"):
        found = await in_thread(tokens.all)
    return Answer("token.list", found, {"tokens": list(map(_data, found))})


class Revoke(NamedTuple):
    name: Annotated[str, Operand()]


async def revoke(fx: Fx, root: Path, request: Revoke) -> Answer[Token]:
    tokens = await tokens_of(fx, root)
    with failing_as(fx, "token.revoke"):
        token = await in_thread(tokens.revoke, request.name)
    if token is None:
        # Someone who gives the token itself in place of its name must not find it in a log.
        missing = f"there is no token named {quoted(redacted(request.name))}"
        fx.fail(Problem("ERR_TOKEN_NOT_FOUND", missing, ("Run `memhtml token list` for the names.",)))
    return Answer("token.revoked", token, _data(token))


def _data(token: Token) -> Json:
    return {**plain(token), "expired": token.expired}
