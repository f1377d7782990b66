import pytest

from memhtml import Store
from tests.support import ok

# The tests of these modules touch no working file, so the long run repeats them on a bare store.
ALSO_BARE = {
    "editing",
    "import",
    "listing",
    "overview",
    "similar",
    "tidy",
    "transact",
    "transaction",
    "workspaces",
}


def pytest_generate_tests(metafunc):
    if metafunc.definition.path.stem.removeprefix("test_") in ALSO_BARE and "bare" in metafunc.fixturenames:
        metafunc.parametrize(
            "bare", [False, pytest.param(True, marks=pytest.mark.long)], ids=["checkout", "bare"]
        )


@pytest.fixture
def bare():
    return False


@pytest.fixture
async def store(tmp_path, bare):
    made = Store(tmp_path / "store")
    ok(await made.init(bare=bare))
    return made
