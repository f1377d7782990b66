"""How the server shares its time when many clients call at once."""

import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from memhtml._api.operation import Effect

_READS_AT_ONCE = 8
_CHANGES_OF_A_QUIET_SERVER = 8
_CALMING_SECONDS = 1


class Load:
    """Reads take turns, since more threads would only fight for the interpreter. Changes do not, so that they group."""

    def __init__(self) -> None:
        self._reading = anyio.Semaphore(_READS_AT_ONCE, fast_acquire=True)
        self._changes, self._crowded_at = 0, -math.inf

    @asynccontextmanager
    async def turn(self, effect: Effect) -> AsyncIterator[bool]:
        """Gives whether the server is busy with changes. That lasts a moment, to bridge the gap between groups."""
        if effect == "reads":
            async with self._reading:
                yield False
            return
        self._changes += 1
        try:
            self._note_a_crowd()
            yield time.monotonic() - self._crowded_at < _CALMING_SECONDS
        finally:
            self._note_a_crowd()
            self._changes -= 1

    def _note_a_crowd(self) -> None:
        if self._changes > _CHANGES_OF_A_QUIET_SERVER:
            self._crowded_at = time.monotonic()
