"""Keep descriptors out of a forked process, where they would hold a lock or a pipe open for as long as it lives."""

import os
import threading
from contextlib import suppress
from typing import Protocol
from weakref import WeakSet


class _HasDescriptor(Protocol):
    def fileno(self) -> int: ...


fork_lock = threading.RLock()
"""No thread forks while another holds this. Hold it to open and register a descriptor, and to close it."""

not_inherited: WeakSet[_HasDescriptor] = WeakSet()
"""In a forked process, the descriptor of each of these is ``/dev/null``, which its owner may still close."""


def _after_fork() -> None:
    fork_lock.release()
    for owner in list(not_inherited):
        with suppress(ValueError, OSError), open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), owner.fileno(), inheritable=False)
    not_inherited.clear()


os.register_at_fork(before=fork_lock.acquire, after_in_parent=fork_lock.release, after_in_child=_after_fork)
