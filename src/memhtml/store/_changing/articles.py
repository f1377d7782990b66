"""Which record already says what a draft says, and how each active record keeps an article of its own."""

import functools
from datetime import datetime

from memhtml._core.format.facets import qualified
from memhtml._core.format.fields import UPDATABLE
from memhtml._core.format.identity import may_be_from_1_0, qualifier_of, text_key
from memhtml._core.format.legacy import is_legacy_copy, keeps_legacy_hash, legacy_hash
from memhtml._core.format.paths import (
    UNTITLED,
    early_folders,
    is_archived_path,
    workspace_folder,
    workspace_of,
)
from memhtml._core.head.keys import holders_of_key
from memhtml._core.head.view import by_key
from memhtml._core.os.clock import instant
from memhtml._core.planning.edits import RecordEdit
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory
from memhtml.head import HeadView
from memhtml.record import Draft, Record
from memhtml.store._changing.overlay import Item, Overlay

_OF_TASKS = ("task_status", "due_at")


class Articles(Overlay):
    """An overlay that finds its records by what they say, at the tip and among its own changes."""

    def __init__(self, view: HeadView, now: datetime) -> None:
        super().__init__(view, now)
        self._articles: dict[str, Item] = {}
        self._by_content_hash = functools.lru_cache(2)(view.by_content_hash)  # each write asks twice
        # The records that the plan wrote, moved or restored, by workspace and `text_key`.
        self._texts: dict[tuple[str | None, str], list[Item]] = {}

    def _with_article(self, content_hash: str) -> Item | None:
        """The record that has this article and was active at the tip, or was written by the plan."""
        path = self._by_content_hash(content_hash)
        return (self.items.get(path) or self.get(path)) if path else self._articles.get(content_hash)

    def _copy_in(self, workspace: str | None, record: Record, draft: Draft | None = None) -> Item | None:
        """The record of that workspace which says the same, and was active at the tip or in the plan."""
        key = text_key(record)
        paths = (path for path in by_key(self.view, "text", workspace, key) if not is_archived_path(path))
        copies = [
            *(self.items.get(path) or self.get(path) for path in paths),
            *self._texts.get((workspace, key), ()),
        ]
        copies.append(holder := self._with_article(record.content_hash))
        if (holder and workspace_of(holder.live_path) != workspace) or qualifier_of(record) is not None:
            # A copy that differs only in blank space has another key, and the hash that this one would be given.
            for facet in (workspace or "", None):
                if twin := qualified(record, facet).value_or(None):
                    copies.append(self._with_article(twin.content_hash))
        digest = legacy_hash(draft) if draft and not keeps_legacy_hash(record, draft) else None
        if draft and digest and (old := self._with_article(digest)):
            copies.append(old if is_legacy_copy(old.record, draft) else None)
        return next((copy for copy in copies if copy and workspace_of(copy.live_path) == workspace), None)

    def holder_of_key(self, key: str | None) -> Item | None:
        """The record that has a value under this key, and is active at this point of the plan."""
        if not key:
            return None
        for record in holders_of_key(self.view, key):
            self.get(record.path)
        return next(
            (item for item in self.items.values() if item.record.key == key and not item.archived), None
        )

    def _unnamed_copy(self, workspace: str | None, record: Record, draft: Draft) -> Item | None:
        """The copy that release 1.0 filed under ``untitled``, if the draft's workspace has no slug."""
        name = draft.workspace
        if name and early_folders(name) and workspace == workspace_folder(name):
            copy = self._copy_in(UNTITLED, record, draft)
            return copy if copy and may_be_from_1_0(copy.record, UNTITLED) else None
        return None

    def _distinct(
        self, fx: Raise[InvalidMemory], record: Record, path: str, own: Item | None = None
    ) -> Record:
        """The record as it must be at ``path``: with a true facet, if it has one or its article is held."""
        if qualifier_of(record) is None and self._with_article(record.content_hash) in (None, own):
            return record
        copy = fx.bind(qualified(record, workspace_of(path) or ""))
        # Release 1.0, a session or git may have moved a copy out of this workspace, and left its facet as it was.
        stale = self._with_article(copy.content_hash)
        if (
            stale
            and stale is not own
            and not stale.archived
            and workspace_of(stale.path) != workspace_of(path)
        ):
            self._resettle(fx, stale, stale.path)
        return copy

    def _resettle(self, fx: Raise[InvalidMemory], item: Item, to: str) -> None:
        """Move or restore a record, and keep its facet true."""
        record = self._distinct(fx, item.record, to, item)
        if record.content_hash != item.record.content_hash:
            self._articles.pop(item.record.content_hash, None)
            item.requalify(record)
        self._relocate(item, to)
        self._note_article(item)

    def _note_article(self, item: Item) -> None:
        self._articles[item.record.content_hash] = item
        self._texts.setdefault((workspace_of(item.live_path), text_key(item.record)), []).append(item)

    def _renew(self, copy: Item, draft: Record) -> None:
        """If the record that has a draft's text has expired and the draft has not, give it the draft's period.

        One that has yet to expire is prolonged by a draft that states a later end.
        """
        now, until = instant(self.now), copy.values.get("valid-until", copy.record.valid_until)
        if until and until <= now < (draft.valid_until or "~"):
            copy.values |= {
                "valid-from": draft.valid_from or now,
                "valid-until": draft.valid_until,
                "updated": now,
            }
        elif until and now < until < (draft.valid_until or ""):
            copy.values |= {"valid-until": draft.valid_until, "updated": now}

    def _fill(self, copy: Item, draft: Draft, record: Record) -> list[str]:
        """Give the record that has a draft's text each value that it lacks, and a warning for each that differs.

        None is overwritten, since the draft may be the retry of a write that was updated since.
        """
        warnings = []
        for field in UPDATABLE:
            given = getattr(draft, field.name)
            if field.is_list or field.name == "title" or given is None or given is False:
                continue
            if field.name in _OF_TASKS and copy.memory_type != record.memory_type:
                continue  # `unlike` warns of the type
            wanted, held = RecordEdit(record).all_values().get(field.key), copy.all_values().get(field.key)
            if held == wanted:
                continue
            if held is None:
                copy.values |= {field.key: wanted, "updated": instant(self.now)}
            elif held != "done":  # `unlike` warns of that too
                warnings.append(
                    f"the record that has this text keeps its {field.name}, {held}; update it to change that"
                )
        return warnings


def unlike(same: Item, draft: Record) -> tuple[str, ...]:
    """A warning if the record that stands for a duplicate will not do what its writer expects of it."""
    if same.memory_type != draft.memory_type:
        return (
            f"the record that has this text keeps its type, {same.memory_type}; archive it to write it anew",
        )
    if same.all_values().get("task-status") == "done" != draft.task_status:
        return ("the task that has this text is done; update its status to open it again",)
    until = same.all_values().get("valid-until")
    if until != draft.valid_until and not draft.expired:
        end = f"expires at {until}" if until else "does not expire"
        return (f"the record that has this text {end}; update it to change that",)
    return ()
