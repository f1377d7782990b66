"""A second import respects what people did since the first, and an export comes back whole."""

import difflib
import json

import pytest
import yaml

from memhtml import Store
from memhtml._core.format import editors
from memhtml.record import Draft
from memhtml.store._changing import overlay
from memhtml.testing import Fail, inject
from tests.notes.kit import active, said, save
from tests.support import assert_clean, failed, git, ok

FORMS = {
    "limit.md": "The retry limit is {}.",
    "AGENTS.md": "- The retry limit is {}.",
    "mem0.json": '[{{"id": "1", "memory": "The retry limit is {}."}}]',
}
RULES = {"AGENTS.md": "- Use tabs in every file.\n- Deploy on Tuesdays only."}
FEWER = {"AGENTS.md": "- Use tabs in every file."}


@pytest.fixture
def bring(store, tmp_path):
    """Saves files among the notes, and imports the folder or ``only`` one file."""

    async def importing(files, only="", **options):
        return ok(await store.import_files(save(tmp_path / "notes", files) / only, **options))

    return importing


async def copy_of(folder, tmp_path):
    other = Store(tmp_path / "other")
    ok(await other.init())
    assert ok(await other.import_files(folder)).skipped == ()
    return other


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("way", ["undo", "restore"])
async def test_an_edit_that_was_taken_back_stays_so_until_the_next(store, bring, name, way):
    await bring({name: FORMS[name].format(3)})
    await bring({name: FORMS[name].format(500)})
    if way == "undo":
        ok(await store.undo("HEAD"))
    else:
        [new] = (await active(store)).values()
        ok(await store.archive(new.path))
        ok(await store.restore(f"id:{new.replaces}"))
    again = await bring({})
    assert (again.commit_shas, again.gone, await said(store)) == ((), (), ["The retry limit is 3."])
    for limit in (7, 500):
        assert (await bring({name: FORMS[name].format(limit)})).corrected == 1
        assert await said(store) == [f"The retry limit is {limit}."]
        assert (await bring({})).commit_shas == ()


async def test_an_undone_edit_of_the_properties_stays_undone(store, bring):
    await bring({"a.md": "One."})
    await bring({"a.md": "---\ntags: x\nowner: Bo\n---\nOne."})
    ok(await store.undo("HEAD"))
    assert (await bring({})).commit_shas == ()
    await bring({"a.md": "---\ntags: x, y\n---\nOne."})
    assert (await active(store))["a"].tags == ("y",)


async def test_any_number_of_edited_items_correct_their_own_records(store, bring, monkeypatch):
    compared, ratio = [], difflib.SequenceMatcher.quick_ratio
    monkeypatch.setattr(
        difflib.SequenceMatcher, "quick_ratio", lambda self: compared.append(1) or ratio(self)
    )
    rule = "- {} step {} of the pipeline before you deploy.\n".format
    await bring({"AGENTS.md": "".join(rule("Run", number) for number in range(150))})
    done = await bring({"AGENTS.md": "".join(rule(("Skip", "Do")[n % 2], n) for n in reversed(range(150)))})
    assert (done.corrected, done.gone) == (150, ()) and len(compared) < 150 * 6
    texts = {record.id: record.text for record in ok(await store.head()).records()}
    assert all(
        texts[new.replaces].split()[1:] == new.text.split()[1:] for new in (await active(store)).values()
    )


async def test_a_deleted_rule_is_archived_and_may_come_back(store, bring):
    await bring(RULES)
    assert [note.archived for note in (await bring(FEWER, dry_run=True)).gone] == [True]
    assert len(await said(store)) == 2
    [gone] = (await bring({})).gone
    assert gone.archived and ok(await store.read(gone.record)).archived
    assert await said(store) == ["Use tabs in every file."] and (await bring({})).gone == ()
    assert (await bring(RULES)).imported == 1
    assert_clean(store.root)


@pytest.mark.parametrize("deed", ["update", "link", "move", "undo", "update before an edit"])
async def test_a_deleted_rule_stays_if_someone_changed_its_record(store, bring, deed):
    await bring(RULES)
    rule, other = (record.path for _, record in sorted((await active(store)).items()))
    if deed == "link":
        ok(await store.link(rule, "supports", other))
    elif deed == "move":
        ok(await store.move(rule, "areas/mine/"))
    elif deed == "undo":
        await bring(FEWER)
        ok(await store.undo("HEAD"))
    else:
        ok(await store.update(rule, importance=9))
    if deed == "update before an edit":
        await bring({"AGENTS.md": RULES["AGENTS.md"].replace("Tues", "Fri")})
    done = await bring(FEWER)
    assert ([note.archived for note in done.gone], done.commit_shas, len(await said(store))) == (
        [False],
        (),
        2,
    )


