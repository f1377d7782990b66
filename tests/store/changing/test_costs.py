"""The work of a change, counted in calls, grows in proportion to its tags, entities, edges and workspaces."""

import sys

import pytest

from memhtml import Store
from memhtml.effect import Do
from memhtml.record import Edge
from memhtml.store._branch import Branch
from tests.store.facts import fact, write
from tests.support import ok


async def many(store, count):
    return [
        written.path for written in ok(await store.apply(fact(f"Fact n{n}") for n in range(count))).results
    ]


async def for_each(store, paths, change):
    with Do() as fx:
        async with store.transaction(fx) as tx:
            for path in paths:
                change(tx, path)
    assert tx.result.commit_sha


async def replace_labels(store, count):
    old, new = ([f"{name}:{n}" for n in range(count)] for name in ("old", "new"))
    path = await write(store, tags=old, entities=old)
    ok(await store.update(path, tags=new, entities=new))


async def write_to_every_workspace(store, count):
    ok(await store.apply(fact(workspace=f"w{n}") for n in range(count)))


async def move_all_that_one_record_links_to(store, count):
    paths = await many(store, count)
    await write(store, "Hub", links=[Edge("supports", f"/{path}") for path in paths])
    await for_each(store, paths, lambda tx, path: tx.move(path, "areas/moved/"))


async def restore_many(store, count):
    await for_each(store, await many(store, count), lambda tx, path: tx.archive(path))
    await for_each(store, ok(await store.head()).paths(), lambda tx, path: tx.restore(path))


@pytest.mark.parametrize(
    ("change", "count"),
    [
        (replace_labels, 150),
        (write_to_every_workspace, 100),
        (move_all_that_one_record_links_to, 40),
        (restore_many, 10),
    ],
)
async def test_four_times_as_much_takes_four_times_the_work(tmp_path, monkeypatch, change, count):
    calls, stage = [], Branch.stage

    def count_call(*_):
        calls[-1] += 1

    def counted(*args):
        sys.setprofile(count_call)
        try:
            return stage(*args)
        finally:
            sys.setprofile(None)

    monkeypatch.setattr(Branch, "stage", counted)
    for run, size in enumerate((2, count, 4 * count)):  # the first fills the caches of the process
        ok(await (store := Store(tmp_path / str(run))).init())
        calls.append(0)
        await change(store, size)
    assert 0 < calls[2] <= 4.1 * calls[1]
