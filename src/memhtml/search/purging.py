"""Remove the vectors of purged records. The others stay, since making them again can take hours."""

import hashlib
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from memhtml._core.git.private import private_path
from memhtml._core.os.cache import DIRECTORY, READ_ERRORS, connect
from memhtml._core.os.forks import no_fork
from memhtml.record import Record
from memhtml.search._text.index import passage_of


def forget_vectors(root: Path, records: Iterable[Record]) -> None:
    """Delete these records' vectors, from free pages too. It blocks, and raises ``OSError``."""
    keys = {(hashlib.sha256(passage_of(record).encode()).digest()[:16],) for record in records}
    for file in private_path(root, DIRECTORY).glob("vectors-*.db") if keys else ():
        try:
            with no_fork, closing(connect(f"{file.as_uri()}?mode=rw")) as db:
                db.executemany("DELETE FROM vectors WHERE passage = ?", keys)
                db.execute("VACUUM")
        except READ_ERRORS:
            for part in file.parent.glob(f"{file.name}*"):
                part.unlink(missing_ok=True)
