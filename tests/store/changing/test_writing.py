import json
import unicodedata

import pytest
import trio

from memhtml import Store
from memhtml.failures import DirtyTree, InvalidMemory, PathNotFound
from memhtml.record import Draft, Edge
from memhtml.session import StoreConfigInvalid
from memhtml.store import BatchRejected, WriteConflict, Written
from tests.store.facts import commit_by_hand, commits, edges, fact, html_of, write
from tests.support import assert_clean, failed, git, ok


async def test_a_write_is_one_commit_and_leaves_no_log(store):
    written = ok(await store.write(fact("Retry limit", workspace="Billing API", session_id="run-1")))
    assert (written.path, written.deduped) == ("projects/billing-api/retry-limit.html", False)
    assert written.commit_sha == ok(await store.tip()) == git(store.root, "rev-parse", "HEAD")
    assert (
        git(store.root, "log", "-1", "--format=%B")
        == "memhtml(write): Retry limit\n\nMemhtml-Session: run-1\nMemhtml-Client: python\nMemhtml-Device: desk\n"
    )
    assert ok(await store.read(written.path)).html == (store.root / written.path).read_text()
    assert not list(store.root.glob(".memhtml/sessions/*"))
    assert_clean(store.root)


async def test_the_same_fact_again_is_deduped(store):
    path = await write(store, "One", "It holds.")
    again = ok(await store.write(fact("Another title", "It   holds.")))
    assert (again.path, again.deduped, again.commit_sha, commits(store)) == (path, True, None, 2)


async def test_a_rival_claim_is_linked(store):
    first = await write(store, "Port", "The port of billing is 80.")
    second = ok(await store.write(fact("Port", "The port of billing is 443.")))
    assert (second.path, second.contradicts) == ("areas/inbox/port-2.html", (first,))
    assert await edges(store, second.path) == [("contradicts", first)]


async def test_awkward_titles_get_distinct_portable_names(store):
    titles = ["🚀", "🎯", "con", "x" * 300, "x" * 300, "Отчёт", "index", "NUL", ".git"]
    paths = [await write(store, title, f"Fact {n}.") for n, title in enumerate(titles)]
    names = [path.rpartition("/")[2] for path in paths]
    assert len({name.casefold() for name in names}) == len(titles)
    assert not {"con.html", "nul.html", "index.html"} & set(names)
    assert max(len(name.encode()) for name in names) <= 100
    assert [ok(await store.read(path)).title for path in paths] == titles
    assert_clean(store.root)


@pytest.mark.parametrize(
    ("held", "title"), [("Report", "report"), (unicodedata.normalize("NFD", "отчёт"), "отчёт")]
)
async def test_a_name_that_differs_only_by_case_or_form_is_taken(store, held, title):
    held = f"areas/inbox/{held}.html"
    commit_by_hand(store, {held: html_of("Held")})
    assert await write(store, title) == f"areas/inbox/{title}-2.html"
    refusal = failed(await store.write(fact("Other", path=f"areas/inbox/{title}.html")))
    assert refusal == WriteConflict(path=f"areas/inbox/{title}.html", held_by=held)
    assert held in str(refusal)


@pytest.mark.parametrize(
    "typed",
    ["</title><b>", "&amp;", "List<T>", "--upload-pack=x", "\x1b[2Jwipe", "a\nMemhtml-Session: forged"],
)
async def test_text_reads_back_as_typed_and_is_inert_in_the_commit(store, typed):
    path = ok(await store.write(Draft(title=typed, claim=f"It is {typed}", session_id=typed))).path
    record, one_line = ok(await store.read(path)), typed.replace("\n", " ")
    assert (record.title, record.claim, record.session_id) == (one_line, f"It is {one_line}", typed)
    assert "\x1b" not in git(store.root, "log", "-1", "--format=%B")
    trailers = git(store.root, "log", "-1", "--format=%(trailers:only,keyonly)").split()
    assert trailers == ["Memhtml-Session", "Memhtml-Client", "Memhtml-Device"]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"path": "../out.html", "strict_path": True}, "not usable"),
        ({"path": "archive/2026/areas/x.html"}, "archive/"),
        ({"path": "areas/index.html"}, "reserved"),
        ({"path": "resources/people/x.html"}, "reserved"),
        ({"path": "areas/.git/x.html"}, ".git"),
        ({"memory_type": "gossip"}, "gossip"),
        ({"body": "x" * (2**20 + 1)}, "limit"),
        ({"article_html": "<p>no claim</p>"}, "<mark>"),
        ({"body": "Wrap it in <p> tags."}, "<p>"),
    ],
)
async def test_a_bad_draft_is_refused_by_name(store, fields, said):
    refusal = failed(await store.write(fact(**fields)))
    assert isinstance(refusal, InvalidMemory) and said in str(refusal)
    assert commits(store) == 1


