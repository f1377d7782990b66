"""A caller that is confined to some workspaces cannot tell a store that has others from one that has none."""

import inspect
import json
import re
from datetime import UTC, datetime

import pytest

from memhtml import Store
from memhtml._api.tools.registry import TOOLS, call
from memhtml.effect import Do
from memhtml.failures import DirtyTree, InvalidMemory, PathNotFound, StoreConfined
from memhtml.record import Edge
from memhtml.testing import Clock
from tests.store.facts import fact, write
from tests.support import assert_clean, failed, git, ok

SALARY, TEA = "The salary is 90000 euros.", "I like tea."
THEIRS, UNFILED, MINE = "projects/alice/salary.html", "areas/inbox/zebra.html", "projects/bob/tea.html"
MOVED, CHORE = "projects/bob/mill.html", "projects/bob/tasks/chore.html"
TRACES = re.compile("alice|zebra|90000|salary", re.IGNORECASE)


async def stock(store, *, others):
    """Bob's records and, with ``others``, records that are joined to his in every way. Gives the id of one of those."""
    await write(store, "Tea", TEA, workspace="bob")
    await write(store, "Chore", "Sweep.", workspace="bob", memory_type="task")
    await write(store, "Mill", "We buy the mill.", workspace="alice" if others else "bob")
    if not others:
        return "0123456789abcdef"
    ok(await store.move("projects/alice/mill.html", MOVED))
    links = [Edge("contradicts", f"/{MINE}")]
    theirs = ok(await store.write(fact("Salary", SALARY, workspace="alice", tags=["zebra"], links=links)))
    await write(store, "Zebra", "A zebra likes tea.", memory_type="user_preference")
    await write(
        store, "Zebra", "Feed it.", workspace="alice", memory_type="task", links=[Edge("blocks", f"/{CHORE}")]
    )
    old = await write(store, "Old zebra", "It was a zebra.", workspace="alice")
    ok(await store.link(MINE, "relates_to", old))
    ok(await store.correct(old, fact("New zebra", "It is a zebra."), reason="alice said so"))
    (store.root / "projects/alice/zebra.txt").write_text("not committed")
    return theirs.id


def calls(their_id):
    new = {"title": "Pay", "memory_type": "semantic", "body": SALARY}
    fix = {"title": "Pay", "body": "It is 5 euros.", "reason": "told"}
    for target in (
        THEIRS,
        UNFILED,
        f"id:{their_id}",
        "projects/alice/mill.html",
        f"projects/bob/../../{THEIRS}",
    ):
        yield from ((name, {"path": target}) for name in ("memory_read", "memory_history", "memory_restore"))
        yield "memory_archive", {"path": target, "reason": "gone"}
        yield "memory_update", {"path": target, "importance": 1}
        yield "memory_confirm", {"path": target}
        yield "memory_edit", {"path": target, "old": "salary", "new": "pay"}
        yield from (("memory_keep", {"path": target, **item}) for item in ({}, {"item": "unread-0123abcd"}))
        yield "memory_settle", {"keep": MINE, "other": target}
        yield "memory_correct", {"target_path": target, **fix}
        yield "memory_link", {"src_path": MINE, "rel": "supports", "dst_path": target}
        yield "memory_link", {"src_path": target, "rel": "supports", "dst_path": MINE}
        yield "memory_reinforce", {"paths": [target], "signal": "negative"}
    for place in (
        {"workspace": "alice"},
        {"path": THEIRS},
        {"path": UNFILED},
        {"workspace": "alice", "title": "Salary"},
    ):
        yield "memory_write", new | place
        yield "memory_write_batch", {"ops": [new | place]}
    for scope in (
        {},
        {"workspace": "alice"},
        {"tags": ["zebra"]},
        {"all_workspaces": True, "include_archived": True},
    ):
        yield "memory_search", {"query": "zebra salary tea", "compact": True, **scope}
    for scope in ({}, {"workspace": "alice"}, {"para": "archive"}, {"para": "areas"}):
        yield "memory_list", scope
    yield from (("memory_brief", scope) for scope in ({}, {"workspace": "alice"}))
    yield from (("memory_tidy", scope) for scope in ({}, {"workspace": "alice"}))
    yield "memory_check", {"all": True}
    yield "memory_edit", {"path": MINE, "append": "Ask about the salary."}
    yield from (("memory_read", {"path": path}) for path in (MINE, CHORE))
    yield from ((name, {}) for name in ("memory_status", "memory_sync"))
    yield "memory_write", new
    yield "memory_write_batch", {"ops": [new | {"body": "The salary is 7 euros."}], "detect_conflicts": True}
    yield "memory_correct", {"target_path": MINE, **fix}
    yield "journal_put", {"name": "plan", "type": "plan", "refs": [f"node: memory:{THEIRS}"], "body": "Ask."}
    yield "journal_verify", {}
    yield from ((name, {"name": "plan"}) for name in ("journal_promote", "journal_delete"))
    yield "memory_search", {"query": "salary euros zebra", "limit": 1, "compact": True}


def without_chance(data, their_id):
    """An answer without its ids, commits, times and folder. A content hash stays."""
    text = json.dumps(data).replace(their_id, "THEIRS")
    return re.sub(r'\b(?:[0-9a-f]{16}|[0-9a-f]{40})\b|\d{4}-\d\d-\d\dT[\d:+]+|"root": "[^"]*"', "*", text)


