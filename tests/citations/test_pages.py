"""The pages show what has become of a record's code."""

from tests.citations.projects import CITE, RETRY
from tests.patience import patient_program
from tests.web.sites import Site
from tests.web.visitors import visit


def test_a_stale_record_is_marked_and_its_fingerprints_are_not_shown(project, tmp_path):
    program = patient_program("memhtml._citations.checking._PATIENCE_SECONDS")
    with Site.started(tmp_path / "store", program=program) as site:
        path = site.write("shop", "Retries", "A call is tried three times.", cites=[CITE])
        assert visit(site, "/record", path=path).texts(".cite") == [f"{CITE} holds at {CITE}"]
        project.write({"src/retry.py": f"\n{RETRY}".replace("30", "45")})
        page = visit(site, "/record", path=path)
        assert f"{CITE} changed, see src/retry.py:7-12" in page.text(".banner.warn")
        assert "Evidence" not in page.texts("dt")
        assert "stale" in visit(site, "/", q="call").texts(".rows .badge")
