import asyncio
import shutil
import sqlite3
import threading
from contextlib import closing

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml._core.head import parsing
from memhtml.effect import run
from memhtml.git import make_plumbing
from memhtml.head import HeadCacheError, load_head, memory_head
from memhtml.session import Label, commit_session
from tests.session.kit import FILES, OLD, PUT, A, B, H, P, begin, commit_by_hand, python, status, tip, view
from tests.support import git, ok

CACHE = ".memhtml/cache"


def answers(head):
    """Everything that a view can say about the test's files."""
    known = list(view({P: PUT.html}).records())
    return (
        head.size,
        head.paths(),
        list(head.records()),
        [head.by_content_hash(it.content_hash) for it in known],
        [head.by_frame_key(it.frame_key) for it in known if it.frame_key],
        head.inbound(f"/{A}"),
        head.by_entity("system:billing"),
    )


@pytest.fixture
def parsed(monkeypatch):
    seen, parse = [], parsing.read_fields
    monkeypatch.setattr(parsing, "read_fields", lambda content: seen.append(content) or parse(content))
    return seen


def database(root):
    [file] = (root / CACHE).glob("head-*.db")
    return file


async def test_a_view_keeps_its_answers_whatever_lands_or_is_rebuilt_or_deleted(root):
    first, expected = ok(await load_head(root)), answers(view())
    await begin(root, PUT)
    assert python("tests.session.dying", root, "s", "before", "restore_checkout").returncode == 0
    commit_by_hand(root, {A: None, H: FILES[B]})
    second = ok(await load_head(root))
    later = answers(memory_head({B: FILES[B], H: FILES[B], OLD: FILES[OLD], P: PUT.html}))
    assert (answers(first), answers(second)) == (expected, later)
    ok(await load_head(root, rebuild=True))
    shutil.rmtree(root / CACHE)
    ok(await load_head(root))
    assert (answers(first), answers(second)) == (expected, later)
    assert status(root) == []


async def test_a_load_parses_only_what_changed(root, parsed):
    first = ok(await load_head(root)).sha
    assert len(parsed) == 5
    parsed.clear()
    commit_by_hand(root, {P: PUT.html, B: None, "notes.txt": "x"})
    for rev in ("HEAD", "HEAD", first):
        ok(await load_head(root, rev))
    assert parsed == [PUT.html.encode()]


def test_any_walk_through_history_gives_what_a_fresh_load_would(root):
    plumbing, history = make_plumbing(root), [(tip(root), FILES)]
    content = st.sampled_from([None, "broken", PUT.html, *FILES.values()])

    async def step(parent, edits):
        sha, files = history[parent % len(history)]
        tree = ok(
            await plumbing.write_tree_with(sha, {path: it and it.encode() for path, it in edits.items()})
        )
        files = {path: it for path, it in (files | edits).items() if it}
        history.append((ok(await plumbing.commit_tree(tree, [sha], "m")), files))
        for sha, files in (history[-1], history[parent % len(history)]):
            head, fresh = ok(await load_head(root, sha)), memory_head(files)
            assert (answers(head), head.skipped) == (answers(fresh), fresh.skipped + 1)

    @settings(max_examples=25)
    @given(st.integers(0, 30), st.dictionaries(st.sampled_from([*FILES, P]), content))
    def check(parent, edits):
        run(step(parent, edits))

    check()


async def test_the_last_commit_loaded_may_be_gone_from_git(root):
    commit_by_hand(root, {P: PUT.html})
    ok(await load_head(root))
    git(root, "reset", "-q", "--hard", "HEAD^")
    git(root, "reflog", "expire", "--expire=now", "--all")
    git(root, "gc", "-q", "--prune=now")
    assert answers(ok(await load_head(root))) == answers(view())


def run_sql(statement):
    def damage(root):
        with closing(sqlite3.connect(database(root), isolation_level=None)) as db:
            db.execute(statement)

    return damage


DAMAGE = {
    "deleted": lambda root: database(root).unlink(),
    "emptied": lambda root: database(root).write_bytes(b""),
    "cut short": lambda root: database(root).write_bytes(database(root).read_bytes()[:5000]),
    "overwritten": lambda root: database(root).write_bytes(b"junk" * 5000),
    "of another version": run_sql("PRAGMA user_version = 1"),
    "without generations": run_sql("DELETE FROM generations"),
    "without its pointer": lambda root: (root / CACHE / "head.current").unlink(),
    "with a bad pointer": lambda root: (root / CACHE / "head.current").write_bytes(b"../\xff"),
    "replaced by a file": lambda root: (shutil.rmtree(root / CACHE), (root / CACHE).touch()),
}


@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_damaged_cache_changes_no_answer(root, damage):
    ok(await load_head(root))
    DAMAGE[damage](root)
    assert answers(ok(await load_head(root))) == answers(view())


@pytest.mark.parametrize("statement", ["DROP TABLE records", "UPDATE records SET fields = '['"])
async def test_damage_after_the_load_is_a_views_one_exception_and_a_commit_gets_past_it(root, statement):
    session, head = await begin(root, Label(B, "a:b")), ok(await load_head(root))
    run_sql(statement)(root)
    with pytest.raises(HeadCacheError):
        head.get(A)
    assert ok(await commit_session(session, head, "m")).paths == (B,)


async def test_loads_that_race_on_a_cold_cache_build_it_once(root, parsed):
    heads = await asyncio.gather(*(load_head(root) for _ in range(6)))
    assert ([ok(head).size for head in heads], len(parsed)) == ([4] * 6, 5)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_cold_load_reports_progress_and_can_be_cancelled(root, monkeypatch, backend):
    monkeypatch.setattr("memhtml._core.head.cache._CHUNK", 4)
    begun, left, reports = threading.Event(), threading.Event(), []

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(lambda: load_head(root, progress=lambda *_: (begun.set(), left.wait(30))))
            while not begun.is_set():
                await anyio.sleep(0.005)
            group.cancel_scope.cancel()
        left.set()
        return ok(await load_head(root, progress=lambda *report: reports.append(report)))

    assert answers(anyio.run(main, backend=backend)) == answers(view())
    total = len(git(root, "ls-files").splitlines())
    assert (reports[0], reports[-1]) == ((0, total), (total, total))
    assert database(root)
