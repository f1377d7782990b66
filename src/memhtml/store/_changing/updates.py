"""The fields that `Store.update` changes, checked by the rules for a draft."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from memhtml._core.format.fields import BY_NAME, UPDATABLE
from memhtml._core.format.secrets import Texts
from memhtml._core.os.arguments import known_keywords
from memhtml._core.planning.edits import Labels, RecordEdit, labels_of
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory
from memhtml.record import Draft, Record, render_record


class Changes:
    """The fields that one call to ``function`` gives."""

    def __init__(self, function: str, given: Mapping[str, object]) -> None:
        known_keywords(function, given, ["expires", *(field.name for field in UPDATABLE)])
        self._given: dict[str, Any] = dict(given)
        self._fields = [field for field in UPDATABLE if field.name in given]
        for field in self._fields:
            value = given[field.name]
            # A draft takes any iterable, and these are read more than once.
            if field.is_list and isinstance(value, Iterable) and not isinstance(value, str):
                self._given[field.name] = tuple(value)
        if "expires" in given:
            self._fields.append(BY_NAME["valid_until"])

    def texts(self) -> Texts:
        """The free text among the changes."""
        return {field.noun: self._given[field.name] for field in self._fields if field.is_text}

    def applied_to(
        self, fx: Raise[InvalidMemory], record: Record, now: datetime
    ) -> tuple[dict[str, str | None], Labels]:
        """The values to set in ``record``, and all its labels. Fails if a draft could not have these fields."""
        given: dict[str, Any] = {"title": "Title", "memory_type": record.memory_type, **self._given}
        if record.pinned is not None and given.get("pinned", False) is None:
            given["pinned"] = False  # or a retry of the write that pinned it would do so again
        model = fx.bind(render_record(Draft(body="Text.", **given), at=now))
        values = RecordEdit(model).all_values()
        replaced = {field.key for field in self._fields}
        labels = {label: None for label in labels_of(record) if label[0] not in replaced} | labels_of(model)
        return {field.key: values.get(field.key) for field in self._fields if not field.is_list}, labels
