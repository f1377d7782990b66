"""``python -m tests.durable.adder FILE NAME COUNT DURABILITY``: add 1 and append an entry, COUNT times.

It resumes from its own entries, and prints each entry's id once the commit has been acknowledged.
"""

import os
import sys

from memhtml.effect import run
from tests.durable.kit import A, N, opened, plus
from tests.support import ok


async def add(path, name, count, durability):
    def body(tx):
        return tx.update(N, plus(1)).bind(lambda total: tx.append(A, name, total.n))

    async with await opened(path, durability=durability) as state:
        done = sum(entry.kind == name for entry in ok(await state.entries(A)))
        for _ in range(done, int(count)):
            os.write(1, b"%d\n" % ok(await state.commit(body)).id)


if __name__ == "__main__":
    run(add(*sys.argv[1:]))
