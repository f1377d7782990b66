"""A record has an id for life, which stands for its path everywhere."""

import json
import re
from datetime import UTC, datetime

import pytest

from memhtml._core.format.html.limits import MAX_RECORD_BYTES
from memhtml._core.os.authorship import acting_as
from memhtml.effect import Do
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.record import Edge, parse_record, render_record
from memhtml.testing import Clock
from tests.access.machines import new_store
from tests.access.test_peer import needs_peer, peer
from tests.purge.leaks import left_in
from tests.store.facts import commit_by_hand, edges, fact, html_of, write
from tests.support import cli, failed, git, ok
from tests.sync.pairs import LIMIT, NOTE, edit, live

OLD = "projects/ops/old.html"


@pytest.fixture
def store(pair):
    return pair.a


@pytest.fixture
def one_second():
    with Clock(datetime(2031, 3, 1, tzinfo=UTC)):
        yield


async def at(store, path):
    return ok(await store.head()).get(path)


async def named(store, path):
    return f"id:{(await at(store, path)).id}"


async def kinds(store, target):
    return [event.kind for event in ok(await store.history(target))]


async def last_logged(store):
    return [(event.kind, event.path) for event in ok(await store.log(limit=1)).changes[0].events]


def rename(store, path, to, old="", new=""):
    text = (store.root / path).read_text()
    (store.root / path).unlink()
    commit_by_hand(store, {to: text.replace(old, new)})


async def test_an_id_lasts_through_every_change_and_stands_for_the_path(store):
    written = ok(await store.write(fact("Kiln", "The kiln is hot.")))
    target = f"id:{written.id}"
    assert re.fullmatch("[0-9a-f]{16}", written.id)
    assert written.content_hash == ok(render_record(fact("Kiln", "The kiln is hot."))).content_hash
    again = ok(await store.write(fact("Again", "The kiln is hot.")))
    assert (again.deduped, again.id) == (True, written.id)

    linked = ok(await store.link(target, "supports", await named(store, NOTE)))
    assert (linked.src_path, linked.dst_path) == (written.path, NOTE)
    holder = await write(store, "Holder", links=[Edge("part_of", target)])
    results = [
        ok(await store.update(target, importance=9)),
        ok(await store.move(target, "projects/pots/")),
        ok(await store.archive(target)),
        ok(await store.restore(target)),
    ]
    assert {result.id for result in results} == {written.id}
    assert await edges(store, holder) == [("part_of", "projects/pots/kiln.html")]
    ok(await store.unlink(target, "supports", await named(store, NOTE)))
    ok(await store.undo(results[0].commit_sha))
    rename(store, "projects/pots/kiln.html", "areas/oven.html", "The kiln is hot.", "Mind your fingers.")
    record = ok(await store.read(target.upper()))
    assert (record.path, record.id, record.links, record.importance) == (
        "areas/oven.html",
        written.id,
        (),
        None,
    )
    assert ok(await store.reinforce(target, "positive")).bumped == ("areas/oven.html",)


@pytest.mark.parametrize("target", ["id:0123456789abcdef", "id:", "id:'; --", "id:\0", "id:\udc80", "id:-S"])
async def test_an_unknown_id_is_not_found(store, target):
    for result in (store.read(target), store.history(target), store.resolve(target), store.archive(target)):
        assert failed(await result) == PathNotFound(path=target)


async def test_a_draft_cannot_choose_an_id(store):
    data = (("memhtml-id", (await at(store, NOTE)).id),)
    assert isinstance(failed(await store.write(fact(article_data=data))), InvalidMemory)


async def test_a_correction_has_a_new_id_and_is_found_by_the_one_that_it_replaces(store):
    old = await at(store, LIMIT)
    done = ok(await store.correct(f"id:{old.id}", fact("Limit", "The retry limit is 5.")))
    new = await at(store, done.path)
    assert old.id == done.replaces == new.replaces != new.id == done.id
    [event] = ok(await store.log(limit=1)).changes[0].events
    assert (event.id, event.other_id) == (new.id, old.id)
    # Now no edge joins them.
    rename(store, done.archived_path, "archive/2020/areas/was.html")
    rename(store, done.path, "areas/now.html")
    assert ok(await store.resolve(f"id:{old.id}")).path == "areas/now.html"
    assert await kinds(store, f"id:{new.id}") == ["written", "archived", "corrected", "moved", "moved"]


