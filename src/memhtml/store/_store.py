"""`Store`: the everyday operations.

Each method imports what only it needs, so that a command does not pay for the others as it starts.
"""

from __future__ import annotations

import logging
import os
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from datetime import date, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Never, TypeVar, Unpack, cast, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure

from memhtml._core.format.citations import has_citations
from memhtml._core.format.paths import workspace_problem
from memhtml._core.git.process import off_loop
from memhtml._core.git.refs import full_ref
from memhtml._core.head.confinement import Confinement
from memhtml._core.head.filter import EVERY_RECORD, Filter, amended, checked_limit, conditions_of
from memhtml._core.head.tasks import blockers_of
from memhtml._core.landing.waits import QUEUE_WAIT
from memhtml._core.lineage.ids import id_in, path_of
from memhtml._core.os.arguments import (
    duration,
    flag,
    instance_of,
    matching,
    one_of,
    optional_string,
    string,
    strings,
    whole_number,
    wrong_argument,
)
from memhtml._core.os.clock import instant
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, Raise, split
from memhtml.effect.events import observed_methods
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.git import PlumbingFactory
from memhtml.head import HeadView
from memhtml.record import Draft, Record, Rel, normalize_path
from memhtml.store._branch import Branch, Done
from memhtml.store._failures import (
    ApplyFailure,
    ChangeFailure,
    CorrectFailure,
    EditFailure,
    ExportFilesFailure,
    FilterFailure,
    ImportFilesFailure,
    InitFailure,
    ReadFailure,
    SettleFailure,
    StoreFailure,
    UpdateFailure,
    WriteFailure,
)
from memhtml.store._update_options import UpdateArguments, typed_as

if TYPE_CHECKING:
    from memhtml._citations.results import Checked, Confirmed
    from memhtml._core.format.staleness import RecordCheck
    from memhtml.access import (
        Exported,
        ExportFailure,
        Imported,
        ImportFailure,
        Reinforced,
        ReinforceFailure,
        Signal,
    )
    from memhtml.search import Embedder, Reranker, SearchAnswer, SearchFailure, SearchIndex
    from memhtml.store._changing.delivery import Delivered
    from memhtml.store._changing.editing import Edited, TextEditFailure
    from memhtml.store._changing.overlay import Item
    from memhtml.store._changing.plan import Plan
    from memhtml.store._changing.transactions import Transacted, Transaction
    from memhtml.store._edit_results import Corrected, Linked, Moved, Updated
    from memhtml.store._note_results import FilesExported, FilesImported
    from memhtml.store._reading.brief import Brief
    from memhtml.store._reading.chores import TidyKind
    from memhtml.store._reading.listing import ListOptions, Page
    from memhtml.store._reading.names import NameKind
    from memhtml.store._reading.overview import Counts, Surroundings
    from memhtml.store._results import Applied, Written
    from memhtml.store._review.conflicts import Conflict, Settled
    from memhtml.store._review.history import HistoryEvent
    from memhtml.store._review.log import Described, LoggedChange, LogOptions, LogPage
    from memhtml.store._review.revisions import Revision
    from memhtml.store._review.tidy import Tidying
    from memhtml.store._review.undo import UndoFailure, Undone
    from memhtml.store._upkeep.health import DoctorReport, Status
    from memhtml.store._upkeep.projects import ProjectWorkspace
    from memhtml.store._upkeep.purge import AdoptFailure, Purged, PurgeFailure
    from memhtml.store._upkeep.remotes import SyncState
    from memhtml.store._upkeep.scaffold import Initialized
    from memhtml.store._upkeep.workspaces import RenameFailure, Workspace, WorkspaceRenamed
    from memhtml.sync import Synced, SyncFailure

T = TypeVar("T")
E = TypeVar("E")

DEFAULT_BRIEF_BUDGET = 6000
"""How long `Store.brief` may be, in characters, unless it is told otherwise."""
MIN_BRIEF_BUDGET = 1000
"""The smallest budget that `Store.brief` takes."""

# How many commits are searched to explain a missing path, so that a typo never costs the whole log.
_RECENT = 500