async def test_an_edge_that_followed_its_target_is_nobodys_change(store, bring):
    await bring({"AGENTS.md": "- Be kind.\n- Read [[Guide]] first.", "Guide.md": "A guide."})
    ok(await store.move((await active(store))["Guide"].path, "areas/mine/"))
    await bring({"AGENTS.md": "- Be kind."})
    assert await said(store) == ["A guide.", "Be kind."]


async def test_nothing_is_archived_that_another_file_or_page_may_hold(store, bring, tmp_path):
    page = {"results": [{"id": "1", "memory": "Likes tea"}], "next": "2"}
    await bring(RULES | {"CLAUDE.md": RULES["AGENTS.md"], "mem0.json": json.dumps(page)})
    await bring(FEWER, "AGENTS.md")
    await bring({"mem0.json": json.dumps({"results": [{"id": "2", "memory": "Is tall"}], "previous": "1"})})
    (tmp_path / "notes/CLAUDE.md").write_bytes(b"\xff")
    await bring({})
    assert len(await said(store)) == 4
    await bring({"CLAUDE.md": FEWER["AGENTS.md"]})
    assert "Deploy on Tuesdays only." not in await said(store)


@pytest.mark.parametrize("edited", ["Ann", "Bob"])
@pytest.mark.parametrize("is_alone", [False, True])
async def test_the_edges_of_notes_that_part_go_with_each(store, bring, edited, is_alone):
    def person(name, text="Is at Acme."):
        return {f"{name}.md": f"---\ntags: {name}\nup: [[Home of {name}]]\n---\n{text}"}

    files = person("Ann") | person("Bob") | {"Both.md": "[[Ann]] and [[Bob]]."}
    for name in ("Ann", "Bob"):
        files |= {f"Home of {name}.md": f"{name} lives here.", f"Fan of {name}.md": f"Ask [[{name}]]."}
    await bring(files)
    await bring(person(edited, "Is at Globex."), f"{edited}.md" if is_alone else "")
    await bring({})
    found = await active(store)
    titles = {f"/{record.path}": title for title, record in found.items()}

    def targets(title):
        return {titles[edge.href] for edge in found[title].links if edge.rel == "relates_to"}

    for name in ("Ann", "Bob"):
        assert (targets(name), targets(f"Fan of {name}")) == ({f"Home of {name}"}, {name})
        assert found[name].tags == (name,)
    assert targets("Both") == {"Ann", "Bob"} and (await bring({})).commit_shas == ()


async def test_a_notes_own_properties_are_kept_found_followed_and_exported(store, bring, tmp_path):
    head = "Status: In Progress\nowner: Mirela\nversion: 21.9.0\ndescription: The <p> ventilation hood"
    await bring({"a.md": f"---\n{head}\n---\nOrder the parts first."})
    await bring({}, workspace="copy")
    for word in ("Mirela", "ventilation"):
        assert len(ok(await store.search(word)).hits) == 2
    ok(await store.export_files(tmp_path / "out"))
    written = yaml.safe_load((tmp_path / "out/areas/inbox/a.md").read_text().split("---\n")[1])
    assert (written["note-status"], written["version"], "article" in written) == (
        "In Progress",
        "21.9.0",
        False,
    )
    ours, theirs = [
        ok(await each.read("areas/inbox/a.html"))
        for each in (store, await copy_of(tmp_path / "out", tmp_path))
    ]
    assert (theirs.facets, theirs.content_hash) == (ours.facets, ours.content_hash)
    for head, text in (
        ("owner: Bo\nsize: 2", "Order the parts first."),
        ("size: 2", "Fit it."),
        ("", "Done."),
    ):
        assert (await bring({"a.md": f"---\n{head}\n---\n{text}"})).corrected == 1
        [record] = [found for found in ok(await store.head()).records() if found.path.startswith("areas/")]
        assert ("\n".join(f"{facet.name}: {facet.value}" for facet in record.facets), record.text) == (
            head,
            text,
        )


async def test_notes_with_one_text_and_other_properties_stay_apart(store, bring):
    files = {
        f"{name}.md": f"---\nphone: {number}\n---\nA client." for number, name in enumerate(("Ann", "Bob"))
    }
    await bring(files)
    assert (await bring({})).commit_shas == ()
    await bring({"Bob.md": "---\nphone: 7\n---\nA client."})
    assert {title: record.facets[0].value for title, record in (await active(store)).items()} == {
        "Ann": "0",
        "Bob": "7",
    }


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("workspace", [None, "shop"])
async def test_an_old_export_does_not_double_a_record_that_has_moved(store, tmp_path, has_ids, workspace):
    written = ok(await store.write(Draft(title="Port", body="The port is 80.", workspace="shop")))
    if not has_ids:
        file = store.root / written.path
        file.write_text(file.read_text().replace(f' data-memhtml-id="{written.id}"', ""))
        git(store.root, "commit", "--all", "--message", "As an earlier release wrote it")
    ok(await store.export_files(tmp_path / "out"))
    ok(await store.move(written.path, "projects/other/"))
    done = ok(await store.import_files(tmp_path / "out", workspace=workspace))
    assert (done.unchanged, done.commit_shas) == (1, ())


