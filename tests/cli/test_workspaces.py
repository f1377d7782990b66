"""The commands agree with an agent about the name of the current project's workspace."""

import json
import re

import pytest

from memhtml.testing import temporary_store
from tests.support import cli, git


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in a clone of acme/shop, which has a CLAUDE.md."""
    git(tmp_path, "init", "-q", "shop")
    git(tmp_path / "shop", "remote", "add", "origin", "git@example.com:acme/shop.git")
    (tmp_path / "shop/CLAUDE.md").write_text("- The retry limit is 3.\n")
    monkeypatch.chdir(tmp_path / "shop")
    with temporary_store() as store:
        yield lambda *words, **options: cli(*words, "--repo", store.root, **options).stdout


def data(output):
    return json.loads(output)["data"]


def test_auto_is_the_current_project_for_import_log_and_conflicts(run):
    assert data(run("import", "CLAUDE.md", "--workspace", "auto"))["warnings"] == []
    assert "The retry limit is 3." in data(run("brief"))["markdown"]
    rival = ("--title", "Limit", "--type", "semantic", "--claim", "The retry limit is 5.")
    run("write", *rival, "--workspace", "acme/shop")
    assert len(data(run("log", "--workspace", "auto"))["changes"]) == 2
    assert len(data(run("conflicts", "--workspace", "auto"))["conflicts"]) == 1


def test_an_import_warns_if_the_projects_agent_would_not_see_its_notes(run, tmp_path):
    def warnings(path, workspace):
        return data(run("import", path, "--workspace", workspace, "--dry-run"))["warnings"]

    (tmp_path / "elsewhere.md").write_text("Deploys go out on Tuesdays.")
    [warning] = warnings("CLAUDE.md", "shop")
    assert "acme/shop" in warning["reason"] and "git config memhtml.workspace shop" in warning["reason"]
    assert warnings("CLAUDE.md", "Acme-Shop") == warnings(tmp_path / "elsewhere.md", "shop") == []
    git(tmp_path / "shop", "config", "memhtml.workspace", "shop")
    assert warnings("CLAUDE.md", "shop") == []


def test_auto_stays_a_name_for_the_commands_of_the_first_release(run, caplog):
    written = run(
        "write", "--title", "Oil", "--type", "semantic", "--claim", "Oil is due.", "--workspace", "auto"
    )
    assert data(written)["path"] == "projects/auto/oil.html" and "projects/auto/" in caplog.text


def test_a_terminal_shows_who_wrote_a_record_and_what_it_replaced(run):
    run("write", "--title", "Oil", "--type", "semantic", "--claim", "Oil is due.")
    run("correct", "areas/inbox/oil.html", "--title", "Done", "--claim", "Oil was changed.")
    assert "(replaces archive/" in run("log", terminal=True)
    assert re.search("author .* cli", run("read", "areas/inbox/done.html", terminal=True))
    assert "Ranked without meaning: " in run("search", "oil", terminal=True)
