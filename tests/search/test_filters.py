from datetime import datetime, timedelta, timezone

import pytest

from memhtml.search import InvalidQuery
from tests.search.stores import Shelf
from tests.support import failed

OLD = "archive/2026/projects/my-shop/old"
SHOP, HANDMADE = "projects/my-shop/shop", "projects/Hand_Made/x"


def facets(**values):
    pairs = "".join(f"<dt>{name}</dt><dd>{value}</dd>" for name, value in values.items())
    return f"<p><mark>Topic.</mark></p><dl>{pairs}</dl>"


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    shelf = Shelf(tmp_path_factory.mktemp("filters") / "store")
    shelf.put(SHOP, "Topic.", tags=["red"], entities=["service:api"], valid_from="2026-03-01")
    shelf.put(OLD, "Topic.", tags=["gone"], days_ago=365, valid_until="2026-03-01T00:00:00Z")
    shelf.put(HANDMADE, "Topic.", memory_type="procedural", tags=["blue"])
    shelf.put("task", "Topic.", memory_type="task")
    shelf.put("event", article_html='<p><mark>Topic.</mark> <time datetime="2020-01-01">Then</time></p>')
    shelf.put("runbook", article_html=facets(kind="runbook", tier="1"))
    shelf.put("guide", article_html=facets(kind="guide", tier="2"))
    return shelf


LIVE = [SHOP, HANDMADE, "event", "runbook", "guide"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, LIVE),
        ({"include_archived": True}, [*LIVE, OLD]),
        ({"memory_types": ["task", "procedural"]}, ["task", HANDMADE]),
        ({"memory_types": "task"}, ["task"]),
        ({"workspace": "My Shop"}, [SHOP]),
        ({"workspace": "my-shop", "include_archived": True}, [SHOP, OLD]),
        ({"workspace": "Hand_Made"}, [HANDMADE]),
        ({"tags": ["red", "blue"]}, [SHOP, HANDMADE]),
        ({"tags": "red"}, [SHOP]),
        ({"tags": "Red"}, [SHOP]),
        ({"tags": "' OR 1 --"}, []),
        ({"tags": ["red"], "memory_types": ["procedural"]}, []),
        ({"entity": "Service:API"}, [SHOP]),
        ({"facets": {"kind": ["runbook", "guide"]}}, ["runbook", "guide"]),
        ({"facets": {"kind": ["runbook", "guide"], "tier": "2"}}, ["guide"]),
        ({"as_of": "2019-12-31"}, []),
        ({"as_of": "2020-01-01"}, ["event"]),
        ({"as_of": "2026-02-28T23:59:59Z"}, ["event", OLD]),
        ({"as_of": "2026-03-01"}, ["event", SHOP]),
        ({"as_of": datetime(2026, 3, 1, 1, tzinfo=timezone(timedelta(hours=2)))}, ["event", OLD]),
        ({"as_of": "2027-01-01"}, LIVE),
    ],
)
async def test_filters_choose_the_records(filled, options, expected):
    assert sorted(await filled.find("topic", **options)) == sorted(expected)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"limit": 0}, "at least 1"),
        ({"memory_types": ["note"]}, "'note'"),
        ({"as_of": "yesterday"}, "YYYY-MM-DD"),
        ({"as_of": "2026-02-30"}, "2026-02-30"),
        ({"tags": ["\udcff"]}, "UTF-8"),
        ({"tags": map(str, range(1000))}, "limit of 500"),
    ],
)
async def test_an_impossible_filter_is_refused_by_name(filled, options, named):
    refusal = failed(await filled.index.search("topic", **options))
    assert isinstance(refusal, InvalidQuery)
    assert named in str(refusal)


async def test_an_empty_scope_points_to_the_archive(filled):
    answer = await filled.ask("topic", tags=["gone"])
    assert (answer.scope_empty, answer.archived_matches, answer.archived[0].path) == (True, 1, f"{OLD}.html")
    assert not (await filled.ask("zzzqqq", tags=["red"])).scope_empty


async def test_a_filter_applies_before_the_best_are_taken(shelf, any_size):
    for number in range(120):
        shelf.put(f"n{number}", "Topic topic.")
    shelf.put("weak", "A long text that names the topic once.", tags=["wanted"])
    assert await shelf.find("topic", tags=["wanted"], limit=1) == ["weak"]
    assert len(await shelf.find("topic", limit=500)) == 121


async def test_a_workspace_can_be_searched_with_the_records_that_have_none(shelf):
    for name in ("projects/shop/a", "projects/blog/b", "c"):
        shelf.put(name, "Topic.")
    assert await shelf.find("topic", workspace="shop") == ["projects/shop/a"]
    assert await shelf.find("topic", workspace="shop", include_unfiled=True) == ["c", "projects/shop/a"]
    assert len(await shelf.find("topic", include_unfiled=True)) == 3
