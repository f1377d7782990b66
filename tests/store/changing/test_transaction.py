import asyncio
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml import Store
from memhtml.effect import Do, run
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.store import RecordChanged
from tests.store.facts import commits, edges, fact, write
from tests.support import assert_clean, failed, git, ok


async def test_a_transaction_sees_its_own_writes_and_lands_as_one_commit(store):
    old, holder = await write(store, "Old"), await write(store, "Holder")
    ok(await store.link(holder, "supports", old))
    with Do() as fx:
        async with store.transaction(fx, "reorganise") as tx:
            note = tx.write(fact("Note"))
            new = tx.correct(old, fact("New"), reason="outdated")
            tx.link(note, "part_of", new)
            tx.move(new, "projects/x/")
            assert ok(await tx.read(note)).links[0].href == "/projects/x/new.html"
            assert ok(await tx.read(holder)).links[0].href == "/projects/x/new.html"
            assert isinstance(failed(await tx.read(old)), PathNotFound)
            assert [it.title for it in ok(await tx.list()).records] == ["Holder", "Note", "New"]
            assert commits(store) == 4
    assert tx.result.paths == {note: "areas/inbox/note.html", new: "projects/x/new.html"}
    assert (commits(store), tx.result.commit_sha) == (5, ok(await store.tip()))
    assert await edges(store, tx.result.paths[note]) == [("part_of", "projects/x/new.html")]
    assert (
        git(store.root, "log", "-1", "--format=%B")
        == "memhtml(transaction): reorganise\n\nMemhtml-Reason: outdated\n"
        "Memhtml-Client: python\nMemhtml-Device: desk\n"
    )
    with pytest.raises(RuntimeError):
        tx.write(fact())


async def test_no_lock_is_held_in_the_body_and_names_are_chosen_at_the_end(store):
    with Do() as fx:
        async with store.transaction(fx) as tx:
            mine, same = tx.write(fact("Title", "Mine.")), tx.write(fact("Same"))
            tx.link(same, "supports", mine)
            assert ok(await tx.read(mine)).path == "areas/inbox/title.html"
            await asyncio.create_task(write(Store(store.root), "Title", "Theirs."))
            theirs = await write(store, "Their title", "Same holds.")
    assert tx.result.paths == {mine: "areas/inbox/title-2.html", same: theirs}
    assert await edges(store, theirs) == [("supports", "areas/inbox/title-2.html")]


async def test_one_refused_change_lands_none(store):
    with Do() as fx:
        async with store.transaction(fx) as tx:
            tx.link(tx.write(fact()), "supports", "areas/no.html")
    assert (fx.failure, commits(store)) == (PathNotFound(path="areas/no.html"), 1)
    with pytest.raises(RuntimeError):
        _ = tx.result


async def test_a_block_that_is_left_early_lands_nothing(store):
    with pytest.raises(KeyError), Do() as fx:
        async with store.transaction(fx) as tx:
            stray = tx.write(fact())
            raise KeyError
    with Do() as fx:
        async with store.transaction(fx) as tx:
            tx.archive(stray)
    assert isinstance(fx.failure, InvalidMemory) and commits(store) == 1


A, B, C = (f"areas/inbox/{name}.html" for name in "abc")


async def read_by_id(tx, store):
    return await tx.read(f"id:{ok(await store.head()).get(A).id}")


async def read_after_moving(tx, store):
    tx.move(A, "areas/moved.html")
    return await tx.read("areas/moved.html")


async def list_after_tagging(tx, store):
    tx.update(A, tags=["mine"])
    return await tx.list(tag="mine")


READS = {
    "path": lambda tx, store: tx.read(f"/{A}"),
    "id": read_by_id,
    "moved": read_after_moving,
    "correction": lambda tx, store: tx.read(tx.correct(A, fact("Better"))),
    "duplicate": lambda tx, store: tx.read(tx.write(fact("A"))),
    "absent": lambda tx, store: tx.read(C),
    "all": lambda tx, store: tx.list(),
    "first page": lambda tx, store: tx.list(limit=1),
    "tag": lambda tx, store: tx.list(tag="theirs"),
    "own tag": list_after_tagging,
}
RIVALS = {
    "tags a": (A, lambda store: store.update(A, tags=["theirs"])),
    "tags b": (B, lambda store: store.update(B, tags=["theirs"])),
    "archives a": (A, lambda store: store.archive(A)),
    "corrects a": (A, lambda store: store.correct(A, fact("Z"))),
    "writes c": (C, lambda store: store.write(fact("C"))),
}


