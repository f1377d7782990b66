"""Finds the examples of a manual, and runs each with the installed release."""

import os
import re
import subprocess
import sys
from pathlib import Path, PurePath

import pytest

_BLOCK = re.compile(r"^```(python|sh)\n(?:# (\w+\.py)\n)?(.*?)^```$", re.M | re.S)


def examples_of(files):
    """A pytest parameter for each program in ``files``, which maps the paths of a checkout to their text.

    The blocks of one language on one page are one program. If the page's Python blocks start by naming a file, as
    in ``# main.py``, the whole page is one shell script, which adds each block to its file as a reader would.
    """
    for name, text in sorted(files.items()):
        path = PurePath(name)
        if path.match("docs/examples/*.py"):
            yield pytest.param("python", text, id=path.stem)
        elif path.suffix == ".md" and files_of(text):
            steps = [
                f"cat >> {file} <<'END'\n{code}END" if language == "python" else code
                for language, file, code in _BLOCK.findall(text)
            ]
            yield pytest.param("sh", "\n".join(steps), id=path.stem)
        elif path.suffix == ".md":
            for language in ("python", "sh"):
                if blocks := re.findall(rf"^```{language}\n(.*?)^```$", text, re.M | re.S):
                    yield pytest.param(language, "\n".join(blocks), id=f"{_name_of(path)}-{language}")


def _name_of(page):
    return page.parent.name if page.stem == "index" else page.stem


def files_of(page):
    """The text of each file that the page's Python blocks name."""
    files = {}
    for language, file, code in _BLOCK.findall(page):
        if language == "python" and file:
            files[file] = files.get(file, "") + code
    return files


def run_example(language, source, folder):
    """A Python program that uses the plugin's fixtures is run by pytest, so that its tests run too."""
    runner = [sys.executable] if language == "python" else ["bash", "-e"]
    script = folder / "script"
    if language == "python" and re.search(r"^def test_\w+\(memhtml_", source, re.M):
        runner, script = [*runner, "-m", "pytest", "-q"], folder / "test_script.py"
    script.write_text(source)
    (folder / "work").mkdir()
    command = [*runner, script]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {"PATH": path, "MEMHTML_ROOT": str(folder / "memory"), "XDG_STATE_HOME": str(folder / "state")}
    options = {"cwd": folder / "work", "env": os.environ | env, "stdin": subprocess.DEVNULL, "timeout": 300}
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
