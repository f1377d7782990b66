"""Without the limits, most of these inputs would take minutes or gigabytes."""

import pytest

from memhtml.record import MAX_DEPTH, MAX_RECORD_BYTES, Draft, content_hash, parse_record, render_record
from tests.core.format.samples import CLAIM, page
from tests.support import failed, ok


def numbered(pattern, count):
    return "".join(pattern.format(number) for number in range(count))


def test_the_size_limit_counts_bytes():
    room = MAX_RECORD_BYTES - len(page())
    assert ok(parse_record(page(CLAIM + "x" * room))).claim == "Order clay."
    assert "1 MiB" in str(failed(parse_record(page(CLAIM + "x" * (room - 1) + "é"))))


@pytest.mark.parametrize(("opening", "levels"), [("<section>", 1), ("<table><td>", 4)])
def test_the_depth_limit_is_exact(opening, levels):
    count = (MAX_DEPTH - 3) // levels  # <html>, <body> and <article> come first
    assert ok(parse_record(page(CLAIM + opening * count + "deep"))).body_text.endswith("deep")
    assert "256 deep" in str(failed(parse_record(page(CLAIM + opening * (count + 1)))))


COSTLY = {
    "blocks": ("<div>" * 200_000, "deep"),
    "lists": ("<ul><li>" * 100_000, "deep"),
    "self-closed blocks": ("<div/>" * 150_000, "deep"),
    "end tags that close nothing": ("<span><div></span>" * 50_000, "deep"),
    "end tags in comments": ("<div><!--</div>-->" * 50_000, "deep"),
    "blocks in an svg style": ("<svg><style>" + "<div>" * 200_000, "deep"),
    "formatting": (numbered("<b id={}>", 80_000), "deep"),
    "formatting left open": (numbered("<p><b id={}></p>", 50_000), "left open"),
    "formatting copied": ("<p>" + numbered("<b id={}>", 200) + "<p>x" * 200_000, "left open"),
    "attributes": (f"<p {numbered('a{} ', 100_000)}>", "attributes"),
    "a few too many attributes": (f"<p {numbered('a{} ', 257)}>", "attributes"),
    "merged attributes": (numbered("<html a{}>", 70_000), "attributes"),
    "names": (numbered("<p a{}>", 90_000), "different"),
}


@pytest.mark.parametrize("name", COSTLY)
def test_costly_markup_is_refused_by_name(name):
    markup, cause = COSTLY[name]
    assert cause in str(failed(parse_record(page(CLAIM + markup))))
    assert cause in str(failed(render_record(Draft(title="x", article_html=CLAIM + markup))))


def test_markup_too_deep_to_parse_still_has_a_hash():
    assert content_hash("<div>" * 200_000 + "a") != content_hash("<div>" * 200_000 + "b")


@pytest.mark.parametrize(
    ("opening", "unit"),
    [
        ("", "<p>x"),
        ("", "<p><em>x</p>"),
        ("", "<a href=/a>x"),
        ("", "<h2>x</h3>"),
        ("", "<b><i>x</b></i>"),
        ("", "<b><p>x</b></p>"),
        ("", "x<br><img src=a>"),
        ("", "<!-- <div> -->x"),
        ("", '<p title="<div>">x'),
        ("<ul>", "<li><p><b>x"),
        ("<dl>", "<dt>x<dd>y"),
        ("<table>", "<tr><td><b>x<td><p>y"),
        ("<select>", "<optgroup><option>x"),
        ("<ruby>", "<rb>x<rt>y"),
        ("<svg>", "<path/>x"),
        ("<textarea>", "<div>x"),
    ],
)
def test_long_sloppy_markup_that_stays_shallow_is_accepted(opening, unit):
    assert ok(parse_record(page(CLAIM + opening + unit * 700))).body_text.count("x") == 700
