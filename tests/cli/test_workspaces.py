"""The commands agree with an agent about the name of the current project's workspace."""

import json
import re

import pytest

from memhtml.testing import temporary_store
from tests.cli.lines import jsonl, write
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


def test_auto_is_the_current_project_wherever_a_workspace_is_taken(run, tmp_path):
    auto, fact = ("--workspace", "auto"), ("--type", "semantic", "--title")
    run("write", *fact, "Elsewhere", "--claim", "Oil is cheap.")
    run("write", *fact, "Filter", "--claim", "The oil filter is old.")
    run("write", *fact, "Written", "--claim", "Oil is due.", *auto)
    run("correct", "areas/inbox/filter.html", "--title", "Corrected", "--claim", "New oil filter.", *auto)
    run("apply", stdin=jsonl(write("Applied", "Oil was bought.", workspace="Auto")))
    session = {"MEMHTML_SESSION": "s"}
    run("session", "put", stdin=jsonl(write("Put", "Oil was spilt.", workspace="auto")), env=session)
    run("session", "commit", "-m", "oil", env=session)
    expected = {f"projects/acme-shop/{name}.html" for name in ("written", "corrected", "applied", "put")}
    assert {file["path"] for file in data(run("list", *auto))["files"]} == expected
    assert {hit["path"] for hit in data(run("search", "oil", *auto))["hits"]} == expected
    assert data(run("export", tmp_path / "vault", *auto))["exported"] == 4
    assert data(run("export", tmp_path / "whole"))["exported"] == 6


def test_a_workspace_that_is_called_auto_is_named_with_a_slash(run):
    run("write", "--title", "Oil", "--type", "semantic", "--claim", "Oil is due.", "--workspace", "auto/")
    assert [file["path"] for file in data(run("list", "--workspace", "auto/"))["files"]] == [
        "projects/auto/oil.html"
    ]


def test_a_terminal_shows_who_wrote_a_record_and_what_it_replaced(run):
    run("write", "--title", "Oil", "--type", "semantic", "--claim", "Oil is due.")
    run("correct", "areas/inbox/oil.html", "--title", "Done", "--claim", "Oil was changed.")
    assert "(replaces archive/" in run("log", terminal=True)
    assert re.search("author .* cli", run("read", "areas/inbox/done.html", terminal=True))
    assert "Ranked without meaning: " in run("search", "oil", terminal=True)


def test_a_promoted_entry_goes_where_the_projects_brief_looks(root, tmp_path, monkeypatch):
    git(tmp_path, "init", "-q", "api")
    git(tmp_path / "api", "remote", "add", "origin", "git@example.com:acme/shop.git")
    monkeypatch.chdir(tmp_path / "api")
    for name in ("lazy", "eager"):
        cli("journal", "put", name, "--type", "decision", "--ref", "query: x", "--body", f"Parse it {name}.")
    path = cli("journal", "promote", "lazy").data["path"]
    assert path.startswith("projects/acme-shop/") and path in cli("brief").data["markdown"]
    assert cli("journal", "promote", "eager", "--workspace", "b").data["path"].startswith("projects/b/")


def test_the_brief_names_a_workspace_that_may_be_the_projects_and_the_command_that_merges_it(run):
    run("write", "--title", "Oil", "--type", "semantic", "--claim", "Oil is due.", "--workspace", "shop")
    brief = data(run("brief"))["markdown"]
    assert "Oil is due." not in brief
    assert data(run(*re.search("`memhtml (.*?)`", brief)[1].split()))["moved"] == 1
    assert "Oil is due." in (brief := data(run("brief"))["markdown"]) and "--merge" not in brief
    [listed] = data(run("workspace", "list"))["workspaces"]
    assert (listed["name"], listed["active"], listed["current"]) == ("acme/shop", 1, True)
    assert re.search(r"\* +acme/shop +1 +0 +acme/shop", run("workspace", "list", terminal=True))
    run("write", "--title", "Gas", "--type", "semantic", "--claim", "Gas is dear.", "--workspace", "other")
    refused = json.loads(run("workspace", "rename", "other", "auto"))
    assert refused["code"] == "ERR_WORKSPACE_EXISTS" and "--merge" in refused["suggestions"][0]
