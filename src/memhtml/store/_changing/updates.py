"""The fields that `Store.update` changes, checked by the rules for a draft."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, TypedDict

from memhtml._core.format.secrets import Texts
from memhtml._core.os.arguments import known_keywords
from memhtml._core.planning.edits import Labels, RecordEdit, labels_of
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory
from memhtml.record import Draft, Record, TaskStatus, render_record


class UpdateOptions(TypedDict, total=False):
    """The keyword arguments of `Store.update`. A field that is left out stays, and ``None`` removes one.

    ``tags`` and ``entities`` replace the record's lists. An unknown keyword raises ``TypeError``.
    """

    title: str
    tags: Sequence[str]
    entities: Sequence[str]
    importance: int | None
    confidence: float | None
    task_status: TaskStatus
    due_at: str | None


_METAS = {
    "title": "title",
    "importance": "importance",
    "confidence": "confidence",
    "task_status": "task-status",
    "due_at": "due",
}
_LABELS = {"tags": "tag", "entities": "entity"}


class Changes:
    """The `UpdateOptions` of one call to ``function``."""

    def __init__(self, function: str, options: UpdateOptions) -> None:
        known_keywords(function, options, UpdateOptions.__annotations__)
        self._given: dict[str, Any] = dict(options)
        for field in _LABELS:  # a draft takes any iterable, and these are read more than once
            if isinstance(values := self._given.get(field), Iterable) and not isinstance(values, str):
                self._given[field] = tuple(values)

    def texts(self) -> Texts:
        """The free text among the changes."""
        given = self._given.get
        return {"the title": given("title"), "a tag": given("tags"), "an entity": given("entities")}

    def applied_to(
        self, fx: Raise[InvalidMemory], record: Record, now: datetime
    ) -> tuple[dict[str, str | None], Labels]:
        """The values to set in ``record``, and all its labels. Fails if a draft could not have these fields."""
        fields: dict[str, Any] = {"title": "Title", "memory_type": record.memory_type, **self._given}
        model = fx.bind(render_record(Draft(body="Text.", **fields), at=now))
        values = RecordEdit(model).all_values()
        replaced = {_LABELS[field] for field in self._given if field in _LABELS}
        labels = {label: None for label in labels_of(record) if label[0] not in replaced} | labels_of(model)
        return {name: values.get(name) for field, name in _METAS.items() if field in self._given}, labels
