"""Conversations of durable state, found by the names that a framework gives them."""

import hashlib
import os
import re
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Literal, NamedTuple, TypeAlias, TypedDict, TypeVar

import attrs
from returns.io import IOResult
from returns.result import Failure, Result, Success

from memhtml import durable
from memhtml._core.os.arguments import known_keywords
from memhtml.durable import CallbackFailed, ConversationId, ConversationNotFound, Ref, StateStore, Tx
from memhtml.effect import split, unwrap

T = TypeVar("T")
Location: TypeAlias = str | os.PathLike[str]
Durability: TypeAlias = Literal["full", "normal"]

_REMEMBERED = 4096
# A URL, or libpq's other form, "host=db dbname=agents". Taken for a path, it would put a password in a file's name.
_SERVER = re.compile(r"://|(^|\s)(host|hostaddr|dbname|password|service)\s*=")


class ConnectionOptions(TypedDict, total=False):
    """Those of `StateStore.connect`. A SQLite file takes them all too, and has a use only for ``wait``."""

    wait: timedelta
    idle_timeout: timedelta
    connections: int


def checked(function: str, options: ConnectionOptions) -> ConnectionOptions:
    """The options of a call to ``function``. An unknown keyword raises ``TypeError``."""
    known_keywords(function, options, ConnectionOptions.__annotations__)
    return options


async def open_state(
    location: Location, schema: str, durability: Durability, options: ConnectionOptions
) -> StateStore:
    """Opens a SQLite file or connects to a PostgreSQL URL. Raises `FailureError`, or ``ValueError``."""
    place = os.fspath(location)
    if place == ":memory:" or place.startswith(("sqlite:", "sqlite+")):
        raise ValueError(f"give the path of a SQLite file, such as 'agent.db', not {place!r}")
    if isinstance(location, str) and _SERVER.search(place):
        return unwrap(await StateStore.connect(place, schema=schema, **options))
    if "wait" in options:
        return unwrap(await StateStore.open(place, durability=durability, wait=options["wait"]))
    return unwrap(await StateStore.open(place, durability=durability))


@attrs.frozen
class _Binding:
    name: str = ""
    conversation: int = 0


class _Found(NamedTuple):
    id: ConversationId
    generation: int


class Conversations:
    """The named conversations of one ``kind``. Methods raise `FailureError`, or what a function of the caller's raised.

    Any process may delete or replace a name's conversation. Ids are never used again, so a stale one is found out.
    The exception is a failover, so an id is trusted only in the `StateStore.generation` in which it was read.
    """

    def __init__(self, state: StateStore, kind: str) -> None:
        self._state = state
        self._family = durable.session_family(kind, version=1, schema=_Binding, initial=lambda _: _Binding())
        self._known: dict[str, _Found] = {}

    def _ref(self, name: str) -> Ref[_Binding]:
        # The key of a retired value stays in the database, and a deleted conversation's name should not.
        return self._family.of(hashlib.sha256(name.encode()).hexdigest())

    async def names(self) -> list[str]:
        keys = unwrap(await self._state.keys(self._family))
        found = [unwrap(await self._state.snapshot(self._family.of(key))).value_or(None) for key in keys]
        return sorted(conversation.name for conversation in found if conversation)

    async def read(
        self, name: str, operation: Callable[[ConversationId], Awaitable[IOResult[T, object]]]
    ) -> T | None:
        """The result of ``operation`` on the name's conversation, or ``None`` if there is no such conversation."""

        async def attempt(found: _Found) -> Result[T, object]:
            result = split(await operation(found.id))
            return result if self._holds(found) else Failure(ConversationNotFound(id=found.id))

        return await self._on(name, attempt)

    def _holds(self, found: _Found) -> bool:
        return found.generation == self._state.generation

    async def _on(self, name: str, attempt: Callable[[_Found], Awaitable[Result[T, object]]]) -> T | None:
        stale = None
        while found := self._known.get(name) or await self._look_up(name):
            result = await attempt(found)
            if not (isinstance(result, Failure) and isinstance(result.failure(), ConversationNotFound)):
                return _value(result)
            self._known.pop(name, None)
            if found == stale and self._holds(found):
                # It was deleted through `StateStore` itself, which leaves the name behind.
                break
            stale = found
        return None

    async def _look_up(self, name: str) -> _Found | None:
        generation = self._state.generation
        binding = unwrap(await self._state.snapshot(self._ref(name))).value_or(None)
        if binding is None:
            return None
        if len(self._known) >= _REMEMBERED:
            self._known.clear()
        found = self._known[name] = _Found(ConversationId(binding.conversation), generation)
        return found

    async def commit(self, name: str, body: Callable[[Tx, ConversationId], T]) -> T:
        """Commits ``body`` under the lock of the name's conversation, which is created if there is none."""

        async def attempt(found: _Found) -> Result[tuple[T], object]:
            def if_current(tx: Tx) -> Result[tuple[T], ConversationNotFound]:
                if not self._holds(found):
                    return Failure(ConversationNotFound(id=found.id))
                return Success((body(tx, found.id),))

            return split(await self._state.commit(if_current, conversation=found.id))

        def create(tx: Tx) -> None:
            if self.find(tx, name) is None:
                self.replace(tx, name)

        while (answer := await self._on(name, attempt)) is None:
            await self.rearrange(create)
        return answer[0]

    async def rearrange(self, body: Callable[[Tx], None]) -> None:
        """Commits ``body``, which may call `find` and then `replace`, under the lock of the whole database."""
        _value(await self._state.commit(body))

    def find(self, tx: Tx, name: str) -> ConversationId | None:
        """The name's conversation. If there is none, the name is left unbound."""
        id = ConversationId(tx.get(self._ref(name)).unwrap().conversation)
        if tx.conversation(id).unwrap().value_or(None):
            return id
        tx.retire(self._ref(name))
        return None

    def replace(self, tx: Tx, name: str) -> ConversationId:
        """Gives the name a new, empty conversation, and deletes the one that it had."""
        if old := tx.get(self._ref(name)).unwrap().conversation:
            tx.delete_conversation(ConversationId(old))
        id = tx.create_conversation().unwrap().id
        tx.update(self._ref(name), lambda _: _Binding(name, id))
        return id

    async def delete(
        self, name: str, check: Callable[[Tx, ConversationId], None] = lambda tx, id: None
    ) -> None:
        """Deletes the name's conversation, unless ``check`` raises."""

        def body(tx: Tx) -> None:
            if id := self.find(tx, name):
                check(tx, id)
                tx.delete_conversation(id)
                tx.retire(self._ref(name))

        await self.rearrange(body)


def _value(result: Result[T, object] | IOResult[T, object]) -> T:
    plain = split(result)
    if isinstance(plain, Failure) and isinstance(failure := plain.failure(), CallbackFailed):
        raise failure.error
    return unwrap(plain)
