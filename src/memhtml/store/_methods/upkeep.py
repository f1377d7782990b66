"""The methods of `Store` that look after a store, and exchange its records with the outside."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from returns.io import IOFailure, IOResult, IOSuccess
from returns.result import Failure

from memhtml._core.format.paths import workspace_problem
from memhtml._core.git.process import off_loop
from memhtml._core.head.filter import Filter
from memhtml._core.os.arguments import (
    flag,
    one_of,
    optional_string,
    string,
    strings,
)
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, split
from memhtml.effect.events import observed_methods
from memhtml.failures import InvalidMemory
from memhtml.store._failures import (
    ChangeFailure,
    ExportFilesFailure,
    ImportFilesFailure,
    InitFailure,
    StoreFailure,
)
from memhtml.store._methods.base import Base

if TYPE_CHECKING:
    from memhtml.access import (
        Exported,
        ExportFailure,
        Imported,
        ImportFailure,
    )
    from memhtml.store._note_results import FilesExported, FilesImported
    from memhtml.store._upkeep.health import DoctorReport, Status
    from memhtml.store._upkeep.projects import ProjectWorkspace
    from memhtml.store._upkeep.purge import AdoptFailure, Purged, PurgeFailure
    from memhtml.store._upkeep.remotes import SyncState
    from memhtml.store._upkeep.scaffold import Initialized
    from memhtml.store._upkeep.workspaces import RenameFailure, Workspace, WorkspaceRenamed
    from memhtml.sync import Synced, SyncFailure


@observed_methods()
class Upkeep(Base):
    async def init(self, *, bare: bool = False) -> IOResult[Initialized, InitFailure]:
        """Create the store, or add what its scaffold lacks. Safe to repeat, and to run in many processes.

        A ``bare`` store has no working tree, and its folder must be new, empty or a bare repository. A store that
        exists stays of its kind.
        """
        from memhtml.store._upkeep.scaffold import init

        with Do[InitFailure]() as fx:
            return IOSuccess(await init(fx, self._branch, bare=flag("bare", bare)))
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
        path: str | Filter | None = None,
        *,
        dry_run: bool = False,
        push: bool = False,
        remote: str | None = None,
        timeout: timedelta = timedelta(seconds=120),
    ) -> IOResult[Purged, PurgeFailure]:
        """Remove a record, and those that it corrected, from all of history and from this clone's files, for good.

        With a `Filter` in place of the path, all the records that it means go in one rewrite, archived and expired
        ones too. A filter with no criterion is an `InvalidQuery`.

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
        from memhtml.store._changing.imports.importing import import_files

        given = list(map(os.fsdecode, [paths] if isinstance(paths, str | os.PathLike) else paths))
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
        If it is cancelled or killed, its files stay in ``.memhtml-export`` inside the folder, and the same call
        carries on from them unless the store has changed.
        """
        from memhtml.store._reading.export import export_files

        with Do[ExportFilesFailure]() as fx:
            return IOSuccess(await export_files(fx, {"": self._branch}, directory, where, progress))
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
