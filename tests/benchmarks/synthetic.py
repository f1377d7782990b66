"""A synthetic store of any size: ``python -m tests.benchmarks.synthetic DIR RECORDS``.

Nine records in ten share one folder, which is the hard case for git. Words follow Zipf's law, three claims in ten
have a frame, every other record links to an earlier one, and every third has a code block, which takes the full
HTML parser. The text is good for timing, not for ranking.
"""

import argparse
import itertools
import random
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from memhtml import Store
from memhtml.effect import run
from memhtml.git import make_plumbing
from memhtml.record import Draft, Edge, render_record, slugify
from tests.support import git, ok

_COMMON = [
    "the",
    "a",
    "and",
    "for",
    "with",
    "that",
    "when",
    "after",
    "before",
    "on",
    "from",
    "it",
    "must",
    "never",
    "always",
    "each",
]
_SYLLABLES = [first + second for first in "bcdfglmnprstv" for second in ("a", "e", "i", "o", "u", "an", "er")]
_MADE_UP = ["".join(random.Random(n).choices(_SYLLABLES, k=2 + n % 3)) for n in range(20_000)]
WORDS = list(dict.fromkeys([*_COMMON, *_MADE_UP]))
"""From the most frequent to the rarest."""
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
TYPES = ("semantic", "procedural", "agent_insight", "error_pattern", "user_preference", "precedent")


def words(rng, least, most):
    return " ".join(rng.choices(WORDS, cum_weights=WEIGHTS, k=rng.randint(least, most))).capitalize()


def draft(rng, number, earlier=()):
    """A record that differs from that of any other ``number``, with its path."""
    title, system = words(rng, 4, 8), rng.choice(WORDS)
    framed = f"The {rng.choice(['owner', 'timeout', 'region'])} of {system} {rng.choice(WORDS)} is {number}."
    folder = "areas/inbox" if rng.random() < 0.9 else f"projects/p{rng.randrange(50)}"
    code = f"\n\n```sh\n{system} restart && {system} status\n```" if number % 3 == 0 else ""
    return Draft(
        title=title,
        memory_type=rng.choice(TYPES),
        claim=framed if rng.random() < 0.3 else f"{words(rng, 8, 18)} {number}.",
        body="\n\n".join(f"{words(rng, 15, 45)}." for _ in range(rng.randint(1, 3))) + code,
        path=f"{folder}/{slugify(title)[:60]}-{number}.html",
        tags=rng.sample(WORDS[20:200], rng.randint(0, 3)),
        entities=[f"system:{system}"],
        importance=rng.randint(1, 10),
        links=[Edge("relates_to", f"/{rng.choice(earlier)}")] if earlier and number % 2 else [],
    )


def build_store(root, records, seed=1):
    """Create a store of that many records at ``root``, packed and checked out, and give ``root``."""
    rng, paths, files = random.Random(seed), [], {}
    start = datetime(2026, 1, 1, tzinfo=UTC)
    for number in range(records):
        made = draft(rng, number, paths)
        paths.append(made.path)
        files[made.path] = ok(render_record(made, at=start + timedelta(minutes=3 * number))).html.encode()
    base, plumbing = ok(run(Store(root).init())).head_sha, make_plumbing(root)
    tree = ok(run(plumbing.write_tree_with(base, files)))
    git(
        root,
        "reset",
        "--quiet",
        "--hard",
        ok(run(plumbing.commit_tree(tree, [base], f"{records} records\n"))),
    )
    git(root, "repack", "-adq", "--window=0")
    settle(root)
    return Path(root)


def settle(root):
    """Make the index trust the files, as in a store that has stood a while, so that git rereads none."""
    time.sleep(1.1)
    git(root, "update-index", "--refresh", "--force-write-index")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("records", type=int)
    given = parser.parse_args()
    build_store(given.directory, given.records)
