"""Do many pure tasks, on every core if there are enough of them to gain by that. It blocks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from memhtml._core.os.threads import stop_if_abandoned

T = TypeVar("T")
U = TypeVar("U")

_WORTH_WORKERS = 3000


@contextmanager
def spread(work: Callable[[T], U], tasks: Iterable[T], records: int) -> Iterator[Iterator[U]]:
    """Gives ``map(work, tasks)``. ``records`` is about how many records the tasks hold in all."""
    if records < _WORTH_WORKERS:
        yield _until_abandoned(map(work, tasks))
        return
    from memhtml._core.os.workers import Workers  # slow to import

    with Workers(work) as workers:
        yield _until_abandoned(workers.map(tasks))


def _until_abandoned(answers: Iterator[U]) -> Iterator[U]:
    for answer in answers:
        stop_if_abandoned()
        yield answer
