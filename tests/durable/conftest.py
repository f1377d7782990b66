import pytest

from tests.durable.kit import opened


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.db"


@pytest.fixture
async def state(path):
    async with await opened(path) as store:
        yield store


@pytest.fixture
async def rival(state, path):
    """A second store on the same file. It shares nothing with the first, as if in another process."""
    async with await opened(path) as store:
        yield store
