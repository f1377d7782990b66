"""Whatever two clones do to a key, both end with the same one value."""

import random
from datetime import timedelta

import pytest

from memhtml.record import Draft
from memhtml.testing import Clock
from tests.store.values import delete, everything, put, record_of, rename
from tests.support import ok

KEY, OTHER = ("app", "k"), ("app", "other")
MINUTE = timedelta(minutes=1)


@pytest.fixture
def clock():
    with Clock() as made:
        yield made


async def merged(pair):
    await pair.meet()
    ok(await pair.a.sync())
    assert not ok(await pair.a.conflicts())
    values = await everything(pair.a)
    assert values == await everything(pair.b)
    return values


async def shared(pair, value, **options):
    await put(pair.a, KEY, value, **options)
    ok(await pair.a.sync())
    ok(await pair.b.sync())


async def test_the_later_of_two_first_puts_stands_and_both_ids_lead_to_it(pair, clock):
    await put(pair.a, KEY, {"n": 1})
    await put(pair.a, OTHER, {"n": 0})
    clock.advance(timedelta(milliseconds=1))
    await put(pair.b, KEY, {"n": 0})
    ids = [(await record_of(store, KEY)).id for store in pair[:2]]
    assert await merged(pair) == {KEY: {"n": 0}, OTHER: {"n": 0}}
    assert {ok(await pair.a.read(f"id:{known}")).path for known in ids} == {
        (await record_of(pair.a, KEY)).path
    }


async def test_two_objects_are_never_mixed(pair, clock):
    await shared(pair, {"a": 0, "b": 0, "c": 0})
    await put(pair.b, KEY, {"a": 1, "b": 0, "c": 0})
    clock.advance(timedelta(milliseconds=1))
    await put(pair.a, KEY, {"a": 0, "b": 0, "c": 1})
    assert await merged(pair) == {KEY: {"a": 0, "b": 0, "c": 1}}


@pytest.mark.long
async def test_a_text_gets_both_sides_lines_and_follows_a_rename(pair, clock):
    await shared(pair, "\n one\ntwo\r\n")
    await put(pair.a, KEY, "\n one\ntwo\r\nfrom a\n")
    await put(pair.a, ("new",), "a\n")
    clock.advance(MINUTE)
    await put(pair.b, KEY, "\n ONE\ntwo\r\n")
    await rename(pair.b, KEY, OTHER)
    await put(pair.b, ("new",), "b\n")
    values = await merged(pair)
    assert values.pop(("new",)).split() == ["b", "a"]
    assert values == {OTHER: "\n ONE\ntwo\r\nfrom a\n"}
    assert [item.kind for item in ok(await pair.a.tidy()).items] == ["reworded"]


@pytest.mark.parametrize("put_is_later", [True, False])
async def test_the_later_of_a_put_and_a_delete_stands(pair, clock, put_is_later):
    await shared(pair, {"n": 0})
    clock.advance(MINUTE)
    await (delete(pair.a, KEY) if put_is_later else put(pair.b, KEY, {"n": 1}))
    clock.advance(MINUTE)
    await (put(pair.b, KEY, {"n": 1}) if put_is_later else delete(pair.a, KEY))
    assert await merged(pair) == ({KEY: {"n": 1}} if put_is_later else {})


@pytest.mark.long
async def test_a_sweep_does_not_take_what_the_other_clone_still_used(pair, clock):
    await shared(pair, {"n": 0}, ttl=10 * MINUTE)
    clock.advance(9 * MINUTE)
    ok(await pair.b.change_values(lambda values: values.renew(KEY), "used"))
    clock.advance(2 * MINUTE)
    await delete(pair.a, KEY)
    assert await merged(pair) == {KEY: {"n": 0}}


@pytest.mark.long
@pytest.mark.parametrize("seed", range(6))
async def test_random_changes_on_two_clones_converge(pair, clock, seed):
    chance, keys = random.Random(seed), [("app", name) for name in "xyz"]
    for _ in range(4):
        for _ in range(6):
            store, (key, to), number = chance.choice(pair[:2]), chance.sample(keys, 2), chance.randrange(3)
            clock.advance(timedelta(seconds=chance.choice([0, 0.5, 3])))
            match chance.choice(["put", "put", "put", "delete", "rename", "correct"]):
                case "put":
                    await put(store, key, {"n": number} if seed % 2 else f"line\n{number}\n")
                case "delete":
                    await delete(store, key)
                case "rename":
                    await rename(store, key, to)
                case "correct" if key in await everything(store):
                    draft = Draft(title="Corrected", body=f'{{"n": {chance.random()}}}')
                    ok(await store.correct((await record_of(store, key)).path, draft))
        ok(await pair.a.sync())
        ok(await pair.b.sync())
        ok(await pair.a.sync())
        assert await everything(pair.a) == await everything(pair.b)
        assert ok(await pair.a.doctor()).healthy and not ok(await pair.a.conflicts())
