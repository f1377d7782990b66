"""Workspaces stay apart, edges are added only where they are sure, and records are updated and restored."""

import json
import unicodedata
from pathlib import Path

import pytest

from memhtml._core.format.claims.contradictions import surely_contradict
from memhtml._core.format.identity import qualifier_of
from memhtml._core.format.paths import workspace_folder
from memhtml.failures import InvalidMemory
from memhtml.store import DuplicateContent
from tests.store.facts import edges, fact, write
from tests.support import assert_clean, failed, git, ok


async def listed(store, **filters):
    return [record.path for record in ok(await store.list(**filters)).records]


def test_a_workspace_has_one_folder_of_its_own():
    assert {workspace_folder(name) for name in ("Café API", "cafe_api", "CAFE/api", "cafe.api")} == {
        "cafe-api"
    }
    folders = [
        workspace_folder(name) for name in ("склад", "магазин", "C", "C++", "C#", "🙂", "a" * 90, "a" * 91)
    ]
    assert len(set(folders)) == len(folders)
    assert list(map(workspace_folder, folders)) == folders


@pytest.mark.parametrize("names", [("shop", "blog"), ("склад", "магазин"), ("C++", "C#")])
async def test_each_workspace_keeps_its_copy(store, names):
    paths = [await write(store, "Tests", "Tests run with pytest.", workspace=name) for name in names]
    for name, path in zip(names, paths, strict=True):
        assert await write(store, "Again", "Tests run with pytest.", workspace=name) == path
        assert await listed(store, workspace=name) == [path]
        assert [hit.record.path for hit in ok(await store.search("pytest", workspace=name)).hits] == [path]


async def test_rivals_and_last_wins_stay_in_their_workspace(store):
    shop = await write(store, "Branch", "The default branch is main.", workspace="shop")
    draft = fact("Branch", "The default branch is trunk.", workspace="blog")
    [blog] = ok(await store.apply([draft], consolidate="last-wins")).results
    assert (await edges(store, blog.path), await listed(store, workspace="shop")) == ([], [shop])


async def test_a_move_keeps_the_facet_true_and_refuses_a_duplicate(store):
    await write(store, workspace="shop")
    second = await write(store, workspace="blog")
    assert isinstance(failed(await store.move(second, "projects/shop/other.html")), InvalidMemory)
    moved = ok(await store.read(ok(await store.move(second, "projects/wiki/")).to))
    assert (qualifier_of(moved), moved.text) == ("wiki", "A fact holds.")


async def test_a_duplicate_adds_its_labels_and_tags_match_in_any_case(store):
    path = await write(store, "Café", "Café opens early.", tags=["Billing"])
    again = fact("Café", unicodedata.normalize("NFD", "Café opens early."), tags=["billing", "food"])
    written = ok(await store.write(again))
    assert (written.path, written.deduped, written.commit_sha) == (path, True, ok(await store.tip()))
    assert ok(await store.read(path)).tags == ("Billing", "food")
    assert await listed(store, tag="BILLING") == [path]
    assert [hit.record.path for hit in ok(await store.search("early", tags=["billing"])).hits] == [path]


async def test_indentation_makes_another_fact(store):
    assert await write(store, body="Use:\na:\n  b: 1\n  c: 2") != await write(
        store, body="Use:\na:\n  b: 1\nc: 2"
    )


@pytest.mark.parametrize("name", ["conflicts.json", "more-conflicts.json"])
async def test_edges_join_conflicts_and_spare_compatible_claims(store, name):
    pairs = json.loads((Path(__file__).parent / "fixtures" / name).read_text())
    joined = {}
    for kind in ("conflicts", "compatible"):
        old, new = [
            ok(await store.apply([fact(text, text) for text in texts])).results
            for texts in zip(*(pair.values() for pair in pairs[kind]), strict=True)
        ]
        joined[kind] = sum(a.path in b.contradicts for a, b in zip(old, new, strict=True)) / len(old)
    assert joined["conflicts"] >= 0.4
    assert joined["compatible"] <= 0.1


async def test_update_changes_fields_in_place(store):
    path = await write(store, memory_type="task", tags=["a"], importance=3)
    before = ok(await store.read(path))
    changes = {"title": "New", "tags": ["b"], "importance": None, "confidence": 0.5, "task_status": "done"}
    ok(await store.update(path, due_at="2031-03-01T10:00:00+02:00", **changes))
    after = ok(await store.read(path))
    assert {name: getattr(after, name) for name in changes} == changes | {"tags": ("b",)}
    assert (after.due_at, after.content_hash) == ("2031-03-01T08:00:00Z", before.content_hash)
    assert ok(await store.update(path, **changes)).commit_sha is None
    assert isinstance(failed(await store.update(path, importance=99)), InvalidMemory)


async def test_restore_clears_the_stamps_and_takes_a_suffix(store):
    path = await write(store, "Limit", "The limit is 3.")
    corrected = ok(await store.correct(path, fact("Other", "The limit is 5.")))
    await write(store, "Limit", "Limits are good.")
    back = ok(await store.read(ok(await store.restore(corrected.archived_path)).to))
    assert (back.path, back.archived_at, back.superseded_by, back.valid_until) == (
        "areas/inbox/limit-2.html",
        None,
        None,
        None,
    )
    assert await edges(store, corrected.path) == []
    assert_clean(store.root)


