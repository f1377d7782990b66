"""What a question says besides its words, and what an answer says besides its order."""

import pytest

from memhtml import Store
from memhtml.record import Draft
from memhtml.search._text.periods import periods_of
from tests.search.stores import Synonyms
from tests.support import cli, ok


@pytest.mark.parametrize(
    ("query", "periods"),
    [
        ("on 3 May, 2023?", [("2023-05-03", "2023-05-06")]),
        ("May 3rd 2023", [("2023-05-03", "2023-05-06")]),
        ("at 2023-05-03T10:00:00Z", [("2023-05-03", "2023-05-06")]),
        ("in feb 2024, or 2023-12", [("2023-12-01", "2023-12-31"), ("2024-02-01", "2024-02-29")]),
        ("2023/05/03 or 3.5.2023", [("2023-05-03", "2023-05-06")] * 2),
        ("3-May-2023 or May 3-5, 2023", [("2023-05-03", "2023-05-06")] * 2),
        ("the October outage of may-2023", [("2023-05-01", "2023-05-31"), ("10-01", "10-31")]),
        (
            "2023/5/3 or 2023.05.03 or 23/4/2023",
            [("2023-05-03", "2023-05-06")] * 2 + [("2023-04-23", "2023-04-26")],
        ),
        ("3/5/2023", [("2023-05-03", "2023-05-06"), ("2023-03-05", "2023-03-08")]),
        ("06/2023", [("2023-06-01", "2023-06-30")]),
        ("the August outage, from March", [("08-01", "08-31"), ("03-01", "03-31")]),
        ("March the 14th", [("03-14", "03-17")]),
        ("in June", [("06-01", "06-30")]),
        ("on December 30", [("12-30", "12-31")]),
        ("during 2022.", [("2022-01-01", "2022-12-31")]),
        ("we may march on 31 February 2023, CVE-2021-44228, v2020.1", []),
    ],
)
def test_the_periods_that_a_query_names(query, periods):
    assert periods_of(query)[0] == periods


async def test_a_date_favours_the_records_of_that_time_among_many_better_matches(shelf, any_size):
    for number in range(220):
        shelf.put(f"n{number}", f"Outage {'x ' * (number % 9)}")
    shelf.put(
        "then",
        "An outage, which is told here at much greater length than any other.",
        valid_from="2023-05-04",
    )
    for query in ("outage on 3 May 2023", "outage in May", "outage 2023", "what happened in May 2023"):
        assert (await shelf.find(query))[0] == "then"
    assert await shelf.find("RFC 2023") == []


@pytest.mark.parametrize(
    "about",
    [
        {"body": "Maria: I told Bob about tea today."},
        {"body": "Maria told Bob about tea, just today."},
        {"body": "She told Bob about tea, just today.", "entities": ["person:Maria"]},
    ],
)
async def test_a_name_favours_its_speaker_subject_or_entity(shelf, about):
    shelf.put("about", days_ago=1, **about)
    shelf.put("mention", "Bob told Maria about tea today.")
    assert await shelf.find("What did Maria say of tea?") == ["about", "mention"]


@pytest.mark.parametrize(
    ("speaker", "name"), [("Dr. Okafor", "Okafor"), ("O'Neil", "O'Neil"), ("Will", "Will")]
)
async def test_a_speaker_may_have_a_title_or_punctuation_or_be_a_common_word(shelf, speaker, name):
    shelf.put("about", f"{speaker}: I told Bob about tea today.", days_ago=1)
    shelf.put("mention", f"Bob: {name} likes tea.")
    assert await shelf.find(f"What did {name} say of tea?") == ["about", "mention"]


async def test_a_word_that_a_long_query_repeats_counts_more(shelf):
    shelf.put_all(a="Indexing.", z="Citations.")
    assert await shelf.find("Citations, and how citations affect indexing") == ["z", "a"]


async def test_a_superseded_record_never_outranks_its_successors(tmp_path):
    store = Store(tmp_path)
    ok(await store.init())
    path = ok(await store.write(Draft(title="Pager", body="Okafor owns the pager."))).path
    for body in ("The pager has gone to Lin, for the time being.", "Nobody is on call."):
        path = ok(await store.correct(path, Draft(title=body[:6], body=body))).path
    hits = ok(await store.search("Okafor pager", include_archived=True)).hits
    assert [hit.record.claim[:6] for hit in hits] == ["Nobody", "The pa", "Okafor"]
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


