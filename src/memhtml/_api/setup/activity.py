"""Whether a client has run our hook, or called a tool, since they were registered. The functions block."""

from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeAlias

from memhtml._core.os.home import state_folder

CLIENTS = ("claude", "codex", "gemini", "opencode", "cursor", "vscode")
Part: TypeAlias = Literal["hook", "server"]


def note_use(client: str | None, part: Part) -> None:
    """Never fails, since the agent's work matters more than the note."""
    if client:
        with suppress(OSError):
            _mark(client, part).parent.mkdir(parents=True, exist_ok=True)
            _mark(client, part).touch()


def was_used(client: str, part: Part) -> bool:
    with suppress(OSError):
        return _mark(client, part).exists()
    return False


def forget_use(client: str, part: Part) -> None:
    with suppress(OSError):
        _mark(client, part).unlink()


def _mark(client: str, part: Part) -> Path:
    return state_folder() / "clients" / f"{client}.{part}-used"
