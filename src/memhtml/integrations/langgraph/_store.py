"""`MemhtmlStore`, which translates between LangGraph's items and a store's values."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, Final, TypeAlias, final

from langchain_core.runnables import RunnableConfig
from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    get_text_at_path,
    validate_op_namespace,
)
from returns.result import Failure

from memhtml._core.format.values import json_object, key_text, name_of
from memhtml._core.os.arguments import known_keywords, wrong_argument
from memhtml._core.os.clock import epoch_seconds
from memhtml.effect import FailureError, split, unwrap
from memhtml.effect.events import logger
from memhtml.integrations._loop import awaited, blocking
from memhtml.integrations._users import checked_option
from memhtml.integrations.langgraph._matching import check_filter, has_fields, meets
from memhtml.integrations.langgraph._users import user_of_this_run
from memhtml.store import MAX_OPS, KeyedValue, Store, Stores, ValueChanges, Values

_Key: TypeAlias = tuple[str, ...]

_ROOT: Final = "langgraph"
_WHOLE: Final = "$"
_MOST_SWEPT: Final = 10_000


@final
class MemhtmlStore(BaseStore):
    """LangGraph's ``BaseStore`` on a `Store`, for ``compile(store=...)``. Each item is a record.

    ``index["fields"]`` are the paths by which an item is ranked unless its ``put`` names others. Vectors are the
    store's own, if it has any. ``ttl`` is LangGraph's, except that ``omit_expired`` is true unless it says otherwise.
    With `Stores`, each call reaches only the store of the run's ``user``, which is found as in `memory_tools`.

    There is nothing to open or close, and any thread may call any method. A failure of the store is raised as
    `FailureError`, and a value that is not JSON raises ``TypeError``.
    """

    supports_ttl = True

    def __init__(
        self,
        store: Store | Stores,
        *,
        user: str | Callable[[RunnableConfig], str | None] | None = None,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        known_keywords("MemhtmlStore's ttl", ttl or {}, TTLConfig.__annotations__)
        if not isinstance(store, Store | Stores):
            raise wrong_argument("store", "a memhtml Store or Stores", store)
        if isinstance(store, Store) and user is not None:
            raise TypeError("user is only for `Stores`, which has a store for each user")
        self._store, self._user, self.ttl_config = store, checked_option(user), ttl
        self._fields = (index or {}).get("fields") or None
        self._shows_expired = not (ttl or {}).get("omit_expired", True)
        self._interval_ends = 0.0
        self._swept: set[str] = set()  # the users whose items were swept in this interval

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Reads see the items as they were before the batch. Its puts are one commit, and the last for a key wins."""
        return blocking(self._batch(_checked(ops)))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """`batch`, to be awaited."""
        return await awaited(self._batch(_checked(ops)))

    def sweep_ttl(self) -> int:
        """Archive the items that have expired, and give their number. With `Stores`, it sweeps every user's."""
        return blocking(self._sweep_all())

    async def asweep_ttl(self) -> int:
        """`sweep_ttl`, to be awaited."""
        return await awaited(self._sweep_all())

    async def _batch(self, ops: Sequence[Op]) -> list[Result]:
        store, user_id = self._store, ""
        if isinstance(store, Stores):
            store = store.of(user_id := user_of_this_run(self._user))
        await self._sweep_if_due(store, user_id)
        puts = {_key_of(op): op for op in ops if isinstance(op, PutOp)}
        results: list[Result] = [None] * len(ops)
        used: set[_Key] = set()
        if not all(isinstance(op, PutOp) for op in ops):
            reading = store.read_values(partial(_read, ops), include_expired=self._shows_expired)
            results, used = unwrap(await reading)
        if puts:
            verb = "delete" if all(op.value is None for op in puts.values()) else "put"
            putting = partial(self._put, puts)
            unwrap(await store.change_values(putting, _summary(list(puts)), operation=verb))
        if renewed := sorted(used - puts.keys()):
            await _renew(store, renewed)
        return results

    def _put(self, puts: dict[_Key, PutOp], values: ValueChanges) -> None:
        for key, op in puts.items():
            if op.value is None:
                values.delete(key)
            else:
                ranked_by = self._fields if op.index is None else op.index or ()
                ttl = None if op.ttl is None else timedelta(minutes=op.ttl)
                values.put(key, op.value, ranked_by=ranked_by, ttl=ttl)

    async def _sweep_if_due(self, store: Store, user_id: str) -> None:
        if not (minutes := (self.ttl_config or {}).get("sweep_interval_minutes")):
            return
        if (now := epoch_seconds()) >= self._interval_ends or len(self._swept) > _MOST_SWEPT:
            self._interval_ends, self._swept = now + 60 * minutes, set()
        if user_id not in self._swept:
            self._swept.add(user_id)
            try:
                await _sweep(store)
            except FailureError as error:
                logger().warning("expired items were not swept: %s", error)

    async def _sweep_all(self) -> int:
        if isinstance(stores := self._store, Store):
            return await _sweep(stores)
        return sum([await _sweep(stores.of(user_id)) for user_id in unwrap(await stores.ids())])


async def _renew(store: Store, keys: Sequence[_Key]) -> None:
    def renew(values: ValueChanges) -> None:
        for key in keys:
            values.renew(key)

    # Whatever has expired since it was read was still in use.
    renewing = store.change_values(renew, _summary(keys), operation="renew", include_expired=True)
    if isinstance(renewed := split(await renewing), Failure):
        logger().warning("a read did not refresh its items' ttl: %s", renewed.failure())


