"""`Reader`, which keeps what one piece of work has read of history."""

from collections.abc import Iterable
from pathlib import Path

from memhtml._core.format.model import Record
from memhtml._core.git.objects import Change
from memhtml._core.git.process import GitFx
from memhtml._core.head.cache import Progress
from memhtml._core.lineage.files import File, Records, parsed, record_changes, record_files
from memhtml._core.lineage.log_index import Log, load_log


class Reader:
    """Parses each file once, for work that meets the same files again. It runs git."""

    def __init__(self, fx: GitFx, root: Path, progress: Progress | None = None) -> None:
        self.fx, self.root, self._progress = fx, root, progress
        self.records: dict[File, Record] = {}
        self._read: set[File] = set()
        self._log: Log | None = None

    def log(self, *shas: str) -> Log:
        """An index of the log that holds these commits."""
        if not (self._log and self._log.holds(shas)):
            self._log = load_log(self.fx, self.root, shas, self._progress)
        return self._log

    def load(self, files: Iterable[File]) -> Records:
        """Add those of the files that are records to ``records``, and give that."""
        unread = set(files) - self._read
        self.records.update(parsed(self.fx, self.root, unread))
        self._read |= unread
        return self.records

    def load_to_pair(self, changes: Iterable[Change]) -> Records:
        """`load` the files of a diff, unless it only adds files. Then there is nothing to pair."""
        changes = record_changes(changes)
        return self.load(record_files(changes) if any(change.old for change in changes) else ())
