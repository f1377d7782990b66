"""Find the records that a writer should compare with the one that it has just written."""

import logging

from memhtml._core.format.identity import text_key
from memhtml._core.format.paths import is_archived_path, workspace_of
from memhtml._core.head.view import by_key
from memhtml.effect import Do, Raise
from memhtml.head import HeadView
from memhtml.record import Record
from memhtml.search import SearchFailure, SearchIndex
from memhtml.store._branch import Branch
from memhtml.store._failures import StoreFailure
from memhtml.store._history import Tracer
from memhtml.store._results import Similar

_MOST = 3
# Search cannot be limited to the records outside every workspace, so more hits are read than are kept.
_HITS = 30


async def similar_to(branch: Branch, record: Record, path: str) -> tuple[Similar, ...]:
    """The closest active records of the workspace of ``record``, which is at ``path``, by their words alone.

    The write has landed, so a failure here is logged and gives a shorter answer.
    """
    workspace, found = workspace_of(path), dict[str, Similar]()
    with Do[SearchFailure | StoreFailure]() as fx:
        found |= await branch.look(fx, lambda view: _replacements(fx, branch, view, record, workspace))
        index = SearchIndex(branch.root, ref=branch.ref or "HEAD")
        kinds = ["task"] if record.memory_type == "task" else []
        answer = await fx(index.search(record.claim, limit=_HITS, workspace=workspace, memory_types=kinds))
        for close in (hit.record for hit in answer.hits):
            if workspace_of(close.path) == workspace:
                found.setdefault(close.path, Similar(path=close.path, claim=close.claim))
        return tuple(it for it in found.values() if it.path != path)[:_MOST]
    logging.getLogger("memhtml").warning("similar records were not looked up: %s", fx.failure)
    return tuple(found.values())[:_MOST]


def _replacements(
    fx: Raise[StoreFailure], branch: Branch, view: HeadView, record: Record, workspace: str | None
) -> dict[str, Similar]:
    """The active records that replaced an earlier record with this text."""
    found = {}
    for path in filter(is_archived_path, by_key(view, "text", workspace, text_key(record))):
        if (latest := Tracer(fx, branch.root, view).latest(path)) and not latest.archived:
            found[latest.path] = Similar(path=latest.path, claim=latest.claim, replaced=path)
    return found
