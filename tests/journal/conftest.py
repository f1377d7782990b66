import time

import pytest

from memhtml.journal import Journal
from tests.support import git


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal")


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """A git repository that is the current directory, with a state directory of its own."""
    root = tmp_path / "orchard"
    git(tmp_path, "init", "-q", "orchard")
    monkeypatch.chdir(root)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return root


@pytest.fixture
def set_clock(monkeypatch):
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: seconds)
