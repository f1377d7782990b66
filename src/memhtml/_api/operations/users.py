"""The operations on a root that has a store for each user."""

from typing import Annotated, NamedTuple

from memhtml._api.encoding import answer
from memhtml._api.operation import Answer
from memhtml._api.problems import Fx, Problem
from memhtml._api.requests import Flag
from memhtml._values import frozen
from memhtml.store import Stores


async def list_users(fx: Fx, stores: Stores) -> Answer[tuple[str, ...]]:
    _require_root(fx, stores)
    ids = await fx(stores.ids())
    return Answer("users.list", ids, {"users": list(ids)})


class Forget(NamedTuple):
    yes: Annotated[bool, Flag("Do it. Without this, it only shows what it would do.")] = False


@frozen(kw_only=True)
class Forgotten:
    """Whether the user had a store, and in a dry run how many records that has."""

    existed: bool
    dry_run: bool
    records: int | None = None


async def forget(fx: Fx, stores: Stores, user_id: str, request: Forget) -> Answer[Forgotten]:
    _require_root(fx, stores)
    if request.yes:
        return answer("users.forgotten", Forgotten(existed=await fx(stores.forget(user_id)), dry_run=False))
    store = stores.of(user_id)
    size = (await fx(store.head())).size
    return answer("users.forgotten", Forgotten(existed=store.root.exists(), dry_run=True, records=size))


def _require_root(fx: Fx, stores: Stores) -> None:
    """A mistyped folder must not pass for one in which the user is unknown."""
    if not Stores.is_root(stores.root):
        advice = "Name the folder that the application gives to `Stores`, with --repo or MEMHTML_ROOT."
        fx.fail(Problem("ERR_NO_STORE", f"there are no users' stores at {stores.root}", (advice,)))
