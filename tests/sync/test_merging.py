import pytest

from memhtml._core.format.identity import qualifier_of
from memhtml.record import Draft, Edge, set_meta
from memhtml.sync import SyncConflict
from tests.access.machines import count, new_store, read, sidecar, tip
from tests.store.facts import commit_by_hand, edges, fact, html_of, write
from tests.support import failed, git, ok
from tests.sync.pairs import LIMIT, NOTE, Pair, edit, live, snapshot


def meta(store, path, **values):
    html = (store.root / path).read_text()
    for name, value in values.items():
        html = set_meta(html, f"memhtml-{name}", value)
    commit_by_hand(store, {path: html})


async def test_five_reads_here_and_three_there_are_eight_on_both(pair):
    a, b, _ = pair
    await read(a, LIMIT, 5), await read(b, LIMIT, 3)
    ok(await a.export_state()), ok(await b.export_state())
    await pair.meet()
    ok(await a.sync())
    for store in (a, b):
        assert (await count(store, LIMIT), sidecar(store)) == (8, {LIMIT: 8})
    again = ok(await b.sync())
    assert (again.pulled, again.pushed, again.head_sha) == (0, 0, tip(a))


async def test_edits_to_one_head_merge(pair):
    a, b, _ = pair
    ok(await a.link(LIMIT, "supports", NOTE)), ok(await b.link(LIMIT, "part_of", NOTE))
    edit(a, LIMIT, 'content="ops"', 'content="retries"')
    edit(b, LIMIT, "<title>Limit", "<title>Limit &amp; \\1")
    meta(a, LIMIT, importance="9", confidence="0.90")
    meta(b, LIMIT, confidence="0.20", entity="system:queue", updated="2090-01-01")
    assert await pair.meet() == [("merged", LIMIT, None)]
    record = ok(await b.resolve(LIMIT))
    assert (record.title, record.tags, record.entities) == ("Limit & \\1", ("retries",), ("system:queue",))
    assert (record.importance, record.confidence) == (9, 0.2)
    assert sorted(await edges(b, LIMIT)) == [("part_of", NOTE), ("supports", NOTE)]


@pytest.mark.parametrize("newline", ["", "\r\n"], ids=["minified", "crlf"])
async def test_a_reformatted_record_takes_the_other_sides_link(pair, newline):
    edit(pair.a, LIMIT, "\n", newline)
    ok(await pair.b.link(LIMIT, "supports", NOTE))
    await pair.meet()
    assert await edges(pair.b, LIMIT) == [("supports", NOTE)]


async def test_edits_to_different_lines_of_one_file_merge(pair):
    a, b, _ = pair
    edit(a, LIMIT, "is 3.", "is 4."), edit(b, LIMIT, 'lang="en"', 'lang="en-GB"')
    edit(a, "README.html", "<title>A", "<title>Our"), edit(b, "README.html", "</body>", "<p>Hi</p></body>")
    await pair.meet()
    record = (await live(b))["The retry limit is 4."]
    assert 'lang="en-GB"' in record.html and (record.title, record.tags) == ("Limit", ("ops",))
    assert all(part in (b.root / "README.html").read_text() for part in ("Our", "Hi"))


@pytest.mark.parametrize("other", ["areas/kiln.html", "areas/KILN.html"])
async def test_two_records_at_one_path_both_survive_with_their_edges_and_counts(pair, other):
    sides = ((pair.a, "areas/kiln.html", "Kilns fire.", NOTE, 1), (pair.b, other, "Kilns cool.", LIMIT, 2))
    for store, path, claim, holder, reads in sides:
        await write(store, "Kiln", claim, path=path)
        ok(await store.link(holder, "relates_to", path))
        await read(store, path, reads)
    assert [kind for kind, _, _ in await pair.meet()].count("renamed") == 1
    records = await live(pair.b)
    assert {records[claim].path.lower() for _, _, claim, _, _ in sides} == {
        "areas/kiln.html",
        "areas/kiln-2.html",
    }
    for _, _, claim, holder, reads in sides:
        assert await edges(pair.b, holder) == [("relates_to", records[claim].path)]
        assert await count(pair.b, records[claim].path) == reads


