"""Whatever a schema accepts reads back the same, also in what ``==`` ignores."""

import dataclasses
import subprocess
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import attrs
import pydantic
import pytest
from cattrs.preconf.json import make_converter
from hypothesis import given, settings
from hypothesis import strategies as st
from typing_extensions import TypedDict

from memhtml.durable._values.codec import Codec
from memhtml.durable._values.strict_json import Diff, Misfit, apply, dump, load
from tests.durable.test_values import Colour, define
from tests.support import ok

PARIS = ZoneInfo("Europe/Paris")
REPEATED_HOUR = datetime(2026, 10, 25, 2, 30, tzinfo=PARIS, fold=1)
ZONES = st.sampled_from(
    [None, UTC, PARIS, ZoneInfo("UTC"), timezone(timedelta(hours=-3)), timezone(timedelta(hours=1), "[CET]")]
)
LEAVES = [
    (int, st.integers()),
    (bool, st.booleans()),
    (str, st.text(max_size=3)),
    (float, st.sampled_from([0.0, -0.0]) | st.floats(allow_nan=False, allow_infinity=False)),
    (Decimal, st.sampled_from(["1", "1.0", "1.00", "0", "-0", "1E+3"]).map(Decimal)),
    (datetime, st.just(REPEATED_HOUR) | st.datetimes(timezones=ZONES)),
    (time, st.times(timezones=ZONES)),
    (timedelta, st.timedeltas()),
    (Colour, st.just(Colour.RED)),
    (Counter[str], st.text("ab", max_size=3).map(Counter)),
    (defaultdict[str, int], st.text("ab", max_size=3).map(lambda text: defaultdict(int, Counter(text)))),
]


def wrappers(schema, values):
    """Each way to hold a schema in another, as a function that gives the new schema and its values."""
    lists = st.lists(values, max_size=3)
    tables = st.lists(st.tuples(st.sampled_from("abc"), values), max_size=3)

    def record(kind):
        return kind, values.map(lambda value: kind(part=value))

    return [
        lambda: (list[schema], lists),
        lambda: (tuple[schema, ...], lists.map(tuple)),
        lambda: (deque[schema], st.builds(deque, lists, st.sampled_from([None, 0, 2, 5]))),
        lambda: (dict[str, schema], tables.map(dict)),
        lambda: (OrderedDict[str, schema], tables.map(OrderedDict)),
        lambda: (schema | None, st.none() | values),
        lambda: record(TypedDict("Typed", {"part": schema})),
        lambda: record(dataclasses.make_dataclass("Data", [("part", schema)])),
        lambda: record(attrs.make_class("Frozen", {"part": attrs.field(type=schema)}, frozen=True)),
        lambda: record(pydantic.create_model("Model", part=(schema, ...))),
    ]


def exact(value):
    """All that can be observed of a value, apart from the order of a plain dictionary."""
    if isinstance(value, dict):
        items = [(key, exact(item)) for key, item in value.items()]
        return type(value), items if isinstance(value, OrderedDict) else dict(items)
    if isinstance(value, list | tuple | deque):
        return type(value), getattr(value, "maxlen", None), list(map(exact, value))
    if isinstance(value, datetime | time):
        zone = getattr(value.tzinfo, "key", None)
        return type(value), value.isoformat(), value.fold, zone, value.tzinfo and value.strftime("%z")
    return (type(value), exact(value.part)) if hasattr(value, "part") else repr(value)


@settings(max_examples=250)
@given(st.sampled_from(LEAVES), st.lists(st.integers(0, 9), max_size=3), st.data())
def test_each_version_of_a_value_of_a_generated_schema_reads_back_the_same(leaf, layers, data):
    schema, values = leaf
    # pydantic has no support for attrs classes, so none goes inside a model.
    for layer in (it for at, it in enumerate(layers) if it != 8 or 9 not in layers[at:]):
        schema, values = wrappers(schema, values)[layer]()
    writer, held, stored = Codec(schema, None), None, None
    for value in data.draw(st.lists(values, min_size=2, max_size=3)):
        held = writer.encode(value, held)
        stored = apply(stored, [load(dump(Diff(stored, held.tree).patch))])
        reader = Codec(schema, None)
        assert exact(reader.copy(reader.decode(stored))) == exact(writer.copy(held)) == exact(value)


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"


