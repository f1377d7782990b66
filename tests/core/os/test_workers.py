"""Worker processes, as a program that uses the library meets them."""

import os
import select
import subprocess
import sys

import pytest

from memhtml._core.os import workers
from memhtml._core.os.workers import Workers


@pytest.fixture(autouse=True)
def two_spare_cores(monkeypatch):
    monkeypatch.setattr(workers, "_spare_cores", lambda: 2)


def test_answers_come_in_order_from_every_process_and_few_tasks_are_taken_ahead():
    taken, answers = [], []
    with Workers(eval) as pool:
        for answer in pool.map(taken.append(n) or f"{n}, __import__('os').getpid()" for n in range(200)):
            answers.append(answer)
            assert len(taken) - len(answers) <= 26
    numbers, pids = zip(*answers, strict=True)
    assert numbers == tuple(range(200)) and len(set(pids)) == 3
    for pid in set(pids) - {os.getpid()}:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


@pytest.mark.parametrize("fault", ["os._exit(1)", "os.write(1, b'noise')", "1 / 0"])
def test_what_a_worker_fails_to_do_is_done_here(fault):
    task = f"(os := __import__('os')).getpid() == {os.getpid()} or {fault}"
    with Workers(eval) as pool:
        assert list(pool.map([task] * 20)) == [True] * 20


def test_an_error_of_the_work_is_raised_here_and_a_missing_interpreter_is_none(monkeypatch):
    with Workers(int) as pool, pytest.raises(ValueError, match="x"):
        list(pool.map("1x3"))
    monkeypatch.setattr(sys, "executable", "/no/python")
    with Workers(int) as pool:
        assert list(pool.map("123")) == [1, 2, 3]


def test_the_program_is_not_run_again_and_its_death_ends_the_workers(tmp_path):
    (program := tmp_path / "unguarded.py").write_text(
        "import os, signal, sys\n"
        "from memhtml._core.os import workers\n"
        "open(sys.argv[1], 'a').write('run')\n"
        "workers._spare_cores = lambda: 1\n"
        "with workers.Workers(eval) as pool:\n"
        "    list(pool.map([f'bool(__import__(\"os\").open({sys.argv[2]!r}, 1))']))\n"
        "    os.kill(os.getpid(), signal.SIGKILL)\n"
    )
    os.mkfifo(tmp_path / "held")
    with open(os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK), "rb") as held:
        assert (
            subprocess.run([sys.executable, program, tmp_path / "runs", tmp_path / "held"]).returncode == -9
        )
        # The pipe reaches its end only when the worker that opened it is gone.
        assert select.select([held], [], [], 30)[0] and held.read() == b""
    assert (tmp_path / "runs").read_text() == "run"
