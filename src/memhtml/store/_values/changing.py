"""`ValueChanges`: what one commit does to the values under some keys."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeAlias, final

import attrs

from memhtml._core.format.paths import cut_stem, file_stem
from memhtml._core.format.secrets import redacted
from memhtml._core.format.values import OPTIONS, Options, exact_text, holding, json_text, name_of, options_of
from memhtml._core.os.arguments import duration, strings, wrong_argument
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory
from memhtml.record import Draft
from memhtml.store._changing.overlay import Item
from memhtml.store._changing.plan import Plan
from memhtml.store._failures import CorrectFailure
from memhtml.store._values.reading import Values, expiry, text_of, whole_second

_Fx: TypeAlias = Raise[CorrectFailure]

_LONGEST_STEM = 60
_LONGEST_TAG = 60
_DEEPEST = 256


@final
class ValueChanges(Values):
    """`Values`, and changes to them that land as one commit. It is given by `Store.change_values`.

    Reads show the values as they were before any of these changes. A key may be changed only once. A change that is
    refused ends the function that made it, and nothing lands.
    """

    def __init__(self, fx: _Fx, root: Path, plan: Plan, include_expired: bool) -> None:
        super().__init__(root, plan.visible, plan.now, include_expired)
        self._fx, self._plan = fx, plan
        self._changed: set[str] = set()

    def put(
        self,
        key: Sequence[str],
        value: str | Mapping[str, Any],
        *,
        ranked_by: Iterable[str] | None = None,
        ttl: timedelta | None = None,
    ) -> None:
        """Keep a text or a JSON object under the key, in place of any other value. A tuple reads back as a list.

        ``ranked_by`` is kept for the ``words`` of `search`. With a ``ttl``, the value expires that long after it was
        put or renewed. Raises ``TypeError`` or ``ValueError`` if JSON cannot hold the value.
        """
        is_json = not isinstance(value, str)
        if is_json and not isinstance(value, Mapping):
            raise wrong_argument("value", "a string or a mapping", type(value))
        ttl = None if ttl is None else duration("ttl", ttl)
        options = Options(
            is_json=is_json,
            put_at=self.now,
            ranked_by=None if ranked_by is None else strings("ranked_by", ranked_by),
            ttl=ttl,
            until=None if ttl is None else expiry(self.now, ttl),
        )
        text, stated = value if isinstance(value, str) else json_text(_plain(value)), text_of("key", key)
        self._plan.screen.check(self._fx, {"the key": tuple(key), "the value": text})
        item = self._take(stated)
        if item is None:
            item = self._add(key, stated, options, text)
        elif _is_as_put(item, options, text):
            return
        else:
            self._plan.reword(self._fx, item, self._fx.bind(holding(item.record, stated, options, text)))
            item.values["needs-revision"] = None
        item.values["valid-until"] = whole_second(options.until) if options.until else None

    def delete(self, key: Sequence[str]) -> None:
        """Archive the record that holds the key's value, if there is one."""
        if item := self._take(text_of("key", key)):
            self._plan.archive(self._fx, item)

    def rename(self, key: Sequence[str], to: Sequence[str]) -> None:
        """Put the key's value, if it has one, under another key. It keeps its record, unless that key has one."""
        stated = text_of("to", to)
        self._plan.screen.check(self._fx, {"the key": tuple(to)})
        if not (item := self._take(text_of("key", key))):
            return
        was, holder = item.record, self._take(stated) or item
        if holder is not item:
            self._plan.archive(self._fx, item)
        elif was.key and was.title == name_of(was.key):
            item.values["title"] = name_of(stated)
        options = options_of(was)._replace(put_at=self.now)
        moved = self._fx.bind(holding(holder.record, stated, options, exact_text(was.text)))
        self._plan.reword(self._fx, holder, moved)
        holder.values["valid-until"] = was.valid_until

    def renew(self, key: Sequence[str]) -> None:
        """Note a use of the key's value, by giving it the expiry of `KeyedValue.renewal`, if that has one."""
        found = self.get(key)
        if found and (until := found.renewal(self.now)) and (item := self._take(text_of("key", key))):
            options = options_of(item.record)._replace(until=until)
            item.values |= {OPTIONS: str(options), "valid-until": whole_second(until)}

    def _take(self, stated: str) -> Item | None:
        """The record that holds a key which is about to be changed. Copies that a hand has made are archived."""
        if stated in self._changed:
            self._fx.fail(InvalidMemory(reasons=("one commit cannot change a key twice",)))
        self._changed.add(stated)
        items = [self._plan.find(self._fx, record.path) for record in self._records(stated)]
        for copy in items[1:]:
            self._plan.archive(self._fx, copy)
        return items[0] if items else None

    def _add(self, key: Sequence[str], stated: str, options: Options, text: str) -> Item:
        tag = stated.partition("/")[0][:_LONGEST_TAG].strip()
        draft = Draft(
            title=name_of(stated), body="Its value goes here.", tags=[tag] if key[1:] and tag else []
        )
        record = self._fx.bind(holding(self._plan._render(self._fx, draft), stated, options, text))
        assert record.id
        # With the id in its name, a key that is deleted again and again needs no suffix.
        stem = cut_stem(file_stem(redacted(" ".join(key[-2:]))), _LONGEST_STEM)
        folder = self._plan.places.folder_for("areas/values", self._plan.now.year)
        path = f"{folder}/{stem}-{record.id}.html"
        return self._plan._add(self._fx, attrs.evolve(draft, path=path), record)


def _is_as_put(item: Item, options: Options, text: str) -> bool:
    """Whether putting this would change nothing but the time."""
    record = item.record
    is_settled = not (record.needs_revision or record.valid_until)
    return (
        is_settled
        and options_of(record)._replace(put_at=options.put_at) == options
        and exact_text(record.text) == text
    )


def _plain(value: Any, depth: int = 0) -> Any:
    """The value in dictionaries and lists. JSON would turn a key that is no string into one, so that raises."""
    if depth > _DEEPEST:
        raise ValueError(f"the value is nested more than {_DEEPEST} deep, or contains itself")
    if isinstance(value, Mapping):
        if others := [name for name in value if not isinstance(name, str)]:
            raise wrong_argument("each key in a value", "a string", others[0])
        return {name: _plain(part, depth + 1) for name, part in value.items()}
    return [_plain(part, depth + 1) for part in value] if isinstance(value, list | tuple) else value
