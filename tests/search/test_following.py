import asyncio
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import anyio
import pytest

from memhtml._core.os.flock import KernelLock
from memhtml.effect import Do
from memhtml.failures import GitFailure
from memhtml.search import SearchIndex
from memhtml.session import checkout_lock
from tests.search.stores import Shelf, Synonyms
from tests.support import assert_clean, failed, git, ok

WORDS = ["apple", "birch", "cedar", "delta", "ember", "car", "multi-agent", "部署"]


@pytest.mark.long
@pytest.mark.parametrize("vectors", [False, True])
async def test_after_any_changes_the_answers_are_those_of_a_fresh_clone(shelf, tmp_path, vectors, any_size):
    chance, names, files = random.Random(4), set(), set()
    shelf.use(Synonyms() if vectors else None)
    for step in range(4):
        for _ in range(400 if step == 0 else 20):
            name = chance.choice(["n", "projects/p/n", "archive/2026/areas/n"]) + str(chance.randrange(300))
            if name in names and chance.random() < 0.5:
                shelf.remove(name)
                names.remove(name)
                continue
            kind, text = chance.choice(["episodic", "episodic", "semantic"]), chance.choices(WORDS, k=3)
            shelf.put(name, " ".join(text), memory_type=kind, days_ago=chance.choice([0, 0, 0.01, 40]))
            names.add(name)
        git(tmp_path, "clone", "-q", shelf.commit(), f"clone{step}")
        fresh = SearchIndex(tmp_path / f"clone{step}", embedder=Synonyms() if vectors else None)
        if vectors:
            ok(await fresh.embed())
            ok(await shelf.index.embed())
        for query in ("apple", "birch cedar automobile", "multi-agent 部署 ember"):
            assert (answer := await shelf.ask(query, limit=25)).hits
            assert answer == ok(await fresh.search(query, limit=25))
        files.update(shelf.cache("text-*.db"))
    assert len(files) == 1, "the index was rebuilt, not updated"


async def test_each_scope_follows_the_records_that_come_and_go(shelf):
    async def found(**scope):
        answer = await shelf.ask("topic", **scope)
        return sorted(hit.record.path.rpartition("/")[2] for hit in answer.hits), answer.scope_empty

    shelf.put("a", "Topic one.")
    shelf.put("projects/p/b", "Topic two.")
    assert await found() == (["a.html", "b.html"], False)
    assert await found(workspace="p") == (["b.html"], False)
    shelf.remove("projects/p/b")
    assert await found() == (["a.html"], False)
    shelf.put("c", "Topic three.")
    assert await found() == (["a.html", "c.html"], False)
    assert await found(workspace="p") == ([], True), "this scope missed two updates"
    shelf.put("projects/p/d", "Topic four.")
    assert await found(workspace="p") == (["d.html"], False)


async def test_it_follows_a_pull_a_reset_and_a_rewritten_history(shelf, tmp_path):
    shelf.put("a", "First topic.")
    git(tmp_path, "clone", "-q", shelf.commit(), "clone")
    clone = tmp_path / "clone"
    index = SearchIndex(clone)

    async def count():
        return len(ok(await index.search("topic")).hits)

    assert await count() == 1
    shelf.put("b", "Second topic.")
    git(clone, "pull", "-q", shelf.commit())
    assert await count() == 2
    git(clone, "reset", "-q", "--hard", "HEAD~")
    (clone / ".git" / "FETCH_HEAD").unlink()
    git(clone, "reflog", "expire", "--expire=now", "--all")
    git(clone, "gc", "-q", "--prune=now")
    assert await count() == 1
    assert_clean(clone)


async def test_only_what_is_committed_on_the_ref_is_found(shelf):
    shelf.put("a", "Topic.")
    git(shelf.commit(), "branch", "earlier")
    shelf.put("b", "Topic too.")
    shelf.commit()
    shelf.put("c", "Topic uncommitted.")
    earlier = SearchIndex(shelf.root, ref="refs/heads/earlier")
    for _ in range(2):
        assert [len(ok(await index.search("topic")).hits) for index in (shelf.index, earlier)] == [2, 1]
    git(shelf.root, "switch", "-q", "earlier")
    assert len(ok(await shelf.index.search("topic")).hits) == 1


async def test_a_sha256_repository_and_a_linked_worktree_work(tmp_path):
    shelf = Shelf(tmp_path / "store", "--object-format=sha256")
    shelf.put("a", "Topic.")
    git(shelf.commit(), "worktree", "add", "-q", tmp_path / "linked")
    for index in (shelf.index, SearchIndex(tmp_path / "linked")) * 2:
        assert len(ok(await index.search("topic")).hits) == 1


def zero_the_tail(file):
    data = file.read_bytes()
    file.write_bytes(data[:8192].ljust(len(data), b"\0")[: len(data)])


@pytest.mark.parametrize("files", ["*", "text*", "head-*", "vectors-*"])
@pytest.mark.parametrize(
    "damage",
    [
        os.remove,
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(b"\xff" * 5000),
        zero_the_tail,
    ],
    ids=["deleted", "emptied", "garbage", "zeroed"],
)
async def test_a_damaged_cache_gives_the_same_answers(shelf, files, damage):
    shelf.put_all(a="The car is red.", b="A red automobile stood there.", c="Cats purr.")
    warm = shelf.use(Synonyms())
    before = await shelf.ask("red car")
    assert "vector" in before.arms
    for index in (warm, shelf.use(Synonyms())):
        for file in shelf.cache(files):
            damage(file)
        assert ok(await index.search("red car")) == before
    shelf.put("d", "A red bus.")
    shelf.commit()
    for file in shelf.cache(files):
        damage(file)
    assert "areas/d.html" in [hit.path for hit in ok(await warm.search("red car")).hits]
    assert git(shelf.root, "status", "--porcelain") == ""


