"""What was typed is never lost, a form that is sent twice acts once, and each refusal leaves a way to finish."""

import hashlib
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from memhtml.record import Draft, Edge
from tests.store.facts import commits
from tests.support import git
from tests.web.visitors import Page, ask, visit

TOKEN = "ghp_" + hashlib.sha1(b"made up").hexdigest()[:36]


def test_a_correction_of_one_word_keeps_an_imported_notes_claim_labels_facets_and_edges(site, tmp_path):
    head = "---\naliases: [quokka]\nconfidence: 0.7\nowner: Ada\n---\n"
    (tmp_path / "0001-use-mysql.md").write_text(
        "# 1. Use MySQL\n\n## Status\n\nAccepted\n\n## Decision\n\nUse MySQL."
    )
    (tmp_path / "0002-use-postgres.md").write_text(
        f"{head}# 2. Use Postgres\n\nDate: 2017-06-30\n\n## Status\n\nAccepted\n\n## Context\n\nIt is slow.\n\n"
        "## Decision\n\nWe will use Postgres."
    )
    site.do(site.store.import_files(tmp_path, workspace="adr"))
    first, second = site.active("adr")
    site.do(site.store.link(second.path, "supersedes", first.path))
    site.do(site.store.update(second.path, confidence=0.7))
    old = site.do(site.store.read(second.path))
    assert old.claim == "We will use Postgres." and old.aliases == ("quokka",) and old.facets
    visit(site, "/correct", path=old.path).press("Save", body=old.text.replace("slow", "small"))
    [new] = (record for record in site.active("adr") if "It is small" in record.text)
    kept = ("claim", "aliases", "confidence", "facets")
    assert [getattr(new, name) for name in kept] == [getattr(old, name) for name in kept]
    assert Edge("supersedes", f"/{first.path}") in new.links
    assert visit(site, "/", q="quokka").texts(".rows h2 a") == [new.title]


def test_a_correction_keeps_the_indentation_of_its_first_line(site):
    typed = "    def retry():\n        return 3\n\nThat is the limit."
    visit(site, "/correct", path=site.write("indent", "Retry", "It is 2.")).press("Save", body=typed)
    [record] = site.active("indent")
    assert (record.text, record.claim) == (typed, "That is the limit.")
    form = visit(site, "/correct", path=record.path)
    form.press("Save", body=form.form("Save")[1]["body"].replace("3", "4"))
    assert site.active("indent")[0].text == typed.replace("3", "4")


def test_a_new_title_alone_is_saved_with_its_reason(site):
    path = site.write("titled", "Old", "The text stays.\n\nAll of it.")
    page = visit(site, "/correct", path=path).press("Save", title="New", reason="clearer")
    assert (page.text("h1"), page.text(".reason"), page.texts("ins")) == ("New", "clearer", ["New"])
    assert "Nothing was different" in page.follow("Correct").press("Save").text("[role=status]")


@pytest.mark.parametrize("action", ["correct", "update", "archive", "undo", "settle"])
def test_a_form_that_is_sent_twice_acts_once_and_says_so_both_times(site, action):
    older, newer = (site.write(action, hue, f"The colour of the door is {hue}.") for hue in ("red", "blue"))
    page = visit(site, f"/{action}", path=newer, commit=site.tip(), newer=newer, older=older)
    button = {"archive": "Archive", "undo": "Undo", "settle": "Keep both"}.get(action, "Save")
    target, fields = page.form(
        button, **{"correct": {"body": "It is open."}, "update": {"tags": "a"}}.get(action, {})
    )
    before = commits(site.store)
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda _: Page(site, target, urlencode(fields)), range(2)))
    assert commits(site.store) == before + 1
    assert all("Undo this" in answer.text("[role=status]") for answer in answers)


def test_the_same_change_can_be_made_again_from_a_new_form(site):
    path = site.write("again", "Again", "It comes and goes.")
    for _ in range(2):
        page = visit(site, "/archive", path=path).press("Archive it")
        assert site.active("again") == ()
        page.follow("Undo this").press("Undo the change")


