"""Who is making a change, and on which machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from memhtml._core.os.arguments import string

_MAX_NAME = 100
_client: ContextVar[str | None] = ContextVar("memhtml.client", default=None)


@contextmanager
def acting_as(client: str) -> Iterator[None]:
    """Name the program or agent that makes the changes in this block, and in the tasks that it starts.

    The name goes in each commit's ``Memhtml-Client`` trailer, and is the ``author`` of each new record whose
    draft has none. It is put on one line and cut to 100 characters.
    """
    token = _client.set(as_client_name(string("client", client)))
    try:
        yield
    finally:
        _client.reset(token)


def as_client_name(text: str) -> str | None:
    """The text as `acting_as` records it, or ``None`` if nothing is left."""
    printable = "".join(character if character.isprintable() else " " for character in text[:_MAX_NAME])
    return " ".join(printable.split()) or None


def client_name() -> str | None:
    """The name given to the innermost `acting_as`."""
    return _client.get()


def device_name() -> str:
    """``$MEMHTML_DEVICE``, or else the host's name without its domain."""
    return os.environ.get("MEMHTML_DEVICE", "").strip() or os.uname().nodename.partition(".")[0]
