"""`Team`: the team's memory of a project, as one person finds it, and the rule for what is written there."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.format.paths import explicit_path, workspace_folder, workspace_of
from memhtml._core.git.process import is_repository
from memhtml._core.git.project.membership import clone_of, joined_terms
from memhtml._core.os.arguments import instance_of
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, Raise
from memhtml.record import Draft, Record
from memhtml.store._failures import ApplyFailure, StoreFailure
from memhtml.store._last_sync import keep_refusal, refusal_in
from memhtml.store._team.failures import TeamRefused
from memhtml.store._team.terms import read_terms

if TYPE_CHECKING:
    from memhtml.store import Store
    from memhtml.store._team.routing import Routed

PERSONAL_TYPES = ("user_preference", "arc")


@final
@attrs.frozen(kw_only=True)
class Team:
    """The team's memory that the ``project``'s file names: ``workspace``, on ``branch`` of ``remote``.

    ``store`` is this person's clone of it, and is ``None`` until they have joined on these very terms. Until then the
    other fields are only what an untrusted file says. With ``write`` as ``propose``, nothing goes there unless it is
    shared. ``stated_write`` is what the file says, which takes a new join if it would send more than was agreed.
    """

    project: Path
    remote: str
    branch: str
    workspace: str
    write: Literal["direct", "propose"]
    store: Store | None
    stated_write: Literal["direct", "propose"] = attrs.Factory(lambda team: team.write, takes_self=True)

    def takes(self, draft: Draft) -> bool:
        """Whether a new record goes to the team's store. The draft's workspace must be a name, and not ``auto``."""
        return self.store is not None and self.write == "direct" and self.concerns(draft)

    def concerns(self, fact: Draft | Record) -> bool:
        """Whether it is a fact or task of the team's workspace, and not private."""
        if isinstance(fact, Record):
            folder = workspace_of(fact.path)
        elif path := explicit_path(fact):
            folder = workspace_of(path)
        else:
            folder = workspace_folder(fact.workspace) if fact.workspace else None
        is_personal = (
            fact.private or fact.memory_type in PERSONAL_TYPES or (isinstance(fact, Record) and fact.key)
        )
        return folder == workspace_folder(self.workspace) and not is_personal

    async def destinations(
        self, personal: Store, drafts: Iterable[Draft]
    ) -> IOResult[tuple[Literal["personal", "team"], ...], StoreFailure]:
        """Where each new record goes. One that the team `takes` stays ``personal`` if it would give a record of that
        store away: by its path or id, or by repeating the text of a private one.
        """
        from memhtml.store._team.routing import held_back

        given = [instance_of("each draft", draft, Draft) for draft in drafts]
        taken = {at: draft for at, draft in enumerate(given) if self.takes(draft)}
        with Do[StoreFailure]() as fx:
            sent = set(taken)
            if self.store and taken:
                private = [draft for draft in given if draft.private]
                sent -= await held_back(
                    fx, personal._branch, self.store._branch, self.workspace, taken, private
                )
            return IOSuccess(tuple("team" if at in sent else "personal" for at in range(len(given))))
        return IOFailure(fx.failure)

    async def apply(
        self,
        stores: Mapping[str, Store],
        drafts: Iterable[Draft],
        *,
        continue_on_error: bool = False,
        consolidate: Literal["last-wins"] | None = None,
    ) -> IOResult[Routed, ApplyFailure]:
        """`Store.apply`, with each draft in its one of the ``stores`` called ``personal`` and ``team``.

        Both stores check their drafts before either commits. After a failure or a kill between the two commits, the
        personal drafts are stored, and the same call stores the rest.
        """
        from memhtml.store._team.routing import apply_across

        given = list(drafts)
        with Do[ApplyFailure]() as fx:
            places = await fx(self.destinations(stores["personal"], given))
            return IOSuccess(await apply_across(fx, stores, given, places, continue_on_error, consolidate))
        return IOFailure(fx.failure)

    async def discreet(self, personal: Store, text: str) -> IOResult[str, StoreFailure]:
        """A text for the team, such as a reason, without the paths and ids of the ``personal`` store's records."""
        from memhtml.store._team.routing import RECORD_NAME, personal_names

        with Do[StoreFailure]() as fx:
            names = (
                await personal_names(fx, personal._branch, self.store._branch, text) if self.store else set()
            )
            return IOSuccess(
                RECORD_NAME.sub(lambda found: "(a personal record)" if found[0] in names else found[0], text)
            )
        return IOFailure(fx.failure)

    async def notice(self) -> str | None:
        """What the person must be told about the team's store, if they have not been. Each notice is given once."""
        root = self.store and self.store.root
        if not root or not (refusal := await in_thread(refusal_in, root)) or refusal.told:
            return None
        await in_thread(keep_refusal, root, refusal._replace(told=True))
        return (
            "You can read the team's memory, but its remote refuses your pushes. What you write is kept on this "
            "machine, and is sent once the remote allows it. `memhtml team status` says more."
        )


def team_of(fx: Raise[TeamRefused], personal: Path, top: Path, store_at: Callable[[Path], Store]) -> Team:
    """The team of the project at ``top``, which has a file. It blocks, and starts no process."""
    terms = read_terms(fx, top, personal)
    joined, store, stated = joined_terms(personal, top), None, terms.write
    if joined and joined._replace(write=terms.write) == terms:
        clone = clone_of(personal, terms)
        store = store_at(clone) if is_repository(clone) else None
        # The file may hold back more than the person agreed to send, but never less.
        terms = joined if joined.write == "propose" else terms
    return Team(project=top, store=store, stated_write=stated, **terms._asdict())
