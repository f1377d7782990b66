"""A plain repository's layout is read from its files, and is what git would say."""

import pytest

from memhtml import Store
from memhtml._core.git import layout
from memhtml._core.git.process import attempt
from memhtml.failures import GitUnavailable
from memhtml.record import Draft
from tests.session.kit import leave_it_to_git
from tests.support import failed, git, ok


@pytest.mark.parametrize("bare", [False, True])
def test_a_plain_layout_is_the_one_that_git_gives(tmp_path, bare):
    git(tmp_path, "init", "-q", *(["--bare"] if bare else []), "--object-format=sha1", "store")
    (root := tmp_path / "link").symlink_to("store")
    is_reftable = any(root.rglob("reftable"))
    asked = None if is_reftable else ok(attempt("rev-parse", layout._asked_layout, root, bare))
    assert ok(attempt("rev-parse", layout._plain_layout, root, bare)) == asked


@pytest.mark.parametrize(
    "lines", ["[core]\nbare\n", "[core]\nworktree = /\n", "[include]\npath = more\n", "[extensions]\n"]
)
def test_a_setting_that_may_change_the_layout_is_left_to_git(tmp_path, lines):
    git(tmp_path, "init", "-q")
    with (tmp_path / ".git/config").open("a") as config:
        config.write(lines)
    assert ok(attempt("rev-parse", layout._plain_layout, tmp_path, False)) is None


async def test_an_old_git_is_refused_before_it_is_run_in_a_store(memhtml_store, tmp_path, monkeypatch):
    git(tmp_path, "clone", "-q", memhtml_store.root, "clone")
    (tmp_path / "git").write_text(
        '#!/bin/sh\ncase "$*" in *version) echo git version 2.34.1;; *) exit 1;; esac\n'
    )
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    leave_it_to_git(monkeypatch)
    failure = failed(await Store(tmp_path / "clone").write(Draft(title="T", claim="It holds.")))
    assert type(failure) is GitUnavailable and "2.34.1 is too old" in str(failure)
