"""The operations that bring notes into a store, and write its records out as notes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from memhtml._api.encoding import answer

if TYPE_CHECKING:
    from collections.abc import Sequence

    from memhtml._api.operation import Answer, Fx
    from memhtml.store import FilesExported, FilesImported, Store


async def import_files(fx: Fx, store: Store, paths: Sequence[str], **options: Any) -> Answer[FilesImported]:
    return answer("notes.import", await fx(store.import_files(paths, **options)))


async def export_files(fx: Fx, store: Store, directory: str, **options: Any) -> Answer[FilesExported]:
    return answer("notes.export", await fx(store.export_files(directory, **options)))
