"""The commands that make, list and revoke the tokens of the HTTP server."""

from memhtml._api.operations import tokens as operations
from memhtml._api.problems import Fx
from memhtml._api.tokens import Token
from memhtml._cli._frame import Invocation, Reply, command, group
from memhtml._cli._terminal import Lines, table
from memhtml._core.format.times import local_time

token = group(
    "token",
    """Make, list and revoke the tokens for `serve mcp --http`.

    \b
    Example:
      memhtml token create ci --workspace shop --expires 90d
    """,
)


@command("create", token)
async def create(fx: Fx, call: Invocation, request: operations.Create) -> Reply:
    """Make a bearer token, and print it once.

    Only its digest is kept, outside git. NAME is the author of its changes in `memhtml log`. With --user, it reaches
    only that user's store, which is made if need be.

    \b
    Example:
      memhtml token create reviewer --read-only --workspace shop --expires 30d
    """
    wanted, digest = await operations.described(fx, call.allowed_root(fx), request), None
    if call.user is not None:
        await fx(call.store(fx).init(bare=True))
        digest = await fx(call.stores(fx).digest_of(call.user))
    answer = await operations.create(fx, call.root(fx), wanted, digest)
    made = f"Made the token {answer.result.name}. Copy it now, since it cannot be shown again."
    return answer, [made, "", f"  {answer.data['token']}"]


@command("list", token, waits=False)
async def list_tokens(fx: Fx, call: Invocation) -> Reply:
    """Show each token's name, what it may do, and when it expires.

    \b
    Example:
      memhtml token list
    """
    answer = await operations.list_tokens(fx, call.root(fx))
    return answer, _show(answer.result)


def _show(tokens: list[Token]) -> Lines:
    rows = [
        (
            found.name,
            "read" if found.read_only else "read, write",
            ", ".join(found.workspaces) or "(all)",
            local_time(found.created_at),
            "expired" if found.expired else local_time(found.expires_at) if found.expires_at else "never",
        )
        for found in tokens
    ]
    yield table(("Name", "May", "Workspaces", "Made", "Expires"), rows) if rows else "No tokens."


@command("revoke", token, waits=False)
async def revoke(fx: Fx, call: Invocation, request: operations.Revoke) -> Reply:
    """Revoke a token. A running server refuses it from the next request on.

    \b
    Example:
      memhtml token revoke reviewer
    """
    answer = await operations.revoke(fx, call.root(fx), request)
    return answer, [f"Revoked the token {answer.result.name}."]
