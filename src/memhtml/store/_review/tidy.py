"""List what most needs a look, and remember the items that someone looked at and kept."""

import heapq
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple, final, get_args

import attrs

from memhtml._core.counters.usage import Usage
from memhtml._core.format.claims.contradictions import surely_contradict
from memhtml._core.format.fields import BY_NAME
from memhtml._core.format.paths import workspace_of
from memhtml._core.format.text import quoted
from memhtml._core.head.conditions import ACTIVE, Conditions, unexpired
from memhtml._core.head.selection import selected_records
from memhtml._core.landing.commits import message
from memhtml._core.os.clock import instant, utc_now
from memhtml.effect import Raise, split
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.record import Record
from memhtml.store._branch import Branch
from memhtml.store._changing.overlay import Item
from memhtml.store._changing.plan import Plan
from memhtml.store._edit_results import Updated
from memhtml.store._failures import EditFailure
from memhtml.store._reading.chores import Chore, TidyKind, chores, mark_of
from memhtml.store._reading.sources import Sources
from memhtml.store._review.conflicts import Conflict, conflicts_in
from memhtml.store._review.duplicates import alike_in_words, duplicate_mark, state_the_same_values

if TYPE_CHECKING:
    from memhtml._core.format.staleness import RecordCheck
    from memhtml.search import SearchIndex

KINDS: tuple[TidyKind, ...] = get_args(TidyKind)
# Each is compared with every vector, so only the latest records are looked up by meaning.
_MOST_LOOKED_UP = 50
_MOST_MARKS = 50
_KEPT = BY_NAME["kept"]


@final
@attrs.frozen(kw_only=True)
class TidyCall:
    """One way to settle an item: the ``method`` of `Store` with these keyword ``arguments``, and ``when`` it is right.

    ``correct`` and ``edit`` also need the new text.
    """

    method: str
    arguments: Mapping[str, str | bool] = attrs.field(hash=False)
    when: str


@final
@attrs.frozen(kw_only=True)
class TidyItem:
    """A record that needs a look or, for a conflict and a duplicate, two of them, with the newer first."""

    kind: TidyKind
    records: tuple[Record, ...]
    reason: str
    calls: tuple[TidyCall, ...]


@final
@attrs.frozen(kw_only=True)
class Tidying:
    """The first ``items``, best first, and the ``counts`` of all of them by kind."""

    items: tuple[TidyItem, ...]
    counts: Mapping[TidyKind, int] = attrs.field(hash=False)


class _Survey(NamedTuple):
    items: list[TidyItem]
    live: list[Record]
    usage: Mapping[str, Usage]
    shared: set[str | None]


async def tidy(
    consult: Callable[[Callable[[Sources], _Survey]], Awaitable[_Survey]],
    indexes: Mapping[str | None, "SearchIndex"],
    conditions: Conditions,
    checks: Sequence["RecordCheck"],
    kinds: Sequence[TidyKind],
    limit: int,
) -> Tidying:
    """``conditions`` must let expired records through. ``checks`` are those of the records' citations.

    ``consult`` runs a reader of the stores, and ``indexes`` has the index of each by its name.
    """
    items, live, usage, shared = await consult(lambda sources: _survey(sources, conditions, checks))
    for store, index in indexes.items() if "duplicate" in kinds else ():
        paired = {frozenset(record.name for record in item.records) for item in items}
        own = {record.path: record for record in live if record.store == store}
        items += _duplicates(await _alike_in_meaning(index, own), paired, shared)

    def rank(item: TidyItem) -> tuple[object, ...]:
        """Within a kind, what misleads most comes first: what is pinned, important, much used, and then old."""
        pinned = any(record.pinned for record in item.records)
        importance = max(record.importance or 5 for record in item.records)
        uses = sum(usage[record.name].access_count for record in item.records if record.name in usage)
        first = item.records[0]
        # Of the records that nobody has read, the least important is the best to part with.
        weight = importance if item.kind == "unread" else -importance
        return KINDS.index(item.kind), not pinned, weight, -uses, first.due_at or first.updated_at, first.path

    wanted = [item for item in items if item.kind in kinds]
    counts = Counter(item.kind for item in wanted)
    return Tidying(
        items=tuple(heapq.nsmallest(limit, wanted, key=rank)),
        counts={kind: counts[kind] for kind in KINDS if counts[kind]},
    )


