"""Small records, and ways to put them in a store behind its back."""

from memhtml.record import Draft, render_record
from tests.support import git, ok


def fact(title="A fact", body=None, **fields):
    return Draft(title=title, body=body or f"{title} holds.", **fields)


async def write(store, title="A fact", body=None, **fields):
    return ok(await store.write(fact(title, body, **fields))).path


def html_of(title="A fact", body=None, **fields):
    return ok(render_record(fact(title, body, **fields))).html


def commit_by_hand(store, files):
    for path, content in files.items():
        (store.root / path).parent.mkdir(parents=True, exist_ok=True)
        (store.root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    git(store.root, "add", "-A")
    git(store.root, "commit", "-qm", "by hand")


async def edges(store, path):
    return [(edge.rel, edge.href[1:]) for edge in ok(await store.head()).get(path).links]


def commits(store):
    return int(git(store.root, "rev-list", "--count", "HEAD"))
