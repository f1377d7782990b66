import pytest

from memhtml import Store
from tests.citations.projects import RETRY, Project
from tests.support import ok


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A repository with ``src/retry.py``, which is the current folder."""
    made = Project.new(tmp_path / "shop", {"src/retry.py": RETRY, "README.md": "# Shop\n"})
    monkeypatch.chdir(made.top)
    return made


@pytest.fixture
async def store(tmp_path, project):
    made = Store(tmp_path / "store")
    ok(await made.init())
    return made