def _survey(sources: Sources, conditions: Conditions, checks: Sequence["RecordCheck"]) -> _Survey:
    now = utc_now()
    records = {
        record.name: record
        for source in sources.members
        for record in sources.named(source, selected_records(source.view, (*conditions, ACTIVE)))
    }
    live = {name: record for name, record in records.items() if not record.expired}
    usage = sources.usage((name, record.content_hash) for name, record in records.items())
    items = [item for check in checks if check.path in live for item in _stale(live[check.path], check)]
    conflicts = conflicts_in(sources, (*conditions, unexpired(instant(now))))
    items += map(_conflict, conflicts)
    by_age = sorted(filter(_can_repeat, live.values()), key=attrgetter("created_at", "path"))
    alike = (
        (one, other, f"One repeats the other, with {share:.0%} of the words in common.")
        for one, other, share in alike_in_words(by_age)
    )
    shared = {source.name for source in sources.members if source.is_shared}
    items += _duplicates(alike, {frozenset((pair.newer.name, pair.older.name)) for pair in conflicts}, shared)
    items += (
        _chore(chore, records[chore.record.path], now)
        for chore in chores(sources.outlines(conditions), usage, now)
        if not (chore.kind == "unread" and records[chore.record.path].key)  # a read by key is not counted
    )
    return _Survey(items, list(live.values()), usage, shared)


def _call(method: str, when: str, **arguments: str | bool) -> TidyCall:
    return TidyCall(method=method, arguments=arguments, when=when)


def _stale(record: Record, check: "RecordCheck") -> Iterator[TidyItem]:
    path, mark = record.name, mark_of("stale", record.content_hash, check.remark)
    if check.stale and mark not in record.kept:
        stands = (
            _call("confirm", "it is still true", path=path)
            if check.state in ("changed", "gone")
            else _call("keep", "its code is yet to be merged", path=path, item=mark)
        )
        changed = _call("correct", "it has changed", path=path)
        over = _call("archive", "it no longer applies", path=path, reason="its code has changed")
        yield TidyItem(
            kind="stale", records=(record,), reason=f"{check.remark}.", calls=(stands, changed, over)
        )


def _conflict(conflict: Conflict) -> TidyItem:
    newer, older, claims = conflict.newer, conflict.older, conflict.claims
    is_deep = claims != (newer.claim, older.claim)
    reason = f"They contradict each other{f': {claims[0]!r} against {claims[1]!r}' if is_deep else ''}."
    calls = (
        _call("settle", "the first is right", keep=newer.name, other=older.name),
        _call("settle", "the second is right", keep=older.name, other=newer.name),
        _call("settle", "both hold", keep=newer.name, other=older.name, keep_both=True),
    )
    return TidyItem(kind="conflict", records=(newer, older), reason=reason, calls=calls)


def _can_repeat(record: Record) -> bool:
    """A task that is done may well be set again in the same words, and two keys may well have one value."""
    return record.task_status != "done" and not record.key


async def _alike_in_meaning(
    index: "SearchIndex", live: Mapping[str, Record]
) -> list[tuple[Record, Record, str]]:
    """The near duplicates of the latest records by their vectors, if the store has vectors."""
    latest = heapq.nlargest(
        _MOST_LOOKED_UP, filter(_can_repeat, live.values()), key=attrgetter("updated_at", "path")
    )
    found = split(await index.near_duplicates(record.path for record in latest)).value_or(None) or {}
    pairs = (
        (live[path], live[twin.path]) for path, twins in found.items() for twin in twins if twin.path in live
    )
    return [
        (one, other, "They mean nearly the same.")
        for one, other in pairs
        if workspace_of(one.path) == workspace_of(other.path)
        and (one.task_status is None) == (other.task_status is None)
        and _can_repeat(other)
        and state_the_same_values(one, other)
    ]


