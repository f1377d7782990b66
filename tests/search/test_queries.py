import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml.effect import run
from memhtml.search import MAX_QUERY_LENGTH, InvalidQuery
from memhtml.search._text.query import MAX_PHRASE_WORDS, terms_of
from tests.search.stores import Shelf
from tests.support import failed

# The query, the text that holds it, and a shorter and newer text that comes close.
AWKWARD = [
    ("don't", "We don't deploy on Fridays", "Don met Don at T junction"),
    ("don’t", "We don't deploy on Fridays", "Don met Don at T junction"),
    ("multi-agent", "A multi-agent run needs a lock", "Multi agent, multi agent"),
    ("@nasa", "Follow @nasa for launches", "NASA, NASA, NASA"),
    ("a/b", "The a/b test ended", "Plan a b a b"),
    ("C++", "The engine is written in C++", "C and C# and C"),
    ("C#", "The editor is written in C#", "C and C++ and C"),
    ("20.04", "The hosts run Ubuntu 20.04", "At 20 04 or 20:04"),
    ("foo::bar", "Call foo::bar twice", "Foo bar foo bar"),
    ("3.1", "It needs version 3.1", "Not 3.1.4 or 3.1.5"),
    ("@nasa", "Follow @nasa for launches", "@nasal NASA, NASA"),
    ("C++", "The engine is written in C++", "ABC++ and C and C"),
    ("push --all", "Never push --all", "Push, push"),
    ("ping @here", "Ping @here in an outage", "Ping, ping"),
    ("max_retries", "Set max_retries first", "Max retries, max retries"),
    ('"', 'The pipe is 5" wide', "No quote"),
    ("NOT", "Do NOT restart it", "Nothing to note"),
    ("AND", "This AND that", "Android"),
    ("*", "The glob * matches all", "Star"),
    ("title:secret", "Filter by title:secret", "The secret title"),
    ("NEAR(one two)", "Use NEAR(one two) there", "One"),
    ("🚀", "Shipped🚀", "Aimed🎯"),
    ("shipped", "Shipped🥳", "Aimed🎯"),
]


@pytest.mark.parametrize(("query", "holder", "near"), AWKWARD)
async def test_the_record_that_holds_an_awkward_term_ranks_first(shelf, query, holder, near):
    shelf.put("holder", holder + ", as was agreed at some length" * 5, days_ago=900)
    shelf.put_all(close=near, other="Cats purr.")
    assert (await shelf.find(query))[0] == "holder"


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("部署", "今天讨论了部署方案"),
        ("怎么部署服务？", "今天讨论了部署方案"),
        ("redis", "我们用Redis做缓存"),
        ("デプロイ", "明日デプロイします"),
        ("배포", "내일 배포를 합니다"),
        ("ภาษา", "ฉันเรียนภาษาไทย"),
        ("हिन्दी", "मैं हिन्दी बोलता हूँ"),
        ("deployment", "Deployments"),
        ("cafe", "café"),
        ("café", "Cafe\u0301"),
        ("STRASSE", "Straße"),
        ("отчет", "Отчёт готов"),
        ("ｆｕｌｌ", "full"),
        ("lodz", "Łódź"),
        ("Søren", "Soren"),
        ("isik", "Işık"),
        ("coeur", "cœur"),
        ("كتب", "كَتَبَ"),
        ("שלום", "שָׁלוֹם"),
        ("windows", "Windows™"),
        ("don't", "We donʼt"),
        ("e-mail", "An email"),
        ("buy", "She bought it"),
        ("Maria's", "Maria called"),
        ("load-balancer", "The balancer failed"),
    ],
)
async def test_another_form_of_a_word_is_found(shelf, query, text):
    shelf.put_all(holder=text, other="Cats purr. 今天很好 署名部门")
    assert await shelf.find(query) == ["holder"]


@pytest.mark.parametrize("query", ["zzzqqq", "what is the zzzqqq", "", "  ", "?!", '""'])
async def test_a_query_that_matches_nothing_has_no_hits(shelf, query):
    shelf.put("a", "What is the plan.")
    assert await shelf.find(query) == []


async def test_an_exact_spelling_is_found_among_very_many_near_ones(shelf, any_size):
    for number in range(250):
        shelf.put(f"near{number}", "C " * (1 + number % 40))
    shelf.put("holder", "The engine, for reasons now forgotten, is written in C++.", days_ago=900)
    assert (await shelf.find("C++"))[0] == "holder"


