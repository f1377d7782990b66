"""Kill a process after each of its steps in turn. A step syncs, links, renames or creates a file."""

import subprocess
import sys

_PROGRAM = """
import itertools, os, shutil, sys
from memhtml import Store
from memhtml._core.git import index
from memhtml.effect import run
from memhtml.record import Draft

code, folder, template = sys.argv[1:]
calls = itertools.count()

def dying(function):
    def call(*arguments, **options):
        answer = function(*arguments, **options)
        return os._exit(9) if next(calls) == last else answer
    return call

for last in itertools.count():
    root = f"{folder}/{last}"
    if template:
        shutil.copytree(template, root)
    if not (child := os.fork()):
        os.fsync, os.link, os.replace = map(dying, (os.fsync, os.link, os.replace))
        index.create_file = dying(index.create_file)
        store = Store(root)
        exec(code)
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != 9:
        sys.exit(status)
"""


def killed_at_each_step(code, folder, template=""):
    """The roots that ``code`` leaves in ``folder``, killed one step later in each, until it runs to its end.

    It may use ``run``, ``Draft`` and ``store``, whose root is a copy of ``template`` or does not exist yet.
    """
    subprocess.run([sys.executable, "-c", _PROGRAM, code, folder, template], check=True)
    return list(folder.iterdir())
