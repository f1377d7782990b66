"""A store's note that vectors are on, and where the model is. It lies outside the cache, to outlast it."""

import json
from contextlib import suppress
from pathlib import Path

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.os.files import ignored_directory, storage_failure, write_atomically
from memhtml.failures import StorageFailure
from memhtml.search._failures import EmbedderUnavailable

_VERSION = 1
_NOTE = ".memhtml/embed/model.json"
_ADVICE = "Run `memhtml index embed`."
_UNREADABLE = (OSError, ValueError, TypeError, KeyError, RecursionError)


def _read(root: Path) -> Path | EmbedderUnavailable:
    """The folder, or the refusal of a newer version."""
    note = json.loads((root / _NOTE).read_bytes().decode("utf-8-sig"))
    if note["version"] > _VERSION:
        reason = f"{_NOTE} has version {note['version']}, and this memhtml reads up to {_VERSION}"
        return EmbedderUnavailable(reason=reason, advice="Upgrade memhtml.")
    return Path(note["folder"])


def chosen_folder(root: Path) -> Path | EmbedderUnavailable:
    try:
        return _read(root)
    except (FileNotFoundError, NotADirectoryError):
        return EmbedderUnavailable(reason="vectors are off", advice=_ADVICE)
    except _UNREADABLE as error:
        return EmbedderUnavailable(reason=f"{_NOTE} cannot be read ({error!r})", advice=_ADVICE)


def choose_folder(root: Path, folder: Path) -> IOResult[None, EmbedderUnavailable | StorageFailure]:
    with suppress(*_UNREADABLE):
        if isinstance(newer := _read(root), EmbedderUnavailable):
            return IOFailure(newer)
    try:
        ignored_directory(root, "embed")
        write_atomically(
            root / _NOTE, json.dumps({"version": _VERSION, "folder": str(folder)}).encode() + b"\n"
        )
    except OSError as error:
        return IOFailure(storage_failure("search.model", error))
    return IOSuccess(None)