class Plan(pydantic.BaseModel, strict=True, extra="allow"):
    due: datetime = pydantic.Field(alias="dueAt")
    site: pydantic.HttpUrl = pydantic.HttpUrl("https://example.com/")
    tags: set[str] = set("abcdefgh")
    pets: list[Cat | Dog] = [Dog()]
    _visits: int = 0

    @pydantic.computed_field
    def year(self) -> int:
        return self.due.year


@pytest.mark.parametrize(
    ("schema", "old", "new"),
    [
        (Plan, Plan(dueAt=datetime(2026, 1, 1)), Plan(dueAt=REPEATED_HOUR, note="more")),
        (Cat | Dog, Cat(), Dog()),
        (list[Annotated[Annotated[Cat, "a"] | Dog, pydantic.Field(discriminator="kind")]], [Cat()], [Dog()]),
        (pydantic.RootModel[time], *(pydantic.RootModel[time](time(9, fold=it)) for it in (0, 1))),
        (OrderedDict[int, int], OrderedDict({1: 1, 2: 2}), OrderedDict({2: 2, 1: 1})),
        (deque[int], deque([1]), deque([1], 3)),
        (dict[str, Any], {"zero": 0.0}, {"zero": -0.0}),
        (
            datetime,
            datetime(2026, 1, 1, tzinfo=UTC),
            datetime(2026, 1, 1, tzinfo=timezone(timedelta(0), "GMT")),
        ),
        (ZoneInfo, ZoneInfo("UTC"), PARIS),
    ],
)
async def test_another_store_sees_a_change_that_is_easy_to_lose(state, rival, schema, old, new):
    ref = define(schema, old)
    ok(await state.commit(lambda tx: tx.get(ref)))
    ok(await state.commit(lambda tx: tx.update(ref, lambda _: new)))
    back = ok(await rival.snapshot(define(schema, None))).unwrap()
    assert back == new
    assert repr(getattr(back, "due", back)) == repr(getattr(new, "due", new))


def test_a_models_sets_are_stored_in_one_order_for_every_process():
    assert Codec(Plan, None).encode(Plan(dueAt=REPEATED_HOUR)).tree["tags"] == list("abcdefgh")


class Seasonal(tzinfo):
    def utcoffset(self, at):
        return at and timedelta(hours=at.month > 3)

    def dst(self, at):
        return None


class Lion(Cat):
    pass


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


class Instant(datetime):
    pass


def visited():
    plan = Plan(dueAt=REPEATED_HOUR)
    plan._visits += 1
    return plan


@pytest.mark.parametrize(
    ("schema", "value", "converter", "says"),
    [
        (datetime, datetime(2026, 1, 1, tzinfo=Seasonal()), None, "use zoneinfo.ZoneInfo"),
        (datetime, Instant(2026, 1, 1), None, "would be read back as datetime"),
        (defaultdict[str, int], defaultdict(lambda: 5), None, "would be read back"),
        (Cat, Lion(), None, "would be read back as Cat"),
        (Login, Login(password="open sesame"), None, "at /password"),
        (Plan, visited(), None, "_visits"),
        (datetime, datetime(2026, 1, 1, tzinfo=PARIS), make_converter(), "would be read back"),
    ],
)
def test_a_value_that_would_lose_a_part_is_refused(schema, value, converter, says):
    with pytest.raises(Misfit, match=says):
        Codec(schema, converter).encode(value)


@pytest.mark.parametrize(
    ("schema", "stored", "value"),
    [
        (datetime, "2026-01-02T03:04:05+01:00", datetime(2026, 1, 2, 2, 4, 5, tzinfo=UTC)),
        (deque[int], [1, 2], deque([1, 2])),
        (OrderedDict[int, str], {"2": "b", "1": "a"}, OrderedDict({2: "b", 1: "a"})),
    ],
)
def test_what_release_1_0_stored_still_reads(schema, stored, value):
    assert Codec(schema, None).decode(stored).kept == value


def test_durable_state_does_not_import_pydantic():
    script = "import sys; from memhtml.durable._values.codec import Codec\n"
    script += "Codec(list[float], None).encode([1.5]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "cattrs" in done.stdout.split() and "pydantic" not in done.stdout.split()


def test_a_key_that_would_lose_its_zone_in_a_model_is_refused():
    model = pydantic.create_model("Diary", slots=(dict[datetime, str], ...))
    with pytest.raises(Misfit, match="would be read back"):
        Codec(model, None).encode(model(slots={datetime(2026, 3, 1, tzinfo=PARIS): "a"}), None)
