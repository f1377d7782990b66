"""Which tasks wait for which, through their ``blocks`` edges."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

from memhtml._core.format.model import Edge, Record, is_live
from memhtml._core.head.view import HeadView

Node = TypeVar("Node", bound=Hashable)


def is_open(record: Record, now: str) -> bool:
    """Whether this is a task that is still to be done: not done, archived or expired."""
    return record.memory_type == "task" and record.task_status != "done" and is_live(record, now)


def blockers_of(view: HeadView, path: str, now: str) -> tuple[Record, ...]:
    """The open tasks for which the record at ``path`` waits. Only an open task waits."""
    edge = Edge("blocks", f"/{path}")
    holders = filter(None, map(view.get, view.inbound(edge.href)))
    found = tuple(task for task in holders if edge in task.links and is_open(task, now) and task.path != path)
    return found if found and (waiting := view.get(path)) and is_open(waiting, now) else ()


def blocked_paths(edges: Iterable[Edge]) -> list[str]:
    return [edge.href[1:] for edge in edges if edge.rel == "blocks"]


def ring_from(
    start: Node, targets: Iterable[Node], blocked_by: Callable[[Node], Iterable[Node]]
) -> list[Node]:
    """The shortest ring that edges from ``start`` to ``targets`` would close, beginning at ``start``, or else ``[]``.

    ``blocked_by`` gives the tasks that a task blocks.
    """
    reached_from = dict.fromkeys(targets, start)
    queue = list(reached_from)
    for task in queue:
        if task == start:
            ring = [reached_from[start]]
            while ring[-1] != start:
                ring.append(reached_from[ring[-1]])
            return ring[::-1]
        for blocked in blocked_by(task):
            if blocked not in reached_from:
                reached_from[blocked] = task
                queue.append(blocked)
    return []


def rings_among(tasks: Mapping[str, Record]) -> Iterator[tuple[str, ...]]:
    """Rings of ``blocks`` among the tasks, by path, with no task in two. Each starts at its first path."""
    from graphlib import CycleError, TopologicalSorter  # late, since only `doctor` asks

    blocks = {path: blocked for path, task in tasks.items() if (blocked := blocked_paths(task.links))}
    while True:
        try:
            TopologicalSorter(blocks).prepare()
        except CycleError as error:
            ring = error.args[1][:0:-1]  # it names its first task twice, and runs against the edges
        else:
            return
        first = ring.index(min(ring))
        yield (*ring[first:], *ring[:first])
        for path in ring:
            del blocks[path]


def ring_in_words(paths: Iterable[str]) -> str:
    """``a blocks b blocks a``, without the middle of a long ring."""
    first, *others = paths
    shown = others if len(others) <= 8 else [*others[:4], "…", *others[-3:]]
    return " blocks ".join((first, *shown, first))
