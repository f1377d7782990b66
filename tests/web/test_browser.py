"""Each page and each action, in Chromium. One module, so that they share a browser and a server."""

import hashlib
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from memhtml.record import Draft, Edge
from tests.support import cli, git
from tests.web.sites import CHROMIUM, Site, Tab

if not CHROMIUM:
    pytest.skip("the web pages are tested in chromium, which is not installed", allow_module_level=True)

TOKEN = "ghp_" + hashlib.sha1(b"made up").hexdigest()[:36]
HOSTILE = (
    """"'></title></textarea></svg><script>alert(1)</script><img src=x onerror=alert(2)>{{ 7*7 }}&amp;"""
)


@pytest.fixture
def warning(site):
    git(site.store.root, "config", "memhtml.secrets", "warn")
    yield
    git(site.store.root, "config", "--unset", "memhtml.secrets")


def test_an_expired_record_is_listed_only_on_request_and_is_marked(site, tab):
    site.write("lapsed", "Sale", "Deploys are frozen.", valid_from="2025-01-01", valid_until="2025-02-01")
    tab.open("/", workspace="lapsed")
    assert tab.texts(".rows h2 a") == []
    tab.page.check("[name=include_expired]")
    with tab.leaving():
        tab.page.press("[name=workspace]", "Enter")
    assert (tab.texts(".rows h2 a"), tab.texts(".rows .badge.warn")) == (["Sale"], ["expired"])


def test_search_and_each_filter_narrow_the_records(site, tab):
    site.write("find", "Kiln heat", "A kiln fires slowly.", tags=["clay"], entities=["tool:kiln"])
    site.write("find", "Kiln steps", "Load the kiln evenly.", memory_type="procedural")
    site.write("find-other", "Kiln elsewhere", "Our kiln burns gas.")
    site.do(site.store.archive(site.write("find", "Kiln gone", "The old kiln cracked.")))
    tab.open("/tasks")
    tab.page.keyboard.press("/")
    tab.page.keyboard.type("kiln")
    with tab.leaving():
        tab.page.keyboard.press("Enter")
    assert sorted(tab.texts(".rows h2 a")) == ["Kiln elsewhere", "Kiln heat", "Kiln steps"]
    tab.fill(workspace="find")
    tab.page.select_option("[name=type]", "semantic")
    tab.page.check("[name=archived]")
    tab.press("Search")
    assert sorted(tab.texts(".rows h2 a")) == ["Kiln gone", "Kiln heat"]
    for query in ({"q": "kiln"}, {}):
        for narrowed in ({"tag": "CLAY"}, {"entity": "tool:kiln"}, {"workspace": "find", "type": "semantic"}):
            tab.open("/", **query, **narrowed)
            assert tab.texts(".rows h2 a") == ["Kiln heat"]
    tab.open("/", q="cracked")
    tab.press("include archived records")
    assert tab.texts(".rows h2 a") == ["Kiln gone"]


def test_browsing_counts_the_records_and_pages_through_them(site, tab):
    titles = [f"Shelf {number:02}" for number in range(23)]
    fields = {"workspace": "shelves", "tags": ["oak"], "memory_type": "verdict"}
    site.do(site.store.apply(Draft(title=it, body=f"{it} stands.", **fields) for it in titles))
    for name in ("shelves 23", "verdict 23", "oak 23"):
        tab.open("/browse")
        tab.press(name)
        assert tab.texts(".rows h2 a") == titles[:20]
    tab.press("Next page")
    assert tab.texts(".rows h2 a") == titles[20:]
    tab.open("/", q="shelf", workspace="shelves")
    tab.press("Show more")
    assert sorted(tab.texts(".rows h2 a")) == titles


