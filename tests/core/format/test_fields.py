"""A field in a ``data-`` attribute. tests/test_fields.py follows each row through the store."""

import pytest

from memhtml._core.format.editors import set_data
from memhtml._core.format.fields import BY_NAME
from memhtml._core.format.fields.kinds import FLAG, LIST, TEXT, TIME, Kind
from memhtml._core.format.fields.rows import data, row
from memhtml._core.format.identity import article_data
from memhtml.record import parse_record
from tests.core.format.samples import meta, page

DIGITS = {"pattern": "[0-9]+", "form": "a number"}


def field_of(kind):
    return BY_NAME["author"]._replace(name="extra", **row(data("extra"), kind, "More."))


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (TEXT, " a b ", " a b "),
        (TEXT, "", None),
        (Kind("text", **DIGITS), "12a", None),
        (TIME, "soon", None),
        (FLAG, "", True),
        (FLAG, "TRUE", True),
        (FLAG, "no", False),
        (LIST, "a\r\n\nb c\n", ("a", "b c")),
        (Kind("list", **DIGITS), "1\nx\n2", ("1", "2")),
        (Kind("integer", high=5), "0", 0),
    ],
)
def test_an_attribute_that_is_not_of_its_kind_is_read_as_absent(kind, text, value):
    assert field_of(kind).read_attribute(text) == value


@pytest.mark.parametrize(
    ("kind", "value", "problem"),
    [
        (FLAG, "yes", "extra is 'yes', not True or False"),
        (LIST, "a\nb", r"extra has 'a\nb', which is not one line"),
        (Kind("text", **DIGITS), "12a", "extra has '12a', which is not a number"),
        (Kind("list", **DIGITS), "12", None),
    ],
)
def test_a_value_that_would_not_read_back_is_refused(kind, value, problem):
    assert field_of(kind).problem(value) == problem


@pytest.mark.parametrize(
    "tag",
    [
        "<article>",
        "<article/>",
        "<ARTICLE\r\n  DATA-EXTRA = old\r\n>",
        "<article data-extra data-other='a > b' data-extra=\"again\">",
        '<!-- <article> --><template><article></article></template><article data-extra="old" lang=en>',
    ],
)
def test_an_attribute_is_set_and_removed_however_the_tag_is_written(tag):
    html = page(head=meta("tag", "<article>")).replace("<article>\n", f"{tag}\n")
    old, value = parse_record(html).unwrap(), 'a "b"\r\n& <c>'
    others = {name: text for name, text in article_data(old).items() if name != "extra"}
    for wanted, expected in ((value, others | {"extra": value}), (None, others)):
        new = parse_record(set_data(html, {"extra": wanted})).unwrap()
        assert (article_data(new), new.content_hash, new.tags) == (expected, old.content_hash, old.tags)


def test_removing_an_attribute_that_was_added_gives_the_old_bytes():
    assert set_data(set_data(page(), {"a": "1", "b": "2"}), {"b": None, "a": None}) == page()
