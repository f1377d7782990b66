"""What the benchmarks of the commit path share: stores to work on, medians, and a table."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from memhtml._core.git.formats.packs import wait_for_repack
from tests.benchmarks.synthetic import build_store, settle
from tests.support import git

# A child's peak memory starts from its parent's, so a small process stands between us and the command.
_METER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file: file.write(str(usage.ru_maxrss))
sys.exit(status != 0)
"""


def parser(description):
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    made.add_argument(
        "--stores", type=Path, help="keep the synthetic stores in this folder, for the next run"
    )
    return made


@contextlib.contextmanager
def workshop(kept=None):
    """Gives ``fresh(records)``, a copy of the synthetic store of that size. git sees no user configuration."""
    with tempfile.TemporaryDirectory(prefix="memhtml-bench-") as scratch:
        Path(scratch, "config").write_text(
            "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n"
        )
        os.environ |= {"GIT_CONFIG_GLOBAL": f"{scratch}/config", "GIT_CONFIG_NOSYSTEM": "1"}
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        copies = []

        def fresh(records):
            original = Path(kept or scratch, f"store-{records}")
            if not original.exists():
                build_store(original.with_suffix(".part"), records).rename(original)
            copies.append(Path(scratch, f"copy-{len(copies)}"))
            subprocess.run(["cp", "-R", original, copies[-1]], check=True)
            settle(copies[-1])
            os.sync()
            return copies[-1]

        yield fresh
        for copy in copies:
            wait_for_repack(copy)
            wait_for_repack(copy.with_suffix(".git"))


def made_bare(root):
    """Turn a copy into a bare store, and give its folder."""
    git(root, "clone", "--quiet", "--bare", ".", bare := root.with_suffix(".git"))
    return bare


@contextlib.contextmanager
def timing(samples):
    started = time.perf_counter()
    yield
    samples.append(time.perf_counter() - started)


def peak_mb(root, arguments):
    """Run one of our commands, and give the most memory that it or one of its children took."""
    with tempfile.NamedTemporaryFile("r") as report:
        line = [sys.executable, "-S", "-c", _METER, report.name, sys.executable, "-m", "memhtml", *arguments]
        done = subprocess.run(
            line, input=b"", env=os.environ | {"MEMHTML_ROOT": str(root)}, capture_output=True
        )
        assert done.returncode == 0, (done.stdout, done.stderr)
        return int(report.read()) / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def median_ms(samples):
    return 1000 * statistics.median(samples)


def print_table(headings, rows):
    print(f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
