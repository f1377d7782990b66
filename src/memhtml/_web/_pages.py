"""The pages that only show. Those that read git's history or status are also loaded as parts of the others."""

import attrs
from starlette.responses import RedirectResponse, Response

from memhtml._api.operations import overview, review
from memhtml._api.operations.filters import FILTER
from memhtml._api.operations.records import List, blockers_of, list_records
from memhtml._api.operations.search import Search, search
from memhtml._api.problems import Fx, refuse
from memhtml._api.requests import shape_of
from memhtml._core.format.fields import FIELDS
from memhtml._web._chart import DAYS, chart
from memhtml._web._rendering import address
from memhtml._web._visit import Failure, Visit
from memhtml.effect import Do
from memhtml.failures import PathNotFound
from memhtml.head import Filter
from memhtml.record import MEMORY_TYPES

_PAGE = 20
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
        "updated_at",
        "superseded_by",
        "stated_hash",
    ),
)
_DETAILS = [field for field in FIELDS if field.name not in _SHOWN_ELSEWHERE]
_OPEN = ("doing", "todo", "blocked")


def _whole_number(fx: Fx, visit: Visit, name: str, default: int) -> int:
    given = visit.value(name) or str(default)
    if not (given.isdecimal() and len(given) < 10 and int(given)):
        refuse(fx, f"{name} must be a whole number from 1")
    return int(given)


async def records(fx: Fx, visit: Visit) -> Response:
    """The hits for a query or, without one, the records that meet the filters."""
    given = visit.values("q", "archived", *FILTER.parameters, *FILTER.by_flag)
    where = visit.decoded(fx, FILTER)
    if "archived" in given:
        where = attrs.evolve(where, include_archived=True)
    if query := given.get("q"):
        limit = min(_whole_number(fx, visit, "limit", _PAGE), _MOST_HITS)
        hits = (await search(fx, visit.store.index, Search(query, where, limit))).result.hits
        rows = [(hit.record, hit) for hit in hits]
        blockers = await blockers_of(fx, visit.store, (hit.record for hit in hits))
        more = len(hits) == limit < _MOST_HITS and address("/", **given, limit=2 * limit)
        found: dict[str, object] = {"rows": rows, "more": more, "blockers": blockers}
    else:
        page = (await list_records(fx, visit.store, List(where, _PAGE, visit.value("cursor")))).result
        found = {
            "rows": [(record, None) for record in page.records],
            "blockers": page.blockers,
            "more": page.next_cursor and address("/", **given, cursor=page.next_cursor),
        }
    counts = await overview.counts(fx, visit.store, _NAMES_BESIDE_A_LIST)
    return await visit.page("records", given=given, counts=counts, types=MEMORY_TYPES, **found)


async def browse(fx: Fx, visit: Visit) -> Response:
    counts = await overview.counts(fx, visit.store, _MOST_NAMES)
    return await visit.page("browse", counts=counts, most=_MOST_NAMES)


async def record(fx: Fx, visit: Visit) -> Response:
    """A record. A path that it had earlier leads to where it is now."""
    path = visit.value("path")
    with Do[Failure]() as finding:
        around = await overview.surroundings(finding, visit.store, path)
        blockers = await blockers_of(finding, visit.store, [around.record])
        return await visit.page(
            "record", around=around, blockers=blockers, record=around.record, details=_DETAILS
        )
    if isinstance(failure := finding.failure, PathNotFound) and failure.moved_to:
        return RedirectResponse(address("/record", path=failure.moved_to, moved="1"), 303)
    if isinstance(failure, PathNotFound) and failure.shared_by:
        return await visit.page("copies", paths=failure.shared_by)
    fx.fail(failure)


async def history(fx: Fx, visit: Visit) -> Response:
    revisions = await overview.revisions(fx, visit.store, visit.value("path"))
    return await visit.page("history", revisions=revisions)


async def activity(fx: Fx, visit: Visit) -> Response:
    return await visit.page("activity", given=visit.values("author", "workspace", "since", "cursor"))


async def activity_chart(fx: Fx, visit: Visit) -> Response:
    return await visit.page("chart", chart=chart(*await overview.activity(fx, visit.store, DAYS)))


async def log(fx: Fx, visit: Visit) -> Response:
    given = visit.values("author", "workspace", "since")
    page = (await review.log(fx, visit.store, visit.decoded(fx, shape_of(review.Log)))).result
    return await visit.page("log", page=page, given=given)


async def conflicts(fx: Fx, visit: Visit) -> Response:
    given, number = visit.values("workspace"), _whole_number(fx, visit, "page", 1)
    found = (await review.conflicts(fx, visit.store, visit.decoded(fx, shape_of(review.Conflicts)))).result
    size = _PAGE // 2
    return await visit.page(
        "conflicts",
        conflicts=found[size * (number - 1) : size * number],
        total=len(found),
        given=given,
        more=len(found) > size * number and address("/conflicts", **given, page=number + 1),
    )


async def tasks(fx: Fx, visit: Visit) -> Response:
    """The open tasks by status, or one status's from a cursor."""
    given, only = visit.values("workspace"), visit.value("status")
    columns = {}
    for status in [only] if only in _OPEN else _OPEN:
        request = List(
            Filter(workspace=given.get("workspace"), task_status=status), _PAGE, visit.value("cursor")
        )
        columns[status] = (await list_records(fx, visit.store, request)).result
    counts = await overview.counts(fx, visit.store, 0)
    return await visit.page("tasks", columns=columns, counts=counts, given=given)


async def sync(fx: Fx, visit: Visit) -> Response:
    return await visit.page("sync", counts=await overview.counts(fx, visit.store, 0))


async def status(fx: Fx, visit: Visit) -> Response:
    return await visit.page("status", state=await overview.sync_state(fx, visit.store))


PAGES = {
    "/": records,
    "/browse": browse,
    "/record": record,
    "/record-history": history,
    "/activity": activity,
    "/activity-chart": activity_chart,
    "/activity-log": log,
    "/conflicts": conflicts,
    "/tasks": tasks,
    "/sync": sync,
    "/sync-status": status,
}
