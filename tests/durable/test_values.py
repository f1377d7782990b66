"""Schemas, patches, limits, and the isolation of what is read from what is stored."""

import dataclasses
import enum
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar
from uuid import UUID

import attrs
import cattrs
import jsonpatch
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml import durable
from memhtml.durable._staging import MAX_DELTAS
from memhtml.durable._values.codec import Codec
from memhtml.durable._values.conversion import default_converter
from memhtml.durable._values.strict_json import Diff, apply, clone, strict
from tests.durable.kit import A, Count, N, counter, dump, entry, following, put, read, revisions, sql, take
from tests.support import failed, ok

T = TypeVar("T")


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Todo:
    text: str
    done: bool = False


@dataclasses.dataclass
class Todos:
    items: list[Todo]
    notes: dict[str, list[str]] = dataclasses.field(default_factory=dict)


class Row(TypedDict):
    text: str
    done: bool


class Rows(TypedDict):
    items: list[Row]


class Sparse(TypedDict):
    text: str
    note: NotRequired[str]


@attrs.define
class Node:
    children: "list[Node]"


@attrs.frozen
class Box(Generic[T]):
    item: T


@attrs.frozen(kw_only=True)
class Everything:
    at: datetime = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
    day: date = date(2026, 1, 2)
    colour: Colour = Colour.RED
    raw: bytes = b"\x00\xff"
    place: Path = Path("/srv/a b")
    uuid: UUID = attrs.Factory(lambda: UUID(int=7))
    price: Decimal = Decimal("1.10")
    tags: frozenset[str] = frozenset({"b", "a"})
    pair: tuple[int, str] = (1, "x")
    by_number: dict[int, float] = attrs.Factory(lambda: {1: 0.1})
    mode: Literal["on", "off"] = "on"
    maybe: Count | None = attrs.Factory(Count)
    either: Count | Todo = attrs.Factory(lambda: Todo("x"))
    text: str = "nul \x00, 記憶, 🙂, ~/\r\n"
    _hidden: int = 2**70


def define(schema, value, **options):
    return durable.session("value", version=1, schema=schema, initial=lambda: value, **options)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (Todos, Todos([Todo("a"), Todo("b", True)], {"k": ["v"]})),
        (Rows, {"items": [{"text": "a", "done": False}]}),
        (Sparse, {"text": "a"}),
        (Node, Node([Node([Node([])])])),
        (Box[Count], Box(Count(1))),
        (Everything, Everything()),
        (dict[str, Any], {"a": [1, None, {"b": 1.5}]}),
        (list[str], ["a"]),
        (int, 0),
        (Count | None, None),
    ],
)
async def test_a_value_reads_back_as_it_was_written(state, rival, schema, value):
    ok(await state.commit(lambda tx: tx.get(define(schema, value))))
    assert ok(await rival.snapshot(define(schema, None))).unwrap() == value


async def test_a_converter_of_ones_own_handles_any_type(state, rival, path):
    converter = cattrs.Converter()
    converter.register_unstructure_hook(complex, lambda z: [z.real, z.imag])
    converter.register_structure_hook(complex, lambda pair, _: complex(*pair))
    ref = define(Box[complex], Box(1j), converter=converter)
    ok(await state.commit(lambda tx: tx.get(ref)))
    assert revisions(path) == [("base", 1, {"item": [0.0, 1.0]})]
    assert ok(await rival.snapshot(ref)).unwrap() == Box(1j)


@dataclasses.dataclass
class Tally:
    hits: int = dataclasses.field(init=False, default=0)


def tallied():
    tally = Tally()
    tally.hits += 1
    return tally


def loop():
    items = [0] * 9
    items[3] = items[4] = items
    return {"items": items}


