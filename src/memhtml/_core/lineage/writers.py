"""Find out whether another person wrote a record. A record names its agent, so only git's history can tell."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from memhtml._core.format.model import Record
from memhtml._core.git.history.log import Entry, authors_of, commits_since
from memhtml._core.git.objects import STAND_IN_EMAIL, own_identity
from memhtml._core.git.process import GitFx
from memhtml._core.head.view import HeadView
from memhtml._core.lineage.tracer import Tracer
from memhtml._values import cached_property

# A record is made under the lock, just before its commit.
_MOMENT = timedelta(seconds=60)


class Writers:
    """The people who wrote the records of ``view``, by their git identities. It runs git."""

    def __init__(self, fx: GitFx, root: Path, view: HeadView) -> None:
        assert view.sha
        self._fx, self._root, self._tip = fx, root, view.sha
        self._tracer = Tracer(fx, root, view)

    def other_people(self, records: Sequence[Record]) -> dict[str, str]:
        """By path, the name of whoever wrote each record's text, unless that is this clone's user or is not known."""
        if not self._is_shared:
            return {}
        writings = self._plain_writings(records)
        writings |= self._tracer.writings([record for record in records if record.path not in writings])
        return {
            path: entry.name for path, entry in writings.items() if self._is_another(entry.name, entry.email)
        }

    @cached_property
    def _user(self) -> tuple[str, str]:
        name, email = own_identity(self._fx, self._root)
        return name.casefold(), email.casefold()

    def _is_another(self, name: str, email: str) -> bool:
        """One person often has several addresses, or spells their name in several ways, so both must differ."""
        own_name, own_email = self._user
        return name.casefold() != own_name and email.casefold() not in (own_email, STAND_IN_EMAIL)

    @cached_property
    def _is_shared(self) -> bool:
        return any(self._is_another(*author) for author in authors_of(self._fx, self._root, self._tip))

    def _plain_writings(self, records: Sequence[Record]) -> dict[str, Entry]:
        """By path, the commit that wrote a record, if its title and its time leave no doubt. That saves tracing it."""
        by_title: dict[str, list[Record]] = {}
        for record in records:
            by_title.setdefault(record.title, []).append(record)
        near: dict[str, list[Entry]] = {}
        start = datetime.fromtimestamp(1, UTC)
        for entry in commits_since(self._fx, self._root, self._tip, start) if records else ():
            found = re.match(r"memhtml\((?:write|correct)\): (.*)", entry.commit.message)
            for record in by_title.get(found[1], ()) if found else ():
                if abs(entry.commit.at - _created(record)) < _MOMENT:
                    near.setdefault(record.path, []).append(entry)
        return {path: entries[0] for path, entries in near.items() if len(entries) == 1}


def _created(record: Record) -> datetime:
    return datetime.fromisoformat(record.created_at[:19].replace(":60", ":59")).replace(tzinfo=UTC)