@pytest.mark.parametrize("embedder", [None, Synonyms()])
async def test_hits_are_weak_when_the_store_cannot_answer(shelf, embedder):
    shelf.put_all(a="The retry limit is 3.", b="The office has a speed limit.", c="Cats purr.")
    shelf.use(embedder)
    assert not (await shelf.ask("what is the retry limit")).hits[0].weak
    hits = (await shelf.ask("age limit for renting scooters in Lisbon")).hits
    assert hits and all(hit.weak for hit in hits)


async def test_a_snippet_keeps_its_lines_and_leaves_out_the_workspace(tmp_path):
    store, body = Store(tmp_path), "Deploy in order:\n\n1. build\n2. migrate"
    ok(await store.init())
    for workspace in ("shop", "blog"):
        ok(await store.write(Draft(title="Deploys", body=body, workspace=workspace)))
    assert [hit.snippet for hit in ok(await store.search("deploy")).hits] == [body, body]


def test_ten_compact_hits_are_short(shelf):
    for number in range(10):
        shelf.put(f"a-title-of-a-usual-length-{number}", f"Topic {number} " + "and so on " * 90)
    data = cli("search", "topic", "--compact", "--repo", shelf.commit()).data
    assert list(data) == ["hits"]
    assert [(list(hit), len(hit["gist"])) for hit in data["hits"]] == [(["path", "gist"], 120)] * 10


def test_a_compact_answer_is_one_line_and_as_short_in_any_script(shelf):
    shelf.put("a", "Topic " + "部署" * 100)
    printed = cli("search", "topic", "--compact", "--repo", shelf.commit())
    assert printed.stdout.count("\n") == 1
    assert printed.data["hits"][0]["gist"] == "Topic " + "部署" * 18 + "部…"


async def test_being_from_the_right_time_makes_a_hit_strong_only_if_nothing_else_was_asked(shelf):
    for day in range(60):
        shelf.put(f"n{day}", f"Lunch order x{day} was pizza.", days_ago=day)
    for query, weak in (("kafka outage on 3 May 2026", True), ("3 May 2026", False), ("pizza in May", False)):
        assert {hit.weak for hit in (await shelf.ask(query)).hits} == {weak}, query


class Listener(Synonyms):
    async def embed(self, texts, *, is_query):
        self.query = texts[0] if is_query else self.query
        return await super().embed(texts, is_query=is_query)


@pytest.mark.parametrize("as_one_note", [False, True])
async def test_a_speakers_name_is_left_out_of_the_querys_vector(shelf, as_one_note):
    turns = [f"María: Turn {number} of the talk. {'It goes on. ' * 30}" for number in range(6)]
    for number, body in enumerate(["\n\n".join(turns)] if as_one_note else turns):
        shelf.put(f"turn{number}", body, memory_type="episodic")
    for number in range(6):
        shelf.put(f"fact{number}", f"Postgres: it has {number} replicas.")
    shelf.put("once", "Bob: Hello.", memory_type="episodic")
    shelf.use(embedder := Listener())
    for query, scope, embedded in (
        ("What is Maria's car?", {}, "What is car?"),
        ("Does Bob run Postgres?", {}, "Does Bob run Postgres?"),
        ("Who is Maria?", {}, "Who is Maria?"),
        ("What is Maria's car?", {"memory_types": ["semantic"]}, "What is Maria's car?"),
    ):
        await shelf.ask(query, **scope)
        assert embedder.query == embedded


async def test_with_vectors_a_record_gains_from_a_better_neighbour_and_stays_behind_it(shelf):
    shelf.put("a1", "The car, in blue.", session_id="talk")
    shelf.put("a2", "A red car.", session_id="talk")
    shelf.put("b", "The car, in gold.", session_id="other")
    shelf.use(Synonyms())
    hits = {hit.path[6:-5]: hit.shares["vector"] for hit in (await shelf.ask("car")).hits}
    assert list(hits) == ["a2", "a1", "b"] and hits["a1"] > 1.02 * hits["b"]
