"""Short ways to put and read values under keys."""

from tests.support import ok


async def put(store, key, value, **options):
    """Gives the tip afterwards."""
    ok(await store.change_values(lambda values: values.put(key, value, **options), "a value"))
    return ok(await store.tip())


async def delete(store, key):
    ok(await store.change_values(lambda values: values.delete(key), "a value", operation="delete"))


async def rename(store, key, to):
    ok(await store.change_values(lambda values: values.rename(key, to), "a value", operation="rename"))


async def record_of(store, key):
    return ok(await store.read_values(lambda values: values.get(key))).record


async def value_of(store, key):
    found = ok(await store.read_values(lambda values: values.get(key)))
    return found and found.value


async def everything(store):
    """Each value by its key. No key may have two active records."""
    found = ok(
        await store.read_values(lambda values: {key: values.get(key).value for key in values.keys(())})
    )
    assert len(found) == sum(bool(record.key) for record in ok(await store.list(limit=1000)).records)
    return found
