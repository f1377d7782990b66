"""Keep ``os.fork()`` from copying a busy SQLite connection, or a descriptor that must not outlive its use.

An idle connection to one of our caches holds no lock and maps no memory, so a child can go on with it. A busy one
would leave the child with mutexes that nobody frees, and with SQLite's note of file locks that the child lacks.
A copied descriptor would hold a kernel lock, or keep git waiting for the end of its input, while the child lives.
"""

import os
import threading
from contextlib import suppress
from functools import partial
from typing import Final, Protocol
from weakref import WeakSet

# A thread inside may be waiting for the one that forks, through a progress callback.
_LONGEST_WAIT = 30.0


class _ForkGate:
    """Any number of threads may be inside ``with gate:``, also repeatedly. A fork waits until they have left."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._depths: dict[int, int] = {}
        self._forks = 0
        os.register_at_fork(before=self._close, after_in_parent=self._open, after_in_child=self._reset)

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            while self._forks and thread not in self._depths:
                self._changed.wait()
            self._depths[thread] = self._depths.get(thread, 0) + 1

    def __exit__(self, *_: object) -> None:
        thread = threading.get_ident()
        with self._changed:
            if depth := self._depths.pop(thread) - 1:
                self._depths[thread] = depth
            elif self._forks:
                self._changed.notify_all()

    def _close(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: self._depths.keys() <= {threading.get_ident()}, _LONGEST_WAIT)

    def _open(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()

    def _reset(self) -> None:
        self._changed, self._forks = threading.Condition(), 0
        self._depths = {it: depth for it, depth in self._depths.items() if it == threading.get_ident()}


no_fork: Final = _ForkGate()
"""Hold this through each SQLite transaction, to start a child, and to open or close one of `not_inherited`."""


class _HasDescriptor(Protocol):
    def fileno(self) -> int: ...


not_inherited: Final[WeakSet[_HasDescriptor]] = WeakSet()
"""In a forked process, the descriptor of each of these is ``/dev/null``, which its owner may still close."""


def _disinherit() -> None:
    for owner in list(not_inherited):
        # For an owner that is closed, each library raises an error of its own.
        with suppress(Exception), open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), owner.fileno(), inheritable=False)
    not_inherited.clear()


os.register_at_fork(after_in_child=_disinherit)


class _ForkAware(Protocol):
    def before_fork(self) -> None: ...
    def after_fork(self, *, in_child: bool) -> None: ...


fork_aware: Final[WeakSet[_ForkAware]] = WeakSet()
"""Each of these is told of every fork, one fork at a time, and before `no_fork` shuts any thread out."""
_one_fork = threading.Lock()


def _before_fork() -> None:
    _one_fork.acquire()
    for owner in list(fork_aware):
        owner.before_fork()


def _after_fork(*, in_child: bool) -> None:
    for owner in list(fork_aware):
        owner.after_fork(in_child=in_child)
    _one_fork.release()


os.register_at_fork(
    before=_before_fork,
    after_in_parent=partial(_after_fork, in_child=False),
    after_in_child=partial(_after_fork, in_child=True),
)
