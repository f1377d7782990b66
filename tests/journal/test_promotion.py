import shutil

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memhtml._core.format.html.checks import block_tag_as_text
from memhtml.effect import run
from memhtml.failures import GitFailure, InvalidMemory
from memhtml.journal import EntryNotFound, EntryRef, Journal, MemoryCorrected, PromoteFailure
from memhtml.journal._promotion import article_of
from memhtml.record import Draft, Edge, Facet, render_record
from memhtml.store import Store
from tests.journal.entries import REF, entry, file_of, put
from tests.support import assert_clean, cli, failed, git, ok


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("empty") / "store")
    ok(run(store.init()))
    return store.root


@pytest.fixture
def store(empty_store, tmp_path):
    return Store(shutil.copytree(empty_store, tmp_path / "store"))


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "Orchard-bdf82dd73378")


async def remember(store, title, **fields):
    return ok(await store.write(Draft(title=title, body=f"About {title}.", **fields))).path


async def promote(journal, store, name="a", **options):
    return ok(await journal.promote(name, store=store, **options))


async def assert_adds_nothing(journal, store, path):
    tip = ok(await store.tip())
    again = await promote(journal, store)
    assert (again.outcome, again.path, again.commit_sha) == ("unchanged", path, None)
    assert ok(await store.tip()) == tip
    return again


def memory_ref(path):
    return EntryRef("node", f"memory:{path}")


def edit_by_hand(store, path):
    file = store.root / path
    file.write_text(file.read_text().replace("First", "Edited"))
    git(store.root, "commit", "-qam", "Edit")
    return path


async def test_an_entry_becomes_a_memory_that_cites_its_refs(journal, store):
    refs = [REF, EntryRef("doc", "https://example.com/?a&b"), EntryRef("doc", "javascript:x()"), REF]
    words = {"body": "DNS is not the cause. Lookups are quick.", "excerpt": "  lookup 2ms\n---\n<p>"}
    await put(journal, "not-dns", "elimination", refs, status="done", **words)
    before = file_of(journal, "not-dns").read_bytes()
    done = await promote(journal, store, "not-dns")
    assert (done.outcome, done.commit_sha, done.not_carried) == ("created", ok(await store.tip()), ())
    assert done.path == "projects/orchard/elimination-not-dns.html"
    memory = ok(await store.read(done.path))
    assert (memory.claim, memory.memory_type, memory.warnings) == ("DNS is not the cause.", "verdict", ())
    assert memory.entities == ("journal:orchard-bdf82dd73378/not-dns",)
    assert memory.facets[2:] == (Facet("status", "done"), *(Facet(it.kind, it.target) for it in refs[:3]))
    assert "<code>  lookup 2ms\n---\n&lt;p&gt;</code>" in memory.html
    assert '<cite><a href="https://example.com/?a&amp;b">' in memory.html
    assert file_of(journal, "not-dns").read_bytes() == before
    assert_clean(store.root)


async def test_promoting_twice_adds_nothing_whatever_became_of_the_memory(journal, store):
    await put(journal, body="First.")
    path = (await promote(journal, store)).path
    await put(journal, body="First.")
    await assert_adds_nothing(journal, store, path)
    path = ok(await store.move(path, "areas/moved.html")).to
    await assert_adds_nothing(journal, store, path)
    await assert_adds_nothing(journal, store, ok(await store.edit(path, append="Added.")).path)
    await assert_adds_nothing(journal, store, edit_by_hand(store, path))
    path = ok(await store.correct(path, Draft(title="Better", body="Corrected."))).path
    await assert_adds_nothing(journal, store, path)
    await assert_adds_nothing(journal, store, ok(await store.archive(path)).to)