async def test_every_tool_answers_as_if_there_were_no_other_workspace(tmp_path, monkeypatch):
    git(tmp_path, "init", "-q", "project")
    monkeypatch.chdir(tmp_path / "project")
    crowded, alone = Store(tmp_path / "crowded"), Store(tmp_path / "alone")
    answers = []
    for store in (crowded, alone):
        ok(await store.init())
        with Clock(datetime(2031, 1, 1, tzinfo=UTC)):
            their_id, bob = await stock(store, others=store is crowded), store.confined_to("Bob")
            results = [await call(TOOLS[name], bob, arguments) for name, arguments in calls(their_id)]
        answers.append([without_chance(result.data, their_id) for result in results])
    for asked, one, other in zip(calls(""), *answers, strict=True):
        assert one == other, asked
        assert "ERR_INVALID_FLAG" not in one, asked
    takes_the_store = {"store", "index"}
    assert {name for name, _ in calls("")} >= {
        name
        for name, tool in TOOLS.items()
        if takes_the_store & inspect.signature(tool.run).parameters.keys()
    }
    theirs = ok(await crowded.read(THEIRS))
    assert (theirs.text, theirs.importance) == (SALARY, None) and ok(await crowded.doctor()).dangling == ()


async def test_nothing_that_the_library_returns_names_what_is_outside(store):
    await stock(store, others=True)
    bob = store.confined_to("bob")
    records = ok(await bob.list()).records
    seen = [
        [record.html for record in (*records, *ok(await bob.head()).records())],
        *[
            ok(await read(path))
            for read in (bob.history, bob.surroundings, bob.resolve)
            for path in (MINE, MOVED)
        ],
        *[ok(await read()) for read in (bob.counts, bob.conflicts, bob.status, bob.brief)],
        ok(await bob.search("tea")),
        ok(await bob.blockers([CHORE])),
    ]
    assert len(records) == 3 and not TRACES.search(repr(seen))
    for path in (MINE, MOVED):
        assert [event.kind for event in ok(await bob.history(path))] == ["written"]
    ok(await bob.update(MINE, importance=9))
    ok(await bob.link(MINE, "supports", MOVED))
    assert [event.kind for event in ok(await bob.history(MINE))] == ["written", "updated", "edited"]
    for refused in (bob.log(), bob.undo("HEAD"), bob.purge(MINE), bob.doctor(), bob.index.status()):
        assert isinstance(failed(await refused), StoreConfined)


async def test_hidden_edges_survive_and_follow_a_confined_change(store):
    await stock(store, others=True)
    bob = store.confined_to("bob")
    (store.root / THEIRS).write_text("an edit")
    blocked = failed(await bob.move(MINE, "projects/bob/drink.html"))
    assert isinstance(blocked, DirtyTree) and not TRACES.search(str(blocked))
    git(store.root, "checkout", "--", THEIRS)
    git(store.root, "clean", "-fq")
    assert isinstance(failed(await bob.move(MINE, "projects/alice/")), InvalidMemory)
    to = ok(await bob.move(MINE, "projects/bob/drink.html")).to
    assert [edge.href for edge in ok(await store.read(THEIRS)).links] == [f"/{to}"]
    assert [edge.href for edge in ok(await store.read(to)).links] == ["/projects/alice/new-zebra.html"]
    assert_clean(store.root)


async def test_several_workspaces_can_be_narrowed_but_not_widened(store):
    await stock(store, others=True)
    both = store.confined_to(["bob", "alice"])
    assert len(ok(await both.conflicts())) == 1 and set(ok(await both.counts()).workspaces) == {
        "alice",
        "bob",
    }
    assert ok(await both.write(fact("New"))).path == "projects/bob/new.html"
    assert ok(await both.confined_to("alice").conflicts()) == ()
    for names in ("", " ", [], ["bob", "carol"]):
        with pytest.raises(TypeError):
            both.confined_to(names)


async def test_a_transaction_is_confined_too(store):
    await stock(store, others=True)
    with Do() as fx:
        async with store.confined_to("bob").transaction(fx) as tx:
            assert isinstance(failed(await tx.read(THEIRS)), PathNotFound)
            assert not TRACES.search(repr([ok(await tx.read(MINE)), ok(await tx.list())]))
            tx.update(MINE, importance=2)
    assert tx.result.commit_sha and len(ok(await store.read(MINE)).links) == 1


async def test_a_confined_brief_names_an_argument_of_the_wrong_type(store):
    with pytest.raises(TypeError, match="where"):
        await store.confined_to("shop").brief("shop")


async def test_the_history_of_a_record_that_left_does_not_tell_what_became_of_it(store):
    written = ok(await store.write(fact("Tea", TEA, workspace="bob")))
    ok(await store.move(MINE, THEIRS))
    bob = store.confined_to("bob")

    async def histories():
        return ok(await bob.history(MINE)), await bob.history(f"id:{written.id}")

    before = await histories()
    assert [event.kind for event in before[0]] == ["written", "removed"]
    ok(await store.edit(THEIRS, old="tea", new="zebras"))
    assert await histories() == before
    git(store.root, "rm", "-q", THEIRS)
    git(store.root, "commit", "-qm", "Drop it")
    assert await histories() == before
