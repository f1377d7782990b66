"""Look up in one store's head what another's may hold too."""

import json
from collections.abc import Iterable
from typing import Literal, TypeAlias

from memhtml._core.format.model import Record
from memhtml._core.head.view import HeadView

KeyKind: TypeAlias = Literal["text", "subject", "deep subject"]

_LISTED = "(SELECT value FROM json_each(?))"


def held_among(view: HeadView, paths: Iterable[str]) -> set[str]:
    """Those of the paths at which the view has a record."""
    held = f"+type IS NOT NULL AND id IN (SELECT id FROM files WHERE path IN {_LISTED})"
    return {path for (path,) in view._select("path FROM files", held, _as_json(paths))}


def keyed(view: HeadView, kind: KeyKind, among: Iterable[str] | None = None) -> list[tuple[str, str]]:
    """The term of this kind and the path of each active record, or of those with a term ``among`` these."""
    source, active = "term, path FROM terms CROSS JOIN files USING (id)", "kind = ? AND +hash IS NOT NULL"
    if among is None:
        return view._select(source, active, kind)
    return view._select(source, f"{active} AND term IN {_LISTED}", kind, _as_json(among))


def stored_size(view: HeadView) -> int:
    """The number of records in the commit. Unlike ``size``, it costs nothing for a narrowed view."""
    return view._size


def stays_own(copy: Record) -> bool:
    """Whether this copy of a fact is shown in place of a later store's, which otherwise stands for both."""
    return bool(copy.pinned) or copy.memory_type == "user_preference"


def _as_json(texts: Iterable[str]) -> str:
    return json.dumps(list(texts), ensure_ascii=False)
