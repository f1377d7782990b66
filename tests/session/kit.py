"""A small store, and short ways to write to it.

A, B and H are active records, H has an edge to A, S is A's first slot, OLD is archived, and P and Q are free.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from memhtml.head import load_head, memory_head
from memhtml.record import Draft, Edge, render_record
from memhtml.session import (
    Archive,
    Link,
    Move,
    Put,
    Unlink,
    append_ops,
    commit_session,
    resume_session,
    start_session,
)
from memhtml.testing import temporary_store
from tests.support import git, ok

A, B, H, P, Q = (f"areas/inbox/{name}.html" for name in "abhpq")
S = f"archive/2026/{A}"
OLD = "archive/2025/areas/inbox/old.html"
MAIN = "refs/heads/main"
BRIEFLY = timedelta(milliseconds=50)
CHECKOUT = Path(__file__).parents[2]


def html(claim, title="A title", **fields):
    draft = Draft(title=title, claim=claim, **fields)
    return ok(render_record(draft, at=datetime(2026, 1, 1, tzinfo=UTC))).html


def pointing(claim, *targets, rel="relates_to"):
    return html(claim, links=[Edge(rel, f"/{target}") for target in targets])


FILES = {
    A: html("The owner of the billing queue is team red.", entities=["system:billing"]),
    B: html("Bees dance."),
    H: pointing("Herons wait.", A),
    OLD: html("Old news."),
}
PUT = Put(P, html("Pears ripen."))
OTHER_PUT = Put(Q, html("Quinces keep."))


def view(extra=None):
    return memory_head(FILES | (extra or {}))


def archive(path=A, to=None, text=None):
    return Archive(path, to or f"archive/2026/{path}", text or FILES[path])


def move(path=A, to=P, text=None):
    return Move(path, to, text or FILES[path])


def pair(to, holder=H, source=A):
    return [Unlink(holder, "relates_to", f"/{source}"), Link(holder, "relates_to", f"/{to}")]


@pytest.fixture(scope="session")
def template():
    with temporary_store(FILES) as store:
        shutil.rmtree(store.root / ".git" / "hooks", ignore_errors=True)
        yield store.root


@pytest.fixture
def root(template, tmp_path):
    return shutil.copytree(template, tmp_path / "my störe")


async def begin(root, *ops, id="s", **options):
    """A session at HEAD that holds ``ops``."""
    return ok(await append_ops(ok(await start_session(root, id, tip(root), **options)), ops))


async def commit(session, **options):
    """The result of committing over the session's base."""
    head = ok(await load_head(session.root, session.base_sha))
    return await commit_session(session, head, "a summary", **options)


async def stored(root, id="s"):
    return ok(await resume_session(root, id))


def tip(root, rev="HEAD"):
    return git(root, "rev-parse", rev)


def landed(root, id="s", rev="HEAD"):
    """The commits of this session."""
    return git(root, "rev-list", f"--grep=^Memhtml-Session: {id}$", rev).split()


def status(root):
    return git(root, "status", "--porcelain", "--untracked-files=all").splitlines()


def write(root, files):
    for path, content in files.items():
        if content is None:
            (root / path).unlink()
        else:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content.encode() if isinstance(content, str) else content)


def commit_by_hand(root, files):
    """Commit these paths alone with plain git, which takes none of our locks."""
    write(root, files)
    git(root, "--literal-pathspecs", "add", "--", *files)
    git(root, "--literal-pathspecs", "commit", "-qm", "by hand", "--", *files)
    return tip(root)


def commit_past_the_lock(root, files):
    """`commit_by_hand` by a person who first deletes the index.lock of a landing, as git's message suggests."""
    (root / ".git/index.lock").unlink(missing_ok=True)
    return commit_by_hand(root, files)


def snapshot(root):
    """Every file and directory under ``root``, less our caches and kernel lock files."""
    return {
        str(path.relative_to(root)): path.is_file() and path.read_bytes()
        for path in root.rglob("*")
        if path.relative_to(root).parts[:2] not in ((".memhtml", "cache"), (".memhtml", "run"))
    }


def backdate(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def python(module, *arguments, **options):
    """Run a module of the test suite as a process."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=120, **options)


def die(root, when, point, id="s"):
    """Commit the stored session in a process that is killed at that point."""
    done = python("tests.session.dying", root, id, when, point)
    assert done.returncode == 137, done.stderr


def leave_it_to_git(monkeypatch):
    """Have git write files and move refs. memhtml does neither itself while settings may come from the environment."""
    monkeypatch.setenv("GIT_CONFIG_COUNT", "0")


def shim_git(monkeypatch, tmp_path, script):
    """Put a ``git`` on PATH that runs a shell script first, in which $GIT is the real one."""
    shim = Path(tempfile.mkdtemp(dir=tmp_path)) / "git"
    shim.write_text(f'#!/bin/sh\nGIT="{shutil.which("git")}"\n{script}\nexec "$GIT" "$@"\n')
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", f"{shim.parent}{os.pathsep}{os.environ['PATH']}")
