"""Long builds of the head cache and the text index: on several cores, stopped, and taken up."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from memhtml import Store
from memhtml._core.os import spreading, workers
from memhtml.search import SearchIndex
from tests.support import failed, git, ok

SMALL = {
    "memhtml._core.head.cache._CHUNK": 4,
    "memhtml._core.os.cache._ITEMS_PER_SAVE": 8,
    "memhtml.search._text.building._CHUNK": 4,
    "memhtml.search._text.building._FEW": 4,
}


class Stopped(Exception):
    pass


@pytest.fixture
def forty(shelf, monkeypatch):
    for name, value in SMALL.items():
        monkeypatch.setattr(name, value)
    for number in range(40):
        shelf.put(f"n{number:02}", f"Topic word{number}.", tags=[f"t{number % 3}"])
    shelf.put_file("areas/n05-broken.html", b"no record")
    shelf.commit()
    return shelf


async def stop(work, at):
    def progress(done, _):
        if done >= at:
            raise Stopped

    with pytest.raises(Stopped):
        await work(progress=progress)


async def finish(shelf, method):
    """Where the work went on, once both caches are shown to hold just what a fresh build does."""
    reports = []
    ok(await getattr(SearchIndex(shelf.root), method)(progress=lambda done, _: reports.append(done)))
    assert ok(await Store(shelf.root).doctor()).damaged_caches == ()
    assert len(shelf.cache("*.db")) == 2 and not shelf.cache("*.unfinished")
    return reports[0]


@pytest.mark.parametrize("changed", [False, True])
@pytest.mark.parametrize("stage", ["head", "text", "both"])
async def test_a_stopped_build_is_taken_up_even_at_a_later_commit(forty, stage, changed):
    if stage == "text":
        ok(await Store(forty.root).head())
    method = "rebuild" if stage == "both" else "status"
    for at in (12, 28):
        await stop(getattr(SearchIndex(forty.root), method), at)
        if changed:
            forty.put_all(n01=f"Edited at {at}.", n39=f"Also at {at}.", **{f"n02-{at}": f"New at {at}."})
            forty.remove(f"n0{at // 4}")
            forty.commit()
    assert await finish(forty, method) >= 20
    assert await forty.find("word12") == ["n12"]


async def test_a_killed_build_is_taken_up(forty):
    settings = "; ".join(
        f"import {name.rpartition('.')[0]}; {name} = {value}" for name, value in SMALL.items()
    )
    program = f"""{settings}; import asyncio, os, sys
from memhtml.search import SearchIndex
asyncio.run(SearchIndex(sys.argv[1]).rebuild(progress=lambda done, _: done > 25 and os._exit(9)))"""
    assert subprocess.run([sys.executable, "-c", program, forty.root]).returncode == 9
    assert await finish(forty, "rebuild") == 24


@pytest.mark.parametrize("loss", ["file", "commit"])
async def test_unfinished_work_that_cannot_be_used_is_begun_again(forty, loss):
    await stop(forty.index.rebuild, 20)
    if loss == "file":
        for file in forty.cache("*.db"):
            file.write_bytes(file.read_bytes()[:5000])
    else:
        git(forty.root, "commit", "-q", "--amend", "-m", "other")
        git(forty.root, "reflog", "expire", "--expire=all", "--all")
        git(forty.root, "prune", "--expire=now")
    assert await finish(forty, "rebuild") == 0


@pytest.mark.parametrize("method", ["status", "rebuild"])
async def test_workers_build_the_same_caches(forty, monkeypatch, method):
    here, do_here = [], workers._Job.do_here
    with monkeypatch.context() as patched:
        patched.setattr(spreading, "_WORTH_WORKERS", 10)
        patched.setattr(workers, "_spare_cores", lambda: 1)
        patched.setattr(workers._Job, "do_here", lambda job: here.append(job) or do_here(job))
        ok(await getattr(forty.index, method)())
    assert 0 < len(here) <= (8 if method == "rebuild" else 15)
    assert ok(await Store(forty.root).doctor()).damaged_caches == ()


async def test_a_failure_to_read_ahead_reaches_the_caller(forty, monkeypatch):
    monkeypatch.setattr(spreading, "_WORTH_WORKERS", 10)
    monkeypatch.setattr(workers, "_spare_cores", lambda: 0)
    monkeypatch.setattr("memhtml._core.git.listing._CHUNKS_PER_CALL", 2)
    monkeypatch.setattr(spreading, "_TASKS_AHEAD", 2)
    forty.put_file("areas/z.html", b"lost")
    forty.commit()
    blob = git(forty.root, "rev-parse", "HEAD:areas/z.html")
    (forty.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert "an object is missing" in str(failed(await forty.index.rebuild()))


async def test_a_first_build_merges_its_segments_once_and_updates_merge_as_usual(forty):
    ok(await forty.index.rebuild())
    with closing(sqlite3.connect(*forty.cache("text-*.db"))) as db:
        assert db.execute("SELECT count(DISTINCT segid) FROM words_idx").fetchone() == (1,)
        settings = dict(db.execute("SELECT * FROM words_config"))
    assert (settings["automerge"], settings["crisismerge"]) == (4, 16)
