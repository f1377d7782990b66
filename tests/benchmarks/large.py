"""A bare synthetic store, made quickly enough for a million records and laid out as the product would lay it out.

Its text is that of `synthetic`. The records come in commits of a thousand, and one in a hundred in a commit of its own.
"""

import hashlib
import random
import subprocess
from collections import Counter
from datetime import UTC, datetime, timedelta

import attrs

from memhtml import Store
from memhtml.effect import run
from memhtml.record import parse_record
from tests.benchmarks.synthetic import TYPES, WEIGHTS, WORDS, draft
from tests.folders import folder_of_nth
from tests.support import git, ok

TRACED = 9
"""So many records are written, moved and corrected before all the others. `first_path` names where each began."""

_START = datetime(2026, 1, 1, tzinfo=UTC)
_FILE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<title>{title}</title>
<meta name="memhtml-type" content="{kind}">
<meta name="memhtml-status" content="active">
<meta name="memhtml-created" content="{at}">
<meta name="memhtml-updated" content="{at}">
<meta name="memhtml-importance" content="{importance}">
<meta name="memhtml-content-hash" content="sha256:{digest}">
<meta name="memhtml-entity" content="system:{system}">
{labels}</head>
<body>
<article data-memhtml-id="{id}">
<p><mark>{claim}</mark> {body}</p>{code}
</article>
</body>
</html>
"""


def first_path(number):
    return f"areas/traced/first-{number}.html"


def files(numbers):
    """The path and the content of a record for each number. The renderer would take ten times as long."""
    rng, homes, earlier = random.Random(numbers.start), Counter(), []
    pool = rng.choices(WORDS, cum_weights=WEIGHTS, k=min(100 * len(numbers), 2_000_000))

    def between(least, most):
        return least + int(rng.random() * (most - least + 1))

    def words(least, most):
        start = between(0, len(pool) - most)
        return " ".join(pool[start : start + between(least, most)]).capitalize()

    for number in numbers:
        title, system = words(4, 8), WORDS[between(0, len(WORDS) - 1)]
        home = "areas/inbox" if rng.random() < 0.9 else f"projects/p{between(0, 49)}"
        path = f"{folder_of_nth(home, homes[home])}/{title.lower().replace(' ', '-')[:60]}-{number}.html"
        homes[home] += 1
        is_framed = rng.random() < 0.3
        claim = (
            f"The owner of {system} {words(1, 1)} is {number}." if is_framed else f"{words(8, 18)} {number}."
        )
        paragraphs = [f"{words(15, 45)}." for _ in range(between(1, 3))]
        code = [f"{system} restart; {system} status"] if number % 3 == 0 else []
        labels = [
            f'<meta name="memhtml-tag" content="{WORDS[between(20, 199)]}">\n' for _ in range(between(0, 3))
        ]
        if earlier and number % 2:
            labels.append(
                f'<link rel="memhtml-relates-to" href="/{earlier[between(0, len(earlier) - 1)]}">\n'
            )
        digest = hashlib.sha256(" ".join([claim, *paragraphs, *code]).encode()).hexdigest()
        html = _FILE.format(
            title=title,
            kind=TYPES[between(0, len(TYPES) - 1)],
            at=f"{(_START + timedelta(seconds=20 * number)).isoformat()[:19]}Z",
            importance=between(1, 10),
            digest=digest,
            system=system,
            labels="".join(dict.fromkeys(labels)),
            id=digest[-16:],
            claim=claim,
            body="</p>\n<p>".join(paragraphs),
            code="".join(
                f'\n<figure><pre><code data-lang="sh">{line}</code></pre></figure>' for line in code
            ),
        )
        if len(earlier) < 6:
            record = ok(parse_record(html))
            assert record.id and record.stated_hash == record.content_hash
        earlier.append(path)
        yield path, html


def add_records(root, numbers):
    """Commit these records to a bare store, behind its back."""
    branch, alone = git(root, "symbolic-ref", "HEAD"), numbers.stop - len(numbers) // 100
    line = ["git", "-C", root, "-c", "core.compression=1", "fast-import", "--quiet", "--date-format=now"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, text=True, bufsize=1 << 16) as importer:
        importer.stdin.write(f"reset {branch}\nfrom {branch}^0\n")
        for number, (path, html) in zip(numbers, files(numbers), strict=True):
            if (number - numbers.start) % 1000 == 0 or number >= alone:
                importer.stdin.write(
                    f"commit {branch}\ncommitter Bench <bench@example.com> now\ndata 4\nadd\n"
                )
            importer.stdin.write(f"M 644 inline {path}\ndata {len(html)}\n{html}")
    assert importer.returncode == 0


def build_bare_store(root, records, traced=TRACED):
    store, rng = Store(root), random.Random(1)

    async def begin():
        ok(await store.init(bare=True))
        for number in range(traced):
            made = draft(rng, -1 - number)
            path = ok(await store.write(attrs.evolve(made, path=first_path(number)))).path
            moved = ok(await store.move(path, f"areas/traced/second-{number}.html")).to
            ok(await store.correct(moved, attrs.evolve(draft(rng, -100 - number), path=None)))

    run(begin())
    add_records(root, range(records))
    return root
