"""One request, and the notice that a change leaves for the page after it."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar
from urllib.parse import parse_qsl

from starlette.responses import Response

from memhtml._api.decoding import decode
from memhtml._api.memory import Memory, own
from memhtml._api.problems import Fx, Problem
from memhtml._api.requests import Shape
from memhtml._core.git.project import project_with_team
from memhtml._core.os.threads import in_thread
from memhtml._web._rendering import address, html_page
from memhtml.failures import TaggedFailure
from memhtml.store import Store

T = TypeVar("T")
Failure: TypeAlias = TaggedFailure | Problem

LISTS = ("/", "/activity", "/change", "/conflicts", "/tasks", "/tidy")
"""The pages that list records, to which a change returns."""

_KEPT_NOTICES = 50


class Notice(NamedTuple):
    """What a change did. Without a ``commit_sha``, the store already was as asked.

    ``record`` is the address of the record that it changed, and ``path`` its path.
    """

    text: str
    commit_sha: str | None
    warnings: Sequence[str] = ()
    record: str = ""
    path: str = ""


class Notices:
    """The last few notices. An address carries only a key, so that no link can put its own words on a page."""

    def __init__(self) -> None:
        self._by_key: dict[str, Notice] = {}

    def add(self, notice: Notice) -> str:
        key = os.urandom(4).hex()
        self._by_key[key] = notice
        if len(self._by_key) > _KEPT_NOTICES:
            del self._by_key[next(iter(self._by_key))]
        return key

    def get(self, key: str) -> Notice | None:
        return self._by_key.get(key)


class Place(NamedTuple):
    """One of our pages, with its query. As a string it is the address."""

    route: str
    query: Mapping[str, str]

    @classmethod
    def named(cls, link: str) -> "Place | None":
        """The list, record or undo to which a link of ours leads. Nothing else can be gone back to."""
        page, _, query = link.partition("?")
        route = page.removeprefix(".")
        given = {name: value for name, value in parse_qsl(query) if name != "done"}
        return cls(route, given) if route in (*LISTS, "/record", "/undo") else None

    def __str__(self) -> str:
        return address(self.route, **self.query)


class Visit(NamedTuple):
    """A request for the page at ``route``. ``given`` is its query, or the fields of its form.

    ``referrer`` is the link to the page of ours from which it came, if it did.
    """

    memory: Memory
    route: str
    given: Mapping[str, str]
    notice: Notice | None
    referrer: str = ""

    @property
    def store(self) -> Store:
        """The personal store."""
        return own(self.memory)

    @property
    def here(self) -> Place | None:
        return Place.named(address(self.route, **self.given))

    @property
    def back(self) -> Place | None:
        """Where to go when a form is finished or cancelled."""
        return Place.named(self.value("back") or self.referrer)

    @property
    def last_list(self) -> Place | None:
        """The list from which the visitor came, if that is where `back` leads."""
        return self.back if self.back and self.back.route in LISTS else None

    @property
    def has_team(self) -> bool:
        """Whether the project names a team's memory. It blocks for a moment, so only a template asks."""
        return bool(self.store.project and project_with_team(self.store.project))

    def value(self, name: str) -> str:
        return self.given.get(name, "")

    def decoded(self, fx: Fx, shape: Shape[T]) -> T:
        """The value that the visit gives for this shape. Other names, and blank values, are passed over."""
        return decode(fx, shape, shape.typed(self.values(*shape.parameters, *shape.by_flag)))

    def values(self, *names: str) -> dict[str, str]:
        """Those of the named values that are not blank."""
        return {name: value for name in names if (value := self.value(name).strip())}

    async def page(self, template: str, status: int = 200, /, **values: object) -> Response:
        """Render in a thread, since a long text or diff would hold up other requests."""
        return await in_thread(html_page, template, status, visit=self, **values)
