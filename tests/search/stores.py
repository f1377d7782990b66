"""Stores made with plain git, so that a test chooses every path and date."""

import re
import zlib
from datetime import UTC, datetime, timedelta

from returns.io import IOSuccess

from memhtml.record import Draft, render_record
from memhtml.search import SearchIndex
from tests.support import git, ok

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)


def path_of(name):
    return f"{name}.html" if "/" in name else f"areas/{name}.html"


class Shelf:
    """Records go by short names: ``a`` is ``areas/a.html``. Searches commit what is pending first."""

    def __init__(self, root, *init):
        self.root, self.index, self.pending = root, SearchIndex(root), True
        root.mkdir()
        git(root, "init", "-q", "-b", "main", *init)

    def put(self, name, body="", *, days_ago=0, **fields):
        draft = Draft(**{"title": "Note", "body": body, **fields})
        self.put_file(
            path_of(name), ok(render_record(draft, at=NOW - timedelta(days=days_ago))).html.encode()
        )

    def put_all(self, **bodies):
        for name, body in bodies.items():
            self.put(name, body)

    def put_file(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content)
        self.pending = True

    def remove(self, name):
        (self.root / path_of(name)).unlink()
        self.pending = True

    def commit(self):
        if self.pending:
            git(self.root, "add", "-A")
            git(self.root, "commit", "-q", "--allow-empty", "-m", "change")
        self.pending = False
        return self.root

    def use(self, embedder):
        self.index = SearchIndex(self.commit(), embedder=embedder)
        return self.index

    async def ask(self, query, **options):
        self.commit()
        return ok(await self.index.search(query, **options))

    async def find(self, query, **options):
        return [hit.path.removeprefix("areas/")[:-5] for hit in (await self.ask(query, **options)).hits]

    def cache(self, pattern="*"):
        return sorted((self.root / ".memhtml" / "cache").glob(pattern))


class Synonyms:
    """An embedder that counts words, and knows that a car is an automobile."""

    floor = 0.35

    def __init__(self, name="synonyms", width=512):
        self.name, self.width, self.passages = name, width, []

    async def embed(self, texts, *, is_query):
        self.passages += [] if is_query else texts
        vectors = [[0.0] * self.width for _ in texts]
        for vector, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"\w+", text.lower().replace("automobile", "car")):
                vector[zlib.crc32(word.encode()) % self.width] += 1
        return IOSuccess(vectors)
