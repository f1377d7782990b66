"""Answer a client's session-start hook with the brief, in time and whatever goes wrong."""

import json
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

from memhtml._api.operation import Answer
from memhtml._api.problems import Fx, Json, Problem
from memhtml._core.os.threads import run_without_a_loop
from memhtml.effect import Do
from memhtml.failures import TaggedFailure

PATIENCE_SECONDS = 3.0
_Briefing: TypeAlias = Callable[[Fx, Path], Awaitable[Answer[str]]]


class HookAnswer(NamedTuple):
    """What the hook prints. With ``late``, a thread is still at work, and the process must not wait for it."""

    output: Json
    late: bool


def answer_hook(request: IO[bytes], briefing: _Briefing) -> HookAnswer:
    """Read the client's JSON, and give ``briefing`` of the folder that it names, or one line about the trouble."""
    texts: list[str] = []
    worker = threading.Thread(target=lambda: texts.append(_context(request, briefing)), daemon=True)
    worker.start()
    worker.join(PATIENCE_SECONDS)
    late = not texts
    text = _trouble("it was not ready in time. Call memory_brief to get it.") if late else texts[0]
    return HookAnswer(
        {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}, late
    )


def _context(request: IO[bytes], briefing: _Briefing) -> str:
    async def brief() -> str:
        with Do[TaggedFailure | Problem]() as fx:
            return (await briefing(fx, _folder(fx, request))).result
        problem = Problem.of(fx.failure)
        return _trouble(" ".join((f"{problem.error.rstrip('.')}.", *problem.suggestions)))

    try:
        return run_without_a_loop(brief())
    except Exception as error:  # even a bug of ours must not spoil the client's start
        return _trouble(f"{type(error).__name__}: {error}")


def _folder(fx: Fx, request: IO[bytes]) -> Path:
    try:
        sent = {} if request.isatty() else json.loads(request.read().strip() or b"{}")
    except ValueError:
        sent = None
    if not isinstance(sent, dict) or not isinstance(folder := sent.get("cwd") or ".", str):
        fx.fail(Problem("ERR_INVALID_FLAG", "the hook's input is not a JSON object with a cwd"))
    return Path(folder)


def _trouble(text: str) -> str:
    return f"memhtml has no brief for this session: {' '.join(text.split())[:500]}"
