from datetime import UTC, datetime, timedelta

import pytest

from memhtml.access import reinforce
from memhtml.record import Edge
from tests.search.stores import path_of
from tests.support import ok

pytestmark = pytest.mark.usefixtures("any_size")


async def test_more_of_the_words_beat_repeats_of_one(shelf):
    shelf.put("both", "The retry limit was raised after a long and tiring week of incidents.", days_ago=900)
    shelf.put_all(one="Retry, retry, retry.", other="Limit, limit, limit.")
    assert (await shelf.find("retry limit"))[0] == "both"


async def test_a_word_in_most_records_still_counts(shelf):
    shelf.put_all(a="Postgres notes.", b="Redis timeout.", c="Postgres timeout.", d="Postgres again.")
    best, second, *_ = (await shelf.ask("postgres timeout")).hits
    assert best.path == path_of("c")
    assert best.score > 1.2 * second.score


@pytest.mark.parametrize("rivals", [1, 700])
async def test_of_equal_matches_the_newest_wins(shelf, rivals):
    for number in range(rivals):
        shelf.put(f"a{number}", f"The timeout is {number}.", days_ago=3000)
    shelf.put("z", "The timeout is long.", days_ago=2999)
    assert (await shelf.find("timeout"))[0] == "z"


async def test_shares_add_up_to_the_score_and_absent_arms_are_named(shelf):
    shelf.put("a", "Topic.")
    answer = await shelf.ask("topic")
    [hit] = answer.hits
    assert answer.arms == tuple(hit.shares) == ("fts", "recency")
    assert sum(hit.shares.values()) == pytest.approx(hit.score, abs=1e-5)
    assert set(answer.dropped) == {"vector", "salience"}
    assert "memhtml index embed" in answer.dropped["vector"]


async def test_hits_name_the_live_records_that_contradict_them(shelf):
    gone = "archive/2026/areas/gone"
    shelf.put(
        "a", "Alpha.", links=[Edge("contradicts", f"/{path_of(name)}") for name in ("b", gone, "absent")]
    )
    shelf.put("b", "Beta.")
    shelf.put("c", "Gamma.", links=[Edge("contradicts", "/areas/a.html"), Edge("supports", "/areas/b.html")])
    shelf.put(gone, "Delta.", links=[Edge("contradicts", "/areas/b.html")])

    async def rivals(query):
        return (await shelf.ask(query)).hits[0].contradicted_by

    assert await rivals("alpha") == ("areas/b.html", "areas/c.html")
    assert await rivals("beta") == ("areas/a.html",)
    shelf.remove("a")
    assert await rivals("beta") == ()


def talk(shelf, **reply):
    """A question at step 9, its answer at step 10, and a closer match of the same word far from both."""
    common = {"memory_type": "episodic"}
    shelf.put("step-1", "Ann says hello.", **common)
    for number in range(2, 9):
        shelf.put(f"step-{number}", "Bob: more chat.", **common)
    shelf.put("step-9", "Bob: which database did you pick?", **common)
    shelf.put("step-10", "Ann says Postgres, in the end.", **common | reply)


async def test_an_episode_borrows_the_words_of_the_one_before_and_stays_below_it(shelf):
    talk(shelf)
    assert await shelf.find("ann database") == ["step-9", "step-10", "step-1"]
    assert await shelf.find("database") == ["step-9"]


@pytest.mark.parametrize("apart", [{"memory_type": "semantic"}, {"days_ago": -0.1}, {"session_id": "other"}])
async def test_only_records_of_one_sitting_are_neighbours(shelf, apart):
    talk(shelf, **apart)
    assert await shelf.find("ann database") == ["step-9", "step-1", "step-10"]


async def test_a_sessions_records_are_neighbours_whatever_their_type_and_folder(shelf):
    shelf.put("projects/x/cause", "The outage came from DNS.", session_id="s", days_ago=0.01)
    shelf.put("remedy", "The fix was a longer cache.", session_id="s")
    shelf.put("other", "The fix was easy.")
    assert await shelf.find("outage fix") == ["projects/x/cause", "remedy", "other"]


async def test_borrowing_from_all_sides_does_not_lift_a_record_over_the_holders(shelf):
    texts = ["alpha", "common", "beta gamma", "common", "common"]
    for number, text in enumerate(texts):
        shelf.put(f"s{number}", text, memory_type="episodic")
    found = await shelf.find("alpha beta gamma common")
    assert sorted(found[:2]) == ["s0", "s2"]


async def test_of_equal_matches_the_more_used_wins_and_a_bad_rating_undoes_that(shelf):
    shelf.put_all(a="The timeout is 1.", b="The timeout is 2.", c="The timeout is 3.")
    ok(await reinforce(shelf.commit(), "areas/c.html", "neutral"))
    answer = await shelf.ask("timeout")
    assert "salience" in answer.arms
    assert [(hit.path, hit.shares["salience"] > 0) for hit in answer.hits[:2]] == [
        ("areas/c.html", True),
        ("areas/a.html", False),
    ]
    ok(await reinforce(shelf.root, "areas/b.html", "positive"))
    ok(await reinforce(shelf.root, "areas/a.html", "negative"))
    assert await shelf.find("timeout") == ["b", "c", "a"]


async def test_no_amount_of_use_makes_a_hit_or_beats_a_better_match(shelf):
    shelf.put("best", "The retry limit is 3.", days_ago=2000)
    shelf.put_all(partial="The speed limit is 3.", unrelated="Cats purr.")
    shelf.commit()
    for hours in range(20):
        at = datetime.now(UTC) - timedelta(hours=hours)
        ok(await reinforce(shelf.root, ["areas/partial.html", "areas/unrelated.html"], "positive", at=at))
    assert await shelf.find("retry limit") == ["best", "partial"]


async def test_a_live_record_comes_before_an_equal_one_that_was_just_archived(shelf):
    shelf.put("archive/2026/areas/old", "The limit is 3.")
    shelf.put("projects/p/new", "The limit is 5.", days_ago=1)
    assert await shelf.find("limit", include_archived=True) == ["projects/p/new", "archive/2026/areas/old"]


@pytest.mark.parametrize("memory_type", ["semantic", "task"])
async def test_records_with_only_a_common_word_are_passed_over_only_if_enough_in_scope_have_a_rare_one(
    shelf, memory_type
):
    for number in range(300):
        shelf.put(f"common{number}", "Common " + "x " * (number % 40))
    for number in range(52):
        shelf.put(f"rare{number}", "Rare " + "x " * (number + 1), memory_type=memory_type)
    shelf.put("both", "Rare common", days_ago=1)
    found = await shelf.find("common rare")
    assert found[0] == "both"
    assert [name[:4] for name in found[1:]] == ["comm" if memory_type == "task" else "rare"] * 9


async def test_in_a_long_query_a_hyphen_does_not_hide_the_same_words_written_apart(shelf):
    shelf.put_all(
        apart="Transition of the layer at the boundary of a heated wing.",
        joined="Boundary-layer notes, " + "and more notes, " * 9,
        other="Transition of a heated wing.",
        neither="Transition of a heated wing at speed.",
        **{f"n{number}": f"Speed {number}." for number in range(2)},
    )
    assert (await shelf.find("boundary-layer transition on a heated wing at speed"))[0] == "apart"
    assert (await shelf.find("boundary-layer"))[0] == "joined"
