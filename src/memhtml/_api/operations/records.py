"""The operations that look at records, and say whether they helped."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import attrs

from memhtml._api.encoding import answer, camel_case, citation_state, plain, task_state, whose
from memhtml._api.memory import Memory, home_of, labelled, own, routed, stores_of
from memhtml._api.operation import Answer, tool
from memhtml._api.operations.drafts import RecordPath
from memhtml._api.operations.filters import filter_shape, resolved
from memhtml._api.problems import Fx, Json, refuse
from memhtml._api.requests import Argument, Between, Flag, Operand
from memhtml._core.format.fields import LISTS, SINGLES
from memhtml._core.format.html.dom import parse_document
from memhtml._core.format.markup import write_children
from memhtml._core.format.paths import linked_path, workspace_of
from memhtml._core.format.text import quoted, trim
from memhtml._core.head.view import linking_to
from memhtml.effect import split
from memhtml.head import Filter
from memhtml.store import Store

if TYPE_CHECKING:
    from memhtml.access import Reinforced
    from memhtml.record import Record
    from memhtml.store import HistoryEvent, RecordCheck

_MOST_LISTED = 500
_METAS = (
    *(field.name for field in SINGLES if field.name not in ("title", "stated_hash", "id")),
    "content_hash",
)
_FILTER = filter_shape(
    "memory_type",
    "workspace",
    "tag",
    "entity",
    "facets",
    "about",
    "para",
    "task_status",
    "include_archived",
    "include_expired",
)


class Read(NamedTuple):
    path: RecordPath
    session_id: Annotated[str, Argument("Unused.")] = ""
    lines: Annotated[
        str | None,
        Flag("Give only these lines of the text, such as 12-30, 12- or 12. A hit names its lines.", "RANGE"),
        Argument("Only these, as 12-30. See a hit's passages."),
    ] = None


class Detail(NamedTuple):
    """A record, the relation and the source of each edge to it, the open tasks for which it waits, and its check.

    ``text`` is the record's text, or the lines of it that were asked for. ``rivals`` are in another store.
    """

    record: Record
    incoming: list[tuple[str, str]]
    blockers: tuple[Record, ...]
    check: RecordCheck | None
    text: str
    rivals: tuple[Record, ...] = ()


async def blockers_of(fx: Fx, memory: Memory, records: Iterable[Record]) -> Mapping[str, tuple[Record, ...]]:
    """The open tasks for which each of the records waits, by its name."""
    tasks = [record.name for record in records if record.memory_type == "task"]
    return await fx(memory.blockers(tasks)) if tasks else {}


async def rivals_of(fx: Fx, memory: Memory, record: Record) -> tuple[Record, ...]:
    """The records of another store that contradict this one."""
    return () if isinstance(memory, Store) else await fx(memory.rivals(record.name))


def _lines(fx: Fx, text: str, wanted: str) -> Json:
    """The lines of the text in the range ``wanted``, which may run past its end."""
    lines = text.split("\n")
    if not (found := re.fullmatch(r"([0-9]{1,9})( ?[-–:] ?([0-9]{1,9})?)?", wanted.strip())):
        refuse(fx, f"lines must be a range such as 12-30, not {quoted(wanted)}")
    first = int(found[1])
    last = min(int(found[3] or len(lines)) if found[2] else first, len(lines))
    if not 1 <= first <= last:
        refuse(fx, f"the text has the lines 1-{len(lines)}, so {quoted(wanted)} is no range of them")
    return {"text": "\n".join(lines[first - 1 : last]), "lines": f"{first}-{last}", "lineCount": len(lines)}


async def read(fx: Fx, memory: Memory, request: Read) -> Answer[Detail]:
    record = await fx(memory.read(request.path))
    store = stores_of(memory)[record.store]
    head = await fx(store.head())
    holders = filter(None, map(head.get, sorted(linking_to(head, record.path))))
    incoming = [
        (edge.rel, holder.path)
        for holder in holders
        for edge in holder.links
        if linked_path(edge.href) == record.path
    ]
    article = parse_document(record.html).css_first("article")
    data = {
        "path": record.path,
        "id": record.id,
        "title": record.title,
        "metas": {camel_case(name): value for name in _METAS if (value := getattr(record, name)) is not None},
        **{
            camel_case(field.name): list(field.stated_by(record))
            for field in LISTS
            if field.name != "evidence"
        },
        "links": plain(record.links),
        "incoming": [{"rel": rel, "path": path} for rel, path in incoming],
        "gist": record.claim,
        "body": record.body_text,
        "text": record.text,
        "html": trim(write_children(article)) if article else "",
        "archived": record.archived,
        "expired": record.expired,
        "warnings": list(record.warnings),
    }
    shown = record.text
    if request.lines is not None:
        part = _lines(fx, shown, request.lines)
        data = {key: value for key, value in data.items() if key not in ("body", "html")} | part
        shown = str(part["text"])
    blockers = (await blockers_of(fx, memory, [record])).get(record.name, ())
    if record.memory_type == "task":
        data["blockers"] = [task.path for task in blockers]
    check = (await fx(store.states([record]))).get(record.path)
    data |= citation_state(check) | ({"checks": plain(check.cites)} if check else {})
    rivals = await rivals_of(fx, memory, record)
    data |= whose(record) | ({"contradictedBy": [rival.name for rival in rivals]} if rivals else {})
    detail = Detail(record, incoming, blockers, check, shown, rivals)
    return await labelled(memory, record.store, Answer("memory.detail", detail, data))


@tool("memory_read", "reads")
async def read_without_markup(fx: Fx, memory: Memory, request: Read) -> Answer[Detail]:
    """The whole text of one record, with its links. In every tool, a path may also be id:ID."""
    found = await read(fx, memory, request)
    data = {"meta" if key == "metas" else key: value for key, value in found.data.items() if key != "html"}
    return found._replace(data=data)


class List(NamedTuple):
    where: Annotated[Filter, _FILTER]
    limit: Annotated[int, Between(1), Flag("50 by default, 500 at most.", "N"), Argument("At most 500.")] = 50
    cursor: Annotated[
        str | None,
        Flag("Go on where the page before ended.", "CURSOR"),
        Argument("A next_cursor."),
    ] = None
    all_workspaces: Annotated[bool, Argument()] = False
    order: Annotated[Literal["path", "newest"], Flag("By path, or the last written first.")] = "path"


class Listed(NamedTuple):
    """A page of records, and by name the open tasks for which each of its tasks waits."""

    records: tuple[Record, ...]
    next_cursor: str | None
    blockers: Mapping[str, tuple[Record, ...]]


@tool("memory_list", "reads")
async def list_records(fx: Fx, memory: Memory, request: List) -> Answer[Listed]:
    """Page through records in the order of their paths."""
    where = attrs.evolve(request.where, workspace=None) if request.all_workspaces else request.where
    where, limit = await resolved(fx, own(memory).root, where), min(request.limit, _MOST_LISTED)
    page = await fx(memory.list(where, order=request.order, limit=limit, cursor=request.cursor))
    blockers = await blockers_of(fx, memory, page.records)
    files = [
        {
            "path": record.name,
            **whose(record),
            "id": record.id,
            "title": record.title,
            "memoryType": record.memory_type,
            "gist": record.claim,
            "workspace": workspace_of(record.path),
            "para": record.path.partition("/")[0],
            "confidence": 1 if record.confidence is None else record.confidence,
            "importance": 5 if record.importance is None else record.importance,
            "archived": record.archived,
            "expired": record.expired,
            "updatedAt": record.updated_at,
            **task_state(record, blockers.get(record.name, ())),
        }
        for record in page.records
    ]
    return Answer(
        "memory.list",
        Listed(page.records, page.next_cursor, blockers),
        {"files": files, "nextCursor": page.next_cursor},
    )


class History(NamedTuple):
    path: Annotated[
        str, Operand(completes="records"), Argument("Any path that the record has had, or id:ID.")
    ]


@tool("memory_history", "reads")
@routed
async def history(fx: Fx, store: Store, request: History) -> Answer[tuple[HistoryEvent, ...]]:
    """A record's life across moves and corrections, with the reasons, and where it is now."""
    events = await fx(store.history(request.path))
    # The last event may be about an earlier version, whose edges a merge has mended.
    latest = split(await store.resolve(request.path)).value_or(None) or events[-1]
    return Answer("memory.history", events, {"path": latest.path, "id": latest.id, "events": plain(events)})


