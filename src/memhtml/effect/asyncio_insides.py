"""Every use that memhtml makes of the undocumented parts of asyncio, and of anyio's asyncio backend.

pyproject.toml bounds the versions of Python and anyio for this module's sake. Before raising either bound, run
tests/effect/test_asyncio_insides.py, which tests each function against the real library.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio


def is_anyio_cancelling(caller: FrameType, task: asyncio.Task[Any]) -> bool:
    """Whether the frame that called ``Task.cancel`` is an anyio scope that aims at this very task."""
    return caller.f_code.co_name == "_deliver_cancellation" and caller.f_locals.get("task") is task


def is_ctrl_c_cancelling(caller: FrameType) -> bool:
    """Whether the frame that called ``Task.cancel`` is the Ctrl-C handler of ``asyncio.run``."""
    return caller.f_code.co_name == "_on_sigint"


def has_unseen_cancellation(task: asyncio.Task[Any]) -> bool:
    """Whether the task was cancelled while it was not waiting, so that its next ``await`` will raise."""
    return bool(getattr(task, "_must_cancel", False))


def acknowledge(future: asyncio.Future[Any]) -> None:
    """Clear the mark that a future gives itself when it is awaited, as the task that receives it would."""
    future._asyncio_future_blocking = False


def shadow_methods(task: asyncio.Task[Any], **methods: object) -> None:
    """Replace methods of one task. asyncio looks them up on the task object, even from its C code."""
    for name, method in methods.items():
        setattr(task, name, method)


def restore_methods(task: asyncio.Task[Any], *names: str) -> None:
    """Undo `shadow_methods`."""
    for name in names:
        delattr(task, name)


def woken_by(future: object) -> Iterator[object]:
    """The tasks and futures that the end of ``future`` would wake, as far as its callbacks show them."""
    for callback, _ in getattr(future, "_callbacks", None) or ():
        known = [getattr(callback, "__self__", None), *getattr(callback, "args", ())]
        for cell in getattr(callback, "__closure__", None) or ():
            with suppress(ValueError):  # an empty cell
                known.append(cell.cell_contents)
        yield from (value for value in known if hasattr(value, "_asyncio_future_blocking"))
