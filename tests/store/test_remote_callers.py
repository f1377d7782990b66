"""`Store.for_remote_caller`: no project, and with ``read_only`` no change, however it is narrowed afterwards."""

import pytest

from memhtml.effect import Do
from memhtml.failures import PathNotFound, StoreConfined
from tests.store.facts import fact, write
from tests.support import failed, ok


@pytest.mark.parametrize(
    "limited",
    [
        lambda store: store.for_remote_caller(read_only=True).confined_to("bob"),
        lambda store: store.confined_to("bob").for_remote_caller(read_only=True),
        lambda store: store.confined_to("bob").for_remote_caller(read_only=True).for_remote_caller(),
    ],
)
async def test_no_limit_is_lost_by_adding_another(store, limited):
    mine, theirs = [
        await write(store, "Tea", f"{name} likes tea.", workspace=name) for name in ("bob", "ann")
    ]
    reader, tip = limited(store), ok(await store.tip())
    assert reader.project is None and ok(await reader.read(mine)).text == "bob likes tea."
    assert isinstance(failed(await reader.read(theirs)), PathNotFound)
    assert [hit.path for hit in ok(await reader.search("tea")).hits] == [mine]
    for refused in (
        reader.write(fact("New")),
        reader.reinforce(mine, "positive"),
        reader.log(),
        reader.sync(),
    ):
        assert isinstance(failed(await refused), StoreConfined)
    with Do() as fx:
        async with reader.transaction(fx) as tx:
            tx.update(mine, importance=2)
    assert isinstance(fx.failure, StoreConfined)
    assert ok(await store.tip()) == tip and not (store.root / ".memhtml/state.db").exists()
