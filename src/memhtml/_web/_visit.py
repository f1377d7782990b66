"""One request, and the notice that a change leaves for the page after it."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from starlette.responses import Response

from memhtml._api.decoding import decode
from memhtml._api.problems import Fx, Problem
from memhtml._api.requests import Shape
from memhtml._core.os.threads import in_thread
from memhtml._web._rendering import html_page
from memhtml.failures import TaggedFailure
from memhtml.store import Store

T = TypeVar("T")
Failure: TypeAlias = TaggedFailure | Problem

_KEPT_NOTICES = 50


class Notice(NamedTuple):
    """What a change did. Without a ``commit_sha``, the store already was as asked."""

    text: str
    commit_sha: str | None
    warnings: Sequence[str]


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


class Visit(NamedTuple):
    """A request for the page at ``route``. ``given`` is its query, or the fields of its form."""

    store: Store
    route: str
    given: Mapping[str, str]
    notice: Notice | None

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
