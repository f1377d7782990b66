"""Find the records that a writer should compare with the one that it has just written."""

import logging

from memhtml._core.format.identity import text_key
from memhtml._core.format.paths import is_archived_path, workspace_folders, workspace_of
from memhtml._core.head.filter import Filter, outside_workspaces
from memhtml._core.head.view import by_key
from memhtml._core.lineage.tracer import Tracer
from memhtml.effect import Do, Raise
from memhtml.head import HeadView
from memhtml.record import Record
from memhtml.search import SearchFailure, SearchIndex
from memhtml.store._branch import Branch
from memhtml.store._failures import StoreFailure
from memhtml.store._results import Similar

_MOST = 3
_HITS = 20
_QUERY_LENGTH = 1000


async def similar_to(
    branch: Branch, index: SearchIndex, record: Record, path: str, name: str | None
) -> tuple[Similar, ...]:
    """The closest active records of the workspace of ``record``, which is at ``path``. ``name`` is the draft's for it.

    The write has landed, so a failure here is logged and gives a shorter answer.
    """
    workspace, found = workspace_of(path), dict[str, Similar]()
    if not name or workspace not in workspace_folders(name):
        name = workspace
    with Do[SearchFailure | StoreFailure]() as fx:
        found |= await branch.look(fx, lambda view: _replacements(fx, branch, view, record, path))
        search = index.search(
            record.claim[:_QUERY_LENGTH].replace('"', " "),
            outside_workspaces() if name is None else Filter(workspace=name),
            limit=_HITS,
            memory_types=["task"] if record.memory_type == "task" else [],
        )
        for hit in (await fx(search)).hits:
            close = hit.record
            wanted = len(found) < _MOST and close.path != path
            if wanted and (claim := hit.claim_about(record.claim)):
                found.setdefault(close.path, Similar(path=close.path, claim=claim, id=close.id))
        return tuple(found.values())[:_MOST]
    logging.getLogger("memhtml").warning("similar records were not looked up: %s", fx.failure)
    return tuple(found.values())[:_MOST]


def _replacements(
    fx: Raise[StoreFailure], branch: Branch, view: HeadView, record: Record, own: str
) -> dict[str, Similar]:
    """The active records that replaced an earlier record with this text."""
    found = {}
    for path in filter(is_archived_path, by_key(view, "text", workspace_of(own), text_key(record))):
        if (
            (latest := Tracer(fx, branch.root, view).latest(path))
            and not (latest.archived or latest.expired)
            and workspace_of(latest.path) == workspace_of(own)
            and latest.path != own
        ):
            found[latest.path] = Similar(path=latest.path, claim=latest.claim, replaced=path, id=latest.id)
    return found