@pytest.mark.parametrize(
    ("schema", "good", "bad", "says"),
    [
        (Count, Count(), Count("5"), "expected int, got str, at /n"),
        (Count, Count(), Count(True), "expected int, got bool"),
        (Count, Count(), None, "expected Count, got NoneType"),
        (Count, Count(), {"n": 1}, "expected Count, got dict"),
        (Todos, Todos([]), Todos([Todo("a"), Todo(7)]), "at /items/1/text"),
        (Todos, Todos([]), Todos("abc"), "got str"),
        (Todos, Todos([Todo("a", True)]), Todos([Todo("a", 1)]), "expected bool"),
        (Tally, Tally(), tallied(), "1 would be read back as int 0, at /hits"),
        (Rows, {"items": []}, {"items": [{"text": "a"}]}, "'done' is missing"),
        (Rows, {"items": []}, {"items": [], "more": 1}, "'more' is not in the schema"),
        (Sparse, {"text": "a"}, {"text": 5}, "read back"),
        (Everything, Everything(), Everything(mode="auto"), "/mode"),
        (dict[str, Any], {}, {"a": {1, 2}}, "JSON has no set"),
        (dict[str, Any], {}, {1: 2}, "not a string"),
        (dict[str, Any], {}, {"a": float("inf")}, "JSON has no inf"),
        (dict[str, Any], {}, {"a": "\ud800"}, "surrogate"),
        (dict[str, Any], {"items": [0] * 9}, loop(), "nested more than 256"),
    ],
)
async def test_a_value_that_does_not_fit_writes_nothing(state, path, schema, good, bad, says):
    ref = define(schema, good)
    ok(await state.commit(lambda tx: tx.get(ref)))
    before = dump(path)

    def body(tx):
        tx.append(A, "message")
        tx.update(ref, lambda _: bad)

    failure = failed(await state.commit(body))
    assert failure.tag == "durable.invalid-value" and says in str(failure)
    assert dump(path) == before
    assert ok(await state.snapshot(ref)).unwrap() == good


@pytest.mark.parametrize("stored", [{"n": "5"}, {"n": 1.5}, {"n": 1, "lost": 2}, [1]])
async def test_a_stored_value_that_does_not_fit_is_not_coerced(state, stored):
    ok(await state.commit(lambda tx: tx.get(define(Any, stored))))
    ref = define(Count, Count())
    assert isinstance(failed(await state.snapshot(ref)), durable.InvalidValue)
    assert isinstance(failed(await state.commit(lambda tx: tx.get(ref))), durable.InvalidValue)


async def test_a_schema_may_gain_a_field_with_a_default(state, rival):
    ok(await state.commit(lambda tx: tx.get(define(Any, {"text": "a"}))))
    ref = define(Todo, None)
    ok(await state.commit(lambda tx: tx.update(ref, lambda todo: Todo(todo.text, not todo.done))))
    assert ok(await rival.snapshot(ref)).unwrap() == Todo("a", True)


@pytest.mark.parametrize("size", [1, 20])
async def test_true_is_a_change_from_one(state, rival, size):
    ref = define(dict[str, Any], {"items": [{"n": 1}] * size})
    ok(await state.commit(lambda tx: tx.get(ref)))
    ok(await state.commit(lambda tx: tx.update(ref, lambda _: {"items": [{"n": True}] * size})))
    assert ok(await rival.snapshot(ref)).unwrap()["items"][-1]["n"] is True


async def test_every_store_sees_keys_in_the_same_order(state, rival):
    ref = define(dict[str, int], {"b": 1})
    ok(await state.commit(lambda tx: tx.get(ref)))
    ok(await state.commit(lambda tx: tx.update(ref, lambda old: {"a": 2, **old})))
    assert [list(ok(await store.snapshot(ref)).unwrap()) for store in (state, rival)] == [["b", "a"]] * 2


async def test_a_type_that_cattrs_does_not_know_is_an_invalid_value(state):
    failure = failed(await state.commit(lambda tx: tx.get(define(Box[complex], Box(1j)))))
    assert "JSON has no complex, at /item" in str(failure)


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


async def test_nesting_is_limited_to_256(state, rival):
    ref = define(Any, nested(255))
    ok(await state.commit(lambda tx: tx.get(ref)))
    ok(await state.commit(lambda tx: tx.update(ref, lambda _: nested(256))))
    assert ok(await rival.snapshot(ref)).unwrap() == nested(256)
    assert "256" in str(failed(await state.commit(lambda tx: tx.update(ref, lambda _: nested(257)))))


async def test_a_value_cannot_grow_past_16_mib(state):
    ref, half = define(list[str], []), "x" * 2**23
    ok(await state.commit(lambda tx: tx.update(ref, lambda items: [*items, half])))
    failure = failed(await state.commit(lambda tx: tx.update(ref, lambda items: [*items, half])))
    assert "16 MiB" in str(failure)
    assert "16 MiB" in str(failed(await state.commit(lambda tx: tx.append(A, "big", [half, half]))))


