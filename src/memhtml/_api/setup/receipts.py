"""What setup has added to a settings file, so that it can take out just that. The functions block.

Our server and our hook are known by their names. A permission is not, since the user may have given it themselves.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import attrs
import cattrs

from memhtml._core.os.files import write_atomically
from memhtml._core.os.home import state_folder


@attrs.frozen
class Addition:
    """The ``value`` at ``keys``, or with ``listed`` an item of the list there. It took the place of ``was``."""

    what: Literal["permission", "memory"]
    keys: tuple[str, ...]
    value: Any
    listed: bool = False
    was: Any = attrs.field(default=None, eq=False)


@attrs.define
class Receipt:
    """``empty`` has the containers that were empty before setup, and ``created`` the file and folders that it made."""

    added: list[Addition] = attrs.Factory(list)
    empty: list[tuple[Any, ...]] = attrs.Factory(list)
    created: list[str] = attrs.Factory(list)


def read_receipt(file: Path) -> Receipt:
    """A receipt that is missing or damaged is an empty one."""
    with suppress(OSError, ValueError, TypeError, cattrs.BaseValidationError):
        return cattrs.structure(json.loads(_path(file).read_bytes()), Receipt)
    return Receipt()


def write_receipt(file: Path, receipt: Receipt) -> None:
    """Raises ``OSError``."""
    if receipt == read_receipt(file):
        return
    if receipt == Receipt():
        _path(file).unlink()
    else:
        _path(file).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(_path(file), json.dumps(attrs.asdict(receipt)).encode())


def _path(file: Path) -> Path:
    return state_folder() / "clients" / f"{file.name}-{hashlib.sha256(os.fsencode(file)).hexdigest()[:12]}"
