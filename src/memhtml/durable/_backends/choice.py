"""Tell which database a location means, and load its storage."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from memhtml.effect import Raise
from memhtml.failures import MissingExtra
from memhtml.failures.advice import install_extra

if TYPE_CHECKING:
    from memhtml.durable._backends.server import StateServer


def is_url(location: str | os.PathLike[str]) -> bool:
    """Whether this is meant as a PostgreSQL URL, even after `Path` has joined its two slashes.

    libpq's other form, ``host=db dbname=agents``, counts too. Taken for a path, it would put a password in a name.
    """
    server = r"(?i)^\s*postgres(ql)?(\+\w+)?:/|(^|\s)(host|hostaddr|dbname|password|service)\s*="
    return re.search(server, os.fspath(location)) is not None


def load_server(fx: Raise[MissingExtra]) -> type[StateServer]:
    """Imports the PostgreSQL storage, which is slow and needs an extra."""
    try:
        from memhtml.durable._backends.server import StateServer
    except ImportError as error:
        reason = f"PostgreSQL needs the postgres extra ({error})"
        fx.fail(MissingExtra(reason=reason, advice=install_extra("postgres")))
    return StateServer
