"""Gather changes of any kind, and land them as one commit."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from operator import attrgetter
from typing import TypeAlias, TypeVar, Unpack, final

import anyio
import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.format.fields import Updatable
from memhtml._core.format.secrets import Texts
from memhtml._core.head.cache import no_commit
from memhtml._core.landing.commits import Tip, message, one_line
from memhtml._core.lineage.ids import new_ids
from memhtml._core.os.arguments import instance_of, string, wrong_argument
from memhtml._core.planning.config import load_write_bar
from memhtml.effect import Do, Raise
from memhtml.effect.causes import by_cause, fails_by_cause
from memhtml.failures import InvalidMemory, InvalidQuery, PathNotFound, StoreConfigInvalid
from memhtml.head import Filter, HeadView
from memhtml.record import Draft, Record, Rel
from memhtml.store._branch import Branch, Done
from memhtml.store._changing.batches import require_within_cap
from memhtml.store._changing.overlay import Item
from memhtml.store._changing.plan import Plan
from memhtml.store._changing.reads import Reads
from memhtml.store._changing.updates import Changes
from memhtml.store._failures import (
    CorrectFailure,
    DraftFailure,
    DuplicateContent,
    StoreFailure,
)
from memhtml.store._reading.listing import Listing, ListOptions, Page
from memhtml.store._update_options import Expiry, typed_as

T = TypeVar("T")


PreviewFailure: TypeAlias = DraftFailure | DuplicateContent | StoreConfigInvalid | StoreFailure
"""How a read inside a transaction can fail. It replays the earlier changes, so it has their failures too."""

_Fx: TypeAlias = Raise[DraftFailure | DuplicateContent]
_Intent: TypeAlias = Callable[[_Fx, "_Replay"], object]


@final
class Handle:
    """Stands for a record that a transaction writes, whose path is chosen only when it lands."""

    __slots__ = ()


@final
@attrs.frozen(kw_only=True)
class Transacted:
    """What a transaction landed: its commit, unless it changed nothing, and each handle's path and id."""

    commit_sha: str | None
    paths: Mapping[Handle, str] = attrs.field(hash=False)
    ids: Mapping[Handle, str | None] = attrs.field(hash=False)
    warnings: tuple[str, ...] = ()


@attrs.define
class _Replay:
    """A plan with the first ``done`` of a transaction's recorded changes (its intents) applied."""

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


@attrs.frozen
class _UpdateArguments(Updatable):
    """The arguments of `Transaction.update`, for `typed_as`."""

    path: str | Handle
    title: str = attrs.field(default="", kw_only=True)
    expires: Expiry = attrs.field(default=None, kw_only=True)


