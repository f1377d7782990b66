from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml._core.format.html.dom import parse_document
from memhtml._core.format.parser import Lifted, Prose, lift
from memhtml.record import parse_record
from tests.core.format.samples import link, meta, page

HARMLESS = [*"ab.>'/: \t\n\f\v\x01\x85\xa0\u2028\ufeff\ufffeé🚀", "  ", " is "]
MARKUP = [*'<&"\r\0', "&amp;", "<b>", "</p>", "<p>", "</title>", "<!--", "</head>", "<title>"]
TEXT = st.lists(st.sampled_from(HARMLESS * 8 + MARKUP), max_size=4).map("".join)
ESCAPED = st.lists(st.sampled_from([*HARMLESS, "&amp;", "&lt;", "&gt;", "&amp;lt;"]), max_size=4).map("".join)
CONTENT = st.one_of(TEXT, ESCAPED, ESCAPED.map("a{}".format))
BLOCK = st.one_of(
    CONTENT.map("\n<p>{}</p>".format),
    st.builds(
        "\n<figure><pre><code{}>{}</code></pre></figure>".format,
        st.sampled_from(["", ' data-lang="sh"', ' data-lang="c++"', ' data-lang="-é"', ' data-lang=""']),
        CONTENT,
    ),
)
HEAD_LINE = st.one_of(
    st.builds(meta, st.sampled_from(["tag", "tag", "author", "type", "unknown"]), TEXT),
    st.builds(link, st.sampled_from(["part-of", "part-of", "unknown"]), TEXT.map("/{}".format)),
)


@settings(max_examples=600)
@given(TEXT, st.lists(HEAD_LINE, max_size=3), CONTENT, CONTENT, st.lists(BLOCK, max_size=3))
def test_reading_without_a_tree_gives_what_the_parser_does(title, head, claim, lead, blocks):
    article = f"<p><mark>{claim}</mark>{lead}</p>" + "".join(blocks)
    html = page(article, head="".join(head), title=title)
    with mock.patch("memhtml._core.format.parser.lift", lambda html: Lifted([], [], html)):
        parsed = parse_record(html)
    assert parse_record(html) == parsed
    with mock.patch("memhtml._core.format.html.markdown.plain_article", lambda html, start: None):
        text = parsed.map(lambda record: record.text)
    assert parsed.map(lambda record: record.text) == text


REFERENCES = ["&amp;", "&quot;", "&nbsp;", "&#10;", "&amp;quot;"]
VALUE = st.lists(st.sampled_from(HARMLESS + MARKUP + REFERENCES * 8), max_size=4).map("".join)


@given(st.lists(st.tuples(st.sampled_from(["a", "a", "b-2", "lang", "A"]), VALUE), max_size=3))
def test_reading_attributes_without_a_tree_gives_what_the_parser_does(pairs):
    attributes = "".join(f' data-{name}="{value}"' for name, value in pairs)
    html = page().replace("<article>", f"<article{attributes}>")
    with mock.patch("memhtml._core.format.parser.lift", lambda html: Lifted([], [], html)):
        parsed = parse_record(html)
    assert parse_record(html) == parsed
    if isinstance(rest := lift(html).rest, Prose):
        expected = parse_document(html).css_first("article").attributes
        assert rest.article.attributes() == {name: value or "" for name, value in expected.items()}


def test_a_rendered_file_needs_no_tree():
    assert isinstance(lift(page(head=link("part-of", "/a.html"))).rest, Prose)
    assert isinstance(lift(page().replace("<article>", '<article data-a="b&#10;c">')).rest, Prose)
    code = '\n<figure><pre><code data-lang="sh">a &amp;&amp; b</code></pre></figure>'
    assert isinstance(lift(page(f"<p><mark>Run it.</mark></p>{code}")).rest, Prose)
    assert "memhtml-" not in lift(page("<p><mark>Use <code>x</code>.</mark></p>")).rest
