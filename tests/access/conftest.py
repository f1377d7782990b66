import pytest

from tests.access.machines import new_store
from tests.store.facts import write


@pytest.fixture
async def store(tmp_path):
    return await new_store(tmp_path / "store")


@pytest.fixture
async def path(store):
    return await write(store)
