import subprocess
import sys

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml.record import Edge, Facet, content_hash, parse_record
from tests.core.format.samples import CLAIM, METAS, link, meta, page
from tests.support import failed, ok


@pytest.mark.parametrize(
    ("article", "digest"),
    [
        (CLAIM, "9d42a6862a0ad10fa16e43e784c7389de981c9f21dff00588e51237095356f3f"),
        (
            "<p><mark>Run  it</mark>now.</p><ul><li>one</li><li>two</li></ul>",
            "4391bf54f9c051888fa05ddbbeeb5b7bdeac899923c7031404b1d88f70e79403",
        ),
        (
            "<p><mark>Use this.</mark></p><pre>\n  a\n b</pre>",
            "06c1bfdfe2afd42a7e85c76dbe6f785b8ef0354b30de1ac54c3b73b9d8b72f0f",
        ),
        (
            "<p><mark>H<b>2</b>O&nbsp;x<em>y</em></mark><!-- c --></p>",
            "e52a9e1b49ebca82f6f36ca4df46fcd7e8f73ab00cf5ef8900810a3ed0091996",
        ),
        (
            "<p><mark>Set <code>x</code> first.</mark></p><pre>a</pre><pre>b</pre>",
            "7e7b286a274bcfc2cee8f63e6af4536c21293670a0e47dc64fb857c02f30a8a2",
        ),
    ],
)
def test_the_hash_is_that_of_the_canonical_text(article, digest):
    assert ok(parse_record(page(article))).content_hash == f"sha256:{digest}"
    assert content_hash(article) == f"sha256:{digest}"


def test_every_meta_has_its_field():
    stated = {
        "confidence": "0.5",
        "importance": "7",
        "content-hash": "stale",
        "author": "ana",
        "session": "s",
        "prompt": "p",
        "turn": "t",
        "valid-from": "2031-01-01",
        "valid-until": "2031-01-02",
        "reprieves": "0",
        "archived": "2031-01-03",
        "superseded-by": "/areas/new.html",
        "needs-revision": "YES",
        "task-status": "doing",
        "due": "2031-01-04",
        "entity": "System:Kiln",
        "alias": "clay",
    }
    head = "".join(meta(*pair) for pair in stated.items()) + "".join(
        meta("tag", t) for t in ("b", "", "a", "b")
    )
    html = page(
        '<p><mark>The best clay is <code>x</code> red.</mark> <time datetime="2030-05-06">May</time></p>',
        head=head + link("part_of", "/areas/x.html#y"),
        metas=METAS.replace("semantic", "task"),
    )
    assert attrs.asdict(ok(parse_record(html)), recurse=False) == {
        "path": "",
        "blob_sha": "",
        "content_hash": content_hash("The best clay is x red. May"),
        "frame_key": "the best clay is",
        "title": "Clay",
        "memory_type": "task",
        "status": "active",
        "claim": "The best clay is red.",
        "created_at": "2031-03-01T09:00:00Z",
        "updated_at": "2031-03-01T09:00:00Z",
        "event_at": "2030-05-06",
        "confidence": 0.5,
        "importance": 7,
        "tags": ("b", "a", "b"),
        "entities": ("System:Kiln",),
        "aliases": ("clay",),
        "links": (Edge("part_of", "/areas/x.html#y"),),
        "facets": (),
        "body_text": "The best clay is x red. May",
        "author": "ana",
        "session_id": "s",
        "prompt_id": "p",
        "turn_uuid": "t",
        "valid_from": "2031-01-01",
        "valid_until": "2031-01-02",
        "reprieves": 0,
        "archived_at": "2031-01-03",
        "superseded_by": "/areas/new.html",
        "needs_revision": True,
        "task_status": "doing",
        "due_at": "2031-01-04",
        "stated_hash": "stale",
        "id": None,
        "replaces": None,
        "former_ids": (),
        "pinned": None,
        "cites": (),
        "evidence": (),
        "kept": (),
        "private": None,
        "key": None,
        "value_options": None,
        "store": None,
        "shares_path": False,
        "person": None,
        "warnings": (),
        "html": html,
    }


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        *(("confidence", text, None) for text in ("", "1.5", "nan", "0,5", "0_0", "٠")),
        *(("confidence", text, 0.5) for text in (" .5 ", "5e-1")),
        *(("importance", text, None) for text in ("0", "11", "7.5", "inf", "9" * 400)),
        ("importance", "7.0", 7),
        ("reprieves", "-1", None),
    ],
)
def test_a_bad_number_reads_as_absent(name, text, value):
    assert getattr(ok(parse_record(page(head=meta(name, text)))), name) == value


def test_a_record_is_archived_by_its_path_alone():
    record = ok(parse_record(page(metas=METAS.replace("active", "archived"))))
    assert not record.archived
    assert attrs.evolve(record, path="archive/2031/areas/x.html", status="active").archived


