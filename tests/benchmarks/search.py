"""How fast search is: ``python -m tests.benchmarks.search [--peer COMMAND]``.

With a peer, `memhtml search` is timed against it as a whole process, without vectors. Then a warm library
search of a large store is timed against the least that it could do: one FTS5 query with its words ORed, and
one product of a matrix of its size. The records' vectors are random, to save embedding them. The query's comes
from the real model, and that time counts against the library. A reranked search, with vectors, is timed against
the part of it that the reranker takes. Each pair runs in turn; times are medians.

With ``--earlier``, the large store's text index is built by this memhtml and by that one, from warm head caches.
"""

import itertools
import os
import re
import shlex
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from returns.io import IOSuccess

from memhtml import Store
from memhtml.effect import run
from memhtml.head import load_head
from memhtml.search import CrossEncoder, MiniLM, SearchIndex
from memhtml.search._text.index import PAGE_CACHE
from memhtml.search._text.query import STOP_WORDS
from tests.benchmarks.measure import median_ms, parser, print_table, timing, workshop
from tests.support import ok

ROUNDS = 3
QUERIES = 15
BARE = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY bm25(words) LIMIT 40"


class RandomRecords:
    name, floor = "random records", 0.35

    def __init__(self):
        self.model, self.random = MiniLM(), np.random.default_rng(1)

    async def embed(self, texts, *, is_query):
        if is_query:
            return await self.model.embed(texts, is_query=True)
        return IOSuccess(self.random.standard_normal((len(texts), 384), np.float32))


class TimedReranker:
    def __init__(self):
        self.model, self.times = CrossEncoder(), []

    async def score(self, query, passages):
        with timing(self.times):
            return await self.model.score(query, passages)


async def reranked(root, embedder):
    """A search with vectors and the reranker, against the part of it that the reranker takes."""
    index, ours = SearchIndex(root, embedder=embedder, reranker=(reranker := TimedReranker())), []
    for query in await queries_of(root, 3):
        with timing(ours):
            answer = ok(await index.search(query))
        assert {"vector", "reranker"} <= set(answer.arms)
    return row("Warm search of 3 words, reranked", ours, "The model", reranker.times)


async def queries_of(root, words):
    """That many words from the titles and claims of evenly spaced records, so common words are as common as there."""
    head = ok(await load_head(root))
    records = map(head.get, head.paths()[:: max(head.size // QUERIES, 1)][:QUERIES])
    texts = (re.findall("[a-z]+", f"{record.title} {record.claim}".lower()) for record in records)
    return [" ".join([word for word in text if word not in STOP_WORDS][:words]) for text in texts]


def row(name, ours, against, theirs):
    ours, theirs = median_ms(ours), median_ms(theirs)
    return name, f"{ours:,.1f} ms", against, f"{theirs:,.1f} ms", f"{ours / theirs:.2f}"


def whole_process(fresh, records, peer, scratch):
    contenders = [([sys.executable, "-m", "memhtml"], fresh(records)), (peer, fresh(records))]
    # An installed package has its bytecode.
    env = os.environ | {"PYTHONPYCACHEPREFIX": str(scratch / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}

    def in_turns(*runs):
        samples = [], []
        for arguments in runs:
            for (command, root), taken in zip(contenders, samples, strict=True):
                environment = env | {"MEMHTML_ROOT": str(root)}
                with timing(taken):
                    subprocess.run([*command, *arguments], env=environment, check=True, capture_output=True)
        return samples

    in_turns(["index", "rebuild"], ["search", "warm up"])
    ours, theirs = in_turns(*(["search", query] for query in run(queries_of(contenders[0][1], 4))))
    yield row(f"`memhtml search`, {records:,}", ours, "The peer", theirs)


def text_index(fresh, records, earlier):
    """The CPU time of a command that has to build the text index, and the size of the file."""
    contenders = [([sys.executable, "-m", "memhtml"], fresh(records)), (earlier, fresh(records))]
    times, sizes = ([], []), [0, 0]
    for _ in range(1 + ROUNDS):
        for place, (command, root) in enumerate(contenders):
            before = sum(os.times()[2:4])
            subprocess.run([*command, "index", "status", "--repo", root], check=True, capture_output=True)
            times[place].append(sum(os.times()[2:4]) - before)
            [file] = (root / ".memhtml" / "cache").glob("text-*.db")
            sizes[place] = file.stat().st_size / 1e6
            file.unlink()
    # The first round also built the head caches.
    yield row(f"Building the text index, {records:,}", times[0][1:], "The earlier one", times[1][1:])
    ours, theirs = sizes
    yield "Its size", f"{ours:.0f} MB", "The earlier one", f"{theirs:.0f} MB", f"{ours / theirs:.2f}"


async def warm_library(root, scratch):
    empty = Store(scratch / "empty")
    ok(await empty.init())
    ok(await SearchIndex(empty.root).embed(rerank=True))  # downloads the models
    plain, index = SearchIndex(root), SearchIndex(root, embedder=(embedder := RandomRecords()))
    records = ok(await index.embed()).records
    matrix = np.random.default_rng(2).standard_normal((records, 384), np.float32)
    [file] = (root / ".memhtml" / "cache").glob("text-*.db")
    rows = []
    with closing(sqlite3.connect(file)) as db:
        db.execute(PAGE_CACHE)
        for (vectors, against), words in itertools.product(
            ((True, "FTS5 and product"), (False, "FTS5")), (1, 3, 8)
        ):
            ours, bare = [], []
            for query in await queries_of(root, words) * ROUNDS:
                with timing(ours):
                    answer = ok(await (index if vectors else plain).search(query))
                assert answer.hits and ("vector" in answer.arms) == vectors
                with timing(bare):
                    db.execute(BARE, (" OR ".join(f'"{word}"' for word in query.split()),)).fetchall()
                    if vectors:
                        matrix @ matrix[0]
            name = f"Warm search of {words} word{'s' * (words > 1)}{', with vectors' * vectors}, {records:,}"
            rows.append(row(name, ours, against, bare))
    return [*rows, await reranked(root, embedder)]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument(
        "--peer", type=shlex.split, help="another memhtml's command, which reads MEMHTML_ROOT"
    )
    options.add_argument(
        "--earlier", type=shlex.split, help="the command of an earlier release of this memhtml"
    )
    options.add_argument("--small", type=int, default=10_000, help="records for the row against the peer")
    options.add_argument(
        "--large", type=int, default=100_000, help="records for the library's rows; 0 for none"
    )
    given = options.parse_args()
    with workshop(given.stores) as fresh, tempfile.TemporaryDirectory() as folder:
        rows = list(whole_process(fresh, given.small, given.peer, Path(folder))) if given.peer else []
        rows += run(warm_library(fresh(given.large), Path(folder))) if given.large else []
        rows += text_index(fresh, given.large, given.earlier) if given.earlier else []
        print_table(("Operation, records", "Ours", "Against", "Theirs", "Ratio"), rows)
