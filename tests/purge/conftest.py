import os

import pytest

from tests.sync.conftest import pair, template

__all__ = ["pair", "template"]


@pytest.fixture(autouse=True)
def credentials_are_let_in(tmp_path_factory, monkeypatch):
    """What these tests purge is a credential, which a store takes only if it is asked to."""
    config = tmp_path_factory.mktemp("config") / "gitconfig"
    config.write_text(f"[include]\npath = {os.environ['GIT_CONFIG_GLOBAL']}\n[memhtml]\nsecrets = warn\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
