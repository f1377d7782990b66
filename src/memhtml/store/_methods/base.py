"""What all the methods of a `Store` share: its settings, its branch and its search index."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar, cast

import attrs

from memhtml._core.git.refs import full_ref
from memhtml._core.landing.waits import QUEUE_WAIT
from memhtml._core.lineage.ids import id_in, path_of
from memhtml._core.os.arguments import (
    duration,
    flag,
    string,
    wrong_argument,
)
from memhtml._values import cached_property
from memhtml.effect import Do, Raise
from memhtml.failures import PathNotFound
from memhtml.git import PlumbingFactory
from memhtml.head import HeadView
from memhtml.record import normalize_path
from memhtml.store._branch import Branch
from memhtml.store._failures import (
    ReadFailure,
)

if TYPE_CHECKING:
    from memhtml.search import Embedder, Reranker, SearchIndex
    from memhtml.store._review.feed import Feed
    from memhtml.store._review.log import Described

T = TypeVar("T")
E = TypeVar("E")

# How many commits are searched to explain a missing path, so that a typo never costs the whole log.
_RECENT = 500


class Base:
    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        ref: str | None = None,
        plumbing: PlumbingFactory | None = None,
        embedder: Embedder | None = None,
        reranker: Reranker | None = None,
        wait: timedelta = QUEUE_WAIT,
        progress: Callable[[int, int], None] | None = None,
        allow_secrets: bool = False,
        project: str | os.PathLike[str] | None = None,
    ) -> None:
        root = Path(os.path.abspath(os.path.expanduser(root)))
        for name, function in (("plumbing", plumbing), ("progress", progress)):
            if function is not None and not callable(function):
                raise wrong_argument(name, "callable", function)
        ref = full_ref(string("ref", ref)) if ref else None
        self._branch = Branch(
            root, ref, plumbing, duration("wait", wait), progress, flag("allow_secrets", allow_secrets)
        )
        self._branch.project = Path(os.path.abspath(os.path.expanduser(project))) if project else Path()
        self._embedder, self._reranker = embedder, reranker
        self._described: Described = {}
        self._feed: Feed | None = None
        self._closings = 0

    def __repr__(self) -> str:
        return f"Store({str(self.root)!r})"

    async def close(self) -> None:
        """Give back the descriptors and the memory that are kept between calls, and end each `watch`.

        Calls under way finish, and a later call opens what it needs. Leaving ``with`` or ``async with`` does the same.
        """
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._release()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _times_closed(self) -> int:
        return self._closings

    def _release(self) -> None:
        self._closings += 1
        self._described, self._feed = {}, None
        self._branch.forget()
        vars(self).pop("index", None)

    @property
    def root(self) -> Path:
        """The store's directory, absolute."""
        return self._branch.root

    @property
    def progress(self) -> Callable[[int, int], None] | None:
        """The ``progress`` callback that the store was made with, to pass on to its `index`."""
        return self._branch.progress

    @property
    def project(self) -> Path | None:
        """The folder of the project that citations lead into. A confined store has one only if it was given."""
        return self._branch.project

    @cached_property
    def index(self) -> SearchIndex:
        """The index behind `search`, for its ``embed``, ``rebuild`` and ``status``."""
        from memhtml.search import SearchIndex

        ref, inside = self._branch.ref or "HEAD", self._branch.inside
        index = SearchIndex(self.root, ref=ref, embedder=self._embedder, reranker=self._reranker)
        return index.confined_to(inside.names) if inside else index

    async def _find(
        self, fx: Raise[ReadFailure], path: str, finder: Callable[[HeadView, str], T | None]
    ) -> T:
        path = normalize_path(string("path", path))
        if (inside := self._branch.inside) and not (id_in(path) or inside.holds(path)):
            fx.fail(PathNotFound(path=path))
        found = await self._branch.look(fx, lambda view: finder(view, path_of(fx, view, path)))
        if not found:
            damaged = await self._branch.look(fx, lambda view: view.skipped_files())
            fx.fail(PathNotFound(path=path, damage=damaged.get(path)))
        return found

    async def _explained(self, failure: E) -> E:
        """Add to a `PathNotFound` where the record went. That reads git's log, so call it without the lock."""
        if isinstance(failure, PathNotFound) and not failure.moved_to:
            from memhtml._core.lineage.tracer import Tracer

            with Do[ReadFailure]() as fx:
                record = await self._find(
                    fx, failure.path, lambda view, path: Tracer(fx, self.root, view, _RECENT).latest(path)
                )
                return cast("E", attrs.evolve(failure, moved_to=record.path))
            _ = fx.failure  # the record cannot be traced, so the first failure stands
        return failure
