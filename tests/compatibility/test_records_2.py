"""Ids, citations, the register of projects, sub-folders and cursors keep their meaning in later releases."""

from pathlib import Path

from memhtml import Store
from memhtml.record import Draft
from tests.compatibility.archives import each, losses
from tests.compatibility.reading import as_json
from tests.compatibility.reading_2 import held, whole
from tests.compatibility.test_stores import assert_healthy, meet
from tests.compatibility.writing import write_fact
from tests.compatibility.writing_2 import new_project
from tests.support import git, ok


def by_title(stored):
    return {found["record"]["title"]: found["record"] for found in stored.answers["store"].values()}


@each("identified")
async def test_each_id_still_leads_to_its_record(stored):
    store, laptop, records = Store("store"), Store("laptop"), by_title(stored)
    assert await stored.losses() == []
    [twin] = [record for record in records.values() if record["former_ids"]]
    ok(await laptop.move(f"id:{records['Older']['id']}", "projects/billing/"))
    await meet(laptop, store)
    for given, claim in (
        (twin["former_ids"][0], "Both clones wrote this."),
        (records["Raised"]["replaces"], "The retry limit is 5."),
        (records["Older"]["id"], "This has gained an id."),
    ):
        assert ok(await store.resolve(f"id:{given}")).claim == claim
    assert_healthy(store, laptop)


@each("identified")
async def test_what_was_kept_stays_off_the_list_and_a_cursor_goes_on(stored):
    store = Store("store")
    assert sorted(stored.answers["tidy"]) == [["expired", ["Sale"]], ["reworded", ["Pay"]]]
    await write_fact(store, "Later", "This came later.")
    for name, left in (("between", 3), ("within", 2)):
        page = ok(await store.changes(after=held()[name]))
        titles = [event.title for change in page.changes for event in change.events]
        assert len(titles) == left + 1 and titles[-1] == "Later"
    items = ok(await store.tidy(kinds=("conflict", "expired"))).items
    assert [record.title for item in items for record in item.records] == ["Sale"]


@each("identified")
async def test_an_export_imports_with_its_ids_and_newer_fields(stored):
    ok(await (store := Store("fresh")).init())
    assert ok(await store.import_files("export")).skipped == ()
    before = {path: {"record": found["record"]} for path, found in stored.answers["store"].items()}
    # An import adds its own attributes to the markup.
    assert [
        at for at, _, _ in losses(before, as_json(await whole("fresh"))) if not at.endswith("/html")
    ] == []


@each("cited")
async def test_fingerprints_still_judge_the_code(stored):
    store = Store("store", project="shop")
    assert await stored.losses() == []

    async def states():
        return {record.title: record.state for record in ok(await store.check(all=True)).records}

    expected = dict.fromkeys(("Retries", "Prices", "Tests"), "holds")
    expected |= {"Quota": "changed", "Fax": "gone", "Cache": "unknown"}
    assert await states() == expected
    git("shop", "mv", "src/price.js", "src/tax.js")
    Path("shop/src/retry.py").write_text(Path("shop/src/retry.py").read_text().replace("30", "45"))
    ok(await store.confirm("projects/storefront/quota.html"))
    assert await states() == expected | {"Retries": "changed", "Quota": "holds"}
    assert_healthy(store)


@each("cited")
async def test_the_register_knows_the_project_of_a_new_clone(stored):
    found = {}
    for name in ("shop", "blog", "template"):
        folder = new_project(f"new-{name}", f"https://example.com/acme/{name}")
        found[name] = ok(await Store("store").workspace_for(folder)).name
    # The blog took the template's workspace along.
    assert (found["shop"], found["blog"]) == ("storefront", "acme/template")
    assert found["template"] != found["blog"]


@each("crowded")
async def test_sub_folders_belong_to_their_workspace_and_go_on_filling(stored):
    store = Store("store")
    assert await stored.losses() == []
    assert ok(await store.write(Draft(title="Again", body="Bin 4 is full.", workspace="depot"))).deduped
    later = await write_fact(store, "Later", "This came later.", workspace="depot")
    assert later == "projects/depot/_1/01/later.html"
    [archived] = [path for path in stored.answers["store"] if path.startswith("archive/")]
    assert ok(await store.restore(archived)).to == "projects/depot/_1/00/bin-2.html"
    assert len(ok(await store.list(workspace="depot")).records) == 6
    assert_healthy(store)
