"""The methods of `Store` that change records."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeVar

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.os.arguments import (
    flag,
    instance_of,
    matching,
    one_of,
    optional_string,
    string,
    strings,
    wrong_argument,
)
from memhtml.effect import Do, Raise
from memhtml.effect.events import observed_methods
from memhtml.head import HeadView
from memhtml.record import Draft, Rel, normalize_path
from memhtml.store._branch import Done
from memhtml.store._failures import (
    ApplyFailure,
    CorrectFailure,
    EditFailure,
    UpdateFailure,
    WriteFailure,
)
from memhtml.store._methods.base import Base
from memhtml.store._update_options import UpdateArguments, typed_as

if TYPE_CHECKING:
    from memhtml._citations.results import Confirmed
    from memhtml.store._changing.delivery import Delivered
    from memhtml.store._changing.editing import Edited, TextEditFailure
    from memhtml.store._changing.overlay import Item
    from memhtml.store._changing.plan import Placed, Plan
    from memhtml.store._changing.transactions import Transacted, Transaction
    from memhtml.store._edit_results import Corrected, Linked, Moved, Updated
    from memhtml.store._results import Applied, Written

T = TypeVar("T")
E = TypeVar("E")


def _moved(done: Done[Item]) -> Moved:
    from memhtml.store._edit_results import Moved

    return Moved(
        path=done.value.origin,
        to=done.value.path,
        id=done.value.id,
        commit_sha=done.commit_sha,
        warnings=done.warnings,
    )


@observed_methods()
class Changing(Base):
    async def write(self, draft: Draft, *, similar: bool = False) -> IOResult[Written, WriteFailure]:
        """Add one record. A fact that is already active succeeds as ``deduped``, so a retry is always safe.

        A taken file name gets a suffix, unless ``draft.path`` asked for it. A live record of the same workspace
        that it surely contradicts gets a ``contradicts`` edge from the new one. ``similar`` asks for up to three
        close records of that workspace. No other writer waits for that lookup.
        """
        from memhtml._core.landing.commits import message
        from memhtml.store._changing import batches

        instance_of("draft", draft, Draft)
        similar = flag("similar", similar)
        with Do[WriteFailure]() as fx:
            text = message("write", str(draft.title), session=draft.session_id)

            def planning(plan: Plan) -> Placed:
                return plan.write(fx, draft)

            # Under the checkout lock: plan the record at the tip, validate and stage it, and land the commit.
            change = partial(self._branch.change, fx, text=text)
            if similar:
                from memhtml.store._changing.beside import with_similar

                changed, close = await with_similar(
                    self._branch, self.index, draft.workspace, change, planning
                )
            else:
                changed, close = await change(planning), ()
            placed, sha, rivals, warnings = changed
            done = batches.written(placed, sha, [rival.against for rival in rivals], (), warnings)
            return IOSuccess(attrs.evolve(done, similar=close) if close else done)
        return IOFailure(await self._explained(fx.failure))

    async def deliver(
        self, draft: Draft, *, delivery_id: str, since: str | None = None
    ) -> IOResult[Delivered, WriteFailure]:
        """`write` for a queue that may offer a draft again: it is written once, even if it was archived since.

        ``delivery_id`` is up to 200 letters, digits and ``._:-``, and goes in the commit. ``since`` is a `tip` from
        before the first attempt, which saves searching all of history for it.
        """
        from memhtml.store._changing.delivery import deliver

        instance_of("draft", draft, Draft)
        matching("delivery_id", delivery_id, r"[\w.:-]{1,200}", "up to 200 letters, digits and ._:-")
        since = optional_string("since", since)
        with Do[WriteFailure]() as fx:
            return IOSuccess(await deliver(fx, self._branch, draft, delivery_id, since))
        return IOFailure(await self._explained(fx.failure))

    async def apply(
        self,
        drafts: Iterable[Draft],
        *,
        continue_on_error: bool = False,
        consolidate: Literal["last-wins"] | None = None,
    ) -> IOResult[Applied, ApplyFailure]:
        """Write up to 10,000 drafts in one commit: all or none, or with ``continue_on_error`` the sound ones.

        With ``consolidate``, each claim supersedes the earlier ones that it surely contradicts, which are archived.
        """
        from memhtml.store._changing import batches

        drafts = [instance_of("each draft", draft, Draft) for draft in drafts]
        continue_on_error = flag("continue_on_error", continue_on_error)
        if consolidate is not None:
            one_of("consolidate", consolidate, ["last-wins"])
        with Do[ApplyFailure]() as fx:
            return IOSuccess(
                await batches.apply(fx, self._branch, drafts, continue_on_error, consolidate is not None)
            )
        return IOFailure(fx.failure)

    async def correct(
        self, path: str, draft: Draft, *, reason: str = "", if_unchanged: str | None = None
    ) -> IOResult[Corrected, CorrectFailure]:
        """Replace a record with a new one that supersedes it, and archive the old.

        The new one keeps all that ``draft`` does not replace, but for what was about the old wording: its times,
        its hash, who wrote it, and ``contradicts``. Edges to the old record pass to the new one.
        ``if_unchanged`` is the ``blob_sha`` that the record had when it was read; any other is a `RecordChanged`.
        """
        from memhtml._core.landing.commits import message
        from memhtml.store._edit_results import Corrected

        path, reason = string("path", path), string("reason", reason)
        seen = optional_string("if_unchanged", if_unchanged)
        instance_of("draft", draft, Draft)
        with Do[CorrectFailure]() as fx:

            def planning(plan: Plan) -> tuple[Item, Item]:
                old = plan.as_read(fx, path, seen)
                return plan.correct(fx, old, draft).item, old

            text = message("correct", str(draft.title), reason=reason, session=draft.session_id)
            (new, old), sha, _, warnings = await self._branch.change(
                fx, planning, text, {"the reason": reason}
            )
            assert sha
            return IOSuccess(
                Corrected(
                    path=new.path,
                    id=new.id,
                    archived_path=old.path,
                    replaces=old.id,
                    content_hash=new.record.content_hash,
                    commit_sha=sha,
                    warnings=warnings,
                )
            )
        return IOFailure(await self._explained(fx.failure))

    async def edit(
        self,
        path: str,
        old: str | None = None,
        new: str | None = None,
        *,
        append: str | None = None,
        reason: str = "",
        similar: bool = False,
        if_unchanged: str | None = None,
    ) -> IOResult[Edited, TextEditFailure]:
        """Replace the one piece ``old`` of an active record's `text` by ``new``, or ``append`` a paragraph or an item.

        It is for wording that was wrong; if the world changed, use `correct`. The id, the path, the counters and the
        other markup stay. A changed claim is checked for conflicts, and with ``similar`` looked up, as in `write`.
        ``if_unchanged`` is as for `correct`.
        """
        from memhtml.store._changing.editing import Edit, TextEditFailure, edit

        path, reason, similar = string("path", path), string("reason", reason), flag("similar", similar)
        change = Edit(
            optional_string("old", old), optional_string("new", new), optional_string("append", append)
        )
        seen = optional_string("if_unchanged", if_unchanged)
        with Do[TextEditFailure]() as fx:
            done, reclaimed = await edit(fx, self._branch, path, change, reason, seen)
            if similar and reclaimed:
                from memhtml.store._reading.similar import similar_to

                close = await similar_to(self._branch, self.index, reclaimed, done.path, None)
                done = attrs.evolve(done, similar=close)
            return IOSuccess(done)
        return IOFailure(await self._explained(fx.failure))

    async def link(self, src: str, rel: Rel, dst: str) -> IOResult[Linked, EditFailure]:
        """Add an edge from an active record to another record. Tasks join only tasks."""
        return await self._relink("link", src, rel, dst)

    async def unlink(self, src: str, rel: Rel, dst: str) -> IOResult[Linked, EditFailure]:
        """Remove an edge, if it is there. Its target need not exist."""
        return await self._relink("unlink", src, rel, dst)

    async def _relink(
        self, verb: Literal["link", "unlink"], src: str, rel: str, dst: str
    ) -> IOResult[Linked, EditFailure]:
        from memhtml._core.landing.commits import message
        from memhtml.store._edit_results import Linked

        with Do[EditFailure]() as fx:
            src, dst = normalize_path(string("src", src)), normalize_path(string("dst", dst))
            text = message(verb, f"{rel} {src} -> {dst}")

            def planning(plan: Plan) -> tuple[str, str]:
                change = plan.link if verb == "link" else plan.unlink
                change(fx, src, rel, dst)
                return plan.path_of(fx, src), plan.path_of(fx, dst)

            (source, target), sha, *_ = await self._branch.change(fx, planning, text)
            return IOSuccess(Linked(src_path=source, rel=rel, dst_path=target, commit_sha=sha))
        return IOFailure(await self._explained(fx.failure))

    async def move(self, path: str, to: str) -> IOResult[Moved, WriteFailure]:
        """Give a record a new path, or a new folder if ``to`` ends in ``/``. Edges to it follow."""
        from memhtml._core.landing.commits import message

        path, to = string("path", path), string("to", to)
        with Do[WriteFailure]() as fx:
            text = message("move", f"{path} -> {to}")
            done = await self._branch.change(fx, lambda plan: plan.move(fx, path, to), text)
            return IOSuccess(_moved(done))
        return IOFailure(await self._explained(fx.failure))

    async def archive(
        self, path: str, *, reason: str = "", if_unchanged: str | None = None
    ) -> IOResult[Moved, UpdateFailure]:
        """Retire a record to ``archive/<year>/``. Edges to it follow, and ``reason`` goes in the commit.

        ``if_unchanged`` is as for `correct`.
        """
        from memhtml._core.landing.commits import message

        path, reason = string("path", path), string("reason", reason)
        seen = optional_string("if_unchanged", if_unchanged)
        with Do[UpdateFailure]() as fx:
            text = message("archive", f"{path} — {reason}" if reason else path, reason=reason)
            done = await self._branch.change(
                fx, lambda plan: plan.archive(fx, plan.as_read(fx, path, seen)), text, {"the reason": reason}
            )
            return IOSuccess(_moved(done))
        return IOFailure(await self._explained(fx.failure))

    @typed_as(UpdateArguments)
    async def update(
        self, path: str, *, reason: str = "", if_unchanged: str | None = None, **fields: object
    ) -> IOResult[Updated, UpdateFailure]:
        """Change an active record's `UpdateOptions` in place. Its path and text stay.

        A field that is left out stays, ``None`` removes one, and a list replaces the record's. A pin that is
        removed becomes ``False``. ``expires`` is as in a `Draft`. An unknown keyword raises ``TypeError``. ``reason``
        and ``if_unchanged`` are as for `correct`.
        """
        from memhtml._core.landing.commits import message
        from memhtml.store._changing.updates import Changes
        from memhtml.store._edit_results import Updated

        path, changes = string("path", path), Changes("Store.update", fields)
        seen = optional_string("if_unchanged", if_unchanged)
        with Do[UpdateFailure]() as fx:
            text = message("update", path, reason=string("reason", reason))
            done = await self._branch.change(
                fx,
                lambda plan: plan.update(fx, plan.as_read(fx, path, seen), changes),
                text,
                {"the reason": reason},
            )
            return IOSuccess(
                Updated(
                    path=done.value.path, id=done.value.id, commit_sha=done.commit_sha, warnings=done.warnings
                )
            )
        return IOFailure(await self._explained(fx.failure))

    async def restore(self, path: str, *, if_unchanged: str | None = None) -> IOResult[Moved, CorrectFailure]:
        """Bring back the archived record at ``path``, with a suffix if its old path is held. Edges to it follow.

        Its own edges are aimed at where their targets are now. A correction that replaced it stays active, and the two
        are in conflict. It fails if its workspace has the same fact active. ``if_unchanged`` is as for `correct`.
        """
        from memhtml._core.landing.commits import message

        path, seen = string("path", path), optional_string("if_unchanged", if_unchanged)
        with Do[CorrectFailure]() as fx:
            done = await self._branch.change(
                fx, lambda plan: plan.restore(fx, plan.as_read(fx, path, seen)), message("restore", path)
            )
            return IOSuccess(_moved(done))
        return IOFailure(await self._explained(fx.failure))

    def transaction(
        self, fx: Raise[CorrectFailure], message: str = ""
    ) -> AbstractAsyncContextManager[Transaction]:
        """``async with`` this to gather up to 10,000 changes, which land as one commit when the block ends.

        No lock is held meanwhile. If the block is left by a failure, an exception or a cancellation, nothing
        lands; if a change is refused, none lands, and the failure leaves through ``fx``.
        """
        from memhtml.store._changing import transactions

        if not isinstance(fx, Raise):
            raise wrong_argument("fx", "the fx of a Do block", fx)
        return transactions.transaction(fx, self._branch, string("message", message))

    async def transact(
        self,
        body: Callable[[Transaction, HeadView], Awaitable[IOResult[T, E]]],
        message: str = "",
        *,
        operation: str = "transaction",
    ) -> IOResult[tuple[T, Transacted], E | CorrectFailure]:
        """A `transaction` under the checkout lock, for changes that depend on what the store holds.

        ``body`` is given the transaction and the records that its changes will land on. It must be quick, change
        the store in no other way, and be safe to repeat, since it runs again if git itself moves the branch. If it
        fails, nothing lands. ``operation`` is the word by which the `log` names the commit.
        """
        from memhtml.store._changing import transactions

        summary = string("message", message)
        matching("operation", operation, "[a-z][a-z-]{0,29}", "one word in lower case")
        with Do[E | CorrectFailure]() as fx:
            return IOSuccess(
                await transactions.transact(
                    fx, self._branch, lambda *given: fx(body(*given)), operation, summary
                )
            )
        return IOFailure(fx.failure)

    async def confirm(
        self, path: str, *, cites: str | Iterable[str] | None = None, if_unchanged: str | None = None
    ) -> IOResult[Confirmed, UpdateFailure]:
        """Say that a fact is still true, and take new fingerprints of its code where that now is.

        A citation that is gone is dropped, and one that is unknown stays as it is. If all are unknown, or there are
        none, it is an `InvalidMemory`. ``cites`` replaces them all. ``if_unchanged`` is as for `correct`.
        """
        from memhtml._citations.results import Confirmed
        from memhtml._core.landing.commits import message

        path, seen = string("path", path), optional_string("if_unchanged", if_unchanged)
        given = None if cites is None else strings("cites", cites)
        with Do[UpdateFailure]() as fx:
            (item, kept, dropped), sha, *_ = await self._branch.change(
                fx,
                lambda plan: plan.confirm(fx, plan.as_read(fx, path, seen), given),
                message("confirm", path),
            )
            return IOSuccess(
                Confirmed(path=item.path, id=item.id, cites=kept, dropped=dropped, commit_sha=sha)
            )
        return IOFailure(await self._explained(fx.failure))
