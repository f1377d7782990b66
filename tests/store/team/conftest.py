import pytest

from tests.team_support import Person, make_origin


@pytest.fixture
def origin(tmp_path):
    return make_origin(tmp_path)


@pytest.fixture
async def ana(tmp_path, origin):
    """She has started the team's memory."""
    return await Person(tmp_path, "ana", origin).start()
