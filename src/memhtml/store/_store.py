"""`Store`: the everyday operations. Its methods are in `_methods`, by subject."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import final

import attrs

from memhtml._core.head.confinement import Confinement
from memhtml._core.os.arguments import flag
from memhtml.store._methods.changing import Changing
from memhtml.store._methods.following import Following
from memhtml.store._methods.reading import Reading
from memhtml.store._methods.review import Review
from memhtml.store._methods.teams import Teams
from memhtml.store._methods.upkeep import Upkeep
from memhtml.store._methods.values import Keyed


@final
class Store(Changing, Keyed, Following, Reading, Review, Teams, Upkeep):
    """The store at ``root``. Making one does no I/O, and tasks may share it. To `close` it is optional.

    Each change is one commit, planned at the tip under the checkout lock and synced to disk before it is
    answered; ``wait`` bounds the wait for that lock. Reads take no lock, and see the last commit. ``ref`` is the
    branch, by default whichever is checked out. ``progress(done, total)`` is called from a worker thread while
    a cache is built. An argument of the wrong type, here or in any method, raises ``TypeError``. Wherever a method
    takes the path of a record, it also takes ``id:`` followed by the record's id.

    A change that seems to hold a credential is a `CredentialRefused`. With ``allow_secrets``, or where
    ``git config memhtml.secrets`` is ``warn``, it is made, and has ``warnings`` in its result.

    Citations lead into the project that holds the folder ``project``, which by default is the current one.
    """

    _is_read_only = False

    def confined_to(self, workspaces: str | Iterable[str]) -> Store:
        """This store for a caller that may reach only these workspaces. A draft that names none goes to the first.

        To that caller no other record exists, not even one that has no workspace, and no edge leads to one. A record
        cannot be filed elsewhere. What is about the whole store, such as `log`, `undo` and `sync`, fails with
        `StoreConfined`. Raises ``TypeError`` if there is no name, or a blank one. It does no I/O.
        """
        from memhtml.store._changing.confined_plan import ConfinedPlan
        from memhtml.store._confining import confine

        inside = Confinement.of(workspaces, self._branch.inside)
        store = Store(self.root, embedder=self._embedder, reranker=self._reranker)
        store._branch = attrs.evolve(
            self._branch, inside=inside, new_plan=partial(ConfinedPlan, inside=inside)
        )
        if self.project == Path():  # its caller must not learn of the files where this program happens to run
            store._branch.project = None
        store.index = self.index.confined_to(inside.names)
        confine(store, inside)
        return store.for_remote_caller(read_only=True) if self._is_read_only else store

    def for_remote_caller(self, *, read_only: bool = False) -> Store:
        """This store for a caller on another machine. It has no `project`, so it reads no file outside the store.

        A citation is then kept without a fingerprint, until someone with the project calls `confirm`. With
        ``read_only``, whatever would change a record or a counter fails with `StoreConfined`, and `read` counts
        nothing. A store that is confined, or read-only, stays so. It does no I/O.
        """
        from memhtml.store._confining import confine, forbid_changes

        store = Store(self.root, embedder=self._embedder, reranker=self._reranker)
        store._branch, store.index = attrs.evolve(self._branch, project=None), self.index
        if inside := self._branch.inside:
            confine(store, inside)
        if flag("read_only", read_only) or self._is_read_only:
            store._is_read_only = True
            forbid_changes(store)
        return store

    def _beside(self, root: Path, project: Path) -> Store:
        store = Store(root, embedder=self._embedder, reranker=self._reranker)
        store._branch = attrs.evolve(self._branch, root=root, ref=None, project=project)
        return store