async def test_two_records_archived_into_one_slot_both_survive(pair):
    for store, claim in ((pair.a, "Kilns fire."), (pair.b, "Kilns cool.")):
        slot = ok(await store.archive(await write(store, "Kiln", claim))).to
    assert await pair.meet() == [("renamed", slot.replace("/areas", ".2/areas"), slot)]
    assert ok(await pair.b.status()).archived_count == 2


async def test_an_archive_on_one_side_and_links_on_the_other_end_repointed(pair):
    slot = ok(await pair.a.archive(LIMIT)).to
    ok(await pair.b.link(NOTE, "supports", LIMIT)), ok(await pair.b.link(LIMIT, "part_of", NOTE))
    assert await pair.meet() == [("merged", slot, None), ("repointed", NOTE, None)]
    assert (await edges(pair.b, NOTE), await edges(pair.b, slot)) == (
        [("supports", slot)],
        [("part_of", NOTE)],
    )
    assert list(await live(pair.b)) == ["Note holds."]


async def test_a_correction_takes_what_the_other_side_added_to_the_old_record(pair):
    done = ok(await pair.a.correct(LIMIT, fact("Limit", "The retry limit is 5.")))
    ok(await pair.b.link(NOTE, "supports", LIMIT)), ok(await pair.b.link(LIMIT, "part_of", NOTE))
    meta(pair.b, LIMIT, entity="system:queue")
    await pair.meet()
    assert await edges(pair.b, NOTE) == [("supports", done.path)]
    assert await edges(pair.b, done.path) == [("supersedes", done.archived_path), ("part_of", NOTE)]
    assert ok(await pair.b.resolve(LIMIT)).entities == ("system:queue",)


async def test_an_archive_wins_over_a_move_and_two_moves_agree(pair):
    slot = ok(await pair.a.archive(LIMIT)).to
    ok(await pair.b.move(LIMIT, "areas/b/"))
    ok(await pair.a.move(NOTE, "areas/a/")), ok(await pair.b.move(NOTE, "areas/b/"))
    await pair.meet()
    assert ok(await pair.b.head()).paths() == (slot, "areas/a/note.html")


async def test_the_same_fact_added_twice_ends_as_one_record(pair):
    first = await write(pair.a, "Kiln", "Kilns fire.", tags=["clay"], importance=7)
    second = await write(pair.b, "Oven", "Kilns fire.", tags=["heat"], links=[Edge("part_of", f"/{LIMIT}")])
    ok(await pair.b.link(NOTE, "supports", second))
    await read(pair.a, first), await read(pair.b, second)
    assert ("deduped", first, second) in await pair.meet()
    record = (await live(pair.b))["Kilns fire."]
    assert (record.tags, record.importance, record.links) == (
        ("clay", "heat"),
        7,
        (Edge("part_of", f"/{LIMIT}"),),
    )
    assert (await edges(pair.b, NOTE), await count(pair.b, first)) == ([("supports", first)], 2)


async def test_a_fact_taken_out_of_the_archive_and_written_again_is_one_record(pair):
    slot = ok(await pair.a.archive(LIMIT)).to
    ok(await pair.a.sync()), ok(await pair.b.sync())
    git(pair.a.root, "mv", slot, LIMIT), commit_by_hand(pair.a, {})
    await write(pair.b, "Again", "The retry limit is 3.")
    await pair.meet()
    assert ok(await pair.b.head()).size == 2


async def test_deleted_counter_files_stop_no_merge(pair):
    a, b, _ = pair
    await read(a, LIMIT), ok(await a.sync()), ok(await b.sync()), await read(a, LIMIT)
    git(b.root, "rm", "-qr", ".memhtml/state"), commit_by_hand(b, {})
    await pair.meet()
    assert sidecar(b) == {LIMIT: 2}


async def test_rival_claims_get_an_edge_and_agreeing_ones_none(pair):
    red = await write(pair.a, "A", "The owner of the queue is Red.")
    blue = await write(pair.b, "B", "The owner of the queue is Blue.")
    await write(pair.b, "C", "The owner of the queue is Red. They said so.")
    assert await pair.meet() == [("contradicts", blue, red)]
    assert await edges(pair.b, blue) == [("contradicts", red)]