async def test_new_text_supersedes_the_memory_where_it_now_is(journal, store):
    await put(journal, body="First.")
    ok(await store.move((await promote(journal, store, memory_type="Agent_Insight")).path, "areas/kept/"))
    for body in ("Second.", "First."):
        await put(journal, body=body)
        done = await promote(journal, store)
        [memory] = ok(await store.list()).records
        assert (done.outcome, done.path) == ("updated", memory.path)
        assert (memory.claim, memory.memory_type) == (body, "agent_insight")
        assert memory.path.startswith("areas/kept/")
        assert [edge.rel for edge in memory.links] == ["supersedes"]
    await assert_adds_nothing(journal, store, done.path)


@pytest.mark.parametrize("how", ["correct", "edit", "by hand"])
async def test_new_text_never_buries_a_correction(journal, store, how):
    await put(journal, body="First.")
    path = (await promote(journal, store)).path
    if how == "by hand":
        edit_by_hand(store, path)
    elif how == "edit":
        ok(await store.edit(path, append="A person added this."))
    else:
        path = ok(await store.correct(path, Draft(title="Better", body="Corrected."))).path
    await put(journal, status="done")
    tip = ok(await store.tip())
    failure = failed(await journal.promote("a", store=store))
    assert (failure, ok(await store.tip())) == (MemoryCorrected(name="a", path=path), tip)
    assert isinstance(failure, PromoteFailure)
    ok(await store.archive(path))
    assert (await promote(journal, store)).outcome == "created"


async def test_memories_become_links_and_what_cannot_is_reported(journal, store):
    old, task = await remember(store, "limit"), await remember(store, "chore", memory_type="task")
    new = ok(await store.correct(old, Draft(title="New limit", body="It is 4."))).path
    refs = [memory_ref(path) for path in (f"/{old}#x", new, task, "areas/gone.html", "")]
    await put(journal, "a", "pointer", refs, references=["a", "b"])
    await put(journal, "b")
    done = await promote(journal, store)
    assert [what for what, _ in done.not_carried] == [*map(str, refs[2:]), "reference: b"]
    assert ok(await store.read(done.path)).links == (Edge("relates_to", f"/{new}"),)
    assert (await assert_adds_nothing(journal, store, done.path)).not_carried == done.not_carried

    other = (await promote(journal, store, "b")).path
    linked = await promote(journal, store)
    assert (linked.outcome, linked.path, linked.not_carried) == ("updated", done.path, done.not_carried[:3])
    assert [edge.href for edge in ok(await store.read(done.path)).links] == [f"/{new}", f"/{other}"]

    archived = ok(await store.archive(done.path)).to
    ok(await store.move(other, "areas/"))
    await put(journal, "a", "pointer", [memory_ref(await remember(store, "late"))])
    [(_, why)] = (await assert_adds_nothing(journal, store, archived)).not_carried
    assert "archived" in why


async def test_an_entry_may_point_at_its_own_memory(journal, store):
    await put(journal, body="First.")
    own = memory_ref((await promote(journal, store)).path)
    for body, outcome in (("First.", "unchanged"), ("Second.", "updated")):
        await put(journal, refs=[REF, own], body=body)
        done = await promote(journal, store)
        assert (done.outcome, [what for what, _ in done.not_carried]) == (outcome, [str(own)])


async def test_promotions_at_once_write_once(journal, store):
    async def one(outcomes):
        outcomes.append((await promote(journal, Store(store.root))).outcome)

    for body, first in (("First.", "created"), ("Second.", "updated")):
        await put(journal, body=body)
        outcomes = []
        async with anyio.create_task_group() as tasks:
            for _ in range(4):
                tasks.start_soon(one, outcomes)
        assert sorted(outcomes) == sorted([first, *["unchanged"] * 3])


async def test_journals_of_one_name_keep_their_memories_apart(store, tmp_path):
    for parent in ("one", "two"):
        journal = Journal(tmp_path / parent / "notes")
        await put(journal, body=f"In {parent}.")
        assert (await promote(journal, store)).outcome == "created"


