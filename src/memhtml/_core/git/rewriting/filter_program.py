"""The program that `rewriting` starts: ``git fast-export``, through git-filter-repo, into ``git fast-import``.

It reads its orders as JSON, and the revisions from an open file that those name. It prints the old and the new id of
each commit. It writes objects and moves no ref. git-filter-repo's own driver is not used, since that moves refs one
by one and then runs ``git reset --hard``. It imports nothing of ours.
"""

import json
import re
import subprocess
import sys
from typing import IO, Any

from git_filter_repo import Commit, FastExportParser, FileChange, Reset

_BRANCH = b"refs/memhtml/rewriting"
_NAMES_COMMITS = ("Memhtml-Undoes: ", "Memhtml-Reason: ")


class _ShortIds:
    """An export whose ids are cut to 40 digits, since git-filter-repo reads no SHA-256. ``whole`` gives them back."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.read = stream, stream.read
        self.whole: dict[bytes, bytes] = {}

    def readline(self) -> bytes:
        line = self._stream.readline()
        if found := re.match(rb"(?:from|merge|M \d+) (([0-9a-f]{40})[0-9a-f]{24})\s", line):
            self.whole[found[2]] = found[1]
            return line[: found.end(2)] + line[found.end(1) :]
        return line


class _Revisions:
    """A file with a line for each commit: its id, and its revision as JSON. ``waiting`` has where the unread are."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, position = file, 0
        self.waiting: dict[str, int] = {}
        for line in file:
            sha = line[: line.index(b" ")]
            self.waiting[sha.decode()] = position + len(sha)
            position += len(line)

    def take(self, sha: str) -> Any:
        self._file.seek(self.waiting.pop(sha))
        return json.loads(self._file.readline())


class _Filter:
    def __init__(
        self,
        revisions: _Revisions,
        known: dict[str, str],
        source: _ShortIds,
        sink: IO[bytes],
        answers: IO[bytes],
    ) -> None:
        self._revisions, self._source, self._sink, self._answers = revisions, source, sink, answers
        self.new_ids: dict[str, str] = {}
        self._marks: dict[str, int] = {}
        self._by_start: dict[str, str] = {}
        for old, new in known.items():
            self._note(old, new)

    def _note(self, old: str, new: str) -> None:
        self.new_ids[old], self._by_start[old[:7]] = new, old

    def commit(self, commit: Commit, _: object) -> None:
        if (old := commit.original_id.decode()) not in self._revisions.waiting:
            commit.dumped = 2  # git exports a few too many after a clock was set back
            return
        parents, message, files = self._revisions.take(old)
        commit.branch, commit.encoding = _BRANCH, None
        # git finds a commit of its unfinished pack only by its mark.
        named = (self._marks.get(parent) or self.new_ids.get(parent, parent).encode() for parent in parents)
        commit.parents, self._marks[old] = list(dict.fromkeys(named)), commit.id
        commit.message = "\n".join(map(self._with_new_ids, message.split("\n"))).encode(
            errors="surrogateescape"
        )
        commit.file_changes = [self._revised(change, files) for change in commit.file_changes]
        commit.dump(self._sink)
        self._sink.write(b"get-mark :%d\n" % commit.id)
        self._sink.flush()
        self._note(old, self._answers.readline().decode().strip() or sys.exit("git fast-import has stopped"))

    def _revised(self, change: FileChange, files: dict[str, str | None]) -> FileChange:
        if change.type != b"M":
            return change
        blob = files.get(change.filename.decode(errors="surrogateescape"), "")
        if blob is None:
            return FileChange(b"D", change.filename)
        change.blob_id = blob.encode() or self._source.whole.get(change.blob_id, change.blob_id)
        return change

    def _with_new_ids(self, line: str) -> str:
        def translated(word: re.Match[str]) -> str:
            old = self._by_start.get(word[0][:7], "")
            return self.new_ids[old][: len(word[0])] if old.startswith(word[0]) else word[0]

        if line.startswith("Memhtml-") and not line.startswith(_NAMES_COMMITS):
            return line
        return re.sub(r"\b[0-9a-f]{7,64}\b", translated, line)

    def reset(self, reset: Reset) -> None:
        reset.dumped = 2

    def done(self) -> None:
        self._sink.write(b"reset %s\n\n" % _BRANCH)  # a branch without a commit is not stored


def main() -> None:
    orders, pipe = json.load(sys.stdin), subprocess.PIPE
    with (
        open(orders["revisions"], "rb") as listed,
        subprocess.Popen(orders["export"], stdout=pipe) as exporter,
        subprocess.Popen(orders["import"], stdin=pipe, stdout=pipe) as importer,
    ):
        assert exporter.stdout and importer.stdin and importer.stdout
        revisions, source = _Revisions(listed), _ShortIds(exporter.stdout)
        work = _Filter(revisions, orders["known"], source, importer.stdin, importer.stdout)
        parser = FastExportParser(
            commit_callback=work.commit, reset_callback=work.reset, done_callback=work.done
        )
        parser.run(source, importer.stdin)
        importer.stdin.close()
        if exporter.wait() or importer.wait() or revisions.waiting:
            sys.exit("not every commit was rewritten")
    sys.stdout.writelines(f"{old} {new}\n" for old, new in work.new_ids.items())


if __name__ == "__main__":
    main()