async def race(store, read, rival):
    """Read, let a rival change the store, and write. Gives the block's `Do`."""
    ok(await store.apply([fact("A"), fact("B")]))
    with Do() as fx:
        async with store.transaction(fx) as tx:
            (failed if read == "absent" else ok)(await READS[read](tx, store))
            ok(await RIVALS[rival][1](Store(store.root)))
            tx.write(fact("Mine"))
    return fx


@pytest.mark.parametrize(
    ("read", "rival"),
    [
        *((read, "tags a") for read in READS if read != "absent"),
        ("path", "archives a"),
        ("id", "corrects a"),
        ("all", "archives a"),
        ("all", "writes c"),
        ("absent", "writes c"),
    ],
)
async def test_it_fails_if_another_writer_has_changed_what_it_read(store, read, rival):
    failure = (await race(store, read, rival)).failure
    assert isinstance(failure, RecordChanged) and failure.path == RIVALS[rival][0]
    assert "Try again" in failure.suggestions[0] and commits(store) == 3


@pytest.mark.parametrize(
    ("read", "rival"),
    [("path", "tags b"), ("first page", "tags b"), ("tag", "writes c"), ("absent", "tags a")],
)
async def test_it_lands_beside_changes_to_what_it_did_not_read(store, read, rival):
    await race(store, read, rival)
    assert ok(await store.read("areas/inbox/mine.html")).title == "Mine"


async def test_blocks_that_try_again_lose_no_change_even_within_one_group(store):
    await write(store, "A")

    async def add(tag):
        while True:
            with Do() as fx:
                async with store.transaction(fx) as tx:
                    tx.update(A, tags=[*ok(await tx.read(A)).tags, tag])
                return
            assert isinstance(fx.failure, RecordChanged)

    await asyncio.gather(*map(add, "wxyz"))
    assert sorted(ok(await store.read(A)).tags) == list("wxyz")


async def test_a_block_that_only_reads_never_fails_for_a_rival(store):
    await write(store, "A")
    with Do() as fx:
        async with store.transaction(fx) as tx:
            ok(await tx.read(A))
            ok(await store.archive(A))
    assert tx.result.commit_sha is None


STEP = st.tuples(
    st.sampled_from(["write", "correct", "link", "link", "unlink", "move", "archive"]),
    st.integers(0, 5),
    st.integers(0, 5),
)


@pytest.mark.long
def test_a_transaction_has_the_effect_of_its_changes_made_one_by_one(tmp_path):
    template = Store(tmp_path / "template")
    ok(run(template.init()))
    seeds = [run(write(template, title)) for title in "ABC"]
    ok(run(template.link(seeds[0], "supports", seeds[1])))

    async def play(store, steps, *, together):
        live = list(seeds)

        def change(tx, number, kind, one, other):
            src, dst = live[one % len(live)], live[other % len(live)]
            if kind == "write":
                live.append(tx.write(fact(f"New {number}")))
            elif kind == "correct":
                live[live.index(src)] = tx.correct(src, fact(f"Fix {number}"))
            elif kind == "move":
                live[live.index(src)] = src if not isinstance(src, str) else f"areas/m{number}.html"
                tx.move(src, f"areas/m{number}.html")
            elif kind == "archive" and len(live) > 1:
                live.remove(src)
                tx.archive(src)
            elif kind in ("link", "unlink") and src != dst:
                getattr(tx, kind)(src, "supports", dst)

        numbered = list(enumerate(steps))
        for group in [numbered] if together else [[step] for step in numbered]:
            with Do() as fx:
                async with store.transaction(fx) as tx:
                    for number, step in group:
                        change(tx, number, *step)
            live[:] = [tx.result.paths.get(item, item) for item in live]
        head = ok(await store.head())
        assert ok(await store.doctor()).healthy
        return {
            record.title: record.archived
            or (record.path, {(edge.rel, head.get(edge.href[1:]).title) for edge in record.links})
            for record in head.records()
        }

    @settings(max_examples=20)
    @given(st.lists(STEP, min_size=2, max_size=7))
    def check(steps):
        results = []
        for together in (True, False):
            root = shutil.copytree(template.root, tmp_path / "copy")
            results.append(run(play(Store(root), steps, together=together)))
            assert_clean(root)
            shutil.rmtree(root)
        assert results[0] == results[1]

    check()