def _moved(done: Done[Item]) -> Moved:
    from memhtml.store._edit_results import Moved

    return Moved(
        path=done.value.origin,
        to=done.value.path,
        id=done.value.id,
        commit_sha=done.commit_sha,
        warnings=done.warnings,
    )


@final
@observed_methods()
class Store:
    """The store at ``root``. Making one does no I/O, there is nothing to close, and tasks may share it.

    Each change is one commit, planned at the tip under the checkout lock and synced to disk before it is
    answered; ``wait`` bounds the wait for that lock. Reads take no lock, and see the last commit. ``ref`` is the
    branch, by default whichever is checked out. ``progress(done, total)`` is called from a worker thread while
    a cache is built. An argument of the wrong type, here or in any method, raises ``TypeError``. Wherever a method
    takes the path of a record, it also takes ``id:`` followed by the record's id.

    A change that seems to hold a credential is a `CredentialRefused`. With ``allow_secrets``, or where
    ``git config memhtml.secrets`` is ``warn``, it is made, and has ``warnings`` in its result.

    Citations lead into the project that holds the folder ``project``, which by default is the current one.
    """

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

    def __repr__(self) -> str:
        return f"Store({str(self.root)!r})"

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

    def confined_to(self, workspaces: str | Iterable[str]) -> Store:
        """This store for a caller that may reach only these workspaces. A draft that names none goes to the first.

        To that caller no other record exists, not even one that has no workspace, and no edge leads to one. A record
        cannot be filed elsewhere. What is about the whole store, such as `log`, `undo` and `sync`, fails with
        `StoreConfined`. Raises ``TypeError`` if there is no name, or a blank one. It does no I/O.
        """
        from memhtml.store._changing.confined_plan import ConfinedPlan
        from memhtml.store._confining import confine

        inside = Confinement.of(workspaces, self._branch.inside)
        store = Store(self.root)
        store._branch = attrs.evolve(
            self._branch, inside=inside, new_plan=partial(ConfinedPlan, inside=inside)
        )
        if self.project == Path():  # its caller must not learn of the files where this program happens to run
            store._branch.project = None
        store.index = self.index.confined_to(inside.names)
        confine(store, inside)
        return store

    async def init(self) -> IOResult[Initialized, InitFailure]:
        """Create the store, or add what its scaffold lacks. Safe to repeat, and to run in many processes."""
        from memhtml.store._upkeep.scaffold import init

        with Do[InitFailure]() as fx:
            return IOSuccess(await init(fx, self._branch))
        return IOFailure(fx.failure)

    async def write(self, draft: Draft, *, similar: bool = False) -> IOResult[Written, WriteFailure]:
        """Add one record. A fact that is already active succeeds as ``deduped``, so a retry is always safe.

        A taken file name gets a suffix, unless ``draft.path`` asked for it. A live record of the same workspace
        that it surely contradicts gets a ``contradicts`` edge from the new one. ``similar`` asks for up to three
        close records of that workspace, which are looked up after the lock is released.
        """
        from memhtml._core.landing.commits import message
        from memhtml.store._changing import batches

        instance_of("draft", draft, Draft)
        similar = flag("similar", similar)
        with Do[WriteFailure]() as fx:
            text = message("write", str(draft.title), session=draft.session_id)
            # Under the checkout lock: plan the record at the tip, validate and stage it, and land the commit.
            placed, sha, rivals, warnings = await self._branch.change(
                fx, lambda plan: plan.write(fx, draft), text
            )
            done = batches.written(placed, sha, [rival.against for rival in rivals], (), warnings)
            if similar:
                from memhtml.store._reading.similar import similar_to

                close = await similar_to(
                    self._branch, self.index, placed.item.record, done.path, draft.workspace
                )
                done = attrs.evolve(done, similar=close)
            return IOSuccess(done)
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
        ``if_unchanged`` is the ``blob_sha`` that the record had when it was read; any other is an `InvalidMemory`.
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

        A field that is left out stays, ``None`` removes one, and a list replaces the record's. ``expires`` is as
        in a `Draft`. An unknown keyword raises ``TypeError``. ``reason`` and ``if_unchanged`` are as for `correct`.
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

    async def tip(self) -> IOResult[str, StoreFailure]:
        """The id of the branch's last commit."""
        with Do[StoreFailure]() as fx:
            return IOSuccess(await self._branch.tip(fx))
        return IOFailure(fx.failure)

    async def head(self) -> IOResult[HeadView, StoreFailure]:
        """An immutable view of all the records of the last commit."""
        with Do[StoreFailure]() as fx:
            return IOSuccess(await self._branch.look(fx, lambda view: view))
        return IOFailure(fx.failure)

    async def read(self, path: str) -> IOResult[Record, ReadFailure]:
        """The record at ``path``, active or archived. If it left lately, the failure says where it went.

        It counts as a use of the record, if the counters can be written. `head` and `resolve` count nothing.
        """
        from memhtml.access import record_read

        with Do[ReadFailure]() as fx:
            record = await self._find(fx, path, lambda view, path: view.get(path))
            if isinstance(counted := split(await record_read(self.root, record)), Failure):
                logging.getLogger("memhtml").info("the read was not counted: %s", counted.failure())
            return IOSuccess(record)
        return IOFailure(await self._explained(fx.failure))

    async def resolve(self, path: str) -> IOResult[Record, ReadFailure]:
        """What the record that was at ``path`` has become, through moves, archiving and corrections."""
        from memhtml._core.lineage.tracer import Tracer

        with Do[ReadFailure]() as fx:
            found = await self._find(fx, path, lambda view, path: Tracer(fx, self.root, view).latest(path))
            return IOSuccess(found)
        return IOFailure(fx.failure)

    async def history(self, path: str) -> IOResult[tuple[HistoryEvent, ...], ReadFailure]:
        """A record's history across moves and corrections, oldest event first, from any path or id that it has had."""
        from memhtml.store._review.history import history

        with Do[ReadFailure]() as fx:
            return IOSuccess(
                await self._find(fx, path, lambda view, path: history(fx, self.root, view, path))
            )
        return IOFailure(fx.failure)

    async def revisions(self, path: str) -> IOResult[tuple[Revision, ...], ReadFailure]:
        """`history`, with the record as it was before and after each correction, edit and update."""
        from memhtml.store._review.revisions import revisions_of

        with Do[ReadFailure]() as fx:
            return IOSuccess(await revisions_of(fx, self._branch, await fx(self.history(path))))
        return IOFailure(fx.failure)

    async def surroundings(
        self, path: str, *, since: str | None = None
    ) -> IOResult[Surroundings, ReadFailure]:
        """The record at ``path``, with the records at the far ends of its edges. Unlike `read`, it counts nothing.

        With ``since``, a commit's full id, it is the record that was at ``path`` then, wherever it is now.
        """
        from memhtml._core.lineage.files import records_in
        from memhtml._core.lineage.tracer import Tracer
        from memhtml.store._reading.overview import surroundings_in

        sha = optional_string("since", since) or ""
        with Do[ReadFailure]() as fx:

            def traced(view: HeadView, path: str) -> Surroundings | None:
                was = records_in(fx, self.root, sha, [path]) if re.fullmatch("[0-9a-f]{40,64}", sha) else []
                now = Tracer(fx, self.root, view).at_tip(was[0], sha) if was else None
                return surroundings_in(view, now.path) if now else None

            return IOSuccess(await self._find(fx, path, traced if sha else surroundings_in))
        return IOFailure(fx.failure if sha else await self._explained(fx.failure))

    async def names_like(self, kind: NameKind, text: str) -> IOResult[tuple[str, ...], StoreFailure]:
        """Up to eight workspaces, tags, entities or authors whose names hold ``text``, or else are close to it."""
        from memhtml.store._reading.names import names_like

        one_of("kind", kind, ["workspace", "tag", "entity", "author"])
        text = string("text", text)
        with Do[StoreFailure]() as fx:
            return IOSuccess(
                await self._branch.look(fx, lambda view: names_like(fx, self.root, view, kind, text))
            )
        return IOFailure(fx.failure)

    async def counts(self, *, most: int = 100) -> IOResult[Counts, StoreFailure]:
        """The number of records of each type and task status, and of the ``most`` largest workspaces and tags."""
        from memhtml.store._reading.overview import counts_in

        if not 0 <= (most := whole_number("most", most)) < 2**31:
            raise wrong_argument("most", "a count from 0", most)
        with Do[StoreFailure]() as fx:
            return IOSuccess(await self._branch.look(fx, lambda view: counts_in(view, most)))
        return IOFailure(fx.failure)

    async def workspaces(self) -> IOResult[tuple[Workspace, ...], StoreFailure]:
        """Every workspace that has a record or a project, in the order of their folders."""
        from memhtml.store._upkeep.workspaces import workspaces_of

        with Do[StoreFailure]() as fx:
            return IOSuccess(await workspaces_of(fx, self._branch))
        return IOFailure(fx.failure)

    async def workspace_for(
        self, folder: str | os.PathLike[str], *, remember: Literal["never", "if-used", "always"] = "never"
    ) -> IOResult[ProjectWorkspace, StoreFailure]:
        """The workspace of the project in ``folder``, which the commands call ``auto``.

        ``remember`` enters a new or changed project in the store's register, with a commit, so that it is known again
        under another name. Pass ``always`` before you write there. ``if-used`` enters it only if its workspace has
        records, and does not wait long for the lock. A failure of that commit is only logged.
        """
        from memhtml.store._upkeep.projects import workspace_for

        one_of("remember", remember, ["never", "if-used", "always"])
        place = Path(os.path.expanduser(folder))
        with Do[StoreFailure]() as fx:
            return IOSuccess(await workspace_for(fx, self._branch, place, remember))
        return IOFailure(fx.failure)

    async def rename_workspace(
        self, old: str, new: str, *, merge: bool = False
    ) -> IOResult[WorkspaceRenamed, RenameFailure]:
        """Move all of a workspace's records, archived ones too, in one commit. Ids stay; edges and projects follow.

        It fails if ``new`` exists, unless ``merge`` is set. Then a taken file name gets a suffix, a fact that both
        have is kept once, and records that surely contradict each other become a conflict.
        """
        from memhtml.store._upkeep.workspaces import RenameFailure, rename

        old, new, merge = string("old", old), string("new", new), flag("merge", merge)
        with Do[RenameFailure]() as fx:
            return IOSuccess(await rename(fx, self._branch, old, new, merge))
        return IOFailure(fx.failure)

    async def list(
        self, where: Filter | None = None, **options: Unpack[ListOptions]
    ) -> IOResult[Page, FilterFailure]:
        """One page of the records that ``where`` means, in the order of their paths. See `ListOptions`."""
        from memhtml.store._reading.listing import Listing

        with Do[FilterFailure]() as fx:
            listing = Listing(fx, "Store.list", where, options)
            return IOSuccess(await self._branch.look(fx, lambda view: listing.page(listing.committed(view))))
        return IOFailure(fx.failure)

    async def blockers(
        self, paths: Iterable[str]
    ) -> IOResult[Mapping[str, tuple[Record, ...]], StoreFailure]:
        """For each open task at one of these paths that has to wait, the open tasks that block it."""
        asked = strings("paths", paths)

        def waiting(view: HeadView) -> dict[str, tuple[Record, ...]]:
            now = instant()
            return {path: found for path in asked if (found := blockers_of(view, path, now))}

        with Do[StoreFailure]() as fx:
            return IOSuccess(await self._branch.look(fx, waiting))
        return IOFailure(fx.failure)

    async def brief(
        self,
        where: Filter | None = None,
        *,
        workspace: str | None = None,
        budget: int = DEFAULT_BRIEF_BUDGET,
        local_times: bool = False,
    ) -> IOResult[Brief, FilterFailure]:
        """What a starting agent should know, in at most ``budget`` characters, which must be 1,000 or more.

        That is the user's preferences, and the main facts, open tasks and conflicts of the workspace, or without
        one of the records that have none. ``where`` narrows them, and may name the workspace. Only live records are
        shown, and nothing is counted as read. Times are in UTC, or with ``local_times`` in this machine's zone.
        """
        from memhtml.store._reading.brief import write_brief
        from memhtml.store._reading.states import States

        where, budget = amended(where, Filter(workspace=workspace)), whole_number("budget", budget)
        if budget < MIN_BRIEF_BUDGET:
            raise wrong_argument("budget", f"at least {MIN_BRIEF_BUDGET}", budget)
        with Do[FilterFailure]() as fx:
            name, conditions = where.workspace, conditions_of(fx, where)
            return IOSuccess(
                await self._branch.look(
                    fx,
                    lambda view: write_brief(
                        self.root,
                        view,
                        name,
                        conditions,
                        budget,
                        local_times,
                        States(self.root, self.project),
                    ),
                )
            )
        return IOFailure(fx.failure)

    async def log(self, **options: Unpack[LogOptions]) -> IOResult[LogPage, StoreFailure]:
        """One page of the commits that changed records, each before its ancestors. See `LogOptions`."""
        from memhtml.store._review.log import Log

        log = Log(options, self._described)
        with Do[StoreFailure]() as fx:
            return IOSuccess(await fx(off_loop("rev-list", log.page, self.root, await self._branch.tip(fx))))
        return IOFailure(fx.failure)

    async def logged_change(
        self, commit: str, *, whole: bool = False
    ) -> IOResult[LoggedChange | None, StoreFailure]:
        """The commit that `undo` would take this name for, as `log` shows it, or ``None`` if it changed no record.

        With ``whole``, none of its events is omitted.
        """
        from memhtml.store._review.log import Log
        from memhtml.store._review.undo import commit_named

        commit, log = string("commit", commit), Log({}, self._described, whole=flag("whole", whole))
        with Do[StoreFailure]() as fx:
            tip = await self._branch.tip(fx)
            named = await fx(off_loop("rev-list", commit_named, self.root, commit, tip))
            return IOSuccess(
                await fx(off_loop("rev-list", log.only, self.root, tip, named.sha)) if named else None
            )
        return IOFailure(fx.failure)

    async def activity(self, since: date) -> IOResult[Mapping[str, Counter[date]], StoreFailure]:
        """For each author, as `log` names them, the commits of each local day. Merges and upkeep are left out."""
        from memhtml.store._review.activity import commits_by_day

        instance_of("since", since, date)
        with Do[StoreFailure]() as fx:
            tip = await self._branch.tip(fx)
            return IOSuccess(await fx(off_loop("rev-list", commits_by_day, self.root, tip, since)))
        return IOFailure(fx.failure)

    async def undo(self, commit: str, *, reason: str = "") -> IOResult[Undone, UndoFailure]:
        """Reverse what one commit did to records, as a new commit. What it wrote is archived, and the rest goes back.

        If later changes depend on it, `UndoBlocked` names them and nothing is done.
        """
        from memhtml.store._review.undo import UndoFailure, undo

        commit, reason = string("commit", commit), string("reason", reason)
        with Do[UndoFailure]() as fx:
            return IOSuccess(await undo(fx, self._branch, commit, reason))
        return IOFailure(fx.failure)

    async def conflicts(
        self, where: Filter | None = None, *, workspace: str | None = None
    ) -> IOResult[tuple[Conflict, ...], FilterFailure]:
        """The pairs of live records that contradict each other, newest first. One of each pair meets the filter."""
        from memhtml.store._review.conflicts import conflicts_in

        with Do[FilterFailure]() as fx:
            conditions = conditions_of(fx, amended(where, Filter(workspace=workspace)))
            return IOSuccess(await self._branch.look(fx, lambda view: conflicts_in(view, conditions)))
        return IOFailure(fx.failure)

    async def settle(
        self,
        keep: str,
        other: str,
        *,
        keep_both: bool = False,
        reason: str = "",
        if_unchanged: tuple[str, str] | None = None,
    ) -> IOResult[Settled, SettleFailure]:
        """End a conflict: ``keep`` supersedes ``other``, which is archived. ``keep_both`` only unlinks them.

        ``if_unchanged`` is as for `correct`, with a ``blob_sha`` for each of the two.
        """
        from memhtml._core.landing.commits import message
        from memhtml.store._review.conflicts import Settled, settle

        keep, other, both = string("keep", keep), string("other", other), flag("keep_both", keep_both)
        seen = (None, None) if if_unchanged is None else strings("if_unchanged", if_unchanged)
        if len(seen) != 2:
            raise wrong_argument("if_unchanged", "a pair of strings", if_unchanged)
        with Do[SettleFailure]() as fx:

            def planning(plan: Plan) -> tuple[Item, Item]:
                return settle(
                    fx, plan, plan.as_read(fx, keep, seen[0]), plan.as_read(fx, other, seen[1]), both
                )

            summary = f"keep {keep} {'and' if both else 'over'} {other}"
            text = message("settle", summary, reason=string("reason", reason))
            done = await self._branch.change(fx, planning, text, {"the reason": reason})
            kept, rival = (item.path for item in done.value)
            paths, archived = ((kept, rival), None) if both else ((kept,), rival)
            return IOSuccess(
                Settled(
                    kept=paths, archived_path=archived, commit_sha=done.commit_sha, warnings=done.warnings
                )
            )
        return IOFailure(await self._explained(fx.failure))

    async def tidy(
        self, where: Filter | None = None, *, kinds: Iterable[TidyKind] = (), limit: int = 20
    ) -> IOResult[Tidying, FilterFailure]:
        """What most needs a look among the active records that ``where`` means, best first. It changes nothing.

        Each item has its reason and the calls that would settle it. ``kinds`` lists only items of those kinds.
        """
        from memhtml.store._review.tidy import KINDS, tidy

        wanted = [one_of("kinds", kind, KINDS) for kind in strings("kinds", kinds)] or KINDS
        with Do[FilterFailure]() as fx:
            most = checked_limit(fx, whole_number("limit", limit))
            conditions = conditions_of(fx, amended(where, Filter(include_expired=True)))
            checks = (await fx(self.check(where))).records if "stale" in wanted else ()
            return IOSuccess(await tidy(fx, self._branch, self.index, conditions, checks, wanted, most))
        return IOFailure(fx.failure)

    async def keep(
        self, path: str, item: str | None = None
    ) -> IOResult[Updated, EditFailure | FilterFailure]:
        """Note in a record that an item of `tidy` was looked at, so that it stays off the list until something changes.

        ``item`` is from the item's calls. Without it, every item about the record that has such a call is kept.
        """
        from memhtml.store._review.tidy import keep, marks_about

        path, item = string("path", path), optional_string("item", item)
        with Do[EditFailure | FilterFailure]() as fx:
            if item is not None:
                return IOSuccess(await keep(fx, self._branch, path, [item]))
            record = await self._find(fx, path, lambda view, path: view.get(path))
            listed = await fx(self.tidy(limit=2**31))
            return IOSuccess(
                await keep(fx, self._branch, record.path, marks_about(record.path, listed.items))
            )
        return IOFailure(await self._explained(fx.failure))

    @cached_property
    def index(self) -> SearchIndex:
        """The index behind `search`, for its ``embed``, ``rebuild`` and ``status``."""
        from memhtml.search import SearchIndex

        return SearchIndex(
            self.root, ref=self._branch.ref or "HEAD", embedder=self._embedder, reranker=self._reranker
        )

    async def search(
        self,
        query: str,
        where: Filter | None = None,
        *,
        limit: int = 10,
        memory_types: Iterable[str] = (),
        workspace: str | None = None,
        include_unfiled: bool = False,
        tags: Iterable[str] = (),
        entity: str | None = None,
        facets: Mapping[str, str | Iterable[str]] | None = None,
        include_archived: bool = False,
        include_expired: bool = False,
        as_of: str | datetime | None = None,
        rerank: bool = True,
    ) -> IOResult[SearchAnswer, SearchFailure]:
        """The records that best match ``query``. `SearchIndex.search` explains the filters.

        A hit with citations has their ``check``, and one that is stale comes after those that are not.
        """
        result = await self.index.search(
            query,
            where,
            limit=limit,
            memory_types=memory_types,
            workspace=workspace,
            include_unfiled=include_unfiled,
            tags=tags,
            entity=entity,
            facets=facets,
            include_archived=include_archived,
            include_expired=include_expired,
            as_of=as_of,
            rerank=rerank,
            progress=self._branch.progress,
        )
        if (found := split(result).value_or(None)) and any(has_citations(hit.record) for hit in found.hits):
            from memhtml._citations.hits import with_states

            return IOSuccess(await with_states(found, self.root, self.project))
        return result

    async def check(
        self, where: Filter | None = None, *, since: str | None = None, everything: bool = False
    ) -> IOResult[Checked, FilterFailure]:
        """Compare citations with the working tree of the `project`. It makes no commit.

        It checks the active records that cite this project or are in its workspace, or those of the workspace that
        ``where`` names. It gives those that do not hold, or ``everything``. ``since`` is a commit of the project, or a
        range ``A..B``, and limits the check to what changed there. One that this clone lacks is an `InvalidQuery`.
        """
        from memhtml.store._reading.checks import check

        since, everything = optional_string("since", since), flag("everything", everything)
        with Do[FilterFailure]() as fx:
            conditions = conditions_of(fx, amended(where))
            return IOSuccess(
                await self._branch.look(
                    fx, lambda view: check(fx, self.root, self.project, view, conditions, since, everything)
                )
            )
        return IOFailure(fx.failure)

    async def states(self, records: Iterable[Record]) -> IOResult[Mapping[str, RecordCheck], Never]:
        """The check of each of these active records that has citations, by its path, as a search makes it.

        Unlike `check`, it gives no diffs, and what it cannot check in about a second is ``unknown``.
        """
        from memhtml.store._reading.states import States

        citing = [record for record in records if has_citations(instance_of("each record", record, Record))]
        return IOSuccess(await in_thread(States(self.root, self.project).of, citing) if citing else {})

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

    async def reinforce(
        self, paths: str | Iterable[str], signal: Signal
    ) -> IOResult[Reinforced, ReinforceFailure]:
        """Say whether records helped, which moves them in `search`. If one is missing, none is rated."""
        from memhtml.access import reinforce

        with Do["ReinforceFailure"]() as fx:
            return IOSuccess(await fx(reinforce(self.root, paths, signal, ref=self._branch.ref)))
        return IOFailure(await self._explained(fx.failure))

    async def export_state(self) -> IOResult[Exported, ExportFailure]:
        """Commit this device's counts of reads and ratings, if any is new."""
        from memhtml.access import export_state

        branch = self._branch
        return await export_state(self.root, ref=branch.ref, plumbing=branch.plumbing, wait=branch.wait)

    async def import_state(self) -> IOResult[Imported, ImportFailure]:
        """Import the committed counts, as after a clone or a pull. No count decreases or is counted twice."""
        from memhtml.access import import_state

        return await import_state(self.root, ref=self._branch.ref, wait=self._branch.wait)

    async def sync(
        self,
        *,
        remote: str | None = None,
        republish: bool = False,
        timeout: timedelta = timedelta(seconds=120),
    ) -> IOResult[Synced, SyncFailure]:
        """Exchange records and counts with a git remote, unattended. See `memhtml.sync.sync`.

        How it went is kept, for `status` and `brief`.
        """
        from memhtml.store._last_sync import keep_result
        from memhtml.sync import sync

        branch = self._branch
        result = await sync(
            self.root,
            remote=remote,
            republish=republish,
            timeout=timeout,
            ref=branch.ref,
            plumbing=branch.plumbing,
            wait=branch.wait,
        )
        outcome = split(result)
        await in_thread(
            keep_result,
            self.root,
            outcome.failure() if isinstance(outcome, Failure) else outcome.unwrap().remote,
        )
        return result

    async def purge(
        self,
        path: str | None = None,
        *,
        dry_run: bool = False,
        push: bool = False,
        remote: str | None = None,
        timeout: timedelta = timedelta(seconds=120),
    ) -> IOResult[Purged, PurgeFailure]:
        """Remove a record, and those that it corrected, from all of history and from this clone's files, for good.

        ``push`` also syncs, and replaces the remote's branch. Without ``path`` it only finishes or pushes an earlier
        purge. After a failure or a kill, call it again. It needs the ``purge`` extra. Still rotate the credential.
        """
        from memhtml.store._upkeep.purge import purge

        return await purge(self._branch, path, dry_run, push, remote, timeout)

    async def adopt(
        self, *, remote: str | None = None, timeout: timedelta = timedelta(seconds=120)
    ) -> IOResult[Purged, AdoptFailure]:
        """`sync` with a remote that was purged: carry this clone's own changes over, and erase the old history."""
        from memhtml.store._upkeep.purge import adopt

        return await adopt(self._branch, remote, timeout)

    async def import_files(
        self,
        paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        *,
        workspace: str | None = None,
        dry_run: bool = False,
        clients: Iterable[str] = (),
        progress: Callable[[int, int], None] | None = None,
    ) -> IOResult[FilesImported, ImportFilesFailure]:
        """Make records of the notes in these files and folders, in commits of up to 10,000.

        It is safe to repeat: an edited note corrects its record, unless that was archived or corrected here. A bad
        file is ``skipped``. It fails if none of the paths exists. The rules of an instructions file start pinned,
        unless each of the ``clients`` that use the store, such as ``claude``, reads that file itself.
        """
        from memhtml.store._changing.importing import import_files

        given = [os.fsdecode(it) for it in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        workspace, dry_run = optional_string("workspace", workspace), flag("dry_run", dry_run)
        readers = strings("clients", clients)
        with Do[ImportFilesFailure]() as fx:
            if workspace is not None and (problem := workspace_problem(workspace)):
                fx.fail(InvalidMemory(reasons=(problem,)))
            return IOSuccess(
                await import_files(fx, self._branch, given, workspace, dry_run, progress, readers)
            )
        return IOFailure(fx.failure)

    async def export_files(
        self,
        directory: str | os.PathLike[str],
        where: Filter | None = None,
        *,
        progress: Callable[[int, int], None] | None = None,
    ) -> IOResult[FilesExported, ExportFilesFailure]:
        """Write records as Markdown that `import_files` reads back. The folder must be new or empty.

        Without ``where`` it writes every record, archived ones included. Expired ones are always written.
        """
        from memhtml.store._reading.export import export_files

        folder = Path(os.path.abspath(os.path.expanduser(directory)))
        with Do[ExportFilesFailure]() as fx:
            wanted = EVERY_RECORD if where is None else amended(where, Filter(include_expired=True))
            conditions = conditions_of(fx, wanted)
            return IOSuccess(await export_files(fx, self._branch, folder, conditions, progress))
        return IOFailure(fx.failure)

    async def status(self) -> IOResult[Status, StoreFailure]:
        """Counts of records and edges, and the checkout's uncommitted paths."""
        from memhtml.store._upkeep.health import status

        with Do[StoreFailure]() as fx:
            return IOSuccess(await status(fx, self._branch))
        return IOFailure(fx.failure)

    async def sync_state(self) -> IOResult[SyncState, StoreFailure]:
        """`status`, with the store's remotes and the number of commits not yet sent. It contacts no remote."""
        from memhtml.store._upkeep.remotes import sync_state_of

        with Do[StoreFailure]() as fx:
            return IOSuccess(await fx(off_loop("config", sync_state_of, await fx(self.status()))))
        return IOFailure(fx.failure)

    async def doctor(self, *, fix: bool = False) -> IOResult[DoctorReport, ChangeFailure]:
        """Check every record, edge and cache. ``fix`` mends what it can, and touches no damaged file."""
        from memhtml.store._upkeep.health import doctor

        fix = flag("fix", fix)
        with Do[ChangeFailure]() as fx:
            return IOSuccess(await doctor(fx, self._branch, fix=fix))
        return IOFailure(fx.failure)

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
