"""Do many pure tasks, on every core if there are enough of them to gain by that. It blocks."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from contextvars import copy_context
from itertools import islice
from typing import TypeVar

from memhtml._core.os.forks import no_fork
from memhtml._core.os.threads import stop_if_abandoned

T = TypeVar("T")
U = TypeVar("U")

_WORTH_WORKERS = 3000
_TASKS_AHEAD = 8


@contextmanager
def spread(
    work: Callable[[T], U], tasks: Iterable[T], records: int, *, read_ahead: bool = False
) -> Iterator[Iterator[U]]:
    """Gives ``map(work, tasks)``. ``records`` is about how many records the tasks hold in all.

    With ``read_ahead``, another thread may draw the tasks, so that the caller does not wait while git reads them.
    """
    if records < _WORTH_WORKERS:
        yield _until_abandoned(map(work, tasks))
        return
    from memhtml._core.os.workers import Workers  # slow to import

    with Workers(work) as workers, closing(_drawn_ahead(iter(tasks))) as ahead:
        yield _until_abandoned(workers.map(ahead if read_ahead else tasks))


def _drawn_ahead(tasks: Iterator[T]) -> Generator[T, None, None]:
    """The same tasks. A thread draws the next few while the last few are used, and ends before this is closed."""
    drawn = list(islice(tasks, _TASKS_AHEAD))
    errors: list[BaseException] = []

    def draw(into: list[T]) -> None:
        try:
            with no_fork.helping():
                into.extend(islice(tasks, _TASKS_AHEAD))
        except BaseException as error:  # a failure or a cancellation, which belongs to the caller
            errors.append(error)

    while drawn:
        ready, drawn = drawn, []
        thread = threading.Thread(target=copy_context().run, args=(draw, drawn), name="memhtml reader")
        thread.start()
        try:
            yield from ready
        finally:
            thread.join()
        if errors:
            raise errors.pop()


def _until_abandoned(answers: Iterator[U]) -> Iterator[U]:
    for answer in answers:
        stop_if_abandoned()
        yield answer
