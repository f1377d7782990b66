from pathlib import Path

import pytest

from memhtml.head import load_head, memory_head
from tests.session.kit import A, view


@pytest.mark.parametrize(
    ("method", "name"),
    [
        ("get", "path"),
        ("occupant", "path"),
        ("by_content_hash", "content_hash"),
        ("by_frame_key", "frame_key"),
        ("inbound", "href"),
        ("by_entity", "entity"),
    ],
)
@pytest.mark.parametrize("value", [Path(A), A.encode(), [A]])
def test_a_key_of_the_wrong_type_is_not_taken_for_damage_or_for_a_miss(method, name, value):
    with pytest.raises(TypeError, match=f"{name} must be a string"):
        getattr(view(), method)(value)


def test_none_matches_nothing():
    assert (view().get(None), view().by_frame_key(None)) == (None, ())


@pytest.mark.parametrize("name", ["prefix", "after"])
def test_the_bounds_of_a_listing_must_be_strings(name):
    with pytest.raises(TypeError, match=f"{name} must be a string"):
        list(view().records(**{name: Path("areas")}))


@pytest.mark.parametrize(("name", "value"), [("rev", None), ("rebuild", "no"), ("progress", True)])
async def test_loading_refuses_a_wrong_type_by_name(tmp_path, name, value):
    with pytest.raises(TypeError, match=f"{name} must be"):
        await load_head(tmp_path, **{name: value})


@pytest.mark.parametrize(
    ("name", "value"), [("files", [A]), ("files", {Path(A): ""}), ("files", {A: None}), ("sha", 7)]
)
def test_a_view_in_memory_refuses_a_wrong_type_by_name(name, value):
    with pytest.raises(TypeError, match=f"{name}.* must be"):
        memory_head(**{"files": {}, name: value})
