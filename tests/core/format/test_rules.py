"""Frames, entities, strings, and tags written as text."""

import pytest

from memhtml._core.format.claims.frames import agree
from memhtml._core.format.html.checks import block_tag_as_text, is_well_formed_entity
from memhtml._core.format.text import flatten, trim, utf16_key, utf16_len
from memhtml.record import Draft, frame_key, render_record
from tests.core.format.samples import CLAIM, page
from tests.support import ok


def record(claim, **fields):
    return ok(render_record(Draft(**{"title": "T", "claim": claim} | fields)))


@pytest.mark.parametrize(
    ("claim", "key"),
    [
        ("The owner of the billing queue is Team Red.", "the owner of the billing queue is"),
        ("the OWNER of the  billing queue is team red", "the owner of the billing queue is"),
        ("Backups are written to cold storage.", "backups are written to"),
        ("The app moved to the cluster in Oslo.", "the app moved to the cluster in"),
        ("The release train is the one we signed in", "the release train is"),
        ("The parser is built-in now.", "the parser is built-in"),
        ("The small caféis open late", "the small caféis"),
        ("The retry limit is 3..", "the retry limit is"),
        ("The main port is 8080!", "the main port is"),
        ("Water is wet.", None),
        ("The default region IS eu-west-1.", None),
        ("The cause of the outage is that nobody renewed the old signing key.", None),
        ("Logs rotate every night.", None),
    ],
)
def test_a_frame_ends_at_the_last_linking_word(claim, key):
    assert frame_key(claim) == key


@pytest.mark.parametrize(
    ("first", "second", "agreed"),
    [("Oslo.", "oslo", True), ("Oslo", "Oslo city", False), ("3..", "3.", False), ("8080!", "8080", False)],
)
def test_records_agree_when_their_values_read_the_same(first, second, agreed):
    assert agree(record(f"The answer is {first}"), record(f"the  answer is {second}", body="More.")) is agreed


def test_two_verdicts_also_need_one_title():
    def verdict(title):
        return record("The answer is no.", title=title, memory_type="verdict")

    assert agree(verdict("On Redis."), verdict("on  redis"))
    assert not agree(verdict("On Redis"), verdict("On Kafka"))
    assert agree(verdict("On Redis"), record("The answer is no."))


def test_a_well_formed_entity_is_already_normalised():
    assert all(map(is_well_formed_entity, ("system:kiln", "person:ana maría", "url:a:b")))
    malformed = ("kiln", ":x", "x:", "System:Kiln", "system: kiln", "a:b  c", "a:e\u0301", "a:b\xa0c")
    assert not any(map(is_well_formed_entity, malformed))


def test_whitespace_and_order_are_javascripts():
    assert trim("\ufeff\x85a\x1c\u3000") == "\x85a\x1c"
    assert flatten("\ufeffa\v\xa0 b\x85c\u2028") == "a b\x85c"
    assert sorted(["\uffff", "🚀"], key=utf16_key) == ["🚀", "\uffff"]
    assert utf16_len("a🚀") == 3


@pytest.mark.parametrize(
    "text",
    ["wrap it in <p>", "done</li>", "<p/>", "<ul id=x>", "a &lt;h2&gt;", "`a\n<p>`", "``a` <p>", "</dd\t>"],
)
def test_a_block_tag_in_prose_is_found(text):
    assert "article_html" in block_tag_as_text(record("A claim.", body=text).html)


@pytest.mark.parametrize(
    "text",
    [
        *("`<p>`", "``a ` <p>``", "List<li>", "Список<li>", "<Table>", "<pre>", "<em>", "<dd/mm/yyyy>"),
        *("a <p b < c >", "<p\n>", "a & b", "x\n\n```\n<p>\n```"),
    ],
)
def test_text_that_only_resembles_a_block_tag_passes(text):
    assert block_tag_as_text(record("A claim.", body=text).html) is None


@pytest.mark.parametrize(
    "source",
    [
        "&#60;p>",
        "&#10;&#60;p>",
        "&amp;&#108;t;p>",
        "&LTp>",
        "<\0p>",
        "<<!---->p>",
        "&amp;<em>lt;p></em>",
        "<TEXTAREA><p></TEXTAREA>",
        "<svg><![CDATA[<p>]]>",
    ],
    ids=ascii,
)
def test_a_block_tag_is_found_however_the_source_spells_it(source):
    assert block_tag_as_text(page(f"{CLAIM}<p>{source}</p>"))


def test_only_paragraphs_and_the_claim_are_searched_and_not_their_code():
    assert block_tag_as_text(page("<ul><li><mark>Use &lt;p&gt;</mark></li></ul>"))
    assert not block_tag_as_text(page(CLAIM + "<ul><li>&lt;p&gt;</li></ul><p><kbd>&lt;p&gt;</kbd></p>"))
