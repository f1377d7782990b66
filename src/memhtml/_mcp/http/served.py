"""What a server serves, and which store a token leads to."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from memhtml._api.operations.tokens import tokens_of
from memhtml._api.problems import Fx
from memhtml._api.tokens import Tokens
from memhtml.effect import split
from memhtml.store import Store


class OneStore(NamedTuple):
    store: Store
    tokens: Tokens

    async def home_of(self, secret: str) -> "OneStore | None":
        """The store that would have this token."""
        return self

    async def is_sound(self) -> bool:
        return split(await self.store.tip()).map(bool).value_or(False)


Served = OneStore


async def served_at(fx: Fx, root: Path, progress: Callable[[int, int], None]) -> Served:
    """The store at ``root``. Its caches and any model are loaded here, and not while clients wait."""
    store = Store(root)
    await fx(store.index.search("memory", progress=progress))
    return OneStore(store, await tokens_of(fx, root))
