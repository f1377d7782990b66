"""Listings and counts come from the head cache's indexes, and must agree with a reading of every record."""

import itertools
from collections import Counter

import pytest

from memhtml._core.format.paths import workspace_of
from memhtml._core.head import selection
from memhtml._core.head.view import counts_by
from memhtml.record import Draft
from memhtml.store import RecordChanged
from memhtml.store._review import log as _log
from tests.support import failed, ok

LONG = "x" * 90


def draft(number):
    kind = ("semantic", "task", "episodic")[number % 3]
    facet = ("eu", "us", f"{LONG}a", f"{LONG}b")[number % 4]
    return Draft(
        title=f"Note {number}",
        memory_type=kind,
        article_html=f"<p><mark>Note {number} holds.</mark></p><dl><dt>Region</dt><dd>{facet}</dd></dl>",
        workspace=(None, "api", "api-two", "Склад", None)[number % 5],
        tags=[["Größe"], ["GRÖSSE", "größe", "ops"], []][number // 2 % 3],
        entities=[("system:Billing", "system:billing", "system:mail")[number // 3 % 3]],
        task_status=("todo", "doing")[number % 2] if kind == "task" else None,
    )


FILTERS = {
    ("memory_type", "task"): lambda it: it.memory_type == "task",
    ("workspace", "API"): lambda it: workspace_of(it.path) == "api",
    ("workspace", "склад"): lambda it: workspace_of(it.path) == "склад",
    ("tag", "grösse"): lambda it: "Größe" in it.tags or "größe" in it.tags,
    ("entity", "SYSTEM:billing"): lambda it: it.entities != ("system:mail",),
    ("task_status", "doing"): lambda it: it.task_status == "doing",
    ("para", "projects"): lambda it: it.path.startswith("projects/"),
    ("facets", ("eu", f"{LONG}b")): lambda it: it.facets[0].value in ("eu", f"{LONG}b"),
}


@pytest.fixture
async def paths(store):
    written = [it.path for it in ok(await store.apply(map(draft, range(40)))).results]
    for path in written[:3]:
        ok(await store.archive(path))
    return written


@pytest.mark.parametrize("rare", [0, 1000])
async def test_each_pair_of_filters_pages_through_exactly_its_records(store, paths, monkeypatch, rare):
    monkeypatch.setattr(selection, "_RARE", rare)
    records = list(ok(await store.head()).records())
    for pair in itertools.combinations_with_replacement(FILTERS, 2):
        options = dict(pair)
        meeting = [it for it in records if all(FILTERS[key](it) for key in options.items())]
        if "facets" in options:
            options["facets"] = {"Region": options["facets"]}
        for archived in (False, True):
            listed, cursor = [], ""
            while cursor is not None:
                page = ok(await store.list(**options, include_archived=archived, limit=4, cursor=cursor))
                listed, cursor = [*listed, *page.records], page.next_cursor
            assert listed == [it for it in meeting if archived or not it.archived], options


async def test_counts_follow_each_change_and_an_old_view_keeps_its_own(store, paths):
    views = [ok(await store.head())]
    for change in (
        lambda: store.update(paths[4], tags=["new"], task_status="done"),
        lambda: store.move(paths[6], "projects/other/"),
        lambda: store.correct(paths[8], Draft(title="Other", body="It is otherwise.")),
        lambda: store.archive(paths[4]),
        lambda: store.undo("HEAD"),
    ):
        ok(await change())
        views.append(ok(await store.head()))
    for view in views:
        active = [it for it in view.records() if not it.archived]
        assert counts_by(view, "type") == Counter(it.memory_type for it in active)
        assert counts_by(view, "task") == Counter(it.task_status for it in active if it.task_status)
        assert counts_by(view, "workspace") == Counter(filter(None, (workspace_of(it.path) for it in active)))
        assert counts_by(view, "tag") == Counter(
            tag for it in active for tag in set(map(str.casefold, it.tags))
        )
    assert ok(await store.doctor()).damaged_caches == ()


@pytest.mark.parametrize(
    "change",
    [
        lambda store, path, **seen: store.correct(path, Draft(title="New", body="It is new."), **seen),
        lambda store, path, **seen: store.update(path, importance=9, **seen),
        lambda store, path, **seen: store.archive(path, **seen),
    ],
)
async def test_a_change_can_require_the_record_to_be_as_it_was_read(store, change):
    path = ok(await store.write(draft(0))).path
    first = ok(await store.read(path))
    tip = ok(await store.update(path, tags=["later"])).commit_sha
    refusal = failed(await change(store, path, if_unchanged=first.blob_sha))
    assert refusal == RecordChanged(path=path, blob_sha=ok(await store.read(path)).blob_sha)
    assert ok(await store.tip()) == tip
    assert ok(await change(store, path, if_unchanged=ok(await store.read(path)).blob_sha)).commit_sha


async def test_the_log_diffs_a_commit_once(store, monkeypatch):
    ok(await store.write(draft(1)))
    before, asked, own_changes = ok(await store.log()), [], _log.own_changes
    monkeypatch.setattr(_log, "own_changes", lambda *given: asked.extend(given[2]) or own_changes(*given))
    added = ok(await store.write(draft(2))).commit_sha
    assert ok(await store.log()).changes[1:] == before.changes
    assert [sha for sha, *_ in asked] == [added]
    assert ok(await store.log(workspace="api")).changes == before.changes
