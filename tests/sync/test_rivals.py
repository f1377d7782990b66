"""A sync finds the contradictions that neither machine could see, and reopens none that one of them settled."""

import pytest

from memhtml.sync import _pull
from memhtml.sync._merge import bystanders
from tests.store.facts import write
from tests.store.test_deep_claims import FACT, NEW, OLD, claims, note
from tests.support import ok


@pytest.mark.parametrize("noter", [0, 1])
async def test_a_claim_meets_a_sentence_deep_in_the_other_machines_note(pair, monkeypatch, noter):
    monkeypatch.setattr(bystanders, "_FEW", 0)
    monkeypatch.setattr(_pull, "PART_SIZE", 1)
    ok(await pair[noter].write(note(OLD))), ok(await pair[1 - noter].write(FACT))
    await write(pair.a, "One"), await write(pair.a, "Two")
    await pair.meet()
    assert await claims(pair.b) == [{OLD, NEW}]


async def test_an_appended_sentence_counts_and_an_old_one_stays_settled(pair):
    long, short = ok(await pair.a.write(note(OLD))).path, ok(await pair.a.write(FACT)).path
    ok(await pair.a.settle(long, short, keep_both=True)), ok(await pair.a.sync()), ok(await pair.b.sync())
    ok(await pair.a.edit(long, append="The size of the pool is 4."))
    (
        ok(await pair.b.edit(short, append="Ana said so.")),
        await write(pair.b, "Pool", "The size of the pool is 8."),
    )
    await pair.meet()
    assert await claims(pair.b) == [{"The size of the pool is 4.", "The size of the pool is 8."}]


async def test_a_record_that_moved_to_a_workspace_meets_what_the_other_machine_wrote_there(pair):
    path = await write(pair.a, "Old port", OLD, workspace="a")
    ok(await pair.a.sync()), ok(await pair.b.sync())
    ok(await pair.a.move(path, "projects/b/")), await write(pair.b, "Port", NEW, workspace="b")
    await pair.meet()
    assert await claims(pair.b) == [{OLD, NEW}]
