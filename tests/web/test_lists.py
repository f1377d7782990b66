"""Finding records and tasks, and coming back to the list."""

import subprocess
import sys

import pytest

from memhtml.record import Draft
from tests.web.sites import Site
from tests.web.visitors import visit


def test_a_search_of_any_type_finds_a_task(site):
    site.write("errands", "Descale", "Descale the samovar.", memory_type="task")
    assert visit(site, "/", q="samovar").texts(".rows h2 a") == ["Descale"]


def test_a_search_shows_its_matches_marked_and_their_total(site):
    filler = "This template was filled in as usual. " * 60
    site.write("pond", "Template", f"{filler}\n\nThe <b> axolotls need cold water.\n\n{filler}")
    page = visit(site, "/", q="axolotl water")
    assert (page.texts(".claim mark"), page.text(".total")) == (["axolotls", "water"], "1 record matches.")
    assert "The <b> axolotls" in page.text(".claim")[:70]
    site.do(site.store.apply(Draft(title=f"Newt {n}", body=f"Newt {n} swims.") for n in range(27)))
    page = visit(site, "/", q="newt")
    assert len(page.texts(".claim")) == 20
    assert page.text("#part") == page.follow("Show more").text(".total") == "27 records match."


def test_a_finished_task_is_found_from_tasks_and_can_be_reopened(site):
    site.write("chores", "Sweep", "Sweep the yard.", memory_type="task")
    page = visit(site, "/tasks", workspace="chores").press("Mark done")
    assert page.texts(".board h3") == [] and page.follow("See the record").text("h1") == "Sweep"
    finished = page.follow("See the finished tasks")
    assert finished.texts(".board h3") == ["Sweep"]
    assert finished.press("Reopen").follow("See the open tasks").texts(".board h3") == ["Sweep"]


@pytest.fixture(scope="module")
def named(site):
    fields = {"tags": ["pottery"], "entities": ["tool:Kiln"], "agent": "claude-code"}
    site.write("workshop", "Firing", "Fire it slowly.", **fields)
    site.write("workshop", "Glaze", "Mix the glaze.", memory_type="task")


@pytest.mark.parametrize(
    ("route", "query", "meant"),
    [
        ("/", {"tag": "#Pottery"}, None),
        ("/", {"tag": "potery"}, "pottery"),
        ("/", {"entity": "kiln"}, "tool:kiln"),
        ("/", {"workspace": "works", "q": "fire"}, "workshop"),
        ("/activity", {"author": "Claude"}, "claude-code"),
        ("/activity", {"workspace": "works"}, "workshop"),
        ("/tasks", {"workspace": "works"}, "workshop"),
    ],
)
def test_a_filter_that_is_nearly_a_name_gets_a_match_or_a_suggestion(site, named, route, query, meant):
    page = visit(site, route, **query)
    if meant:
        assert page.texts(".meant a") == [meant]
        page = page.follow(meant, ".meant")
    assert ("Glaze" if route == "/tasks" else "Firing") in page.texts("main a")


@pytest.mark.parametrize(
    ("action", "button"), [("Correct", "Save"), ("Update", "Save"), ("Archive", "Archive")]
)
def test_a_change_to_a_record_returns_to_the_list_from_which_it_was_opened(site, action, button):
    site.write(action, "Listed", "It is listed.", tags=["mine"])
    listed = visit(site, "/", workspace=action, tag="mine")
    record = listed.follow("Listed").follow("Show the source").follow(action).follow("Cancel")
    assert record.follow("Back to the list").target == listed.target
    page = record.follow(action).press(button, title="Renamed")
    assert page.target.startswith(f"{listed.target}&done=")
    assert page.follow("See the record").text("#text") == "It is listed."


def test_an_address_cannot_name_another_site_to_go_back_to(site):
    path = site.write("away", "Away", "It stays here.")
    page = visit(site, "/update", path=path).press("Save", tags="a", back="//example.com/?x")
    assert page.text("h1") == "Away"


def test_the_commands_that_an_empty_store_offers_work_when_pasted(tmp_path):
    notes, home = tmp_path / "notes", tmp_path / "home"
    for folder in (notes, home):
        folder.mkdir()
    (notes / "tea.md").write_text("Tea is served at four.")
    with Site.started(tmp_path / "it's a store") as site:
        pages = [visit(site, route) for route in ("/", "/browse", "/activity", "/conflicts", "/tasks")]
        lines = list(dict.fromkeys(line for page in pages for line in page.texts("main code")))
        assert len(lines) == 4
        for line in lines:
            line = line.replace("setup claude", "setup claude --dry-run")
            script = f'memhtml() {{ "$0" -m memhtml "$@"; }}; HOME={home}; {line}'
            ran = subprocess.run(
                ["sh", "-c", script, sys.executable], cwd=notes, capture_output=True, check=False
            )
            assert ran.returncode == 0, (line, ran.stdout)
        assert visit(site, "/").texts(".rows .claim") == ["Review the new records.", "Tea is served at four."]
