"""A claim deep inside a long note is seen by conflicts and by ``similar``."""

import attrs
import pytest

from memhtml import Store
from memhtml.effect import Do
from memhtml.record import Draft
from tests.support import cli, ok

OLD, NEW = "The port of billing is 80.", "The port of billing is 443."
FACT = Draft(title="Port", body=NEW)


def note(*ending):
    routine = (
        f"Item {number} of the meeting covered routine matters and nothing else." for number in range(60)
    )
    return Draft(title="Minutes", body="\n\n".join(["We met on Monday.", *routine, *ending]))


@pytest.fixture
async def store(tmp_path):
    store = Store(tmp_path / "store")
    ok(await store.init())
    return store


async def claims(store):
    return [set(conflict.claims) for conflict in ok(await store.conflicts())]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("together", [True, False])
async def test_a_deep_claim_conflicts_whichever_comes_first(store, order, together):
    drafts = [note(f"Ana spoke last. {OLD} Nobody minded."), FACT][::order]
    for batch in [drafts] if together else [[draft] for draft in drafts]:
        ok(await store.apply(batch))
    assert await claims(store) == [{OLD, NEW}]


@pytest.mark.parametrize(
    "ending", [NEW, f"```\n{OLD}\n```", f"> {OLD}", f"## Test\n\n{OLD}\n\n## Live\n\n{NEW}"]
)
async def test_agreement_code_quotations_and_what_depends_on_a_section_are_no_conflict(store, ending):
    ok(await store.apply([note(ending), FACT]))
    assert await claims(store) == []


async def test_last_wins_keeps_the_note_and_an_edit_of_the_sentence_ends_the_conflict(store):
    long = ok(await store.write(note(f"- {OLD}")))
    ok(await store.apply([FACT], consolidate="last-wins"))
    assert await claims(store) == [{OLD, NEW}]
    assert OLD in cli("conflicts", "--repo", store.root, terminal=True).stdout
    assert OLD in cli("conflicts", "--repo", store.root).stdout
    ok(await store.correct(long.path, note(f"- {NEW}")))
    assert await claims(store) == []


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("how", ["rename", "move", "move beside a write", "undo"])
async def test_a_record_that_enters_a_workspace_meets_the_claims_there(store, order, how):
    mover, other = [note(OLD), FACT][::order]
    other = attrs.evolve(other, workspace="b")
    path = ok(await store.write(attrs.evolve(mover, workspace="b" if how == "undo" else "a"))).path
    if how == "move beside a write":
        with Do() as fx:
            async with store.transaction(fx) as tx:
                tx.move(path, "projects/b/"), tx.write(other)
    elif how == "undo":
        moved = ok(await store.move(path, "projects/a/"))
        ok(await store.write(other)), ok(await store.undo(moved.commit_sha))
    else:
        ok(await store.write(other))
        ok(
            await (
                store.move(path, "projects/b/")
                if how == "move"
                else store.rename_workspace("a", "b", merge=True)
            )
        )
    assert await claims(store) == [{OLD, NEW}]


async def test_two_records_that_were_kept_stay_settled_through_a_rename_and_the_undo_of_a_move(store):
    drafts = [attrs.evolve(draft, workspace="a") for draft in (note(OLD), FACT)]
    long, short = [ok(await store.write(draft)).path for draft in drafts]
    ok(await store.settle(long, short, keep_both=True))
    ok(await store.undo(ok(await store.move(short, "projects/b/")).commit_sha))
    ok(await store.rename_workspace("a", "c"))
    assert await claims(store) == []


async def test_similar_gives_the_deep_sentence(store):
    price = "The team plan pricing is 9 dollars a seat."
    long = ok(await store.write(note(price)))
    written = ok(await store.write(Draft(title="Price", body="A seat costs 12 dollars."), similar=True))
    assert [(similar.path, similar.claim) for similar in written.similar] == [(long.path, price)]


@pytest.mark.parametrize("in_code", [False, True])
async def test_similar_tells_prose_from_code_where_the_snippet_starts_inside_a_block(store, in_code):
    price, script = "The team plan pricing is 9 dollars a seat.", "\n".join(["echo something else"] * 99)
    ending = f"{price}\n```" if in_code else f"echo the dollars that a seat costs\n```\n\n{price}"
    ok(await store.write(note(f"```sh\n{script}\n\n{ending}")))
    written = ok(await store.write(Draft(title="Price", body="A seat costs 12 dollars."), similar=True))
    assert [similar.claim for similar in written.similar] == ([] if in_code else [price])


async def test_tidy_advises_to_edit_a_note_with_one_wrong_sentence_and_not_to_archive_it(store):
    long, short = [ok(await store.write(draft)).path for draft in (note(OLD), FACT)]
    [item] = ok(await store.tidy(kinds=["conflict"])).items
    places = {record.path: place for record, place in zip(item.records, ("first", "second"), strict=True)}
    assert {call.when: (call.method, call.arguments) for call in item.calls if call.when != "both hold"} == {
        f"the {places[short]} is right": ("edit", {"path": long}),
        f"the {places[long]} is right": ("settle", {"keep": long, "other": short}),
    }


async def test_the_brief_gives_the_sentence_that_is_contradicted(store):
    ok(await store.apply([note(OLD), FACT]))
    [line] = [line for line in ok(await store.brief()).markdown.splitlines() if "CONTRADICTS" in line]
    assert (OLD in line, NEW in line, "Monday" in line) == (True, True, False)
