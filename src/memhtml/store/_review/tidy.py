"""List what most needs a look, and remember the items that someone looked at and kept."""

import heapq
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, TypeAlias, final, get_args

import attrs
from returns.io import IOResult

from memhtml._core.counters.usage import Usage
from memhtml._core.format.claims.contradictions import surely_contradict
from memhtml._core.format.fields import BY_NAME
from memhtml._core.format.paths import workspace_of
from memhtml._core.format.text import quoted
from memhtml._core.git.listing import batched
from memhtml._core.head.conditions import ACTIVE, CITING, Conditions, all_hold, unexpired
from memhtml._core.head.filter import Filter, amended, checked_limit, conditions_of
from memhtml._core.head.selection import selected_records
from memhtml._core.landing.commits import message
from memhtml._core.os.arguments import one_of, strings, whole_number
from memhtml._core.os.clock import instant, utc_now
from memhtml.effect import Raise, split
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.record import Record
from memhtml.store._branch import Branch
from memhtml.store._changing.overlay import Item
from memhtml.store._changing.plan import Plan
from memhtml.store._edit_results import Updated
from memhtml.store._failures import EditFailure, FilterFailure
from memhtml.store._reading.chores import Chore, TidyKind, chores, mark_of
from memhtml.store._reading.crossings import both_hold_mark
from memhtml.store._reading.outdated import all_outdated, what_changed
from memhtml.store._reading.sources import Sources
from memhtml.store._review.conflicts import Conflict, conflicts_in
from memhtml.store._review.duplicates import alike_in_words, duplicate_mark, state_the_same_values

if TYPE_CHECKING:
    from memhtml._citations.results import Checked
    from memhtml._core.format.staleness import RecordCheck
    from memhtml.search import NearDuplicate, SearchIndex

_Near: TypeAlias = Mapping[str, Sequence["NearDuplicate"]]

KINDS: tuple[TidyKind, ...] = get_args(TidyKind)
# Each is compared with every vector, so only the latest records are looked up by meaning.
_MOST_LOOKED_UP = 50
_MOST_MARKS = 50
_BATCH = 2000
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
    """A record that needs a look or, for a conflict and a duplicate, two of them, with the newer first.

    In a `StoreGroup`, an outdated copy is ``stale``, and is followed by what the shared record has become.
    """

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


class _Tally:
    """Counts the items of some kinds, and holds only the first.

    ``paired`` has the names of each pair so far, and ``latest`` a heap of the newest records of each store.
    """

    def __init__(self, kinds: Sequence[TidyKind], limit: int) -> None:
        self._kinds, self._limit = kinds, limit
        self._counts: Counter[TidyKind] = Counter()
        self._first: list[tuple[tuple[object, ...], TidyItem]] = []
        self.paired: set[frozenset[str]] = set()
        self.latest: dict[str | None, list[tuple[str, str]]] = {}

    def add(self, sources: Sources, items: Iterable[TidyItem]) -> None:
        for batch in batched((item for item in items if item.kind in self._kinds), _BATCH):
            self._counts.update(item.kind for item in batch)
            usage = sources.usage((one.name, one.content_hash) for item in batch for one in item.records)
            ranked = [*self._first, *((_rank(item, usage), item) for item in batch)]
            self._first = heapq.nsmallest(self._limit, ranked, key=itemgetter(0))

    def add_duplicates(self, sources: Sources, alike: Iterable[tuple[Record, Record, str]]) -> "_Tally":
        shared = {source.name for source in sources.members if source.is_shared}
        self.add(sources, _duplicates(alike, self.paired, shared))
        return self

    def sign(self, sources: Sources) -> "_Tally":
        self._first = [
            (rank, attrs.evolve(item, records=tuple(sources.signed(item.records))))
            for rank, item in self._first
        ]
        return self

    def result(self) -> Tidying:
        counts = {kind: self._counts[kind] for kind in KINDS if self._counts[kind]}
        return Tidying(items=tuple(item for _, item in self._first), counts=counts)


def _rank(item: TidyItem, usage: Mapping[str, Usage]) -> tuple[object, ...]:
    """Within a kind, what misleads most comes first: what is pinned, important, much used, and then old."""
    pinned = any(record.pinned for record in item.records)
    importance = max(record.importance or 5 for record in item.records)
    uses = sum(usage[record.name].access_count for record in item.records if record.name in usage)
    first = item.records[0]
    # Of the records that nobody has read, the least important is the best to part with.
    weight = importance if item.kind == "unread" else -importance
    return KINDS.index(item.kind), not pinned, weight, -uses, first.due_at or first.updated_at, first.path


