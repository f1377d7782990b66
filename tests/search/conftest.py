import pytest

from memhtml.search._text import bm25 as _bm25
from tests.search.stores import Shelf


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path / "my störe?#")


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """Runs a test again as if the store were so large that FTS5 has to make a shortlist."""
    if request.param == "large":
        monkeypatch.setattr(_bm25, "_READ_ALL", 0)
