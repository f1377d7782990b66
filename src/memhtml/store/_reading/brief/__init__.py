"""Choose what an agent should know when it starts."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, final

import attrs

from memhtml._core.format.model import has_ended
from memhtml._core.format.paths import workspace_of
from memhtml._core.format.times import local_time
from memhtml._core.head.conditions import CITING, KEYED, UNFILED, Condition, Conditions
from memhtml._core.head.disputes import disputes
from memhtml._core.head.outlines import Outline
from memhtml._core.head.selection import selected_paths
from memhtml._core.head.tasks import blockers_of
from memhtml._core.os.clock import instant, utc_now
from memhtml._values import frozen
from memhtml.effect import Do
from memhtml.failures import GitFailure
from memhtml.record import Record
from memhtml.store._reading.brief.lines import (
    MAX_CLAIM,
    TOO_MANY_PINNED,
    Item,
    cited,
    inert,
    item_line,
    left_out,
    opening_of,
    section,
    task_remark,
)
from memhtml.store._reading.brief.topics import topics_line
from memhtml.store._reading.chores import chores
from memhtml.store._reading.sources import Sources

if TYPE_CHECKING:
    from memhtml._core.counters.usage import Usage

_MUCH_TO_TIDY, _MOST_COUNTED = 5, 100
_SHORTEST_LINE = 30
_MOST_RANKED = 20_000
_ROOM_FOR_TOPICS = 300
_IS_UNFILED = Condition("workspace", "IN", (UNFILED,))
_IS_PREFERENCE = Condition("type", "IN", ("user_preference",))


@final
@frozen(kw_only=True)
class Brief:
    """A brief's Markdown, the paths of the records that it shows, and the number of items that did not fit.

    From a `StoreGroup`, ``paths`` are the records' names, and ``head_shas`` has the commit of each shared store.
    """

    markdown: str
    workspace: str | None
    paths: tuple[str, ...]
    omitted: int
    head_shas: Mapping[str, str] = attrs.field(factory=dict, hash=False)


def write_brief(
    sources: Sources,
    workspace: str | None,
    conditions: Conditions,
    budget: int,
    local_times: bool,
    since: Mapping[str, str] | None = None,
) -> Brief:
    """The brief, which only pins can take past ``budget``. ``conditions`` include the workspace. It blocks.

    ``since`` has the commit of each shared store from which the last brief was made.
    """
    keyed = {  # these are for the program that put them
        name
        for source in sources.members
        for name in sources.names(source, selected_paths(source.view, (KEYED,)))
    }
    covered = _covered(sources, workspace, conditions)
    pages = ([record for record in page if record.pinned or record.path not in keyed] for page in covered)
    records, unranked, their_topics = _ranked(sources, pages, budget)
    usage = sources.usage((path, record.content_hash) for path, record in records.items())
    new: set[str] = set()
    if since:
        from memhtml.store._reading.brief.others import new_among  # late, since one store needs none

        new = new_among(sources, records, since)
    queues = _sections(sources, records, usage, new, local_time if local_times else str)
    outdated: dict[str, str] = {}
    if sources.members[0].name:
        from memhtml.store._reading.brief.others import outdated_marks  # late, since one store needs none

        outdated = outdated_marks(sources, records)
        queues["facts"].sort(key=lambda item: item.paths[0] in outdated)
    marks = _demote_stale(sources, queues, budget) | outdated
    line_of = cache(partial(item_line, sources, marks, _owners(sources, queues, budget), new, utc_now()))
    opening = opening_of(sources, workspace, local_times)
    opening += _tidy_line(sources, workspace, conditions, records, usage, marks, len(queues["conflicts"]))
    pinned = queues.pop("pinned")
    pinned_part = section("pinned", map(line_of, pinned))
    room = budget - len(opening + pinned_part)
    shown = _chosen(queues, line_of, room)
    if shown != queues:
        room -= len(left_out(queues, unranked))
        shown = _chosen(queues, line_of, room - min(_ROOM_FOR_TOPICS, budget // 10))
    if room < 0 and pinned:
        opening += TOO_MANY_PINNED
    left = {name: queue[len(shown[name]) :] for name, queue in queues.items()}
    chosen_part = "".join(section(name, map(line_of, items)) for name, items in shown.items())
    body = pinned_part + chosen_part + left_out(left, unranked)
    left_records = (records[item.paths[0]] for items in left.values() for item in items)
    body += topics_line(
        sources, left_records, their_topics, _ROOM_FOR_TOPICS if room < 0 else budget - len(opening + body)
    )
    items = itertools.chain(pinned, *shown.values())
    return Brief(
        markdown=opening + (body or "\nNothing is remembered here yet.\n"),
        workspace=workspace or None,
        paths=tuple(dict.fromkeys(path for item in items for path in item.paths)),
        omitted=sum(map(len, left.values())) + unranked.total(),
        head_shas={str(source.name): str(source.view.sha) for source in sources.members if source.is_shared},
    )


def _demote_stale(sources: Sources, queues: dict[str, list[Item]], budget: int) -> dict[str, str]:
    """Check the citations of as many items as could be shown, and put the stale facts after the others among them.

    It gives the mark for each record that has citations, by its path.
    """
    citing = {
        source: set(sources.names(source, selected_paths(source.view, (CITING,))))
        for source in sources.members
    }
    marks: dict[str, str] = {}
    for name, queue in queues.items() if any(citing.values()) else ():
        reach, stale = queue if name == "pinned" else queue[: budget // _SHORTEST_LINE], set()
        for source, wanted in citing.items():
            paths = (path for item in reach for path in item.paths if path in wanted)
            records = {record.path: record for record in filter(None, map(sources.get, paths))}
            for path, check in source.states.of(records.values()).items():
                marks[records[path].name] = f" [code: {check.state}]"
                if check.stale:
                    stale.add(records[path].name)
                    remark = (cited if source.is_shared else inert)(check.remark, 300)
                    marks[records[path].name] = f" [STALE: {remark}]"
        if name in ("facts", "preferences"):
            queue[: len(reach)] = sorted(reach, key=lambda item: item.paths[0] in stale)
    return marks


def _chosen(
    queues: Mapping[str, Sequence[Item]], line_of: Callable[[Item], str], room: int
) -> dict[str, list[Item]]:
    """The start of each section's queue, as far as there is room."""
    shown: dict[str, list[Item]] = {name: [] for name in queues}
    # The sections take turns, so that a long one cannot crowd out the others. Facts get two turns in a round.
    turns = [*queues, "facts"]
    waiting = {name: iter(queue) for name, queue in queues.items()}
    while waiting:
        for name in filter(waiting.__contains__, turns):
            item = next(waiting[name], None)
            line = line_of(item) if item else ""
            size = len(line if shown[name] else section(name, [line]))
            if item and size <= room:
                shown[name].append(item)
                room -= size
            else:
                del waiting[name]
    return shown


