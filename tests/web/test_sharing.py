"""The page of proposed records."""

import contextlib
import time
from urllib.parse import urlencode

from tests.team_support import Person, claims, everything_in, fact, make_origin
from tests.web.serving import serving
from tests.web.sites import Site
from tests.web.visitors import Page, visit


def test_a_person_shares_what_they_saw_or_keeps_it_private(tmp_path, site):
    origin = make_origin(tmp_path)
    ana = Person(tmp_path, "ana", origin)
    team = Site.do(ana.store.init_team(propose=True)).team
    texts = ["A <b>bold</b> doubt.", "Builds use make.", "Tests run with pytest.", "The retry limit is 3."]
    paths = [Site.do(ana.store.write(fact(text, literal=True))).path for text in texts]
    assert "Share" not in visit(site, "/").texts("nav a")

    with contextlib.chdir(ana.project), serving(ana.store.root) as url:
        here = Site(ana.store, url)
        page = visit(here, "/").follow("Share", "nav")
        assert page.texts(".prose") == texts and f"Everyone who can read {origin}" in page.text(".lead")
        page = page.press("Keep it private").press("Share this")
        assert page.texts(".prose") == texts[2:]
        target, fields = page.form("Share all")
        Site.do(ana.store.edit(paths[2], append="Zebra says so."))
        assert Page(here, target, urlencode(fields)).status == 409
        Site.do(ana.store.edit(paths[2], "Zebra", "Ana"))
        assert visit(here, "/share").press("Share all").texts(".prose") == []

    deadline = time.monotonic() + 60
    while texts[3] not in everything_in(origin):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    Site.do(team.store.sync())  # it waits for the one that the page started
    assert (Site._run(claims(team.store), "test"), Site._run(claims(ana.store), "test")) == (
        texts[1:],
        texts[:1],
    )
    assert "Zebra" not in everything_in(origin)
