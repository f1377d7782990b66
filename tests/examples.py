"""Finds the examples of a manual, and runs each with the installed release."""

import os
import re
import subprocess
import sys
from pathlib import Path, PurePath

import pytest


def examples_of(files):
    """A pytest parameter for each program in ``files``, which maps the paths of a checkout to their text.

    The blocks of one language on one page are one program.
    """
    for name, text in sorted(files.items()):
        path = PurePath(name)
        if path.match("docs/examples/*.py"):
            yield pytest.param("python", text, id=path.stem)
        elif path.suffix == ".md":
            for language in ("python", "sh"):
                if blocks := re.findall(rf"^```{language}\n(.*?)^```$", text, re.M | re.S):
                    yield pytest.param(language, "\n".join(blocks), id=f"{path.stem}-{language}")


def run_example(language, source, folder):
    (folder / "script").write_text(source)
    (folder / "work").mkdir()
    command = [*([sys.executable] if language == "python" else ["bash", "-e"]), folder / "script"]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {"PATH": path, "MEMHTML_ROOT": str(folder / "memory"), "XDG_STATE_HOME": str(folder / "state")}
    options = {"cwd": folder / "work", "env": os.environ | env, "stdin": subprocess.DEVNULL, "timeout": 300}
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
