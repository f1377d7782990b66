"""What the server admits, and what its pages cost a store. These need no browser."""

import re
import socket
from urllib.parse import urlencode, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memhtml._web._diff import pieces
from memhtml._web._forms import FORMS
from memhtml._web._markdown import markdown
from memhtml._web._pages import PAGES
from memhtml.record import Edge
from tests.store.facts import commit_by_hand
from tests.support import assert_clean, cli
from tests.web.sites import Site
from tests.web.visitors import ask


def test_nothing_is_shown_without_the_printed_key_and_no_cookie_is_set(site):
    assert urlsplit(site.url).hostname == "127.0.0.1" and len(site.key) >= 32
    entry = ask(site, "/")
    assert (entry.status, entry.getheader("Set-Cookie")) == (200, None)
    assert ask(site, "").getheader("Location") == site.url
    for route in (*PAGES, *FORMS, "/nowhere"):
        for wrong in ("", f"/{site.key}x", f"/{site.key[:-1]}", "/%E2%98%83"):
            refusal = ask(site, route, prefix=wrong)
            assert refusal.status == 403 and "memhtml serve web" in refusal.text
            assert site.key not in refusal.text
    assert ask(site, "/../tasks", prefix="/static").status == 404


def test_every_link_and_form_of_every_page_keeps_the_key(site):
    path = site.write("keyed", "Keyed", "It links to [a record](/areas/a.html).", tags=["key"])
    site.write("keyed", "Errand", "Run it.", memory_type="task")
    query = urlencode({"path": path, "newer": path, "older": path, "commit": site.tip()})
    for route in (*PAGES, *FORMS, "/nowhere"):
        text = ask(site, f"{route}?{query}").text
        assert route.count("/") == 1 and site.key not in text
        for target in re.findall(r'(?:href|action|src|data-load)="([^"]*)"', text):
            assert target.startswith(("./", "#", "/static/")), (route, target)


def test_another_host_or_origin_is_refused(site):
    port, path = urlsplit(site.url).port, site.write("guarded", "Guarded", "It stays.")
    form = urlencode({"path": path, "seen": site.active("guarded")[0].blob_sha})
    for host in (f"example.com:{port}", f"127.0.0.1.example.com:{port}", "127.0.0.1", ""):
        assert ask(site, "/", Host=host).status == 403
        assert ask(site, "/archive", form, Host=host, Origin=f"http://{host}").status == 403
    for origin in (
        None,
        "null",
        "http://example.com",
        f"http://127.0.0.1:{port + 1}",
        f"https://127.0.0.1:{port}",
    ):
        assert ask(site, "/archive", form, Origin=origin).status == 403
    assert ask(site, "/archive", form, prefix="").status == 403
    assert ask(site, "/", Origin="http://example.com").status == 403
    assert ask(site, f"/archive?{form}").status == 200
    assert len(site.active("guarded")) == 1
    assert (
        ask(site, "/archive", form, Host=f"localhost:{port}", Origin=f"http://localhost:{port}").status == 303
    )
    assert site.active("guarded") == ()


def test_every_response_has_the_strict_policy(site):
    for response in (
        ask(site, "/"),
        ask(site, "/nowhere"),
        ask(site, "/static/icon.svg"),
        ask(site, "/", prefix=""),
    ):
        policy = response.getheader("Content-Security-Policy")
        assert policy.startswith("default-src 'none';") and "unsafe" not in policy and "*" not in policy
    assert ask(site, "/").getheader("Cache-Control") == "no-store"


def test_looking_changes_nothing_and_counts_as_no_read(site):
    path = site.write("looked", "Looked at", "It is only looked at.")
    tip = site.tip()
    query = urlencode({"q": "looked", "path": path, "newer": path, "older": path, "commit": tip})
    for route in (*PAGES, *FORMS):
        assert ask(site, f"{route}?{query}").status == (303 if route == "/follow" else 200), route
    assert site.tip() == tip and not (site.store.root / ".memhtml" / "state.db").exists()
    assert_clean(site.store.root)


def test_links_name_a_record_by_its_id_and_a_shared_id_offers_each_copy(site):
    path = site.write("linked", "Linked", "It is linked by its id.")
    [record] = site.active("linked")
    address = f"/record?path=id:{record.id}"
    for page in ("/?workspace=linked", "/activity-log?workspace=linked"):
        assert f'href=".{address}"' in ask(site, page).text
    site.do(site.store.move(path, "projects/linked/moved.html"))
    site.write("linked", "Linked", "A stranger has its old path.")
    assert "projects/linked/moved.html" in ask(site, address).text
    commit_by_hand(site.store, {"projects/linked/copy.html": record.html})
    shown = ask(site, address).text
    assert all(f'href="./record?path=projects/linked/{name}.html"' in shown for name in ("copy", "moved"))