@final
class Transaction:
    """The changes of one `Store.transaction`, which take a path or a `Handle` wherever `Store` takes a path.

    A method only records its change, so it has no failures. All changes are checked and committed when the block
    ends. Calling one after that raises ``RuntimeError``, and an argument of the wrong type raises ``TypeError``.
    """

    def __init__(self, branch: Branch) -> None:
        self._branch = branch
        self._intents: list[_Intent] = []
        self._reasons: list[str] = []
        self._seen: str | None = None
        self._reads = Reads()
        self._seed: tuple[int, bytes] | None = None
        self._preview: _Replay | None = None
        self._previewing = anyio.Lock()
        self._open = True
        self._result: Transacted | None = None

    @property
    def result(self) -> Transacted:
        """The commit and the handles' paths. Raises ``RuntimeError`` until the transaction is committed."""
        if self._result is None:
            raise RuntimeError("this transaction has not landed; read its result after the block")
        return self._result

    def write(self, draft: Draft) -> Handle:
        """As `Store.write`. For a duplicate, the handle stands for the record that is there."""
        handle, draft = Handle(), instance_of("draft", draft, Draft)
        self._note(lambda fx, at: at.items.setdefault(handle, at.plan.write(fx, draft).item))
        return handle

    def correct(self, path: str | Handle, draft: Draft, *, reason: str = "") -> Handle:
        """As `Store.correct`. The handle stands for the new record."""
        handle, draft = Handle(), instance_of("draft", draft, Draft)
        _check_targets(path=path)

        def intent(fx: _Fx, at: _Replay) -> None:
            at.items[handle] = at.plan.correct(fx, at.target(fx, path), draft).item

        self._note(intent, reason)
        return handle

    def link(self, src: str | Handle, rel: Rel, dst: str | Handle) -> None:
        """As `Store.link`."""
        _check_targets(src=src, dst=dst)
        self._note(lambda fx, at: at.plan.link(fx, at.target(fx, src), rel, at.target(fx, dst)))

    def unlink(self, src: str | Handle, rel: Rel, dst: str | Handle) -> None:
        """As `Store.unlink`."""
        _check_targets(src=src, dst=dst)
        self._note(lambda fx, at: at.plan.unlink(fx, at.target(fx, src), rel, at.target(fx, dst)))

    def move(self, path: str | Handle, to: str) -> None:
        """As `Store.move`."""
        _check_targets(path=path)
        string("to", to)
        self._note(lambda fx, at: at.plan.move(fx, at.target(fx, path), to))

    def archive(self, path: str | Handle, *, reason: str = "") -> None:
        """As `Store.archive`."""
        _check_targets(path=path)
        self._note(lambda fx, at: at.plan.archive(fx, at.target(fx, path)), reason)

    @typed_as(_UpdateArguments)
    def update(self, path: str | Handle, **fields: object) -> None:
        """As `Store.update`."""
        _check_targets(path=path)
        changes = Changes("Transaction.update", fields)
        self._note(lambda fx, at: at.plan.update(fx, at.target(fx, path), changes))

    def restore(self, path: str) -> Handle:
        """As `Store.restore`. The handle stands for the restored record."""
        handle, path = Handle(), string("path", path)
        self._note(lambda fx, at: at.items.setdefault(handle, at.plan.restore(fx, path)))
        return handle

    async def read(self, path: str | Handle) -> IOResult[Record, PreviewFailure]:
        """A record as the changes so far leave it. The path of a new one is provisional.

        Every read of one transaction sees the same commit: the tip at the first of them. If the answer, even
        `PathNotFound`, no longer holds when the block ends, the transaction fails with `RecordChanged`.
        """
        _check_targets(path=path)

        def one(fx: Raise[InvalidMemory | PathNotFound], at: _Replay) -> Record:
            if isinstance(path, str):
                self._reads.note_target(at.plan.view, path)
            item = at.plan.find(fx, at.target(fx, path))
            self._reads.note_item(at.plan.view, item)
            return at.plan.preview(fx, item)

        return await self._look(one)

    async def list(
        self, where: Filter | None = None, **options: Unpack[ListOptions]
    ) -> IOResult[Page, InvalidQuery | PreviewFailure]:
        """As `Store.list`, over what `read` sees. The page is checked again as a read is."""

        def page(fx: Raise[InvalidMemory], at: _Replay) -> Page:
            plan, by_path = at.plan, attrgetter("path")
            plan.gather_holders()
            changed = (plan.preview(fx, item) for item in plan.items.values())
            rest = (record for record in listing.committed(plan.view) if record.path not in plan.items)
            found = listing.page(listing.merged(changed, rest))
            self._reads.note_page(plan.view, listing, found)
            shown = set(map(by_path, found.records))
            for item in plan.items.values():
                if item.path in shown:
                    self._reads.note_item(plan.view, item)
            return found

        with Do[InvalidQuery | PreviewFailure]() as fx:
            listing = Listing(fx, "Transaction.list", where, options)
            return IOSuccess(await fx(self._look(page)))
        return IOFailure(fx.failure)

    def _replay(self, plan: Plan) -> _Replay:
        # A read must show a new record with the id that it will land with.
        self._seed = self._seed or (plan.now.microsecond, os.urandom(16))
        plan.new_ids = new_ids(*self._seed)
        return _Replay(plan)

    def _note(self, intent: _Intent, reason: str = "") -> None:
        if not self._open:
            raise RuntimeError("this transaction has ended; make changes inside its block")
        self._reasons += filter(None, [one_line(string("reason", reason))])
        self._intents.append(intent)

    @fails_by_cause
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
                        else self._replay(self._branch.plan(view, bar))
                    )
                    return at, reader(fx, at.catch_up(fx, self._intents))

                self._seen = self._seen or await self._branch.tip(fx)
                self._preview, answer = await self._branch.look(fx, catch_up_and_read, self._seen)
                return IOSuccess(answer)
        return IOFailure(fx.failure)


def _check_targets(**targets: object) -> None:
    for name, target in targets.items():
        if not isinstance(target, str | Handle):
            raise wrong_argument(name, "a path as a string, or a Handle", target)


@asynccontextmanager
async def transaction(fx: Raise[CorrectFailure], branch: Branch, summary: str) -> AsyncIterator[Transaction]:
    tx = Transaction(branch)
    try:
        yield tx
    finally:
        tx._open = False
    with Do[CorrectFailure]() as landing:
        await _land(landing, tx, tx._branch.change, "transaction", summary)
        return
    fx.fail(by_cause(landing.failure))


async def transact(
    fx: Raise[CorrectFailure],
    branch: Branch,
    body: Callable[[Transaction, HeadView], Awaitable[T]],
    operation: str,
    summary: str,
) -> tuple[T, Transacted]:
    async def work(tip: Tip) -> tuple[T, Transacted]:
        tx = Transaction(branch)
        tx._seen = tip.sha or fx.fail(no_commit(tip.ref))
        try:
            value = await body(tx, await branch.look(fx, lambda view: view, tx._seen))
        finally:
            tx._open = False
        await _land(fx, tx, lambda fx, *change: branch.commit(fx, tip, *change), operation, summary)
        return value, tx.result

    await branch.warm(fx)
    return await branch.at_tip(fx, work)


async def _land(
    fx: Raise[CorrectFailure],
    tx: Transaction,
    commit: Callable[
        [Raise[CorrectFailure], Callable[[Plan], _Replay], str, Texts], Awaitable[Done[_Replay]]
    ],
    operation: str,
    summary: str,
) -> None:
    """Replay a transaction's changes in the plan that ``commit`` offers, and give the transaction its result."""
    require_within_cap(fx, len(tx._intents))
    text = message(operation, summary or f"{len(tx._intents)} changes", reason="; ".join(tx._reasons))
    said = {"the message": summary, "a reason": tx._reasons}

    def planning(plan: Plan) -> _Replay:
        if tx._intents:  # reads alone saw one commit, and can lose nothing
            tx._reads.check(fx, plan.visible)
        return tx._replay(plan).catch_up(fx, tx._intents)

    done = await commit(fx, planning, text, said)
    paths = {handle: item.path for handle, item in done.value.items.items()}
    ids = {handle: item.id for handle, item in done.value.items.items()}
    tx._result = Transacted(commit_sha=done.commit_sha, paths=paths, ids=ids, warnings=done.warnings)
