import shutil

import pytest

from memhtml import Store
from memhtml.effect import run
from tests.access.machines import clone, new_remote, new_store
from tests.store.facts import write
from tests.support import git, ok
from tests.sync.pairs import Pair


@pytest.fixture(scope="session")
def template(tmp_path_factory, isolated):
    """Two stores in step through a remote, which they name by a relative path so that all can be copied."""
    folder = tmp_path_factory.mktemp("template")

    async def make():
        remote = new_remote(folder / "remote.git", "--initial-branch=main", "--template=")
        a = await new_store(folder / "a")
        await write(a, "Limit", "The retry limit is 3.", tags=["ops"], path="areas/limit.html")
        await write(a, "Note", path="areas/note.html")
        git(a.root, "remote", "add", "origin", "../remote.git")
        ok(await a.sync())
        git(clone(remote, folder / "b").root, "remote", "set-url", "origin", "../remote.git")
        # Otherwise the same change in the same second would be one commit, and there would be nothing to merge.
        git(folder / "b", "config", "user.name", "Other")

    run(make())
    return folder


@pytest.fixture
def pair(template, tmp_path):
    folder = shutil.copytree(template, tmp_path / "pair", ignore=shutil.ignore_patterns("*.sample"))
    return Pair(Store(folder / "a"), Store(folder / "b"), folder / "remote.git")
