"""Wrong arguments are refused, and other spellings of right ones are accepted."""

from pathlib import PurePosixPath

import pytest

from memhtml.record import Draft, add_meta, archive_slot, remove_link, remove_meta, render_record, set_meta
from tests.core.format.samples import page
from tests.support import ok


@pytest.mark.parametrize(
    ("call", "argument"),
    [
        (lambda: archive_slot("areas/x.html", 2031.5), "year"),
        (lambda: archive_slot("areas/x.html", -1), "year and generation"),
        (lambda: archive_slot("areas/x.html", 2031, 2.5), "generation"),
        (lambda: archive_slot("areas/x.html", 2031, 0), "generation"),
        (lambda: set_meta(page(), b"memhtml-tag", "t"), "name"),
        (lambda: add_meta(page(), None, "t"), "name"),
        (lambda: remove_meta(page(), ["memhtml-tag"]), "name"),
        (lambda: remove_meta(page(), "memhtml-importance", 7), "value"),
        (lambda: remove_link(page(), "part_of", PurePosixPath("/areas/x.html")), "href"),
        (lambda: render_record(Draft(title="Kiln", body="It is hot."), at=0), "at"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(call, argument):
    with pytest.raises(TypeError, match=f"{argument} must be"):
        call()


def test_a_whole_float_is_that_number():
    assert archive_slot("areas/x.html", 2031.0, 2.0) == "archive/2031.2/areas/x.html"
    assert ok(render_record(Draft(title="Kiln", body="It is hot.", importance=7.0))).importance == 7


@pytest.mark.parametrize("given", ["Semantic", "TASK", "Agent_Insight"])
def test_a_type_matches_in_any_case(given):
    draft = Draft(title="Kiln", body="It is hot.", memory_type=given)
    assert draft.memory_type == ok(render_record(draft)).memory_type == given.lower()
