"""How fast search is: ``python -m tests.benchmarks.search [--peer COMMAND]``.

With a peer, `memhtml index rebuild` and `memhtml search` are timed against it as whole processes, without
vectors. Then a warm library search of a large store is timed against the least that it could do: one FTS5
query with its words ORed, and one product of its matrix. The records' vectors are random, as making real ones
would take most of an hour; the query's comes from the real model, and its time counts against the library.
Each pair runs in turn, and medians of elapsed time are given.
"""

import argparse
import os
import shlex
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from returns.io import IOSuccess

from memhtml import Store
from memhtml.effect import run
from memhtml.head import load_head
from memhtml.search import MiniLM, SearchIndex
from memhtml.search._query import terms_of
from tests.benchmarks.synthetic import build_store
from tests.support import ok

ROUNDS = 7
QUERIES = 12


class RandomRecords:
    name, floor = "random records", 0.35

    def __init__(self):
        self.model, self.random = MiniLM(), np.random.default_rng(1)

    async def embed(self, texts, *, is_query):
        if is_query:
            return await self.model.embed(texts, is_query=True)
        return IOSuccess(self.random.standard_normal((len(texts), 384), np.float32))


async def queries_of(root, words):
    """The first words of evenly spaced records' claims."""
    head = ok(await load_head(root))
    paths = head.paths()[:: max(head.size // QUERIES, 1)][:QUERIES]
    return [" ".join(head.get(path).claim.split()[:words]) for path in paths]


def timed(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def row(name, pairs, against):
    ours, theirs = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
    print(f"| {name} | {ours:,.1f} | {against} | {theirs:,.1f} | {ours / theirs:.2f} |", flush=True)


async def whole_process(scratch, records, peer):
    build_store(root := scratch / "small", records)
    # An installed package has its bytecode.
    env = os.environ | {"MEMHTML_ROOT": str(root), "PYTHONPYCACHEPREFIX": str(scratch / "bytecode")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)

    def both(*arguments):
        commands = ([sys.executable, "-m", "memhtml"], peer)
        return [
            timed(subprocess.run, [*it, *arguments], env=env, check=True, capture_output=True)
            for it in commands
        ]

    both("init")
    both("search", "warm up")
    row(f"`index rebuild`, {records:,}", [both("index", "rebuild") for _ in range(3)], "peer")
    row(f"`search`, {records:,}", [both("search", query) for query in await queries_of(root, 6)], "peer")


async def warm_library(scratch, records):
    build_store(root := scratch / "large", records)
    empty = Store(scratch / "empty")
    ok(await empty.init())
    ok(await SearchIndex(empty.root).embed())  # downloads the model
    plain, index = SearchIndex(root), SearchIndex(root, embedder=RandomRecords())
    ok(await index.embed())
    matrix = np.random.default_rng(2).standard_normal((records, 384), np.float32)
    [file] = (root / ".memhtml" / "cache").glob("text-*.db")

    def bare_text(query):
        match = " OR ".join(f'"{term.forms[0]}"' for term in terms_of(query))
        db.execute(
            "SELECT rowid FROM words WHERE words MATCH ? ORDER BY bm25(words) LIMIT 40", (match,)
        ).fetchall()

    async def pair(searched, query):
        start = time.perf_counter()
        answer = ok(await searched.search(query))
        ours = time.perf_counter() - start
        assert answer.hits and ("vector" in answer.arms) == (searched is index)
        return ours, timed(bare_text, query) + (
            timed(np.matmul, matrix, matrix[0]) if searched is index else 0
        )

    with closing(sqlite3.connect(file)) as db:
        for searched, name, bare in ((index, "with", "FTS5 and product"), (plain, "without", "FTS5")):
            for words in (1, 3, 8):
                queries = await queries_of(root, words)
                await pair(searched, queries[0])
                pairs = [await pair(searched, query) for _ in range(ROUNDS) for query in queries]
                row(f"Warm search {name} vectors, {words} words, {records:,}", pairs, bare)


async def main(options, scratch):
    print("| Operation, records | ms | Against | ms | Ratio |\n|---|---|---|---|---|")
    if options.peer:
        await whole_process(scratch, options.small, shlex.split(options.peer))
    if options.large:
        await warm_library(scratch, options.large)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="the command of another memhtml, which reads MEMHTML_ROOT")
    parser.add_argument("--small", type=int, default=10_000, help="records for the whole-process rows")
    parser.add_argument("--large", type=int, default=100_000, help="records for the library rows; 0 for none")
    with tempfile.TemporaryDirectory() as folder:
        run(main(parser.parse_args(), Path(folder)))
