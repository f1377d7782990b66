"""The session-start hook beside `memhtml search`, each as a new process with warm caches, at 10,000 records.

It is measured again in a store whose one workspace has 2,000 facts, 30 of them pinned.
"""

import asyncio
import json
import resource
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from memhtml import Store
from memhtml.record import Draft
from tests.benchmarks.commands import OURS
from tests.benchmarks.measure import median_ms, parser, print_table, timing, workshop
from tests.support import git, ok


def _cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _busiest_workspace(root):
    files = (root / "projects").glob("*/**/*.html")
    return Counter(file.relative_to(root).parts[1] for file in files).most_common(1)[0]


def _fill_one_workspace(root):
    """Give a new store 2,000 facts in the workspace `shop`, and give the paths of the pinned ones."""
    topics = ("billing", "deploys", "search", "checkout", "stock")
    drafts = [
        Draft(
            title=f"The {topics[number % 5]} retry limit of service {number}",
            claim=f"Service {number} retries a failed {topics[number % 5]} call {number % 7} times.",
            workspace="shop",
            tags=topics[number % 5] if number % 2 else (),
            pinned=number < 30,
        )
        for number in range(2000)
    ]

    async def fill():
        store = Store(root)
        ok(await store.init())
        ok(await store.apply(drafts))
        return [record.path for record in ok(await store.head()).records() if record.pinned]

    return asyncio.run(fill())


def _compare(heading, root, project, hooks, rounds, expected=()):
    """Print the times of a search and of the hook in each folder of `hooks`, whose brief must hold all `expected`."""
    subprocess.run(["git", "init", "-q", project], check=True)
    git(project, "commit", "-q", "--allow-empty", "-m", "first")
    commands = {"`memhtml search`": project} | hooks
    samples = {label: ([], []) for label in commands}
    for _ in range(rounds + 1):
        for label, folder in commands.items():
            arguments = ["brief", "--hook"] if label in hooks else ["search", "retry limit"]
            sent = json.dumps({"cwd": str(folder)}).encode()
            clock, cpu = samples[label]
            before = _cpu_seconds()
            with timing(clock):
                line = [*OURS, *arguments, "--repo", root]
                done = subprocess.run(line, input=sent, cwd=project, capture_output=True, check=True)
            cpu.append(_cpu_seconds() - before)
            if label in hooks:
                assert all(text.encode() in done.stdout for text in ("## Facts", *expected)), done.stdout
    medians = {label: [median_ms(taken[1:]) for taken in both] for label, both in samples.items()}
    search = next(iter(medians.values()))
    rows = [
        (label, *(f"{ours:,.0f} ms ({ours / base:.2f}x)" for ours, base in zip(both, search, strict=True)))
        for label, both in medians.items()
    ]
    print_table((heading, "Elapsed", "CPU"), rows)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--rounds", type=int, default=11)
    options.add_argument("--only-pinned", action="store_true", help="leave out the store of 10,000 records")
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "store")
        pinned = _fill_one_workspace(root)
        hooks = {f"The hook, with {len(pinned)} of them pinned": root.with_name("shop")}
        _compare("At 2,000 facts in one workspace", root, root.with_name("shop"), hooks, given.rounds, pinned)
    if not given.only_pinned:
        with workshop(given.stores) as fresh:
            root = fresh(10_000)
            name, size = _busiest_workspace(root)
            hooks = {
                f"The hook, in a project of {size:,} records": root.with_name(name),
                "The hook, with no workspace": Path.home(),
            }
            _compare("At 10,000 records", root, root.with_name(name), hooks, given.rounds)