@pytest.mark.parametrize("damaged", [b"CREATE \xffABLE vectors (passage", b"CREATE TABLE vectors (massage"])
async def test_vectors_whose_schema_is_damaged_are_made_again(shelf, damaged):
    shelf.put("a", "A car.")
    shelf.use(Synonyms())
    before = await shelf.ask("automobile")
    [file] = shelf.cache("vectors-*.db")
    file.write_bytes(file.read_bytes().replace(b"CREATE TABLE vectors (passage", damaged))
    assert before.hits and ok(await shelf.use(Synonyms()).search("automobile")) == before


async def test_an_index_of_another_version_is_replaced(shelf):
    shelf.put("a", "Topic.")
    before = await shelf.ask("topic")
    [old] = shelf.cache("text-*.db")
    with closing(sqlite3.connect(old)) as db:
        db.execute("PRAGMA user_version = 999")
    assert await shelf.ask("topic") == before
    assert not old.exists()


async def test_a_store_that_cannot_take_a_cache_is_still_searched(shelf):
    shelf.put("a", "Topic.")
    (shelf.commit() / ".memhtml").write_text("a file in the directory's place")
    assert await shelf.find("topic") == await shelf.find("topic") == ["a"]
    shelf.put("b", "Topic too.")
    assert await shelf.find("topic") == ["a", "b"]


async def test_files_that_are_no_records_are_skipped_and_named(shelf):
    shelf.put_all(a="Topic.", b="Topic, saved on Windows.")
    saved = (shelf.root / "areas/b.html").read_bytes()
    shelf.put_file("areas/b.html", b"\xef\xbb\xbf" + saved.replace(b"\n", b"\r\n"))
    assert await shelf.find("topic") == ["a", "b"]
    shelf.put_file("areas/a.html", b"<p>topic \xff")
    shelf.put_file("README.html", b"<p>A topic, but in no record's place.")
    assert await shelf.find("topic") == ["b"]
    status = ok(await shelf.index.rebuild())
    assert (status.records, list(status.skipped)) == (1, ["areas/a.html"])


async def test_a_search_does_not_wait_for_the_checkout_lock(shelf):
    shelf.put("a", "Topic.")
    shelf.commit()
    with Do() as fx:
        async with checkout_lock(fx, shelf.root):
            # From another task, or it would re-enter the lock.
            found = await asyncio.create_task(shelf.find("topic"))
    assert found == ["a"]


async def test_searches_run_together_while_the_ref_moves(shelf):
    shelf.put("n0", "Topic.")
    shared, tasks = shelf.use(Synonyms()), []
    counts = {git(shelf.root, "rev-parse", "HEAD"): 1}
    for number in range(1, 6):
        tasks += [asyncio.create_task(it.search("topic")) for it in (shared, shared, SearchIndex(shelf.root))]
        shelf.put(f"n{number}", f"Topic {number}.")
        counts[git(await asyncio.to_thread(shelf.commit), "rev-parse", "HEAD")] = number + 1
    for answer in map(ok, await asyncio.gather(*tasks)):
        assert len(answer.hits) == counts[answer.head_sha]


async def test_a_search_that_waits_for_the_index_can_be_cancelled(shelf):
    await shelf.ask("topic")
    shelf.put("a", "Topic.")
    lock = KernelLock(*shelf.cache("text.lock"))
    assert lock.try_acquire()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(shelf.ask("topic"), 0.2)
    lock.release()
    assert await shelf.find("topic") == ["a"]


KILLED_WHILE_INDEXING = """
import os, signal, sys
from memhtml.effect import run
from memhtml.search import SearchIndex

stages = []

def progress(done, total):
    stages.extend([total] * (done == 0))
    if len(stages) == 2 and done:
        os.kill(os.getpid(), signal.SIGKILL)

run(SearchIndex(sys.argv[1]).search("topic", progress=progress))
"""


async def test_a_kill_while_the_index_is_written_loses_nothing(shelf):
    await shelf.ask("topic")
    shelf.put("n", "Topic.")
    for number in range(1100):
        shutil.copy(shelf.root / "areas/n.html", shelf.root / f"areas/n{number}.html")
    for _ in ("following", "building"):
        killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_INDEXING, shelf.commit()])
        assert killed.returncode == -signal.SIGKILL
        assert len(await shelf.find("topic", limit=2000)) == 1101
        assert len(shelf.cache("text-*.db")) == 1
        shutil.rmtree(shelf.root / ".memhtml")


async def test_a_place_with_no_store_or_no_such_ref_is_a_failure(shelf, tmp_path):
    for index in (SearchIndex(tmp_path / "nowhere"), shelf.index, SearchIndex(shelf.root, ref="--all")):
        failure = failed(await index.search("topic"))
        assert isinstance(failure, GitFailure)
        assert "memhtml init" in failure.suggestions[0]
    assert not (tmp_path / "nowhere").exists()


def test_it_runs_on_trio(shelf):
    shelf.put("a", "A car.")
    shelf.use(Synonyms())
    assert anyio.run(shelf.find, "automobile", backend="trio") == ["a"]
