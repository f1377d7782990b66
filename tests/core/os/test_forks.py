import subprocess
import sys

import pytest


def printed_by(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60).stdout


@pytest.mark.parametrize(("keep", "printed"), [("never_finalize", "."), ("kept.append", ".closed")])
def test_only_a_leaked_reference_outlives_the_interpreter(keep, printed):
    program = f"""
import functools, os
from memhtml._core.os.forks import never_finalize
class Connection:
    __del__ = staticmethod(functools.partial(os.write, 1, b"closed"))
kept = []
{keep}(Connection())
os.write(1, b".")
"""
    assert printed_by(program) == printed


def test_each_reset_runs_in_the_child_alone_even_if_another_raises():
    program = """
import os
from memhtml._core.os.forks import in_forked_child, no_fork
in_forked_child(lambda: 1 / 0)
in_forked_child(lambda: os.write(1, b"reset "))
if child := os.fork():
    os.waitpid(child, 0)
with no_fork:
    os.write(1, b"parent" if child else b"child ")
"""
    assert printed_by(program) == "reset child parent"


def test_a_helping_thread_does_not_wait_for_a_fork_that_waits_for_it():
    program = """
import os, threading, time
from memhtml._core.os.forks import no_fork
def help():
    with no_fork.helping(), no_fork:
        os.write(1, b"helped ")
with no_fork:
    (forking := threading.Thread(target=lambda: os.write(1, b"forked") if os.fork() else os._exit(0))).start()
    while not no_fork._forks:
        time.sleep(0.001)
    (helping := threading.Thread(target=help)).start()
    helping.join()
forking.join()
"""
    assert printed_by(program) == "helped forked"
