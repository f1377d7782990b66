"""Find the ring of ``blocks`` that a change would close. None of the tasks in one could ever start."""

from collections.abc import Iterable, Iterator, Mapping

from memhtml._core.format.parser import parse_record
from memhtml._core.format.paths import is_archived_path
from memhtml._core.head.tasks import blocked_paths, ring_from, ring_in_words
from memhtml._core.planning.repoints import follow
from memhtml.effect import split
from memhtml.head import HeadView
from memhtml.record import Edge
from memhtml.store._changing.overlay import Item, Overlay


def ring_in_plan(plan: Overlay, task: Item, edges: Iterable[Edge]) -> str | None:
    """Why ``task``, once it is active, may not gain these edges. ``None`` if it may."""

    def targets(held: Iterable[Edge]) -> Iterator[Item]:
        found = filter(None, (plan.items.get(path) or plan.get(path) for path in blocked_paths(held)))
        return (item for item in map(follow, found) if item is task or not item.archived)

    return _reason([item.path for item in ring_from(task, targets(edges), lambda item: targets(item.edges))])


def ring_in_files(view: HeadView, files: Mapping[str, str | None]) -> str | None:
    """Why these files, given by their HTML, may not be committed on top of ``view``. ``None`` if they may."""
    changed: dict[str, list[str]] = {path: [] for path in files}
    for path, html in files.items():
        if html and "blocks" in html and not is_archived_path(path):
            record = split(parse_record(html)).value_or(None)
            changed[path] = blocked_paths(record.links if record else ())

    def before(path: str) -> list[str]:
        record = view.get(path)
        return blocked_paths(record.links) if record and not record.archived else []

    def after(path: str) -> list[str]:
        return changed[path] if path in changed else before(path)

    gained = {path: sorted({*blocked} - {*before(path)}) for path, blocked in changed.items() if blocked}
    return next(filter(None, (_reason(ring_from(path, new, after)) for path, new in gained.items())), None)


def _reason(ring: list[str]) -> str | None:
    return (
        f"it would close a ring of tasks: {ring_in_words(ring)}; unlink one of those first" if ring else None
    )
