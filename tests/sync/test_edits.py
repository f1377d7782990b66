"""A sync joins edits to different lines, and keeps both sides of any others."""

import pytest

from memhtml._core.counters.usage import usage_of
from memhtml.record import Draft
from tests.access.machines import clone, new_remote, new_store
from tests.support import git, ok
from tests.sync.pairs import Pair, live

PATH = "areas/runbook.html"
TEXT = "The retry limit is 3.\n\n- drain\n- stop\n- start"
MARKUP = "<p><mark>The retry limit is 3.</mark></p><ul><li>drain</li><li>stop</li><li>start</li></ul>"


async def pair_with(tmp_path, **content):
    a, remote = await new_store(tmp_path / "a"), new_remote(tmp_path / "remote.git", "--initial-branch=main")
    git(a.root, "remote", "add", "origin", str(remote))
    ok(await a.write(Draft(title="Runbook", path=PATH, **content)))
    ok(await a.sync())
    return Pair(a, clone(remote, tmp_path / "b"), remote)


@pytest.fixture
async def pair(tmp_path):
    return await pair_with(tmp_path, body=TEXT)


@pytest.mark.parametrize("content", [{"body": TEXT}, {"article_html": MARKUP}], ids=["prose", "markup"])
async def test_edits_of_neighbouring_lines_and_two_appends_are_all_kept(tmp_path, content):
    pair = await pair_with(tmp_path, **content)
    ok(await pair.a.edit(PATH, "drain", "drain it"))
    ok(await pair.b.edit(PATH, "stop", "halt"))
    ok(await pair.a.edit(PATH, append="From a."))
    ok(await pair.b.edit(PATH, append="From b."))
    assert await pair.meet() == [("merged", PATH, None)]
    [record] = (await live(pair.b)).values()
    *blocks, one, other = record.text.split("\n\n")
    assert blocks == ["The retry limit is 3.", "- drain it\n- halt\n- start"]
    assert {one, other} == {"From a.", "From b."}
    assert record.stated_hash == record.content_hash
    assert ("<li>halt</li>" in record.html) == ("article_html" in content)


async def test_two_edits_of_one_line_become_a_conflict_whose_sides_both_have_the_other_edits(pair):
    ok(await pair.a.edit(PATH, "3", "5"))
    ok(await pair.b.edit(PATH, "3", "7"))
    ok(await pair.b.edit(PATH, "stop", "halt"))
    await pair.meet()
    [conflict] = ok(await pair.b.conflicts())
    assert {conflict.newer.text, conflict.older.text} == {
        TEXT.replace("stop", "halt").replace("3", n) for n in "57"
    }
    assert conflict.newer.id != conflict.older.id
    ok(await pair.b.settle("areas/runbook-2.html", PATH))
    ok(await pair.b.sync())
    ok(await pair.a.sync())
    assert [record.path for record in (await live(pair.a)).values()] == ["areas/runbook-2.html"]


async def test_a_purge_takes_both_sides_of_a_clash(pair):
    ok(await pair.a.edit(PATH, "3", "5"))
    ok(await pair.b.edit(PATH, "3", "7"))
    await pair.meet()
    ok(await pair.b.purge(PATH))
    assert "retry limit" not in git(pair.b.root, "log", "-p", "main")


async def test_a_task_gets_both_lines_and_is_marked_for_revision_until_it_is_edited(tmp_path):
    pair = await pair_with(tmp_path, body=TEXT, memory_type="task")
    ok(await pair.a.edit(PATH, "stop", "pause"))
    ok(await pair.b.edit(PATH, "stop", "halt"))
    await pair.meet()
    record = ok(await pair.b.read(PATH))
    assert {"- pause", "- halt"} < set(record.text.split("\n")) and record.needs_revision
    ok(await pair.b.edit(PATH, "- pause\n", ""))
    assert not ok(await pair.b.read(PATH)).needs_revision


async def test_an_edit_passes_to_the_other_sides_correction_where_that_left_the_line_alone(pair):
    ok(await pair.a.edit(PATH, "stop", "halt"))
    ok(await pair.a.edit(PATH, "limit is", "limit was"))
    done = ok(await pair.b.correct(PATH, Draft(title="Runbook", body=TEXT.replace("3", "5"))))
    await pair.meet()
    [record] = (await live(pair.b)).values()
    assert record.text == TEXT.replace("3", "5").replace("stop", "halt")
    assert ok(await pair.b.read(done.archived_path)).claim == "The retry limit was 3."


async def test_an_edit_follows_a_move_and_meets_the_other_sides_new_claim(pair):
    ok(await pair.a.edit(PATH, "retry", "queue"))
    ok(await pair.b.move(PATH, "areas/ops/"))
    ok(await pair.b.edit("areas/ops/runbook.html", "stop", "halt"))
    ok(await pair.b.write(Draft(title="Queue", body="The queue limit is 9.")))
    await pair.meet()
    [conflict] = ok(await pair.b.conflicts())
    assert {conflict.newer.claim, conflict.older.claim} == {"The queue limit is 3.", "The queue limit is 9."}


async def test_one_clones_counts_follow_the_others_edit(pair):
    ok(await pair.b.reinforce(PATH, "positive"))
    edited = ok(await pair.a.edit(PATH, "stop", "halt"))
    for store in (pair.a, pair.b, pair.a):
        ok(await store.sync())
    for store in (pair.a, pair.b):
        assert usage_of(store.root, [(PATH, edited.content_hash)])[PATH].reinforcement_count == 1
