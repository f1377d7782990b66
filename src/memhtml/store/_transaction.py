"""Gather several changes and land them as one commit."""

import heapq
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from operator import attrgetter
from typing import TypeAlias, TypeVar, Unpack, final

import anyio
import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.engine.commits import message, one_line
from memhtml._core.engine.config import StoreConfigInvalid, load_write_bar
from memhtml.effect import Do, Raise
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.head import HeadView
from memhtml.record import Draft, Record, Rel
from memhtml.store import changes as _changes
from memhtml.store._branch import Branch, require_within_cap
from memhtml.store._failures import CorrectFailure, DraftFailure, DuplicateContent, StoreFailure
from memhtml.store._listing import ListOptions, Page, candidates, page_of
from memhtml.store.plan import Item, Plan

T = TypeVar("T")

PreviewFailure: TypeAlias = DraftFailure | DuplicateContent | StoreConfigInvalid | StoreFailure
"""How a read inside a transaction can fail: also as any change before it would."""

_Fx: TypeAlias = Raise[DraftFailure | DuplicateContent]
_Intent: TypeAlias = Callable[[_Fx, "_Replay"], object]


@final
class Handle:
    """Stands for a record that a transaction writes, whose path is chosen only when it lands."""

    __slots__ = ()


@final
@attrs.frozen(kw_only=True)
class Transacted:
    """What a transaction landed: its commit, unless it changed nothing, and the path for each handle."""

    commit_sha: str | None
    paths: Mapping[Handle, str] = attrs.field(hash=False)


@attrs.define
class _Replay:
    """A plan with the first ``done`` intents applied."""

    plan: Plan
    done: int = 0
    items: dict[Handle, Item] = attrs.Factory(dict)

    def catch_up(self, fx: _Fx, intents: list[_Intent]) -> "_Replay":
        for intent in intents[self.done :]:
            intent(fx, self)
            self.done += 1
        return self

    def target(self, fx: Raise[InvalidMemory], target: str | Handle) -> str | Item:
        if isinstance(target, Handle) and target not in self.items:
            fx.fail(InvalidMemory(reasons=("the handle belongs to another transaction",)))
        return self.items[target] if isinstance(target, Handle) else target


@final
class Transaction:
    """The changes of one `Store.transaction`, which take a path or a `Handle` wherever `Store` takes a path.

    They only note what is wanted, so they cannot fail; all are checked and landed when the block ends. Using
    one after that raises ``RuntimeError``.
    """

    def __init__(self, branch: Branch) -> None:
        self._branch = branch
        self._intents: list[_Intent] = []
        self._reasons: list[str] = []
        self._seen: str | None = None
        self._preview: _Replay | None = None
        self._previewing = anyio.Lock()
        self._open = True
        self._result: Transacted | None = None

    @property
    def result(self) -> Transacted:
        """What landed. Raises ``RuntimeError`` until the block has ended well."""
        if self._result is None:
            raise RuntimeError("this transaction has not landed; read its result after the block")
        return self._result

    def write(self, draft: Draft) -> Handle:
        """As `Store.write`. For a duplicate, the handle stands for the record that is there."""
        handle = Handle()
        self._note(lambda fx, at: at.items.setdefault(handle, _changes.write(fx, at.plan, draft).item))
        return handle

    def correct(self, path: str | Handle, draft: Draft, *, reason: str = "") -> Handle:
        """As `Store.correct`. The handle stands for the new record."""
        handle = Handle()

        def intent(fx: _Fx, at: _Replay) -> None:
            at.items[handle] = _changes.correct(fx, at.plan, at.target(fx, path), draft).item

        self._note(intent, reason)
        return handle

    def link(self, src: str | Handle, rel: Rel, dst: str | Handle) -> None:
        """As `Store.link`."""
        self._note(lambda fx, at: _changes.link(fx, at.plan, at.target(fx, src), rel, at.target(fx, dst)))

    def unlink(self, src: str | Handle, rel: Rel, dst: str | Handle) -> None:
        """As `Store.unlink`."""
        self._note(lambda fx, at: _changes.unlink(fx, at.plan, at.target(fx, src), rel, at.target(fx, dst)))

    def move(self, path: str | Handle, to: str) -> None:
        """As `Store.move`."""
        self._note(lambda fx, at: _changes.move(fx, at.plan, at.target(fx, path), to))

    def archive(self, path: str | Handle, *, reason: str = "") -> None:
        """As `Store.archive`."""
        self._note(lambda fx, at: _changes.archive(fx, at.plan, at.target(fx, path)), reason)

    async def read(self, path: str | Handle) -> IOResult[Record, PreviewFailure]:
        """A record as the changes so far leave it. The path of a new one is provisional.

        Every read of one transaction sees the same commit: the tip at the first of them.
        """

        def one(fx: Raise[InvalidMemory | PathNotFound], at: _Replay) -> Record:
            return at.plan.preview(fx, at.plan.find(fx, at.target(fx, path)))

        return await self._look(one)

    async def list(self, **options: Unpack[ListOptions]) -> IOResult[Page, PreviewFailure]:
        """As `Store.list`, over what `read` sees."""

        def page(fx: Raise[InvalidMemory], at: _Replay) -> Page:
            plan, by_path = at.plan, attrgetter("path")
            plan.gather_holders()
            changed = (plan.preview(fx, item) for item in sorted(plan.items.values(), key=by_path))
            rest = (record for record in candidates(plan.view, options) if record.path not in plan.items)
            return page_of(heapq.merge(changed, rest, key=by_path), options)

        return await self._look(page)

    def _note(self, intent: _Intent, reason: str = "") -> None:
        if not self._open:
            raise RuntimeError("this transaction has ended; make changes inside its block")
        self._intents.append(intent)
        self._reasons += filter(None, [one_line(reason)])

    async def _look(self, reader: Callable[[_Fx, _Replay], T]) -> IOResult[T, PreviewFailure]:
        with Do[PreviewFailure]() as fx:
            async with self._previewing:
                bar = await fx(load_write_bar(self._branch.root))
                # Taken out while in use, so that a cancelled or failed read cannot leave half an intent in it.
                kept, self._preview = self._preview, None

                def catch_up_and_read(view: HeadView) -> tuple[_Replay, T]:
                    at = (
                        kept
                        if kept and kept.plan.view is view
                        else _Replay(Plan(self._branch.root, view, datetime.now(UTC), bar))
                    )
                    return at, reader(fx, at.catch_up(fx, self._intents))

                self._seen = self._seen or await self._branch.tip(fx)
                self._preview, answer = await self._branch.look(fx, catch_up_and_read, self._seen)
                return IOSuccess(answer)
        return IOFailure(fx.failure)


@asynccontextmanager
async def transaction(fx: Raise[CorrectFailure], branch: Branch, summary: str) -> AsyncIterator[Transaction]:
    tx = Transaction(branch)
    try:
        yield tx
    finally:
        tx._open = False
    require_within_cap(fx, len(tx._intents))
    text = message("transaction", summary or f"{len(tx._intents)} changes", reason="; ".join(tx._reasons))
    done = await branch.change(fx, lambda plan: _Replay(plan).catch_up(fx, tx._intents), text)
    paths = {handle: item.path for handle, item in done.value.items.items()}
    tx._result = Transacted(commit_sha=done.commit_sha, paths=paths)
