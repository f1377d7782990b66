"""The pages that only show. Those that read git's history or status are also loaded as parts of the others."""

import math
from typing import NamedTuple

import attrs
from starlette.responses import RedirectResponse, Response

from memhtml._api.memory import PERSONAL, TEAM, stores_of
from memhtml._api.operations import overview, review
from memhtml._api.operations.filters import FILTER
from memhtml._api.operations.records import List, blockers_of, list_records, rivals_of
from memhtml._api.operations.search import Search, search
from memhtml._api.problems import Fx, refuse
from memhtml._api.requests import shape_of
from memhtml._core.format.fields import FIELDS
from memhtml._core.format.vocabulary import TASK_STATUSES
from memhtml._web._chart import DAYS, chart
from memhtml._web._names import parts_of, target_of
from memhtml._web._rendering import address, record_address
from memhtml._web._visit import Failure, Visit
from memhtml.effect import Do
from memhtml.failures import PathNotFound
from memhtml.head import Filter
from memhtml.record import MEMORY_TYPES
from memhtml.search import SearchIndex
from memhtml.store import Store, StoreGroup

_PAGE = 20
_EVENTS = 50
_MOST_HITS = 200
_MOST_NAMES = 300
_NAMES_BESIDE_A_LIST = 12
# The heading and the banners of a record's page show these fields. Its details list the others.
_SHOWN_ELSEWHERE = (
    *(
        "title",
        "memory_type",
        "status",
        "task_status",
        "tags",
        "author",
        "created_at",
        "updated_at",
        "superseded_by",
        "stated_hash",
        "value_options",
        "evidence",
    ),
)
_DETAILS = [field for field in FIELDS if field.name not in _SHOWN_ELSEWHERE]
_OPEN = ("doing", "todo", "blocked")


def _whole_number(fx: Fx, visit: Visit, name: str, default: int) -> int:
    given = visit.value(name) or str(default)
    if not (given.isdecimal() and len(given) < 10 and int(given)):
        refuse(fx, f"{name} must be a whole number from 1")
    return int(given)


class _Pages(NamedTuple):
    """Page ``number`` of ``last``, which has the items from ``start`` to ``end``."""

    number: int
    last: int
    start: int
    end: int


def _pages(fx: Fx, visit: Visit, total: int, size: int) -> _Pages:
    """The page that was asked for, or the last if the list has shrunk."""
    last = max(math.ceil(total / size), 1)
    number = min(_whole_number(fx, visit, "page", 1), last)
    return _Pages(number, last, size * (number - 1), min(size * number, total))


def _filter(fx: Fx, visit: Visit) -> Filter:
    """The filters of the Records page. A search of any type takes tasks too."""
    where = visit.decoded(fx, FILTER)
    return attrs.evolve(
        where,
        include_archived=where.include_archived or bool(visit.values("archived")),
        memory_types=where.memory_types or (MEMORY_TYPES if visit.values("q") else ()),
        # The pages show a tag with a "#" before it, so it may be typed with one.
        tags=[form for tag in where.tags for form in (tag, tag.lstrip("#") or tag)],
    )


def _searched(visit: Visit) -> SearchIndex | StoreGroup:
    return visit.memory.index if isinstance(visit.memory, Store) else visit.memory


async def records(fx: Fx, visit: Visit) -> Response:
    """The hits for a query or, without one, the records that meet the filters."""
    given, where = visit.values("q", "archived", *FILTER.parameters, *FILTER.by_flag), _filter(fx, visit)
    if query := given.get("q"):
        limit = min(_whole_number(fx, visit, "limit", _PAGE), _MOST_HITS)
        hits = (await search(fx, _searched(visit), Search(query, where, limit))).result.hits
        rows = [(hit.record, hit) for hit in hits]
        blockers = await blockers_of(fx, visit.memory, (hit.record for hit in hits))
        more = len(hits) == limit < _MOST_HITS and f"{address('/', **given, limit=2 * limit)}#row-{limit}"
        found: dict[str, object] = {"rows": rows, "more": more, "blockers": blockers, "limit": limit}
    else:
        page = (await list_records(fx, visit.memory, List(where, _PAGE, visit.value("cursor")))).result
        found = {
            "rows": [(record, None) for record in page.records],
            "blockers": page.blockers,
            "more": page.next_cursor and address("/", **given, cursor=page.next_cursor),
        }
    if not found["rows"]:
        found["meant"] = await overview.names_like(fx, visit.memory, given, "workspace", "tag", "entity")
    counts = await overview.counts(fx, visit.memory, _NAMES_BESIDE_A_LIST)
    return await visit.page("records", given=given, counts=counts, types=MEMORY_TYPES, **found)


async def total(fx: Fx, visit: Visit) -> Response:
    """How many hits a search has. That takes a longer search than its page does."""
    request = Search(visit.value("q"), _filter(fx, visit), _MOST_HITS + 1, no_rerank=True)
    hits = (await search(fx, _searched(visit), request)).result.hits
    return await visit.page("total", total=len(hits), most=_MOST_HITS)