@pytest.mark.parametrize(
    "odd", ["", "%00", "%ff%fe", "-1", "--all", "../../etc", "%C2%B2", "9" * 4400], ids=len
)
def test_odd_values_get_a_page_and_never_an_error_of_the_server(site, odd):
    filters = {
        "/": "q workspace type tag entity cursor done",
        "/activity-log": "workspace author since cursor",
        "/conflicts": "workspace page",
        "/tasks": "workspace cursor status",
    }
    tip = site.tip()
    for route, names in filters.items():
        for name in names.split():
            assert ask(site, f"{route}?{name}={odd}").status in (200, 400), (route, name)
    fields = "q limit name since back page id finish path commit newer older keep title body reason importance seen"
    query = "&".join(f"{name}={odd}" for name in fields.split())
    for route in (*PAGES, *FORMS):
        assert ask(site, f"{route}?{query}").status < 500, route
    for route in FORMS:
        assert ask(site, route, query).status in (409, 422), route
    assert site.tip() == tip


def test_a_form_past_the_limit_is_refused_by_name(site):
    response = ask(site, "/correct", "b" * (8 * 2**20 + 1))
    assert response.status == 413 and "8 MiB" in response.text


def test_a_taken_port_or_a_missing_store_is_named(site, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ran = cli("serve", "web", "--port", port, "--repo", site.store.root)
    assert (
        ran.status == 1 and ran.envelope["error"] == f"cannot listen on port {port}: Address already in use"
    )
    ran = cli("serve", "web", "--repo", tmp_path / "none")
    assert ran.status == 1 and "memhtml init" in ran.stdout


@given(*[st.text("ab .\n", max_size=40)] * 2)
def test_a_diff_holds_both_texts_whole(before, after):
    found = list(pieces(before, after))
    assert "".join(text for fate, text in found if fate != "ins") == before
    assert "".join(text for fate, text in found if fate != "del") == after


def test_a_huge_text_is_compared_and_shown_without_being_parsed():
    before, after = "a b " * 100_000, "b c " * 100_000
    assert [piece.fate for piece in pieces(before, after)] == ["del", "ins", "span"]
    assert markdown("<b>" * 40_000) == f'<pre class="plain">{"&lt;b&gt;" * 40_000}</pre>'


def test_a_link_to_a_record_leads_to_its_page():
    assert 'href="./record?path=areas%2Fa+b.html"' in markdown("[see](/areas/a%20b.html)")


def test_the_records_page_takes_every_flag_of_the_filter(site):
    site.write("sieve", "Pressing errand", "Do it today.", memory_type="task", task_status="doing")
    site.write("sieve", "Distant errand", "Do it some day.", memory_type="task")
    for query in ("workspace=sieve&status=Doing", "workspace=sieve&status=doing&q=errand"):
        text = ask(site, f"/?{query}").text
        assert "Pressing errand" in text and "Distant errand" not in text
    assert [ask(site, f"/?{query}").status for query in ("as_of=soon", "type=gossip", "facet=x")] == [400] * 3


def test_a_link_to_a_workspace_called_auto_does_not_mean_the_current_project(site):
    site.write("auto", "Oil change", "Oil is due.")
    assert 'href="./?workspace=auto/"' in ask(site, "/browse").text
    assert "Oil change" in ask(site, "/?workspace=auto/").text


def test_a_waiting_task_is_marked_and_times_are_typed_and_shown_in_the_local_zone(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "PST8")
    with Site.started(tmp_path / "store") as site:
        ship = site.write("shop", "Ship", "Ship it.", memory_type="task")
        site.write("shop", "Review", "Review it.", memory_type="task", links=[Edge("blocks", f"/{ship}")])
        seen = site.do(site.store.read(ship)).blob_sha
        form = urlencode({"path": ship, "seen": seen, "due_at": "2090-03-01 20:00"})
        assert ask(site, "/update", form).status == 303
        assert site.do(site.store.read(ship)).due_at == "2090-03-02T04:00:00Z"
        assert 'name="due_at" value="2090-03-01 20:00 -08:00"' in ask(site, f"/update?path={ship}").text
        for page in ("/tasks", "/?status=open", "/?q=ship&type=task", f"/record?path={ship}"):
            text = ask(site, page).text
            assert len(re.findall(r"waiting</span> for\s+<a [^>]*>Review", text)) == 1, page
            assert "1 Mar 2090, 20:00" in text, page
        site.write("sale", "Sale", "It is on.", valid_from="2090-03-01T07:00:00Z")
        assert "It is on." in ask(site, "/?as_of=2090-03-01").text


def test_the_update_form_pins_a_record_and_unpins_it(tmp_path):
    with Site.started(tmp_path / "store") as site:
        path = site.write("shop", "Generated", "Never edit gen.")
        assert '<select name="pinned">' in ask(site, f"/update?path={path}").text
        for choice, is_pinned in (("True", True), ("False", False)):
            form = {"path": path, "seen": site.do(site.store.read(path)).blob_sha, "pinned": choice}
            assert ask(site, "/update", urlencode(form)).status == 303
            assert site.do(site.store.read(path)).pinned is is_pinned
            assert ('"badge">pinned<' in ask(site, "/?workspace=shop").text) is is_pinned
