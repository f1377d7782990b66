"""An import beside an ``apply`` of as many records: ``python -m tests.benchmarks.imports [--notes N]``.

Each is one command in a new store, measured in CPU time with its git processes. Every fourth note has a link.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def measure(store: Path, *arguments: object) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of a command in a new store."""
    command = [sys.executable, "-m", "memhtml", "--repo", str(store)]
    subprocess.run([*command, "init"], check=True, stdout=subprocess.DEVNULL)
    child = subprocess.Popen([*command, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=10_000)
    count = parser.parse_args().notes
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "notes").mkdir()
        with (folder / "ops.jsonl").open("w") as ops:
            for number in range(count):
                title, tag = f"Note {number}", f"topic-{number % 50}"
                body = (
                    f"Service s{number} restarts after a deploy. Check its log first.\n\nThen tell the team."
                )
                body += f" See [[Note {(number * 7 + 1) % count}]]." * (number % 4 == 0)
                (folder / "notes" / f"{title}.md").write_text(f"---\ntags: [{tag}]\n---\n{body}\n")
                op = {"op": "write", "title": title, "type": "semantic", "body": body, "tags": [tag]}
                print(json.dumps(op), file=ops)
        seconds, megabytes = measure(folder / "imported", "import", folder / "notes")
        print(f"import of {count:,} notes: {seconds:.1f} s, {megabytes:.0f} MB")
        if count <= 10_000:
            applied, _ = measure(folder / "applied", "apply", "--file", folder / "ops.jsonl")
            print(f"apply: {applied:.1f} s, so the import takes {seconds / applied:.2f} times as long")


if __name__ == "__main__":
    main()
