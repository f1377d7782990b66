"""`Store.changes` and `Store.watch`, which leave no event out, and closing a store."""

import gc
import os
import random
from datetime import UTC, datetime, timedelta

import anyio
import pytest
import trio

from memhtml import Store
from memhtml.failures import RevisionNotFound, StoreConfined
from memhtml.testing import Clock
from tests.store.facts import fact, write
from tests.support import cli_process, failed, git, ok
from tests.sync.conftest import pair, template

__all__ = ["pair", "template"]
QUICK = timedelta(milliseconds=10)


async def follow(store, cursor=None, limit=100):
    """The pages up to the tip, and their last cursor."""
    pages = [ok(await store.changes(after=cursor, limit=limit))]
    while pages[-1].has_more:
        pages.append(ok(await store.changes(after=pages[-1].cursor, limit=limit)))
    return pages, pages[-1].cursor


def events_of(pages):
    return [event for page in pages for change in page.changes for event in change.events]


def told(pages):
    return [(event.kind, event.title) for event in events_of(pages)]


@pytest.mark.long
async def test_pages_give_each_event_once_of_groups_large_commits_and_an_undo(store):
    async with anyio.create_task_group() as tasks:
        for number in range(5):
            tasks.start_soon(write, store, f"Grouped {number}")
    batch = ok(await store.apply([fact(f"Batch {number}") for number in range(1100)]))
    ok(await store.undo(batch.commit_sha))

    pages, cursor = await follow(store, limit=700)

    assert [len(events_of([page])) for page in pages] == [700, 700, 700, 105]
    assert pages[0].changes[-1].omitted == 405
    assert sorted(told(pages)[:5]) == [("written", f"Grouped {number}") for number in range(5)]
    for kind, events in (("written", told(pages)[5:1105]), ("archived", told(pages)[1105:])):
        assert sorted(events) == sorted((kind, f"Batch {number}") for number in range(1100))
    assert ok(await Store(store.root).changes(after=pages[0].cursor, limit=700)) == pages[1]
    assert cursor == ok(await store.tip()) == ok(await store.changes(after="now")).cursor
    assert told((await follow(store, cursor))[0]) == []


@pytest.mark.parametrize("seed", [1, pytest.param(3, marks=pytest.mark.long)])
async def test_a_mirror_that_follows_the_events_equals_the_store_across_merges(pair, seed):
    chance, mirror, given, cursor = random.Random(seed), {}, [], None
    for _ in range(4):
        for clone in (pair.a, pair.b):
            for _ in range(3):
                paths = [record.path for record in ok(await clone.list()).records]
                title, text = f"Note {chance.randrange(3)}", f"It has {chance.randrange(4)} parts."
                match chance.randrange(4):
                    case 0 if paths:
                        await clone.correct(chance.choice(paths), fact(title, text))
                    case 1 if paths:
                        await clone.update(chance.choice(paths), importance=chance.randint(1, 9))
                    case _:
                        await clone.write(fact(title, text))
        for step in (pair.b.sync, pair.a.tip, pair.a.sync):
            ok(await step())
            pages, cursor = await follow(pair.a, cursor, limit=2)
            head = ok(await pair.a.head())
            held = {record.id: (record.path, record.text, record.importance) for record in head.records()}
            for event in events_of(pages):
                mirror |= {id: held.get(id) for id in (event.id, event.other_id)}
            given += [change.commit_sha for page in pages for change in page.changes if not change.omitted]
            assert {id: value for id, value in mirror.items() if value} == held
    assert len(given) == len(set(given))


async def test_a_merge_that_drops_our_duplicate_says_so(pair):
    for first, second in ((pair.a, pair.b), (pair.b, pair.a)):
        text = f"Said first in {first.root.name}."
        with Clock(datetime(2020, 1, 1, tzinfo=UTC)):
            await write(first, f"Early {first.root.name}", text)
        late = await write(second, f"Late {first.root.name}", text)
        cursor = ok(await second.tip())
        ok(await first.sync())
        ok(await second.sync())
        assert not ok(await second.head()).get(late)
        events = events_of((await follow(second, cursor))[0])
        assert late in {path for event in events for path in (event.path, event.other_path)}


