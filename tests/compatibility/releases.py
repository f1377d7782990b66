"""Release 1.0, taken from this repository's history, and child processes of either release."""

import functools
import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple

import pytest

TOP = Path(__file__).parents[2]
COMMIT = "abfaea150471"


@functools.cache
def old_files():
    """The source and the manual of release 1.0, as text by path. It is empty if the history lacks that release."""
    command = ["git", "-C", TOP, "archive", "--format=tar", COMMIT, "src", "docs", "README.md"]
    done = subprocess.run(command, capture_output=True)
    if done.returncode:
        return {}
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        return {it.name: archive.extractfile(it).read().decode() for it in archive if it.isfile()}


def require_old_files():
    if not old_files():
        reason = f"release 1.0 (commit {COMMIT}) is not in the git history; try `git fetch --unshallow`"
        (pytest.fail if os.environ.get("MEMHTML_TEST_REQUIRE_HISTORY") else pytest.skip)(reason)


class Release(NamedTuple):
    """Runs Python with ``env`` added. Release 1.0 needs no dependency that this one lacks."""

    version: str
    env: dict[str, str]

    def start(self, *arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, *map(str, arguments)]
        return subprocess.Popen(command, env=os.environ | self.env, text=True, **pipes)

    def start_program(self, *arguments):
        """Starts a function of ``program.py``, which stops unless it has imported this very release."""
        return self.start(Path(__file__).with_name("program.py"), self.version, *arguments)

    def program(self, *arguments):
        return answer_of(self.start_program(*arguments))

    def cli(self, *arguments):
        """The envelope of a command that must succeed."""
        return answer_of(self.start("-m", "memhtml", *arguments))


def answer_of(child):
    try:
        out, err = child.communicate(timeout=300)
    finally:
        child.kill()
    assert child.returncode == 0, out[-2000:] + err
    return json.loads(out)


def install_old(folder):
    for name, text in old_files().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return Release("1.0.0", {"PYTHONPATH": str(folder / "src")})


def losses(before, after, at=""):
    """Each place where ``after`` differs from the JSON value ``before``, other than by having more keys."""
    if isinstance(before, dict) and isinstance(after, dict):
        pairs = [(key, value, after.get(key, "(missing)")) for key, value in before.items()]
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        pairs = zip(range(len(before)), before, after, strict=True)
    else:
        return [] if before == after else [(at, before, after)]
    return [loss for key, old, new in pairs for loss in losses(old, new, f"{at}/{key}")]
