"""Do many pure tasks, on every core if there are enough of them to gain by that. It blocks."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from typing import TypeVar

from memhtml._core.os.forks import no_fork
from memhtml._core.os.threads import beside, stop_if_abandoned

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

    def draw(into: list[T]) -> None:
        with no_fork.helping():
            into.extend(islice(tasks, _TASKS_AHEAD))

    while drawn:
        ready, drawn = drawn, []
        with beside(partial(draw, drawn)):
            yield from ready


def _until_abandoned(answers: Iterator[U]) -> Iterator[U]:
    for answer in answers:
        stop_if_abandoned()
        yield answer
