"""Prose reads back as it was typed, other markup as Markdown, and the claim is a sentence."""

import unicodedata

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from memhtml._core.format.facets import qualified
from memhtml._core.format.html.checks import block_tag_as_text
from memhtml._core.format.html.dom import content_hash
from memhtml._core.format.identity import article_data, qualifier_of, text_key
from memhtml._core.format.legacy import is_legacy_copy, legacy_article, legacy_hash
from memhtml._core.format.text import trim
from memhtml._core.format.times import utc_time
from memhtml.record import MAX_RECORD_BYTES, Draft, Facet, parse_record, render_record
from tests.core.format.samples import CLAIM, RUNBOOK, page
from tests.support import ok


def written(body="", **fields):
    return ok(render_record(Draft(title="The title", body=body, **fields)))


PIECES = [
    *"\n\n\n\n\r\t \xa0\f\v\x01\x1b\x85\u2028\ufeff\u3000.。!`<&|é🚀",
    *(
        "\n\n",
        "\r\n",
        "  ",
        "    ",
        "\n  ",
        "```",
        "\n```\n",
        "\n```py\n",
        "\n~~~\n",
        "````",
        "\n- ",
        "\n1. ",
    ),
    *(
        "\n> ",
        "\n# ",
        "---",
        "Word",
        "two words",
        "Dr. ",
        ". ",
        ":",
        "<pre>",
        "<p>",
        "&amp;",
        "&#13;",
        "e\u0301",
    ),
]
ANY = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=4)
PROSE = st.lists(st.one_of(*[st.sampled_from(PIECES)] * 4, ANY), max_size=25).map("".join).filter(trim)


@seed(1)
@settings(max_examples=500)
@given(PROSE, st.booleans())
def test_any_prose_reads_back(body, literal):
    record = written(body, literal=literal)
    typed = body.replace("\r\n", "\n")
    assert record.text in typed and (record.text.lstrip(" \t") if literal else record.text) == trim(typed)
    assert 0 < len(record.claim) <= 300
    assert not record.warnings
    assert ok(parse_record(record.html.replace("\n", "\r\n"))).text == record.text
    assert ok(qualified(record, "shop")).text == record.text
    if literal or not block_tag_as_text(page(legacy_article(body))):
        assert not block_tag_as_text(record.html)


@seed(2)
@settings(max_examples=150)
@given(PROSE, PROSE)
def test_a_claim_and_a_body_both_read_back(claim, body):
    text = written(body, claim=claim).text
    claim, body = (trim(part.replace("\r\n", "\n")) for part in (claim, body))
    assert (text[: len(claim)], trim(text[len(claim) :])) == (claim, body)


