import random

import pytest

from memhtml import Store
from memhtml._core.git.history import log as git_log
from memhtml.effect import Do, split
from memhtml.store import NotUndoable, UndoBlocked, acting_as
from tests.store.facts import commit_by_hand, commits, edges, fact, html_of, write
from tests.support import cli, git, ok


def failure(result):
    return split(result).failure()


async def active(store):
    view = ok(await store.head())

    def target(path):
        """An archived record is known by its article, since its slot may have been taken meanwhile."""
        record = view.get(path)
        return record.content_hash if record and record.archived else path

    def state(it):
        links = {(edge.rel, target(edge.href[1:])) for edge in it.links}
        return it.content_hash, it.title, it.importance, {*it.tags}, links

    return {it.path: state(it) for it in view.records() if not it.archived}


async def clones(store, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "-b", "main", "remote")
    other = Store(tmp_path / "other")
    ok(await other.init())
    for each in (store, other):
        git(each.root, "remote", "add", "origin", str(tmp_path / "remote"))
    return other


async def meet(*stores):
    for each in (*stores, stores[0]):
        ok(await each.sync())


KINDS = [
    "write",
    "batch",
    "correct",
    "link",
    "move",
    "archive",
    "restore",
    "update",
    "unlink",
    "transaction",
    "edit",
    "delete",
]


async def change(store, kind, rng, n):
    records = list(ok(await store.head()).records())
    live = [it for it in records if not it.archived]
    a, b = (it.path for it in rng.sample(live, 2))
    new = fact(f"Fact {n}", f"The port of billing is {n}.", workspace=rng.choice([None, "w"]))
    match kind:
        case "write":
            await store.write(new)
        case "batch":
            await store.apply([new, fact(f"Other {n}")], consolidate=rng.choice([None, "last-wins"]))
        case "correct":
            await store.correct(a, new)
        case "link":
            await store.link(a, "relates_to", b)
        case "move":
            await store.move(a, rng.choice([f"areas/m{n}.html", "projects/w/"]))
        case "archive":
            await store.archive(a)
        case "restore":
            await store.restore(rng.choice([it.path for it in records if it.archived] or [a]))
        case "update":
            await store.update(a, title=f"Title {n}", tags=[f"t{n}"], importance=n % 9 + 1)
        case "unlink":
            holder = rng.choice([it for it in live if it.links])
            await store.unlink(holder.path, holder.links[0].rel, holder.links[0].href)
        case "transaction":
            with Do() as fx:
                async with store.transaction(fx) as tx:
                    tx.link(tx.correct(a, new), "supports", b)
                    tx.move(b, f"areas/t{n}.html")
        case "edit":
            commit_by_hand(store, {a: (store.root / a).read_text().replace("</mark>", f"</mark> Edit {n}.")})
        case "delete":
            git(store.root, "rm", "-q", a)
            git(store.root, "commit", "-qm", "delete")


@pytest.mark.parametrize("seed", [1, 2])
async def test_any_change_and_then_its_undo_leaves_the_same_records_and_edges(store, seed):
    rng = random.Random(seed)
    paths = [it.path for it in ok(await store.apply([fact(f"Seed {n}") for n in range(7)])).results]
    with Do() as fx:
        async with store.transaction(fx) as tx:
            for at, path in enumerate(paths):
                tx.link(path, "part_of", paths[at - 1])
    made = []
    for n, kind in enumerate(KINDS if seed == 1 else rng.sample(KINDS, len(KINDS))):
        before, tip = await active(store), ok(await store.tip())
        await change(store, kind, rng, n)
        if (sha := ok(await store.tip())) != tip:
            after, undone = await active(store), ok(await store.undo(sha))
            assert await active(store) == before, kind
            ok(await store.undo(undone.commit_sha))
            assert await active(store) == after, kind
            made.append((sha, before, kind))
    assert len(made) >= 10
    for sha, before, kind in reversed(made):
        ok(await store.undo(sha))
        assert await active(store) == before, kind
    assert git(store.root, "status", "--porcelain") == ""


async def test_an_undo_names_the_later_changes_that_depend_on_it_and_keeps_the_others(store):
    a, b = [ok(await store.write(fact(title))) for title in "AB"]
    linked = ok(await store.link(b.path, "supports", a.path)).commit_sha
    first = ok(await store.update(b.path, importance=3)).commit_sha
    second = ok(await store.update(b.path, importance=4)).commit_sha
    before = commits(store)
    for sha, later in ((a.commit_sha, linked), (first, second)):
        blocked = failure(await store.undo(sha))
        assert isinstance(blocked, UndoBlocked) and later in blocked.later and later[:10] in str(blocked)
    for name in ("0" * 40, "--all", "", git(store.root, "rev-list", "--max-parents=0", "HEAD")):
        assert isinstance(failure(await store.undo(name)), NotUndoable)
    assert commits(store) == before
    ok(await store.move(a.path, "areas/elsewhere.html"))
    ok(await store.undo(linked))
    assert await edges(store, b.path) == [] and ok(await store.read(b.path)).importance == 4
    ok(await store.undo(a.commit_sha))
    assert list(await active(store)) == [b.path]


