import pytest

from tests.durable.kit import opened
from tests.durable.postgres import postgres  # noqa: F401


@pytest.fixture(params=["sqlite", "postgres"])
def path(request, tmp_path):
    """Where a store is: a file, or ``URL#SCHEMA``. A test that uses it runs on both databases."""
    if request.param == "sqlite":
        return tmp_path / "state.db"
    return request.getfixturevalue("postgres").schema()


@pytest.fixture
async def state(path):
    async with await opened(path) as store:
        yield store


@pytest.fixture
async def rival(state, path):
    """A second store on the same file. It shares nothing with the first, as if in another process."""
    async with await opened(path) as store:
        yield store
