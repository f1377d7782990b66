"""Random work on three clones. MEMHTML_TEST_SYNC_EXAMPLES sets the number of runs; a run's number is its seed."""

import os
import random
from collections import Counter

import pytest
from returns.result import Failure

from memhtml.access import load_usage, record_read, reinforce
from memhtml.effect import split
from memhtml.store import DuplicateContent, WriteConflict
from tests.access.machines import clone, later, sidecar, tip
from tests.store.facts import fact, write
from tests.support import assert_clean, git, ok
from tests.sync.pairs import LIMIT, assert_symmetric, edit, live

# Few titles and claims, so that paths collide, facts repeat and claims compete.
TITLES = ("Kiln", "Glaze")
CLAIMS = [f"The {thing} of the kiln is {value}." for thing in ("heat", "size", "age") for value in range(4)]
ACTIONS = {"write": 6, "correct": 2, "archive": 1, "move": 2, "link": 3, "read": 4, "rate": 2}
ACTIONS |= {"export": 1, "import": 1, "sync": 6}


class Truth:
    def __init__(self):
        self.written, self.retired = set(), set()
        self.accesses, self.ratings = Counter(), Counter()


def unless_refused(result):
    plain = split(result)
    return (
        None
        if isinstance(plain, Failure) and isinstance(plain.failure(), DuplicateContent | WriteConflict)
        else ok(result)
    )


async def act(dice, store, truth):
    [action] = dice.choices(list(ACTIONS), list(ACTIONS.values()))
    records = [record for _, record in sorted((await live(store)).items())]
    draft = fact(dice.choice(TITLES), dice.choice(CLAIMS))
    if action == "write" or len(records) < 2:
        return truth.written.add(ok(await store.write(draft)).content_hash)
    record, other = dice.sample(records, 2)
    match action:
        case "correct":
            if done := unless_refused(await store.correct(record.path, draft)):
                truth.written.add(done.content_hash)
                truth.retired.add(record.content_hash)
        case "archive":
            ok(await store.archive(record.path))
            truth.retired.add(record.content_hash)
        case "move":
            unless_refused(await store.move(record.path, f"areas/{dice.choice('xy')}.html"))
        case "link":
            ok(await store.link(record.path, "supports", other.path))
        case "read":
            truth.accesses[record.content_hash] += ok(await record_read(store.root, record, at=later()))
        case "rate":
            ok(await reinforce(store.root, record.path, dice.choice(["positive", "negative"]), at=later()))
            truth.accesses[record.content_hash] += 1
            truth.ratings[record.content_hash] += 1
        case "export":
            ok(await store.export_state())
        case "import":
            ok(await store.import_state())
        case "sync":
            ok(await store.sync())


@pytest.mark.parametrize("seed", range(int(os.environ.get("MEMHTML_TEST_SYNC_EXAMPLES", "2"))))
async def test_three_clones_converge_on_every_record_and_the_true_totals(pair, tmp_path, seed):
    stores, dice, truth = [pair.a, pair.b, clone(pair.remote, tmp_path / "c")], random.Random(seed), Truth()
    for _ in range(45):
        await act(dice, dice.choice(stores), truth)
    for store in (*stores, *stores[:2]):
        ok(await store.sync())
    assert {tip(store) for store in stores} == {git(pair.remote, "rev-parse", "main")}

    records = {record.content_hash: record for record in ok(await pair.a.head()).records()}
    assert truth.written <= set(records)
    assert truth.written - truth.retired <= {record.content_hash for record in (await live(pair.a)).values()}
    assert ok(await pair.a.doctor()).healthy
    assert sum(sidecar(pair.a).values()) == truth.accesses.total()
    for digest, record in records.items():
        [found] = {ok(await load_usage(store.root, record)) for store in stores}
        assert (found.access_count, found.reinforcement_count) == (
            truth.accesses[digest],
            truth.ratings[digest],
        )
    for commit in git(pair.a.root, "rev-list", "--merges", "HEAD").split():
        await assert_symmetric(pair.a, commit)
    for store in stores:
        assert_clean(store.root)


@pytest.mark.parametrize("seed", range(int(os.environ.get("MEMHTML_TEST_SYNC_EXAMPLES", "2"))))
async def test_an_archive_finds_its_record_after_any_hand_edits_and_moves(pair, seed):
    dice, a = random.Random(seed), pair.a
    path, claim, others = LIMIT, "The retry limit is 3.", {"Note holds."}
    for step in range(6):
        if dice.random() < 0.5:
            edit(a, path, claim, claim := f"Edition {step} of {dice.random()} stands.")
        else:
            ok(await a.move(old := path, path := f"areas/place-{step}.html"))
            await write(a, "Limit", other := f"The retry limit is {step + 4}.", path=old)
            others.add(other)
    ok(await pair.b.archive(LIMIT))
    await pair.meet()
    assert set(await live(pair.b)) == others
