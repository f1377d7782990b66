"""A command that changes the store runs without an event loop, yet waits for the lock and survives Ctrl-C."""

import subprocess
import sys

import anyio
from returns.io import IOSuccess

from memhtml.session import with_checkout_lock
from tests.session.kit import leave_it_to_git, shim_git
from tests.support import git, ok

WRITE = [
    sys.executable,
    "-m",
    "memhtml",
    "write",
    "--title",
    "Sky",
    "--type",
    "semantic",
    "--claim",
    "It is blue.",
]


def test_ctrl_c_during_the_commit_takes_effect_after_it(root, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        leave_it_to_git(patch)
        shim_git(patch, tmp_path, 'case "$*" in *checkout-index*) kill -s INT $PPID;; esac')
        assert subprocess.run(WRITE, capture_output=True).returncode == 130
    assert git(root, "log", "-1", "--format=%s") == "memhtml(write): Sky"
    assert not git(root, "status", "--porcelain")
    assert not (root / ".memhtml/checkout.lock").exists()


def test_a_write_waits_for_the_lock(root):
    async def start_while_locked():
        child = subprocess.Popen(WRITE, stdout=subprocess.PIPE)
        with anyio.fail_after(60):
            while not (root / ".memhtml/cache/head.current").exists():  # the last step before the lock
                await anyio.sleep(0.02)
        await anyio.sleep(1)
        assert child.poll() is None
        return IOSuccess(child)

    (root / ".memhtml/cache/head.current").unlink(missing_ok=True)
    child = ok(anyio.run(with_checkout_lock, root, start_while_locked))
    child.communicate()
    assert (child.returncode, git(root, "log", "-1", "--format=%s")) == (0, "memhtml(write): Sky")
