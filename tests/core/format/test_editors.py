import re

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml.record import Edge, add_link, add_meta, parse_record, remove_link, remove_meta, set_meta
from tests.core.format.samples import METAS, link, meta, page
from tests.support import ok

ENTITY, TAG, LINK = meta("entity", "a:b"), meta("tag", "t"), link("part-of", "/areas/x.html")
FULL = page(head=ENTITY + TAG + LINK)


def test_a_meta_is_set_in_place_or_at_its_rank():
    archived = set_meta(set_meta(FULL, "memhtml-status", "archived"), "memhtml-archived", "2031-04-01")
    assert archived == page(
        metas=METAS.replace("active", "archived"), head=meta("archived", "2031-04-01") + ENTITY + TAG + LINK
    )
    assert set_meta(FULL, "memhtml-alias", "z") == page(head=ENTITY + TAG + meta("alias", "z") + LINK)
    assert set_meta(page(metas=""), "memhtml-tag", "t") == page(metas=TAG)
    unknown = meta("colour", "red")
    assert set_meta(page(head=unknown), "memhtml-tag", "t") == page(head=TAG + unknown)


def test_an_added_meta_follows_the_last_of_its_name():
    added = meta("entity", "&quot;&amp;&#10;<")
    assert add_meta(page(head=TAG + ENTITY), "memhtml-entity", '"&\n<') == page(head=TAG + ENTITY + added)
    assert add_meta(page(head=TAG), "memhtml-entity", "a:b") == page(head=ENTITY + TAG)


def test_an_added_link_follows_the_last_link_or_else_the_last_meta():
    other = link("blocks", "/y.html")
    assert add_link(page(head=LINK + TAG), "blocks", "/y.html") == page(head=LINK + other + TAG)
    assert add_link(page(), "part_of", "/areas/x.html") == page(head=LINK)
    assert add_link(page(metas=""), "part_of", "/areas/x.html") == page(metas=LINK)


def test_a_new_line_is_unindented_and_ends_in_lf_whatever_the_file_does():
    spaced = "  " + TAG.replace("\n", " <!-- why -->\r\n")
    assert add_link(page(head=spaced), "part_of", "/areas/x.html") == page(head=spaced + LINK)
    assert add_meta(page(head=spaced), "memhtml-entity", "a:b") == page(head=ENTITY + spaced)


def test_a_removal_takes_the_line_of_every_match():
    other = link("part-of", "/y.html")
    html = page(head=ENTITY + TAG + "\t" + ENTITY + LINK + other + link("part_of", "/areas/x.html"))
    assert remove_link(remove_meta(html, "memhtml-entity", "a:b"), "part_of", "/areas/x.html") == page(
        head=TAG + other
    )
    assert remove_link(remove_meta(html, "memhtml-entity"), "part_of") == page(head=TAG)


def test_a_removal_leaves_what_shares_the_line():
    assert remove_meta(page(head=TAG.strip() + "<!-- a\nb -->\n"), "memhtml-tag") == page(
        head="<!-- a\nb -->\n"
    )


def test_an_edit_with_nothing_to_do_changes_nothing():
    html = page(head="<META content='a&#58;b' name=memhtml-entity />\n" + link("part_of", "/a?b&copy=1"))
    assert {
        set_meta(html, "memhtml-colour", "red"),
        set_meta(html, "memhtml-entity", "a:b"),
        add_meta(html, "viewport", "x"),
        add_meta(html, "memhtml-entity", "a:b"),
        remove_meta(html, "memhtml-entity", "a:c"),
        add_link(html, "part_of", "/a?b&copy=1"),
        remove_link(html, "part_of", "/a"),
        remove_link(html, "blocks"),
    } == {html}


@pytest.mark.parametrize("html", ["", "text", "<head><title>cut", "<head><!-- cut", '<head><meta name="cu'])
def test_an_edit_to_a_file_that_is_no_record_can_be_found_again(html):
    edited = add_meta(html, "memhtml-tag", "t")
    assert edited != html
    assert remove_meta(edited, "memhtml-tag") == html


DECOYS = meta("entity", "a:decoy") + link("part-of", "/decoy.html")
LAYOUTS = {
    "metas after the head": lambda html: html.replace("</head>", "").replace("</title>", "</title></head>"),
    "comments that span lines": lambda html: html.replace('">\n<', '"><!-- a\nb -->\n<'),
    "decoys in a comment": lambda html: html.replace("</title>", f"</title><!--\n{DECOYS}</head>-->"),
    "decoys in a template": lambda html: html.replace("</head>", f"<template><p>{DECOYS}</template></head>"),
    "decoys in a noscript": lambda html: html.replace("</title>", f"</title><noscript>{DECOYS}</noscript>"),
    "decoys in the title": lambda html: html.replace("Clay</title>", f"Clay\n{DECOYS}</title>"),
    "decoys in the body": lambda html: html.replace("<article>", f"<article>{DECOYS}"),
    "a > in an attribute": lambda html: html.replace(' content="t"', ' title="></head>\n" content="t"'),
    "spaces as references": lambda html: html.replace("</title>", "</title>&#32;&Tab;"),
    "an implied head": lambda html: re.sub("</?(head|body)>\n", "", html),
    "tags that span lines": lambda html: html.replace('" content=', '"\n  content=').replace('">', '"\n/>'),
    "single quotes": lambda html: html.replace('"', "'"),
    "upper case": lambda html: re.sub(r"</?\w+|\w+=", lambda found: found[0].upper(), html),
    "indented": lambda html: html.replace("\n", "\n    "),
    "minified": lambda html: html.replace(">\n", ">"),
    "CRLF": lambda html: html.replace("\n", "\r\n"),
    "CR": lambda html: html.replace("\n", "\r"),
    "a BOM": lambda html: "\ufeff" + html,
}
VALUES = st.text(st.sampled_from("ab:\"'&<>\n\r\xa0é "), max_size=6).map("v{}".format)


def one_splice(shorter, longer):
    """What must be put into ``shorter``, at one place, to make ``longer``."""
    at = next((i for i, (a, b) in enumerate(zip(shorter, longer, strict=False)) if a != b), len(shorter))
    extra = len(longer) - len(shorter)
    assert longer[:at] + longer[at + extra :] == shorter
    return longer[at : at + extra]


@settings(max_examples=300)
@given(st.sets(st.sampled_from(list(LAYOUTS)), max_size=5), VALUES)
def test_in_any_layout_an_edit_lands_in_the_head_and_keeps_every_other_byte(layouts, value):
    html = FULL
    for name, lay_out in LAYOUTS.items():
        html = lay_out(html) if name in layouts else html
    before = ok(parse_record(html))

    def check(edited, **changes):
        assert ok(parse_record(edited)) == attrs.evolve(before, html=edited, **changes)
        return edited

    labelled = check(add_meta(html, "memhtml-entity", value), entities=("a:b", value))
    assert remove_meta(labelled, "memhtml-entity", value) == html
    linked = check(add_link(html, "blocks", f"/{value}"), links=(*before.links, Edge("blocks", f"/{value}")))
    assert remove_link(linked, "blocks") == html
    signed = check(set_meta(html, "memhtml-author", value), author=value)
    assert remove_meta(signed, "memhtml-author") == html
    check(set_meta(html, "memhtml-status", "archived"), status="archived")
    for removed in (
        check(remove_meta(html, "memhtml-entity"), entities=()),
        check(remove_link(html, "part_of"), links=()),
    ):
        assert one_splice(removed, html).count("<") == 1
