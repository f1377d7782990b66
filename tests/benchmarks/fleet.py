"""Commits a second of many HTTP clients of one server, beside `git add` + `git commit` in a row.

Each client has a token and a connection, and calls `memory_write` again as soon as it is answered. git and the
server take turns. git's files are written before its clock starts, and it syncs none. Then a crowd of clients
writes all at once. Under such a load the server skips the search for similar records.
Every answer is checked against the store's history.
"""

import asyncio
import itertools
import random
import statistics
import time

import psutil

from memhtml._mcp.http.connections import room_for
from memhtml.record import render_record
from tests.benchmarks.measure import made_bare, parser, print_table, timing, workshop
from tests.benchmarks.synthetic import draft
from tests.mcp.http.serving import HANDSHAKE_VERSION, STATELESS_VERSION, Client, new_token, serving
from tests.support import git, ok

_RNG, _NUMBERS = random.Random(6), itertools.count(1_000_000)


def _rate_of_git(root, count):
    samples = []
    for made in (draft(_RNG, next(_NUMBERS)) for _ in range(count)):
        (root / made.path).parent.mkdir(parents=True, exist_ok=True)
        (root / made.path).write_text(ok(render_record(made)).html)
        with timing(samples):
            git(root, "add", "--", made.path)
            git(root, "commit", "--quiet", "-m", "bench")
    return 1 / statistics.median(samples)


def _write():
    made = draft(_RNG, next(_NUMBERS))
    return {"title": made.title, "memory_type": made.memory_type, "body": f"{made.claim} {made.body}"}


async def _load(root, server, tokens, version, each):
    """The commits a second, the median wait for an answer, and the server's CPU time for each commit."""
    work, waits = [[_write() for _ in range(each)] for _ in tokens], []

    async def write_all(token, writes):
        async with Client(server.url, token, version) as client:
            commits = []
            for arguments in writes:
                with timing(waits):
                    commits.append((await client.call("memory_write", **arguments))["commit_sha"])
            return commits

    process, base = psutil.Process(server.process.pid), git(root, "rev-parse", "HEAD")
    cpu, started = sum(process.cpu_times()[:4]), time.perf_counter()
    told = await asyncio.gather(*map(write_all, tokens, work))
    seconds, cpu = time.perf_counter() - started, sum(process.cpu_times()[:4]) - cpu
    assert sorted(itertools.chain(*told)) == sorted(git(root, "rev-list", f"{base}..HEAD").split())
    return len(waits) / seconds, statistics.median(waits), cpu / len(waits)


def _rows(root, plain, given):
    tokens = [new_token(root, f"agent-{number}") for number in range(given.clients)]
    crowd = list(itertools.islice(itertools.cycle(tokens), given.crowd))
    loads = [
        (tokens, version, given.each, given.rounds) for version in (HANDSHAKE_VERSION, STATELESS_VERSION)
    ]
    with serving(root) as server:
        asyncio.run(_load(root, server, tokens, HANDSHAKE_VERSION, 1))
        for clients, version, each, rounds in [
            *loads,
            *([(crowd, HANDSHAKE_VERSION, 1, 1)] if crowd else []),
        ]:
            samples = [
                (_rate_of_git(plain, 10), *asyncio.run(_load(root, server, clients, version, each)))
                for _ in range(rounds)
            ]
            by_git, ours, wait, cpu = map(statistics.median, zip(*samples, strict=True))
            rates = f"{ours:,.0f}", f"{by_git:.1f}", f"{ours / by_git:.1f}x"
            yield f"{len(clients):,}", version, *rates, f"{1000 * wait:,.0f} ms", f"{1000 * cpu:.1f} ms"


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--records", type=int, default=10_000)
    options.add_argument("--clients", type=int, default=64)
    options.add_argument("--each", type=int, default=20, help="writes by each client in a round")
    options.add_argument("--rounds", type=int, default=3)
    options.add_argument("--crowd", type=int, default=1000, help="clients that write once, all at once")
    options.add_argument("--kind", choices=["bare", "checkout"], action="append", help="by default, both")
    given = options.parse_args()
    room_for(given.crowd)
    with workshop(given.stores) as fresh:
        for kind in given.kind or ["bare", "checkout"]:
            root = made_bare(fresh(given.records)) if kind == "bare" else fresh(given.records)
            headings = (
                f"Clients ({kind})",
                "Protocol",
                "Commits a second",
                "git's",
                "Ratio",
                "Wait",
                "CPU a commit",
            )
            print_table(headings, _rows(root, fresh(given.records), given))
