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


_FORK_DURING_AN_IMPORT = """
import os, signal, sys, threading, time
from memhtml._core.os import forks
sys.path.insert(0, {folder!r})
forks._LONGEST_IMPORT = {patience}
begun, may_end = threading.Event(), threading.Event()
importer = threading.Thread(target=exec, args=["import slow", {{"__name__": {importer!r}}}])
importer.start()
begun.wait()
def sleep(seconds):
    {on_wait}
time.sleep = sleep
if not (child := os.fork()):
    if may_end.is_set():
        signal.alarm(20)
        import slow
        os.write(1, slow.WHOLE)
    os._exit(0)
may_end.set()
print("ended with", os.waitpid(child, 0)[1])
"""


@pytest.mark.parametrize(
    ("importer", "patience", "on_wait", "printed"),
    [
        pytest.param("memhtml.store", 30, "may_end.set()", "whole ended with 0", id="waits for ours"),
        pytest.param("application", 30, "may_end.set()", "ended with 0", id="leaves the program's own"),
        pytest.param("memhtml.store", 0.01, "pass", "ended with 0", id="gives up on one that is stuck"),
    ],
)
def test_a_fork_while_another_thread_imports(tmp_path, importer, patience, on_wait, printed):
    (tmp_path / "slow.py").write_text(
        "from __main__ import begun, may_end\nbegun.set()\nmay_end.wait()\nWHOLE = b'whole '\n"
    )
    program = _FORK_DURING_AN_IMPORT.format(
        folder=str(tmp_path), importer=importer, patience=patience, on_wait=on_wait
    )
    assert printed_by(program).strip() == printed