def test_an_update_keeps_the_items_that_an_agent_added_or_removed_meanwhile(site):
    path = site.write("both", "Tagged", "It has tags.", tags=["old", "stale", "wrong"])
    form = visit(site, "/update", path=path)
    site.do(site.store.update(path, tags=["old", "wrong", "theirs"]))
    form.press("Save", tags="old\nstale\nmine")
    assert set(site.active("both")[0].tags) == {"old", "mine", "theirs"}
    form = visit(site, "/update", path=path)
    site.do(site.store.update(path, importance=2, tags=["later"]))
    refused = form.press("Save", importance="9", tags="old\nmine\ntheirs\nmore")
    assert refused.status == 409
    refused.press("Save")
    assert [(record.importance, {*record.tags}) for record in site.active("both")] == [(9, {"more", "later"})]


@pytest.mark.parametrize("way", ["Restore it and save", "Save as a new record"])
def test_a_correction_of_a_record_that_was_archived_meanwhile_can_be_finished(site, way):
    workspace = way.split()[0].lower()
    path = site.write(workspace, "Limit", "The limit is 1.", tags=["kept"])
    form = visit(site, "/correct", path=path)
    site.do(site.store.archive(path))
    site.write(workspace, "Limit", "A stranger has its path.")
    refused = form.press("Save", body="The limit is 2.")
    assert "this record is archived" in refused.text("[role=alert]")
    assert refused.press(way).text("#text") == "The limit is 2."
    found = {record.text: record.tags for record in site.active(workspace)}
    assert found == {"A stranger has its path.": (), "The limit is 2.": ("kept",)}


def test_a_form_of_an_earlier_run_is_given_back(site):
    path = site.write("earlier", "Earlier", "It stays.")
    target, fields = visit(site, "/correct", path=path).form("Save", body="Long <work>.", reason="why")
    answer = ask(site, target, urlencode(fields), prefix="/an-earlier-key")
    assert (
        answer.status == 403 and site.key not in answer.text and site.active("earlier")[0].text == "It stays."
    )
    assert set(re.findall(r"\n(.*)</textarea>", answer.text)) == {"Earlier", "Long &lt;work&gt;.", "why"}


def test_refusals_are_in_a_readers_words(site):
    path = site.write("worded", "Task", "Do it.", memory_type="task")
    form = visit(site, "/update", path=path)
    pages = {
        "Importance must be a whole number, and is 'high'.": form.press("Save", importance="high"),
        "Due ": form.press("Save", due_at="soon"),
        "The text seems to hold a GitHub token": visit(site, "/correct", path=path).press("Save", body=TOKEN),
        "with the Records page": visit(site, "/record", path="areas/none.html"),
        "with the Activity page": visit(site, "/undo", commit="none"),
    }
    for expected, page in pages.items():
        said = page.text("[role=alert]")
        assert expected in said and not re.search(r"`|\w_\w|--", said), said


def test_a_stored_credential_gets_all_of_the_advice(site):
    git(site.store.root, "config", "memhtml.secrets", "warn")
    page = visit(site, "/correct", path=site.write("leak", "Key", "It is safe.")).press(
        "Save", body=f"Use {TOKEN}."
    )
    git(site.store.root, "config", "--unset", "memhtml.secrets")
    assert "GitHub token. If it is real, rotate it." in page.text("[role=status]")
    [record] = site.active("leak")
    assert page.text("[role=status] code") == f"memhtml purge {record.path} --repo {site.store.root}"


@pytest.mark.parametrize("way", ["Save the correction", "Save as a new record"])
def test_a_correction_keeps_the_markup_of_a_record_that_was_written_as_html(site, way):
    html = (
        '<p><mark>The kiln fires at <data value="9">nine</data> on Monday.</mark></p>'
        "<table><tbody><tr><td>Cone</td><td><em>six</em></td></tr></tbody></table>"
        f"<dl><dt>owner</dt><dd>{way}</dd></dl>"
    )
    workspace = f"kiln-{len(way)}"
    site.do(site.store.write(Draft(title="Kiln", article_html=html, workspace="first-" + workspace)))
    path = site.do(site.store.write(Draft(title="Kiln", article_html=html, workspace=workspace))).path
    form = visit(site, "/correct", path=path)
    body = form.form("Save")[1]["body"].replace("Monday", "<b>Friday")
    if "new" in way:
        site.do(site.store.archive(path))
        form = form.press("Save", body=body)
    form.press(way, body=body)
    [record] = site.active(workspace)
    assert html.replace("Monday", "&lt;b&gt;Friday") in record.html
    assert [facet.name for facet in record.facets] == ["owner"]
