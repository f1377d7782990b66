"""Tell which database a location means, and load its storage."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from memhtml.durable._failures import InvalidLocation
from memhtml.effect import Raise
from memhtml.failures import MissingExtra
from memhtml.failures.advice import install_extra

if TYPE_CHECKING:
    from memhtml.durable._backends.server import StateServer

# How the URIs of SQLite and SQLAlchemy begin, as in "file::memory:".
_NOT_PATHS = ("file:", "sqlite:", "sqlite+")


def is_url(location: str | os.PathLike[str]) -> bool:
    """Whether this is meant as a PostgreSQL URL, even after `Path` has joined its two slashes.

    libpq's other form, ``host=db dbname=agents``, counts too. Taken for a path, it would put a password in a name.
    """
    server = r"(?i)^\s*postgres(ql)?(\+\w+)?:/|(^|\s)(host|hostaddr|dbname|password|service)\s*="
    return re.search(server, os.fspath(location)) is not None


def file_of(fx: Raise[InvalidLocation], location: str | os.PathLike[str]) -> Path:
    """The real path of the SQLite file that a location means. One that may hold a password is never quoted."""
    place = os.fspath(location)
    if is_url(place):
        fx.fail(InvalidLocation(reason="that is a URL", advice="Use `StateStore.connect` for PostgreSQL."))
    advice = "Give a path such as 'agent.db'. In a test, use a temporary folder."
    if place in ("", ":memory:") or place.startswith(_NOT_PATHS):
        reason = f"{place!r} is not the path of a file, and there is no in-memory mode"
        fx.fail(InvalidLocation(reason=reason, advice=advice))
    if "://" in place:
        fx.fail(InvalidLocation(reason="that is a URL, and not one of PostgreSQL", advice=advice))
    return Path(os.path.realpath(os.path.expanduser(place)))


def load_server(fx: Raise[MissingExtra]) -> type[StateServer]:
    """Imports the PostgreSQL storage, which is slow and needs an extra."""
    try:
        from memhtml.durable._backends.server import StateServer
    except ImportError as error:
        reason = f"PostgreSQL needs the postgres extra ({error})"
        fx.fail(MissingExtra(reason=reason, advice=install_extra("postgres")))
    return StateServer
