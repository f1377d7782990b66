"""Filter records, and cut them into pages."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypedDict, final

import attrs

from memhtml._core.format.paths import folder_name, workspace_of
from memhtml.head import HeadView
from memhtml.record import MemoryType, Record


class ListOptions(TypedDict, total=False):
    """The keyword arguments of `Store.list`. A record must meet every filter that is given.

    ``entity`` ignores letter case. ``facets`` maps a name to the values of which one is needed. ``para`` is the
    top folder. ``limit`` is 50 by default, and ``cursor`` is the ``next_cursor`` of the page before.
    """

    memory_type: MemoryType | None
    workspace: str | None
    tag: str | None
    entity: str | None
    facets: Mapping[str, str | Sequence[str]] | None
    para: Literal["projects", "areas", "resources", "archive"] | None
    include_archived: bool
    limit: int
    cursor: str | None


@final
@attrs.frozen(kw_only=True)
class Page:
    """Records in the order of their paths. ``next_cursor`` is ``None`` on the last page."""

    records: tuple[Record, ...]
    next_cursor: str | None


def candidates(view: HeadView, options: ListOptions) -> Iterator[Record]:
    """The head's records after the cursor, less those that their folder already rules out."""
    para, after = options.get("para"), options.get("cursor") or ""
    if options.get("workspace") and not options.get("include_archived"):
        para = para or "projects"
    return view.records(prefix=f"{para}/" if para else "", after=after)


def page_of(records: Iterable[Record], options: ListOptions) -> Page:
    limit = max(options.get("limit", 50), 1)
    found = list(itertools.islice((it for it in records if _matches(it, options)), limit + 1))
    return Page(
        records=tuple(found[:limit]), next_cursor=found[limit - 1].path if len(found) > limit else None
    )


def _matches(record: Record, options: ListOptions) -> bool:
    para, workspace, entity = options.get("para"), options.get("workspace"), options.get("entity")
    return (
        record.path > (options.get("cursor") or "")
        and (not record.archived or options.get("include_archived", False) or para == "archive")
        and (not para or record.path.startswith(f"{para}/"))
        and options.get("memory_type") in (None, record.memory_type)
        and options.get("tag") in (None, *record.tags)
        and (not workspace or workspace_of(record.path) in (workspace, folder_name(workspace)))
        and (not entity or entity.lower() in map(str.lower, record.entities))
        and all(
            any(
                it.name == name and it.value in ([wanted] if isinstance(wanted, str) else wanted)
                for it in record.facets
            )
            for name, wanted in (options.get("facets") or {}).items()
        )
    )
