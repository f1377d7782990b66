"""`memhtml check` and the hook with 1,000 citations in a project of 10,000 files, each as a new process.

They are measured while all the code holds, and again when a tenth of it has been edited, moved or removed. The hook
is compared with a store that has the same facts and no citations.
"""

import argparse
import asyncio
import json
import random
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from memhtml import Store
from memhtml.record import Draft
from tests.benchmarks.commands import OURS
from tests.benchmarks.measure import median_ms, print_table
from tests.citations.projects import Project
from tests.support import ok

FILES, CITATIONS, FUNCTIONS = 10_000, 1_000, 12


def _path(number):
    return f"src/package_{number // 100}/module_{number}.py"


def _functions(number):
    chance = random.Random(number)
    names = [
        f"{chance.choice(('load', 'send', 'price'))}_{chance.getrandbits(40):x}" for _ in range(FUNCTIONS)
    ]
    return [
        f"def {name}(order, limit={chance.randrange(99)}):\n"
        f"    for line in order.{chance.choice(names)}():\n"
        f"        if line.amount > {chance.randrange(9999)}:\n"
        f"            raise ValueError('too much for {name}')\n"
        f"    return order.total * limit\n\n\n"
        for name in names
    ]


async def _fill(root, top, cited):
    drafts = [
        Draft(
            title=f"The limit of module {number}",
            claim=f"Module {number} refuses an order over its limit.",
            workspace="shop",
            cites=[f"{_path(number)}:15-19"] if cited else (),
        )
        for number in range(0, FILES, FILES // CITATIONS)
    ]
    store = Store(root, project=top)
    ok(await store.init())
    ok(await store.apply(drafts))


def _drift(project):
    files = {}
    for turn, number in enumerate(range(0, FILES, FILES // CITATIONS * 10)):
        functions = _functions(number)
        cited = functions.pop(2)
        if turn % 4 < 2:
            functions.insert(2, cited.replace("order.total", "order.net"))
        elif turn % 4 == 2:
            files[_path(number + 1)] = "".join([cited, *_functions(number + 1)])
        files[_path(number)] = "".join(functions)
    project.commit(files)


def _timed(arguments, top):
    """The elapsed and the CPU seconds of one command, and its output."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    sent = json.dumps({"cwd": str(top)}).encode()
    done = subprocess.run([*OURS, *arguments], input=sent, cwd=top, capture_output=True, check=True)
    elapsed, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return elapsed, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


def _compare(heading, top, cited, plain, stale, rounds):
    commands = {
        "`search`, with no citations": ["search", "order limit", "--repo", plain],
        "`search`": ["search", "order limit", "--repo", cited],
        "`check`": ["check", "--repo", cited],
        "The hook, with no citations": ["brief", "--hook", "--repo", plain],
        "The hook": ["brief", "--hook", "--repo", cited],
    }
    *cold, output = _timed(commands["`check`"], top)
    found = json.loads(output)["data"]
    assert (found["checked"], len(found["records"])) == (CITATIONS, stale), len(found["records"])
    runs = [
        {label: _timed(arguments, top) for label, arguments in commands.items()} for _ in range(rounds + 1)
    ]
    assert b"[code: holds]" in runs[-1]["The hook"][2]
    rows, base = [], None
    for label in commands:
        medians = [median_ms([run[label][clock] for run in runs[1:]]) for clock in (0, 1)]
        base = medians if label.endswith("no citations") else base
        rows.append(
            (
                label,
                *(f"{ours:,.0f} ms ({ours / usual:.2f}x)" for ours, usual in zip(medians, base, strict=True)),
            )
        )
    rows.append(("The first `check`", *(f"{seconds * 1000:,.0f} ms" for seconds in cold)))
    print_table((heading, "Elapsed", "CPU"), rows)


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--rounds", type=int, default=7)
    rounds = options.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        top, cited, plain = (Path(folder, name) for name in ("shop", "cited", "plain"))
        project = Project.new(top, {_path(number): "".join(_functions(number)) for number in range(FILES)})
        for root in (cited, plain):
            asyncio.run(_fill(root, top, root == cited))
        _compare("All 1,000 hold", top, cited, plain, 0, rounds)
        _drift(project)
        _compare("50 edited, 25 moved, 25 removed", top, cited, plain, 75, rounds)


if __name__ == "__main__":
    main()