async def browse(fx: Fx, visit: Visit) -> Response:
    counts = await overview.counts(fx, visit.memory, _MOST_NAMES)
    return await visit.page("browse", counts=counts, most=_MOST_NAMES)


async def record(fx: Fx, visit: Visit) -> Response:
    """A record. A path that it had earlier leads to where it is now."""
    path = visit.value("path")
    with Do[Failure]() as finding:
        around = await overview.surroundings(finding, visit.memory, path, visit.value("since"))
        blockers = await blockers_of(finding, visit.memory, [around.record])
        check = await overview.state_of(finding, visit.memory, around.record)
        rivals = await rivals_of(finding, visit.memory, around.record)
        return await visit.page(
            "record",
            rivals=rivals,
            around=around,
            blockers=blockers,
            check=check,
            record=around.record,
            details=_DETAILS,
        )
    if isinstance(failure := finding.failure, PathNotFound) and failure.moved_to:
        return RedirectResponse(
            address(
                "/record",
                path=target_of(failure.moved_to, None, parts_of(path)[0]),
                moved="1",
                back=visit.last_list,
            ),
            303,
        )
    if isinstance(failure, PathNotFound) and failure.shared_by:
        return await visit.page(
            "copies", paths=failure.shared_by, stores=bool(parts_of(failure.shared_by[0])[0])
        )
    fx.fail(failure)


async def follow(fx: Fx, visit: Visit) -> Response:
    """Go to the record that a link in a text names or, if no edge leads to one, to a search for that name."""
    path, name = visit.value("path"), visit.value("name")
    if found := await overview.linked_record(fx, visit.memory, path, name) if path else None:
        return RedirectResponse(record_address(found.path, found.id, store=found.store), 303)
    return RedirectResponse(address("/", q=name.removesuffix(".md"), unlinked="1"), 303)


async def history(fx: Fx, visit: Visit) -> Response:
    store, revisions = await overview.revisions(fx, visit.memory, visit.value("path"))
    return await visit.page("history", revisions=revisions, store=store)


async def activity(fx: Fx, visit: Visit) -> Response:
    return await visit.page("activity", given=visit.values("author", "workspace", "since", "cursor"))


async def activity_chart(fx: Fx, visit: Visit) -> Response:
    return await visit.page("chart", chart=chart(*await overview.activity(fx, visit.memory, DAYS)))


async def log(fx: Fx, visit: Visit) -> Response:
    given = visit.values("author", "workspace", "since")
    page = (await review.log(fx, visit.memory, visit.decoded(fx, shape_of(review.Log)))).result
    meant = [] if page.changes else await overview.names_like(fx, visit.memory, given, "author", "workspace")
    return await visit.page("log", page=page, given=given, meant=meant)


async def change(fx: Fx, visit: Visit) -> Response:
    """All the events of one change, by pages."""
    found = await overview.change(fx, visit.memory, visit.value("commit"), whole=True)
    pages = _pages(fx, visit, len(found.events), _EVENTS)
    return await visit.page("change", change=found, pages=pages)


async def conflicts(fx: Fx, visit: Visit) -> Response:
    given = visit.values("workspace")
    found = (await review.conflicts(fx, visit.memory, visit.decoded(fx, shape_of(review.Conflicts)))).result
    pages = _pages(fx, visit, len(found), _PAGE // 2)
    meant = [] if found else await overview.names_like(fx, visit.memory, given, "workspace")
    return await visit.page("conflicts", conflicts=found, pages=pages, given=given, meant=meant)


async def tasks(fx: Fx, visit: Visit) -> Response:
    """The open tasks by status, or those of one status, which may be done, from a cursor."""
    given, only = visit.values("workspace"), visit.value("status")
    columns = {}
    for status in [only] if only in TASK_STATUSES else _OPEN:
        request = List(
            Filter(workspace=given.get("workspace"), task_status=status), _PAGE, visit.value("cursor")
        )
        columns[status] = (await list_records(fx, visit.memory, request)).result
    counts = await overview.counts(fx, visit.memory, 0)
    is_empty = not any(page.records for page in columns.values())
    meant = await overview.names_like(fx, visit.memory, given, "workspace") if is_empty else []
    return await visit.page("tasks", columns=columns, counts=counts, given=given, meant=meant)


async def sync(fx: Fx, visit: Visit) -> Response:
    stores = [
        (name, store.root, await overview.counts(fx, store, 0))
        for name, store in stores_of(visit.memory).items()
    ]
    return await visit.page("sync", stores=stores)


async def status(fx: Fx, visit: Visit) -> Response:
    state = await overview.sync_state(fx, visit.memory, TEAM if visit.value("store") == TEAM else PERSONAL)
    return await visit.page("status", state=state)


PAGES = {
    "/": records,
    "/search-total": total,
    "/browse": browse,
    "/record": record,
    "/follow": follow,
    "/record-history": history,
    "/activity": activity,
    "/activity-chart": activity_chart,
    "/activity-log": log,
    "/change": change,
    "/conflicts": conflicts,
    "/tasks": tasks,
    "/sync": sync,
    "/sync-status": status,
}
