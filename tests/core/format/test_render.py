import json
from datetime import UTC, datetime, timedelta, timezone

import cattrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml._core.format.legacy import legacy_article
from memhtml.record import Draft, Edge, parse_record, render_record
from tests.core.format.samples import CLAIM
from tests.support import failed, ok

AT = datetime(2031, 3, 1, 9, tzinfo=UTC)
KILN = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<title>Kiln &amp; &lt;glaze&gt; limits</title>
<meta name="memhtml-type" content="semantic">
<meta name="memhtml-status" content="active">
<meta name="memhtml-created" content="2031-03-01T09:00:00Z">
<meta name="memhtml-updated" content="2031-03-01T09:00:00Z">
<meta name="memhtml-confidence" content="0.13">
<meta name="memhtml-importance" content="7">
<meta name="memhtml-content-hash" content="sha256:\
3fb156c015bb3a69a65c634d85a794e53380bf720a9ec2573a2d4b13e9ca49e8">
<meta name="memhtml-entity" content="system:kiln">
<meta name="memhtml-tag" content="Pottery">
</head>
<body>
<article>
<p><mark>The firing limit of kiln two is 1240 C.</mark> Stay below it &amp; log "peaks".</p>
<p>Cool for a day.</p>
</article>
</body>
</html>
"""


def render(**fields):
    return render_record(Draft(**{"title": "Clay", "body": "Order clay."} | fields), at=AT)


def article(**fields):
    return ok(render(**fields)).html.partition("<article>\n")[2].rpartition("\n</article>")[0]


def test_a_draft_gives_the_templates_bytes():
    draft = Draft(
        title=" Kiln & <glaze> limits ",
        body='The firing limit of kiln two is 1240 C. Stay below it & log "peaks".\n\nCool for a day.',
        confidence=0.125,
        importance=7,
        entities=["system:kiln"],
        tags="Pottery",
    )
    elsewhere = AT.astimezone(timezone(timedelta(hours=-11))).replace(microsecond=999_999)
    assert ok(render_record(draft, at=elsewhere)) == ok(parse_record(KILN))


def test_every_field_of_a_draft_reaches_the_record_and_survives_json():
    shared = {
        "title": "Fire the kiln",
        "memory_type": "task",
        "claim": "Fire it. Today.",
        "tags": ("a", "b"),
        "entities": ("system:kiln",),
        "links": (Edge("subtask_of", "/areas/x.html"),),
        "importance": 10,
        "confidence": 0.0,
        "author": "ana",
        "session_id": "s",
        "prompt_id": "p",
        "turn_uuid": "t",
        "task_status": "blocked",
        "due_at": "2031-03-02",
        "valid_from": "2031-03-03",
        "valid_until": "2031-03-04T00:00:00Z",
    }
    draft = Draft(**shared, workspace="w", path="areas/x.html", strict_path=True)
    record = ok(render_record(draft))
    assert {name: getattr(record, name) for name in shared} == shared
    assert cattrs.structure(json.loads(json.dumps(cattrs.unstructure(draft))), Draft) == draft


def test_a_task_starts_as_todo():
    assert ok(render(memory_type="task")).task_status == "todo"


@pytest.mark.parametrize(
    ("given", "written"), [(0.375, 0.38), (0.625, 0.63), (0.145, 0.14), (1, 1), (0.25, 0.25)]
)
def test_confidence_rounds_up_only_on_an_exact_tie(given, written):
    assert ok(render(confidence=given)).confidence == written


@pytest.mark.parametrize(
    ("body", "markup"),
    [
        ("No stop", "<p><mark>No stop</mark></p>"),
        ("Use v1.2, e.g. now!", "<p><mark>Use v1.2, e.g.</mark> now!</p>"),
        (
            "Across\nlines?\n\nJoined.\n \n\nApart.",
            "<p><mark>Across\nlines?</mark> Joined.</p>\n<p>Apart.</p>",
        ),
        ("\ufeffA.\r\n\r\nb\r\nc\r\n\r\nd\r\n", "<p><mark>A.</mark> b\nc</p>\n<p>d</p>"),
        (
            "A.\n\n```Py x\nif a < b:\n\n  c\n```\n\nAfter.",
            '<p><mark>A.</mark></p>\n<figure><pre><code data-lang="py">if a &lt; b:\n\n  c</code></pre>'
            "</figure>\n<p>After.</p>",
        ),
        ('A.\n\n````"x\n```\n````', "<p><mark>A.</mark></p>\n<figure><pre><code>```</code></pre></figure>"),
        ("A.\n\n```\nnever closed\n\nb", "<p><mark>A.</mark> ```\nnever closed\n\nb</p>"),
    ],
)
def test_the_article_that_1_0_made_of_prose_can_still_be_made(body, markup):
    assert legacy_article(body) == markup


def test_prose_becomes_a_claim_paragraphs_lines_and_code():
    assert article(body="Use v1.2, e.g. now!\n\nb\nc\n\n- d\n  e\n```py\na < b\n```") == (
        '<p><mark>Use v1.2, e.g. now!</mark></p>\n<p>b\nc</p>\n<pre data-text="lines">- d\n  e</pre>\n'
        '<figure data-before="&#10;"><pre><code data-lang="py">a &lt; b</code></pre></figure>'
    )


def test_a_given_claim_is_kept_whole():
    assert article(claim=" One. Two ", body="A.\n\nB.") == "<p><mark>One. Two</mark> A.</p>\n<p>B.</p>"


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("<P z=1 a b='\"\n'>x<br/><!--c-->", '<p a="" b="&quot;&#10;" z="1">x<br><!--c--></p>'),
        ("<pre>\n\na</pre>", "<pre>\n\na</pre>"),
        ("<table>a<tr><td>b", "a<table><tbody><tr><td>b</td></tr></tbody></table>"),
        ("</article></body><p>Still inside.", "<p>Still inside.</p>"),
        ("<noscript><b>&amp;</noscript>", "<noscript><b>&amp;</noscript>"),
        ("<!-- never closed", "<!-- never closed-->"),
    ],
)
def test_markup_wins_over_prose_and_is_written_back_whole(given, written):
    assert article(article_html=f"\n {CLAIM}{given}", body="Ignored.") == CLAIM + written


def test_blank_markup_does_not_win():
    assert article(article_html=" \n") == CLAIM


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"title": " \u3000"}, "title is blank"),
        ({"body": "\n"}, "no content"),
        ({"memory_type": "Semantics"}, "'Semantics' is not one of episodic"),
        ({"memory_type": 3}, "not one of episodic"),
        ({"importance": 7.5}, "not a whole number"),
        ({"strict_path": "false"}, "not True or False"),
        ({"path": b"areas/x.html", "strict_path": True}, "path must be text"),
        ({"workspace": 0}, "workspace must be text"),
        ({"memory_type": "task", "task_status": "open"}, "not one of todo"),
        ({"task_status": "todo"}, "type task"),
        ({"due_at": "2031-02-29"}, "due_at"),
        ({"valid_from": AT}, "valid_from"),
        ({"valid_until": "tomorrow"}, "valid_until"),
        *(({"importance": bad}, "from 1 to 10") for bad in (0, 11, True, "7", float("inf"))),
        *(({"confidence": bad}, "from 0 to 1") for bad in (-0.1, 80, float("nan"))),
        ({"links": [Edge("part-of", "/areas/x.html")]}, "not one of supersedes"),
        ({"links": [Edge("part_of", "areas/x.html")]}, "href"),
        ({"path": "../x.html", "strict_path": True}, "not usable"),
        ({"body": "a\0b"}, "body holds a NUL"),
        ({"tags": ["\udc80"]}, "tags holds a lone surrogate"),
        ({"title": None}, "title must be text"),
        ({"body": "x" * 2**20}, "1 MiB"),
        ({"article_html": "<p>No claim.</p>"}, "<mark>"),
        ({"article_html": CLAIM + "</article><article>"}, "one <article>"),
        ({"article_html": CLAIM + "<script>x</script>"}, "<script>"),
        ({"article_html": CLAIM + "<plaintext>"}, "<plaintext>"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_draft_is_refused_with_its_cause(fields, cause):
    assert cause in str(failed(render(**fields)))


AWKWARD = (
    "</title>",
    "&amp;",
    "List<T>",
    "--upload-pack=x",
    "\x1b[31m",
    '">',
    "<!--",
    "</mark>",
    "a\xa0b",
    "🚀",
)


@settings(max_examples=60)
@given(st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=5), st.sampled_from((" ", "\n", "\r\n")))
def test_text_reads_back_as_typed(words, gap):
    typed = gap.join(words)
    record = ok(render(title=typed, claim=typed, body="", tags=[typed], author=typed))
    assert record.title == record.claim == " ".join(words)
    assert (record.tags, record.author) == ((typed,), typed)
    assert ok(parse_record(record.html)) == record


@pytest.mark.parametrize("data", [{"source": "wiki"}, {"id": "7"}, ("id", "ab"), [("a", "b", "c")]])
def test_article_data_that_is_not_in_pairs_is_refused(data):
    assert "takes pairs" in str(failed(render_record(Draft(title="T", body="It holds.", article_data=data))))
