"""Find the names that a person may have meant by a filter that matched nothing."""

import difflib
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeAlias

from memhtml._core.git.history.log import commits_since
from memhtml._core.git.process import GitFx
from memhtml._core.head.conditions import fold
from memhtml._core.head.view import counts_by, folded_entities
from memhtml.head import HeadView

NameKind: TypeAlias = Literal["workspace", "tag", "entity", "author"]

_MOST = 8
# Looking for a misspelling among more names than this would take seconds.
_MOST_COMPARED = 20_000


def names_like(fx: GitFx, root: Path, view: HeadView, kind: NameKind, text: str) -> tuple[str, ...]:
    """The answer of `Store.names_like`. It may run git, so use it in a worker thread."""
    names = {fold(name): name for name in _names(fx, root, view, kind)}
    part = fold(text.strip().lstrip("#@"))
    holding = sorted((name for name in names if part in name), key=lambda name: (name != part, len(name)))
    close = holding or difflib.get_close_matches(part[:100], list(names)[:_MOST_COMPARED], _MOST, 0.75)
    return tuple(names[name] for name in close[:_MOST])


def _names(fx: GitFx, root: Path, view: HeadView, kind: NameKind) -> list[str]:
    if kind == "entity":
        return folded_entities(view)
    if kind != "author":
        return list(counts_by(view, kind))
    entries = commits_since(fx, root, view.sha, datetime.fromtimestamp(1, UTC)) if view.sha else ()
    named = ((entry.author, entry.person, entry.commit.trailer("Device")) for entry in entries)
    return list(dict.fromkeys(name for names in named for name in names if name))
