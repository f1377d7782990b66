import pytest

import memhtml
from tests.compatibility.releases import Release, install_old, require_old_files


@pytest.fixture(scope="session")
def old(tmp_path_factory):
    require_old_files()
    return install_old(tmp_path_factory.mktemp("release-1.0"))


@pytest.fixture(scope="session")
def new():
    return Release(memhtml.__version__, {})
