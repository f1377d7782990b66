"""Formatting adds style and hides no character, and a diff marks only what changed."""

import random
import re

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from memhtml._web._diff import pieces
from memhtml._web._markdown import markdown, markdown_line
from tests.web.visitors import visit

LOOKALIKE = r"Timeout is 2*60*1000 ms. Run rm build/*.o dist/*.whl in __init__.py on \\nas\backups\_old with ^\d+\.\d+$"
INLINE = [
    *"*_`~\\[]()<>!&;:\"'{}$ \t",
    *(
        "**",
        "__",
        "~~",
        "``",
        "[[",
        "]]",
        "![",
        "](x)",
        "]: y",
        "&amp;",
        "&#35;",
        "\\*",
        "<b>",
        "<!--",
        "-->",
    ),
    *(
        "https://a.example/b_c",
        "<https://a.example/%41>",
        "a",
        "b2",
        "é",
        "שלום",
        "\xa0",
        "1.",
        "7)",
        "+",
        "•",
    ),
]
STARTS = [
    "",
    "",
    "",
    " ",
    "  ",
    "    ",
    "\t",
    "- ",
    "* ",
    "+ ",
    "1. ",
    "007) ",
    "> ",
    ">>> ",
    "  - ",
    "- " * 15,
]
BLOCKS = ["# ", "#", "```", "```sh x", "~~~", "---", "===", "|", "| a | b |", "|---|:-:|", "\\|", "-", "="]
# A line of nothing but these may be a rule, an underline or the rule of a table.
RULE = re.compile(r"(?m)^[-+*\d.) \t]*?(?=(?:[ \t|:]*[-*_=]){3}|.*\|.*-|.*-.*\|)[-*_=|: \t]*$")


def texts_of(fragments):
    line = st.tuples(st.sampled_from(STARTS), st.lists(st.sampled_from(fragments), max_size=7).map("".join))
    return st.lists(line.map("".join), max_size=8).map("\n".join)


def shown(html):
    return "".join(LexborHTMLParser(str(html)).body.text().split())


def holds_in_order(whole, wanted):
    remaining = iter(whole)
    return all(character in remaining for character in "".join(wanted.split()))