def _covered(sources: Sources, workspace: str | None, conditions: Conditions) -> Iterator[list[Outline]]:
    """The records of the workspace and the preferences that have none, or without one, all that have none."""
    if not workspace:
        yield from sources.outlines((*conditions, _IS_UNFILED))
        return
    anywhere = (condition for condition in conditions if condition.key != "workspace")
    yield from sources.outlines((*anywhere, _IS_UNFILED, _IS_PREFERENCE))
    for page in sources.outlines(conditions):
        # With ``include_unfiled``, this has those preferences again.
        yield [
            record
            for record in page
            if record.memory_type != "user_preference" or workspace_of(sources.place(record.path)[1])
        ]


def _ranked(
    sources: Sources, pages: Iterator[list[Outline]], budget: int
) -> tuple[dict[str, Outline], Counter[str], Counter[str]]:
    """The records to rank, which are all unless they are very many, and the rest as `shortlist` counts them."""
    records: dict[str, Outline] = {}
    for page in pages:
        records |= {record.path: record for record in page}
        if len(records) >= _MOST_RANKED:
            from memhtml.store._reading.brief.shortlist import shortlist  # late, since few stores need it

            every = itertools.chain([list(records.values())], pages)
            return shortlist(sources, every, budget // _SHORTEST_LINE + 1)
    return records, Counter(), Counter()


def _sections(
    sources: Sources,
    records: Mapping[str, Outline],
    usage: Mapping[str, "Usage"],
    new: set[str],
    show_time: Callable[[str], str],
) -> dict[str, list[Item]]:
    """All that each section could show, best first."""
    now = instant()
    valid = [record for record in records.values() if not has_ended(record.valid_until, now)]
    recent = sorted(valid, key=attrgetter("updated_at", "path"), reverse=True)
    conflicts = _conflicts(sources, recent, now)
    if sources.members[0].name:
        from memhtml.store._reading.brief.others import each_once  # late, since one store needs none

        recent = each_once(sources, recent)
    disputed = {path for item in conflicts for path in item.paths}
    settled = [record for record in recent if record.path not in disputed and not record.pinned]
    uses = {path: used.access_count for path, used in usage.items()}
    unhelpful = {path for path, used in usage.items() if used.outcome_score < 0}
    preferences = [record for record in settled if record.memory_type == "user_preference"]
    facts = [record for record in settled if record.memory_type not in ("task", "user_preference")]
    tasks = [record for record in settled if record.memory_type == "task" and record.task_status != "done"]
    sound = [fact for fact in facts if fact.path not in unhelpful]
    most_used = sorted((fact for fact in sound if fact.path in uses), key=lambda fact: -uses[fact.path])
    sunk = (fact.path for fact in _by_importance(fact for fact in facts if fact.path in unhelpful))
    preferences = sorted(_by_importance(preferences), key=lambda record: record.path in unhelpful)
    pinned = _by_importance(record for record in recent if record.pinned)
    pinned_tasks = [record for record in pinned if record.memory_type == "task"]
    ranked = [*_in_turn(_by_importance(sound), most_used, sound), *sunk]
    if new:
        from memhtml.store._reading.brief.others import news_first

        ranked = list(news_first(ranked, new))
    return {
        "pinned": [
            Item((record.path,), " [disputed]" if record.path in disputed else "")
            for record in pinned
            if record.memory_type != "task"
        ]
        + _tasks(sources, pinned_tasks, now, show_time),
        "preferences": [Item((record.path,)) for record in preferences],
        "facts": [Item((path,)) for path in ranked],
        "tasks": _tasks(sources, tasks, now, show_time),
        "conflicts": conflicts,
    }


def _tasks(
    sources: Sources, tasks: Sequence[Outline], now: str, show_time: Callable[[str], str]
) -> list[Item]:
    """The soonest first, but each after those for which it waits."""
    # The tasks that have no due date come last, because "~" sorts after every date.
    soonest = {task.path: task for task in sorted(_by_importance(tasks), key=lambda task: task.due_at or "~")}
    blockers = {}
    for name in soonest:
        source, path = sources.place(name)
        blockers[name] = sources.named(source, blockers_of(source.view, path, now))
    waits = {name: [blocker.name for blocker in found] for name, found in blockers.items()}
    return [
        Item((name,), task_remark(sources, soonest[name], blockers[name], show_time))
        for name in _workable(waits)
    ]


def _workable(waits: Mapping[str, Sequence[str]]) -> Iterable[str]:
    """The keys in their order, with those for which one waits brought ahead of it. A ring is cut anywhere."""
    ordered: dict[str, None] = {}
    seen: set[str] = set()
    stack = list(reversed(list(waits)))
    while stack:
        if (path := stack[-1]) in seen:
            ordered[stack.pop()] = None
        else:
            seen.add(path)
            stack += (blocker for blocker in waits[path] if blocker in waits and blocker not in seen)
    return ordered


def _owners(sources: Sources, queues: Mapping[str, Sequence[Item]], budget: int) -> dict[str, str]:
    """Whose each preference is, by path, for those that another person wrote and for which the brief may have room."""
    pinned = filter(None, (sources.get(item.paths[0]) for item in queues["pinned"]))
    preferences = [record for record in pinned if record.memory_type == "user_preference"]
    for queue in (queues["preferences"], queues["conflicts"]):
        room = budget
        for record in filter(None, (sources.get(path) for item in queue for path in item.paths)):
            if (room := room - len(inert(record.claim, MAX_CLAIM)) - len(record.path[:1000])) < 0:
                break
            if record.memory_type == "user_preference":
                preferences.append(record)
    if not (preferences := [record for record in preferences if not sources.of(record).is_shared]):
        return {}
    from memhtml._core.lineage.writers import Writers  # late, since few operations read history

    with Do[GitFailure]() as fx:
        owners: dict[str, str] = {}
        for source in sources.members:
            own = {record.path: record for record in preferences if record.store == source.name}
            found = Writers(fx, source.root, source.view).other_people(list(own.values())) if own else {}
            owners |= {own[path].name: owner for path, owner in found.items()}
        return owners
    _ = fx.failure  # a history that cannot be read is no reason to start with no brief
    return {}


def _by_importance(records: Iterable[Outline]) -> list[Outline]:
    return sorted(records, key=lambda record: -(record.importance or 5))


def _tidy_line(
    sources: Sources,
    workspace: str | None,
    conditions: Conditions,
    records: Mapping[str, Outline],
    usage: Mapping[str, "Usage"],
    marks: Mapping[str, str],
    conflicts: int,
) -> str:
    """A line if there is much to tidy. It counts what the brief has at hand, and so looks for no duplicates."""
    ended = tuple(rule._replace(operator="<=") if rule.key == "expires" else rule for rule in conditions)
    expired = itertools.chain.from_iterable(
        _covered(sources, workspace, ended) if ended != conditions else ()
    )
    stale = [records[path] for path, mark in marks.items() if mark.startswith(" [STALE")]
    count = conflicts + sum(not any(kept.startswith("stale") for kept in record.kept) for record in stale)
    count += sum(mark.startswith(" [OUTDATED") for mark in marks.values())
    count += len(
        list(
            itertools.islice(
                chores(itertools.chain(records.values(), expired), usage, utc_now()), _MOST_COUNTED
            )
        )
    )
    if count < _MUCH_TO_TIDY:
        return ""
    return f"At least {count:,} items need a look: memory_tidy, or `memhtml tidy`, lists them.\n"


def _in_turn(*rankings: Sequence[Outline]) -> Iterable[str]:
    """The paths of the first of each ranking, then of the second of each, and so on, each once."""
    return dict.fromkeys(record.path for row in itertools.zip_longest(*rankings) for record in row if record)


def _conflicts(sources: Sources, records: Sequence[Outline], now: str) -> list[Item]:
    """The pairs among these records that a ``contradicts`` edge joins, or that disagree from two stores."""
    live, pairs = {record.path for record in records}, list[Sequence[Record]]()
    holders = list(filter(None, (sources.get(record.path) for record in records if record.disputes)))
    for source in sources.members:
        own = (holder for holder in holders if holder.store == source.name)
        pairs += (sources.named(source, pair) for pair in disputes(source.view, now, own))
    if len(sources.members) > 1:
        from memhtml.store._reading.crossings import disputes_across  # late, since one store needs none

        pairs += disputes_across(sources, now)
    return [Item((one.name, other.name)) for one, other in pairs if one.name in live and other.name in live]