async def test_an_export_loses_no_record_to_its_folders_name_and_no_carriage_return(store, tmp_path):
    drafts = [
        Draft(title="A", body=f"It is in {name}.", path=f"projects/web/{name}/a.html")
        for name in ("node_modules", "dist")
    ]
    drafts += [
        Draft(title="B", body="One.\r\r\nTwo.\r\r\r\n\n    x\ry"),
        Draft(title="C", claim="A. B", body="c\rd"),
    ]
    for draft in drafts:
        ok(await store.write(draft))
    project = save(tmp_path / "project", {".gitignore": "node_modules/\ndist/\n"})
    git(project, "init", "--quiet")
    ok(await store.export_files(project / "out"))
    other = await copy_of(project / "out", tmp_path)
    assert await said(other) == await said(store) and any("\r\n" in text for text in await said(other))
    for each in (store, other):
        assert ok(await each.import_files(project / "out")).unchanged == 4


@pytest.mark.parametrize("exists", [False, True])
async def test_a_failed_export_leaves_nothing(store, tmp_path, exists):
    ok(await store.apply([Draft(title=name, body=f"{name} holds.") for name in "ABC"]))
    place = save(tmp_path / "place", {"deep/out/.obsidian/app.json" if exists else "other.md": "{}"})
    before = sorted(place.rglob("*"))
    with inject(Fail(before="file.write", skip=2)):
        assert failed(await store.export_files(place / "deep/out")).operation == "export"
    assert sorted(place.rglob("*")) == before
    assert ok(await store.export_files(place / "deep/out")).exported == 3


async def test_notes_are_known_again_in_a_workspace_that_was_renamed(store, bring):
    await bring(RULES, workspace="old")
    ok(await store.rename_workspace("old", "new"))
    assert (await bring({"AGENTS.md": "- Use spaces in every file."}, workspace="new")).corrected == 1
    assert await said(store) == ["Use spaces in every file."]


SHAPES = {
    "tags": lambda numbers, edit: {
        "a.md": f"---\ntags: {[f'{edit}{number}' for number in numbers]}\n---\nOne."
    },
    "sharers": lambda numbers, edit: {
        "hub.md": " ".join(f"[[{number}]]" for number in numbers),
        **{f"{number}.md": f"---\ntags: t{number}\n---\nSame {edit * number}." for number in numbers},
    },
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_the_work_of_an_import_is_in_proportion(tmp_path, monkeypatch, shape):
    """It counts the characters of the heads that are read and of the labels that are folded."""
    work = []
    for module, name in ((editors, "_read_head"), (overlay, "fold_path")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda text, real=real: work.append(len(text)) or real(text))
    totals = []
    for size in (20, 80):
        store = Store(tmp_path / f"store-{size}")
        ok(await store.init())
        work.clear()
        for edit in (0, 1):
            notes = save(tmp_path / str(size), SHAPES[shape](range(100, 100 + size), edit))
            assert ok(await store.import_files(notes)).skipped == ()
        totals.append(sum(work))
    assert totals[1] < 4.5 * totals[0]


@pytest.mark.parametrize("edited", [2, 3, 4])
@pytest.mark.parametrize("as_items", [False, True])
async def test_a_renamed_folder_is_known_however_many_notes_were_edited(store, tmp_path, edited, as_items):
    def files(edited):
        names = ("kiln", "wheel", "glaze", "clay")
        lines = [f"The limit of the {name} is {5 if at < edited else 3}." for at, name in enumerate(names)]
        if as_items:
            return {f"{at % 3}/AGENTS.md": "- " + "\n- ".join(lines[at % 3 :: 3]) for at in range(3)}
        return {f"{name}.md": line for name, line in zip(names, lines, strict=True)}

    ok(await store.import_files(save(tmp_path / "old", files(0))))
    (tmp_path / "old").rename(tmp_path / "new")
    done = ok(await store.import_files(save(tmp_path / "new", files(edited))))
    assert (done.imported, done.corrected, len(await active(store))) == (edited, edited, 4)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"profile.md": "Ana is allergic to nuts."}, {"profile.md": "Bo is allergic to fish."}),
        (
            {"a.md": "Same.", "b.md": "Fire to cone six.", "c.md": "Wedge it twice."},
            {"a.md": "Same.", "b.md": "Payroll runs monthly.", "c.md": "Ask Mirela about holidays."},
        ),
    ],
)
async def test_a_folder_with_the_file_names_of_a_deleted_one_corrects_nothing(store, tmp_path, first, second):
    ok(await store.import_files(save(tmp_path / "first", first)))
    (tmp_path / "first").rename(tmp_path / "away")
    assert ok(await store.import_files(save(tmp_path / "second", second))).corrected == 0
