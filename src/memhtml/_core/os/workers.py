"""Spread pure work over the machine's cores. All of it blocks.

A worker is a new interpreter that imports only the module of the function that it is given. So nothing is forked
while threads run, and the program's ``__main__`` is not run again. It ends when its input does, as it will if this
process is killed. Whatever a worker fails to do is done here instead.
"""

import os
import pickle
import select
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import IO, Generic, Self, TypeVar

from memhtml._core.os.forks import no_fork, not_inherited
from memhtml._core.os.system import python_program

T = TypeVar("T")
U = TypeVar("U")

# The caller stores every answer itself, and cannot keep up with more.
_MOST_WORKERS = 7
_SLOTS = 3
_AHEAD = 7  # so many tasks keep the caller busy while the workers start
_PATIENCE_SECONDS = 60.0

# A task and its answer pass through a file, since a full pipe would make one side wait for the other.
# A worker of another release, as after an upgrade under a running server, does nothing.
_PROGRAM = """
import gc, os, pickle, sys
sys.path[:] = sys.argv[2:]
gc.set_threshold(200_000)
import memhtml
for line in sys.stdin.buffer if memhtml.__version__ == sys.argv[1] else ():
    with open(int(line), "r+b", closefd=False) as slot:
        slot.seek(0)
        work, task = pickle.load(slot)
        slot.seek(0)
        pickler = pickle.Pickler(slot, pickle.HIGHEST_PROTOCOL)
        pickler.fast = True
        pickler.dump(work(task))
    os.write(1, b".")
os._exit(0)
"""


def _spare_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores - 1, _MOST_WORKERS)


class _Job(Generic[T, U]):
    """A task, which has its answer in ``answers`` once it is done."""

    def __init__(self, work: Callable[[T], U], task: T) -> None:
        self.work, self.task = work, task
        self.answers: list[U] = []
        self.worker: _Worker[T, U] | None = None

    def do_here(self) -> None:
        self.answers.append(self.work(self.task))


class _Worker(Generic[T, U]):
    """One child, which does its jobs in order. ``free`` has a file for each further job that it can be given."""

    def __init__(self, python: str, held: ExitStack) -> None:
        self.free: list[IO[bytes]] = []
        for _ in range(_SLOTS):
            self.free.append(held.enter_context(tempfile.TemporaryFile(buffering=0)))  # noqa: SIM115
        self._given: deque[tuple[_Job[T, U], IO[bytes]]] = deque()
        # The current folder may be a store, whose files must never be imported.
        paths = [path for path in sys.path if isinstance(path, str) and os.path.isabs(path)]
        with no_fork:
            self._child = subprocess.Popen(
                [python, "-I", "-c", _PROGRAM, sys.modules["memhtml"].__version__, *paths],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[slot.fileno() for slot in self.free],
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )
            assert self._child.stdin and self._child.stdout
            self._orders, self._replies = self._child.stdin, self._child.stdout
            not_inherited.add(self._orders)
        held.callback(self._end)

    def _end(self) -> None:
        with no_fork, self._child:
            self._child.kill()

    def give(self, job: _Job[T, U]) -> None:
        job.worker, slot = self, self.free.pop()
        self._given.append((job, slot))
        try:
            with open(slot.fileno(), "r+b", closefd=False) as file:
                file.seek(0)
                pickle.dump((job.work, job.task), file, pickle.HIGHEST_PROTOCOL)
            self._orders.write(b"%d\n" % slot.fileno())
        except OSError:
            self._give_up()

    def collect(self, *, wait: bool) -> None:
        """Take the answers that are ready. With ``wait``, the first job that the worker has is then done."""
        poll = select.poll()
        poll.register(self._replies, select.POLLIN)
        if not self._given or not (poll.poll(1000 * _PATIENCE_SECONDS if wait else 0) or wait):
            return
        replies = self._replies.read(_SLOTS) if poll.poll(0) else b""
        if not replies or replies.strip(b".") or len(replies) > len(self._given):
            self._give_up()
            return
        for _ in replies:
            job, slot = self._given.popleft()
            with open(slot.fileno(), "rb", closefd=False) as file:
                file.seek(0)
                job.answers.append(pickle.load(file))
            self.free.append(slot)

    def _give_up(self) -> None:
        self._child.kill()
        self.free.clear()
        while self._given:
            self._given.popleft()[0].do_here()


class Workers(Generic[T, U]):
    """A worker for each spare core, from the start of a ``with`` block to its end.

    ``work`` and its tasks and answers must be fit for `pickle`, with no cycle.
    Starting a worker costs a tenth of a second.
    """

    def __init__(self, work: Callable[[T], U]) -> None:
        self._work = work
        self._workers: list[_Worker[T, U]] = []
        self._held = ExitStack()

    def __enter__(self) -> Self:
        with suppress(OSError, ValueError):
            if python := python_program():
                for _ in range(_spare_cores()):
                    self._workers.append(_Worker(python, self._held))
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def map(self, tasks: Iterable[T]) -> Iterator[U]:
        """The answer to each task, in order. This thread works too, and only a few tasks are taken ahead."""
        waiting = (_Job(self._work, task) for task in tasks)
        jobs: deque[_Job[T, U]] = deque()
        most = _SLOTS * len(self._workers) + _AHEAD
        while True:
            for worker in self._workers:
                worker.collect(wait=False)
                while worker.free and len(jobs) < 2 * most and (job := next(waiting, None)):
                    jobs.append(job)
                    worker.give(job)
            if jobs and jobs[0].answers:
                yield jobs.popleft().answers[0]
            elif len(jobs) < most and (job := next(waiting, None)):
                jobs.append(job)
                job.do_here()
            elif jobs and jobs[0].worker:
                jobs[0].worker.collect(wait=True)
            else:
                return
