"""No answer of a confined index depends on when others wrote, what they read, or which words they used."""

import pytest

from memhtml import Store
from memhtml.search._vectors.matrix import Matrix
from tests.search.stores import Synonyms
from tests.support import ok

THEIRS = "projects/theirs/note"


async def seen(shelf, query):
    shelf.commit()
    answer = ok(await shelf.index.confined_to("ours").search(query))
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