async def _sweep(store: Store) -> int:
    def some_expired(values: Values) -> list[_Key]:
        return list(itertools.islice(values.expired([_ROOT]), MAX_OPS))

    def delete(keys: Sequence[_Key], values: ValueChanges) -> int:
        still_expired = [key for key in keys if values.get(key) is None]
        for key in still_expired:
            values.delete(key)
        return len(still_expired)

    swept = 0
    while keys := unwrap(await store.read_values(some_expired)):
        sweeping = store.change_values(partial(delete, keys), _summary(keys), operation="sweep")
        swept += unwrap(await sweeping)
        if len(keys) < MAX_OPS:
            break
    return swept


def _checked(ops: Iterable[Op]) -> list[Op]:
    checked = list(ops)
    for op in checked:
        if not isinstance(op, Op):
            raise ValueError(f"Unknown operation type: {type(op)}")
        validate_op_namespace(op)
        if isinstance(op, PutOp) and not isinstance(op.value, Mapping | None):
            raise TypeError(f"an item's value must be a mapping, not {type(op.value).__name__}")
        if isinstance(op, SearchOp | ListNamespacesOp) and min(op.limit, op.offset) < 0:
            raise ValueError("limit and offset must not be negative")
        if isinstance(op, SearchOp):
            check_filter(list((op.filter or {}).values()))
        for condition in op.match_conditions or () if isinstance(op, ListNamespacesOp) else ():
            if condition.match_type not in ("prefix", "suffix"):
                raise ValueError(f"Unsupported match type: {condition.match_type}")
    return checked


def _key_of(op: GetOp | PutOp) -> _Key:
    return _ROOT, *op.namespace, str(op.key)


def _summary(keys: Sequence[_Key]) -> str:
    return name_of(key_text(keys[0])) if len(keys) == 1 else f"{len(keys):,} items"


def _read(ops: Sequence[Op], values: Values) -> tuple[list[Result], set[_Key]]:
    """The result of each op, and the keys of the items whose ``ttl`` must now be refreshed."""
    results: list[Result] = []
    used: list[KeyedValue] = []
    for op in ops:
        if isinstance(op, GetOp):
            found = values.get(_key_of(op))
            results.append(found and Item(**_fields_of(found)))
            used += [found] if found and op.refresh_ttl else []
        elif isinstance(op, SearchOp):
            page = list(itertools.islice(_matches(values, op), min(op.limit, sys.maxsize)))
            results.append([SearchItem(**_fields_of(hit), score=score) for hit, score in page])
            used += [hit for hit, _ in page] if op.refresh_ttl else []
        else:
            results.append(_namespaces(values, op) if isinstance(op, ListNamespacesOp) else None)
    return results, {found.key for found in used if found.renewal(values.now)}


def _matches(values: Values, op: SearchOp) -> Iterator[tuple[KeyedValue, float | None]]:
    """What the search finds from its offset on. An item is read only once it is needed."""
    under = _ROOT, *op.namespace_prefix
    scored = (
        values.search(op.query, under, _words) if op.query else ((key, None) for key in values.keys(under))
    )
    skipped_early = 0 if op.filter else op.offset
    items = (
        (found, score)
        for key, score in itertools.islice(scored, skipped_early, None)
        if (found := values.get(key)) and has_fields(_value_of(found), op.filter or {})
    )
    return itertools.islice(items, op.offset - skipped_early, None)


def _namespaces(values: Values, op: ListNamespacesOp) -> list[tuple[str, ...]]:
    conditions = op.match_conditions or ()
    prefixes = (condition.path for condition in conditions if condition.match_type == "prefix")
    fixed = itertools.takewhile(lambda label: label != "*", next(prefixes, ()))
    namespaces = {key[1:-1] for key in values.keys([_ROOT, *fixed])}
    wanted = (found for found in namespaces if all(meets(found, condition) for condition in conditions))
    return sorted({found[: op.max_depth] for found in wanted})[op.offset : op.offset + op.limit]


def _value_of(found: KeyedValue) -> dict[str, Any]:
    """The item's value. If a hand has made its text into something other than an object, that is all of it."""
    return {"text": found.value} if isinstance(found.value, str) else found.value


def _fields_of(found: KeyedValue) -> dict[str, Any]:
    return {
        "namespace": found.key[1:-1],
        "key": found.key[-1],
        "value": _value_of(found),
        "created_at": found.created_at,
        "updated_at": found.updated_at,
    }


def _words(found: KeyedValue) -> str:
    """The text by which an item is ranked."""
    value = _value_of(found)
    texts: list[str] = []
    for path in (_WHOLE,) if found.ranked_by is None else found.ranked_by:
        for text in [value] if path in (_WHOLE, "") else get_text_at_path(value, path):
            texts += _leaves(_parsed(text))
    return "\n".join(texts)


def _parsed(text: object) -> object:
    """``get_text_at_path`` gives an object or a list as JSON, whose escapes would stick to the words."""
    is_json = isinstance(text, str) and text.startswith(("{", "["))
    return ((json_object(f'{{"": {text}}}') or {}).get("") if is_json else None) or text


def _leaves(value: object, name: str = "") -> Iterator[str]:
    """Each text, number and flag in a value, after the name of its field."""
    if isinstance(value, dict):
        for field, part in value.items():
            yield from _leaves(part, f"{name}{field} ")
    elif isinstance(value, list):
        for at, part in enumerate(value):
            yield from _leaves(part, "" if at else name)
    elif value is not None:
        yield f"{name}{value}"