def scribble(value):
    """Change everything that can be changed in place."""
    parts = vars(value) if dataclasses.is_dataclass(value) else value
    if isinstance(parts, dict | list):
        for part in list(parts.values() if isinstance(parts, dict) else parts):
            scribble(part)
        parts.clear()


@pytest.mark.parametrize(
    ("schema", "make"),
    [
        (Todos, lambda text: Todos([Todo("a"), Todo(text)], {"k": ["v"]})),
        (Rows, lambda text: {"items": [{"text": "a", "done": False}, {"text": text, "done": False}]}),
        (dict[str, Any], lambda text: {"flat": [{"a": 1}] * 9, "deep": [{"a": [text]}] * 9}),
        (list[Sparse], lambda text: [{"text": text}]),
    ],
)
async def test_changing_what_was_read_or_written_changes_nothing_else(state, rival, schema, make):
    def due(value, patch, info):
        scribble(value)
        scribble(patch)
        return False

    seed = make("old")
    ref = define(schema, seed, checkpoint_when=due)
    scribble(ok(await state.commit(lambda tx: tx.get(ref))))
    scribble(seed)

    def body(tx):
        scribble(tx.get(ref).unwrap())
        assert tx.get(ref).unwrap() == make("old")
        scribble(tx.update(ref, lambda _: make("new")).unwrap())

    async with following(state.watch, ref) as first, following(state.watch, ref) as second:
        scribble(first.initial)
        ok(await state.commit(body))
        (frame,) = await take(first, 1)
        scribble(frame.value)
        scribble(frame.patch)
        (frame,) = await take(second, 1)
        assert frame.value == make("new") and frame.patch[0]["value"] == "new"
    scribble(ok(await state.snapshot(ref)).unwrap())
    for store in (state, rival):
        assert ok(await store.snapshot(ref)).unwrap() == make("new")
        assert ok(await store.commit(lambda tx: tx.get(ref))) == make("new")


async def test_an_update_that_edits_in_place_and_then_raises_leaves_no_trace(state):
    ref = define(Todos, Todos([Todo("a")]))
    ok(await state.commit(lambda tx: tx.get(ref)))

    def change(todos):
        todos.items[0].done = True
        raise ValueError

    assert failed(await state.commit(lambda tx: tx.update(ref, change))).callback == "update"
    assert ok(await state.commit(lambda tx: tx.get(ref))) == Todos([Todo("a")])


async def test_one_changed_item_is_one_small_delta(state, path):
    ref = define(Todos, Todos([Todo(str(n)) for n in range(100)]))

    def tick(todos):
        todos.items[40].done = True
        return todos

    for change in (lambda todos: todos, tick, lambda todos: Todos(todos.items[:7] + todos.items[8:])):
        ok(await state.commit(lambda tx, change=change: tx.update(ref, change)))
    assert [patch for *_, patch in revisions(path)[1:]] == [
        [{"op": "replace", "path": "/items/40/done", "value": True}],
        [{"op": "remove", "path": "/items/7"}],
    ]


async def test_replay_is_bounded_by_default_and_history_stays_whole(state, path):
    first = await entry(state, 1)
    await put(state, *range(2, 400))
    bases = [seq for (seq,) in sql(path, "SELECT seq FROM bases")]
    assert len(bases) > 3 and len(revisions(path)) == 399
    assert (await read(state, at=first), await read(state)) == (1, 399)


async def test_replay_of_a_large_value_is_bounded_by_count(state, path):
    ref = define(list[str], ["x" * 200_000, ""])
    for n in range(MAX_DELTAS + 3):
        ok(await state.commit(lambda tx, n=n: tx.update(ref, lambda items: [items[0], str(n)])))
    assert [kind for kind, *_ in revisions(path)] == ["base", "delta"]


async def test_the_count_of_deltas_survives_reopening(state, rival):
    seen = []
    await put(state, 1, 2, 3)
    await put(rival, 4, ref=counter(checkpoint_when=lambda *given: seen.append(given[2])).of(A))
    assert seen == [durable.CheckpointInfo(deltas_since_base=2)] and await read(state, N) == 4