async def test_an_old_exact_match_is_the_only_hit_among_fifty_new_records(shelf):
    shelf.put("old", "The kestrel cluster was retired.", days_ago=2000, memory_type="episodic")
    for number in range(50):
        shelf.put(f"new-{number}", f"Unrelated remark {number}.", memory_type="episodic")
    assert await shelf.find("the kestrel cluster") == ["old"]


async def test_quotes_make_a_phrase_unless_one_is_unpaired(shelf):
    shelf.put_all(phrase="A blue green deploy.", apart="Green, then blue.")
    assert await shelf.find('"blue green"') == await shelf.find("“blue green”") == ["phrase"]
    assert sorted(await shelf.find('"blue green')) == ["apart", "phrase"]


async def test_an_abbreviation_is_not_dropped_as_a_stop_word(shelf):
    shelf.put_all(a="The HR budget.", z="The IT budget.")
    assert await shelf.find("IT budget") == ["z", "a"]


async def test_titles_tags_and_entity_names_are_searched(shelf):
    shelf.put("a", "Text.", title="Walrus", tags=["oyster"], entities=["service:carpenter"])
    assert [await shelf.find(word) for word in ("walrus", "oyster", "carpenter", "service")] == [
        ["a"]
    ] * 3 + [[]]


async def test_a_query_may_be_as_long_as_the_limit_and_no_longer(shelf):
    shelf.put("a", "Needle.")
    longest = ("needle " + " ".join(f"w{number}" for number in range(3000)))[:MAX_QUERY_LENGTH]
    assert await shelf.find(longest) == ["a"]
    refusal = failed(await shelf.index.search(longest + "x"))
    assert isinstance(refusal, InvalidQuery)
    assert "10,000" in str(refusal)


async def test_a_long_record_is_shown_around_the_match(shelf):
    shelf.put("a", "Start. " + "🙂 filler " * 300 + "The needle is here. " + "🙂" * 900)
    [middle], [start] = (await shelf.ask("needle")).hits, (await shelf.ask("start")).hits
    assert "The needle is here." in middle.snippet
    assert (middle.snippet[0], middle.snippet[-1], start.snippet[:6]) == ("…", "…", "Start.")
    assert all(690 < len(hit.snippet.encode("utf-16-le")) // 2 <= 700 for hit in (middle, start))


async def test_a_snippet_shows_the_match_in_whatever_form_it_was_found(shelf):
    shown = {
        "deployment": "Deployments",
        "cafe": "Café",
        "buy": "bought",
        "art": "Art",
        "部署": "讨论了部署方案",
        "C++": "C++",
        "🚀": "🚀",
        "load-balancer": "balancer",
        '"blue green"': "blue green",
    }
    filler = " Straße und weiter" * 60 + " "
    shelf.put(
        "a",
        f"Start in C, green or blue.{filler}{filler.join(shown.values())}".replace(
            "Deployments", "Deployments"
        ),
    )
    for query, form in shown.items():
        [hit] = (await shelf.ask(query)).hits
        assert form in hit.snippet


def test_no_text_makes_a_search_fail_or_rebuild(tmp_path):
    shelf = Shelf(tmp_path / "store")
    shelf.put("a", 'A b 部署 "quoted" don\'t. ' * 60)
    run(shelf.ask("a"))
    files = shelf.cache("text-*.db")

    @settings(max_examples=200)
    @given(st.text(st.sampled_from("ab \"'*^:(){}-+\\\0\ud800\u0301部🚀＂") | st.characters()))
    def check(query):
        assert all(0 < hit.score <= 1 for hit in run(shelf.ask(query)).hits)

    check()
    assert shelf.cache("text-*.db") == files


@pytest.mark.parametrize("query", ['"' + "word " * 1000 + '"', "word-" * 1000, "部" * 5000], ids=len)
def test_no_run_of_words_reaches_fts5_as_one_long_phrase(query):
    assert max(len(form.split()) for term in terms_of(query) for form in term.forms) == MAX_PHRASE_WORDS


async def test_the_holder_of_all_of_a_long_phrase_ranks_first(shelf):
    words = [f"w{number}" for number in range(40)]
    shelf.put_all(whole=" ".join(words), most=" ".join(words[:-1]), backwards=" ".join(words[::-1]))
    assert await shelf.find(f'"{" ".join(words)}"') == ["whole", "most"]
