"""No answer of a confined index depends on when others wrote, what they read, or which words they used."""

import random

import pytest

from memhtml import Store
from memhtml.record import Edge
from memhtml.search import SearchIndex
from memhtml.search._text import bm25, own_words, vocabulary
from memhtml.search._vectors.matrix import Matrix
from tests.search.stores import Shelf, Synonyms
from tests.support import ok

THEIRS = "projects/theirs/note"


async def seen(shelf, query, **options):
    shelf.commit()
    answer = ok(await shelf.index.confined_to("ours").search(query, **options))
    hits = [(hit.path, hit.shares, hit.snippet, hit.matches) for hit in answer.hits]
    return hits, answer.arms, answer.dropped, answer.vector_coverage


@pytest.mark.parametrize("count", [1, 5])
async def test_age_runs_to_the_last_change_inside(shelf, count):
    shelf.put("projects/ours/old", "We sell tea.", days_ago=90)
    shelf.put("projects/ours/new", "We sell green tea.", days_ago=60)
    before = await seen(shelf, "tea")
    shelf.put_all(**{f"{THEIRS}{number}": f"Coffee {number}." for number in range(count)})
    assert await seen(shelf, "tea") == before


async def test_a_read_outside_does_not_show(shelf):
    shelf.put_all(**{"projects/ours/tea": "We sell tea.", THEIRS: "We sell coffee."})
    before = await seen(shelf, "tea")
    with Store(shelf.root) as store:
        ok(await store.read(f"{THEIRS}.html"))
    assert "salience" in (await shelf.ask("coffee")).arms
    assert await seen(shelf, "tea") == before


@pytest.mark.parametrize(
    ("ours", "query", "theirs", "is_found"),
    [
        ("We are merging.", "mergxd", "merged", False),
        ("We connect.", "connecti", "connections", True),
        ("We use kubernetes.", "kubernat", "kubernat", True),
        ("We use kubernetes.", "kubernat", "kubernatz", True),
        ("We call fetchInvoice.", "invoise", "invoice", True),
        ("Wir kaufen Häuser.", "haus", "hauses", True),
        ("We ｍｅｒｇｅｄ it.", "mergxd", "merged", False),
        ("We mer\u00adged it.", "mergxd", "merged", False),
        ("Он красивыи.", "красивого", "красивый", False),
    ],
)
async def test_a_word_outside_is_no_variant_and_hides_none(shelf, ours, query, theirs, is_found):
    shelf.put("projects/ours/note", ours)
    before = await seen(shelf, query)
    shelf.put(THEIRS, f"It says {theirs}.")
    assert await seen(shelf, query) == before and bool(before[0]) == is_found


async def test_records_outside_do_not_part_the_neighbours_of_a_session(shelf):
    shelf.put("projects/ours/a", "Which kiln is hot?", session_id="s", days_ago=0.002)
    shelf.put("projects/ours/b", "The blue kiln.", session_id="s")
    before = await seen(shelf, "hot kiln")
    for number in range(2):
        shelf.put(f"{THEIRS}{number}", f"Coffee {number}.", session_id="s", days_ago=0.001)
    assert await seen(shelf, "hot kiln") == before


async def test_records_outside_that_lack_a_vector_are_not_counted(shelf, monkeypatch):
    shelf.put_all(**{"projects/ours/a": "A red car.", "projects/ours/b": "A red automobile."})
    shelf.use(Synonyms())
    before = await seen(shelf, "car")
    monkeypatch.setattr(Matrix, "missing", lambda *_: {})
    shelf.put(THEIRS, "We sell coffee.")
    assert await seen(shelf, "car") == before and "vector" in before[1]
    assert "vector" in (await shelf.ask("car")).dropped
    near = ok(await shelf.index.confined_to("ours").near_duplicates("projects/ours/a.html"))
    assert [other.path for other in near["projects/ours/a.html"]] == ["projects/ours/b.html"]


async def test_a_word_that_has_left_another_workspace_is_no_variant(shelf):
    shelf.put("projects/ours/note", "We are merging.")
    before = await seen(shelf, "mergxd")
    shelf.put(THEIRS, "It is merged.")
    await shelf.ask("merged")
    shelf.remove(THEIRS)
    assert await seen(shelf, "mergxd") == before


@pytest.mark.parametrize(
    ("ours", "query"),
    [
        ("We use the kubernetes.", "kube"),
        ("We call the fetchInvoices.", "invo"),
        ("Wir kaufen Häuser.", "haus"),
    ],
)
async def test_words_outside_do_not_crowd_out_a_variant(shelf, monkeypatch, ours, query):
    monkeypatch.setattr(vocabulary, "_MOST_NEIGHBOURS", 3)
    monkeypatch.setattr(own_words, "_MOST_ASKED", 3)
    shelf.put("projects/ours/note", ours)
    before = await seen(shelf, query)
    shelf.put(THEIRS, " ".join(query + letter for letter in "bcdfg"))
    assert await seen(shelf, query) == before and before[0]


