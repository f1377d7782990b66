import pytest

from memhtml import Store
from tests.support import ok


@pytest.fixture
async def store(tmp_path):
    made = Store(tmp_path / "store")
    ok(await made.init())
    return made