@pytest.mark.parametrize(
    ("body", "claim"),
    [
        (RUNBOOK, "Deploy in order:"),
        ("Dr. Okafor owns the pager. She is in Lagos.", "Dr. Okafor owns the pager."),
        ("Take a lock, e.g. flock, first. Then write.", "Take a lock, e.g. flock, first."),
        ("1. Stop the worker.\n2. Drain the queue.", "Stop the worker."),
        ("- [ ] Stop the\n  worker. Now.\n- Drain it", "Stop the worker."),
        ("Steps: 1. build 2. test. Then ship.", "Steps: 1. build 2. test."),
        ("部署在周二。周五禁止部署。", "部署在周二。"),
        ("यह सच है। वह नहीं।", "यह सच है।"),
        ("Run this:\n```sh\nmake. all\n```", "Run this:"),
        ("Run this\n~~~\nmake. all\n~~~", "Run this"),
        ("Run this\n\n    make. all", "Run this"),
        ("```\nmake\n```\nThat builds it. Wait.", "That builds it."),
        ("# Deploys\n\nThey run on Tuesday. Always.", "They run on Tuesday."),
        ("---\ntags: a\n---\nDeploys\n===\n> They run. Always.", "They run."),
        ("Ask J. R. Okafor first. He knows.", "Ask J. R. Okafor first."),
        ("The limit is 1240 C. Kilns crack.", "The limit is 1240 C."),
        ("We chose plan B. Ana agreed.", "We chose plan B."),
        ("Pin v2.3.1. Later ones break.", "Pin v2.3.1."),
        ("Use pnpm. npm is banned.", "Use pnpm."),
        ("It takes 5 ms. Redis is quick.", "It takes 5 ms."),
        ("See Fig. 3 at 9 a.m. today. Then go.", "See Fig. 3 at 9 a.m. today."),
        ("Keep logs, dumps etc. on disk. Rotate them.", "Keep logs, dumps etc. on disk."),
        ('She said "stop." We did.', 'She said "stop."'),
        ("Run `a. B` and git add . first. Then push.", "Run `a. B` and git add . first."),
        ("Step 1. Build it. Step 2. Ship.", "Step 1. Build it."),
        ("It failed at step 1. Build it again.", "It failed at step 1."),
        ("Он живёт в г. Москва. Там холодно.", "Он живёт в г. Москва."),
        ("Это было в 2020 г. Потом нет.", "Это было в 2020 г."),
        ("Die Frist ist der 3. März 2031. Danach nichts.", "Die Frist ist der 3. März 2031."),
        ("I am 42. My daughter is 9.", "I am 42."),
        ("Sie kommt am 3. April zurück. Dann nicht.", "Sie kommt am 3. April zurück."),
        ("Use foo, i. e. bar. Next.", "Use foo, i. e. bar."),
        ("> [!warning] Careful\n> Never run this.", "Never run this."),
        ("word " * 999 + "end", "word " * 59 + "word"),
        ("x" * 5000, "The title"),
        ("```\nonly code\n```", "The title"),
        ("| a | b |\n|---|---|\n| 1 | 2 |", "The title"),
        ("🚀", "The title"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_the_claim_is_a_sentence(body, claim):
    record = written(body)
    assert (record.claim, record.text) == (claim, body)


def test_indentation_makes_another_fact_and_composition_does_not():
    nested, flat = written("Use:\na:\n  b: 1\n  c: 2"), written("Use:\na:\n  b: 1\nc: 2")
    assert nested.content_hash != flat.content_hash
    assert text_key(nested) != text_key(flat)
    assert text_key(written("Café opens.")) == text_key(written(unicodedata.normalize("NFD", "Café opens.")))


@seed(1)
@settings(max_examples=300)
@given(PROSE, st.none() | PROSE)
def test_the_hash_of_1_0_is_the_same_with_and_without_a_tree(body, claim):
    by_tree = content_hash(f"<article>{legacy_article(body, claim)}</article>")
    assert legacy_hash(Draft(title="T", body=body, claim=claim)) == by_tree


def test_a_record_of_1_0_is_known_by_its_draft_alone():
    nested, flat = (Draft(title="T", body=f"Use:\na:\n  b: 1\n{c}") for c in ("  c: 2", "c: 2"))
    old = ok(parse_record(page(legacy_article(nested.body))))
    assert old.content_hash == legacy_hash(nested) == legacy_hash(flat)
    assert is_legacy_copy(old, nested)
    assert not is_legacy_copy(old, flat)
    assert not is_legacy_copy(written("A. b\n\nmake"), Draft(title="T", body="A. b\n\n    make"))


@pytest.mark.parametrize("article", [CLAIM, CLAIM + "<ul><li>left open", CLAIM + "<pre>a"])
def test_the_workspace_facet_changes_only_the_hash(article):
    record = ok(parse_record(page(article)))
    shop = ok(qualified(record, "R&D <1>"))
    blog = ok(qualified(shop, "blog"))
    assert (qualifier_of(record), qualifier_of(shop)) == (None, "R&D <1>")
    assert blog.facets == (Facet("workspace", "blog"),)
    assert len({it.content_hash for it in (record, shop, blog)}) == 3
    assert text_key(blog) == text_key(record)
    assert ok(qualified(blog, None)) == record


def test_a_literal_note_keeps_its_tags_and_its_data():
    body = "Wrap it in <p> first.\n\n<ul>\n  <li>a</li>\n</ul>"
    assert block_tag_as_text(written(body).html)
    record = written(body, literal=True, article_data=(("source", 'a "b".md'),))
    assert (record.text, block_tag_as_text(record.html)) == (body, None)
    assert article_data(record) == {"source": 'a "b".md'}


@pytest.mark.parametrize("unit", ["\n\n  a\n\n\nb", "\n  ab"])
def test_the_longest_text_that_1_0_took_still_fits(unit):
    room = MAX_RECORD_BYTES - len(written("A.").html)
    body = "A. b" + unit * 2000
    body += "c" * (room + len(legacy_article("A.")) - len(legacy_article(body)))
    assert written(body).text == body


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("\n  <p>\n    One\n    <em>two </em> <a href='/x'>x</a><br>\n y</p>", "One *two* [x](/x)\ny"),
        ("<ol start=2><li>a<ul><li><code>b</code></ul><li>c</ol>", "2. a\n   - `b`\n3. c"),
        ("<table><tr><th>a<th>b<tr><td>1|2<td>3</table>", "| a | b |\n| --- | --- |\n| 1\\|2 | 3 |"),
        ("<h2>H</h2><pre data-lang=sh>a\n  b\n</pre>", "## H\n\n```sh\na\n  b\n```"),
        ("<dl><dt>port<dd>80</dl><blockquote><p>a<p>b</blockquote>", "- port: 80\n\n> a\n>\n> b"),
        ("<section>" * 200 + "deep", "deep"),
    ],
    ids=range(6),
)
def test_other_markup_reads_as_markdown(markup, text):
    assert ok(parse_record(page(CLAIM + markup))).text == "Order clay.\n\n" + text


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("2031-03-01", "2031-03-01"),
        ("2031-03-01T10:00:00+02:00", "2031-03-01T08:00:00Z"),
        ("2031-03-01T10:00:00.250Z", "2031-03-01T10:00:00Z"),
        ("2031-03-01t23:30:00,999999999999-0130", "2031-03-02T01:00:00Z"),
        ("20310301T1000.5+02", "2031-03-01T08:00:30Z"),
        ("2031-060T24:00Z", "2031-03-02T00:00:00Z"),
        ("2031-W09-6 10:00", "2031-03-01T10:00:00Z"),
        ("2031-07-01T01:59:60+02:00", "2031-06-30T23:59:60Z"),
        *((bad, None) for bad in ("2031-02-29", "2031-366", "2031-03-01T24:01Z", "9999-12-31T23:00-05", "")),
    ],
)
def test_any_iso_time_is_stored_as_utc(given, stored):
    assert utc_time(given) == stored
    if stored:
        markup = f'{CLAIM}<time datetime="{given}">then</time>'
        record = written(article_html=markup, due_at=given, valid_from=given, valid_until=given)
        assert {record.due_at, record.valid_from, record.valid_until, record.event_at} == {stored}
