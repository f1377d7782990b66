import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import anyio
import pytest

from memhtml._core.counters.usage import usage_of
from memhtml.access import Usage, export_state, import_state, load_usage, record_read, reinforce
from memhtml.failures import GitFailure, PathNotFound
from tests.access.machines import START, count, later, rate, read, usage
from tests.store.facts import commit_by_hand, fact, write
from tests.support import assert_clean, cli, failed, ok


async def test_a_read_counts_once_in_fifteen_minutes(store, path):
    record = ok(await store.resolve(path))
    offsets = (0, 899, 900, 901, 1800)
    counted = [ok(await record_read(store.root, record, at=START + timedelta(seconds=it))) for it in offsets]
    assert counted == [True, False, True, False, True]
    assert await usage(store, path) == Usage(access_count=3, last_accessed_at="2040-01-01T00:30:00Z")


async def test_a_clock_that_ran_ahead_does_not_silence_a_record(store, path):
    await read(store, path)
    ok(await store.read(path))
    ok(await store.read(path))
    assert await count(store, path) == 2


async def test_only_read_counts_as_a_use(store, path):
    ok(await store.list()), ok(await store.resolve(path)), ok(await store.search("fact"))
    assert await usage(store, path) == Usage()
    assert not (store.root / ".memhtml/state.db").exists()
    assert cli("read", f"/{path}", "--repo", store.root).status == 0
    assert await count(store, path) == 1


async def test_a_rating_a_minute_after_a_read_counts(store, path):
    ok(await record_read(store.root, ok(await store.resolve(path)), at=START))
    first = ok(await reinforce(store.root, [path], "positive", at=START + timedelta(minutes=1)))
    again = ok(await reinforce(store.root, [path], "negative", at=START + timedelta(minutes=2)))
    assert (first.bumped, again.bumped, again.cooled_down) == ((path,), (), (path,))
    found = await usage(store, path)
    assert (found.reinforcement_count, found.outcome_score) == (1, 0.3)


async def test_a_read_after_a_rating_counts(store, path):
    ok(await store.reinforce(path, "positive"))
    ok(await store.read(path))
    assert await count(store, path) == 2
    assert ok(await store.reinforce(path, "neutral")).cooled_down == (path,)


@pytest.mark.parametrize(
    ("signals", "score"),
    [
        ("neutral positive positive", 0.51),
        ("positive negative positive", 0.58),
        ("negative positive positive", 0.02),
    ],
)
async def test_the_outcome_is_a_running_average(store, path, signals, score):
    await rate(store, path, *signals.split())
    assert (await usage(store, path)).outcome_score == pytest.approx(score)


async def test_rating_a_missing_path_fails_and_rates_nothing(store, path):
    assert failed(await store.reinforce([path, "areas/no.html"], "positive")) == PathNotFound(
        path="areas/no.html"
    )
    assert await usage(store, path) == Usage()
    moved = ok(await store.move(path, "areas/ops/")).to
    assert failed(await store.reinforce(path, "positive")).moved_to == moved


async def test_paths_are_normalised_and_rated_once(store, path):
    assert ok(await store.reinforce([path, f"/{path}", path], "positive")).bumped == (path,)
    with pytest.raises(ValueError, match="great"):
        await store.reinforce(path, "great")


async def test_counters_follow_a_record_but_not_its_path_or_its_correction(store, path):
    await read(store, path, 2)
    moved = ok(await store.move(path, "areas/ops/")).to
    assert await count(store, moved) == 2
    assert await write(store, body="Another thing holds.") == path
    corrected = ok(await store.correct(moved, fact("Better")))
    assert [await count(store, it) for it in (path, corrected.path, corrected.archived_path)] == [0, 0, 2]


async def test_reads_at_once_on_a_new_database_are_all_counted(store, path):
    record = ok(await store.resolve(path))

    async def bump(at):
        assert ok(await record_read(store.root, record, at=at))

    async with anyio.create_task_group() as group:
        for _ in range(8):
            group.start_soon(bump, later())
    assert await count(store, path) == 8


