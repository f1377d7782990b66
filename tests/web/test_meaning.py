"""The pages with search by meaning turned on, by the real model."""

from memhtml import Store
from memhtml.record import Draft
from tests.support import cli
from tests.web.serving import serving
from tests.web.sites import Site
from tests.web.visitors import visit


def test_the_pages_find_by_meaning_and_follow_a_correction(tmp_path):
    store = Store(tmp_path / "store")
    Site.do(store.init())
    facts = {"Garage": "My automobile needs repairs.", "Money": "Quarterly revenue exceeded the forecast."}
    Site.do(store.apply(Draft(title=title, body=body) for title, body in facts.items()))
    assert cli("index", "embed", "--repo", store.root).status == 0
    with serving(store.root) as url:
        site = Site(store, url)
        found = visit(site, "/", q="broken car")
        assert (found.texts(".rows h2 a")[0], found.texts(".rows .claim")[0]) == ("Garage", facts["Garage"])
        found.follow("Garage").follow("Correct").press("Save", body="The puppy chewed my shoes.")
        assert visit(site, "/", q="dog ate footwear").texts(".rows .claim")[0] == "The puppy chewed my shoes."
