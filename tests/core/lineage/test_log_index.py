"""The index of the log: what it answers, and what it spares."""

import random
import sqlite3
from contextlib import closing

import pytest

from memhtml import Store
from memhtml._core.git import process
from memhtml._core.lineage.log_index import load_log
from tests.store.facts import fact, write
from tests.support import git, ok

PATHS = ("a", "b", "c")


def tangle(root, seed, count=40):
    """Commits with random parents and files, and clocks that go both ways. Gives each one's parents and files."""
    rng, stream, made = random.Random(seed), [], []
    for number in range(count):
        parents = rng.sample(range(max(number - 5, 0), number), min(number, rng.choice([1, 1, 2])))
        files = dict(made[rng.choice(parents)][1]) if parents else {}
        if rng.random() < 0.5:
            files[rng.choice(PATHS)] = rng.choice("xyz")
        made.append((parents, files))
        stream += [f"commit refs/tangle/{number:02}", f"mark :{number + 1}"]
        stream += [
            f"committer A <a@example.com> {1000 + number + rng.randrange(9)} +0000",
            f"data 2\n{number:02}",
        ]
        stream += [f"{word} :{parent + 1}" for word, parent in zip(("from", "merge"), parents, strict=False)]
        stream += ["deleteall", *(f"M 644 inline {path}\ndata 1\n{text}" for path, text in files.items())]
    git(root, "fast-import", "--quiet", input="\n".join(stream) + "\n")
    shas = git(root, "for-each-ref", "--format=%(objectname)", "refs/tangle").split()
    return {
        sha: ([shas[parent] for parent in parents], files)
        for sha, (parents, files) in zip(shas, made, strict=True)
    }


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_a_walk_in_whatever_order_it_met_the_commits(memhtml_store, seed):
    root = memhtml_store.root
    commits, ancestors = tangle(root, seed), {}
    for sha, (parents, _) in commits.items():
        ancestors[sha] = {sha}.union(*map(ancestors.get, parents))
    for sha in random.Random(seed).sample(list(commits), 12):
        log = ok(process.attempt("log", load_log, root, [sha]))
        assert all(log.place(older) < log.place(sha) for older in ancestors[sha] - {sha})
        for path in PATHS:
            changers = {
                one
                for one in ancestors[sha]
                if {commits[parent][1].get(path) for parent in commits[one][0]} - {commits[one][1].get(path)}
                or (not commits[one][0] and path in commits[one][1])
            }
            last = {one for one in changers if not any(one in ancestors[other] for other in changers - {one})}
            assert set(log.last_changers(sha, path)) == last


@pytest.fixture
def traffic(monkeypatch):
    """The number of bytes that went to and came from each git child."""
    sizes, real = [], process._exchange

    def exchange(child, stdin, deadline, meanwhile, into):
        stdout, stderr = real(child, stdin, deadline, meanwhile, None)
        sizes.append(len(stdin) + len(stdout))
        if into:
            into(stdout)
        return stdout, stderr

    monkeypatch.setattr(process, "_exchange", exchange)
    return sizes


async def test_history_and_resolve_ask_no_more_of_git_after_other_records_changed(memhtml_store, traffic):
    store = memhtml_store
    first = await write(store, "Mine", path="areas/mine/first.html")
    moved = ok(await store.move(first, "projects/mine/")).to
    path = ok(await store.correct(moved, fact("Mine again"))).path

    async def cost():
        for _ in range(2):  # the first round brings the index up to date
            traffic.clear()
            answers = ok(await store.history(path)), ok(await store.resolve(first)).path
        return answers, len(traffic), sum(traffic)

    before = await cost()
    commit = "commit refs/heads/main\ncommitter A <a@example.com> 4000000000 +0000\ndata 0\n"
    changes = (f"M 644 inline areas/other/{number % 7}.html\ndata 3\n{number:03}\n" for number in range(300))
    git(store.root, "fast-import", "--quiet", input=f"{commit}from refs/heads/main^0\n{commit.join(changes)}")
    assert await cost() == before
    assert [event.kind for event in before[0][0]][:2] == ["written", "moved"] and before[0][1] == path


@pytest.mark.parametrize(
    "statement", ["DROP TABLE changes", "UPDATE commits SET reach = 'x'", "DELETE FROM cut"]
)
async def test_a_damaged_index_is_built_again(memhtml_store, statement):
    path = ok(await memhtml_store.move(await write(memhtml_store), "areas/x/")).to
    expected = ok(await memhtml_store.history(path))
    [file] = memhtml_store.root.glob(".memhtml/cache/log-*.db")
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.execute(statement)
    assert ok(await memhtml_store.history(path)) == expected


async def test_a_shallow_clone_that_is_deepened_shows_the_rest(memhtml_store, tmp_path):
    path = ok(await memhtml_store.move(await write(memhtml_store), "areas/x/")).to
    git(tmp_path, "clone", "-q", "--depth=1", memhtml_store.root.as_uri(), "shallow")
    clone = Store(tmp_path / "shallow")
    assert [event.kind for event in ok(await clone.history(path))] == ["written"]
    git(clone.root, "fetch", "-q", "--unshallow")
    assert [event.kind for event in ok(await clone.history(path))] == ["written", "moved"]
