import subprocess
import sys

_FORK_DURING_A_LOAD = """
import os, signal, threading, time
from pathlib import Path
from memhtml._core.os.forks import no_fork
from memhtml.search._models.hub import LocalModel, Published

begun, forked = threading.Event(), threading.Event()

def load(folder):
    begun.set()
    is_awaited = lambda: no_fork._forks and threading.get_ident() in no_fork._depths
    while not (is_awaited() or forked.is_set()):
        time.sleep(0.001)
    return "model"

model = LocalModel(Published("a/b", "c", (), "index embed"), Path(), load)
threading.Thread(target=model._run, args=[str]).start()
begun.wait()
if not (child := os.fork()):
    signal.alarm(10)
    print(model._run(str.upper), flush=True)
    os._exit(0)
forked.set()
os.waitpid(child, 0)
"""


def test_a_child_has_the_model_that_another_thread_was_loading_as_it_was_forked():
    program = [sys.executable, "-c", _FORK_DURING_A_LOAD]
    assert "MODEL" in subprocess.run(program, capture_output=True, text=True, timeout=60).stdout
