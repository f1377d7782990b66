"""``python -m tests.durable.deliverer FILE ROOT WHEN PHASE``: deliver, and die at that point of a landing."""

import sys

from memhtml import Store
from memhtml.effect import run
from memhtml.testing import Injector, Kill
from tests.durable.kit import opened


async def deliver(path, root, when, phase):
    async with await opened(path) as state:
        await state.deliver(Store(root, plumbing=Injector(root, Kill(**{when: phase}))))


if __name__ == "__main__":
    run(deliver(*sys.argv[1:]))