async def test_a_stranger_in_an_old_archive_slot_does_not_lead_to_anothers_correction(store):
    done = ok(await store.correct(LIMIT, fact("Five", "The retry limit is 5.")))
    last = ok(await store.archive(done.path)).to
    ok(await store.move(ok(await store.restore(done.archived_path)).to, "projects/ops/"))
    slot = ok(await store.archive(await write(store, "Stranger", path=LIMIT))).to
    assert slot == done.archived_path
    assert ok(await store.resolve(slot)).path == slot
    assert await kinds(store, last) == ["corrected", "archived"]


async def test_a_transaction_takes_ids_and_shows_the_id_that_a_new_record_lands_with(store):
    target = await named(store, LIMIT)
    with Do() as fx:
        async with store.transaction(fx) as tx:
            handle = tx.write(fact("New"))
            seen = ok(await tx.read(handle)).id
            tx.move(target, "projects/ops/")
            tx.link(target, "supports", f"id:{seen}")
    assert tx.result.ids == {handle: seen}
    assert await edges(store, "projects/ops/limit.html") == [("supports", tx.result.paths[handle])]
    events = ok(await store.log(limit=1)).changes[0].events
    assert {event.id for event in events} == {seen, target[3:]}


async def test_the_log_gives_the_id_of_an_edges_target_and_history_each_author(store):
    with acting_as("editor"):
        ok(await store.link(LIMIT, "supports", NOTE))
    [event] = ok(await store.log(limit=1)).changes[0].events
    assert (event.id, event.other_id) == ((await at(store, LIMIT)).id, (await at(store, NOTE)).id)
    git(store.root, "config", "user.name", "Ana")
    edit(store, LIMIT, "is 3.", "is 4.")
    assert [event.author for event in ok(await store.history(LIMIT))] == ["python", "editor", "Ana"]


async def test_the_commands_take_and_show_ids(store):
    def run(*arguments):
        return cli(*arguments, "--repo", store.root).data

    target = f"id:{run('write', '--title', 'Kiln', '--type', 'semantic', '--claim', 'It is hot.')['id']}"
    assert f"id:{run('move', target, 'projects/pots/')['id']}" == f"id:{run('read', target)['id']}" == target
    assert [(event["kind"], event["author"]) for event in run("history", target)["events"]] == [
        ("written", "cli"),
        ("moved", "cli"),
    ]
    assert target[3:] in json.dumps(run("list")) and target[3:] in json.dumps(run("search", "hot"))
    assert run("purge", target)["paths"] == ["areas/inbox/kiln.html", "projects/pots/kiln.html"]


async def test_an_older_record_gains_the_same_id_on_every_clone_and_only_when_it_is_changed(pair):
    a, b, _ = pair
    commit_by_hand(a, {OLD: html_of("Old"), "areas/untouched.html": html_of("Untouched")})
    ok(await a.link(NOTE, "supports", OLD)), ok(await a.sync()), ok(await b.sync())
    assert ok(await a.update(OLD, tags=[])).id is ok(await a.write(fact("Old", workspace="ops"))).id is None
    gained = ok(await a.update(OLD, importance=8))
    assert gained.id and gained.id == ok(await b.move(OLD, "projects/other/")).id
    await pair.meet()
    merged = ok(await b.read(f"id:{gained.id}"))
    assert (merged.path, merged.importance, merged.former_ids) == ("projects/other/old.html", 8, ())
    undone = ok(await b.undo(gained.commit_sha))
    assert (await at(b, undone.paths[0])).id == gained.id
    assert (await at(b, "areas/untouched.html")).id is None


async def test_an_older_record_that_gained_two_ids_answers_to_both(pair):
    a, b, _ = pair
    commit_by_hand(a, {OLD: html_of("Old")}), ok(await a.sync()), ok(await b.sync())
    edit(a, OLD, "Old holds.", "Old still holds.")
    first, second = ok(await a.update(OLD, importance=8)).id, ok(await b.update(OLD, tags=["x"])).id
    await pair.meet()
    assert first != second and ok(await b.read(f"id:{first}")) == ok(await b.read(f"id:{second}"))


async def test_older_records_of_one_text_and_second_gain_different_ids(store, one_second):
    slot = f"archive/2031/{OLD}"
    commit_by_hand(store, {OLD: html_of("Old"), slot: html_of("Old")})
    first = ok(await store.archive(OLD)).id
    assert first != ok(await store.restore(slot)).id
    assert ok(await store.doctor()).healthy


