"""The share of an ``apply`` that goes to the check for credentials, in CPU time, git's processes included.

The check is far smaller than the noise between two runs, so it is timed alone, on the same drafts.
"""

import asyncio
import os
import random
import statistics
import time

import attrs

from memhtml import Store
from memhtml._core.format.secrets import findings
from memhtml._core.planning.screening import texts_of
from tests.benchmarks.measure import parser, print_table, workshop
from tests.benchmarks.synthetic import draft
from tests.support import ok

LINK = " See https://wiki.test/runbooks/billing-retries-after-an-outage, or ask ada@shop.test."


def _cpu_seconds():
    used = os.times()
    return time.process_time() + used.children_user + used.children_system


async def _measure(store, drafts):
    started = _cpu_seconds()
    ok(await store.apply(drafts))
    applied = _cpu_seconds()
    for it in drafts:  # the two checks that each draft meets: of its text, and of what names its file
        findings(texts_of(it))
        findings({"a name": (it.title, *it.tags)})
    return applied - started, _cpu_seconds() - applied


async def main(root, rounds):
    store, rng, numbers, rows = Store(root), random.Random(2), iter(range(10**6, 10**7)), []
    ok(await store.head())
    for label, count, tail in (("Synthetic", 200, ""), ("Synthetic", 2000, ""), ("With a URL", 2000, LINK)):
        samples = []
        for _ in range(rounds):
            made = (draft(rng, next(numbers)) for _ in range(count))
            drafts = [attrs.evolve(it, path=None, body=it.body + tail) for it in made]
            ok(await store.head())
            samples.append(await _measure(store, drafts))
        whole, check = map(statistics.median, zip(*samples, strict=True))
        share = f"{check / (whole - check):.1%}"
        rows.append((label, f"{count:,}", f"{1000 * whole:,.0f} ms", f"{1000 * check:.1f} ms", share))
    print_table(("Text", "Drafts", "`Store.apply`", "The check", "It adds"), rows)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--rounds", type=int, default=5)
    given = options.parse_args()
    with workshop(given.stores) as fresh:
        asyncio.run(main(fresh(10_000), given.rounds))
