"""A record's wording and expiry can be changed on the pages, and the page of what needs a look settles its items."""

from urllib.parse import urlencode

from tests.web.visitors import Page, visit


def test_an_edit_keeps_the_record_shows_its_diff_and_never_overwrites_another(site):
    path = site.write("edited", "Runbook", "Restrat the worker.\n\n- drain")
    late = visit(site, "/edit", path=path).form("Save", body="Mine.")
    page = (
        visit(site, "/record", path=path)
        .follow("Edit")
        .press("Save", body="Restart the worker.\r\n\r\n- drain")
    )
    assert (page.texts(".diff del"), page.texts(".diff ins")) == (["Restrat"], ["Restart"])
    refused = Page(site, late[0], urlencode(late[1]))
    assert (refused.status, refused.text("textarea")) == (409, "Mine.")
    [record] = site.active("edited")
    assert (record.path, record.text) == (path, "Restart the worker.\n\n- drain")


def test_the_update_form_sets_and_removes_an_expiry(site):
    path = site.write("expiring", "Freeze", "Merges are frozen.")
    visit(site, "/update", path=path).press("Save", expires="14d")
    until = site.active("expiring")[0].valid_until
    visit(site, "/update", path=path).press("Save", importance="3")
    assert until and site.active("expiring")[0].valid_until == until
    visit(site, "/update", path=path).press("Save", expires="")
    assert site.active("expiring")[0].valid_until is None


def test_the_buttons_of_the_tidy_page_settle_each_item(site):
    for title, body, fields in (
        ("Port", "The port of billing is 80.", {}),
        ("Other port", "The port of billing is 443.", {}),
        ("Deploys", "Deploys happen on Fridays after the standup.", {}),
        ("Twin", "Deploys happen on Friday, after standup", {}),
        ("<b>Freeze</b>", "Merges are frozen.", {"expires": "2020-01-01"}),
        ("Clay", "Order clay.", {"memory_type": "task", "due_at": "2020-01-01"}),
    ):
        site.write("untidy", title, body, **fields)
    page = visit(site, "/tidy", workspace="untidy")
    assert page.texts(".tidy > p .badge") == ["conflict", "duplicate", "expired", "overdue"]
    assert page.follow("1 expired").texts(".tidy h2") == ["<b>Freeze</b>"]
    page = page.press("Keep the newer").press("both are needed").press("holds for longer")
    assert page.texts(".tidy > p .badge") == ["overdue"]
    assert page.follow("Archive").press("Archive").text(".empty h2") == "Nothing needs a look here"
