"""The session-start hook beside `memhtml search`, each as a new process with warm caches, at 10,000 records."""

import resource
import subprocess
from collections import Counter

from tests.benchmarks.commands import OURS
from tests.benchmarks.measure import median_ms, parser, print_table, timing, workshop


def _cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _busiest_workspace(root):
    files = (root / "projects").glob("*/**/*.html")
    return Counter(file.relative_to(root).parts[1] for file in files).most_common(1)[0]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--rounds", type=int, default=11)
    given = options.parse_args()
    with workshop(given.stores) as fresh:
        root = fresh(10_000)
        name, size = _busiest_workspace(root)
        project = root.with_name(name)
        subprocess.run(["git", "init", "-q", project], check=True)
        commands = {
            "`memhtml search`": ["search", "retry limit"],
            f"The hook, in a project of {size:,} records": ["brief", "--hook"],
            "The hook, with no workspace": ["brief", "--hook", "--workspace", ""],
        }
        samples = {label: ([], []) for label in commands}
        for _ in range(given.rounds + 1):
            for label, arguments in commands.items():
                clock, cpu = samples[label]
                before = _cpu_seconds()
                with timing(clock):
                    line = [*OURS, *arguments, "--repo", root]
                    done = subprocess.run(line, input=b"{}", cwd=project, capture_output=True, check=True)
                cpu.append(_cpu_seconds() - before)
                assert "--hook" not in arguments or b"## Facts" in done.stdout, done.stdout
    medians = {label: [median_ms(taken[1:]) for taken in both] for label, both in samples.items()}
    search = next(iter(medians.values()))
    rows = [
        (label, *(f"{ours:,.0f} ms ({ours / base:.2f}x)" for ours, base in zip(both, search, strict=True)))
        for label, both in medians.items()
    ]
    print_table(("At 10,000 records", "Elapsed", "CPU"), rows)
