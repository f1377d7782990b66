"""Answer a client's hook with the brief, in time and whatever goes wrong."""

import json
import threading
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

from memhtml._api.operation import Answer
from memhtml._api.problems import Fx, Json, Problem
from memhtml._api.setup.activity import note_use
from memhtml._api.syncing import detached_sync, has_remote
from memhtml._core.os.threads import run_without_a_loop
from memhtml.effect import Do, split
from memhtml.failures import TaggedFailure
from memhtml.store import Store

PATIENCE_SECONDS = 3.0
_PULL_SECONDS = 2.0
_Briefing: TypeAlias = Callable[[Fx, Path, bool], Awaitable[Answer[str]]]
"""Makes the brief of a folder. The flag says that it is the person's own and no draft, so its news has been told."""


class HookAnswer(NamedTuple):
    """What the hook prints. With ``late``, a thread is still at work, and the process must not wait for it."""

    output: Json
    late: bool


def answer_hook(
    request: IO[bytes], briefing: _Briefing, root: Path, *, client: str | None = None, pull: bool = False
) -> HookAnswer:
    """Read the client's JSON, and give ``briefing`` of the folder that it names, or one line about the trouble.

    The folder's team store is synced first, and with ``pull`` so is the personal one at ``root``. A sync that takes too
    long goes on without us.
    """
    note_use(client, "hook")
    work = _Work(request, briefing, root, pull)
    work.start()
    work.join(PATIENCE_SECONDS)
    late = not work.finished
    if client == "cursor":
        return HookAnswer({"additional_context": work.text}, late)
    event = "SubagentStart" if work.for_subagent else "SessionStart"
    return HookAnswer({"hookSpecificOutput": {"hookEventName": event, "additionalContext": work.text}}, late)


class _Work(threading.Thread):
    """Makes the brief. At any moment, ``text`` is the best answer so far."""

    def __init__(self, request: IO[bytes], briefing: _Briefing, root: Path, pull: bool) -> None:
        super().__init__(daemon=True)
        self._request, self._briefing, self._root, self._pull = request, briefing, root, pull
        self._pull_by = time.monotonic() + _PULL_SECONDS
        self.text = _trouble("it was not ready in time. Call memory_brief to get it.")
        self.for_subagent = self.finished = False

    def run(self) -> None:
        try:
            run_without_a_loop(self._brief())
        except Exception as error:  # even a bug of ours must not spoil the client's start
            self.text = _trouble(f"{type(error).__name__}: {error}")
        self.finished = True

    async def _brief(self) -> None:
        with Do[TaggedFailure | Problem]() as fx:
            folder, self.for_subagent = _read(fx, self._request)
            # A subagent's session has pulled already.
            roots = [] if self.for_subagent else await self._stores_to_pull(folder)
            syncs = list(filter(None, map(detached_sync, roots)))
            for sync in syncs:
                sync.start()
            self.text = (await self._briefing(fx, folder, not (syncs or self.for_subagent))).result
            for sync in syncs:
                sync.wait(self._pull_by - time.monotonic())
            if syncs:
                self.text = (await self._briefing(fx, folder, True)).result
            return
        problem = Problem.of(fx.failure)
        self.text = _trouble(" ".join((f"{problem.error.rstrip('.')}.", *problem.suggestions)))

    async def _stores_to_pull(self, folder: Path) -> list[Path]:
        team = split(await Store(self._root).team(folder)).value_or(None)
        personal = [self._root] if self._pull and has_remote(self._root) else []
        return [*personal, team.store.root] if team and team.store else personal


def _read(fx: Fx, request: IO[bytes]) -> tuple[Path, bool]:
    """The project's folder, and whether a subagent is starting."""
    try:
        sent = {} if request.isatty() else json.loads(request.read().strip() or b"{}")
    except ValueError:
        sent = None
    if isinstance(sent, dict):
        folder = sent.get("cwd") or "."
        # Cursor runs a hook in a folder of its own.
        if isinstance(roots := sent.get("workspace_roots"), list):
            folder = roots[0] if roots else str(Path.home())
        if isinstance(folder, str):
            return Path(folder), sent.get("hook_event_name") == "SubagentStart"
    fx.fail(Problem("ERR_INVALID_FLAG", "the hook's input is not a JSON object with a cwd"))


def _trouble(text: str) -> str:
    return f"memhtml has no brief for this session: {' '.join(text.split())[:500]}"
