"""`Store.tidy` lists what needs a look, its calls settle each item, and what was kept stays off the list."""

import json
import os
import shlex
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from memhtml._api.tools.registry import TOOLS, call
from memhtml.failures import InvalidMemory, InvalidQuery, PathNotFound
from memhtml.record import Draft, render_record
from memhtml.store import Filter, Store
from memhtml.store._review import duplicates
from memhtml.testing import Clock
from tests.access.machines import clone, new_remote, new_store
from tests.search.stores import Synonyms
from tests.support import cli, failed, git, ok

KINDS = ["conflict", "duplicate", "expired", "overdue", "unhelpful", "unread"]


def fact(name, body, **more):
    return Draft(title=name, body=body, workspace="shop", **more)


def at(name):
    return f"projects/shop/{name}.html"


@pytest.fixture
async def store(tmp_path):
    """One item of each kind but for stale citations, among records that need no look."""
    made = await new_store(tmp_path / "store")
    with Clock(datetime.now(UTC) - timedelta(days=100)):
        old = [fact("unread", "Glaze comes from Leeds."), fact("used", "Clay needs rest.")]
        ok(await made.apply([*old, fact("pinned", "Ask Ana first.", pinned=True)]))
    drafts = [
        fact("port", "The port of billing is 80."),
        fact("other-port", "The port of billing is 443."),
        fact("deploys", "Deploys happen on Fridays after the standup."),
        fact("twin", "Deploys happen on Friday, after standup"),
        fact("expired", "Merges are frozen.", expires="2020-01-01"),
        fact("overdue", "Order clay.", memory_type="task", due_at="2020-01-01", path=at("overdue")),
        fact("done", "Sweep the floor.", memory_type="task", due_at="2020-01-01", task_status="done"),
        fact("unhelpful", "Blue sells best."),
        Draft(title="Elsewhere", body="Deploys happen on Fridays after a standup.", workspace="other"),
    ]
    ok(await made.apply(drafts))
    ok(await made.read(at("used")))
    ok(await made.reinforce(at("unhelpful"), "negative"))
    return made


async def kinds(store, *where):
    return [item.kind for item in ok(await store.tidy(*where)).items]


async def test_it_lists_each_kind_best_first_and_changes_nothing(store):
    tip, found = ok(await store.tip()), ok(await store.tidy())
    assert [item.kind for item in found.items] == KINDS == list(found.counts)
    assert [item.records[0].path for item in found.items[2:]] == list(map(at, KINDS[2:]))
    assert ok(await store.tidy()) == found and ok(await store.tip()) == tip
    few = ok(await store.tidy(kinds=["unread", "expired"], limit=1))
    assert ([item.kind for item in few.items], few.counts) == (["expired"], {"expired": 1, "unread": 1})
    assert not await kinds(store, Filter(workspace="other"))
    assert isinstance(failed(await store.tidy(limit=0)), InvalidQuery)


@pytest.mark.parametrize("way", [0, -1])
async def test_the_calls_settle_their_items(store, way):
    for item in ok(await store.tidy()).items:
        chosen = [found for found in item.calls if found.method != "correct"][way]
        ok(await getattr(store, chosen.method)(**chosen.arguments))
    assert not await kinds(store)


async def test_the_commands_and_tools_that_it_names_settle_their_items(store):
    items = (await call(TOOLS["memory_tidy"], store, {})).data["items"]
    assert "if both hold: memhtml settle" in cli("tidy", "--repo", store.root, terminal=True).stdout
    for number, item in enumerate(items):
        ways = [way for way in item["calls"] if way["tool"] != "memory_correct"]
        if number % 2:
            assert cli(*shlex.split(ways[0]["command"])[1:], "--repo", store.root).status == 0
        else:
            assert not (await call(TOOLS[ways[-1]["tool"]], store, ways[-1]["arguments"])).problem
    assert cli("tidy", "--repo", store.root).data["total"] == 0


async def test_a_kept_item_stays_away_on_every_clone_until_something_changes(store, tmp_path):
    before = ok(await store.head()).get(at("unread"))
    for name in ("deploys", *KINDS[2:]):
        done = ok(await store.keep(at(name)))
    after = ok(await store.head()).get(at("unread"))
    assert (after.updated_at, after.content_hash) == (before.updated_at, before.content_hash)
    assert ok(await store.keep(at("unread"))).commit_sha is None
    git(
        store.root,
        "remote",
        "add",
        "origin",
        str(remote := new_remote(tmp_path / "r.git", "--initial-branch=main")),
    )
    ok(await store.sync())
    other = clone(remote, tmp_path / "other")
    ok(await other.sync())
    assert await kinds(other) == ["conflict"]

    ok(await other.edit(at("twin"), "standup", "standups"))
    ok(await other.update(at("expired"), expires="2021-01-01"))
    ok(await other.update(at("overdue"), due_at="2021-01-01"))
    ok(await other.undo(done.commit_sha))
    with Clock(datetime.now(UTC) + timedelta(hours=1)):
        ok(await other.reinforce(at("unhelpful"), "negative"))
    assert await kinds(other) == KINDS


async def test_what_was_kept_survives_export_and_import(store, tmp_path):
    for name in ("expired", "twin"):
        ok(await store.keep(at(name)))
    ok(await store.export_files(tmp_path / "vault"))
    other = await new_store(tmp_path / "other")
    ok(await other.import_files(tmp_path / "vault"))
    listed = await kinds(other)
    assert "overdue" in listed and not {"expired", "duplicate"} & set(listed)


