"""Whether what a ref points at is still there. Nothing is run, and nothing is fetched."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias
from urllib.parse import unquote

from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.os.threads import in_thread
from memhtml.journal.entry import EntryRef

if TYPE_CHECKING:
    from memhtml.store import Store

RefResolver: TypeAlias = Callable[[EntryRef], Awaitable[IOResult[object, object]]]
"""Fails for a ref whose target is gone. Succeeds for every other, also of a kind that it does not check."""

_URL = re.compile(r"[a-z][a-z0-9+.-]*://|(?:mailto|urn|doi):", re.IGNORECASE)
_POSITION = re.compile(r"(?:#|::).*|(?::[0-9]+(?:-[0-9]+)?){1,2}\Z", re.DOTALL)


def memory_path(ref: EntryRef) -> str | None:
    """The record that a ``node: memory:<path>`` ref names."""
    if ref.kind == "node" and ref.target.startswith("memory:"):
        return ref.target.removeprefix("memory:").strip().partition("#")[0].lstrip("/")
    return None


def _file_path(ref: EntryRef) -> str | None:
    if ref.kind in ("doc", "node") and ref.target.startswith("file:"):
        path = ref.target.removeprefix("file:").strip()
        return unquote(path[2:]) if path.startswith("///") else path
    return ref.target if ref.kind == "doc" and not _URL.match(ref.target) else None


def _in_repository(repository: Path, path: str) -> bool:
    """Whether the checkout has the path, which may end in a line number, an anchor or a test's name."""
    # A leading slash means the top of the checkout in a link, and the top of the filesystem in a shell.
    for spelling in filter(None, (path, _POSITION.sub("", path, count=1))):
        for place in (repository / spelling.lstrip("/"), repository / spelling):
            if os.path.exists(place) and _is_inside(place, repository):
                return True
    return False


def _is_inside(place: Path, repository: Path) -> bool:
    return any(
        Path(view(place)).is_relative_to(view(repository)) for view in (os.path.abspath, os.path.realpath)
    )


def default_resolver(repository: Path | None, store: Store | None) -> RefResolver:
    """Checks files against ``repository`` and memories against ``store``, as far as each is given."""

    async def resolve(ref: EntryRef) -> IOResult[object, object]:
        if store is not None and (memory := memory_path(ref)) is not None:
            return await store.resolve(memory)
        path = _file_path(ref)
        if repository and path is not None and not await in_thread(_in_repository, repository, path):
            return IOFailure(ref)
        return IOSuccess(ref)

    return resolve
