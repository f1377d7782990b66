"""A warm memory_write over stdio at 10,000 records, beside a peer's MCP server."""

import contextlib
import json
import os
import random
import shlex
import subprocess

from tests.benchmarks.commands import OURS
from tests.benchmarks.measure import median_ms, parser, print_table, timing, workshop
from tests.benchmarks.synthetic import draft
from tests.mcp_server.wire import HANDSHAKE, line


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


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--peer", type=shlex.split, required=True, help="the command to compare with")
    options.add_argument("--rounds", type=int, default=21)
    given, rng, samples = options.parse_args(), random.Random(4), ([], [])
    with (
        workshop(given.stores) as fresh,
        _server(OURS, fresh(10_000)) as one,
        _server(given.peer, fresh(10_000)) as other,
    ):
        for number in range(1_000_000, 1_000_003 + given.rounds):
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
    row = ("Warm `memory_write`", f"{ours:,.0f} ms", f"{theirs:,.0f} ms", f"{theirs / ours:.1f}x")
    print_table(("At 10,000 records", "Ours", "The peer", "Ours is faster by"), [row])
