"""The MCP server at 10,000 records: its handshake beside an import of the SDK, and a warm write beside a peer's.

A start is timed from the start of its process to its last answer. The store's code is imported after the handshake,
so a second row adds the list of tools, which needs it.
"""

import contextlib
import json
import os
import random
import shlex
import subprocess
import sys

from tests.benchmarks.commands import OURS
from tests.benchmarks.measure import median_ms, parser, print_table, timing, workshop
from tests.benchmarks.synthetic import draft
from tests.mcp.wire import HANDSHAKE, line


@contextlib.contextmanager
def _server(command, root):
    options = {"env": os.environ | {"MEMHTML_ROOT": str(root)}, "stderr": subprocess.DEVNULL}
    subprocess.run([*command, "index", "rebuild"], stdout=subprocess.DEVNULL, check=True, **options)
    with subprocess.Popen(
        [*command, "serve", "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
    ) as it:

        def ask(request):
            it.stdin.write(request)
            it.stdin.flush()
            while "id" not in (answer := json.loads(it.stdout.readline())):
                pass
            assert not answer["result"].get("isError"), answer

        ask(HANDSHAKE)
        yield ask


_BARE_IMPORT = [
    sys.executable,
    "-c",
    "import mcp.server.lowlevel, mcp.server.stdio; print(flush=True); input()",
]


def _start_row(name, request, root, rounds):
    samples = [], []
    for _ in range(rounds + 1):
        for command, taken in zip(
            ([*OURS, "serve", "mcp", "--repo", root], _BARE_IMPORT), samples, strict=True
        ):
            with contextlib.ExitStack() as running, timing(taken):
                it = running.enter_context(
                    subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
                )
                it.stdin.write(request)
                it.stdin.flush()
                for _ in range(1 if command is _BARE_IMPORT else request.count(b'"id"')):
                    last = it.stdout.readline()
            assert last if command is _BARE_IMPORT else "result" in json.loads(last)
    ours, bare = (median_ms(taken[1:]) for taken in samples)
    return name, f"{ours:,.0f} ms", f"{bare:,.0f} ms", f"{ours / bare:.2f}"


def _write_row(fresh, peer, rounds):
    rng, samples = random.Random(4), ([], [])
    with _server(OURS, fresh(10_000)) as one, _server(peer, fresh(10_000)) as other:
        for number in range(1_000_000, 1_000_003 + rounds):
            made = draft(rng, number)
            arguments = {
                "title": made.title,
                "memory_type": made.memory_type,
                "body": f"{made.claim} {made.body}",
            }
            for ask, taken in zip((one, other), samples, strict=True):
                with timing(taken):
                    ask(line("tools/call", {"name": "memory_write", "arguments": arguments}, number))
    ours, theirs = (median_ms(taken[3:]) for taken in samples)
    return "Warm `memory_write`", f"{ours:,.0f} ms", f"{theirs:,.0f} ms", f"{theirs / ours:.1f}x"


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--peer", type=shlex.split, help="the command to compare with")
    options.add_argument("--rounds", type=int, default=21)
    given = options.parse_args()
    with workshop(given.stores) as fresh:
        headings = ("At 10,000 records", "Ours", "Importing the SDK", "Ratio")
        starts = {"The handshake": HANDSHAKE, "And the list of tools": HANDSHAKE + line("tools/list", {}, 1)}
        print_table(headings, [_start_row(*start, fresh(10_000), given.rounds) for start in starts.items()])
        if given.peer:
            headings = ("At 10,000 records", "Ours", "The peer", "Ours is faster by")
            print_table(headings, [_write_row(fresh, given.peer, given.rounds)])
