"""What every package knows of a root with a store for each user."""

import os
from pathlib import Path
from typing import Final

USERS: Final = "memhtml-users"
"""The folder, in such a root, that holds the stores."""


def holds_users(root: Path) -> bool:
    return os.path.isdir(f"{root}/{USERS}")


def user_id_of(name: str, given: object) -> str:
    """The argument, if it is a user's id. The ``TypeError`` does not quote it."""
    if not (isinstance(given, str) and given):
        kind = "an empty one" if isinstance(given, str) else type(given).__name__
        raise TypeError(f"{name} must be a string that is not empty, not {kind}")
    return given
