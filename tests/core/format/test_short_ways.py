"""The short ways through common prose give what the full rules give."""

import random

import pytest

from memhtml._core.format.claims import prose, sentences
from memhtml._core.format.html.dom import parse_document
from memhtml._core.format.legacy import keeps_legacy_hash, legacy_hash
from memhtml._core.format.parser import article_attributes
from memhtml.record import Draft, render_record

WORDS = ["The", "A", "port", "is", "443", "it's", "Dr", "e.g", "etc", "no", "1", "Step", "long " * 40]
JOINTS = [
    *[" "] * 30,
    *[". ", ".\n\n"] * 6,
    *".,!?:#|>-(`<~&\t\v\r\n\xa0é。",
    "\n\n    ",
    "\n- ",
    "\n```\n",
    "  ",
]


@pytest.fixture(scope="module")
def drafts():
    rng = random.Random(5)

    def text():
        return "The " + "".join(rng.choice(WORDS) + rng.choice(JOINTS) for _ in range(rng.randint(1, 12)))

    return [
        Draft(title="T", body=text(), claim=rng.choice([None, None, text()]), literal=rng.random() < 0.3)
        for _ in range(2500)
    ]


def test_plain_paragraphs_are_laid_out_as_by_the_rules(drafts, monkeypatch):
    def layouts():
        return [prose.lay_out("T", draft.body, draft.claim, literal=draft.literal) for draft in drafts]

    assert sum(bool(prose._as_paragraphs(draft.body, "")) for draft in drafts) > 300
    short = layouts()
    monkeypatch.setattr(prose, "_PARAGRAPHS", "(?!)")
    monkeypatch.setattr(sentences, "_USUAL", "(?!)")
    assert short == layouts()


def test_plain_paragraphs_have_the_hash_that_the_first_release_gave_them(drafts):
    made = [(record, draft) for draft in drafts if (record := render_record(draft).value_or(None))]
    kept = [(record, draft) for record, draft in made if keeps_legacy_hash(record, draft)]
    assert 300 < len(kept) < len(made)
    assert [record.content_hash for record, _ in kept] == [legacy_hash(draft) for _, draft in kept]


@pytest.mark.parametrize("value", ["plain", 'a "b" & c\nd\xa0<e>', "line\rend", ""])
def test_the_attributes_of_an_article_of_markup_are_those_of_its_tree(value):
    draft = Draft(title="T", article_html="<p><mark>A <b>b</b>.</mark></p>", article_data=(("note", value),))
    html = render_record(draft).unwrap().html
    assert article_attributes(html) == parse_document(html).css_first("article").attributes
