"""Keep open sessions sound while the history under them is rewritten, for a purge. It is not public."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from memhtml._core.git.plumbing import plumbing_for
from memhtml._core.landing.checkout import LandingFailure
from memhtml._core.landing.locks import CHECKOUT_WAIT, checkout_lock
from memhtml._core.os.files import failing_as, write_atomically
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise, split
from memhtml.failures import GitFailure, StorageFailure
from memhtml.git import PlumbingFactory
from memhtml.session._failures import SessionLocked
from memhtml.session._lock import hold_session, session_directory_lock, sessions_folder
from memhtml.session._log import OpenLog, Session, read_log
from memhtml.session._upkeep import state_files

T = TypeVar("T")

_TRIES = 50


async def between_commits(
    fx: Raise[SessionLocked | LandingFailure],
    root: Path,
    work: Callable[[], Awaitable[T]],
    *,
    plumbing: PlumbingFactory | None = None,
    wait: timedelta = CHECKOUT_WAIT,
) -> T:
    """Run ``work`` under the checkout lock, when no session has a commit that is being built or is pending.

    Rewrite history only in here: a session finds its commit by its id, and would land it a second time if that
    changed. ``wait`` bounds the wait for each lock.
    """
    root, held = Path(root).absolute(), set[str]()

    def busy_sessions() -> list[str]:
        return [id for id in state_files(root) if id not in held and _is_busy(root, id)]

    # A session's lock is taken before the checkout's, so that one is let go each time.
    async with AsyncExitStack() as locks:
        for _ in range(_TRIES):
            async with checkout_lock(fx, root, wait=wait):
                with failing_as(fx, "session.read"):
                    busy = await in_thread(busy_sessions)
                if not busy:
                    return await work()
            for id in busy:
                hold = await locks.enter_async_context(hold_session(fx, root, id, wait=wait.total_seconds()))
                held.add(id)
                if session := await in_thread(_readable, root, id):
                    await OpenLog(hold, session).settle(fx, plumbing_for(root, plumbing), wait)
    fx.fail(SessionLocked(id=busy[0]))


def _readable(root: Path, id: str) -> Session | None:
    return split(read_log(root, id)).value_or(None)


def _is_busy(root: Path, id: str) -> bool:
    if session_directory_lock(root, id).directory.exists():
        return True
    return bool((session := _readable(root, id)) and session.pending is not None)


async def revise_logs(
    fx: Raise[SessionLocked | GitFailure | StorageFailure],
    root: Path,
    revised: Callable[[Session], Awaitable[Session]],
    mentions: Callable[[str], bool],
    *,
    wait: timedelta = CHECKOUT_WAIT,
) -> list[str]:
    """Replace each session's log with what ``revised`` makes of it, as is needed after history was rewritten.

    Each line of the dropped ops for which ``mentions`` is true is deleted, and so is each leftover file that has
    such a line. Gives the names of the logs that have one, but cannot be read and so were left as they are.
    """
    root = Path(root).absolute()

    def clean_others(id: str, readable: bool) -> list[str]:
        left = []
        for file in sessions_folder(root).glob(f"{id}.*"):
            kind = file.name.removeprefix(id)
            with suppress(FileNotFoundError, IsADirectoryError):
                lines = file.read_bytes().splitlines(keepends=True)
                kept = [line for line in lines if not mentions(line.decode(errors="replace"))]
                if kept == lines:
                    continue
                if kind == ".dropped.jsonl":
                    write_atomically(file, b"".join(kept))
                elif kind == ".idx" or kind.removeprefix(".json.").isdigit():
                    file.unlink()
                elif kind == ".json" and not readable:
                    left.append(file.name)
        return left

    def ids() -> list[str]:
        dropped = (
            file.name.removesuffix(".dropped.jsonl") for file in sessions_folder(root).glob("*.dropped.jsonl")
        )
        return sorted({*state_files(root), *dropped})

    unreadable = []
    with failing_as(fx, "session.write"):
        for id in await in_thread(ids):
            async with hold_session(fx, root, id, wait=wait.total_seconds()) as hold:
                session = await in_thread(_readable, root, id)
                if session and (new := await revised(session)) != session:
                    await OpenLog(hold, session).save(fx, new)
                unreadable += await in_thread(clean_others, id, bool(session))
    return unreadable
