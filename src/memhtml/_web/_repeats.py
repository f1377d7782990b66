"""A form that is sent twice, as by a double click, acts once, and both requests get the same answer."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping

import anyio

_KEPT = 200


class Repeats:
    """The addresses to which the last forms led.

    Each form has a field ``once`` that is new whenever it is shown, so the same change can still be made again later.
    """

    def __init__(self) -> None:
        self._turn = anyio.Lock()
        self._addresses: dict[bytes, str] = {}

    async def once(self, route: str, fields: Mapping[str, str], submit: Callable[[], Awaitable[str]]) -> str:
        """The address that ``submit`` gives, or gave for these very fields. One that fails is not remembered."""
        key = hashlib.sha256(repr((route, sorted(fields.items()))).encode()).digest()
        async with self._turn:
            if key not in self._addresses or not fields.get("once"):
                self._addresses[key] = await submit()
            if len(self._addresses) > _KEPT:
                del self._addresses[next(iter(self._addresses))]
            return self._addresses[key]