def test_a_record_shows_its_markdown_its_edges_and_its_corrections(site, tab):
    text = "Retries stop at {}.\n\n# How\n\n- run `replay`\n\n| a | b |\n|--:|---|\n| 1 | 2 |"
    target = site.write("one", "Target", "It is pointed at.")
    old = site.write("one", "Retries", text.format(3), links=[Edge("part_of", f"/{target}")])
    causes = (
        Draft(title=f"Cause {n}", body=f"Cause {n} led here.", links=[Edge("leads_to", f"/{old}")])
        for n in range(7)
    )
    site.do(site.store.apply(causes))
    draft = Draft(title="Retries", body=text.format(8))
    new = site.do(site.store.correct(old, draft, reason="the outage")).path
    site.do(site.store.update(new, tags=["queues"]))
    tab.open("/record", path=old)
    assert "This is what it became" in tab.text(".banner")
    assert [tab.text(f"#text {it}") for it in ("h2", "li code", "td.right")] == ["How", "replay", "1"]
    assert tab.texts(".graph .incoming text")[:2] == ["leads to this", "Cause 0"]
    assert tab.texts("details li") == ["Cause 5 leads to this", "Cause 6 leads to this"]
    assert sorted(tab.texts(".graph .outgoing .rel")) == ["part of", "supersedes · archived"]
    assert tab.texts(".timeline .badge") == ["updated", "corrected", "written"]
    assert (tab.texts(".timeline del"), tab.texts(".timeline ins")) == (["3"], ["queues", "8"])
    assert tab.text(".timeline .reason") == "the outage"
    tab.press("Target", ".graph")
    assert tab.text("h1") == "Target" and "Retries" in tab.texts(".graph .incoming text")


def test_activity_is_charted_and_filtered_by_agent(site, tab):
    drafts = (Draft(title=f"Busy {n}", body=f"Busy note {n} holds.", workspace="busy") for n in range(21))
    for draft in drafts:
        site.do(site.store.write(draft), "busy-agent")
    site.write("busy", "Idle", "One idle note.", agent="idle-agent")
    tab.open("/activity", workspace="busy")
    assert "busy-agent 21" in tab.texts(".legend li")
    bars = tab.page.locator(".chart rect", has_text="by busy-agent").all()
    assert sum(int(bar.get_attribute("height")) for bar in bars) == 21
    assert tab.texts(".change .author")[:2] == ["idle-agent", "busy-agent"]
    tab.press("busy-agent", ".legend")
    assert tab.texts(".events a")[:2] == ["Busy 20", "Busy 19"]
    tab.press("Older changes")
    assert tab.texts(".events a") == ["Busy 0"]
    tab.open("/activity", since="yesterday")
    assert "must be a time" in tab.text("[role=alert]")


def test_hostile_text_stays_text_on_every_page_and_fits_a_phone(browser, site):
    links = (
        "[a](javascript:alert(3)) [b](JaVaScRiPt&#58;alert(4)) <javascript:alert(5)> [c](data:text/html,x)"
    )
    images = f"![pixel]({site.origin}/static/icon.svg?remote) [d](/static/site.js) [e]({site.origin}/tasks)"
    body = (
        f"Hostile {HOSTILE} text.\n\n<div style=color:red>{HOSTILE}</div>\n\n{links} {images}\n\n{'w' * 300}"
    )
    title = f"{HOSTILE} \u202e{'W' * 70}"
    fields = {"tags": [HOSTILE], "entities": [f"x:{HOSTILE}"], "agent": HOSTILE, "session_id": HOSTILE}
    one, two = (site.write("hostile", title, f"{body} {n}", **fields) for n in (1, 2))
    site.write("hostile", title, f"{body} 3", memory_type="task", **fields)
    draft = Draft(title=f"{title}!", body=f"{body} {HOSTILE}", literal=True)
    fixed = site.do(site.store.correct(two, draft, reason=HOSTILE), HOSTILE)
    site.do(site.store.link(one, "contradicts", fixed.path), HOSTILE)
    pages = [
        *((route, {"workspace": "hostile"}) for route in ("/", "/activity", "/conflicts", "/tasks")),
        *((route, {"path": fixed.path}) for route in ("/correct", "/update", "/archive")),
        ("/", {"q": HOSTILE, "tag": HOSTILE}),
        ("/browse", {}),
        ("/restore", {"path": fixed.archived_path}),
        ("/undo", {"commit": fixed.commit_sha}),
        ("/settle", {"newer": fixed.path, "older": one}),
        ("/record", {"path": HOSTILE}),
        ("/record", {"path": fixed.path}),
    ]
    tab = Tab(browser, site, viewport={"width": 360, "height": 700})
    for route, query in pages:
        tab.open(route, **query)
        assert "&lt;script&gt;alert(1)&lt;/script&gt;" in tab.page.inner_html("main"), route
        assert tab.texts("body script, main img, [style], [onerror]") == [], route
        assert tab.page.evaluate("() => document.documentElement.scrollWidth") <= 360, route
    assert tab.text("h1") == f"{title}!"
    assert tab.texts("#text a") == ["Image: pixel", "e"]
    assert "[a](javascript:alert(3))" in tab.text("#text")
    tab.press("Correct")
    assert tab.typed("title", "body") == {"title": draft.title, "body": draft.body}
    tab.assert_untroubled()