def _duplicates(
    alike: Iterable[tuple[Record, Record, str]], listed: set[frozenset[str]], shared: set[str | None]
) -> Iterator[TidyItem]:
    """An item for each pair that is not yet ``listed``, was not kept, and does not disagree.

    Of two stores, one that is ``shared`` neither gives up its record nor learns of the other's.
    """
    for one, other, reason in alike:
        older, newer = sorted((one, other), key=attrgetter("created_at", "path"))
        mark, pair = duplicate_mark(one, other), frozenset((one.name, other.name))
        if pair in listed or mark in (*one.kept, *other.kept) or surely_contradict(one.claim, other.claim):
            continue
        listed.add(pair)
        own = [record for record in (newer, older) if one.store == other.store or record.store not in shared]
        archiving = (
            _call("archive", f"the {place} says it all", path=spare.name, reason=f"it repeats {kept.path}")
            for place, kept, spare in (("first", newer, older), ("second", older, newer))
            # A long note says more than what is repeated.
            if spare in own and len(spare.body_text) <= 2 * len(kept.body_text)
        )
        calls = (*archiving, _call("keep", "both are needed", path=(own or [newer])[0].name, item=mark))
        yield TidyItem(kind="duplicate", records=(newer, older), reason=reason, calls=calls)


def _chore(chore: Chore, record: Record, now: datetime) -> TidyItem:
    path = record.name
    match chore.kind:
        case "expired":
            reason = f"It expired at {record.valid_until}."
            mends = [_call("update", "it holds for longer", path=path, expires="30d")]
        case "overdue":
            reason, next_week = (
                f"It was due at {record.due_at}.",
                (now + timedelta(weeks=1)).date().isoformat(),
            )
            mends = [
                _call("update", "it is done", path=path, task_status="done"),
                _call("update", "it needs another week", path=path, due_at=next_week),
            ]
        case "reworded":
            reason = "It is marked for revision, as when a sync has kept two wordings of a line."
            mends = [_call("edit", "its wording needs work", path=path)]
        case "unhelpful":
            reason, mends = "It was rated unhelpful.", [_call("correct", "it is wrong", path=path)]
        case _:
            reason, mends = f"It was never read, and last changed at {record.updated_at}.", []
    calls = (
        *mends,
        _call("archive", "it is of no more use", path=path, reason=f"tidied away: {chore.kind}"),
        _call("keep", "it should stay as it is", path=path, item=chore.mark),
    )
    return TidyItem(kind=chore.kind, records=(record,), reason=reason, calls=calls)


def marks_about(record: Record, items: Iterable[TidyItem]) -> list[str]:
    """The marks of those items about a record that can be kept. One about two stores goes where its call says."""
    return [
        str(call.arguments["item"])
        for item in items
        if any(listed.name == record.name for listed in item.records)
        for call in item.calls
        if call.method == "keep"
        and (call.arguments["path"] == record.name or item.records[0].store == item.records[-1].store)
    ]


async def keep(fx: Raise[EditFailure], branch: Branch, path: str, marks: Sequence[str]) -> Updated:
    """Add the marks to a record. Its ``updated_at`` stays, since nothing that it says has changed."""
    for mark in marks:
        if _KEPT.problem(mark) or mark.partition("-")[0] not in KINDS:
            fx.fail(InvalidMemory(reasons=(f"{quoted(mark)} is not {_KEPT.kind.form}",)))

    def planning(plan: Plan) -> Item:
        item = plan.find(fx, path)
        if item.archived:
            fx.fail(PathNotFound(path=item.path, archived=True))
        held = list(dict.fromkeys((*item.record.kept, *marks)))[-max(_MOST_MARKS, len(marks)) :]
        others = [label for label in item.labels if label[0] != _KEPT.key]
        item.labels = dict.fromkeys((*others, *((_KEPT.key, mark) for mark in held)))
        return item

    done = await branch.change(fx, planning, message("keep", path))
    return Updated(path=done.value.path, id=done.value.id, commit_sha=done.commit_sha, warnings=done.warnings)
