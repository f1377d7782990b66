import re
from datetime import UTC, datetime

import pytest

from memhtml.failures import DirtyTree, InvalidMemory, PathNotFound
from memhtml.record import Edge, parse_record
from memhtml.store import DuplicateContent, WriteConflict
from tests.store.facts import commit_by_hand, commits, edges, fact, html_of, write
from tests.support import assert_clean, failed, git, ok

YEAR = datetime.now(UTC).year


async def test_a_correction_carries_everything_over(store):
    cause = await write(store, "Cause")
    old = await write(
        store,
        "Limit",
        "The limit of billing is 3.",
        memory_type="procedural",
        workspace="billing",
        tags=["retry"],
        entities=["system:billing"],
        importance=8,
        links=[Edge("caused_by", f"/{cause}")],
    )
    holder = await write(store, "Holder", links=[Edge("part_of", f"/{old}")])
    rival = await write(store, "Rival", "The limit of billing is 4.", workspace="billing")
    reason = "the outage showed that three tries are too few, " * 3 + "so it was raised"
    done = ok(
        await store.correct(old, fact("Raised", "The limit of billing is 5.", tags=["new"]), reason=reason)
    )

    new, was = ok(await store.read(done.path)), ok(await store.read(done.archived_path))
    assert (new.path, was.path) == ("projects/billing/raised.html", f"archive/{YEAR}/{old}")
    carried = (new.memory_type, new.tags, new.entities, new.importance)
    assert carried == ("procedural", ("retry", "new"), ("system:billing",), 8)
    assert await edges(store, new.path) == [
        ("caused_by", cause),
        ("supersedes", was.path),
        ("contradicts", rival),
    ]
    assert await edges(store, holder) == [("part_of", new.path)]
    assert await edges(store, rival) == [("contradicts", was.path)]
    assert (was.status, was.superseded_by, was.valid_until) == ("archived", f"/{new.path}", new.valid_from)
    assert reason in git(store.root, "log", "-1", "--format=%B")
    assert ok(await store.doctor()).healthy
    assert_clean(store.root)


async def test_a_correction_must_say_something_new_about_an_active_record(store):
    path, other = await write(store, "One"), await write(store, "Two")
    assert failed(await store.correct(path, fact("One"))) == DuplicateContent(existing=path)
    assert failed(await store.correct(path, fact("Two"))) == DuplicateContent(existing=other)
    done = ok(await store.correct(path, fact("Three")))
    assert failed(await store.correct(path, fact("Four"))) == PathNotFound(path=path, moved_to=done.path)
    assert "archived" in str(failed(await store.correct(done.archived_path, fact("Four"))))


async def test_a_record_with_more_inbound_edges_than_a_session_takes_can_be_archived(store):
    hub = await write(store, "Hub")
    ok(await store.apply(fact(f"Spoke {n}", links=[Edge("part_of", f"/{hub}")]) for n in range(120)))
    slot = ok(await store.archive(hub, reason="done")).to
    assert len(ok(await store.head()).inbound(f"/{slot}")) == 120


async def test_a_path_that_is_archived_twice_takes_the_next_slot(store):
    slots = [ok(await store.archive(await write(store, "Same", f"Fact {n}."))).to for n in range(2)]
    assert slots == [f"archive/{year}/areas/inbox/same.html" for year in (YEAR, f"{YEAR}.2")]


async def test_linking_and_unlinking_are_idempotent(store):
    a, b = await write(store, "A"), await write(store, "B")
    before = (store.root / a).read_bytes()
    assert ok(await store.link(a, "supports", f"/{b}")).commit_sha
    assert ok(await store.link(a, "supports", b)).commit_sha is None
    assert await edges(store, a) == [("supports", b)]
    assert ok(await store.unlink(a, "supports", b)).commit_sha
    assert ok(await store.unlink(a, "supports", b)).commit_sha is None
    assert (store.root / a).read_bytes() == before


async def test_a_link_needs_two_fitting_ends(store):
    a, b = await write(store, "A"), await write(store, "B")
    task, other = [await write(store, title, memory_type="task") for title in "TU"]
    for src, rel, dst in ((a, "likes", b), (a, "supports", a), (a, "blocks", task), (task, "supports", a)):
        assert isinstance(failed(await store.link(src, rel, dst)), InvalidMemory)
    assert failed(await store.link(a, "supports", "areas/no.html")) == PathNotFound(path="areas/no.html")
    ok(await store.link(task, "blocks", other))
    assert commits(store) == 6


async def test_a_move_keeps_the_bytes_and_takes_edges_along_even_from_reserved_folders(store):
    path = await write(store, "A")
    person = "resources/people/p.html"
    commit_by_hand(store, {person: html_of("P", links=[Edge("supports", f"/{path}")])})
    before = (store.root / path).read_bytes()
    moved = ok(await store.move(path, "projects/x/"))
    assert (moved.path, moved.to) == (path, "projects/x/a.html")
    assert (store.root / moved.to).read_bytes() == before
    assert await edges(store, person) == [("supports", moved.to)]
    assert ok(await store.move(moved.to, moved.to)).commit_sha is None
    assert isinstance(failed(await store.move(person, moved.to)), WriteConflict)
    for bad in ("../x.html", "archive/x.html", "areas/x.txt", "resources/people/q.html"):
        assert isinstance(failed(await store.move(moved.to, bad)), InvalidMemory)
    assert_clean(store.root)


async def test_an_uncommitted_edit_stops_a_change_to_that_record(store):
    path = await write(store)
    (store.root / path).write_text("my edit")
    assert failed(await store.archive(path)) == DirtyTree(paths=(path,))
    assert (store.root / path).read_text() == "my edit"


@pytest.mark.parametrize(
    "save",
    [
        lambda html: "\ufeff" + html,
        lambda html: html.replace("\n", "\r\n"),
        lambda html: html.replace("\n", "\n\n").rstrip(),
        lambda html: html.replace("\n<", "\n    <"),
        lambda html: html.replace("\n", ""),
        lambda html: re.sub(r"</?\w+", lambda tag: tag[0].upper(), html),
    ],
    ids=["bom", "crlf", "blank-lines", "indented", "minified", "upper-case"],
)
async def test_a_reformatted_record_keeps_its_hash_and_its_other_bytes(store, save):
    clean, path = html_of("Saved"), "areas/saved.html"
    commit_by_hand(store, {path: save(clean)})
    assert ok(await store.write(fact("Saved"))).path == path
    other = await write(store, "Other")
    ok(await store.link(path, "supports", other))
    assert ok(parse_record((store.root / path).read_bytes())).links == (Edge("supports", f"/{other}"),)
    ok(await store.unlink(path, "supports", other))
    gained = f' data-memhtml-id="{ok(await store.read(path)).id}"'.encode()
    assert (store.root / path).read_bytes().replace(gained, b"", 1) == save(clean).encode()
    archived = ok(await store.read(ok(await store.archive(path)).to))
    assert (archived.status, archived.content_hash) == ("archived", ok(parse_record(clean)).content_hash)
    assert_clean(store.root)
