"""Real processes on one file, with and without ``kill -9``."""

import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from memhtml._core.os.threads import in_thread
from tests.durable.kit import PROJECT, A, Count, N, following, is_postgres, opened, put, read, sql, take
from tests.support import ok

WRITERS = 8


def each(path):
    return 60 if is_postgres(path) else 200


def adder(path, name, count, durability="normal"):
    command = [sys.executable, "-m", "tests.durable.adder", path, name, str(count), durability]
    return subprocess.Popen(command, cwd=PROJECT, stdout=subprocess.PIPE)


def supervise(path, number, kills):
    """Run one writer to its end, killing it ``kills`` times on the way. Gives the ids that it acknowledged."""
    chance, acknowledged, killed = random.Random(number), [], 0
    for life in range(kills + 1):
        with adder(path, f"writer-{number}", each(path), "normal" if number else "full") as process:
            if life < kills:
                for _ in range(chance.randint(1, each(path) // 7)):
                    acknowledged.append(process.stdout.readline())
                time.sleep(chance.random() / 1000)
                process.kill()
            acknowledged += process.stdout
        assert process.returncode in (0, -signal.SIGKILL if life < kills else 0)
        killed += process.returncode != 0
    return [int(line) for line in acknowledged if line], killed


@pytest.mark.long
@pytest.mark.parametrize("kills", [0, 2])
async def test_eight_writers_lose_no_update_and_no_acknowledged_commit(path, kills):
    with ThreadPoolExecutor(WRITERS) as pool:
        running = [pool.submit(supervise, path, number, kills) for number in range(WRITERS)]
        async with await opened(path) as state:
            while not all(writer.done() for writer in running):
                counted, entries = ok(await state.commit(look))
                assert counted == entries
                await in_thread(time.sleep, 0.1)
            entries, total = ok(await state.entries(A)), await read(state)
    assert total == WRITERS * each(path)
    assert [entry.data for entry in entries] == list(range(1, total + 1))
    for number, writer in enumerate(running):
        acknowledged, killed = writer.result()
        stored = {entry.id for entry in entries if entry.kind == f"writer-{number}"}
        assert (
            len(stored) == each(path) and len(set(acknowledged)) == len(acknowledged) >= each(path) - killed
        )
        assert stored >= set(acknowledged)
    assert any(writer.result()[1] for writer in running) == bool(kills)
    assert is_postgres(path) or sql(path, "PRAGMA integrity_check") == [("ok",)]


def look(tx):
    """The counter and the number of entries, at one instant."""
    return tx.entries(A).bind(lambda entries: tx.get(N).map(lambda count: (count.n, len(entries))))


async def test_a_watcher_sees_each_commit_of_another_process(state, path):
    await put(state, 0)
    async with following(state.watch) as watch:
        with adder(path, "other", 50) as process:
            frames = await take(watch, 50)
            process.communicate()
    assert [frame.value for frame in frames] == [Count(n) for n in range(1, 51)]
    assert {frame.patch[0]["path"] for frame in frames} == {"/n"}


def test_importing_the_package_leaves_the_store_and_cattrs_alone():
    script = "import sys, memhtml.durable; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "memhtml.durable" in loaded
    assert not loaded & {"memhtml.store", "memhtml.record", "memhtml.git", "cattrs"}


@pytest.mark.parametrize("child", ["inherits", "opens"])
@pytest.mark.parametrize("when", ["idle", "beside a thread", "in a commit"])
def test_a_forked_worker_loses_no_acknowledged_commit(path, when, child):
    command = [sys.executable, "-m", "tests.durable.forker", path, when, child]
    total, by_child, refusal = subprocess.check_output(command, cwd=PROJECT, text=True, timeout=60).split(
        " ", 2
    )
    assert sql(path, "SELECT count(*) FROM entries") == [(int(total),)]
    if when == "in a commit" and not is_postgres(path):
        assert by_child == "0" and "forked while its parent" in refusal
    else:
        assert by_child == "10", refusal
