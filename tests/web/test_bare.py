"""The pages of a store that has no working tree."""

from memhtml import Store
from tests.web.serving import serving
from tests.web.sites import Site
from tests.web.visitors import visit


def test_every_page_opens_and_a_form_commits(tmp_path):
    Site.do((store := Store(tmp_path)).init(bare=True))
    with serving(tmp_path) as url:
        site = Site(store, url)
        site.write("chores", "Sweep", "Sweep the yard.", memory_type="task")
        done = visit(site, "/tasks", workspace="chores").press("Mark done")
        assert done.follow("See the finished tasks").texts(".board h3") == ["Sweep"]
        record = done.follow("See the record")
        assert record.text("h1") == "Sweep"
        for route in ("/", "/activity", "/conflicts", "/tidy", "/sync"):
            assert visit(site, route).status == 200, route
        assert visit(site, "/record-history", path="projects/chores/tasks/sweep.html").status == 200
