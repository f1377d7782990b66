"""The user's own folders. The functions raise ``OSError`` if there is no home directory."""

import os
from pathlib import Path


def expand_home(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError as error:  # The user is unknown, or has no home directory.
        raise OSError(str(error)) from error


def state_folder() -> Path:
    """Where we keep what belongs to this user and machine, and to no store."""
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else expand_home(Path("~/.local/state"))) / "memhtml"
