import pytest

from tests.support import cli


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A new store, which MEMHTML_ROOT names."""
    monkeypatch.setenv("MEMHTML_ROOT", str(tmp_path / "store"))
    assert cli("init").data["created"]
    return tmp_path / "store"
