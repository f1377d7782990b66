"""Keep ``os.fork()`` from copying a busy SQLite connection, or a descriptor that must not outlive its use.

An idle connection to one of our caches holds no lock and maps no memory, so a child can go on with it. A busy one
would leave the child with mutexes that nobody frees, and with SQLite's note of file locks that the child lacks.
A copied descriptor would hold a kernel lock, or keep git waiting for the end of its input, while the child lives.
A copied import would never end, so the child would wait for ever as soon as it needed the same module.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import FrameType
from typing import Final, Protocol
from weakref import WeakSet

# A thread inside may be waiting for the one that forks, through a progress callback.
_LONGEST_WAIT = 30.0
# An import may be waiting for the thread that forks too, which holds the locks of other libraries' fork hooks.
_LONGEST_IMPORT = 5.0


class _ForkGate:
    """Any number of threads may be inside ``with gate:``, also repeatedly. A fork waits until they have left."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._depths: dict[int, int] = {}
        self._forks = 0

    def __enter__(self) -> None:
        # Only a thread itself changes its depth, so one that is inside already needs no lock.
        if (thread := threading.get_ident()) in self._depths:
            self._depths[thread] += 1
            return
        with self._changed:
            while self._forks:
                self._changed.wait()
            self._depths[thread] = 1

    def __exit__(self, *_: object) -> None:
        if self._depths[thread := threading.get_ident()] > 1:
            self._depths[thread] -= 1
            return
        with self._changed:
            del self._depths[thread]
            if self._forks:
                self._changed.notify_all()

    @contextmanager
    def helping(self) -> Iterator[None]:
        """Enter for a thread that one inside may be waiting for, and that must therefore not wait for a fork."""
        with self._changed:
            self._changed.wait_for(lambda: self._depths or not self._forks)
            self._depths[threading.get_ident()] = self._depths.get(threading.get_ident(), 0) + 1
        try:
            yield
        finally:
            self.__exit__()

    def close(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: self._depths.keys() <= {threading.get_ident()}, _LONGEST_WAIT)

    def open(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()

    def reset(self) -> None:
        forking = threading.get_ident()
        self._changed, self._forks = threading.Condition(), 0
        self._depths = {thread: depth for thread, depth in self._depths.items() if thread == forking}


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


def never_finalize(inherited: object) -> None:
    """Keep an object alive even through the interpreter's exit, where closing it would undo the parent's work.

    Python finalizes whatever a module refers to, so this leaks a reference. It is our only use of the C API:
    ``Py_IncRef`` belongs to the stable ABI, which holds for every release of Python 3.
    """
    import ctypes  # slow to import, and needed only after a fork in the middle of a commit

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


class _ForkAware(Protocol):
    def before_fork(self) -> None: ...
    def after_fork(self, *, in_child: bool) -> None: ...


fork_aware: Final[WeakSet[_ForkAware]] = WeakSet()
"""Each of these is told of every fork, one fork at a time, and before `no_fork` shuts any thread out."""
_one_fork = threading.Lock()
_resets: list[Callable[[], object]] = []


def in_forked_child(reset: Callable[[], object]) -> Callable[[], object]:
    """Call ``reset`` in each forked process, to forget what the parent's threads and tasks held or awaited."""
    _resets.append(reset)
    return reset


def _run_all(*steps: Callable[[], object]) -> None:
    """Run the steps in order, each even if an earlier one raised."""
    with ExitStack() as stack:
        for step in reversed(steps):
            stack.callback(step)


def _imports_for_us(frame: FrameType | None) -> bool:
    """Whether the stack that ends in this frame has an import somewhere inside a call of ours."""
    importing = False
    while frame:
        if importing and str(frame.f_globals.get("__name__")).partition(".")[0] == "memhtml":
            return True
        importing = importing or frame.f_code.co_filename == "<frozen importlib._bootstrap>"
        frame = frame.f_back
    return False


def _wait_for_imports() -> None:
    """Let other threads end the imports that we began. A program's own may never end, and are its own affair.

    Nothing keeps a new one from beginning. Python's import lock would, but it could deadlock with a later fork hook.
    """
    deadline, forking = time.monotonic() + _LONGEST_IMPORT, threading.get_ident()
    # Python has a lock here for each import under way, so almost no fork has to look at other threads' stacks.
    while (
        getattr(sys.modules.get("_frozen_importlib"), "_module_locks", True) and time.monotonic() < deadline
    ):
        if not any(
            _imports_for_us(top) for thread, top in sys._current_frames().items() if thread != forking
        ):
            return
        time.sleep(0.002)


def _before_fork() -> None:
    _one_fork.acquire()
    _run_all(*(owner.before_fork for owner in list(fork_aware)), no_fork.close, _wait_for_imports)


def _after_fork(*, in_child: bool) -> None:
    owners = [partial(owner.after_fork, in_child=in_child) for owner in list(fork_aware)]
    if in_child:
        _run_all(no_fork.reset, _disinherit, *owners, _one_fork.release, *_resets)
    else:
        _run_all(no_fork.open, *owners, _one_fork.release)


os.register_at_fork(
    before=_before_fork,
    after_in_parent=partial(_after_fork, in_child=False),
    after_in_child=partial(_after_fork, in_child=True),
)
