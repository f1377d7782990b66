"""Several indexes rank as one index of all their records does, and a confined one as if there were no others."""

import random

import pytest
from returns.io import IOSuccess

from memhtml.search import SearchIndex
from tests.search.stores import Shelf, Synonyms
from tests.support import ok

WORDS = ["deploy", "kubernetes", "retry", "limit", "invoice", "cache", "billing", "rollback", "queue"]
WORDS += ["timeout", "car", "automobile", "schema"]
QUERIES = [
    *("deploy", "retry limit", "kuberntes rollback", "invo", '"retry limit" queue', "Maria cache timeout"),
    *("car schema billing queue deploy", "cache in May 2026", "automobile"),
]


def notes(seed, count=60):
    """Short and long notes, and the turns of a conversation."""
    chance = random.Random(seed)

    def words(most):
        return " ".join(
            chance.choices([*WORDS, *(f"filler{n}" for n in range(30))], k=chance.randint(2, most))
        )

    for number in range(count):
        if number % 10 == 0:
            yield f"n{number}", "\n\n".join(f"{words(200)}." for _ in range(5)), {}
        elif number % 2:
            yield (
                f"n{number}",
                f"{chance.choice(['Maria', 'Jon'])}: {words(9)} {number}.",
                {"session_id": "s"},
            )
        else:
            yield f"n{number}", f"{words(60)} {number}.", {"days_ago": number}


def stocked(tmp_path, share):
    whole, one, other = (Shelf(tmp_path / name) for name in ("whole", "one", "other"))
    chance = random.Random(1)
    for name, body, fields in notes(0):
        for shelf in (whole, one if chance.random() < share else other):
            shelf.put(name, body, **fields)
    return [shelf.commit() for shelf in (whole, one, other)]


async def scores(index, query, **options):
    answer = ok(await index.search(query, limit=15, **options))
    return answer.arms, [
        (hit.path, pytest.approx(hit.score, abs=2e-6), hit.weak, hit.snippet) for hit in answer.hits
    ]


class Shortest:
    async def score(self, query, passages):
        return IOSuccess([-len(passage) for passage in passages])


@pytest.mark.parametrize("share", [0.5, 0.9])
async def test_two_stores_give_the_scores_of_one(tmp_path, any_size, share):
    whole, one, other = stocked(tmp_path, share)
    alone, both = (
        SearchIndex(whole),
        SearchIndex.pooled({"one": SearchIndex(one), "other": SearchIndex(other)}),
    )
    for query in QUERIES:
        assert await scores(both, query) == await scores(alone, query), query
    assert {hit.store for hit in ok(await both.search("deploy", limit=60)).hits} == {"one", "other"}


async def test_the_models_of_either_store_rank_both(tmp_path):
    whole, one, other = stocked(tmp_path, 0.5)
    models = {"embedder": Synonyms(), "reranker": Shortest()}
    alone = SearchIndex(whole, **models)
    both = SearchIndex.pooled({"one": SearchIndex(one), "other": SearchIndex(other, **models)})
    for query in QUERIES:
        arms, hits = await scores(both, query)
        assert {"vector", "reranker"} <= set(arms) and (arms, hits) == await scores(alone, query), query
    status = ok(await both.status())
    assert status.records == status.embedded == 60


async def test_a_store_with_no_record_changes_no_score(tmp_path):
    whole, one, empty = stocked(tmp_path, 1)
    both = SearchIndex.pooled({"empty": SearchIndex(empty), "one": SearchIndex(one)})
    for query in QUERIES:
        assert await scores(both, query) == await scores(SearchIndex(whole), query), query


async def test_a_damaged_index_of_either_store_is_rebuilt(tmp_path):
    _, one, other = stocked(tmp_path, 0.5)
    both = SearchIndex.pooled({"one": SearchIndex(one), "other": SearchIndex(other)})
    before = await scores(both, "retry limit")
    for root in (one, other):
        for file in (root / ".memhtml/cache").glob("*.db"):
            content = file.read_bytes()
            file.write_bytes(content[:4096] + bytes(len(content) - 4096))
        assert await scores(both, "retry limit") == before


async def test_the_length_of_records_outside_moves_no_score_of_a_confined_index(shelf):
    for name, body, fields in notes(0, 30):
        shelf.put(f"projects/ours/{name}", body, **fields)
    confined = SearchIndex(shelf.commit()).confined_to("ours")
    before = [await scores(confined, query) for query in QUERIES]
    for number in range(20):
        shelf.put(f"projects/theirs/n{number}", "\n\n".join(["deploy " + "ab " * 160] * 3) + f" {number}")
    shelf.commit()
    assert [await scores(confined, query) for query in QUERIES] == before
