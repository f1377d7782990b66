"""`Stores`: a store for each user, under one root."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self, final

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.git.process import holds_users
from memhtml._core.landing.waits import QUEUE_WAIT
from memhtml._core.os.arguments import flag, instance_of, string, user_id_of, whole_number, wrong_argument
from memhtml._core.os.files import failing_as
from memhtml._core.os.threads import in_abandonable_thread, in_thread, stop_if_abandoned
from memhtml.effect import Do
from memhtml.effect.events import observed_methods
from memhtml.failures import StorageFailure
from memhtml.git import PlumbingFactory
from memhtml.store._store import Store
from memhtml.store._users.facade import user_store
from memhtml.store._users.folders import DIGEST, Place, digest_of, ensure_key
from memhtml.store._users.visits import Caller, Visits

if TYPE_CHECKING:
    from memhtml.search import Embedder, Reranker


@final
@observed_methods("users.")
class Stores:
    """A bare store for each user, under ``root``. Making one does no I/O. Threads and processes may share a root.

    An id is any string that is not empty, and is compared exactly. No path, log record or failure shows it.

    At most ``concurrency`` calls run at once, and the others wait in turn. Each takes up to about a dozen descriptors.
    The other options are those of `Store`, and hold for every user, so one ``embedder`` serves all. The stores have no
    ``project`` unless it is given.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        concurrency: int = 12,
        plumbing: PlumbingFactory | None = None,
        embedder: Embedder | None = None,
        reranker: Reranker | None = None,
        wait: timedelta = QUEUE_WAIT,
        progress: Callable[[int, int], None] | None = None,
        allow_secrets: bool = False,
        project: str | os.PathLike[str] | None = None,
    ) -> None:
        def new_store(path: str | os.PathLike[str]) -> Store:
            store = Store(
                path,
                plumbing=plumbing,
                embedder=embedder,
                reranker=reranker,
                wait=wait,
                progress=progress,
                allow_secrets=allow_secrets,
                project=project,
            )
            if project is None:  # a user must not learn of the files where this program happens to run
                store._branch.project = None
            return store

        if (turns := whole_number("concurrency", concurrency)) < 1:
            raise wrong_argument("concurrency", "at least 1", concurrency)
        self._visits = Visits(new_store(root).root, new_store, wait, turns)

    def __repr__(self) -> str:
        return f"Stores({str(self.root)!r})"

    @property
    def root(self) -> Path:
        """The folder that holds the stores, absolute."""
        return self._visits.root

    @staticmethod
    def is_root(folder: str | os.PathLike[str]) -> bool:
        """Whether a `Stores` has kept a user in this folder."""
        return holds_users(Path(os.path.expanduser(folder)))

    def of(
        self, user_id: str, *, create: bool = True, unless_forgotten_since: datetime | None = None
    ) -> Store:
        """That user's store. It does no I/O, holds nothing open, and stays valid when the user is forgotten.

        The first write makes the store, or without ``create`` fails with `UserNotFound`. Until then reads give empty
        answers, and make nothing. Give ``unless_forgotten_since`` for work that was queued at that time: every call
        fails with `UserNotFound` if the user has been forgotten since. Raises ``TypeError`` for an empty id.
        """
        since = unless_forgotten_since
        if since is not None and instance_of("unless_forgotten_since", since, datetime).tzinfo is None:
            raise wrong_argument("unless_forgotten_since", "a datetime with a time zone", since)
        caller = Caller(user_id_of("user_id", user_id), since=since)
        return user_store(self._visits, caller, create=flag("create", create))

    async def ids(self) -> IOResult[tuple[str, ...], StorageFailure]:
        """The id of every user who has a store, sorted. It also finishes each `forget` that was killed."""

        def gather() -> tuple[str, ...]:
            self._visits.place_of("")  # which fails for a root that cannot be used
            found = []
            for place in Place.all_in(self.root):
                stop_if_abandoned()
                if user := place.user():
                    found.append(user.id)
                else:
                    place.try_to_erase()
            return tuple(sorted(found))

        with Do[StorageFailure]() as fx, failing_as(fx, "users.list"):
            return IOSuccess(await in_abandonable_thread(gather))
        return IOFailure(fx.failure)

    async def forget(self, user_id: str) -> IOResult[bool, StorageFailure]:
        """Erase the user's store, with its history, caches and tokens, and give whether there was one.

        New calls at once find the user unknown, and those under way in any process are waited for. Memories that were
        queued before are never delivered. After a kill or a failure, such as `UserLocked`, call it again.
        """
        user_id = user_id_of("user_id", user_id)
        with Do[StorageFailure]() as fx:
            return IOSuccess(await self._visits.forget(fx, user_id))
        return IOFailure(fx.failure)

    async def digest_of(self, user_id: str) -> IOResult[str, StorageFailure]:
        """The 32 hexadecimal digits that stand for this id in paths. They tell nothing without the root's key."""
        user_id = user_id_of("user_id", user_id)
        with Do[StorageFailure]() as fx, failing_as(fx, "users.open"):
            return IOSuccess(digest_of(await in_thread(ensure_key, self.root), user_id))
        return IOFailure(fx.failure)

    async def id_of(self, digest: str) -> IOResult[str | None, StorageFailure]:
        """The id for which `digest_of` gives this, if that user has a store."""
        is_digest = re.fullmatch(DIGEST, string("digest", digest))
        with Do[StorageFailure]() as fx, failing_as(fx, "users.open"):
            user = Place.of(self.root, digest).user() if is_digest else None
            return IOSuccess(user.id if user else None)
        return IOFailure(fx.failure)

    async def close(self) -> None:
        """As `Store.close`, for every user's store. Leaving ``with`` or ``async with`` does the same."""
        self._visits.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._visits.release()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._visits.release()
