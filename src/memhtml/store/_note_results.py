"""The results of `Store.import_files` and `Store.export_files`."""

from pathlib import Path
from typing import final

import attrs


@final
@attrs.frozen(kw_only=True)
class FileRemark:
    """Why all or part of the file at ``path`` was left out, or what to check in it."""

    path: str
    reason: str


@final
@attrs.frozen(kw_only=True)
class GoneNote:
    """The file at ``path`` no longer has the note from which ``record`` came.

    The record was ``archived`` if its file is still there and nobody has changed the record. Otherwise it stays.
    """

    path: str
    record: str
    archived: bool = False


@final
@attrs.frozen(kw_only=True)
class UnresolvedLink:
    """The file at ``path`` links to ``target``, which is no note. A later import makes the edge if it appears."""

    path: str
    target: str


@final
@attrs.frozen(kw_only=True)
class FilesImported:
    """``imported`` notes were new or edited; ``corrected`` counts the edited. ``unchanged`` ones the store had.

    A file may hold many notes. With ``dry_run`` nothing was written, and ``commit_shas`` is empty.
    """

    imported: int
    corrected: int
    unchanged: int
    skipped: tuple[FileRemark, ...]
    gone: tuple[GoneNote, ...]
    unresolved: tuple[UnresolvedLink, ...]
    warnings: tuple[FileRemark, ...]
    commit_shas: tuple[str, ...]
    dry_run: bool


@final
@attrs.frozen(kw_only=True)
class FilesExported:
    """``directory`` has a file for each of ``exported`` records. ``skipped`` are files that are no valid record."""

    directory: Path
    exported: int
    skipped: tuple[FileRemark, ...]
    head_sha: str
