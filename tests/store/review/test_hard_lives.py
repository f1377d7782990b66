"""Records whose paths are reused, renamed by hand or hard to spell, and transactions that double back."""

import pytest

from memhtml import Store
from memhtml._core.format import editors as _editors
from memhtml._core.lineage import log_index as _log_index
from memhtml._core.lineage import trails as _trails
from memhtml.effect import Do
from memhtml.failures import PathNotFound
from memhtml.record import Edge
from memhtml.store._methods import base
from tests.store.facts import commit_by_hand, edges, fact, write
from tests.support import assert_clean, failed, git, ok


async def holder_of(store, *paths):
    return await write(store, "Holder", links=[Edge("supports", f"/{path}") for path in paths])


def counted(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or real(*given))
    return calls


async def test_a_record_is_not_taken_for_the_stranger_that_reuses_a_later_path_of_it(store):
    first = await write(store, "Title", "Mine.")
    second = ok(await store.move(first, "projects/x/")).to
    slot = ok(await store.archive(second)).to
    assert await write(store, "Title", "A stranger's.", workspace="x") == second
    assert ok(await store.resolve(first)).path == slot
    assert [it.kind for it in ok(await store.history(first))] == ["written", "moved", "archived"]


async def test_a_record_is_followed_through_a_merge(store):
    path = await write(store)
    git(store.root, "switch", "-qc", "side")
    slot = ok(await store.archive(ok(await store.move(path, "projects/x/")).to)).to
    git(store.root, "switch", "-q", "main")
    await write(store, "Other")
    git(store.root, "merge", "-q", "--no-edit", "side")
    assert ok(await store.resolve(path)).path == slot


async def test_explaining_a_missing_path_reads_only_recent_commits(store, monkeypatch):
    monkeypatch.setattr(base, "_RECENT", 1)
    path = await write(store)
    to = ok(await store.move(path, "projects/x/")).to
    assert failed(await store.read(path)).moved_to == to
    await write(store, "Later")
    assert failed(await store.read(path)) == PathNotFound(path=path)
    assert ok(await store.resolve(path)).path == to


async def test_doctor_keeps_an_edge_to_a_name_with_a_hash_sign(store):
    holder = await holder_of(store, await write(store, path="areas/c#.html"))
    assert ok(await store.doctor(fix=True)).repaired.commit_sha is None
    assert await edges(store, holder) == [("supports", "areas/c#.html")]


@pytest.mark.parametrize(("to", "word"), [("areas/inbox/A.html", "holds"), ("areas/z.html", "held")])
async def test_doctor_follows_a_rename_that_changed_only_case_or_came_with_an_edit(store, to, word):
    path = await write(store, "A")
    holder = await holder_of(store, path)
    git(store.root, "mv", path, to)
    commit_by_hand(store, {to: (store.root / to).read_text().replace("holds", word)})
    assert ok(await store.doctor(fix=True)).healthy
    assert await edges(store, holder) == [("supports", to)]
    assert [it.kind for it in ok(await store.history(path))] == ["written", "moved"]


async def test_doctor_finds_an_archived_target_in_a_shallow_clone(store, tmp_path):
    path = await write(store, "A")
    holder, slot = await holder_of(store, path), f"archive/2020/{path}"
    html = (store.root / path).read_text()
    (store.root / path).unlink()
    commit_by_hand(store, {slot: html})
    git(tmp_path, "clone", "-q", "--depth=1", store.root.as_uri(), "clone")
    clone = Store(tmp_path / "clone")
    ok(await clone.doctor(fix=True))
    assert await edges(clone, holder) == [("supports", slot)]


async def test_the_edges_of_a_hub_are_traced_and_rewritten_together(store, monkeypatch):
    paths = [it.path for it in ok(await store.apply(fact(f"F{n}") for n in range(40))).results]
    holder = await holder_of(store, *paths)
    scans, diffs = counted(monkeypatch, _editors, "_read_head"), counted(monkeypatch, _trails, "changes_in")
    passes = counted(monkeypatch, _log_index, "each_change")
    (store.root / "archive/2020").mkdir()
    git(store.root, "rm", "-q", paths[0])
    git(store.root, "mv", *paths[1:], "archive/2020")
    git(store.root, "commit", "-qm", "by hand")
    repaired = ok(await store.doctor(fix=True)).repaired
    assert (repaired.rewritten, repaired.dropped) == (39, 1)
    assert await edges(store, holder) == [("supports", f"archive/2020/f{n}.html") for n in range(1, 40)]
    assert len(scans) < 5 and len(diffs) == len(passes) == 1


async def test_an_edge_made_to_a_record_after_its_correction_stays_with_it(store):
    early, late = await write(store, "Early"), await write(store, "Late")
    with Do() as fx:
        async with store.transaction(fx) as tx:
            old = tx.write(fact("Old"))
            tx.link(early, "caused_by", old)
            tx.link(early, "supports", old)
            new = tx.correct(tx.correct(old, fact("Between")), fact("New"))
            tx.link(late, "caused_by", old)
            tx.unlink(early, "supports", new)
    assert await edges(store, early) == [("caused_by", tx.result.paths[new])]
    assert await edges(store, late) == [("caused_by", tx.result.paths[old])]


async def test_a_transaction_may_return_to_a_path_that_it_passed_through(store):
    path = await write(store)
    with Do() as fx:
        async with store.transaction(fx) as tx:
            tx.move(path, "areas/1.html")
            tx.move("areas/1.html", "areas/2.html")
            tx.move("areas/2.html", "areas/1.html")
            other = tx.write(fact("Other", path="areas/2.html"))
    assert ok(await store.head()).paths() == ("areas/1.html", tx.result.paths[other])


async def test_a_task_that_is_corrected_into_a_memory_takes_no_task_edges_along(store):
    a, b, c = [await write(store, title, memory_type="task") for title in "ABC"]
    ok(await store.link(a, "blocks", b))
    ok(await store.link(c, "blocks", a))
    done = ok(await store.correct(a, fact("New", memory_type="semantic")))
    assert await edges(store, done.path) == [("supersedes", done.archived_path)]
    assert await edges(store, c) == [("blocks", done.archived_path)]


@pytest.mark.parametrize("attribute", ["text=auto", "text eol=lf", "text eol=crlf"])
async def test_text_with_carriage_returns_leaves_a_clean_checkout(store, attribute):
    commit_by_hand(store, {".gitattributes": f"*.html {attribute}\n"})
    path = await write(store, "Two\r\nlines", "One.\r\nTwo\r\n\r\nThree\rFour")
    (store.root / path).touch()
    assert_clean(store.root)
    ok(await store.archive(path))