@pytest.mark.parametrize(
    "claims", [("The retry limit is 4.", "The retry limit is 5."), ("Never retry.", "Retry.")]
)
async def test_both_sides_may_correct_one_record(pair, claims):
    ok(await pair.a.link(NOTE, "supports", LIMIT)), ok(await pair.a.sync()), ok(await pair.b.sync())
    for store, claim in zip(pair[:2], claims, strict=True):
        slot = ok(await store.correct(LIMIT, fact("Limit", claim))).archived_path
    await pair.meet()
    records = await live(pair.b)
    senior, junior = sorted((records[claim] for claim in claims), key=lambda record: len(record.links))
    assert senior.links == (Edge("supersedes", f"/{slot}"),)
    assert junior.links == (*senior.links, Edge("contradicts", f"/{senior.path}"))
    assert sorted(await edges(pair.b, NOTE)) == sorted(("supports", it.path) for it in (senior, junior))
    assert ok(await pair.b.status()).archived_count == 1
    assert ok(await pair.b.head()).get(slot).superseded_by[1:] in (senior.path, junior.path)


async def test_the_same_correction_on_both_sides_is_one(pair):
    for store, title in ((pair.a, "Five"), (pair.b, "Limit of five")):
        slot = ok(await store.correct(LIMIT, fact(title, "The retry limit is 5."))).archived_path
    await pair.meet()
    record = (await live(pair.b))["The retry limit is 5."]
    assert (record.links, ok(await pair.b.head()).get(slot).superseded_by) == (
        (Edge("supersedes", f"/{slot}"),),
        f"/{record.path}",
    )


async def test_stores_that_were_initialised_separately_can_be_joined(pair, tmp_path):
    other = await new_store(tmp_path / "other")
    commit_by_hand(other, {".gitignore": "*.swp\n", "README.html": "Mine"})
    git(other.root, "checkout", "-q", "--orphan", "fresh"), git(other.root, "commit", "-qm", "unrelated")
    git(other.root, "branch", "-M", "main"), git(other.root, "remote", "add", "origin", str(pair.remote))
    await write(other, "Limit", "The retry limit is 3.", path=LIMIT)
    await write(other, "Note", "Mine holds.", path=NOTE)
    for store, claim in ((pair.a, "The retry limit is 4."), (other, "The retry limit is 5.")):
        ok(await store.correct(LIMIT, fact("Limit", claim)))
    await Pair(pair.a, other, pair.remote).meet()
    assert set(await live(other)) == {
        "The retry limit is 4.",
        "The retry limit is 5.",
        "Note holds.",
        "Mine holds.",
    }
    assert ok(await other.status()).archived_count == 1
    assert {"*.swp", ".memhtml/state.db"} < set((other.root / ".gitignore").read_text().split())


async def test_a_damaged_file_passes_through_and_keeps_its_path(pair):
    commit_by_hand(pair.a, {"areas/kiln.html": b"\xff<html>", NOTE: "cut sh"})
    await write(pair.b, "Kiln", path="areas/kiln.html")
    ok(await pair.a.sync()), ok(await pair.b.sync())
    assert ((pair.b.root / "areas/kiln.html").read_bytes(), (pair.b.root / NOTE).read_text()) == (
        b"\xff<html>",
        "cut sh",
    )
    assert (await live(pair.b))["Kiln holds."].path == "areas/kiln-2.html"


async def test_what_cannot_be_merged_is_reported_with_the_store_as_it_was(pair):
    a, b, remote = pair
    edit(a, LIMIT, "<p>", '<p lang="en">'), edit(b, LIMIT, "<p>", '<p lang="de">')
    git(a.root, "rm", "-q", NOTE), ok(await b.link(NOTE, "supports", LIMIT))
    commit_by_hand(a, {"notes.txt": "a\n", "areas/x.html": html_of("X")})
    commit_by_hand(b, {"notes.txt": "b\n", "areas/x.html/y.txt": ""})
    await read(a, LIMIT), await read(b, LIMIT)
    ok(await a.sync())
    before = snapshot(b)
    failure = failed(await b.sync())
    assert isinstance(failure, SyncConflict)
    assert list(failure.conflicts) == [LIMIT, NOTE, "areas/x.html", "notes.txt"]
    assert (snapshot(b), git(remote, "rev-parse", "main")) == (before, tip(a))

    git(b.root, "rm", "-qr", NOTE, "areas/x.html")
    commit_by_hand(
        b, {path: git(b.root, "show", f"origin/main:{path}") + "\n" for path in (LIMIT, "notes.txt")}
    )
    await pair.meet()
    assert await count(b, LIMIT) == 2


