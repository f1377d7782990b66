"""Find out whether another person wrote a record. A record names its agent, so only git's history can tell."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

from memhtml._core.git.history.log import Entry, commits_since
from memhtml._core.git.objects import run_as_someone
from memhtml._core.git.process import GitFx, run_git
from memhtml._core.lineage.tracer import Tracer
from memhtml.head import HeadView
from memhtml.record import Record

# A record is made under the lock, just before its commit.
_MOMENT = timedelta(seconds=60)
_NOBODY = "memhtml@localhost"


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
        writings = {record.path: entry for record in records if (entry := self._plain_writing(record))}
        writings |= self._tracer.writings([record for record in records if record.path not in writings])
        return {
            path: entry.name for path, entry in writings.items() if self._is_another(entry.name, entry.email)
        }

    @cached_property
    def _user(self) -> tuple[str, str]:
        identity = run_as_someone(self._fx, self._root, "var", "GIT_AUTHOR_IDENT").line.casefold()
        name, email, _ = re.split(" ?<|>", identity, maxsplit=2)
        return name, email

    def _is_another(self, name: str, email: str) -> bool:
        """One person often has several addresses, or spells their name in several ways, so both must differ."""
        own_name, own_email = self._user
        return name.casefold() != own_name and email.casefold() not in (own_email, _NOBODY)

    @cached_property
    def _is_shared(self) -> bool:
        shape = ("--no-commit-header", "--encoding=UTF-8", "--format=%an<%ae")
        authors = set(run_git(self._fx, self._root, "rev-list", *shape, self._tip, "--").line.split("\n"))
        return any(self._is_another(*author.partition("<")[::2]) for author in authors)

    @cached_property
    def _writes(self) -> dict[str, list[Entry]]:
        """The commits that wrote or corrected one record, by its title."""
        by_title: dict[str, list[Entry]] = {}
        for entry in commits_since(self._fx, self._root, self._tip, datetime.fromtimestamp(1, UTC)):
            if found := re.match(r"memhtml\((?:write|correct)\): (.*)", entry.commit.message):
                by_title.setdefault(found[1], []).append(entry)
        return by_title

    def _plain_writing(self, record: Record) -> Entry | None:
        """The commit that wrote the record, if its title and its time leave no doubt. That saves tracing it."""
        created = datetime.fromisoformat(record.created_at[:19].replace(":60", ":59")).replace(tzinfo=UTC)
        near = [
            entry for entry in self._writes.get(record.title, ()) if abs(entry.commit.at - created) < _MOMENT
        ]
        return near[0] if len(near) == 1 else None
