"""Random work on three clones. MEMHTML_TEST_SYNC_EXAMPLES sets the number of runs; a run's number is its seed."""

import itertools
import os
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from returns.result import Failure

from memhtml._core.format.paths import workspace_of
from memhtml.access import load_usage, record_read, reinforce
from memhtml.effect import split
from memhtml.store import DuplicateContent, WriteConflict
from memhtml.testing import Clock
from tests.access.machines import clone, later, sidecar, tip
from tests.store.facts import fact, write
from tests.support import assert_clean, git, ok, seed_ids
from tests.sync.pairs import LIMIT, assert_symmetric, edit, live

# Few titles and claims, so that paths collide, facts repeat and claims compete.
TITLES = ("Kiln", "Glaze")
CLAIMS = [f"The {thing} of the kiln is {value}." for thing in ("heat", "size", "age") for value in range(4)]
SHARED = ("Kilns fire.", "Clay dries.")  # written to several workspaces
FIRST = {"The retry limit is 3.", "Note holds."}
ACTIONS = {"write": 6, "correct": 2, "archive": 1, "move": 2, "link": 3, "read": 4, "rate": 2}
ACTIONS |= {"export": 1, "import": 1, "sync": 8}
ACTIONS |= {"write to a workspace": 4, "write a note": 2, "edit": 2, "update": 3, "restore": 2}


class Truth:
    def __init__(self):
        self.written, self.retired = set(), set()
        self.placed, self.moved, self.edited = set(), set(), set()
        self.tags, self.notes = set(), itertools.count()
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
    everything = list(ok(await store.head()).records())
    records = [record for record in everything if not record.archived]
    draft = fact(dice.choice(TITLES), dice.choice(CLAIMS))
    # A clone edits only the notes that it wrote, since two edits of one line are a true conflict.
    note = f"Note {next(truth.notes)} is from clone {store.root.name}."
    if action == "write a note":
        draft = fact(draft.title, note)
    if action == "write to a workspace":
        draft = fact(draft.title, dice.choice(SHARED), workspace=dice.choice(["one", "two"]))
        truth.placed.add((draft.body, draft.workspace))
    if action.startswith("write") or len(records) < 2:
        ok(await store.write(draft))
        return truth.written.add(draft.body)
    record, other = dice.sample(records, 2)
    match action:
        case "correct":
            if unless_refused(await store.correct(record.path, draft)):
                truth.written.add(draft.body)
                truth.retired.add(record.text)
                if workspace_of(record.path):
                    truth.moved.add(draft.body)
        case "archive":
            ok(await store.archive(record.path))
            truth.retired.add(record.text)
        case "restore":
            if archived := [record for record in everything if record.archived]:
                unless_refused(await store.restore(dice.choice(archived).path))
        case "edit":
            if own := [it for it in records if it.text.endswith(f"clone {store.root.name}.")]:
                old = dice.choice(own)
                edit(store, old.path, old.text, note)
                truth.written.add(note)
                truth.edited.add((old.text, note))
        case "update":
            tag = f"tag-{next(truth.notes)}"
            ok(await store.update(record.path, tags=[*record.tags, tag], importance=dice.randint(1, 9)))
            truth.tags.add(tag)
        case "move":
            unless_refused(await store.move(record.path, f"areas/{dice.choice('xy')}.html"))
            if workspace_of(record.path):
                truth.moved.add(record.text)
        case "link":
            ok(await store.link(record.path, "supports", other.path))
        case "read":
            truth.accesses[record.text] += ok(await record_read(store.root, record, at=later()))
        case "rate":
            ok(await reinforce(store.root, record.path, dice.choice(["positive", "negative"]), at=later()))
            truth.accesses[record.text] += 1
            truth.ratings[record.text] += 1
        case "export":
            ok(await store.export_state())
        case "import":
            ok(await store.import_state())
        case "sync":
            ok(await store.sync())


@pytest.mark.long
@pytest.mark.parametrize("seed", range(int(os.environ.get("MEMHTML_TEST_SYNC_EXAMPLES", "2"))))
async def test_three_clones_converge_on_every_record_and_the_true_totals(pair, tmp_path, monkeypatch, seed):
    seed_ids(monkeypatch, seed)
    stores, dice, truth = [pair.a, pair.b, clone(pair.remote, tmp_path / "c")], random.Random(seed), Truth()
    # The older record keeps a path, so on the real clock a seed would take another course each time.
    with Clock(datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)) as clock:
        for _ in range(60):
            clock.advance(timedelta(seconds=0.125))
            await act(dice, dice.choice(stores), truth)
        for store in (*stores, *stores[:2]):
            ok(await store.sync())
    assert {tip(store) for store in stores} == {git(pair.remote, "rev-parse", "main")}

    records = list(ok(await pair.a.head()).records())
    for old, new in sorted(truth.edited, key=lambda pair: int(pair[1].split()[1])):
        truth.written.remove(old)
        for counts in (truth.accesses, truth.ratings):  # they follow an edited text
            counts[new] += counts.pop(old, 0)
        if old in truth.retired:
            truth.retired.add(new)
    assert truth.written <= {record.text for record in records} <= truth.written | FIRST
    assert truth.tags <= {tag for record in records for tag in record.tags}
    active = [(record.text, workspace_of(record.path)) for record in records if not record.archived]
    assert len(set(active)) == len(active) == len({it.content_hash for it in records if not it.archived})
    assert truth.written - truth.retired <= {text for text, _ in active}
    assert {it for it in truth.placed if it[0] not in truth.retired | truth.moved} <= set(active)
    assert ok(await pair.a.doctor()).healthy

    # Copies of one text in several workspaces share counts while they share a hash, so only the others are exact.
    exact = {record.text for record in records} - truth.moved - set(SHARED)
    texts = {record.path: record.text for record in records}
    exported = sum(count for path, count in sidecar(pair.a).items() if texts[path] in exact)
    assert exported == sum(truth.accesses[text] for text in exact)
    for record in records:
        [found] = {ok(await load_usage(store.root, record)) for store in stores}
        counted, true = (
            (found.access_count, found.reinforcement_count),
            (truth.accesses[record.text], truth.ratings[record.text]),
        )
        assert counted == true if record.text in exact else counted <= true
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
