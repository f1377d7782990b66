"""An undo survives a sync, whatever the other side did to the records that it takes back."""

import pytest

from memhtml.session import Archive, Link, append_requests, land_session
from memhtml.testing import Fail, inject
from tests.access.machines import tip
from tests.store.facts import fact, write
from tests.support import failed, git, ok
from tests.sync.pairs import LIMIT, NOTE, live

CHANGES = {
    "write": lambda store: store.write(fact("Kiln")),
    "correct": lambda store: store.correct(LIMIT, fact("Limit", "The retry limit is 5.")),
    "archive": lambda store: store.archive(LIMIT),
    "move": lambda store: store.move(LIMIT, "areas/moved.html"),
    "update": lambda store: store.update(LIMIT, importance=9, tags=["new"]),
    "link": lambda store: store.link(LIMIT, "supports", NOTE),
}


def state(records):
    return {
        claim: (it.path, it.importance, it.tags, it.links, it.superseded_by) for claim, it in records.items()
    }


@pytest.mark.parametrize("change", CHANGES)
async def test_an_undo_holds_against_a_clone_that_had_the_change_and_edited_its_records(pair, change):
    a, b, _ = pair
    before = state(await live(a))
    ok(await CHANGES[change](a))
    commit = tip(a)
    ok(await a.sync()), ok(await b.sync()), ok(await a.undo(commit))
    for record in (await live(b)).values():
        ok(await b.update(record.path, confidence=0.25))
    await pair.meet()
    assert state(await live(b)) == before
    assert (await live(b))["Note holds."].confidence == 0.25


async def test_a_change_that_a_merge_brought_in_can_be_undone_on_the_other_clone(pair):
    a, b, _ = pair
    ok(await a.correct(LIMIT, fact("Limit", "The retry limit is 5.")))
    commit = tip(a)
    await write(b, "Kiln")
    await pair.meet()
    ok(await b.undo(commit)), ok(await b.sync()), await write(a, "Glaze"), ok(await a.sync())
    assert set(await live(a)) == {"The retry limit is 3.", "Note holds.", "Kiln holds.", "Glaze holds."}


async def test_an_import_and_a_session_commit_can_be_undone_on_another_clone(pair, tmp_path):
    a, b, _ = pair
    (notes := tmp_path / "notes").mkdir()
    (notes / "kiln.md").write_text("# Kiln\n\nThe kiln is hot. See [[glaze]].\n")
    (notes / "glaze.md").write_text("# Glaze\n\nThe glaze is blue. See [[kiln]].\n")
    before, start = state(await live(a)), tip(a)
    ok(await a.import_files(notes))
    ops = [fact("Clay"), Link(NOTE, "supports", "/areas/inbox/clay.html"), Archive(LIMIT, "", "")]
    ok(await append_requests(a.root, "s", ops, start=True))
    assert ok(await land_session(a.root, "s", "tidy")).outcome.kind == "committed"
    made = git(a.root, "rev-list", f"{start}..").split()
    ok(await a.sync()), ok(await b.sync())
    for commit in made:
        ok(await b.undo(commit))
    ok(await b.sync()), ok(await a.sync())
    assert state(await live(a)) == before and ok(await a.doctor()).healthy


async def test_undoing_a_part_of_a_pull_holds_on_both_clones(pair, monkeypatch):
    a, b, _ = pair
    monkeypatch.setattr("memhtml.sync._pull.PART_SIZE", 1)
    ok(await a.apply([fact("Clay"), fact("Kiln")])), ok(await a.sync())
    with inject(Fail(before="swap", skip=1)):
        failed(await b.sync())
    assert "pull part" in ok(await b.undo("HEAD")).subject
    ok(await b.sync()), ok(await a.sync())
    assert set(await live(a)) == {"The retry limit is 3.", "Note holds.", "Kiln holds."}
    assert tip(a) == tip(b) and ok(await a.doctor()).healthy


MEANWHILE = {
    "update": lambda store, path: store.update(path, importance=9),
    "move": lambda store, path: store.move(path, "areas/moved.html"),
    "correct": lambda store, path: store.correct(path, fact("Reworded", "Retries were cut, as agreed.")),
}


@pytest.mark.parametrize(("change", "holder"), [("update", True), ("correct", True), ("move", False)])
async def test_a_conflict_that_was_settled_by_keeping_both_does_not_come_back(pair, change, holder):
    a, b, _ = pair
    rival = await write(a, "Other limit", "The retry limit is 5.")
    ok(await a.sync()), ok(await b.sync())
    assert len(ok(await b.conflicts())) == 1
    ok(await a.settle(rival, LIMIT, keep_both=True))
    ok(await MEANWHILE[change](b, rival if holder else LIMIT))
    await pair.meet()
    assert ok(await b.conflicts()) == ()


@pytest.mark.parametrize("settler", ["a", "b", None])
async def test_nor_does_it_come_back_with_a_duplicate_from_the_other_clone(pair, settler):
    for store in (pair.a, pair.b):
        rival = await write(store, "Other limit", "The retry limit is 5.")
    if settler:
        ok(await getattr(pair, settler).settle(rival, LIMIT, keep_both=True))
    await write(pair.a, "Kiln")
    await pair.meet()
    assert len(ok(await pair.b.conflicts())) == (0 if settler else 1)


@pytest.mark.parametrize("holder", [True, False])
async def test_an_edge_that_was_removed_does_not_come_back_with_a_correction(pair, holder):
    a, b, _ = pair
    ok(await a.link(NOTE, "supports", LIMIT)), ok(await a.sync()), ok(await b.sync())
    ok(await a.unlink(NOTE, "supports", LIMIT))
    ok(await MEANWHILE["correct"](b, NOTE if holder else LIMIT))
    await pair.meet()
    assert [edge.rel for it in (await live(b)).values() for edge in it.links] == ["supersedes"]
