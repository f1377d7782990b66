from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml._core.format.parser import Lifted, Prose, lift
from memhtml.record import parse_record
from tests.record.samples import link, meta, page

HARMLESS = [*"ab.>'/: \t\n\f\v\x01\x85\xa0\u2028\ufeff\ufffeé🚀", "  ", " is "]
MARKUP = [*'<&"\r\0', "&amp;", "<b>", "</p>", "<p>", "</title>", "<!--", "</head>", "<title>"]
TEXT = st.lists(st.sampled_from(HARMLESS * 8 + MARKUP), max_size=4).map("".join)
HEAD_LINE = st.one_of(
    st.builds(meta, st.sampled_from(["tag", "tag", "author", "type", "unknown"]), TEXT),
    st.builds(link, st.sampled_from(["part-of", "part-of", "unknown"]), TEXT.map("/{}".format)),
)


@settings(max_examples=600)
@given(TEXT, st.lists(HEAD_LINE, max_size=3), TEXT, TEXT, st.lists(TEXT, max_size=2))
def test_reading_without_a_tree_gives_what_the_parser_does(title, head, claim, lead, paragraphs):
    article = f"<p><mark>{claim}</mark>{lead}</p>" + "".join(f"\n<p>{text}</p>" for text in paragraphs)
    html = page(article, head="".join(head), title=title)
    with mock.patch("memhtml._core.format.parser.lift", lambda html: Lifted([], [], html)):
        parsed = parse_record(html)
    assert parse_record(html) == parsed


def test_a_rendered_file_needs_no_tree():
    assert isinstance(lift(page(head=link("part-of", "/a.html"))).rest, Prose)
    assert "memhtml-" not in lift(page("<p><mark>Use <code>x</code>.</mark></p>")).rest