async def test_text_that_a_plain_write_refuses_is_carried_as_text(journal, store):
    body = "Wrap it in <p>, never </article><script>. &amp;"
    assert isinstance(failed(await store.write(Draft(title="t", body=body))), InvalidMemory)
    await put(journal, body=body, status="a\0<ul>")
    memory = ok(await store.read((await promote(journal, store)).path))
    assert body in memory.body_text
    assert (memory.claim, memory.facets[2].value) == ("Plan: a", "a\ufffd<ul>")


PIECES = [
    "<p>",
    "</li>",
    "&lt;ul&gt;",
    "`",
    "```",
    "\n",
    "\n\n",
    "\r",
    ". ",
    "\0",
    "\ufeff",
    '"',
    "http://",
    "é",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@given(TEXTS, TEXTS)
def test_any_text_gives_an_article_that_a_store_takes(body, other):
    given = entry(body=body, excerpt=other, status=other, refs=[EntryRef("doc", other)])
    record = ok(render_record(Draft(title="t", article_html=article_of(given, "orchard"))))
    assert (block_tag_as_text(record.html), record.warnings) == (None, ())


async def test_a_promotion_that_is_refused_writes_nothing(journal, store, tmp_path):
    tip = ok(await store.tip())
    assert failed(await journal.promote("a", store=store)) == EntryNotFound(name="a")
    await put(journal, "huge", body="<" * 300_000)
    assert "limit" in str(failed(await journal.promote("huge", store=store)))
    await put(journal)
    assert isinstance(failed(await journal.promote("a", store=Store(tmp_path / "none"))), GitFailure)
    assert not (tmp_path / "none").exists()
    (store.root / "memhtml.config.json").write_text('{"writeBar": {"refusedTypes": ["procedural"]}}')
    assert isinstance(failed(await journal.promote("a", store=store)), InvalidMemory)
    assert ok(await store.tip()) == tip
    assert (await promote(journal, store, memory_type="semantic")).outcome == "created"


async def test_verify_follows_a_memory_through_moves_corrections_and_archiving(journal, store, tmp_path):
    paths = {name: await remember(store, name) for name in ("kept", "moved", "corrected", "old", "removed")}
    for name, path in (paths | {"never": "areas/never.html", "outside": "../x"}).items():
        await put(journal, name, refs=[memory_ref(path)])
    ok(await store.move(paths["moved"], "areas/elsewhere.html"))
    ok(await store.correct(paths["corrected"], Draft(title="Better", body="Corrected.")))
    ok(await store.archive(paths["old"]))
    git(store.root, "rm", "-q", paths["removed"])
    git(store.root, "commit", "-qm", "Remove")
    found = ok(await journal.verify(store=store))
    assert [issue.entry for issue in found.issues] == ["never", "outside", "removed"]
    assert {issue.code for issue in found.issues} == {"unresolvable-ref"}
    assert len(ok(await journal.verify(store=Store(tmp_path / "none"))).issues) == 7
    assert not (tmp_path / "none").exists()


async def test_the_command_promotes_and_search_finds_the_memory(journal, store):
    def command(*arguments, **options):
        return cli("--repo", store.root, "journal", "--dir", journal.directory, *arguments, **options)

    gone = memory_ref("areas/\x1b[2J.html")
    await put(journal, refs=[gone, memory_ref(await remember(store, "limit"))], body="Parse lazily.")
    assert command("promote", "a", "--type", "hunch").envelope["code"] == "ERR_INVALID_MEMORY"
    assert command("promote", "a").data == {
        "name": "a",
        "outcome": "created",
        "path": "projects/orchard/plan-a.html",
        "commitSha": ok(await store.tip()),
        "notCarried": [{"ref": str(gone), "reason": "the store has no such memory"}],
        "warnings": [],
    }
    assert command("promote", "a", "-o", "path").stdout == "projects/orchard/plan-a.html\n"
    shown = command("promote", "a", terminal=True).stdout
    assert "Already promoted" in shown
    assert "areas/\\x1b[2J.html" in shown
    assert len(command("verify").data["issues"]) == 1
    hits = cli("--repo", store.root, "search", "lazily").data["hits"]
    assert hits[0]["path"] == "projects/orchard/plan-a.html"