async def test_restore_repoints_edges_and_refuses_a_duplicate(store):
    path, holder = await write(store), await write(store, "Holder")
    ok(await store.link(holder, "supports", path))
    assert ok(await store.restore(ok(await store.archive(path)).to)).to == path
    assert await edges(store, holder) == [("supports", path)]
    slot = ok(await store.archive(path)).to
    await write(store)
    assert isinstance(failed(await store.restore(slot)), DuplicateContent)


async def test_similar_holds_the_old_fact_of_a_conflict(store):
    pairs = json.loads((Path(__file__).parent / "fixtures/conflicts.json").read_text())
    drafts = [fact("Note", pair["old"]) for pair in pairs["conflicts"] + pairs["compatible"]]
    old, found = ok(await store.apply(drafts)).results, 0
    for pair, before in zip(pairs["conflicts"], old, strict=False):
        written = ok(await store.write(fact("Note", pair["new"]), similar=True))
        found += before.path in [it.path for it in written.similar]
    assert found >= 0.9 * len(pairs["conflicts"])


async def test_similar_names_what_replaced_a_corrected_text(store):
    await write(store, "Limit", "The limit is 4.", workspace="other")
    done = ok(
        await store.correct(await write(store, "Limit", "The limit is 3."), fact("New", "The limit is 5."))
    )
    [close] = ok(await store.write(fact("Limit", "The limit is 3."), similar=True)).similar
    assert (close.path, close.claim, close.replaced) == (done.path, "The limit is 5.", done.archived_path)


@pytest.mark.parametrize(
    ("one", "other", "is_sure"),
    [
        ("Use Node 18.", "Use Node 20.", True),
        ("The timeout is 60s.", "The timeout is 90s.", True),
        ("The cache has a limit of 5.", "The cache has a limit of 9.", True),
        ("The meeting starts at 9am.", "The meeting starts at 2pm.", True),
        ("The version is 3.1.", "The version is 3.10.", True),
        ("The cache has a TTL of 60 seconds.", "The cache has a TTL of 300 seconds.", True),
        ("Keep port 80 open.", "Keep port 443 open.", False),
        ("Daily notes for 2031-03-01", "Daily notes for 2031-03-02", False),
        ("Kubernetes upgrade part 1", "Kubernetes upgrade part 2", False),
        ("Tests must pass on Python 3.11.", "Tests must pass on Python 3.12.", False),
        ("Ann has a meeting on 3 March.", "Ann has a meeting on 9 March.", False),
        ("The timeout is 60s.", "The timeout is 1m.", False),
        ("The job waits for 60s.", "The job waits for 1m.", False),
        ("The version is v2.0.0.", "The version is 2.0.", False),
        ("The price is $5.", "The price is $5.00.", False),
    ],
)
def test_a_number_contradicts_another_only_as_the_one_value_of_its_subject(one, other, is_sure):
    assert surely_contradict(one, other) == surely_contradict(other, one) == is_sure


@pytest.mark.parametrize("change", ["move", "correct", "archive"])
async def test_a_restored_records_edges_lead_to_what_their_targets_have_become(store, change):
    target, holder = await write(store, "Target"), await write(store, "Holder")
    ok(await store.link(holder, "supports", target))
    archived = ok(await store.archive(holder)).to
    if change == "correct":
        now = ok(await store.correct(target, fact("Better"))).path
    else:
        now = ok(await (store.move(target, "areas/x/") if change == "move" else store.archive(target))).to
    await write(store, "Target", "Another record has its path.", path=target)
    assert await edges(store, ok(await store.restore(archived)).to) == [("supports", now)]


async def test_restore_and_settle_refuse_a_record_that_is_not_the_one_that_was_read(store):
    one, other = await write(store, "One"), await write(store, "Other")
    ok(await store.link(one, "contradicts", other))
    seen = tuple([ok(await store.read(path)).blob_sha for path in (one, other)])
    assert "has changed" in str(failed(await store.settle(one, other, if_unchanged=seen[::-1])))
    archived = ok(await store.settle(one, other, if_unchanged=seen)).archived_path
    assert "has changed" in str(failed(await store.restore(archived, if_unchanged=seen[1])))


async def test_a_copy_that_git_moved_away_does_not_keep_its_fact_from_its_old_workspace(store):
    await write(store, "T", workspace="a")
    (store.root / "projects/c").mkdir()
    git(store.root, "mv", await write(store, "T", workspace="b"), "projects/c/t.html")
    git(store.root, "commit", "-qm", "move")
    paths = await write(store, "T", workspace="b"), "projects/c/t.html"
    assert [qualifier_of(ok(await store.read(path))) for path in paths] == ["b", "c"]


async def test_a_duplicate_says_when_its_record_is_of_another_type_or_done(store):
    await write(store, "Tabs")
    assert "semantic" in ok(await store.write(fact("Tabs", memory_type="user_preference"))).warnings[0]
    task = fact("Ship", memory_type="task")
    ok(await store.update(ok(await store.write(task)).path, task_status="done"))
    assert "is done" in ok(await store.write(task)).warnings[0]