ATOMS = st.sampled_from([None, True, False, 0, 1, 2.5, "", "a"])
KEYS = st.sampled_from(["", "a", "b", "~", "/", "~1", "0"])
TREES = st.recursive(
    ATOMS,
    lambda inner: st.lists(inner, max_size=12) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=20,
)


def exact(tree):
    return json.dumps(tree, sort_keys=True)


def edited(data, tree):
    """A tree that has most of its parts in common with this one."""
    if isinstance(tree, list):
        start = data.draw(st.integers(0, len(tree)))
        end = data.draw(st.integers(start, len(tree)))
        middle = [edited(data, item) for item in tree[start:end][:2]] + data.draw(st.lists(ATOMS, max_size=2))
        return tree[:start] + middle + tree[end:] + data.draw(st.lists(ATOMS, max_size=1))
    if isinstance(tree, dict):
        kept = {key: edited(data, item) for key, item in tree.items() if data.draw(st.integers(0, 3)) < 3}
        return data.draw(st.dictionaries(KEYS, ATOMS, max_size=1)) | kept
    return data.draw(st.just(tree) | ATOMS)


@settings(max_examples=120)
@given(st.lists(TREES, max_size=20), st.data())
def test_a_patch_is_rfc_6902_and_leads_to_the_new_tree(items, data):
    old = {"items": items}
    before, wanted = exact(old), clone(edited(data, old))
    new = strict(wanted, old)
    patch = Diff(old, new).patch
    assert exact(new) == exact(apply(old, [patch])) == exact(wanted)
    assert exact(jsonpatch.apply_patch(clone(old), clone(patch))) == exact(wanted)
    assert exact(old) == before and (not patch) == (before == exact(wanted))


def test_a_long_run_of_items_is_one_step_unless_it_is_appended():
    items = list(range(8000))
    assert len(Diff(items, items[2000:]).patch) == len(Diff(items[2000:], items).patch) == 1
    assert {step["op"] for step in Diff(items[:6000], items).patch} == {"add"}


FLAT = st.dictionaries(st.sampled_from("abc"), ATOMS, max_size=3)


@given(FLAT | ATOMS, st.lists(st.tuples(st.integers(0, 9), FLAT | TREES), max_size=4))
def test_an_edit_to_a_long_list_of_like_items_is_never_missed(item, edits):
    tree = strict([item] * 10)
    for place, edit in edits:
        before, mine = exact(tree), clone(tree)
        if isinstance(mine[place], dict) and isinstance(edit, dict) and len(edit) % 2:
            mine[place].update(edit)
        else:
            mine[place] = edit
        assert exact(tree) == before
        tree = strict(mine, tree)
        assert exact(tree) == exact(mine)


ROWS = st.lists(st.fixed_dictionaries({"text": st.sampled_from("ab"), "done": st.booleans()}), max_size=4)


@given(st.lists(ROWS, min_size=2, max_size=4), st.sampled_from([Todos, Rows]))
def test_encoding_only_what_changed_gives_what_cattrs_gives(versions, schema):
    codec, converter, held = Codec(schema, None), default_converter(), None
    for items in versions:
        value = converter.structure({"items": items}, schema)
        held = codec.encode(value, held)
        assert held.tree == converter.unstructure(value, schema) and codec.copy(held) == value


@settings(max_examples=30)
@given(st.lists(st.dictionaries(KEYS, ROWS.filter(len).map(lambda rows: rows[0])), min_size=2, max_size=3))
def test_a_dictionary_of_records_follows_keys_that_come_and_go(versions):
    for schema in (dict[str, Todo], dict[str, Row]):
        codec, held = Codec(schema, None), None
        for tree in versions:
            held = codec.encode(default_converter().structure(tree, schema), held)
            assert held.tree == tree


@pytest.mark.parametrize(
    "options",
    [
        {"version": True},
        {"kind": ""},
        {"history": "latest", "fork": "as_of"},
        {"history": "all"},
        {"fork": "asOf"},
        {"initial": Count()},
        {"migrate": 3},
    ],
)
def test_a_definition_that_breaks_a_rule_is_refused_at_once(options):
    with pytest.raises(durable.InvalidDefinition, match=next(iter(options))):
        counter(**options)
