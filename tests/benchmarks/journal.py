"""How the journal scales: ``python -m tests.benchmarks.journal``.

Journals of 1,000 and 10,000 entries are timed in turn, and the median of several rounds is kept. A round
calls the small one ten times and takes the mean, so that both meet the same amount of noise.
Reads are in CPU time, from a warm page cache. A write waits for the disk, so it is in elapsed time.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from memhtml.effect import run
from memhtml.journal import EntryRef, Journal, JournalEntry
from memhtml.journal._format import Document, render
from tests.support import failed, ok

SIZES = (1_000, 10_000)
ROUNDS = 5
BOMB = "l0: &l0 [x]\n" + "".join(f"l{n + 1}: &l{n + 1} [{f'*l{n},' * 9}]\n" for n in range(25))


def build(directory: Path, size: int) -> Journal:
    (directory / "records").mkdir(parents=True)
    for number in range(size):
        kind = ("plan", "decision", "elimination", "pointer")[number % 4]
        entry = JournalEntry(
            name=f"entry-{number}",
            type=kind,
            status="open",
            refs=[EntryRef("command", f"make check-{number}"), EntryRef("node", f"file:src/m{number}.py")],
            references=[f"entry-{number // 2}"],
            body="" if kind == "pointer" else f"Step {number} of the import work is measured. " * 5,
            excerpt="lookup 2ms\n---\nparse 4100ms" if kind == "elimination" else "",
            created=1_790_000_000,
            updated=1_790_000_000 + number,
        )
        (directory / "records" / f"{entry.name}.md").write_bytes(render(Document(entry)))
    return Journal(directory)


async def milliseconds(step, clock=time.process_time, expect=ok):
    start = clock()
    expect(await step)
    return (clock() - start) * 1000


async def main(scratch: Path) -> None:
    journals = [build(scratch / str(size), size) for size in SIZES]
    assert [len(ok(await journal.list())) for journal in journals] == list(SIZES)
    change = JournalEntry(name="entry-0", status="blocked")
    operations = {
        "list": lambda journal: milliseconds(journal.list()),
        "list, grep": lambda journal: milliseconds(journal.list(grep="check-77")),
        "brief": lambda journal: milliseconds(journal.brief()),
        "get": lambda journal: milliseconds(journal.get("entry-0")),
        "update": lambda journal: milliseconds(journal.update(change), time.perf_counter),
    }
    print(f"| Operation | {SIZES[0]:,} entries, ms | {SIZES[1]:,} entries, ms | Ratio |\n|---|--:|--:|--:|")
    for name, timed in operations.items():
        rounds = [
            (statistics.mean([await timed(journals[0]) for _ in range(10)]), await timed(journals[1]))
            for _ in range(ROUNDS)
        ]
        small, large = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {name} | {small:.1f} | {large:.1f} | {large / small:.1f} |")
    (journals[0].directory / "records/bomb.md").write_text(f"---\n{BOMB}---\n")
    refusal = await milliseconds(journals[0].get("bomb"), expect=failed)
    print(f"\nAn alias bomb is refused in {refusal:.1f} ms.")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run(main(Path(folder)))
