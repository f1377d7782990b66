"""One `Filter` means the same records to every operation, and a wrong one is refused by all in the same way."""

import random
import unicodedata
from typing import NamedTuple

import attrs
import pytest

from memhtml import Store
from memhtml._core.head import selection
from memhtml.effect import Do
from memhtml.failures import InvalidQuery
from memhtml.head import Filter
from memhtml.record import Draft
from tests.search.stores import Shelf
from tests.support import failed, ok


def spellings(name, *more):
    return [name, name.upper(), unicodedata.normalize("NFD", name), *more]


LONG = "x" * 90
TYPES = ["semantic", "episodic", "task", "user_preference"]
DAYS = ["2020-01-01", "2021-01-01", "2022-01-01"]
# Each name, with the spellings that records and filters may have for it.
FOLDERS = {"api": ["api", "API"], "api-two": ["api-two"], "йод": spellings("йод")}
TAGS = {"café": spellings("café"), "größe": spellings("größe"), "ops": ["ops", "Ops"]}
ENTITIES = {"zoë": spellings("person:zoë"), "straße": spellings("place:straße")}
FILES = {"src/é.py": spellings("src/é.py"), "src/a/b.py": ["src/a/b.py"], "src.txt": ["src.txt"]}
FACET_NAMES = {"région": spellings("région"), "a": ["a"], "a=b": ["a=b"]}
FACET_VALUES = {"c": ["c", "C"], "b=c": ["b=c"], "long é": spellings(f"{LONG}é"), "long e": [f"{LONG}e"]}


class Known(NamedTuple):
    """What the test knows of a record, by the plain names above."""

    path: str
    memory_type: str
    workspace: str | None
    tags: list[str]
    entities: list[str]
    facets: list[tuple[str, str]]
    task_status: str | None
    valid_from: str
    valid_until: str | None
    cites: list[str]


def some(rng, names, most=2):
    return rng.sample(list(names), rng.randint(0, most))


def put_one(shelf, rng, number):
    workspace, memory_type = rng.choice([None, None, *FOLDERS]), rng.choice(TYPES)
    folder = f"projects/{rng.choice(FOLDERS[workspace])}" if workspace else rng.choice(["areas", "resources"])
    name = rng.choice(["", "", "", "archive/2025/"]) + f"{folder}/n{number}"
    start = rng.randrange(len(DAYS))
    known = Known(
        path=f"{name}.html",
        memory_type=memory_type,
        workspace=workspace,
        tags=some(rng, TAGS),
        entities=some(rng, ENTITIES),
        facets=[(facet, rng.choice(list(FACET_VALUES))) for facet in some(rng, FACET_NAMES, 3)],
        task_status=rng.choice(["todo", "doing"]) if memory_type == "task" else None,
        valid_from=DAYS[start],
        valid_until=rng.choice([None, None, *DAYS[start + 1 :]]),
        cites=some(rng, FILES),
    )
    pairs = "".join(
        f"<dt>{rng.choice(FACET_NAMES[facet])}</dt><dd>{rng.choice(FACET_VALUES[value])}</dd>"
        for facet, value in known.facets
    )
    shelf.put(
        name,
        article_html=f"<p><mark>Topic {number}.</mark></p><dl>{pairs}</dl>",
        memory_type=memory_type,
        tags=[rng.choice(TAGS[tag]) for tag in known.tags],
        entities=[rng.choice(ENTITIES[entity]) for entity in known.entities],
        task_status=known.task_status,
        valid_from=known.valid_from,
        valid_until=known.valid_until,
        cites=[rng.choice(FILES[file]) + rng.choice(["", ":3-4"]) for file in known.cites],
    )
    return known


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    shelf, rng = Shelf(tmp_path_factory.mktemp("filter") / "store"), random.Random(0)
    known = sorted(put_one(shelf, rng, number) for number in range(90))
    return Store(shelf.commit()), known


