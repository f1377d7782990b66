import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

from memhtml.search import MiniLM, SearchIndex, _answer
from tests.search.stores import Shelf, Synonyms
from tests.support import ok


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    shelf = Shelf(tmp_path_factory.mktemp("arguments") / "store")
    for name in "abc":
        shelf.put(name, f"Topic {name}.", tags=[f"tag-{name}"], memory_type="semantic")
    shelf.put("job", "Topic job.", memory_type="task")
    shelf.commit()
    return shelf


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"limit": 2.0}, {"limit": 2}),
        ({"memory_types": ["TASK"]}, {"memory_types": ["task"]}),
        ({"memory_types": "Task"}, {"memory_types": ["task"]}),
        ({"tags": "tag-b"}, {"tags": ["tag-b"]}),
        ({"include_archived": 1, "facets": (), "workspace": None}, {"include_archived": True}),
    ],
)
async def test_another_spelling_of_an_argument_gives_the_same_hits_and_no_rebuild(filled, options, expected):
    answer, files = await filled.ask("topic", **expected), filled.cache("*.db")
    assert answer.hits and await filled.ask("topic", **options) == answer
    assert filled.cache("*.db") == files


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("limit", value) for value in (2.5, True, "2", None, float("inf"))),
        *(("tags", value) for value in (7, [7], b"tag", None)),
        *(("facets", value) for value in ("size=3", {"size": 3}, {"size": [3]})),
        ("query", b"topic"),
        ("memory_types", [None]),
        ("workspace", Path("shop")),
        ("entity", ["a:b"]),
        ("include_archived", "false"),
        ("as_of", date(2026, 1, 1)),
        ("progress", True),
    ],
)
async def test_an_argument_of_the_wrong_type_is_refused_by_name(filled, name, value):
    with pytest.raises(TypeError, match=f"{name}.* must be"):
        await filled.index.search(**{"query": "topic", name: value})


async def test_the_other_entry_points_refuse_a_wrong_type_by_name(filled):
    for name, value in (("ref", None), ("embedder", "minilm"), ("embedder", MiniLM)):
        with pytest.raises(TypeError, match=f"{name} must be"):
            SearchIndex(filled.root, **{name: value})
    with pytest.raises(TypeError, match="paths must be"):
        await filled.index.near_duplicates([Path("areas/a.html")])
    with pytest.raises(TypeError, match="texts must be"):
        await MiniLM().embed([7], is_query=True)
    embedder = Synonyms()
    embedder.floor = "high"
    with pytest.raises(TypeError, match="floor must be"):
        await SearchIndex(filled.root, embedder=embedder).search("topic")


@pytest.mark.parametrize("error", [TypeError, IndexError])
async def test_a_bug_is_not_taken_for_a_damaged_cache(filled, monkeypatch, error):
    def broken(query):
        raise error("a bug")

    await filled.ask("topic")
    files = filled.cache("*.db")
    monkeypatch.setattr(_answer, "terms_of", broken)
    with pytest.raises(error, match="a bug"):
        await filled.ask("topic")
    assert filled.cache("*.db") == files


@pytest.mark.parametrize(
    ("files", "statement"),
    [
        ("text-*.db", "UPDATE docs SET moment = 'soon'"),
        ("text-*.db", "UPDATE docs SET id = id + 1000"),
        ("text-*.db", "UPDATE tip SET size = NULL"),
        ("head-*.db", "UPDATE generations SET size = NULL"),
        ("vectors-*.db", "UPDATE vectors SET vector = 7"),
    ],
)
async def test_damage_that_sqlite_does_not_notice_is_still_repaired(shelf, files, statement):
    shelf.put("a", "A red car.")
    shelf.use(Synonyms())
    before = await shelf.ask("car")
    with closing(sqlite3.connect(*shelf.cache(files), isolation_level=None)) as db:
        db.execute(statement)
    shelf.put_file("notes.txt", b"A later commit.")
    after = ok(await shelf.use(Synonyms()).search("car"))
    assert (after.hits, after.arms) == (before.hits, before.arms)
