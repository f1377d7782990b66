"""Follow one incarnation through this process's commits and other processes'.

Our own commits are offered as they are stored. Any revision that was not offered is fetched from the file
when the consumer comes to it, so there is no background task, and an idle watcher costs a commit nothing more.
"""

import threading
from typing import NamedTuple

from memhtml.durable._failures import Refusal, StateStoreClosed
from memhtml.durable._file import StateFile
from memhtml.durable._json import Damage, load
from memhtml.durable._model import Incarnation, Patch
from memhtml.durable._patch import Diff
from memhtml.durable._sql import NO_LIMIT, Database
from memhtml.durable._staging import Change
from memhtml.durable._values import Stored, advance, from_base, rebuild
from memhtml.durable._waiting import Bell


class Step(NamedTuple):
    """A revision, with the patch from the one before if there is one."""

    stored: Stored
    patch: Patch | None


class Follower:
    """The revisions that one consumer has yet to see. Its methods raise `Refusal`."""

    def __init__(self, file: StateFile, start: Stored, buffer: int, poll: float) -> None:
        self.newest = start
        self.stopped = False
        self._file = file
        self._buffer = buffer
        self._poll = poll
        self._lock = threading.Lock()
        self._bells: set[Bell] = set()
        self._at = start
        self._waiting: dict[int, Step] = {}
        # Revisions up to this number are not wanted: they were seen, or an overflow dropped them.
        self._floor = start.number
        self._retired_at: int | None = None
        self._complete = False
        self._fetched_at = 0

    def offer(self, change: Change, seq: int) -> None:
        """Take a commit of this process."""
        with self._lock:
            if change.stored:
                self._add(Step(change.stored, change.patch))
            else:
                self._retire(seq)
        self._ring()

    def stop(self) -> None:
        self.stopped = True
        self._ring()

    def _ring(self) -> None:
        for bell in list(self._bells):
            bell.ring()

    def _add(self, step: Step) -> None:
        number = step.stored.number
        if number <= self._floor or number in self._waiting or self._complete:
            return
        if number > self.newest.number:
            self.newest = step.stored
        self._waiting[number] = step
        if len(self._waiting) > self._buffer:
            self._waiting = {self.newest.number: Step(self.newest, None)}
            self._floor = self.newest.number - 1

    def _retire(self, seq: int) -> None:
        if self._retired_at is None:
            self._retired_at = seq
            if len(self._waiting) >= self._buffer:
                self._waiting, self._complete = {}, True

    async def next(self, *, drain: bool) -> Step | int | None:
        """The next revision; or the seq of the retirement; or ``None`` once the file or the scope has closed.

        With ``drain``, revisions that were waiting when the file closed still come first.
        """
        while not self.stopped:
            if self._file.closed:
                return self._take(skip=True) if drain else None
            self._file.check()
            if step := self._take(skip=False):
                return step
            try:
                if not (self._waiting or self._retired_at or await self._has_news()):
                    await self._wait()
                    continue
                fetched = await self._fetch()
            except Refusal as refusal:
                if isinstance(refusal.failure, StateStoreClosed):
                    continue
                raise
            # A revision that is missing now has been discarded.
            if step := self._take(skip=fetched or self._complete):
                return step
            if self._complete:
                return self._retired_at
        return None

    def _take(self, *, skip: bool) -> Step | None:
        """The next revision if it is here. With ``skip``, the earliest that is here."""
        with self._lock:
            number = min(self._waiting, default=0) if skip else self._floor + 1
            step = self._waiting.pop(number, None)
            if step is None:
                return None
            follows = number == self._at.number + 1
            self._at, self._floor = step.stored, number
        return step if follows else Step(step.stored, None)

    async def _has_news(self) -> bool:
        return await self._file.recent_seq(self._poll) > self._fetched_at

    async def _wait(self) -> None:
        bell = Bell()
        self._bells.add(bell)
        self._file.bells.add(bell)
        try:
            if not (self._waiting or self._retired_at or self.stopped or self._file.closed):
                await bell.wait(self._poll)
        finally:
            self._bells.discard(bell)
            self._file.bells.discard(bell)

    async def _fetch(self) -> bool:
        """Answers whether the file had any later revision."""
        at = self._at
        seq, retired_at, steps = await self._file.read(lambda db: _steps_after(db, at, self._buffer))
        with self._lock:
            for step in steps:
                self._add(step)
            if retired_at is not None:
                self._retire(retired_at)
                self._complete = True
            self._fetched_at = max(self._fetched_at, seq)
        return bool(steps)

    async def refresh(self) -> Stored:
        """The newest revision that is or was in the file, whatever has been consumed."""
        known = self.newest

        def read(db: Database) -> Stored:
            incarnation = _reread(db, known.incarnation)
            gone = incarnation.retired_at is not None and incarnation.history == "latest"
            return known if gone else rebuild(db, incarnation, known=known)

        if not (self.stopped or self._file.closed):
            found = await self._file.read(read)
            with self._lock:
                if found.number > self.newest.number:
                    self.newest = found
        return self.newest


def _reread(db: Database, incarnation: Incarnation) -> Incarnation:
    found = db.incarnation(incarnation.id)
    if found is None:
        raise Damage(f"the record of {incarnation.address} is missing")
    return found


def _steps_after(db: Database, at: Stored, limit: int) -> tuple[int, int | None, list[Step]]:
    """The file's seq, the retirement if any, and the revisions after ``at``: past ``limit``, only the last."""
    incarnation = _reread(db, at.incarnation)
    revisions = db.revisions(incarnation.id, at.seq, NO_LIMIT, limit + 1)
    steps = []
    if len(revisions) > limit:
        steps.append(Step(rebuild(db, incarnation, known=at), None))
    else:
        for revision in revisions:
            if revision.version is None:
                step = Step(advance(at, [revision]), load(revision.content))
            else:
                base = from_base(incarnation, revision)
                follows = (base.number, base.version) == (at.number + 1, at.version)
                step = Step(base, Diff(at.tree, base.tree).patch if follows else None)
            steps.append(step)
            at = step.stored
    return db.clock()[0], incarnation.retired_at, steps