async def test_a_record_with_no_room_for_an_id_can_still_be_moved(store):
    html = html_of("Full")
    commit_by_hand(store, {OLD: html + " " * (MAX_RECORD_BYTES - len(html))})
    assert ok(await store.move(OLD, "projects/ops/full.html")).id is None


async def test_a_fact_that_two_clones_wrote_answers_to_both_ids(pair):
    a, b, _ = pair
    ids = [ok(await store.write(fact(title, "It is the same."))).id for store, title in ((a, "A"), (b, "B"))]
    await pair.meet()
    ok(await a.sync())
    kept = (await live(a))["It is the same."]
    assert {kept.id, *kept.former_ids} == set(ids)
    for store in (a, b):
        assert [ok(await store.read(f"id:{known}")) for known in ids] == [kept, kept]
    assert (await kinds(a, kept.path)).count("written") == 2


async def test_a_change_follows_a_duplicate_that_a_merge_dropped_without_keeping_its_id(pair):
    a, b, _ = pair
    kept, dropped = await write(a, "A", "It is the same."), await write(b, "B", "It is the same.")
    git(a.root, "pull", "-q", "--no-rebase", "--no-commit", str(b.root), "main")
    git(a.root, "rm", "-qf", dropped), git(a.root, "commit", "-qm", "merge as release 1.1 does")
    updated = ok(await b.update(dropped, importance=9))
    await pair.meet()
    record = ok(await b.read(f"id:{updated.id}"))
    assert (record.path, record.importance) == (kept, 9)


async def test_ids_survive_export_and_import_and_a_second_copy_gets_its_own(store, tmp_path):
    commit_by_hand(store, {OLD: html_of("Old")})
    done = ok(await store.correct(LIMIT, fact("Limit", "The retry limit is 5.")))
    ok(await store.export_files(tmp_path / "out"))
    other = await new_store(tmp_path / "other")
    ok(await other.import_files(tmp_path / "out"))
    for path in (NOTE, done.path, done.archived_path):
        ours, theirs = await at(store, path), await at(other, path)
        assert ours.id and (ours.id, ours.replaces) == (theirs.id, theirs.replaces)
    assert (await at(other, OLD)).id == ok(await store.update(OLD, importance=3)).id

    ok(await store.move(NOTE, "projects/moved/"))
    size = ok(await store.head()).size
    ok(await store.import_files(tmp_path / "out"))
    assert ok(await store.head()).size == size
    ok(await store.import_files(tmp_path / "out", workspace="copy"))
    assert ok(await store.head()).size == 2 * size and ok(await store.doctor()).healthy
    copies = {record.claim: record for record in ok(await store.head()).records() if "/copy/" in record.path}
    assert copies["The retry limit is 5."].replaces == copies["The retry limit is 3."].id != done.replaces


async def test_a_record_that_two_clones_imported_is_one_wherever_either_has_put_it(pair, tmp_path):
    source = await new_store(tmp_path / "source")
    written = ok(await source.write(fact("Shared")))
    ok(await source.export_files(tmp_path / "out"))
    for store in (pair.a, pair.b):
        ok(await store.import_files(tmp_path / "out"))
    slot = ok(await pair.a.archive(written.path)).to
    await pair.meet()
    record = ok(await pair.b.read(f"id:{written.id}"))
    assert (record.path, record.status) == (slot, "archived") and "Shared holds." not in await live(pair.b)


@pytest.mark.parametrize("text", ["The retry limit is 3.", "It was a template."])
async def test_doctor_parts_a_copy_from_the_file_that_had_the_id_first(store, text):
    original, copy = await at(store, LIMIT), "areas/a-copy.html"
    target = f"id:{original.id}"
    commit_by_hand(store, {copy: original.html.replace(original.claim, text)})
    assert await last_logged(store) == [("written", copy)]
    report = ok(await store.doctor())
    assert not report.healthy and report.shared_ids == {original.id: (copy, LIMIT)}
    for result in (store.read(target), store.archive(target), store.purge(target, dry_run=True)):
        assert failed(await result).shared_by == (copy, LIMIT)
    assert ok(await store.purge(LIMIT, dry_run=True)).paths == (LIMIT,)
    moved = ok(await store.move(copy, "areas/b-copy.html")).to

    report = ok(await store.doctor(fix=True))
    assert report.healthy and report.repaired.parted == (moved,)
    assert ok(await store.read(target)) == original
    assert ok(await store.resolve(copy)).path == moved
    assert await kinds(store, await named(store, moved)) == ["written", "moved", "edited"]
    assert ok(await store.purge(moved, dry_run=True)).paths == (copy, moved)
    ok(await store.purge(LIMIT))
    assert (await at(store, moved)).claim == text