def test_a_facet_pairs_a_direct_dd_with_the_dt_before_it():
    lists = "<dl><dd>none<dt>x<dt>y<dd>1<dl><dt>i<dd>j</dl><dd>2</dd><div><dt>q<dd>r</div></dl>"
    assert ok(parse_record(page(CLAIM + lists))).facets == (
        Facet("y", "1 i j"),
        Facet("y", "2"),
        Facet("i", "j"),
    )


@pytest.mark.parametrize(
    ("html", "cause"),
    [
        ("\ufeff\r\n", "empty"),
        (page(head=meta("task-status", "todo")), "only a task"),
        (page(metas=METAS.replace("2031-03-01", "0099-03-01")), "memhtml-created"),
        (page(metas=METAS.replace("09:00:00Z", "09:00:00Z&#10;")), "memhtml-created"),
        (page(metas=METAS.replace("09:00:00Z", "24:00:00Z")), "memhtml-created"),
        (page(metas=METAS.replace("active", "Active")), "memhtml-status"),
        *((page(head=link("part-of", href)), "href") for href in ("a.html", "//a", "/a/", "/a/../b", "/?x")),
        (page(head=link("part-of next", "/a.html")), "unknown"),
        (page(head='<meta http-equiv="refresh" content="0">'), "http-equiv"),
        (page(head='<meta name="memhtml-tag" onload="x">'), "onload"),
        (page(CLAIM + '<a href=" Java&#10;Script:x">y</a>'), "javascript:"),
        (page(CLAIM + '<q cite="data:text/html,x">y</q>'), "data:"),
        (page(CLAIM + '<svg><a xlink:href="vbscript:x">y</a></svg>'), "vbscript:"),
        *((page(f"{CLAIM}<{tag}></{tag}>"), f"<{tag}>") for tag in ("iframe", "object", "embed")),
        (page(CLAIM + "<svg><style>x</style></svg>"), "<style>"),
        (page(CLAIM + "<time>then</time>"), "<time datetime>"),
        (page("<mark>Bare.</mark>"), "first <p> or <li>"),
        (page().replace("<body>", "<body><aside>"), "inside <aside>"),
    ],
    ids=lambda value: value[:20],
)
def test_a_violation_is_named(html, cause):
    assert cause in str(failed(parse_record(html)))


def test_all_violations_are_collected_once_each():
    html = page('<p class="a">x</p><p class="b">y</p>', head=meta("colour", "red"), title=" ")
    assert len(failed(parse_record(html)).reasons) == 4


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<template><mark>x</mark><script></script></template>", ""),
        ('<noscript><p class="x">a</p></noscript>', ' <p class="x">a</p>'),
        ("<svg><![CDATA[a<b]]></svg>", " a<b"),
        ("<?x y?>a", " a"),
        ("<details open on>a</details>", " a"),
        ('<meta name="memhtml-unknown"><link rel="memhtml-unknown">', ""),
        ("<b>a<p>b</b>c</p>", " a b c"),
    ],
)
def test_odd_markup_is_read_as_html5_with_scripting_on(markup, text):
    assert ok(parse_record(page(CLAIM + markup))).body_text == "Order clay." + text


def test_each_cause_warns_once():
    markup = '<b>a</b><b>b</b><span>c</span><code data-lang="c c">d</code><a href="file:///x">e</a>'
    warnings = ok(parse_record(page(CLAIM + markup))).warnings
    assert all(cause in text for cause, text in zip(("'b'", "span", "c c", "file"), warnings, strict=True))
    quiet = '<figure><div><span>a</span></div></figure><a href="https://example.com/">b</a>'
    assert ok(parse_record(page(CLAIM + quiet))).warnings == ()


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_is_named_as_the_cause(encoding):
    assert "not UTF-8" in str(failed(parse_record(page(title="Crème").encode(encoding))))


def test_a_lone_surrogate_is_named_as_the_cause():
    assert "surrogate" in str(failed(parse_record(page(title="\ud800"))))


def test_a_lone_surrogate_hashes_as_the_replacement_character():
    assert content_hash("<p>a\ud800b") == content_hash("<p>a\ufffdb")


def test_a_reason_keeps_a_files_text_short_and_inert():
    (reason,) = failed(parse_record(page(head=meta("due", "\x1b[2J\n" + "x" * 999)))).reasons
    assert reason.isprintable()
    assert len(reason) < 200


PIECES = ("<p>", "</p>", "<mark>", "</mark>", "<pre>", "<dl><dt>", "<dd>", "<table>", "<svg>", "<template>")


@settings(max_examples=150)
@given(st.lists(st.sampled_from((*PIECES, "</article>", "<!--", "<time>", "<?")) | st.text(max_size=3)))
def test_any_markup_gives_a_result_with_the_same_hash_either_way(pieces):
    html = page(CLAIM + "".join(pieces))
    result = parse_record(html)
    if record := result.value_or(None):
        assert record.content_hash == content_hash(html)
    else:
        assert failed(result).reasons


def test_importing_the_package_does_not_load_the_html_parser():
    script = "import sys, memhtml.record; sys.exit('selectolax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