async def test_edges_that_do_not_fit_a_task_stay_with_the_memory_that_it_corrects(pair):
    done = ok(await pair.a.correct(LIMIT, Draft(title="Limit", body="Set the limit.", memory_type="task")))
    ok(await pair.b.link(NOTE, "supports", LIMIT))
    ok(await pair.b.link(LIMIT, "part_of", NOTE))
    await pair.meet()
    records = await live(pair.b)
    assert records["Note holds."].links == (Edge("supports", f"/{done.archived_path}"),)
    assert records["Set the limit."].links == (Edge("supersedes", f"/{done.archived_path}"),)


async def test_an_archive_holds_after_each_side_has_merged_the_other(pair):
    paths = [await write(store, title, f"{title} holds.") for store, title in ((pair.a, "A"), (pair.b, "B"))]
    for store, other in ((pair.a, pair.b), (pair.b, pair.a)):
        git(store.root, "fetch", "-q", str(other.root), "main:other")
    for store in (pair.a, pair.b):
        git(store.root, "merge", "-q", "-m", store.root.name, "other")
    for path in paths:
        ok(await pair.a.archive(path))
    ok(await pair.a.sync())
    ok(await pair.b.sync())
    assert set(await live(pair.b)) == {"The retry limit is 3.", "Note holds."}


async def test_an_edge_passes_to_each_correction_that_it_fits_as_it_would_without_a_sync(pair):
    raised = ok(await pair.a.correct(LIMIT, Draft(title="Raised", body="The retry limit is 5.")))
    done = ok(await pair.a.correct(raised.path, Draft(title="Do", body="Set the limit.", memory_type="task")))
    ok(await pair.b.link(NOTE, "supports", LIMIT))
    await pair.meet()
    assert (await live(pair.b))["Note holds."].links == (Edge("supports", f"/{done.archived_path}"),)


async def test_changed_fields_pass_to_a_correction_that_does_not_state_its_own(pair):
    meta(pair.a, LIMIT, importance="9", confidence="0.90")
    edit(pair.a, LIMIT, "<title>Limit", "<title>Retries"), edit(pair.a, LIMIT, '"ops"', '"queue"')
    draft = fact("Limit", "The retry limit is 5.", confidence=0.4, tags=["ops"])
    done = ok(await pair.b.correct(LIMIT, draft))
    await pair.meet()
    record = ok(await pair.b.resolve(done.path))
    assert (record.title, record.importance, record.confidence, record.tags) == (
        "Retries",
        9,
        0.4,
        ("queue",),
    )


async def test_a_fact_moved_to_a_workspace_and_written_there_is_one_record(pair):
    claim = ok(await pair.a.read(LIMIT)).text
    moved = ok(await pair.a.move(LIMIT, "projects/shop/")).to
    ok(await pair.b.write(Draft(title="Again", body=claim, workspace="shop", tags=["late"])))
    await pair.meet()
    [record] = [it for it in ok(await pair.b.head()).records() if it.text == claim]
    assert record.path in (moved, "projects/shop/again.html") and "late" in record.tags


@pytest.mark.parametrize("corrections", [1, 2])
async def test_a_correction_follows_the_other_sides_move(pair, corrections):
    ok(await pair.a.move(LIMIT, "projects/blog/"))
    ok(await pair.a.write(Draft(title="New", body="It has the name.", workspace="blog")))
    path = LIMIT
    for number in range(corrections):
        path = ok(await pair.b.correct(path, Draft(title="New", body=f"Correction{number} holds."))).path
    await pair.meet()
    found = await live(pair.b)
    assert found[f"Correction{corrections - 1} holds."].path.startswith("projects/blog/new-")
    assert found["It has the name."].path == "projects/blog/new.html"


async def test_two_moves_of_a_qualified_copy_agree(pair):
    path = await write(pair.a, "Copy", ok(await pair.a.read(LIMIT)).text, workspace="shop")
    ok(await pair.a.sync()), ok(await pair.b.sync())
    ok(await pair.a.move(path, "projects/blog/")), ok(await pair.b.move(path, "projects/wiki/"))
    await pair.meet()
    assert qualifier_of(ok(await pair.b.read("projects/blog/copy.html"))) == "blog"