def random_criteria(rng):
    """Up to four criteria, by their plain names."""
    criteria = {
        "memory_types": some(rng, TYPES, 3),
        "workspace": rng.choice(list(FOLDERS)),
        "include_unfiled": True,
        "tags": some(rng, TAGS),
        "entity": rng.choice(list(ENTITIES)),
        "facets": {name: some(rng, FACET_VALUES, 3) for name in some(rng, FACET_NAMES)},
        "about": rng.choice([*FILES, "src", "src/a"]),
        "para": rng.choice(["projects", "areas", "resources", "archive"]),
        "task_status": rng.choice(["todo", "doing"]),
        "include_archived": True,
        "include_expired": True,
        "as_of": rng.choice(DAYS),
    }
    assert criteria.keys() == attrs.fields_dict(Filter).keys()
    return {name: criteria[name] for name in some(rng, criteria, 4)}


def as_typed(rng, criteria):
    spell = {
        "memory_types": lambda names: [rng.choice([name, name.upper()]) for name in names],
        "workspace": lambda name: rng.choice(FOLDERS[name]),
        "tags": lambda names: [rng.choice(TAGS[name]) for name in names],
        "entity": lambda name: rng.choice(ENTITIES[name]),
        "facets": lambda facets: {
            rng.choice(FACET_NAMES[name]): [rng.choice(FACET_VALUES[value]) for value in values]
            for name, values in facets.items()
        },
    }
    return Filter(
        **{name: spell[name](value) if name in spell else value for name, value in criteria.items()}
    )


def meets(record, criteria):
    tests = {
        "memory_types": lambda names: record.memory_type in names,
        "workspace": lambda name: record.workspace in (name, None if "include_unfiled" in criteria else name),
        "tags": lambda names: set(names) & set(record.tags),
        "entity": lambda name: name in record.entities,
        "facets": lambda facets: all(
            any((name, value) in record.facets for value in values)
            for name, values in facets.items()
            if values
        ),
        "about": lambda place: any(f"{file}/".startswith(f"{place}/") for file in record.cites),
        "para": lambda name: record.path.startswith(f"{name}/"),
        "task_status": lambda status: record.task_status == status,
        "as_of": lambda day: record.valid_from <= day < (record.valid_until or "9999"),
    }
    if record.path.startswith("archive/") and not criteria.keys() & {"include_archived", "as_of", "para"}:
        return False
    is_expired = record.valid_until and not record.path.startswith("archive/")
    if is_expired and not criteria.keys() & {"include_expired", "as_of"}:
        return False
    return all(tests[name](value) for name, value in criteria.items() if value and name in tests)


async def listed(lister, where, **keywords):
    paths, cursor = [], ""
    while cursor is not None:
        page = ok(await lister.list(where, limit=25, cursor=cursor, **keywords))
        paths, cursor = [*paths, *(record.path for record in page.records)], page.next_cursor
    return paths


async def searched(store, where, **keywords):
    return sorted(hit.path for hit in ok(await store.search("topic", where, limit=100, **keywords)).hits)


@pytest.mark.parametrize(("seed", "rare"), [(1, 0), (2, 1000)])
async def test_list_and_search_agree_on_every_filter(stocked, monkeypatch, seed, rare):
    monkeypatch.setattr(selection, "_RARE", rare)
    (store, known), rng, answers = stocked, random.Random(seed), set()
    for _ in range(120):
        criteria = random_criteria(rng)
        where, meant = as_typed(rng, criteria), [record for record in known if meets(record, criteria)]
        assert await listed(store, where) == [record.path for record in meant], where
        if not (where.memory_types or where.task_status):
            meant = [record for record in meant if record.memory_type != "task"]
        assert await searched(store, where) == [record.path for record in meant], where
        answers.add(tuple(record.path for record in meant))
    assert len(answers) > 50


async def test_export_and_brief_take_the_records_that_list_gives(stocked, tmp_path):
    (store, known), rng = stocked, random.Random(3)
    live = [record for record in known if not (record.valid_until or record.path.startswith("archive/"))]
    for number in range(25):
        criteria = random_criteria(rng)
        where, folder = as_typed(rng, criteria), tmp_path / str(number)
        exported = ok(await store.export_files(folder, where)).exported
        names = sorted(note.stem.split()[0] for note in folder.rglob("*.md"))
        meant = await listed(store, where, include_expired=True)
        assert names == sorted(path.rpartition("/")[2][:-5] for path in meant), where
        assert exported == len(names)
        anywhere = criteria | {"workspace": None}
        briefed = {
            record.path
            for record in live
            if (where.workspace and meets(record, criteria))
            or (
                not record.workspace
                and meets(record, anywhere)
                and (not where.workspace or record.memory_type == "user_preference")
            )
        }
        assert set(ok(await store.brief(where, budget=100_000)).paths) == briefed, where
    assert ok(await store.export_files(tmp_path / "all")).exported == len(known)


