"""What Activity, a record's history and the conflicts say is what happened."""

from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest

from memhtml.record import Draft, Edge
from memhtml.testing import Clock
from tests.store.facts import commit_by_hand, html_of
from tests.support import git, ok
from tests.web.sites import Site
from tests.web.visitors import visit


def rivals(site, workspace, thing="door"):
    return [
        site.write(workspace, f"{thing} {hue}", f"The colour of the {thing} is {hue}.", agent=f"{hue}-agent")
        for hue in ("red", "blue")
    ]


def place(page):
    query = parse_qs(urlsplit(page.target).query)
    return urlsplit(page.target).path, {name: value for name, [value] in query.items() if name != "done"}


def test_archiving_and_restoring_a_superseded_record_keeps_the_edge_to_it(site):
    old = site.write("edge", "B", "It was first.")
    site.write("edge", "A", "It came after.", links=[Edge("supersedes", f"/{old}")])
    page = visit(site, "/archive", path=old).press("Archive it").follow("Restore").press("Restore it")
    assert page.texts(".incoming text") == ["supersedes this", "A"]


def test_restoring_the_old_version_of_a_corrected_fact_shows_a_conflict(site):
    path = site.write("revived", "Deploys", "We deploy by hand.")
    fixed = site.do(site.store.correct(path, Draft(title="Robots", body="A pipeline ships each merge.")))
    page = visit(site, "/restore", path=fixed.archived_path).press("Restore it")
    assert "in conflict with Robots" in page.text(".banner.bad")
    assert sorted(visit(site, "/conflicts", workspace="revived").texts(".sides h2")) == ["Deploys", "Robots"]


def test_an_undone_change_is_marked_until_its_undo_is_undone_and_then_its_conflict_is_back(site):
    rivals(site, "undone")
    written = site.tip()
    page = visit(site, "/activity", workspace="undone").follow("Undo").press("Undo the change")
    assert page.text(".undid") == "This undid write door blue."
    assert page.texts(".taken-back .events a") == ["door blue"] and page.texts(".taken-back .button") == []
    assert page.follow("write door blue").text(".undone") == "undone"
    assert page.follow("door blue", ".events").texts(".timeline .taken-back .badge") == ["written", "undone"]
    form = visit(site, "/undo", commit=written)
    assert "undone already" in form.text("[role=status]") and form.texts("main button") == []
    assert visit(site, "/conflicts", workspace="undone").texts(".sides") == []
    page = page.follow("Undo this").press("Undo the change")
    assert page.texts(".taken-back .events .badge") == ["archived"]
    assert visit(site, "/conflicts", workspace="undone").texts(".sides h2") == ["door blue", "door red"]


def test_a_change_is_marked_as_undone_on_a_later_page_too(site):
    for number in range(2):
        site.write("paged", f"Note {number}", f"Note {number} holds.")
    first, cursor = site.do(site.store.log(limit=2)).changes[1], site.do(site.store.log(limit=1)).next_cursor
    site.do(site.store.undo(first.commit_sha))
    assert visit(site, "/activity", workspace="paged", cursor=cursor).texts(".taken-back .events a") == [
        "Note 0"
    ]
    assert "undone already" in str(site.attempt(site.store.undo(first.commit_sha)))


def test_the_changes_that_block_an_undo_grow_fewer_until_it_can_be_made(site):
    path = site.write("blockers", "First", "It came first.")
    page = visit(site, "/activity", workspace="blockers").follow("Undo")
    for importance in (2, 3):
        site.do(site.store.update(path, importance=importance))
    site.do(site.store.correct(path, Draft(title="Second", body="It came second.")))
    page = page.press("Undo the change", reason="wrong")
    for left in (3, 2, 1):
        assert len(page.texts(".blockers > li")) == left
        page = page.follow("Undo", ".blockers").press("Undo the change").press("Undo the change")
    assert site.active("blockers") == () and place(page) == ("/activity", {"workspace": "blockers"})
    assert page.texts(".reason") == ["wrong"]


@pytest.mark.parametrize("has_id", [True, False])
def test_a_link_in_activity_leads_to_its_record_after_another_has_taken_the_path(site, has_id):
    workspace = f"taken-{has_id}".lower()
    path = f"projects/{workspace}/first.html"
    if has_id:
        site.write(workspace, "First", "First holds.")
        site.do(site.store.archive(path))
    else:
        commit_by_hand(site.store, {path: html_of("First")})
        git(site.store.root, "mv", path, path.replace("first", "moved"))
        git(site.store.root, "commit", "-qm", "Move it")
    site.write(workspace, "Second", "Second holds.", path=path)
    page = visit(site, "/activity", workspace=workspace)
    assert page.follow("First", ".rows > li:last-child").text("h1") == "First"
    assert page.follow("Second").text("h1") == "Second"


