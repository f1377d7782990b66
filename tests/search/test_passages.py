"""Long records are ranked, embedded, reranked and shown by their passages."""

import sqlite3
import unicodedata
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from returns.io import IOSuccess

from memhtml.head import load_head
from memhtml.search import Passage, SearchIndex
from memhtml.search._text.passages import split_text
from memhtml.search._text.query import terms_of
from memhtml.search._text.snippets import excerpt_of
from memhtml.search._vectors.cache import forget_vectors
from tests.search.stores import Synonyms
from tests.support import ok

ROUTINE = [
    f"Item {number} of the team meeting covered routine matters of the plan and nothing else."
    for number in range(300)
]
PRICE = "The team plan pricing is 9 dollars a seat."
CAR = "The car is parked behind the bakery, where the car can stay until the evening."


def note(*paragraphs):
    return "\n\n".join(paragraphs)


def marked(hit):
    return [hit.snippet[start:end] for start, end in hit.matches]


async def test_the_snippet_has_the_passage_with_the_rare_word(shelf):
    shelf.put("a", note("The team met on Monday.", *ROUTINE, PRICE))
    [hit] = (await shelf.ask("what is the team plan pricing")).hits
    assert hit.snippet.endswith(PRICE)
    assert marked(hit)[-3:] == ["team", "plan", "pricing"]
    assert hit.record.text.split("\n")[hit.passages[-1].last_line - 1] == PRICE


async def test_passages_are_shown_in_order_under_their_headings(shelf):
    backup = "Restore the snapshot with the tool in the cellar, and then tell the whole team."
    code = "```sh\n# no heading\nls\n```"
    parts = "# Runbook", "## Costs", *ROUTINE[:20], PRICE, "## Backups", code, *ROUTINE[:20], backup
    shelf.put("a", note(*parts))
    [hit] = (await shelf.ask("snapshot cellar pricing")).hits
    places = [hit.snippet.index(part) for part in ("## Costs", PRICE, "## Backups", backup)]
    assert places == sorted(places)
    assert {passage.headings for passage in hit.passages} == {("Runbook", "Costs"), ("Runbook", "Backups")}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("deployment buy", ["bought", "Deployments"]),
        ("cafe strasse", ["Café", "Straße"]),
        ("C++", ["C++"]),
        ("header", ["parseHttpHeader"]),
        ("kuberntes", ["Kubernetes"]),
        ('"blue green"', ["blue green"]),
        ("部署", ["部署"]),
        ("🚀", ["🚀"]),
    ],
)
async def test_a_match_is_marked_as_it_was_written(shelf, query, expected):
    body = "🚀 We bought Deployments, a Café, Straße, C++, parseHttpHeader, Kubernetes, blue green, green, 了部署方."
    shelf.put("a", body)
    [hit] = (await shelf.ask(query)).hits
    assert (marked(hit), hit.passages) == (expected, (Passage(first_line=1, last_line=1),))


@pytest.mark.parametrize(
    ("query", "written"),
    [
        ("น้ำมัน", "น้ำมัน"),
        ("データベース", "ﾃﾞｰﾀﾍﾞｰｽ"),
        ("バックアップ", unicodedata.normalize("NFD", "バックアップ")),
        ("비밀", unicodedata.normalize("NFD", "비밀")),
        ("日本", "\N{KANGXI RADICAL SUN}本"),
        ("株式会社", "㍿"),
        ("ދިވެހި", "ދިވެހި"),
        ("ㅋㅋㅋ", "ㅋㅋㅋ"),
    ],
)
async def test_a_word_that_is_indexed_as_other_characters_is_shown_and_marked(shelf, query, written):
    shelf.put("a", note(*ROUTINE[:30], f"了{written}了", *ROUTINE[30:60]))
    [hit] = (await shelf.ask(query)).hits
    assert marked(hit) == [written]


def test_a_match_at_the_end_of_a_passage_that_does_not_fit_is_shown():
    filler = " ".join(ROUTINE[:5])
    text = note(f"{filler} The heron is grey.", f"{filler} The egret is white.", *ROUTINE[:30])
    shown = excerpt_of(text, terms_of("heron egret"), (), 700).text
    assert ("The heron is grey." in shown, "The egret is white." in shown) == (True, True)


@pytest.mark.parametrize(
    ("above", "titles"),
    [
        ("Runbook\n=======\n\nBackups\n-------", ("Runbook", "Backups")),
        ("# Runbook #\n\n## Backups ##", ("Runbook", "Backups")),
        ("# C#\n\n## #general", ("C#", "#general")),
        ("---\nowner: Ann\n---", ()),
        ("A rule follows.\n\n---", ()),
        ("A paragraph of\ntwo lines.\n---", ()),
        ("```\n\nname\n----\n```", ()),
    ],
)
def test_each_form_of_a_heading_gives_its_title(above, titles):
    assert split_text(note(above, *ROUTINE[:2]))[-1].titles == titles


