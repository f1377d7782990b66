"""Choose, from more records than memory should hold, those for which a brief could have room."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from memhtml._core.format.model import has_ended
from memhtml._core.head.disputes import disputes
from memhtml._core.head.outlines import Outline
from memhtml._core.os.clock import instant
from memhtml.store._reading.brief.topics import count_topics
from memhtml.store._reading.sources import Sources

if TYPE_CHECKING:
    from memhtml._core.counters.usage import Usage

_FEWEST_KEPT = 2000


def shortlist(
    sources: Sources, pages: Iterable[list[Outline]], most_lines: int
) -> tuple[dict[str, Outline], Counter[str], Counter[str]]:
    """The records that any order of a brief puts first, and the numbers of the others by section and by topic.

    Every pin, open task and disputed record stays.
    """
    now, most = instant(), max(most_lines, _FEWEST_KEPT)
    pairs = ((source, pair) for source in sources.members for pair in disputes(source.view, now))
    disputed = {record.name for source, pair in pairs for record in sources.named(source, pair)}
    staying: dict[str, Outline] = {}
    best: dict[str, list[Outline]] = {"facts": [], "preferences": []}
    sections, topics = Counter[str](), Counter[str]()
    for page in pages:
        for record in page:
            if record.pinned or record.path in disputed or record.task_status not in (None, "done"):
                staying[record.path] = record
            elif record.memory_type != "task" and not has_ended(record.valid_until, now):
                best["preferences" if record.memory_type == "user_preference" else "facts"].append(record)
        for name, records in best.items():
            first = _first(
                records, sources.usage((record.path, record.content_hash) for record in records), most
            )
            sections[name] += len(records) - len(first)
            topics.update(count_topics(sources, (record for record in records if record.path not in first)))
            best[name] = [record for record in records if record.path in first]
    return (
        staying | {record.path: record for records in best.values() for record in records},
        sections,
        topics,
    )


def _first(records: list[Outline], usage: Mapping[str, "Usage"], most: int) -> set[str]:
    """The paths of the most important, the most used and the latest. What was rated unhelpful comes last."""
    uses = {path: used.access_count for path, used in usage.items()}
    unhelpful = {path for path, used in usage.items() if used.outcome_score < 0}
    weights: tuple[Callable[[Outline], int], ...] = (
        lambda record: record.importance or 5,
        lambda record: uses.get(record.path, -1),
        lambda _: 0,
    )
    orders = (
        ((record.path not in unhelpful, weight(record), record.updated_at, record.path) for record in records)
        for weight in weights
    )
    return {key[-1] for order in orders for key in heapq.nlargest(most, order)}