async def test_a_drafts_links_must_have_targets(store):
    assert isinstance(
        failed(await store.write(fact(links=[Edge("supports", "/areas/no.html")]))), PathNotFound
    )
    target = await write(store, "Target")
    assert await edges(store, await write(store, links=[Edge("supports", f"/{target}")])) == [
        ("supports", target)
    ]


async def test_the_write_bar_holds(store):
    config = store.root / "memhtml.config.json"
    config.write_bytes(b"\xef\xbb\xbf" + json.dumps({"writeBar": {"requireAnchor": True}}, indent=1).encode())
    assert "names no system" in str(failed(await store.write(fact())))
    anchored = await write(store, workspace="w")
    assert "names no system" in str(failed(await store.move(anchored, "areas/")))
    config.write_text("{")
    assert isinstance(failed(await store.write(fact("B", workspace="w"))), StoreConfigInvalid)


async def test_an_untracked_file_is_never_overwritten(store):
    (store.root / "areas/inbox/a-fact.html").write_text("mine")
    assert failed(await store.write(fact(path="areas/inbox/a-fact.html"))) == DirtyTree(
        paths=("areas/inbox/a-fact.html",)
    )
    assert await write(store) == "areas/inbox/a-fact-2.html"
    assert (store.root / "areas/inbox/a-fact.html").read_text() == "mine"


async def test_a_batch_is_one_commit_that_dedupes_and_compares_within_itself(store):
    bodies = ["The port of billing is 80.", "The port of billing is 80.", "The port of billing is 443."]
    applied = ok(await store.apply(fact("Port", body) for body in bodies))
    first, same, rival = applied.results
    assert (same.path, same.deduped, rival.contradicts) == (first.path, True, (first.path,))
    assert (commits(store), applied.commit_sha) == (2, ok(await store.tip()))


async def test_a_batch_is_all_or_nothing_unless_told_to_continue(store):
    drafts = [fact("Good"), fact(" "), fact("Also good", path="areas/inbox/good.html")]
    refusal = failed(await store.apply(drafts))
    assert isinstance(refusal, BatchRejected) and list(refusal.failures) == [1, 2]
    assert commits(store) == 1
    results = ok(await store.apply(drafts, continue_on_error=True)).results
    assert [type(result) for result in results] == [Written, InvalidMemory, WriteConflict]
    assert ok(await store.head()).size == 1


async def test_a_batch_passes_the_session_cap_but_not_its_own(store):
    assert (
        len(ok(await store.apply(fact("Same", f"The port of x is {n}.") for n in range(300))).results) == 300
    )
    assert max(len(record.links) for record in ok(await store.head()).records()) == 64
    assert "10,000" in str(failed(await store.apply([fact()] * 10_001)))


async def test_one_title_never_runs_out_of_names(store):
    results = ok(await store.apply(fact("Same", f"Fact {n}.") for n in range(1002))).results
    assert len({result.path for result in results}) == 1002


async def test_last_wins_archives_the_losers_and_keeps_them(store):
    old = await write(store, "Old", "The port of billing is 1.")
    drafts = [fact("New", f"The port of billing is {port}.") for port in (2, 3)]
    loser, winner = ok(await store.apply(drafts, consolidate="last-wins")).results
    assert [record.path for record in ok(await store.list()).records] == [winner.path]
    assert ok(await store.read(loser.path)).claim == "The port of billing is 2."
    assert len(winner.supersedes) == 2 and ok(await store.resolve(old)).path == winner.path


