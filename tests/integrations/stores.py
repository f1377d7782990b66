"""The kinds of store on which an adapter must work."""

from memhtml import Store
from memhtml.effect import run
from memhtml.store import Stores
from tests.support import git, ok


def made(kind, root):
    if kind == "user":
        return Stores(root).of("j.doe@corp.com")
    store = Store(root)
    ok(run(store.init(bare=kind == "bare")))
    return store


def commits(store):
    """The number of commits. A user who has no store yet counts as having the one with which a store begins."""
    return int(git(store.root, "rev-list", "--count", "HEAD")) if store.root.exists() else 1