async def test_the_database_stays_out_of_git_status_whatever_gitignore_says(store, path):
    commit_by_hand(store, {".gitignore": ""})
    ok(await store.read(path))
    assert await count(store, path) == 1
    assert_clean(store.root)


async def test_a_damaged_database_stops_no_read_or_search_and_is_named(store, path):
    (store.root / ".memhtml/state.db").write_bytes(b"not a database" * 100)
    assert ok(await store.read(path)).path == path
    assert usage_of(store.root, [(path, "sha256:0")]) is None
    failure = failed(await store.reinforce(path, "positive"))
    assert ".memhtml/state.db" in str(failure) and "state import" in failure.suggestions[0]


async def test_a_newer_database_is_refused_by_name(store, path):
    await read(store, path)
    with closing(sqlite3.connect(store.root / ".memhtml/state.db")) as db, db:
        db.execute("UPDATE device_format SET version = 2")
    assert "state.db has format version 2" in str(failed(await store.export_state()))


async def test_search_is_told_of_used_records_only(store, path):
    pairs = [
        (path, ok(await store.resolve(path)).content_hash),
        *((f"{n}.html", f"h{n}") for n in range(1200)),
    ]
    assert usage_of(store.root, pairs) is None
    await read(store, path, 2)
    assert usage_of(store.root, pairs) == {path: await usage(store, path)}


async def test_nothing_is_created_outside_a_store(store, path, tmp_path):
    (tmp_path / "empty").mkdir()
    assert isinstance(
        failed(await record_read(tmp_path / "empty", ok(await store.resolve(path)))), GitFailure
    )
    for command in (["reinforce", path], ["state", "export"], ["state", "import"], ["sync"]):
        ran = cli(*command, "--repo", tmp_path / "empty")
        assert ran.status == 1 and "memhtml init" in ran.envelope["suggestions"][0]
    assert not list((tmp_path / "empty").iterdir())


def test_importing_the_package_leaves_sessions_and_records_unloaded():
    code = "import sys, memhtml.access; print({'memhtml.session', 'memhtml.record'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


async def test_the_command_gives_the_envelope_and_speaks_to_people(store, path):
    ran = cli("reinforce", path, "--signal", "positive", "--repo", store.root)
    assert ran.envelope["type"] == "memory.reinforced"
    assert ran.data == {"bumped": [path], "cooledDown": [], "signal": "positive"}
    assert (
        "last 15 minutes"
        in cli("reinforce", path, "--signal=negative", "--repo", store.root, terminal=True).stdout
    )
    missing = cli("reinforce", "areas/no.html", "--repo", store.root)
    assert (missing.status, missing.envelope["code"]) == (1, "ERR_PATH_NOT_FOUND")
    assert cli("reinforce", path, "--signal", "great", "--repo", store.root).status == 2


async def test_a_signal_matches_in_any_letter_case(store, path):
    assert ok(await reinforce(store.root, path, "Positive")).signal == "positive"
    assert (await usage(store, path)).outcome_score == 1


async def test_an_argument_of_the_wrong_type_is_refused_by_name_and_counts_nothing(store, path):
    root, record = store.root, ok(await store.resolve(path))
    for name, call in [
        ("record", lambda: record_read(root, path)),
        ("record", lambda: load_usage(root, path)),
        ("at", lambda: record_read(root, record, at="2040-01-01")),
        ("at", lambda: reinforce(root, path, "positive", at=START.date())),
        ("paths", lambda: reinforce(root, [record], "positive")),
        ("ref", lambda: reinforce(root, path, "positive", ref=7)),
        ("ref", lambda: export_state(root, ref=7)),
        ("ref", lambda: import_state(root, ref=7)),
        ("wait", lambda: export_state(root, wait=5)),
        ("wait", lambda: import_state(root, wait=5)),
        ("plumbing", lambda: export_state(root, plumbing="git")),
    ]:
        with pytest.raises(TypeError, match=f"{name} must be"):
            await call()
    assert await usage(store, path) == Usage()