@seed(1)
@settings(max_examples=600)
@given(texts_of(INLINE) | st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0#|")))
def test_text_with_no_unmistakable_markup_is_shown_with_exactly_its_characters(text):
    assert shown(markdown_line(text[:400])) == "".join(text[:400].split())
    if not (RULE.search(text.replace("\r", "\n")) or "```" in text or "~~~" in text):
        assert shown(markdown(text)) == "".join(text.split())


@seed(2)
@settings(max_examples=600)
@given(texts_of(INLINE + 3 * BLOCKS))
def test_any_text_is_shown_whole_but_for_fences_rules_and_the_marks_of_headings_and_tables(text):
    wanted = re.sub(r"(?m)^#{1,6}(?=[ \t]|$)(.*?)(?:[ \t]#+[ \t]*)?$", r"\1", RULE.sub("", text))
    wanted = re.sub(r"`{3,}|~{3,}" + (r"|\|" if "<table" in markdown(text) else ""), "", wanted)
    assert holds_in_order(shown(markdown(text)), wanted)


@pytest.mark.parametrize(
    "text",
    [
        "$ make\n$ make test",
        "• one\n• two\na) three",
        "  server:\n    port: 80\n    # a comment\n    hosts:\n      - a\n      - b\n  debug: true",
        "hosts:\n- a\n- b\nport: 80",
        "    if ready:\n        go()",
        "| a |\n|---|\n| 1 | dropped |",
    ],
)
def test_lines_keep_their_breaks_and_indentation(text):
    [block] = LexborHTMLParser(str(markdown(text))).css("body > *")
    assert block.tag in ("p", "pre") and block.text().rstrip() == text


def test_only_prose_that_was_wrapped_is_wrapped_anew():
    start = "The worker retries a failed webhook eight times, and then it puts"
    assert f"{start} the event aside." in markdown(f"{start}\nthe event aside.")
    for lines in (
        f"{start}\n$ run it.",
        f"{start}\na) this.",
        f"{start}.\nSo it goes.",
        f"{start}\ngit push",
    ):
        assert lines in markdown(lines)


def test_the_search_for_a_wikilinks_end_is_bounded():
    assert "<a" in markdown(f"[[{'1' * 299}a]]") and "<a" not in markdown(f"[[{'1' * 300}a]]")
    assert shown(markdown("[" * 20_000)) == "[" * 20_000


def test_markup_still_adds_style():
    page = LexborHTMLParser(str(markdown("It is **bold**, not 2*3*4.\n\n3. `a`\n3. [b](https://b.example)")))
    found = {
        selector: [node.text() for node in page.css(selector)] for selector in ("strong, em", ".marker", "a")
    }
    assert found == {"strong, em": ["bold"], ".marker": ["3. ", "3. "], "a": ["b"]}


def test_a_record_shows_every_character_wherever_it_appears_and_has_a_switch_to_its_source(site):
    text = f"# Build\n\n{LOOKALIKE}"
    page = visit(site, "/record", path=site.write("stars", "Build", text))
    assert page.text("#text") == LOOKALIKE
    source = page.follow("Show the source")
    assert source.tree.css_first("#text").text() == text
    assert source.follow("Show it formatted").text("#text") == LOOKALIKE
    for route, query in (("/", {}), ("/", {"q": "timeout"}), ("/activity", {})):
        assert "2*60*1000" in visit(site, route, workspace="stars", **query).text(".rows")


def test_the_links_and_anchors_of_an_imported_note_work_and_its_title_is_shown_once(site, tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "db-notes.md").write_text(
        "# Our database\n\nIt is big.\n\n## What's next?\n\nShards."
    )
    (tmp_path / "guide.md").write_text(
        "# Guide\n\nRead [[db-notes#What's next?|the plan]], [this](deep/db-notes.md), [[Nowhere]] "
        "and [below](#set).\n\n"
        '## Setting up {#set}\n\n<a name="old"></a>Do it.\n\n## <a id="end"></a>The end\n\nStop.'
    )
    site.do(site.store.import_files(tmp_path, workspace="vault"))
    [guide] = (record for record in site.active("vault") if record.title == "Guide")
    page = visit(site, "/record", path=guide.path)
    assert page.texts("h1, #text :is(h2, h3)") == ["Guide", "Setting up", "The end"]
    assert page.tree.css_first(page.link("below")).parent.text() == "Setting up" and "<a" not in page.text(
        "#text"
    )
    assert page.follow("this", "#text").text("h1") == "Our database"
    anchor = page.link("the plan").partition("#")[2]
    assert page.follow("the plan").tree.css_first(f"#{anchor}").parent.text() == "What's next?"
    assert "this is a search for it" in page.follow("Nowhere").text("[role=status]")


@pytest.mark.parametrize("kinds", [1, 20, 5000])
def test_two_edits_far_apart_are_two_small_marks(kinds):
    rng = random.Random(kinds)
    words = [f"w{rng.randrange(kinds)}" for _ in range(4000)]
    edited = [*words[:100], "first", *words[101:3000], "second", *words[3001:]]
    marks = [piece for piece in pieces(" ".join(words), " ".join(edited)) if piece.fate != "span"]
    assert [text.strip() for fate, text in marks if fate == "ins"] == ["first", "second"]
    assert sum(len(text) for _, text in marks) < 30


def test_the_history_of_a_long_note_marks_only_its_edits(site):
    text = " ".join(f"Step {number} holds." for number in range(800))
    path = site.write("long", "Long", text)
    edited = text.replace("Step 10 holds", "Step 10 fails").replace("Step 700 holds", "Step 700 waits")
    page = visit(site, "/correct", path=path).press("Save", body=edited)
    assert (page.texts("del"), page.texts("ins")) == (["holds", "holds"], ["fails", "waits"])
