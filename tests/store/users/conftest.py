import pytest

from memhtml.store import Stores


@pytest.fixture
def stores(tmp_path):
    with Stores(tmp_path / "users") as made:
        yield made
