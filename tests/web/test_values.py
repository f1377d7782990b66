"""What the pages show of a program's value, and what their forms do to it."""

from tests.web.visitors import visit


def test_a_value_is_readable_and_a_correction_reaches_the_program(site):
    key = ("pages", "ann", "food")

    def held():
        return site.do(site.store.read_values(lambda values: values.get(key)))

    site.do(site.store.change_values(lambda values: values.put(key, {"likes": "<b>pizza</b>"}), "food"))
    page = visit(site, "/record", path=held().record.path)
    assert page.text("h1") == "pages/ann/food" and '"likes": "<b>pizza</b>"' in page.text("main pre")
    form = visit(site, "/correct", path=held().record.path)
    assert "JSON object" in form.press("Save", body="Soup, in fact.").text("main")
    form.press("Save", body=held().record.text.replace("pizza", "soup").replace("\n", "\r\n"))
    assert held().value == {"likes": "<b>soup</b>"}
