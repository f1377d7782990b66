import pytest

from memhtml import Store
from memhtml.effect import run
from tests.mcp.http.serving import serving
from tests.support import git, ok


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One server for a module's tests, on a bare store. It runs in a project, of which it must show nothing."""
    folder = tmp_path_factory.mktemp("served")
    git(folder, "init", "-q", "servers-project")
    (folder / "servers-project/retry.py").write_text("LIMIT = 3\n")
    ok(run((store := Store(folder / "store")).init(bare=True)))
    flags = ("--verbose", "--allow-host", "Memory.Example.com")
    with serving(store.root, *flags, cwd=folder / "servers-project") as server:
        server.store, server.root = store, store.root
        yield server
    assert "memhtml_" not in server.said
