"""What only a browser can show: double clicks, Back, scrolling, the direction of text, a restart, and accessibility."""

import os
from pathlib import Path

import pytest

from memhtml import Store
from memhtml.record import Draft
from tests.store.facts import commits
from tests.web.serving import serving
from tests.web.sites import CHROMIUM, Site, Tab

if not CHROMIUM:
    pytest.skip("the web pages are tested in chromium, which is not installed", allow_module_level=True)

AXE = os.environ.get("MEMHTML_TEST_AXE")


def test_a_double_click_saves_once_and_says_so(site, tab):
    tab.open("/correct", path=site.write("double", "Double", "It is one."))
    tab.fill(body="It is two.")
    before = commits(site.store)
    tab.page.dblclick("button.primary", delay=20)
    tab.page.wait_for_selector("#text")
    assert tab.text("[role=status]").startswith("Corrected.") and commits(site.store) == before + 1


def test_back_returns_to_the_same_list_with_controls_that_agree(site, tab):
    site.write("back", "Tagged", "It has a tag.", tags=["here"])
    site.write("back", "Untagged", "It has none.")
    tab.open("/", workspace="back")
    tab.fill(tag="here")
    tab.page.select_option("[name=type]", "semantic")
    tab.press("Search")
    tab.press("Tagged")
    for typed, titles in (
        ({"tag": "here", "type": "semantic"}, ["Tagged"]),
        ({"tag": "", "type": ""}, ["Tagged", "Untagged"]),
    ):
        tab.page.go_back()
        assert (tab.typed("tag", "type"), tab.texts(".rows h2 a")) == (typed, titles)


def test_show_more_and_back_keep_the_place_in_a_list(site, tab):
    for number in range(26):
        site.write("scroll", f"Rung {number}", f"Rung {number} of the ladder holds.")
    tab.open("/", q="ladder")
    tab.press("Show more")
    assert 0 <= tab.page.locator("#row-20").bounding_box()["y"] < tab.page.viewport_size["height"]
    tab.open("/activity", workspace="scroll")
    tab.page.locator(".events a").last.scroll_into_view_if_needed()
    top = tab.page.evaluate("() => scrollY")
    tab.press("Rung 6")
    tab.page.go_back()
    assert top > 1000 and tab.page.wait_for_function("top => Math.abs(scrollY - top) < 2", arg=top)


def test_lines_and_indentation_are_laid_out_and_a_right_to_left_list_has_its_bullets_on_the_right(site, tab):
    config = "$ cat app.yml\nserver:\n  port: 80\n• done\na) next"
    tab.open("/record", path=site.write("layout", "Layout", f"{config}\n\n- שלום\n- עולם\n\nAnd:\n\n- left"))
    assert tab.page.locator("#text p").first.inner_text() == config
    markers, items = (tab.page.locator(f"#text li > {part}").all() for part in (".marker", "div"))
    sides = [
        marker.bounding_box()["x"] > item.bounding_box()["x"]
        for marker, item in zip(markers, items, strict=True)
    ]
    assert sides == [True, True, False]


def test_a_correction_outlasts_a_restart_of_the_server(browser, tmp_path):
    with Site.started(tmp_path / "store") as site:
        tab = Tab(browser, site)
        tab.open("/correct", path=site.write("restart", "Old", "It is old."))
    typed = {"title": "New & more", "body": "Long work.\n\n  #1 of 100%", "reason": "why"}
    tab.fill(**typed)
    tab.page.click("button.primary")
    tab.page.wait_for_selector("[role=alert]")
    assert tab.typed(*typed) == typed
    with serving(site.store.root) as url:
        tab.page.fill("[role=alert] input", url)
        tab.press("Continue there")
        assert tab.typed(*typed) == typed and "#" not in tab.page.url
        tab.press("Save the correction")
    assert [record.text for record in site.do(Store(site.store.root).list()).records] == [typed["body"]]


@pytest.mark.long
@pytest.mark.skipif(not AXE, reason="MEMHTML_TEST_AXE does not hold the path of axe-core's axe.min.js")
@pytest.mark.parametrize(("scheme", "width"), [("light", 1100), ("dark", 375)])
def test_axe_core_finds_nothing_serious_on_any_page(browser, site, scheme, width):
    wide = "word " * 40
    text = f"It is *red*.\n\n# Part\n\n- `a` [[b]]\n\n```sh\n{wide}\n```\n\n| a |\n|---|\n| {wide.replace(' ', '')} |"
    old, new = (
        site.write(scheme, hue, f"The colour of the door is {hue}.", tags=["a"]) for hue in ("red", "blue")
    )
    site.write(scheme, "Task", "Do it.", memory_type="task", due_at="2001-01-01")
    fixed = site.do(site.store.correct(site.write(scheme, "Rich", "It was."), Draft(title="Rich", body=text)))
    undone = site.do(site.store.update(fixed.path, importance=2)).commit_sha
    site.do(site.store.undo(undone))
    pages = [
        *(
            (route, {"workspace": scheme})
            for route in ("/", "/activity", "/conflicts", "/tasks", "/browse", "/sync")
        ),
        *((route, {"path": fixed.path}) for route in ("/record", "/correct", "/update", "/archive")),
        *((route, {"commit": undone}) for route in ("/undo", "/change")),
        ("/", {"q": "door"}),
        ("/tidy", {}),
        ("/edit", {"path": fixed.path}),
        ("/", {"workspace": scheme[:3]}),
        ("/restore", {"path": fixed.archived_path}),
        ("/settle", {"newer": new, "older": old}),
        ("/record", {"path": "areas/none.html"}),
    ]
    tab, source = (
        Tab(browser, site, color_scheme=scheme, viewport={"width": width, "height": 700}),
        Path(AXE).read_text(),
    )
    found = []
    for route, query in pages:
        tab.open(route, **query)
        tab.page.evaluate(source)
        report = tab.page.evaluate("() => axe.run({resultTypes: ['violations'], preload: false})")
        assert report["passes"]
        serious = (rule for rule in report["violations"] if rule["impact"] in ("serious", "critical"))
        found += [(route, rule["id"], rule["nodes"][0]["html"]) for rule in serious]
    assert found == []
