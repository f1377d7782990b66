"""A first sync of a large remote into a new store, while another process writes once a second."""

import os
import subprocess
import sys
import time

from tests.benchmarks.measure import median_ms, parser, print_table, timing, workshop


def command(root, *arguments):
    return [sys.executable, "-m", "memhtml", *arguments, "--repo", str(root)]


def write(root, number):
    fact = ("--title", f"Mine {number}", "--type", "semantic", "--claim", f"Local fact {number} holds.")
    subprocess.run(command(root, "write", *fact), check=True, stdout=subprocess.DEVNULL)


def first_sync(remote):
    root, idle, during = remote.with_name(f"{remote.name}-new"), [], []
    subprocess.run(command(root, "init"), check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["git", "-C", root, "remote", "add", "origin", remote / ".git"], check=True)
    subprocess.run(["git", "-C", remote, "config", "receive.denyCurrentBranch", "ignore"], check=True)
    for number in range(3):
        with timing(idle):
            write(root, number)
    started = time.perf_counter()
    child = subprocess.Popen(command(root, "sync"), stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        with timing(during):
            write(root, len(idle) + len(during))
        time.sleep(1)
    _, child.returncode, usage = ended
    assert child.returncode == 0, "the sync failed"
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    seconds = (time.perf_counter() - started, median_ms(idle) / 1000, median_ms(during) / 1000, max(during))
    return [*(f"{it:.1f} s" for it in seconds), f"{megabytes:.0f} MB"]


def main():
    options = parser(__doc__)
    options.add_argument("--records", type=int, nargs="+", default=[10_000], help="sizes of the remote")
    given = options.parse_args()
    with workshop(given.stores) as fresh:
        print_table(
            ["Records", "Sync", "Write before it", "Median write during it", "Slowest write", "Peak memory"],
            ([f"{records:,}", *first_sync(fresh(records))] for records in given.records),
        )


if __name__ == "__main__":
    main()
