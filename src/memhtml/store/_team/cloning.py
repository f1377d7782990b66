"""Make a person's clone of a team's store, or the store itself."""

from __future__ import annotations

import shlex
import shutil
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
from returns.result import Failure

from memhtml._core.git.process import GitFx, is_repository, off_loop
from memhtml._core.git.project.membership import Terms, clone_of
from memhtml._core.git.remote import fetch_objects, team_clone
from memhtml._core.landing.commits import message
from memhtml._core.os.files import failing_as, sync_directory
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise, split
from memhtml.store._failures import InitFailure
from memhtml.store._team.failures import TeamRefused
from memhtml.sync import RemoteUnreachable, SyncFailure

if TYPE_CHECKING:
    from memhtml.store import Store


@attrs.frozen
class Cloning:
    """Makes the clone at ``root``. It is built beside that, so that only one which was checked is ever there.

    ``earlier`` are the terms of the last join, if its address or branch was another.
    """

    fx: Raise[TeamRefused | InitFailure | SyncFailure]
    personal: Store
    top: Path
    terms: Terms
    root: Path
    timeout: timedelta
    earlier: Terms | None

    async def run(self, addresses: list[str], *, create: bool) -> bool:
        """Clone, or sync the clone that is there. Says whether the team's store was made."""
        fx, draft = self.fx, self.root.with_suffix(".new")
        try:
            address, sha = await self._reach(draft, addresses)
            if sha:
                await self._require_a_team(draft, sha)
            elif is_repository(self.root):  # someone may have deleted the branch to be rid of what it held
                advice = (
                    f"To put it back, run `memhtml sync --republish --repo {shlex.quote(str(self.root))}`. "
                    "To start afresh, delete that folder."
                )
                fx.fail(
                    TeamRefused(reason="the remote no longer has the branch, which you cloned", advice=advice)
                )
            elif not create:
                advice = "Ask whoever started it to run `memhtml team init` again."
                fx.fail(TeamRefused(reason="the remote has no such branch", advice=advice))
            if is_repository(self.root):
                await fx(
                    off_loop("config", team_clone.configure, self.root, self.top, address, self.terms.branch)
                )
                # If it cannot be merged or pushed, `team status` says so.
                await self.personal._beside(self.root, self.top).sync(timeout=self.timeout)
                return False
            store = self.personal._beside(draft, self.top)
            if not sha:
                await fx(store.init())
                text = message("init", "start the team's memory")
                await store._branch.at_tip(fx, lambda tip: tip.commit(team_clone.OWN_FILES, text))
            has_unsent = sha and await self._take_unsent(draft, sha)
            synced = split(await store.sync(timeout=self.timeout))
            if has_unsent and isinstance(synced, Failure):  # they must not keep the person from joining
                return await attrs.evolve(self, earlier=None).run(addresses, create=create)
            fx.bind(synced)
            with failing_as(fx, "team.join"):
                draft.rename(self.root)
                await in_thread(sync_directory, self.root.parent)
            return not sha
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    async def _take_unsent(self, draft: Path, sha: str) -> bool:
        """If the store has only moved, start from the earlier clone, so that corrections and archiving follow too."""
        if not self.earlier or self.earlier.workspace != self.terms.workspace:
            return False
        clone, limit = clone_of(self.personal.root, self.earlier), self.timeout.total_seconds()
        return is_repository(clone) and await self.fx(
            off_loop("fetch", team_clone.start_from, draft, sha, clone, self.earlier.branch, limit)
        )

    async def _reach(self, draft: Path, addresses: list[str]) -> tuple[str, str | None]:
        """The first address that has the branch, or else answers, and its commit. ``draft`` is made for it."""
        branch, limit = self.terms.branch, self.timeout.total_seconds()

        def prepare(fx: GitFx, address: str, object_format: str) -> None:
            shutil.rmtree(draft, ignore_errors=True)
            team_clone.create(fx, draft, branch, object_format)
            team_clone.configure(fx, draft, self.top, address, branch)

        usual, reasons = await self.fx(off_loop("rev-parse", team_clone.object_format_of, self.top)), []
        lacking = None
        for address in addresses:
            await self.fx(off_loop("init", prepare, address, usual))
            found = split(await off_loop("ls-remote", team_clone.probe, draft, branch, limit))
            if isinstance(found, Failure):
                reasons.append(found.failure().reason or str(found.failure()))
                continue
            sha, object_format = found.unwrap()
            if not sha and address != addresses[-1]:  # another port or user may lead to another repository
                lacking = address
                continue
            if object_format not in (None, usual):
                await self.fx(off_loop("init", prepare, address, object_format or usual))
            return address, sha
        if lacking:
            return lacking, None
        self.fx.fail(RemoteUnreachable(remote=self.terms.remote, reason=reasons[0]))

    async def _require_a_team(self, draft: Path, sha: str) -> None:
        ref, limit = f"refs/heads/{self.terms.branch}", self.timeout.total_seconds()
        fetched = split(await off_loop("fetch", fetch_objects, draft, team_clone.REMOTE, ref, limit))
        if isinstance(fetched, Failure):
            reason = fetched.failure().reason or str(fetched.failure())
            self.fx.fail(RemoteUnreachable(remote=self.terms.remote, reason=reason))
        if not await self.fx(off_loop("rev-list", team_clone.holds_a_team, draft, sha, self.top)):
            reason = "the branch holds code, or something else that is not a team's memory"
            self.fx.fail(
                TeamRefused(reason=reason, advice="Nothing was sent. A team needs a branch of its own.")
            )
