"""Whole processes of the command line: beside a peer at 10,000 records, and alone at 100,000.

The peer is any command that takes the same arguments and reads MEMHTML_ROOT, such as the TypeScript tool.
"""

import itertools
import json
import os
import random
import shlex
import shutil
import subprocess
import sys

from memhtml import Store
from memhtml._core.git.formats.packs import wait_for_repack
from memhtml.effect import run
from tests.benchmarks.measure import median_ms, parser, peak_mb, print_table, timing, workshop
from tests.benchmarks.synthetic import draft
from tests.support import ok

OURS = [sys.executable, "-m", "memhtml"]
_rng, _numbers = random.Random(3), itertools.count(1_000_000)


def _run(command, root, arguments, stdin=b""):
    env = os.environ | {"MEMHTML_ROOT": str(root)}
    done = subprocess.run([*command, *arguments], input=stdin, env=env, capture_output=True)
    assert done.returncode == 0, (done.stdout, done.stderr)


def _write():
    made = draft(_rng, next(_numbers))
    return [
        "write",
        "--title",
        made.title,
        "--type",
        made.memory_type,
        "--claim",
        made.claim,
        "--body",
        made.body,
    ], b""


def _apply():
    drafts = [draft(_rng, next(_numbers)) for _ in range(200)]
    ops = [
        {"op": "write", "title": it.title, "type": it.memory_type, "body": f"{it.claim} {it.body}"}
        for it in drafts
    ]
    return ["apply"], "\n".join(map(json.dumps, ops)).encode()


def _rebuild():
    return ["index", "rebuild"], b""


def _in_turns(contenders, work, rounds):
    samples = [[] for _ in contenders]
    for _ in range(rounds):
        arguments, stdin = work()
        for (command, root), taken in zip(contenders, samples, strict=True):
            with timing(taken):
                _run(command, root, arguments, stdin)
    return map(median_ms, samples)


def _against_the_peer(fresh, peer, rounds):
    contenders = (OURS, fresh(10_000)), (peer, fresh(10_000))
    for name, work, count in (
        ("index rebuild", _rebuild, 3),
        ("write", _write, rounds),
        ("apply", _apply, rounds),
    ):
        ours, theirs = _in_turns(contenders, work, count)
        yield f"`memhtml {name}`", f"{ours:,.0f} ms", f"{theirs:,.0f} ms", f"{theirs / ours:.1f}x"


def _at_scale(fresh, rounds):
    roots = fresh(10_000), fresh(100_000)
    builds = [[], []]
    peaks = []
    for root, taken in zip(roots, builds, strict=True):
        with timing(taken):
            peaks.append(peak_mb(root, _rebuild()[0]))
    yield "Cold build", *(f"{taken[0]:.1f} s" for taken in builds), f"{builds[1][0] / builds[0][0]:.1f}x"
    yield "Its peak memory", *(f"{peak:.0f} MB" for peak in peaks), ""
    small, large = _in_turns([(OURS, root) for root in roots], _write, rounds)
    yield "`memhtml write`", f"{small:,.0f} ms", f"{large:,.0f} ms", f"{large / small:.1f}x"
    yield "Its peak memory", *(f"{peak_mb(root, _write()[0]):.0f} MB" for root in roots), ""
    shutil.rmtree(roots[1])


def _growth(fresh):
    store = Store(fresh(10_000))

    def size():
        wait_for_repack(store.root)
        used = subprocess.run(["du", "-sk", store.root / ".git"], capture_output=True, check=True)
        return f"{int(used.stdout.split()[0]) * 1024 / 1e6:.0f} MB"

    async def commits():
        for _ in range(1000):
            ok(await store.write(draft(_rng, next(_numbers))))

    before = size()
    run(commits())
    yield before, size()


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--peer", type=shlex.split, help="the command to compare with")
    options.add_argument("--rounds", type=int, default=9)
    options.add_argument("--only", choices=["peer", "scale", "growth"])
    given = options.parse_args()
    with workshop(given.stores) as fresh:
        if given.peer and given.only in (None, "peer"):
            headings = ("At 10,000 records", "Ours", "The peer", "Ours is faster by")
            print_table(headings, _against_the_peer(fresh, given.peer, given.rounds))
        if given.only in (None, "scale"):
            print_table(("", "10,000 records", "100,000", "Ratio"), _at_scale(fresh, given.rounds))
        if given.only in (None, "growth"):
            print_table(("`.git` at 10,000 records", "After 1,000 single commits"), _growth(fresh))
