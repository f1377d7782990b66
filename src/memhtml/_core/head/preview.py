"""Views of commits that have not been made yet."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from memhtml._core.git.objects import Blob, Files
from memhtml._core.head.parsing import rows_of
from memhtml._core.head.rows import LATEST, File, Generation, should_be_record
from memhtml._core.head.view import HeadCacheError, HeadView
from memhtml._core.os.cache import READ_ERRORS
from memhtml._core.os.forks import no_fork


@contextmanager
def previewing(view: HeadView, blob_id: Callable[[bytes], str]) -> Iterator[Callable[[Files], None]]:
    """Gives a function that makes ``view`` show the files as changed. Nobody else may use that view, then or after.

    The changes are generations in a transaction on the cache, which is rolled back. It blocks, and raises
    `HeadCacheError` if the cache is busy or damaged, or holds a later generation than the view's. So does the view's
    ``sha`` once it shows a change, since git knows nothing of what it then holds.
    """
    db, view._previewing = view._db, True

    def apply(files: Files) -> None:
        leaving = filter(None, (view.get(path) for path, content in files.items() if content is None))
        moving = {record.blob_sha: record.html.encode() for record in leaving}

        def file_at(path: str, content: bytes | Blob) -> File:
            if isinstance(content, bytes):
                return File(path, blob_id(content), content if should_be_record(path) else None)
            if content.sha not in moving:
                raise HeadCacheError("only a record that moves can be previewed by its blob")
            return File(path, content.sha, moving[content.sha] if should_be_record(path) else None)

        added = [file_at(path, content) for path, content in files.items() if content is not None]
        generation = Generation(db)
        generation.remove(files)
        generation.insert(rows_of(added))
        # With one number for them all, the view's statements are prepared once, and not after each change.
        view._show((LATEST, *generation.finish(None)[1:]))

    with no_fork:
        try:
            db.execute("PRAGMA cache_spill = OFF")  # spilling would lock readers out
            db.execute("PRAGMA journal_mode = MEMORY")  # the file is never written, so it needs none
            db.execute("BEGIN IMMEDIATE")
            if db.execute("SELECT sha FROM generations ORDER BY n DESC LIMIT 1").fetchone() != (view.sha,):
                raise HeadCacheError("another commit has been loaded since")
            yield apply
        except READ_ERRORS as error:
            raise HeadCacheError(str(error)) from None
        finally:
            with suppress(sqlite3.Error):
                db.rollback()