def test_a_large_change_is_counted_truly_and_shown_whole_by_pages(site, tmp_path):
    for verb in ("holds", "failed"):
        for number in range(60):
            (tmp_path / f"{number}.md").write_text(f"# Note {number} {verb}\n\nNumber {number} {verb} today.")
        site.do(site.store.import_files(tmp_path, workspace="sixty"))
    page = visit(site, "/activity", workspace="sixty")
    assert page.texts(".others") == 2 * ["And 55 more in this change"]
    first = page.follow("And 55 more")
    pages = [first, first.follow("Next page")]
    assert "60 things" in first.text(".lead") and pages[1].texts(".pager a") == ["Previous page"]
    assert [kind for page in pages for kind in page.texts(".events .badge")] == 60 * ["corrected"]
    titles = [title for page in pages for title in page.texts(".events a")]
    assert sorted(titles) == sorted(f"Note {number} failed" for number in range(60))


def test_a_history_says_who_changed_which_edge_or_field_of_which_record_and_why(site):
    older, newer = rivals(site, "told")
    other = site.write("told", "Frame", "It holds the door.")
    site.do(site.store.link(newer, "part_of", other), "linker")
    site.do(site.store.update(newer, aliases=["portal"]), "labeller")
    week = visit(site, "/activity", workspace="told").follow("Last 7 days")
    assert "since=" in week.target and week.text(".changed") == "Changed: aliases"
    visit(site, "/conflicts", workspace="told").press("Keep the newer", reason="I looked")
    page = visit(site, "/record", path=newer)
    events = page.texts(".timeline > li")
    assert page.texts(".timeline .author") == ["web", "web", "labeller", "linker", "blue-agent", "red-agent"]
    assert all("I looked" in event for event in events[:2])
    assert "Aliases portal" in events[2] and f"Edges part of {other}" in events[3]
    assert f"contradicts {older}" in page.texts("del")
    assert page.texts(".about") == 2 * ["The colour of the door is red."]
    assert page.follow("is red", ".about").text("h1") == "door red"


def test_a_conflict_deep_in_a_long_note_shows_the_sentence(site):
    filler = "\n\n".join(f"Step {number} is done by hand." for number in range(200))
    site.write("deep", "Runbook", f"{filler}\n\nThe port of the proxy is 80.")
    site.write("deep", "Proxy", "The port of the proxy is 443.")
    pair = {"newer": "projects/deep/proxy.html", "older": "projects/deep/runbook.html"}
    pages = [visit(site, route, workspace="deep") for route in ("/conflicts", "/tidy")]
    for page in (*pages, visit(site, "/settle", **pair)):
        assert page.texts(".disputed") == ["The port of the proxy is 80."]
        assert page.texts(".disputed + p a") == ["edit the note"]


async def test_a_byline_and_a_conflict_give_the_time_of_writing(site):
    for day, hue in ((1, "red"), (2, "blue")):
        with Clock(datetime(2020, 3, day, 12, tzinfo=UTC)):
            draft = Draft(title=hue, body=f"The colour of the gate is {hue}.", workspace="dated", author=hue)
            ok(await site.store.write(draft))
    ok(await site.store.update("projects/dated/red.html", importance=9))
    page = visit(site, "/conflicts", workspace="dated")
    newer, older = (datetime(2020, 3, day, 12, tzinfo=UTC).astimezone() for day in (2, 1))
    assert page.texts(".label") == [
        f"{side} · written {at.day} Mar 2020, {at:%H:%M:%S}"
        for side, at in (("newer", newer), ("older", older))
    ]
    assert page.texts(".written")[1] == f"by red, {older.day} Mar 2020, {older:%H:%M}"
    assert "changed" in page.texts(".sides .meta")[1]


def test_since_a_day_means_since_midnight_in_the_stated_zone(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "PST8")
    with Site.started(tmp_path / "store") as site:
        for title, at in (("Evening", "2031-03-02T07:59:00Z"), ("Night", "2031-03-02T08:01:00Z")):
            monkeypatch.setenv("GIT_COMMITTER_DATE", at)
            site.write(None, title, f"{title} holds.")
        page = visit(site, "/activity", since="2031-03-02")
        assert (page.texts(".events a"), page.texts(".change time")) == (["Night"], ["2 Mar 2031, 00:01"])
        assert "PST (UTC-08:00)" in page.text("footer")


def test_settling_or_undoing_returns_to_the_same_page_of_the_same_list(site):
    doors = (f"The colour of door {door} is {hue}." for door in "ABCDEFGHIJKL" for hue in ("red", "blue"))
    for number, claim in enumerate(doors):
        site.write("doors", f"Door {number}", claim)
    page = visit(site, "/conflicts", workspace="doors").follow("Next page").press("Keep both")
    assert (
        place(page) == ("/conflicts", {"workspace": "doors", "page": "2"}) and len(page.texts(".sides")) == 1
    )
    assert place(page.follow("Undo this").press("Undo the change")) == place(page)
    second = visit(site, "/activity", workspace="doors", author="agent").follow("Older changes")
    assert place(second.follow("Undo").follow("Cancel")) == place(second)
    last = visit(site, "/conflicts", workspace="doors", page=2).press("Keep both").press("Keep both")
    assert len(last.texts(".sides")) == 10
    site.write("quiet", "Old", "It is old.")
    cursor = site.tip()
    page = visit(site, "/activity", workspace="quiet", cursor=cursor)
    assert place(page.follow("Undo").press("Undo the change")) == place(page)