@pytest.mark.parametrize(
    ("old", "new", "fields", "replaced"),
    [
        ("Ana is allergic to peanuts.", "Ana is allergic to shellfish.", {}, False),
        ("The service depends on a call to billing.", "The service depends on a call to search.", {}, False),
        ("The port of billing is 1.", "The port of billing is 2.", {"memory_type": "task"}, False),
        ("The port of billing is 1.", "The port of billing is 2.", {"valid_until": "2001-01-01"}, False),
        ("The owner of billing is Team Red.", "The owner of billing is Team Blue.", {}, True),
        ("We deploy on Fridays.", "We never deploy on Fridays.", {}, True),
    ],
)
@pytest.mark.parametrize("together", [True, False])
async def test_last_wins_replaces_only_a_claim_that_surely_conflicts(
    store, old, new, fields, replaced, together
):
    drafts = [fact("Old", old), fact("New", new, **fields)]
    for batch in [drafts] if together else [drafts[:1], drafts[1:]]:
        last = ok(await store.apply(batch, consolidate="last-wins")).results[-1]
    assert (len(last.supersedes), ok(await store.conflicts())) == (int(replaced), ())
    assert (old in [record.claim for record in ok(await store.list()).records]) is not replaced


async def test_last_wins_links_a_rival_that_it_cannot_archive(store):
    commit_by_hand(store, {"notes/old.html": html_of("Old", "The port of billing is 1.")})
    [written] = ok(
        await store.apply([fact("New", "The port of billing is 2.")], consolidate="last-wins")
    ).results
    assert (written.contradicts, written.supersedes) == (("notes/old.html",), ())


async def test_a_store_writes_to_the_branch_that_is_checked_out_or_named(store):
    git(store.root, "switch", "-qc", "notes")
    await write(store, "On notes")
    await write(Store(store.root, ref="main"), "On main")
    assert git(store.root, "log", "-1", "--format=%s", "main") == "memhtml(write): On main"
    assert [record.title for record in ok(await store.list()).records] == ["On notes"]
    git(store.root, "switch", "-q", "--detach")
    assert "detached" in str(failed(await store.write(fact())))
    assert ok(await store.status()).counts_by_type == {"semantic": 1}
    assert_clean(store.root)


def test_a_store_works_on_trio(tmp_path):
    async def main():
        store = Store(tmp_path)
        ok(await store.init())
        async with trio.open_nursery() as nursery:
            for number in range(4):
                nursery.start_soon(write, store, "One title", f"Fact {number}.")
        return ok(await store.head()).size

    assert trio.run(main) == 4


async def test_a_duplicate_gives_its_record_the_values_and_edges_that_it_lacks(store):
    other = ok(await store.write(Draft(title="Other", body="Review it.", memory_type="task"))).path
    task = {"title": "Ship", "body": "Ship it.", "memory_type": "task"}
    path = ok(await store.write(Draft(**task))).path
    given = {"pinned": True, "importance": 9, "confidence": 0, "due_at": "2031-01-01"}
    again = Draft(**task, **given, links=[Edge("blocks", f"/{other}")])

    written = ok(await store.write(again))

    record = ok(await store.read(path))
    assert written.deduped and not written.warnings
    assert {name: getattr(record, name) for name in given} == given and record.links == again.links
    assert ok(await store.write(again)).commit_sha is None


@pytest.mark.parametrize("unpinning", [False, None])
async def test_a_repeated_write_does_not_pin_what_was_unpinned(store, unpinning):
    draft = Draft(title="Rule", claim="Run the tests first.", pinned=True)
    path = ok(await store.write(draft)).path
    for _ in range(2):
        ok(await store.update(path, pinned=unpinning))
    again = ok(await store.write(draft))
    assert again.commit_sha is None and "keeps its pinned" in again.warnings[0]
    assert not ok(await store.read(path)).pinned
    ok(await store.update(path, pinned=True))
    assert ok(await store.read(path)).pinned


async def test_a_duplicate_overwrites_nothing_and_says_what_it_could_not_give(store):
    task = {"title": "Ship", "body": "Ship it.", "memory_type": "task"}
    path = ok(await store.write(Draft(**task, importance=3, due_at="2031-01-01"))).path
    links = [Edge("blocks", "/areas/gone.html"), Edge("blocks", f"/{path}")]

    written = ok(
        await store.write(Draft(**task, importance=9, due_at="2031-02-02", task_status="doing", links=links))
    )

    assert written.deduped and written.commit_sha is None
    said = "\n".join(written.warnings)
    for part in ("importance, 3", "due_at, 2031-01-01", "task_status, todo", "gone.html", "link to itself"):
        assert part in said
