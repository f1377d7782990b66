"""A record gets exactly the wanted text, and keeps the markup outside the change."""

import random

import pytest

from memhtml._core.format.facets import qualified
from memhtml._core.format.identity import qualifier_of
from memhtml._core.format.rewording import reworded
from memhtml.record import Draft, parse_record, render_record

MARKUP = (
    '<p><mark>The retry limit is <strong>3</strong>.</mark> Set <time datetime="2031-03-01">in March</time> by '
    '<a href="https://example.com/ops">the ops team</a> &amp; friends.</p>\n'
    "<ul>\n<li>Drain the <em>queue</em></li>\n<li>Restart the worker</li>\n</ul>\n"
    "<dl><dt>owner</dt><dd>Ada</dd></dl>\n"
    "<table><tr><th>Host</th><th>Port</th></tr><tr><td>alpha</td><td>80</td></tr></table>\n"
    "<figure><pre><code>if x &lt; 3:\n    retry()</code></pre></figure>"
)
PROSE = (
    "Restart the worker slowly. Then wait.\n\n- drain\n- stop\n\n```sh\nmake  stop\n```\n\nCall <ops> & wait."
)


def made(**content):
    return render_record(Draft(title="Runbook", **content)).unwrap()


def replaced(record, old, new):
    assert record.text.count(old) == 1
    edited = reworded(record, record.text.replace(old, new)).unwrap()
    assert edited.text == record.text.replace(old, new)
    assert edited.stated_hash == edited.content_hash
    return edited


def article(record):
    return record.html[record.html.index("<article") :]


@pytest.mark.parametrize(
    ("old", "new", "was", "now"),
    [
        ("**3**", "**5**", "<strong>3<", "<strong>5<"),
        ("retry limit", "retry cap", "retry limit", "retry cap"),
        ("in March", "in early March", ">in March<", ">in early March<"),
        ("com/ops", "com/sre", "com/ops", "com/sre"),
        ("& friends", "& <foes>", "friends", "&lt;foes&gt;"),
        ("the worker", "a worker", "the worker", "a worker"),
        ("the worker", "the worker\n- Check", "worker</li>", "worker</li>\n<li>Check</li>"),
        ("*queue*", "*queue*\n- Wait", "queue</em></li>", "queue</em></li>\n<li>Wait</li>"),
        ("Ada", "Bo", "Ada", "Bo"),
        ("| 80 |", "| 8080 |", "80", "8080"),
        (
            "| 80 |",
            "| 80 |\n| beta | 81 |",
            "80</td></tr>",
            "80</td></tr>\n<tr><td>beta</td><td>81</td></tr>",
        ),
        ("x < 3:\n    retry", "x <= 3:\n        retry", "x &lt; 3:\n    retry", "x &lt;= 3:\n        retry"),
        ("Drain the *queue*", "Empty the *backlog*", "Drain the <em>queue", "Empty the <em>backlog"),
        ("\n- Restart the worker", "", "</li>\n<li>Restart the worker", ""),
    ],
)
def test_only_the_piece_changes_in_markup(old, new, was, now):
    record = made(article_html=MARKUP)
    assert article(replaced(record, old, new)) == article(record).replace(was, now)


def test_an_appended_block_leaves_every_byte_before_it():
    record = made(article_html=MARKUP)
    edited = reworded(record, record.text + "\n\nMore.\n\n```py\n  x\n```").unwrap()
    assert article(edited).startswith(
        article(record).partition("\n</article>")[0] + "\n<p>More.</p>\n<figure>"
    )


def test_a_change_that_markup_cannot_hold_costs_only_its_own_block():
    record = made(article_html=MARKUP)
    edited = replaced(record, "- Drain the *queue*\n- Restart the worker", "```\ndrain\n```")
    before, _, rest = article(record).partition("<ul>")
    assert article(edited).startswith(before) and article(edited).endswith(rest.partition("</ul>")[2])


@pytest.mark.parametrize(
    ("old", "new"),
    [("slowly.", "fast. Really."), ("Restart the worker slowly. ", ""), ("- stop", "```\n x\n```")],
)
def test_prose_becomes_what_a_write_of_the_new_text_would(old, new):
    assert article(replaced(made(body=PROSE), old, new)) == article(made(body=PROSE.replace(old, new)))


def test_a_chosen_claim_stays_the_claim_and_takes_a_change_within_it():
    record = made(claim="Stop. Then restrat the worker.", body="It takes a minute.")
    assert replaced(record, "a minute", "an hour").claim == record.claim
    assert replaced(record, "restrat", "start").claim == "Stop. Then start the worker."


@pytest.mark.parametrize("content", [{"body": PROSE}, {"article_html": MARKUP}])
def test_a_file_saved_with_a_bom_and_crlf_keeps_its_head_and_its_hidden_facet(content):
    html = "\ufeff" + qualified(made(**content), "billing").unwrap().html.replace("\n", "\r\n")
    edited = replaced(parse_record(html).unwrap(), "the worker", "the pool")
    assert qualifier_of(edited) == "billing"
    assert edited.html.partition("content-hash")[0] == html.partition("content-hash")[0]


@pytest.mark.parametrize("content", [{"body": PROSE}, {"article_html": MARKUP}])
def test_any_change_gives_exactly_the_wanted_text(content):
    chance, pieces = (
        random.Random(7),
        ["", "x", "\n", "\n\n", "</p>", "<script>", "**", "```\n", "&amp;", "é ", "\n- y"],
    )
    for _ in range(40):
        record = made(**content)
        for _ in range(4):
            start = chance.randrange(len(record.text))
            end = start + chance.choice([0, 1, 5, 40])
            text = (record.text[:start] + "".join(chance.sample(pieces, 2)) + record.text[end:]).strip()
            record = reworded(record, text).unwrap()
            assert parse_record(record.html).unwrap().text == text


@pytest.mark.parametrize(
    ("text", "said"), [("", "no text"), ("Long. " + "<" * 400_000, "limit")], ids=["blank", "big"]
)
def test_a_text_that_no_record_can_have_is_refused(text, said):
    assert said in str(reworded(made(body=PROSE), text).failure())


def test_changes_that_lie_far_apart_leave_the_markup_between_them():
    steps = "".join(f"<li>Do <em>step</em> number {number} of the list</li>" for number in range(200))
    record = made(article_html=f"<p><mark>First.</mark></p><ul>{steps}</ul>")
    edited = reworded(
        record, record.text.replace("number 2 ", "number two ").replace("number 150 ", "no. 150 ")
    ).unwrap()
    assert article(edited) == article(record).replace("number 2 ", "number two ").replace(
        "number 150 ", "no. 150 "
    )
