import math

import pytest
from returns.io import IOFailure, IOSuccess

from memhtml.search import EmbedderUnavailable, NearDuplicate, _caches
from tests.search.stores import Synonyms
from tests.support import failed, git, ok


async def test_both_arms_score_every_hit(shelf):
    shelf.put_all(words="The red car.", meaning="An automobile.", other="Cats purr.")
    shelf.use(Synonyms())
    answer = await shelf.ask("car")
    by_words, by_meaning = answer.hits
    assert (answer.arms, answer.vector_coverage) == (("fts", "vector", "recency"), 1)
    assert by_words.path == "areas/words.html"
    assert min(by_words.shares.values()) > 0 == by_meaning.shares["fts"]
    assert by_meaning.shares["vector"] > by_words.shares["vector"]


async def test_the_floor_gates_the_query_and_not_each_hit(shelf):
    shelf.put("far", "A car among very many other quite unrelated words in one long sentence.")
    shelf.use(Synonyms())
    assert await shelf.find("automobile") == []
    shelf.put("near", "Car.", tags=["near"])
    assert await shelf.find("automobile") == ["near", "far"]
    assert await shelf.find("automobile", tags=["near"]) == ["near"]


async def test_the_nearest_are_found_among_more_records_than_the_pool_holds(shelf):
    for number in range(130):
        shelf.put(f"n{number:03}", "car " + "padding " * (number * 7 % 130))
    ok(await shelf.use(Synonyms()).embed())
    assert await shelf.find("automobile", limit=3) == ["n000", "n093", "n056"]


async def test_vectors_are_kept_by_content_and_model(shelf):
    shelf.put_all(a="A car.", b="A cat.")
    assert ok(await shelf.use(Synonyms()).embed()).newly_embedded == 2
    git(shelf.root, "mv", "areas/a.html", "areas/moved.html")
    shelf.put("b", "A cat.", tags=["relabelled"])
    shelf.put("c", "A cow.")
    index = shelf.use(same := Synonyms())
    assert ok(await index.rebuild()).embedded == 2
    assert (await shelf.find("automobile"))[0] == "moved"
    assert same.passages == ["A cow."]
    assert ok(await index.embed()).newly_embedded == 0
    assert ok(await shelf.use(Synonyms("another")).status()).embedded == 0


async def test_a_model_that_changes_its_width_gets_new_vectors(shelf):
    shelf.put("a", "A car.")
    ok(await shelf.use(Synonyms()).embed())
    assert ok(await shelf.use(Synonyms(width=100)).embed()).newly_embedded == 1
    shelf.use(Synonyms(width=200))
    assert await shelf.find("automobile") == ["a"]


async def test_a_backlog_is_embedded_a_part_at_a_time_newest_first(shelf, monkeypatch):
    monkeypatch.setattr(_caches, "_CATCH_UP_SECONDS", 0)
    for number in range(33):
        shelf.put(f"n{number}", f"Topic {number}.", days_ago=number)
    shelf.use(embedder := Synonyms())
    first = await shelf.ask("topic")
    assert embedder.passages == [f"Topic {number}." for number in range(16)]
    assert len(first.hits) == 10
    assert "48%" in first.dropped["vector"]
    second = await shelf.ask("topic 32")
    assert "vector" in second.arms
    assert (second.vector_coverage, second.hits[0].path) == (pytest.approx(32 / 33), "areas/n32.html")
    assert (await shelf.ask("topic")).vector_coverage == 1


async def test_embedding_reports_progress_and_resumes_after_a_failure(shelf):
    class Tiring(Synonyms):
        async def embed(self, texts, *, is_query):
            if self.passages:
                return IOFailure(EmbedderUnavailable(reason="over quota"))
            return await super().embed(texts, is_query=is_query)

    for number in range(40):
        shelf.put(f"n{number}", f"Topic {number}.")
    assert str(failed(await shelf.use(Tiring()).embed())) == "over quota"
    seen = []
    status = ok(await shelf.use(Synonyms()).embed(progress=lambda *counts: seen.append(counts)))
    assert (status.newly_embedded, status.vector_coverage) == (24, 1)
    assert seen == [(0, 24), (16, 24), (24, 24)]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (
            IOFailure(EmbedderUnavailable(reason="the GPU is gone", advice="Find it.")),
            "the GPU is gone. Find it.",
        ),
        (IOSuccess([]), "one finite vector"),
        (IOSuccess([[math.nan]]), "one finite vector"),
        (IOSuccess([[1], [1, 2]]), "one finite vector"),
    ],
)
async def test_a_failing_embedder_drops_its_arm_and_the_answer_says_why(shelf, given, reason):
    class Broken(Synonyms):
        async def embed(self, texts, *, is_query):
            return given

    shelf.put("a", "Topic.")
    shelf.use(Broken())
    answer = await shelf.ask("topic")
    assert (len(answer.hits), answer.arms) == (1, ("fts", "recency"))
    assert reason in answer.dropped["vector"]


async def test_near_duplicates_are_the_three_nearest_other_active_records(shelf):
    shelf.put_all(a="The red car.", other="Cats purr.", **{"archive/2026/areas/old": "The red car!"})
    shelf.put_all(close="The red car, the red car, the red car there.", b="The red automobile.")
    index = shelf.use(Synonyms())
    near = ok(await index.near_duplicates(["areas/a.html", "/areas/other.html", "areas/none.html"]))
    twin = NearDuplicate(path="areas/b.html", similarity=1)
    close = NearDuplicate(path="areas/close.html", similarity=round(9 / math.sqrt(3 * 28), 4))
    assert near == {"areas/a.html": (twin, close), "/areas/other.html": ()}
    shelf.put_all(c="Red, the car.", d="Car, the red.")
    shelf.commit()
    [found] = ok(await index.near_duplicates("areas/a.html")).values()
    assert [it.path for it in found] == ["areas/b.html", "areas/c.html", "areas/d.html"]


async def test_near_duplicates_fail_without_enough_vectors(shelf, monkeypatch):
    shelf.put_all(**{f"n{number}": f"Car {number}." for number in range(40)})
    assert str(failed(await shelf.use(None).near_duplicates("areas/n1.html"))) == "vectors are off"
    monkeypatch.setattr(_caches, "_CATCH_UP_SECONDS", 0)
    assert "only 40%" in str(failed(await shelf.use(Synonyms()).near_duplicates("areas/n1.html")))