async def tidy(
    fx: Raise[FilterFailure],
    consult: Callable[[Callable[[Sources], _Tally]], Awaitable[_Tally]],
    check: Callable[[Filter | None], Awaitable[IOResult["Checked", FilterFailure]]],
    indexes: Mapping[str | None, "SearchIndex"],
    where: Filter | None,
    asked: Iterable[TidyKind],
    limit: int,
) -> Tidying:
    """The work of `Store.tidy` and `StoreGroup.tidy`. Raises ``OSError``.

    ``consult`` runs a reader of the stores, ``check`` is their method, and ``indexes`` has the index of each by name.
    """
    kinds = [one_of("kinds", kind, KINDS) for kind in strings("kinds", asked)] or KINDS
    limit = checked_limit(fx, whole_number("limit", limit))
    conditions = conditions_of(fx, amended(where, Filter(include_expired=True)))
    checks = (await fx(check(where))).records if "stale" in kinds else ()
    live = (*conditions, ACTIVE, unexpired(instant()))

    def survey(sources: Sources) -> _Tally:
        tally, checked = _Tally(kinds, limit), {check.path: check for check in checks}
        citing = (
            (record for record in _records(sources, (*live, CITING)) if record.name in checked)
            if checks
            else ()
        )
        tally.add(sources, (item for record in citing for item in _stale(record, checked[record.name])))
        tally.add(sources, _outdated(sources, live, tally.paired))
        conflicts = conflicts_in(sources, (*conditions, live[-1]))
        tally.add(sources, map(_conflict, conflicts))
        tally.paired.update(frozenset((pair.newer.name, pair.older.name)) for pair in conflicts)
        tally.add(sources, _chores(sources, conditions))
        if "duplicate" in kinds:
            tally.add_duplicates(sources, _alike_in_words(sources, live, tally.latest))
        return tally

    def add_meaning(store: str | None, near: _Near, sources: Sources) -> _Tally:
        return tally.add_duplicates(sources, list(_alike_in_meaning(sources, store, live, near)))

    tally = await consult(survey)
    for store, latest in tally.latest.items():
        paths = [path for _, path in sorted(latest, reverse=True)]
        if near := split(await indexes[store].near_duplicates(paths)).value_or(None):
            await consult(partial(add_meaning, store, near))
    return (await consult(tally.sign) if None not in indexes else tally).result()


def _records(sources: Sources, conditions: Conditions) -> Iterator[Record]:
    for source in sources.members:
        for batch in batched(selected_records(source.view, conditions), _BATCH):
            yield from sources.named(source, batch)


def _chores(sources: Sources, conditions: Conditions) -> Iterator[TidyItem]:
    now = utc_now()
    for page in sources.outlines(conditions):
        usage = sources.usage((outline.path, outline.content_hash) for outline in page)
        for chore in chores(page, usage, now):
            # A read by key is not counted.
            if (record := sources.get(chore.record.path)) and not (chore.kind == "unread" and record.key):
                yield _chore(chore, record, now)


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


def _outdated(sources: Sources, live: Conditions, paired: set[frozenset[str]]) -> Iterator[TidyItem]:
    """An item for each copy of what a shared store no longer says. Its pair is added to ``paired``."""
    for path, latest in all_outdated(sources).items():
        if (copy := sources.get(path)) and all_hold(live, copy):
            paired.add(frozenset((path, latest.name)))
            calls = (
                _call("archive", "your copy is out of date", path=path, reason=what_changed(latest)),
                _call("keep", "it still holds", path=path, item=both_hold_mark(copy, latest)),
            )
            reason = f"The first is your copy, and {what_changed(latest)}."
            yield TidyItem(kind="stale", records=(copy, latest), reason=reason, calls=calls)


def _conflict(conflict: Conflict) -> TidyItem:
    newer, older, claims = conflict.newer, conflict.older, conflict.claims
    is_deep = claims != (newer.claim, older.claim)
    reason = f"They contradict each other{f': {claims[0]!r} against {claims[1]!r}' if is_deep else ''}."
    sides = ("the first is right", newer, older, claims[1]), ("the second is right", older, newer, claims[0])
    choices = (
        _call("settle", when, keep=right.name, other=wrong.name)
        if said == wrong.claim
        else _call("edit", when, path=wrong.name)  # settling would archive a whole note for one sentence
        for when, right, wrong, said in sides
    )
    calls = (*choices, _call("settle", "both hold", keep=newer.name, other=older.name, keep_both=True))
    return TidyItem(kind="conflict", records=(newer, older), reason=reason, calls=calls)


def _can_repeat(record: Record) -> bool:
    """A task that is done may well be set again in the same words, and two keys may well have one value."""
    return record.task_status != "done" and not record.key


def _alike_in_words(
    sources: Sources, live: Conditions, latest: dict[str | None, list[tuple[str, str]]]
) -> Iterator[tuple[Record, Record, str]]:
    """The records that repeat another. On the way, ``latest`` is given the time and the path of the newest."""

    def candidates() -> Iterator[Record]:
        for record in filter(_can_repeat, _records(sources, live)):
            heap = latest.setdefault(record.store, [])
            heapq.heappush(heap, (record.updated_at, record.path))
            if len(heap) > _MOST_LOOKED_UP:
                heapq.heappop(heap)
            yield record

    for name, older, share in alike_in_words(candidates()):
        if (one := sources.get(name)) and (other := sources.get(older)):
            yield one, other, f"One repeats the other, with {share:.0%} of the words in common."


def _alike_in_meaning(
    sources: Sources, store: str | None, live: Conditions, near: _Near
) -> Iterator[tuple[Record, Record, str]]:
    """Those of one store's near duplicates by vectors that may well say the same."""
    [source] = (source for source in sources.members if source.name == store)
    for path, twin in ((path, twin.path) for path, twins in near.items() for twin in twins):
        match sources.named(source, filter(None, map(source.view.get, (path, twin)))):
            case [one, other] if (
                all_hold(live, other)
                and workspace_of(one.path) == workspace_of(other.path)
                and (one.task_status is None) == (other.task_status is None)
                and _can_repeat(other)
                and state_the_same_values(one, other)
            ):
                yield one, other, "They mean nearly the same."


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