async def test_a_keyword_replaces_the_criterion_of_its_name_and_keeps_the_others(stocked):
    store, _ = stocked
    given = Filter(workspace="api-two", tags="ops", memory_types=TYPES)
    expected = await listed(store, Filter(workspace="api", tags="ops"))
    assert expected not in ([], await listed(store, given))
    assert await listed(store, given, workspace="api") == expected
    assert await searched(store, given, workspace="api") == expected


async def test_a_transaction_and_conflicts_match_as_the_caches_do(tmp_path):
    store = Store(tmp_path)
    ok(await store.init())
    typed = Filter(tags=unicodedata.normalize("NFD", "CAFÉ"))
    ok(await store.write(Draft(title="Limit", body="The retry limit is 3.", tags=["café"])))
    ok(await store.write(Draft(title="Limit", body="The retry limit is 5.")))
    assert len(ok(await store.conflicts(typed))) == 1
    assert ok(await store.conflicts(Filter(tags="tea"))) == ()
    with Do() as fx:
        async with store.transaction(fx) as tx:
            tx.write(Draft(title="Beans", body="Beans come from Kenya.", tags=["Café"]))
            tx.write(Draft(title="Leaves", body="Leaves come from Assam.", tags=["tea"]))
            inside = await listed(tx, typed)
    assert len(inside) == 2
    assert inside == await listed(store, typed)


async def test_an_export_of_some_records_keeps_only_the_edges_among_them(tmp_path):
    store, other = Store(tmp_path / "store"), Store(tmp_path / "other")
    ok(await store.init())
    ok(await other.init())
    drafts = [
        Draft(title=name, body=f"{name} is here.", workspace=name[:4]) for name in ("shop", "shop2", "home")
    ]
    first, second, private = (written.path for written in ok(await store.apply(drafts)).results)
    for target in (second, private):
        ok(await store.link(first, "relates_to", target))
    ok(await store.export_files(tmp_path / "out", Filter(workspace="shop")))
    ok(await other.import_files(tmp_path / "out"))
    assert [edge.href for edge in ok(await other.read(first)).links] == [f"/{second}"]


@pytest.mark.parametrize(
    ("criteria", "named"),
    [
        ({"memory_types": "note"}, "the type 'note'"),
        ({"para": "project"}, "the top folder 'project'"),
        ({"task_status": "shut"}, "the task status 'shut'"),
        ({"as_of": "2026-02-30"}, "'2026-02-30'"),
        ({"tags": "\udcff"}, "UTF-8"),
        ({"workspace": "\udcff"}, "UTF-8"),
        *(({"workspace": blank}, "is blank") for blank in ("", " \t", "\u3000", "/")),
        ({"facets": {"\udcff": "a"}}, "UTF-8"),
        ({"tags": list(map(str, range(501)))}, "limit of 500"),
    ],
)
async def test_every_operation_refuses_a_bad_value_alike(stocked, tmp_path, criteria, named):
    store, where = stocked[0], Filter(**criteria)
    refusal = failed(await store.list(where))
    assert isinstance(refusal, InvalidQuery)
    assert named in str(refusal)
    assert failed(await store.search("topic", where)) == refusal
    assert failed(await store.brief(where)) == refusal
    assert failed(await store.conflicts(where)) == refusal
    assert failed(await store.export_files(tmp_path / "out", where)) == refusal
    assert not (tmp_path / "out").exists()


async def test_a_filter_with_as_many_values_as_allowed_is_answered(stocked):
    store, where = stocked[0], Filter(facets={f"name {number}": "c" for number in range(500)})
    assert await listed(store, where) == await searched(store, where) == []
