"""The pages in a project whose team was joined."""

import contextlib

import pytest

from tests.team_support import FOLDER, Person, claims, fact, make_origin
from tests.web.serving import serving
from tests.web.sites import Site
from tests.web.visitors import visit


@pytest.mark.long
def test_the_pages_show_both_stores_and_change_the_right_one(tmp_path):
    ana = Person(tmp_path, "ana", make_origin(tmp_path))
    team = Site.do(ana.store.init_team()).team.store
    for store, limit in ((ana.store, 5), (team, 3)):
        Site.do(store.write(fact(f"The retry limit is {limit}.", title="Limit")))
        Site.do(store.write(fact(f"Review part {limit}.", title="Review", memory_type="task")))

    def held(store):
        return Site._run(claims(store), "test")

    with contextlib.chdir(ana.project), serving(ana.store.root) as url:
        site = Site(ana.store, url)
        assert visit(site, "/").texts(".rows .store") == ["personal", "team"] * 2
        hits = visit(site, "/", q="retry 3", type="semantic")
        assert hits.texts(".rows .store") == ["team", "personal"]
        assert "by agent for Ana" in hits.texts(".rows .written")[0]
        choice = visit(site, "/record", path=f"{FOLDER}/limit.html")
        assert choice.texts("main li") == [f"personal:{FOLDER}/limit.html", f"team:{FOLDER}/limit.html"]
        assert sorted(visit(site, "/activity-log").texts(".change .store")) == ["personal"] * 2 + ["team"] * 2
        assert visit(site, "/sync").texts(".store-name") == ["The personal store", "The team store"]
        for route in ("/browse", "/tidy", "/conflicts", "/activity-chart", "/sync-status"):
            assert visit(site, route, store="team").status == 200, route

        record = hits.follow("Limit")
        assert "in the personal store" in record.text(".banner.bad")
        assert "written" in visit(site, "/record-history", path=f"team:{FOLDER}/limit.html").text(".timeline")
        edited = record.follow("Edit").press("Save the edit", body="The retry limit is 4.")
        assert "The retry limit is 4." in held(team) and "The retry limit is 5." in held(ana.store)
        edited.follow("Undo this").press("Undo the change")
        assert "The retry limit is 3." in held(team)

        ours = visit(site, "/record", path=f"team:{FOLDER}/limit.html")
        ours.follow("Update").press("Save the changes", pinned="True")
        assert Site.do(team.read(f"{FOLDER}/limit.html")).pinned
        visit(site, "/tasks").press("Mark done")
        states = [
            Site.do(store.read(f"{FOLDER}/tasks/review.html")).task_status for store in (ana.store, team)
        ]
        assert states == ["done", "todo"]
        visit(site, "/conflicts").press("Keep the newer")
        assert sum("retry" in claim for claim in held(team) + held(ana.store)) == 1


@pytest.mark.long
def test_what_was_typed_for_a_personal_record_stays_personal(tmp_path):
    ana = Person(tmp_path, "ana", make_origin(tmp_path))
    team = Site.do(ana.store.init_team()).team.store
    with contextlib.chdir(ana.project), serving(ana.store.root) as url:
        for store, name in ((ana.store, "personal"), (team, "team")):
            path = Site.do(store.write(fact(f"An old {name} fact."))).path
            form = visit(Site(ana.store, url), "/correct", path=path)
            Site.do(store.archive(path))
            form.press("Save", body=f"A new {name} fact.").press("Save as a new record")
            assert Site._run(claims(store), "test") == [f"A new {name} fact."]


@pytest.mark.long
def test_the_pages_mark_an_outdated_copy_and_can_keep_it(tmp_path):
    ana = Person(tmp_path, "ana", make_origin(tmp_path))
    team = Site.do(ana.store.init_team()).team.store
    for store in (ana.store, team):
        path = Site.do(store.write(fact("Deploys go out on Fridays."))).path
    archived = Site.do(team.archive(path)).to
    with contextlib.chdir(ana.project), serving(ana.store.root) as url:
        site = Site(ana.store, url)
        assert visit(site, "/", q="deploys").texts(".rows .badge.bad") == ["outdated"]
        visit(site, "/tidy").press("Keep: it still holds")
        assert visit(site, "/", q="deploys").texts(".rows .badge.bad") == []
    assert Site.do(ana.store.read(path)).kept and not Site.do(team.read(archived)).kept