async def test_words_outside_do_not_decide_whether_there_is_a_shortlist(shelf, monkeypatch):
    shortlists = []
    monkeypatch.setattr(bm25, "_READ_ALL", 4)
    monkeypatch.setattr(bm25.Matches, "_shortlist", lambda *_: shortlists.append(1) or set())
    shelf.put("projects/ours/note", "We connect.")
    shelf.put(THEIRS, "connected connecting connection connections connects")
    assert (await seen(shelf, "connect"))[0] and not shortlists


async def test_what_is_common_outside_does_not_choose_the_records_that_are_scored(shelf, monkeypatch):
    monkeypatch.setattr(bm25, "_READ_ALL", 0)
    monkeypatch.setattr("memhtml.search._ranking._POOL", 2)
    rng = random.Random(1)

    def text(word, length):
        return word + " ab" * rng.randint(length, 2 * length)

    async def answers():
        queries = ("kiln", "kiln glaze", "kiln glaze clay", "kiln-glaze clay", "glaz clay")
        return [await seen(shelf, query, limit=2) for query in queries]

    for number, word in enumerate(["kiln"] * 18 + ["glaze"] * 20 + ["clay"] * 22):
        shelf.put(f"projects/ours/n{number}", text(word, 10), days_ago=number)
    before = await answers()
    for number in range(40):
        shelf.put(f"{THEIRS}{number}", text("kiln", 40))
    assert await answers() == before and all(len(hits) == 2 for hits, *_ in before)


async def test_what_is_common_outside_does_not_choose_the_passages_that_are_scored(shelf, monkeypatch):
    monkeypatch.setattr("memhtml.search._ranking._POOL", 2)

    def put(name, *paragraphs):
        shelf.put(name, "\n\n".join(f"{start}{' ab' * 250}" for start in paragraphs))

    # As wholes, these rank first. Only its passage makes a candidate of the record that has both words together.
    for number in range(4):
        put(f"projects/ours/apart{number}", "kiln", "x", "x", "x", "glaze" + " cd" * number)
    for number in range(6):
        put(f"projects/ours/glaze{number}", "glaze " * (number + 2), "x")
    put("projects/ours/together", "kiln glaze", *"xxxxxxx")
    before = await seen(shelf, "kiln glaze", limit=1)
    put(THEIRS, *["kiln"] * 60)
    assert await seen(shelf, "kiln glaze", limit=1) == before
    assert before[0][0][0] == "projects/ours/together.html"


async def test_a_chain_of_corrections_is_not_followed_through_a_record_outside(shelf):
    old, between = "archive/2026/projects/ours/old", "archive/2026/projects/theirs/between"
    shelf.put(old, "We sell tea.")
    shelf.put("projects/ours/new", "We sell coffee.", links=[Edge("supersedes", f"/{between}.html")])
    before = await seen(shelf, "tea", include_archived=True)
    shelf.put(between, "We sell milk.", links=[Edge("supersedes", f"/{old}.html")])
    assert await seen(shelf, "tea", include_archived=True) == before and len(before[0]) == 1
    assert len(await shelf.find("tea", include_archived=True)) == 3


async def test_a_pooled_search_does_not_take_the_neighbours_that_another_caller_found(shelf, tmp_path):
    other = Shelf(tmp_path / "other")
    other.put("projects/ours/a", "Which kiln is hot?", session_id="s", days_ago=0.002)
    shelf.put("projects/ours/b", "The blue kiln.", session_id="s")
    for number in range(2):
        shelf.put(f"{THEIRS}{number}", f"Coffee {number}.", session_id="s", days_ago=0.001)

    async def scores(*callers):
        both = SearchIndex.pooled({"one": SearchIndex(shelf.commit()), "other": SearchIndex(other.commit())})
        answers = [await (both.confined_to(name) if name else both).search("hot kiln") for name in callers]
        return [(hit.path, hit.score) for hit in ok(answers[-1]).hits]

    assert await scores(None, "ours") == await scores("ours") != await scores(None)
    assert await scores("ours", None) == await scores(None)


async def test_records_inside_do_not_wait_for_a_vector_behind_those_outside(shelf, monkeypatch):
    monkeypatch.setattr("memhtml.search._vectors.matrix._BATCH", 2)
    shelf.put("projects/ours/a", "A red automobile.", days_ago=1)
    shelf.put_all(**{f"{THEIRS}{number}": f"Coffee {number}." for number in range(2)})
    shelf.use(Synonyms())
    hits, *_, coverage = await seen(shelf, "car")
    assert len(hits) == coverage == 1
