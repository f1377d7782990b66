import math

import pytest
from returns.io import IOFailure, IOSuccess

from memhtml.search import CrossEncoder, EmbedderUnavailable, SearchIndex
from tests.support import assert_clean, cli, ok


class Judge:
    """A reranker that gives the answer it is told to."""

    def __init__(self, answer):
        self.answer, self.read = answer, []

    async def score(self, query, passages):
        self.read += passages
        return self.answer(passages)


def judged(shelf, answer):
    judge = Judge(answer)
    shelf.index = SearchIndex(shelf.root, reranker=judge)
    return judge


async def test_a_reranker_reorders_more_records_than_the_limit_unless_it_is_skipped(shelf):
    shelf.put_all(short="Topic.", long="Topic, at some length.")
    judged(shelf, lambda passages: IOSuccess(list(map(len, passages))))
    answer = await shelf.ask("topic", limit=1)
    [hit] = answer.hits
    assert (hit.path, answer.arms) == ("areas/long.html", ("fts", "recency", "reranker"))
    assert sum(hit.shares.values()) == pytest.approx(hit.score, abs=1e-5)
    assert await shelf.find("topic", rerank=False) == ["short", "long"]
    assert await shelf.find("absent") == []


async def test_a_reranker_lifts_its_favourite_and_leaves_the_order_of_those_it_scores_low(shelf):
    merits = {
        "Topic.": 0,
        "Topic, briefly.": 2,
        "Topic, at some length.": 4,
        "Topic, as the judge likes it.": 10,
    }
    shelf.put_all(**dict(zip("abcd", merits, strict=True)))
    assert await shelf.find("topic") == ["a", "b", "c", "d"]
    judged(shelf, lambda passages: IOSuccess([merits[text[text.index("Topic") :]] for text in passages]))
    assert await shelf.find("topic") == ["d", "a", "b", "c"]


async def test_a_turn_is_also_read_after_the_one_before_and_a_note_with_its_title(shelf):
    shelf.put("t1", "Which one?", memory_type="episodic")
    shelf.put("t2", "Topic two.", memory_type="episodic")
    shelf.put("note", "Topic three.", title="Heading")
    judge = judged(shelf, lambda passages: IOSuccess([0] * len(passages)))
    await shelf.ask("topic")
    assert sorted(judge.read) == ["Heading. Topic three.", "Topic two.", "Which one? Topic two."]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (IOFailure(EmbedderUnavailable(reason="it is asleep")), "it is asleep"),
        (IOSuccess([1]), "one finite score"),
        (IOSuccess([1, math.nan]), "one finite score"),
    ],
)
async def test_a_search_goes_on_without_a_reranker_that_fails(shelf, answer, reason):
    shelf.put_all(a="Topic.", b="Topic, at some length.")
    plain = await shelf.ask("topic")
    judged(shelf, lambda passages: answer)
    found = await shelf.ask("topic")
    assert (found.hits, found.arms) == (plain.hits, plain.arms)
    assert reason in found.dropped["reranker"]


async def test_the_real_reranker_is_turned_on_for_the_clone_and_off_again(shelf):
    passages = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
        "Berlin is well known for its museums.",
    ]
    query = "How many people live in Berlin?"
    shelf.put_all(people=passages[0], museums=passages[1])
    assert cli("index", "embed", "--rerank", "--repo", shelf.commit()).data["reranks"]
    # These are the scores that sentence-transformers gives, with weights that are not rounded.
    assert ok(await CrossEncoder().score(query, passages)) == pytest.approx([8.607, -4.320], abs=0.3)
    assert ok(await shelf.index.embed()).reranks
    best = (await shelf.ask(query)).hits[0]
    assert (best.path, best.shares["reranker"] > 0) == ("areas/people.html", True)
    assert "reranker" not in cli("search", query, "--no-rerank", "--repo", shelf.root).data["arms"]
    assert not ok(await shelf.index.embed(rerank=False)).reranks
    assert "reranker" not in (await shelf.ask(query)).arms
    assert_clean(shelf.root)


@pytest.mark.long
async def test_the_multilingual_model_finds_a_record_in_another_language_and_stays_chosen(shelf):
    shelf.put_all(dog="Der Hund schläft im Garten.", bill="Счета отправляют по понедельникам.")
    name = cli("index", "embed", "--model", "multilingual", "--repo", shelf.commit()).data["embedModel"]
    assert name.startswith("paraphrase-multilingual-MiniLM-L12-v2@")
    assert ok(await shelf.index.embed()).model == name
    assert (await shelf.find("sleeping dog"))[0] == "dog"
    assert (await shelf.find("bills go out on Mondays"))[0] == "bill"
