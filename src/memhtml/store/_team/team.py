"""`Team`: the team's memory of a project, as one person finds it, and the rule for what is written there."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, final

import attrs

from memhtml._core.format.paths import explicit_path, workspace_folder, workspace_of
from memhtml._core.git.process import is_repository
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.record import Draft, Record
from memhtml.store._last_sync import keep_refusal, refusal_in
from memhtml.store._team.failures import TeamRefused
from memhtml.store._team.membership import clone_of, joined_terms
from memhtml.store._team.terms import read_terms

if TYPE_CHECKING:
    from memhtml.store import Store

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