class Reinforce(NamedTuple):
    paths: Annotated[tuple[str, ...], Operand(completes="records"), Argument()]
    signal: Annotated[
        Literal["positive", "negative", "neutral"],
        Flag("Whether the records helped, misled, or were only used."),
        Argument(required=True),
    ] = "neutral"


@tool("memory_reinforce", "adds")
async def reinforce(fx: Fx, memory: Memory, request: Reinforce) -> Answer[Reinforced]:
    """Say whether records helped. Helpful ones rank higher among equal matches."""
    if isinstance(memory, Store) or not request.paths:
        return answer("memory.reinforced", await fx(own(memory).reinforce(request.paths, request.signal)))
    paths: dict[str | None, list[str]] = {}
    for given in request.paths:
        name, store, path = await home_of(fx, memory, given)
        await fx(store.surroundings(path))  # if one is missing, none is rated
        paths.setdefault(name, []).append(path)
    each = []
    for name, own_paths in paths.items():
        done = await fx(stores_of(memory)[name].reinforce(own_paths, request.signal))
        each.append((await labelled(memory, name, answer("memory.reinforced", done))).result)
    bumped = tuple(path for done in each for path in done.bumped)
    cooled_down = tuple(path for done in each for path in done.cooled_down)
    return answer("memory.reinforced", attrs.evolve(each[0], bumped=bumped, cooled_down=cooled_down))
