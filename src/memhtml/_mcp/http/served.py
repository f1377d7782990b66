"""What a server serves: one store, or a folder with a store for each user."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeAlias

import attrs
from returns.result import Failure

from memhtml._api.operations.tokens import tokens_of
from memhtml._api.problems import Fx
from memhtml._api.tokens import Tokens, user_digest_in
from memhtml.effect import split
from memhtml.store import Store, Stores

_USERS_CALLS_AT_ONCE = 32


@attrs.frozen
class OneStore:
    """A store and its tokens. Two with the same ``root`` are equal."""

    root: Path
    store: Store = attrs.field(eq=False)
    tokens: Tokens = attrs.field(eq=False)

    async def home_of(self, secret: str) -> "OneStore | None":
        return self

    async def is_sound(self) -> bool:
        return split(await self.store.tip()).map(bool).value_or(False)


class ManyUsers(NamedTuple):
    """A user's tokens are in that user's store, so they are erased with it, and work for no other."""

    stores: Stores

    async def home_of(self, secret: str) -> OneStore | None:
        """The store that would have this token. Raises ``OSError``."""
        found = split(await self.stores.id_of(user_digest_in(secret) or ""))
        if isinstance(found, Failure):
            raise OSError(str(found.failure()))
        if (user_id := found.unwrap()) is None:
            return None
        store = self.stores.of(user_id, create=False)  # a write that is under way must not bring a user back
        return OneStore(root := store.root, store, Tokens(root))

    async def is_sound(self) -> bool:
        return Stores.is_root(self.stores.root)


Served: TypeAlias = OneStore | ManyUsers


async def served_at(fx: Fx, root: Path, progress: Callable[[int, int], None]) -> Served:
    """What is at ``root``. One store's caches and any model are loaded here, and not while clients wait."""
    if Stores.is_root(root):
        return ManyUsers(Stores(root, concurrency=_USERS_CALLS_AT_ONCE))
    store = Store(root)
    await fx(store.index.search("memory", progress=progress))
    return OneStore(root, store, await tokens_of(fx, root))
