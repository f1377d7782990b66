import pytest

from tests.search.stores import Shelf


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path / "my störe?#")
