"""Helpers that the whole suite shares."""

import contextlib
import io
import json
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from returns.result import Failure, Success

from memhtml._core.git.formats.packs import wait_for_repack
from memhtml._core.git.process import is_bare
from memhtml._core.lineage import ids
from memhtml.effect import split


def ok(result):
    """The value of a result that must be a success."""
    plain = split(result)
    assert isinstance(plain, Success), f"expected a success, got {plain.failure()!r}"
    return plain.unwrap()


def failed(result):
    """The failure of a result that must be one."""
    plain = split(result)
    assert isinstance(plain, Failure), f"expected a failure, got {plain.unwrap()!r}"
    return plain.failure()


def git(root, *arguments, input=None):
    """Run git in ``root`` and give its output, less the final newline."""
    done = subprocess.run(["git", "-C", str(root), *arguments], input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.removesuffix("\n")


def assert_clean(root):
    assert is_bare(root) or git(root, "status", "--porcelain", "--untracked-files=all") == ""
    wait_for_repack(Path(root))  # fsck fails if a pack goes while it reads
    git(root, "fsck", "--strict", "--no-dangling")


def seed_ids(monkeypatch, seed):
    """Make new records' ids repeat from run to run. They break ties in a merge, and so steer a random test."""
    monkeypatch.setattr(ids, "os", SimpleNamespace(urandom=random.Random(seed).randbytes))


class Ran(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def envelope(self):
        return json.loads(self.stdout)

    @property
    def data(self):
        return self.envelope["data"]


def cli(*arguments, stdin=b"", env=None, terminal=False):
    """Run the command line in this process, which is much quicker than `cli_process`."""
    from memhtml._cli._main import invoke

    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.TextIOWrapper(io.BytesIO(), "utf-8")
    out.isatty = lambda: terminal
    source = io.TextIOWrapper(io.BytesIO(stdin.encode() if isinstance(stdin, str) else stdin), "utf-8")
    with (
        mock.patch.dict(os.environ, env or {}),
        mock.patch.object(sys, "stdin", source),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        ThreadPoolExecutor(1) as pool,  # a thread, so that async tests can call this too
    ):
        status = pool.submit(invoke, [str(argument) for argument in arguments]).result()
    out.flush()
    err.flush()
    return Ran(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def cli_process(*arguments, stdin=b"", env=None, cwd=None):
    """Run the command line as a process of its own."""
    done = subprocess.run(
        [sys.executable, "-m", "memhtml", *map(str, arguments)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        env=os.environ | (env or {}),
        cwd=cwd,
        capture_output=True,
        timeout=120,
    )
    return Ran(done.returncode, done.stdout.decode(), done.stderr.decode())