async def test_undoing_a_copy_never_archives_the_original(store):
    commit_by_hand(store, {"areas/copy.html": (await at(store, LIMIT)).html.replace("is 3", "is 4")})
    copied = git(store.root, "rev-parse", "HEAD")
    git(store.root, "rm", "-q", "areas/copy.html"), git(store.root, "commit", "-qm", "tidy")
    failed(await store.undo(copied))
    assert await at(store, LIMIT)


@pytest.mark.parametrize("commits", [1, 2])
async def test_a_rename_by_hand_with_new_text_is_one_story(pair, commits):
    a, b, _ = pair
    html, to = (
        (await at(a, LIMIT)).html.replace("The retry limit is 3.", "Give up in time."),
        "areas/new.html",
    )
    (a.root / LIMIT).unlink()
    if commits == 2:
        commit_by_hand(a, {})
    commit_by_hand(a, {to: html})
    told = ["moved"] if commits == 1 else ["removed", "written"]
    assert await last_logged(a) == [(told[-1], to)]
    assert await kinds(a, LIMIT) == await kinds(a, to) == ["written", *told]
    ok(await b.update(LIMIT, importance=9))
    await pair.meet()
    assert ok(await b.resolve(LIMIT)) == await at(b, to) and (await at(b, to)).importance == 9
    ok(await b.purge(to))
    assert not left_in(b, ["The retry limit is 3.", "Give up in time."])


async def test_purge_names_a_record_with_no_id_that_it_cannot_be_sure_of(store):
    commit_by_hand(store, {OLD: html_of("Old")})
    rename(store, OLD, "projects/other/old.html", "Old holds.", "Nothing of that is left.")
    assert await last_logged(store) == [("written", "projects/other/old.html"), ("removed", OLD)]
    assert isinstance(failed(await store.resolve(OLD)), PathNotFound)
    preview = ok(await store.purge("projects/other/old.html", dry_run=True))
    assert preview.paths == ("projects/other/old.html",) and OLD in preview.warnings[0]
    assert ok(await store.purge(OLD, dry_run=True)).paths == (OLD,)


@pytest.mark.parametrize("has_id", [True, False])
async def test_a_purge_spares_the_same_text_and_second_in_another_workspace_of_any_clone(
    pair, one_second, has_id
):
    async def written(store, workspace):
        if has_id:
            return await write(store, "Diet", "I am vegetarian.", workspace=workspace)
        commit_by_hand(
            store, {(path := f"projects/{workspace}/diet.html"): html_of("Diet", "I am vegetarian.")}
        )
        return path

    a, b, _ = pair
    new = ok(await a.correct(await written(a, "ann"), fact("Diet", "I am vegan."))).path
    ok(await a.sync()), ok(await b.sync())
    others = [await written(a, "bob"), await written(b, "cat")]
    ok(await a.purge(new, push=True)), ok(await b.adopt())
    assert [path for path in ok(await b.head()).paths() if "diet" in path] == others


async def test_a_purge_leaves_none_of_the_records_ids(store):
    target = await named(store, LIMIT)
    ok(await store.link(NOTE, "supports", target))
    done = ok(await store.correct(target, fact("Five", "The retry limit is 5.")))
    ok(await store.update(NOTE, importance=3))
    ok(await store.purge(target))
    assert not left_in(store, [target[3:]])
    assert ok(parse_record((store.root / done.path).read_bytes())).id == done.id


@needs_peer
async def test_the_typescript_tool_indexes_every_kind_of_id_and_keeps_it_when_it_archives(pair):
    a, b, _ = pair
    await write(a, "A", "It is the same."), await write(b, "B", "It is the same.")
    done = ok(await b.correct(LIMIT, fact("Limit", "The retry limit is 5.")))
    await pair.meet()
    peer(b, "index", "rebuild")
    assert {file["path"] for file in peer(b, "list")["files"]} == {
        kept.path for kept in (await live(b)).values()
    }
    assert [peer(b, "read", record.path)["warnings"] for record in (await live(b)).values()] == [[]] * 3
    peer(b, "archive", done.path, "--reason", "old")
    assert ok(await b.read(f"id:{done.id}")).archived
