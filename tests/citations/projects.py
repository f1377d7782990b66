"""A small project to cite."""

from pathlib import Path
from typing import NamedTuple

from memhtml import Store
from memhtml.record import Draft
from tests.support import git, ok

HEADER = "import time\n\nLIMIT = 3\n\n\n"
FUNCTION = """def retry(call, attempts=LIMIT):
    for attempt in range(attempts):
        if outcome := call(timeout=30, label="checkout"):
            return outcome
        time.sleep((attempt + 1) * 2)
    raise TimeoutError("no answer")
"""
RETRY = f"{HEADER}{FUNCTION}\n\ndef close(connection):\n    connection.shutdown()\n"
CITE = "src/retry.py:6-11"


class Project(NamedTuple):
    top: Path

    @classmethod
    def new(cls, top, files):
        top.mkdir(parents=True)
        git(top, "init", "-q", "-b", "main")
        cls(top).commit(files)
        return cls(top)

    def write(self, files):
        for name, content in files.items():
            file = self.top / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            else:
                file.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "work")
        return self.git("rev-parse", "HEAD")

    def git(self, *arguments):
        return git(self.top, "-c", "protocol.file.allow=always", *arguments)


async def remember(store, *cites, body="A call is tried three times.", **fields):
    return ok(await store.write(Draft(title=body[:40], body=body, cites=cites, **fields))).path


async def citations(store, folder=None, where=None):
    """Each citation of the store, as it is checked from a folder."""
    found = ok(await Store(store.root, project=folder).check(where, all=True))
    return [cite for record in found.records for cite in record.cites]


async def places(store, folder=None, where=None):
    return [(cite.state, cite.now) for cite in await citations(store, folder, where)]
