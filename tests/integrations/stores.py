"""The kinds of store on which an adapter must work."""

from memhtml import Store
from memhtml.effect import run
from tests.support import git, ok


def made(kind, root):
    store = Store(root)
    ok(run(store.init(bare=kind == "bare")))
    return store


def commits(store):
    return int(git(store.root, "rev-list", "--count", "HEAD"))