async def test_words_that_stand_together_beat_the_same_words_apart(shelf):
    shelf.put("apart", note("Otters.", *ROUTINE[:10], "Juggle.", *ROUTINE[10:20], "Pebbles."))
    shelf.put("together", note(*ROUTINE[:30], "Otters juggle pebbles."), days_ago=9)
    assert await shelf.find("otters juggle pebbles") == ["together", "apart"]


async def test_a_passage_knows_its_heading(shelf):
    timeout = "The timeout is set by the operator of the cluster, and by nobody else."
    shelf.put("under", note("## Staging", *ROUTINE[:20], timeout, "## Production", *ROUTINE[:11]), days_ago=9)
    shelf.put("beside", note("## Production", *ROUTINE[:20], timeout, "## Staging", *ROUTINE[:10]))
    assert await shelf.find("staging timeout") == ["under", "beside"]


async def test_a_passage_is_found_among_many_short_records_and_only_in_scope(shelf):
    shelf.put_all(**{f"n{number}": f"{['Otters', 'Pebbles'][number % 2]} {number}." for number in range(130)})
    shelf.put_all(**{f"m{number}": f"Nothing {number}." for number in range(100)})
    shelf.put("projects/zoo/long", note(*ROUTINE, "Otters like pebbles."))
    assert (await shelf.find("otters pebbles"))[0] == "projects/zoo/long"
    assert await shelf.find("otters pebbles", workspace="shop") == []
    assert ok(await shelf.index.confined_to("shop").search("otters pebbles")).hits == ()


async def test_the_index_of_passages_follows_changes(shelf):
    shelf.put_all(a=note(*ROUTINE[:30], "Otters juggle."), b=note(*ROUTINE[:30], "Otters sleep."))
    assert await shelf.find("otters juggle") == ["a", "b"]
    shelf.put("b", note(*ROUTINE[:30], "Otters juggle."))
    shelf.remove("a")
    assert await shelf.find("otters juggle") == ["b"]
    assert ok(await shelf.index.verify(ok(await load_head(shelf.root, "HEAD"))))


async def test_meaning_finds_and_shows_a_deep_passage_and_an_edit_embeds_only_what_changed(shelf):
    shelf.put_all(a=note(*ROUTINE[:100], CAR, *ROUTINE[100:110]), b="The bus is late.")
    embedder = Synonyms()
    assert ok(await shelf.use(embedder).embed()).embedded == 2
    hit = (await shelf.ask("where is the automobile")).hits[0]
    assert (hit.path, CAR in hit.snippet) == ("areas/a.html", True)
    embedder.passages.clear()
    added = "A new paragraph comes in near the top, and it is long enough to stand alone."
    shelf.put("a", note(ROUTINE[0], added, *ROUTINE[1:100], CAR, *ROUTINE[100:110]))
    assert (await shelf.ask("automobile")).vector_coverage == 1
    assert embedder.passages == [added]


async def test_a_deep_passage_is_a_near_duplicate(shelf):
    shelf.put_all(long=note(*ROUTINE[:100], CAR), short=CAR.replace("car", "automobile"))
    [near] = ok(await shelf.use(Synonyms()).near_duplicates("areas/short.html"))["areas/short.html"]
    assert (near.path, near.similarity) == ("areas/long.html", 1)


async def test_forgetting_a_record_erases_the_vector_of_every_passage(shelf):
    shelf.put_all(long=note(*ROUTINE[:30]), short=CAR)
    index = shelf.use(Synonyms())
    ok(await index.embed())
    forget_vectors(index.root, [(await shelf.ask("routine")).hits[0].record])
    with closing(sqlite3.connect(*shelf.cache("vectors-*.db"))) as db:
        assert db.execute("SELECT count(*) FROM vectors").fetchone() == (1,)


async def test_the_reranker_reads_the_best_passages(shelf):
    class Reader:
        async def score(self, query, passages):
            self.passages = passages
            return IOSuccess([0.0] * len(passages))

    shelf.put("a", note(*ROUTINE, PRICE))
    reader = Reader()
    ok(await SearchIndex(shelf.commit(), reranker=reader).search("plan pricing"))
    assert [PRICE in passage for passage in reader.passages] == [True]


_BITS = [
    "needle",
    "word " * 30,
    "x" * 600,
    "🙂" * 200,
    "\n",
    "\n\n",
    " " * 400,
    ". ",
    "\n# Head ",
    "\n```\n",
    "- ",
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(_BITS), max_size=25).map(lambda bits: f"Start {' '.join(bits)} end"))
def test_any_text_is_split_without_loss_and_shown_within_the_limit(text):
    passages = [text[span.start : span.end] for span in split_text(text)]
    assert "".join("".join(passages).split()) == "".join(text.split())
    shown = excerpt_of(text, terms_of("needle"), (), 700).text
    assert 0 < len(shown.encode("utf-16-le")) // 2 <= 700
    assert ("needle" in shown) == ("needle" in text)
