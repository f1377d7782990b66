"""Erase the vectors of purged records. It is not public."""

from collections.abc import Iterable
from pathlib import Path

from memhtml._core.format.model import Record
from memhtml._core.os.files import failing_as
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.failures import StorageFailure
from memhtml.search._vectors.cache import forget_vectors


async def erase_vectors(fx: Raise[StorageFailure], root: Path, records: Iterable[Record]) -> None:
    """Erase these records' vectors from the files of every model. All others stay."""
    with failing_as(fx, "search.vectors"):
        await in_thread(forget_vectors, root, list(records))