@pytest.mark.skipif(
    not os.environ.get("MEMHTML_TEST_PEER"), reason="MEMHTML_TEST_PEER names no TypeScript tool"
)
async def test_the_typescript_tool_reads_a_record_that_was_edited_and_kept(store):
    ok(await store.edit(at("expired"), "Merges", "Deploys"))
    assert ok(await store.keep(at("expired"))).commit_sha
    command = [*shlex.split(os.environ["MEMHTML_TEST_PEER"]), "read", at("expired")]
    done = subprocess.run(
        command, env=os.environ | {"MEMHTML_ROOT": str(store.root)}, capture_output=True, check=True
    )
    assert json.loads(done.stdout)["data"]["gist"] == "Deploys are frozen."


async def test_keep_refuses_what_is_no_item_and_a_confined_store_sees_only_its_own(store):
    assert isinstance(failed(await store.keep(at("unread"), 'x" onload="y')), InvalidMemory)
    assert await kinds(store.confined_to("shop")) == KINDS
    assert not await kinds(outside := store.confined_to("other"))
    for item in (None, "unread-0123abcd"):
        assert isinstance(failed(await outside.keep(at("unread"), item)), PathNotFound)


async def test_a_stale_citation_comes_first_and_is_settled_by_confirming_it(store, tmp_path):
    (project := tmp_path / "project").mkdir()
    git(project, "init", "-q")
    (project / "retry.py").write_text("def retry_limit(service):\n    return 3\n")
    git(project, "add", "."), git(project, "commit", "-qm", "Start")
    store = Store(store.root, project=project)
    ok(await store.write(fact("retries", "Billing retries.", cites=["retry.py:1-2"])))
    (project / "retry.py").write_text("def retry_limit(service):\n    return 5\n")
    first = ok(await store.tidy()).items[0]
    assert first.kind == "stale" and "retry.py:1-2" in first.reason
    ok(await getattr(store, first.calls[0].method)(**first.calls[0].arguments))
    assert await kinds(store) == KINDS


async def test_the_brief_says_so_only_while_there_is_much_to_tidy(store):
    assert "At least 5 items need a look" in ok(await store.brief(workspace="shop")).markdown
    ok(await store.keep(at("expired")))
    assert "tidy" not in ok(await store.brief(workspace="shop")).markdown


async def test_two_alike_records_that_were_settled_by_keeping_both_are_no_duplicates(store):
    ok(await store.link(at("twin"), "contradicts", at("deploys")))
    assert "duplicate" not in await kinds(store)
    ok(await store.settle(at("twin"), at("deploys"), keep_both=True))
    assert "duplicate" not in await kinds(store)


async def test_vectors_follow_an_edit_and_find_a_duplicate_in_other_words(tmp_path):
    store = Store((await new_store(tmp_path / "store")).root, embedder=Synonyms())
    ok(await store.apply([fact("Ride", "The car is red."), fact("Ride", "The kiln is hot.")]))
    ok(await store.index.embed())
    assert not await kinds(store)
    ok(await store.edit(at("ride-2"), "kiln is hot", "automobile is red"))
    assert [item.reason for item in ok(await store.tidy()).items] == ["They mean nearly the same."]


def records(*texts):
    return [render_record(Draft(title="Fact", body=text)).unwrap() for text in texts]


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("Run the tests with pytest before each commit.", "Before each commit, run tests with pytest!", True),
        ("部署在周五的站会之后进行。", "部署在周五站会之后进行", True),
        ("The retry limit of billing is 3.", "The retry limit of shipping is 3.", False),
        (
            "Nightly backups of the main billing database start at 3.",
            "Nightly backups of the main billing database start at 4.",
            False,
        ),
        (
            "Run the slow browser tests before each commit.",
            "Never run the slow browser tests before each commit.",
            False,
        ),
    ],
)
def test_a_near_duplicate_has_the_same_words_and_values(one, other, alike):
    assert bool(list(duplicates.alike_in_words(records(one, other)))) == alike


def test_each_record_is_compared_with_only_a_few(monkeypatch):
    compared, share = [], duplicates._share
    monkeypatch.setattr(duplicates, "_share", lambda *pair: compared.append(1) or share(*pair))
    texts = [f"The nightly job of host {number % 300} writes its log to disk." for number in range(600)]
    assert len(list(duplicates.alike_in_words(records(*texts)))) == 300
    assert len(compared) <= 24 * len(texts)


async def test_a_fact_that_a_long_note_repeats_is_found_and_the_note_is_never_the_one_to_archive(tmp_path):
    store = await new_store(tmp_path / "store")
    filler = " ".join(f"Kiln {number} fires on day {number + 1}." for number in range(60))
    note = fact("note", f"{filler} Glaze orders go to the Leeds depot.\n\nThe retry limit is 3.")
    ok(
        await store.apply(
            [note, fact("glaze", "Glaze orders go to Leeds depot!"), fact("limit", "The retry limit is 5.")]
        )
    )
    assert "against" in ok(await store.tidy()).items[0].reason
    ok(await store.edit(at("note"), "limit is 3", "limit is 5"))
    items = ok(await store.tidy()).items
    archived = {way.arguments["path"] for item in items for way in item.calls if way.method == "archive"}
    assert ([item.kind for item in items], archived) == (["duplicate"] * 2, {at("glaze"), at("limit")})
