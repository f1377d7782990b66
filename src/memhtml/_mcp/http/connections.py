"""Bound the number of connections, and how long one may stay without a request."""

import asyncio
import resource
from contextlib import suppress
from typing import ClassVar

from uvicorn.protocols.http.h11_impl import H11Protocol

from memhtml._mcp.http.refusals import Refusal

IDLE_SECONDS = 75
"""Longer than the 60 for which common proxies keep a connection, so that it is never closed as they use it again."""
_REFUSED_SECONDS = 2
_MOST_REFUSED = 128
_DESCRIPTORS_OF_THE_STORE = 512


def room_for(connections: int) -> int:
    """Raise the process's limit on descriptors, and give how many of these connections it then has room for."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    spare = _MOST_REFUSED + _DESCRIPTORS_OF_THE_STORE
    wanted = connections + spare if hard == resource.RLIM_INFINITY else min(connections + spare, hard)
    if soft == resource.RLIM_INFINITY or soft >= connections + spare:
        return connections
    with suppress(OSError, ValueError):  # macOS has a lower limit than it states
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        soft = wanted
    return min(connections, max(soft - spare, soft // 4))


class Connection(H11Protocol):
    """uvicorn's own limit gives no reason, and it would keep for ever a connection that never finishes its headers."""

    most: ClassVar[int]
    _timer: asyncio.TimerHandle

    @classmethod
    def limited_to(cls, connections: int) -> "type[Connection]":
        return type(cls.__name__, (cls,), {"most": connections})

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        super().connection_made(transport)
        excess = len(self.connections) - self.most
        if excess <= 0:
            self._timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle, None)
            return
        reason = f"The server has its limit of {self.most:,} connections (--max-connections). Try again."
        self.app = Refusal(503, reason).response()
        self.app.headers["Connection"] = "close"
        self._timer = self.loop.call_later(
            _REFUSED_SECONDS if excess <= _MOST_REFUSED else 0, transport.abort
        )

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _close_if_idle(self, last_answered: object) -> None:
        """Close it if no request has begun, or been under way, since the last look."""
        answered = self.cycle if self.cycle and self.cycle.response_complete else None
        if self.cycle is last_answered:
            self.transport.abort()
        else:
            self._timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle, answered)
