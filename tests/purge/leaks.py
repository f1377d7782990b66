"""A record that must be purged, and a search for what is left of it."""

import os
import subprocess

from tests.store.facts import write
from tests.support import git

TOKEN = "ghp_" + "Zq7Lw2Xv9Rk4" * 3
TITLE, SLUG = "Zebra deploy key", "zebra-deploy-key"
SECRET = f"areas/inbox/{SLUG}.html"
TRACES = (TOKEN, TITLE, SLUG)


async def leak(store, **fields):
    return await write(store, TITLE, f"The key for deploys is {TOKEN}.", **fields)


def found(data, traces):
    return [it for it in traces if it.lower().encode() in data.lower()]


def output(root, *arguments, input=None):
    return subprocess.run(
        ["git", "-C", root, *arguments], input=input, capture_output=True, check=True
    ).stdout


def left_in(store, traces=TRACES):
    """The traces in any object, reachable or not, in the reflogs, and in any file."""
    left = {
        "objects": found(output(store.root, "cat-file", "--batch-all-objects", "--batch"), traces),
        "reflogs": found(output(store.root, "log", "--walk-reflogs", "--all", "--format=%gs"), traces),
    }
    for folder, _, names in os.walk(store.root):
        for name in names:
            with open(path := os.path.join(folder, name), "rb") as file:
                left[path] = found(name.encode() + file.read(), traces)
    return {place: what for place, what in left.items() if what}


def reachable_in(repository, traces=TRACES):
    ids = output(repository, "rev-list", "--all", "--objects", "--no-object-names")
    return found(output(repository, "cat-file", "--batch", input=ids), traces)


def assert_gone(*stores, remote=None, traces=TRACES):
    for store in stores:
        assert not (left := left_in(store, traces)), left
        assert git(store.root, "status", "--porcelain", "-uall") == ""
        git(store.root, "fsck", "--strict", "--no-dangling")
    assert not remote or reachable_in(remote, traces) == []


def subjects(store):
    return git(store.root, "log", "--format=%s").split("\n")