@pytest.mark.parametrize(("ours", "theirs"), [(2021, 2020), (2020, 2021)])
@pytest.mark.parametrize("importance", [None, 3])
async def test_a_merge_that_keeps_one_of_two_records_at_a_path_names_both(pair, ours, theirs, importance):
    with Clock(datetime(ours, 1, 1, tzinfo=UTC)):
        path = await write(pair.a, "Port", "The port is 80.", importance=importance)
    with Clock(datetime(theirs, 1, 1, tzinfo=UTC)):
        assert await write(pair.b, "Port", "The port is 80.") == path
    ids = {ok(await clone.head()).get(path).id for clone in (pair.a, pair.b)}
    ok(await pair.b.sync())
    ok(await pair.a.sync())

    kept = ok(await pair.a.head()).get(path).id
    events = [event for event in events_of((await follow(pair.a))[0]) if event.path == path]
    [dropped] = ids - {kept}
    assert [(event.kind, event.id) for event in events[2:]] == [("removed", dropped), ("merged", kept)]


async def test_no_commit_is_given_again_after_a_clock_was_set_back(store):
    def commit(date, *parents):
        tree = git(store.root, "rev-parse", "HEAD^{tree}")
        text = f"tree {tree}\n" + "".join(f"parent {parent}\n" for parent in parents)
        text += f"author A <a@b> {date} +0000\ncommitter A <a@b> {date} +0000\n\nempty\n"
        return git(store.root, "hash-object", "-w", "-t", "commit", "--stdin", input=text)

    await write(store, "Seen")
    seen = fork = ok(await store.tip())
    for date in range(1000, 1020):
        seen = commit(date, seen)
    git(store.root, "update-ref", "HEAD", commit(4_000_000_001, seen, commit(4_000_000_000, fork)))
    assert fork in git(store.root, "rev-list", "HEAD", f"^{seen}")
    assert told((await follow(store, seen))[0]) == []


async def test_a_cursor_outlives_purges_and_the_page_tells_of_them(store):
    first, second = await write(store, "Secret"), await write(store, "Other secret")
    ok(await store.apply([fact(title) for title in "ABC"]))
    [within, *_], _ = await follow(store, limit=3)
    _, after_all = await follow(store)
    await write(store, "Later")
    ok(await store.purge(first))
    ok(await store.purge(second))

    pages, _ = await follow(store, after_all)
    assert told(pages) == [("written", "Later")] and pages[-1].purged
    assert [title for _, title in told((await follow(store, within.cursor))[0])] == [*"ABC", "Later"]


async def test_what_is_no_cursor_of_this_store_is_refused(store):
    assert isinstance(failed(await store.changes(after="0" * 40)), RevisionNotFound)
    for wrong in ({"after": "--all"}, {"after": ""}, {"after": 3}, {"limit": 0}):
        with pytest.raises(TypeError):
            await store.changes(**wrong)
    [result] = [result async for result in store.confined_to("bob").watch()]
    assert isinstance(failed(result), StoreConfined)


@pytest.mark.parametrize("run", [anyio.run, trio.run])
def test_a_watch_follows_another_process_until_the_store_is_closed(tmp_path, run):
    async def main():
        store, pages = Store(tmp_path / "store"), []
        start = ok(await store.init()).head_sha
        command = (
            "write",
            "--repo",
            store.root,
            "--title",
            "Far",
            "--type",
            "semantic",
            "--claim",
            "It is far.",
        )
        with anyio.fail_after(60):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(anyio.to_thread.run_sync, cli_process, *command)
                async for page in store.watch(after=start, poll=QUICK):
                    pages.append(ok(page))
                    await (write(store, "Near") if len(pages) == 1 else store.close())
        return told(pages)

    assert run(main) == [("written", "Far"), ("written", "Near")]


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="it looks at /proc")
async def test_a_closed_store_holds_no_descriptor_and_can_be_used_again(store, request):
    gc.disable()  # or a collection could hide a cycle that keeps a cache open
    request.addfinalizer(gc.enable)

    def held():
        files = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd"))
        return [file for file in files if file.startswith(str(store.root))]

    async def released():
        # A worker thread lets go of its last call only after it has answered.
        with anyio.fail_after(20):
            while held():
                await anyio.sleep(0.01)

    async with store as same:
        path = await write(same, "Tea")
        ok(await store.search("tea"))
        ok(await store.read(path))
        ok(await store.apply([fact("Milk"), fact("Sugar")]))
        ok(await store.correct(path, fact("Green tea")))
        for call in (store.list, store.brief, store.log, store.tidy):
            ok(await call())
        assert held()
    await released()
    with store:
        assert ok(await store.search("tea")).hits and held()
    await released()