async def test_a_fact_that_was_written_again_blocks_its_return(store):
    archived = ok(await store.archive(await write(store)))
    again = ok(await store.write(fact(path="areas/again.html")))
    assert again.commit_sha in failure(await store.undo(archived.commit_sha)).later


async def test_an_undo_and_a_settled_conflict_survive_a_sync(store, tmp_path):
    other = await clones(store, tmp_path)
    old = await write(store, "Old")
    wrong = ok(await store.correct(old, fact("Wrong")))
    await write(store, "Port", "The port of billing is 1.")
    await write(other, "Port", "The port of billing is 2.")
    await meet(store, other)
    [conflict] = ok(await other.conflicts())
    ok(await other.settle(conflict.newer.path, conflict.older.path, keep_both=True))
    ok(await other.undo(wrong.commit_sha))
    for record in (conflict.newer, conflict.older):
        ok(await store.update(record.path, importance=9))
    await meet(store, other)
    for each in (store, other):
        assert ok(await each.conflicts()) == ()
        assert set(await active(each)) == {old, conflict.newer.path, conflict.older.path}
    changes = ok(await store.log(limit=50)).changes
    assert sum(event.kind == "written" for it in changes for event in it.events) == 3
    assert {event.kind for it in changes if it.merge for event in it.events} == {"merged"}


async def test_keeping_one_side_of_a_conflict_archives_the_other(store):
    old, new = [await write(store, f"P{n}", f"The port of billing is {n}.", workspace="w") for n in (1, 2)]
    assert ok(await store.conflicts(workspace="x")) == ()
    [listed] = cli("conflicts", "--repo", str(store.root)).data["conflicts"]
    assert listed["commands"]["keepOlder"] == f"memhtml settle {old} {new}"
    done = ok(await store.settle(old, new))
    assert ok(await store.conflicts()) == () and ok(await store.resolve(done.archived_path)).path == old
    assert "no open conflict" in str(failure(await store.settle(old, done.archived_path)))
    ok(await store.undo(done.commit_sha))
    assert len(ok(await store.conflicts(workspace="w"))) == 1


async def test_the_log_tells_what_who_and_why(store):
    with acting_as("coder"):
        a, b = await write(store, "A", workspace="w"), await write(store, "B")
    ok(await store.link(b, "supports", a))
    new = ok(await store.correct(a, fact("C"), reason="it was wrong"))
    commit_by_hand(store, {"areas/hand.html": html_of("Hand")})
    ok(await store.apply([fact(f"Many {n}") for n in range(50)]))
    batch, hand, corrected, linked, *_ = changes = ok(await store.log()).changes
    assert (len(batch.events), batch.omitted, len(changes)) == (40, 10, 6)
    assert hand.author == git(store.root, "log", "-1", "--format=%an", hand.commit_sha)
    [event] = corrected.events
    assert (event.kind, event.claim, event.other_path) == ("corrected", "C holds.", new.archived_path)
    assert (corrected.reason, corrected.commit_sha) == ("it was wrong", new.commit_sha)
    assert [(it.kind, it.rel, it.other_path) for it in linked.events] == [("linked", "supports", a)]
    assert ok(await store.log(author="CODER")).changes == changes[-2:]
    assert ok(await store.log(workspace="w")).changes == (corrected, changes[-1])
    assert ok(await store.log(since="2999-01-01")).changes == ()
    shown = cli("log", "--repo", str(store.root), "--since", "2001-01-01")
    assert [it["commitSha"] for it in shown.data["changes"]] == [it.commit_sha for it in changes]
    assert "because: it was wrong" in cli("log", "--repo", str(store.root), terminal=True).stdout
    assert cli("log", "--repo", str(store.root), "--since", "soon").status == 2


async def test_pages_follow_ancestry_whatever_the_clocks_said(store, monkeypatch):
    monkeypatch.setattr(git_log, "WINDOW", 3)

    def commit(name, year):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{year}-01-01T00:00:00Z")
        commit_by_hand(store, {f"areas/{name}.html": html_of(name)})

    commit("fork", 2030)
    git(store.root, "checkout", "-qb", "side")
    commit("slow", 2010)
    git(store.root, "checkout", "-q", "main")
    commit("fast", 2031)
    git(store.root, "merge", "-q", "--no-edit", "side")
    titles, cursor = [], None
    while cursor or not titles:
        page = ok(await store.log(limit=1, cursor=cursor))
        titles, cursor = [*titles, page.changes[0].events[0].title], page.next_cursor
    assert titles == ["fast", "slow", "fork"]
    assert isinstance(failure(await store.undo("HEAD")), NotUndoable)