@pytest.fixture
def neighbour():
    """Another server on loopback. Gives its address, and each request that it has heard, with the headers."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.requestline}\n{self.headers}")
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<title>Next door</title>")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", heard
        server.shutdown()


@pytest.mark.parametrize("scripts", [True, False])
def test_another_local_server_never_receives_the_key(browser, site, neighbour, scripts):
    address, heard = neighbour
    path = site.write(f"door-{scripts}", "Door", f"See [the dashboard]({address}/linked).")
    tab = Tab(browser, site, java_script_enabled=scripts)
    tab.open("/update", path=path)
    tab.fill(importance="8")
    tab.press("Save")
    assert tab.text("[role=status]").startswith("Updated.")
    tab.press("the dashboard")
    assert tab.page.evaluate("() => [document.referrer, document.cookie]") == ["", ""]
    tab.open("/record", path=path)
    # The page's own policy must hold for a link that does not ask for it.
    tab.page.evaluate("() => document.querySelector('#text a').removeAttribute('rel')")
    tab.press("the dashboard")
    tab.page.goto(f"{address}/typed")
    assert [request.split()[1] for request in heard if "favicon" not in request] == [
        "/linked",
        "/linked",
        "/typed",
    ]
    assert not any(site.key in request or "cookie" in request.lower() for request in heard)
    assert tab.page.context.cookies() == []


def test_the_policy_would_stop_markup_that_got_through(tab):
    tab.open("/")
    tab.page.evaluate("""() => document.body.insertAdjacentHTML("beforeend",
        '<a id="slipped" style="display: none" onclick="document.title = `ran`">slipped</a>')""")
    tab.page.click("#slipped")
    assert tab.page.title() != "ran"
    assert len(tab.troubles) == 2 and all("Content Security Policy" in it for it in tab.troubles)
    tab.troubles.clear()


def test_a_correction_is_made_by_keyboard_alone_and_can_be_undone(site, tab):
    path = site.write("keys", "Port", "The port is 80.", tags=["net"])
    tab.open("/correct", path=path)
    keyboard = tab.page.keyboard
    for key in ("Tab", "Enter", "Tab"):  # the link that skips the header, and then the first field
        keyboard.press(key)
    keyboard.type("New port")
    keyboard.press("Tab")
    keyboard.press("ControlOrMeta+a")
    keyboard.type("It is 443 ☃.\n\nSee <p>.")
    keyboard.press("Tab")
    keyboard.type("TLS")
    with tab.leaving():
        keyboard.press("Enter")
    [new] = site.active("keys")
    assert (new.title, new.text, new.tags, new.author) == (
        "New port",
        "It is 443 ☃.\n\nSee <p>.",
        ("net",),
        "web",
    )
    assert site.do(site.store.log()).changes[0].reason == "TLS"
    tab.press("Undo this")
    assert tab.texts(".events .badge") == ["corrected"]
    tab.press("Undo the change")
    assert tab.text("[role=status]").startswith("Undone.")
    assert [it.text for it in site.active("keys")] == ["The port is 80."]


@pytest.mark.parametrize("meanwhile", ["corrected", "updated"])
def test_a_stale_correction_keeps_what_was_typed_and_can_be_sent_again(site, tab, meanwhile):
    path = site.write(meanwhile, "Limit", "The limit is 1.")
    typed = {"title": HOSTILE, "body": f"\nMine is 3.\n\n{HOSTILE}", "reason": "mine"}
    tab.open("/correct", path=path)
    tab.fill(**typed)
    theirs = Draft(title="Theirs", body="The limit is 2.")
    site.do(
        site.store.correct(path, theirs)
        if meanwhile == "corrected"
        else site.store.update(path, title="Theirs")
    )
    tip = site.tip()
    tab.press("Save the correction")
    assert "changed after the form was opened" in tab.text("[role=alert]")
    assert (tab.text(".card h2"), tab.typed(*typed), site.tip()) == ("Theirs", typed, tip)
    tab.press("Save the correction")
    assert [it.claim for it in site.active(meanwhile)] == ["Mine is 3."]


def test_a_correction_of_a_deleted_record_keeps_what_was_typed(site, tab):
    path = site.write("deleted", "Doomed", "It will be deleted.")
    tab.open("/correct", path=path)
    tab.fill(body="Long work.")
    site.write(None, "Later", "It came later.")  # git's removal of the very last write would get a warning
    git(site.store.root, "rm", "-q", path)
    git(site.store.root, "commit", "-qm", "Delete it")
    tab.press("Save the correction")
    assert "no longer in the store" in tab.text("[role=alert]")
    assert tab.typed("title", "body") == {"title": "Doomed", "body": "Long work."}
    tab.press("Save as a new record")
    assert [record.text for record in site.active("deleted")] == ["Long work."]


def test_each_form_that_is_refused_for_a_credential_keeps_what_was_typed(site, tab):
    older = site.write("secret", "One", "The colour of the door is red.")
    newer = site.write("secret", "Two", "The colour of the door is blue.")
    tip = site.tip()
    for route, query, field, button in [
        ("/correct", {"path": newer}, "body", "Save"),
        ("/update", {"path": newer}, "tags", "Save"),
        ("/archive", {"path": newer}, "reason", "Archive it"),
        ("/undo", {"commit": tip}, "reason", "Undo the change"),
        ("/settle", {"newer": newer, "older": older}, "reason", "Keep both"),
    ]:
        tab.open(route, **query)
        tab.fill(**{field: f"Use {TOKEN} here."})
        tab.press(button)
        assert "GitHub token" in tab.text("[role=alert]") and TOKEN not in tab.text("[role=alert]")
        assert (tab.typed(field), site.tip()) == ({field: f"Use {TOKEN} here."}, tip)


def test_a_credential_that_is_stored_gets_a_warning(site, tab, warning):
    tab.open("/correct", path=site.write("warned", "Key", "It is in the vault."))
    tab.fill(body=f"It is {TOKEN}.")
    tab.press("Save")
    assert "GitHub token. If it is real, rotate it" in tab.text("[role=status]")


def test_an_update_refuses_bad_values_and_never_undoes_anothers_change(site, tab):
    path = site.write("labels", "Labelled", "It has labels.", tags=["a, b"], confidence=0.5)
    tab.open("/record", path=path)
    tab.press("Update")
    for importance in ("high", "11", "nan"):
        typed = {"title": "Renamed", "importance": importance, "confidence": ""}
        tab.fill(**typed)
        tab.press("Save")
        assert "Importance" in tab.text("[role=alert]") and tab.typed(*typed) == typed
    tab.fill(importance="7")
    site.do(site.store.update(path, tags=["a, b", "theirs"]))
    tab.press("Save")
    [now] = site.active("labels")
    assert (now.title, now.importance, now.confidence, now.tags) == ("Renamed", 7, None, ("a, b", "theirs"))


def test_archive_and_restore(site, tab):
    path = site.write("attic", "Old", "It held once.")
    tab.open("/record", path=path)
    tab.press("Archive")
    tab.fill(reason="outdated")
    site.do(site.store.update(path, importance=9))
    tab.press("Archive it")
    assert tab.typed("reason") == {"reason": "outdated"} and len(site.active("attic")) == 1
    tab.press("Archive it")
    assert site.active("attic") == () and tab.text(".timeline .reason") == "outdated"
    tab.press("Restore")
    twin = site.write("attic", "Twin", "It held once.")
    tab.press("Restore it")
    assert twin in tab.text("[role=alert]")
    site.do(site.store.archive(twin))
    tab.press("Restore it")
    assert [it.path for it in site.active("attic")] == [path]


def test_an_undo_that_is_blocked_leads_to_the_later_change(site, tab):
    path = site.write("blocked", "First", "It came first.")
    first = site.tip()
    site.do(site.store.update(path, importance=2))
    tab.open("/activity", workspace="blocked")
    tab.press("Undo", ".rows > li:last-child")
    tab.fill(reason="wrong")
    tab.press("Undo the change")
    assert tab.typed("reason", "commit") == {"reason": "wrong", "commit": first}
    tab.press("Undo", ".blockers")
    tab.press("Undo the change")
    assert [it.importance for it in site.active("blocked")] == [None]


@pytest.mark.parametrize("keep", ["the newer", "the older", "both"])
def test_a_conflict_is_shown_side_by_side_and_settled(site, tab, keep):
    for colour in ("red", "blue"):
        site.write(keep, colour, f"The colour of the door is {colour}.")
    tab.open("/conflicts", workspace=keep)
    newer, older = tab.texts(".sides h2")
    left, right = (it.bounding_box() for it in tab.page.locator(".sides .card").all())
    assert left["y"] == right["y"] and left["x"] < right["x"]
    tab.page.press("[name=reason]", "Enter")  # it must not choose a side
    tab.press(f"Keep {keep}")
    kept = {"the newer": {newer}, "the older": {older}, "both": {"red", "blue"}}[keep]
    assert {it.title for it in site.active(keep)} == kept
    assert tab.text(".empty h2") == "No records disagree in this workspace"


def test_a_conflict_that_ended_meanwhile_is_not_settled(site, tab):
    one, two = (site.write("ended", it, f"The colour of the door is {it}.") for it in ("red", "blue"))
    tab.open("/record", path=one)
    tab.press("Settle it")
    assert tab.texts(".sides h2") == ["blue", "red"]
    tab.fill(reason="I looked")
    tip = site.do(site.store.archive(two)).commit_sha
    tab.press("Keep the newer")
    assert "Nothing was changed" in tab.text("[role=alert]")
    assert (tab.typed("reason"), site.tip()) == ({"reason": "I looked"}, tip)


def test_open_tasks_are_listed_by_status_and_marked_done(site, tab):
    for status in ("todo", "doing", "blocked", "done"):
        due = "2001-01-01" if status == "doing" else "2999-01-01"
        site.write("work", status, f"It is {status}.", memory_type="task", task_status=status, due_at=due)
    tab.open("/tasks", workspace="work")
    assert tab.texts(".board h3") == ["doing", "todo", "blocked"]
    assert tab.text(".board .bad") == "was due 1 Jan 2001"
    tab.press("Mark done", "#doing")
    assert tab.texts(".board h3") == ["todo", "blocked"]
    tab.press("blocked", "#blocked")
    tab.press("Update")
    tab.page.select_option("[name=task_status]", "doing")
    tab.fill(due_at="")
    tab.press("Save")
    assert [(it.task_status, it.due_at) for it in site.active("work") if it.title == "blocked"] == [
        ("doing", None)
    ]


def test_a_new_store_says_what_to_do_and_shows_each_state_of_sync(browser, tmp_path):
    with Site.started(tmp_path / "store") as site:
        tab, root, remote = Tab(browser, site), site.store.root, tmp_path / "remote-password.git"
        for route in ("/", "/activity", "/conflicts", "/tasks", "/sync"):
            tab.open(route)
            assert "memhtml " in tab.text(".empty"), route

        def state():
            tab.open("/sync")
            return tab.text(".banner")

        git(root, "remote", "add", "origin", str(remote))
        assert "has not synced yet" in state()
        assert cli("sync", "--repo", root).status == 1
        assert state().startswith("The last sync failed")
        subprocess.run(["git", "init", "-q", "--bare", remote], check=True)
        site.do(site.store.sync())
        assert state().startswith("Every commit has been sent")
        site.write(None, "Later", "It is not sent.")
        (root / "areas" / "draft.html").write_text("unfinished")
        assert state().startswith("1 commit to send")
        assert "areas/draft.html" in tab.text(".facts") and "password" not in tab.page.content()
        tab.assert_untroubled()


def test_the_pages_are_dark_on_request_and_work_without_scripts(browser, site, tab):
    dark = Tab(browser, site, color_scheme="dark", java_script_enabled=False)

    def lightness(page):
        colour = page.evaluate("() => getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").partition(",")[0])

    assert lightness(dark.page) < 50 and lightness(tab.page) > 200
    dark.open("/record", path=site.write("plain", "Plain", "It needs no script."))
    dark.press("Show the history")
    assert dark.texts(".timeline .badge") == ["written"]
