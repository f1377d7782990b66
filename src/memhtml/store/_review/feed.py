"""Every event of the log since a cursor, oldest first. All of it blocks.

A cursor lists the last commits that were given. What they reach has been given too, and all else is new, however a
merge has ordered or dated it. A page that ends within a commit adds that commit and the number of its events given.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Final, NamedTuple, final

import attrs

from memhtml._core.git.history.ancestry import ids_after
from memhtml._core.git.history.log import Entry, commits_with, entries_named
from memhtml._core.git.history.reflog import reaches
from memhtml._core.git.objects import FULL_ID
from memhtml._core.git.process import GitFx
from memhtml._core.lineage.purges.marks import former_names, mark_of, name_of
from memhtml._core.os.arguments import wrong_argument
from memhtml.failures import GitFailure, RevisionNotFound
from memhtml.store._review.log import Log, LoggedChange

START: Final = "start"
NOW: Final = "now"

_CURSOR = re.compile(rf"({START}|{FULL_ID}(?:\.{FULL_ID})*)(?:-({FULL_ID})-([0-9]{{1,9}}))?")
_MOST_AHEAD = 20_000


@final
@attrs.frozen(kw_only=True)
class ChangePage:
    """Changes, oldest first, and the ``cursor`` from which to go on. ``has_more`` says that more may be waiting.

    A commit with more events than fit is continued on the next page, and its ``omitted`` counts those still to come.
    ``purged`` says that a purge has erased records, which no event may name: check that those you hold still exist.
    """

    changes: tuple[LoggedChange, ...]
    cursor: str
    has_more: bool
    purged: bool = False


class Cursor(NamedTuple):
    """All that ``seen`` reaches has been given, and so have the first ``given`` events of the commit ``within``."""

    seen: frozenset[str] = frozenset()
    within: str | None = None
    given: int = 0

    @classmethod
    def of(cls, text: str) -> "Cursor":
        """Raises ``TypeError`` for a text that is no cursor."""
        if not (found := _CURSOR.fullmatch(text)):
            raise wrong_argument("after", f"the cursor of a page, a commit's full id or {NOW!r}", text)
        return cls(frozenset(found[1].split(".")) - {START}, found[2], int(found[3] or 0))

    def __str__(self) -> str:
        return (".".join(sorted(self.seen)) or START) + (
            f"-{self.within}-{self.given}" if self.within else ""
        )


class _Ahead(NamedTuple):
    """The commits that follow ``cursor``. With ``is_all`` they lead right up to ``tip``."""

    cursor: Cursor
    tip: str
    commits: Sequence[str]
    is_all: bool
    first: LoggedChange | None = None


class Feed:
    """The pages of one store. It keeps what follows the last page, so that catching up costs in proportion."""

    def __init__(self) -> None:
        self._ahead: _Ahead | None = None

    def page(self, fx: GitFx, root: Path, tip: str, cursor: Cursor, limit: int) -> ChangePage:
        """Up to ``limit`` events after the cursor. It fails if the cursor is not of this history."""
        ahead = self._ahead
        if not (ahead and ahead.cursor == cursor and ahead.commits and reaches(fx, root, tip, ahead.tip)):
            ahead = _ahead_of(fx, root, tip, cursor)
        cursor, changes, purged, done, unfinished = ahead.cursor, list[LoggedChange](), False, 0, None
        for entry, change in _changes_in(fx, root, ahead, limit):
            events = change.events[cursor.given : cursor.given + limit]
            omitted, limit = len(change.events[cursor.given + len(events) :]), limit - len(events)
            if events:
                changes.append(attrs.evolve(change, events=events, omitted=omitted))
            if omitted:
                cursor, unfinished = (
                    Cursor(cursor.seen, change.commit_sha, cursor.given + len(events)),
                    change,
                )
                break
            cursor = Cursor(cursor.seen.difference(entry.commit.parents) | {change.commit_sha})
            purged, done = purged or mark_of(entry.commit) is not None, done + 1
            if not limit:
                break
        self._ahead = rest = ahead._replace(cursor=cursor, commits=ahead.commits[done:], first=unfinished)
        has_more = bool(rest.commits) or not rest.is_all or rest.tip != tip
        return ChangePage(changes=tuple(changes), cursor=str(cursor), has_more=has_more, purged=purged)


def _ahead_of(fx: GitFx, root: Path, tip: str, cursor: Cursor) -> _Ahead:
    seen = {sha for sha in cursor.seen if reaches(fx, root, tip, sha)}
    if replaced := cursor.seen - seen:
        seen |= _successors(fx, root, tip, replaced)
    commits = ids_after(fx, root, tip, seen)
    if cursor.within in commits:
        commits.insert(0, commits.pop(commits.index(cursor.within)))
        cursor = cursor._replace(seen=frozenset(seen))
    else:  # a purge may have taken events out of that commit, so it is given again from its first
        cursor = Cursor(frozenset(seen))
    return _Ahead(cursor, tip, commits[:_MOST_AHEAD], len(commits) <= _MOST_AHEAD)


def _successors(fx: GitFx, root: Path, tip: str, replaced: frozenset[str]) -> set[str]:
    """The commits that purges have put in the place of these."""
    names = set(map(name_of, replaced))
    found = {
        name: commit.sha
        for commit in commits_with(fx, root, [tip], "Was")
        for name in names.intersection(former_names(commit))
    }
    if found.keys() != names:
        reason = "the cursor is not of this history: it is another store's, or history was replaced"
        advice = "Drop what you hold of this store, and start again without a cursor."
        fx.fail(GitFailure(command="log", reason=reason, advice=advice, cause=RevisionNotFound))
    return set(found.values())


def _changes_in(fx: GitFx, root: Path, ahead: _Ahead, limit: int) -> Iterator[tuple[Entry, LoggedChange]]:
    """The commits in order. Few are read at first, since one may have enough events for many pages."""
    start, size = 0, 1
    while shas := ahead.commits[start : start + size]:
        named = entries_named(fx, root, shas)
        entries = [named[sha] for sha in shas]
        if ahead.first and not start:
            yield entries[0], ahead.first
        else:
            yield from zip(entries, Log({}, {}, whole=True).of_all(fx, root, entries), strict=True)
        start, size = start + size, min(8 * size, limit, 500)
