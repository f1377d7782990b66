"""Importing each kind of note, importing again, and the round trip through an export."""

import itertools
import json
import random

import attrs
import pytest
from returns.pipeline import is_successful

from memhtml import Store
from memhtml._core.format.fields import SINGLES
from memhtml._core.os import workers
from memhtml.record import Draft
from memhtml.store._changing.imports import importing as _import
from memhtml.store._changing.imports.originals import Originals
from memhtml.testing import Fail, inject
from tests.notes.kit import active, edges, save
from tests.support import assert_clean, cli, failed, ok

SOURCES = {
    "memory/MEMORY.md": "# Index\n- [Kiln care](kiln.md) — a hint\n- The studio opens at nine.\n",
    "memory/kiln.md": "---\nname: kiln\ndescription: bug #4 needs a fan\nmetadata:\n  type: feedback\n"
    "  modified: 2031-03-01T09:00:00.123Z\n---\nVent it.\n\n**Why:** heat.\n",
    "CLAUDE.md": "<!-- hidden -->\n@more.md\n\n**Goals**\n- Speed\n- Run the tests like this:\n\n```\n- no item\n```\n"
    "## Gemini Added Memories\n- I like short answers.\n",
    "vault/.obsidian/templates.json": '{"folder": "T"}',
    "vault/T/day.md": "{{date}}",
    "vault/Glaze.md": "---\ntags: a, b\nup: [[Clay two]]\ncreated: 2031-02-30\n---\nUse <p>tin</p>. #kiln/gas #4 "
    "%%[[Hidden]]%% `[[Code]]` [[Missing]] ![[a.png]]",
    "vault/sub/Clay two.md": "---\nbad: a: b\n---\nClay shrinks. See [[glaze#Top|it]].",
    "basic/two.md": "---\ntitle: Two\npermalink: two\n---\nA kiln.\n- [limit] stops at 1240 C #gas\n- [x] done\n"
    "- part-of: [[Glaze]]\n",
    "memory.jsonl": '{"type":"entity","name":"Fan","entityType":"Tool","observations":["Is loud"]}\n\n{oops\n'
    '{"type":"relation","from":"Ana","to":"Fan","relationType":"looks after"}',
    "adr/0001-wood.md": "# 1. Wood\nDate: 2031-03-01\n## Status\nSuperseded by [2](0002-gas.md)\n"
    "## Decision\nBurn wood.",
    "adr/0002-gas.md": "---\nstatus: accepted\n---\n# Gas\n## Context\nSmoke.\n## Decision Outcome\nBurn gas. Soon.",
    "mem0.json": json.dumps(
        {"results": [{"id": "1", "memory": "Likes tea", "user_id": "Ana", "categories": None}]}
    ),
    "empty.md": "",
}


async def contents(store):
    return [(it.text, attrs.evolve(it, html="", blob_sha="")) for it in ok(await store.head()).records()]


@pytest.mark.parametrize("spell", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
async def test_each_source_is_recognised(store, tmp_path, spell):
    notes = save(tmp_path / "notes", SOURCES, spell)
    rehearsed = ok(await store.import_files(notes, dry_run=True))
    assert await active(store) == {}
    done, found = ok(await store.import_files(notes)), await active(store)
    assert done.imported == rehearsed.imported == len(found) == 14
    assert {it.path.rpartition("/")[2] for it in done.skipped} == {"empty.md", "memory.jsonl", "more.md"}
    assert [it.target for it in done.unresolved] == ["Missing"]
    assert "2031-02-30" in done.warnings[0].reason
    topic = found["Kiln care"]
    assert (topic.claim, topic.memory_type) == ("bug #4 needs a fan", "user_preference")
    assert (topic.text, topic.valid_from) == ("Vent it.\n\n**Why:** heat.", "2031-03-01T09:00:00Z")
    assert found["Goals: Speed"].text == "Goals: Speed"
    assert found["Goals: Run the tests like this:"].text.endswith("```\n- no item\n```")
    assert found["I like short answers."].memory_type == "user_preference"
    assert found["Glaze"].tags == ("a", "b", "kiln/gas")
    assert found["Glaze"].text.startswith("Use <p>tin</p>.")
    assert edges(found["Glaze"]) == {("relates_to", "clay-two.html")}
    assert edges(found["Clay two"]) == {("relates_to", "glaze.html")}
    assert edges(found["Two"]) == {("part_of", "glaze.html")}
    assert edges(found["Two: stops at 1240 C #gas"]) == {("part_of", "two.html")}
    assert found["Ana looks after Fan."].entities == ("entity:ana", "tool:fan")
    assert (found["Gas"].claim, edges(found["Gas"])) == ("Burn gas.", {("supersedes", "1-wood.html")})
    assert found["Likes tea"].entities == ("user:ana",)
    again = ok(await store.import_files(notes))
    assert (again.imported, again.unchanged, again.commit_shas, again.gone) == (0, 14, (), ())
    assert_clean(store.root)


async def test_edits_correct_and_changes_made_here_stay(store, tmp_path):
    notes = save(tmp_path / "notes", {"a.md": "One.", "b.md": "Two.", "twin.md": "One.", "c.md": "Three."})
    assert ok(await store.import_files(notes)).imported == 3
    ok(await store.update((await active(store))["a"].path, title="Mine"))
    ok(await store.archive((await active(store))["b"].path))
    notes = notes.rename(tmp_path / "renamed")
    assert ok(await store.import_files(notes)).commit_shas == ()
    (notes / "c.md").unlink()
    done = ok(await store.import_files(save(notes, {"a.md": "Uno.", "b.md": "Dos."})))
    assert (done.corrected, len(done.skipped), [it.path for it in done.gone]) == (1, 1, [str(notes / "c.md")])
    texts = {title: it.text for title, it in (await active(store)).items()}
    assert texts == {"Mine": "Uno.", "twin": "One.", "c": "Three."}
    for text in ("Eins.", "Uno.", "---\ntags: [x]\n---\nUno."):
        done = ok(await store.import_files(save(notes, {"a.md": text}) / "a.md"))
        assert (done.corrected, done.gone) == (1, ())
    assert (await active(store))["Mine"].tags == ("x",)


async def test_an_edited_item_corrects_its_own_record(store, tmp_path):
    notes = save(tmp_path / "notes", {"AGENTS.md": "- Use tabs in every file.\n- Never push on Friday."})
    ok(await store.import_files(notes))
    save(notes, {"AGENTS.md": "- Be kind.\n- Never push on Friday.\n- Use spaces in every file."})
    done = ok(await store.import_files(notes))
    assert (done.imported, done.corrected, done.unchanged, done.gone) == (2, 1, 1, ())


async def test_links_cross_commits_and_a_rerun_finishes_them(store, tmp_path, monkeypatch):
    monkeypatch.setattr(_import, "BATCH_NOTES", 1)
    notes = save(tmp_path / "notes", {"a.md": "See [[b]].", "b.md": "See [[a]]."})
    with monkeypatch.context() as stopped_early:
        stopped_early.setattr(_import, "_lacks_edges", lambda job: False)
        ok(await store.import_files(notes))
    assert len(ok(await store.import_files(notes)).commit_shas) == 1
    a, b = (await active(store)).values()
    assert (edges(a), edges(b)) == ({("relates_to", "b.html")}, {("relates_to", "a.html")})
    ok(await store.unlink(a.path, "relates_to", b.path))
    assert ok(await store.import_files(notes)).commit_shas == ()
    ok(await store.import_files(save(notes, {"b.md": "Alone."})))
    assert edges((await active(store))["b"]) == {("supersedes", "b.html")}


async def test_an_export_imports_as_the_same_records(store, tmp_path):
    drafts = [
        Draft(title="no", body="The limit is 3.\n\n    code", workspace="склад", tags=["a, b"], importance=7),
        Draft(title="A", body="The port is 81.", path="areas/x/a#b.html", confidence=0.5),
        Draft(title="A", body="The port is 80.", path="areas/x/a_b.html"),
        Draft(title="Task", body="The port is 80.", memory_type="task", workspace="w", due_at="2031-01-01"),
        Draft(title="Rich", article_html="<p><mark>Hi</mark></p><dl><dt>k</dt><dd>v</dd></dl>"),
    ]
    paths = [ok(await store.write(draft)).path for draft in drafts]
    ok(await store.link(paths[4], "supports", paths[1]))
    newer = ok(await store.correct(paths[0], Draft(title="no", body="The limit is 4."))).path
    ok(await store.correct(newer, drafts[0]))
    exported = cli("export", tmp_path / "out", "--repo", store.root).data
    assert (exported["exported"], exported["skipped"]) == (7, [])
    assert "not empty" in str(failed(await store.export_files(tmp_path / "out")))
    other = Store(tmp_path / "other")
    ok(await other.init())
    assert cli("import", tmp_path / "out", "--repo", other.root).data["imported"] == 7
    assert await contents(other) == await contents(store)
    for each in (store, other):
        assert ok(await each.import_files(tmp_path / "out")).commit_shas == ()


@pytest.mark.parametrize("is_written_here", [False, True])
async def test_what_a_note_gave_to_a_shared_record_can_be_removed(store, tmp_path, is_written_here):
    if is_written_here:
        ok(await store.write(Draft(title="a", body="One. [[c]]", tags=["<article>"])))
    files = {"a.md": "---\ntags: x\n---\nOne. [[c]]", "b.md": "---\ntags: x, y\nup: [[d]]\n---\nOne. [[c]]"}
    notes = save(tmp_path / "notes", files | {"c.md": "Three.", "d.md": "Four."})
    done, shared = ok(await store.import_files(notes)), (await active(store))["a"]
    assert (shared.tags[-2:], len(shared.links)) == (("x", "y"), 2)
    assert shared.path in done.warnings[-1].reason
    assert ok(await store.import_files(notes)).commit_shas == ()
    ok(await store.update(shared.path, tags=["mine"]))
    for edge in shared.links:
        ok(await store.unlink(shared.path, edge.rel, edge.href))
    assert ok(await store.import_files(notes)).commit_shas == ()
    ok(await store.import_files(save(notes, {"b.md": "---\ntags: x, y, z\n---\nOne. [[c]]"})))
    shared = (await active(store))["a"]
    assert (shared.tags, shared.links, shared.text) == (("mine", "z"), (), "One. [[c]]")


async def test_a_record_corrected_here_stays_so_through_an_edit_and_back(store, tmp_path):
    notes = save(tmp_path / "notes", {"a.md": "One.", "b.md": "See [[a]]."})
    ok(await store.import_files(notes))
    ok(await store.correct((await active(store))["a"].path, Draft(title="a", body="Mine.")))
    for text, skipped in (("One.", 0), ("Uno.", 1), ("One.", 0)):
        done = ok(await store.import_files(save(notes, {"a.md": text})))
        assert (done.commit_shas, len(done.skipped), done.gone) == ((), skipped, ())


async def test_a_bad_file_or_entry_stops_nothing_else(store, tmp_path):
    memories = [{"memory": "Half \ud83d"}, {"memory": "Zero \0"}, {"memory": "Likes tea"}]
    notes = save(
        tmp_path / "notes", {"a.md": "One.", "big.md": "word " * 300_000, "mem0.json": json.dumps(memories)}
    )
    (notes / "latin.md").write_bytes(b"caf\xe9")
    (notes / "broken.md").symlink_to("nowhere.md")
    done = ok(await store.import_files([notes, tmp_path / "missing"]))
    assert {"a", "Likes tea"} <= set(await active(store))
    assert {it.path.rpartition("/")[2] for it in done.skipped} == {
        "big.md",
        "broken.md",
        "latin.md",
        "mem0.json",
        "missing",
    }
    assert ok(await store.import_files(notes)).commit_shas == ()


async def test_any_text_and_label_survive_an_export(store, tmp_path):
    pieces = [
        *"\n\n\r\t #:'\"-|>é\u2028\x85\ufeff🔥",
        "---\n",
        "a: b",
        "[[x]]",
        "%%",
        "```",
        "    ",
        "Word. ",
        "null",
        "~",
    ]
    chance = random.Random(7)

    def some(count):
        return "".join(chance.choices(pieces, k=count))

    written = 0
    for number in range(60):
        draft = Draft(
            title=f"{some(2)}t{some(3)}", body=f"{some(6)}{number}{some(9)}", tags=[f"{some(1)}g{some(2)}"]
        )
        written += is_successful(await store.write(draft))
    ok(await store.export_files(tmp_path / "out"))
    other = Store(tmp_path / "other")
    ok(await other.init())
    assert ok(await other.import_files(tmp_path / "out")).imported == written > 40
    assert await contents(other) == await contents(store)


async def test_a_folder_whose_last_note_was_deleted_says_so(store, tmp_path):
    notes = save(tmp_path / "notes", {"a.md": "One."})
    ok(await store.import_files(notes))
    (notes / "a.md").unlink()
    done = ok(await store.import_files(notes))
    assert ([it.path for it in done.gone], [it.path for it in done.warnings]) == (
        [str(notes / "a.md")],
        [str(notes)],
    )


async def test_workers_export_the_same_files(store, tmp_path, monkeypatch):
    async def exported(name):
        ok(await store.export_files(folder := tmp_path / name))
        return {file.relative_to(folder): file.read_text() for file in folder.rglob("*.md")}

    ok(await store.import_files(save(tmp_path / "notes", SOURCES)))
    alone, here, do_here = await exported("alone"), [], workers._Job.do_here
    monkeypatch.setattr("memhtml._core.os.spreading._WORTH_WORKERS", 1)
    monkeypatch.setattr("memhtml.store._reading.export._CHUNK", 2)
    monkeypatch.setattr(workers, "_spare_cores", lambda: 1)
    monkeypatch.setattr(workers._Job, "do_here", lambda job: here.append(job) or do_here(job))
    assert await exported("spread") == alone
    assert 2 * len(here) < len(alone) and any("[[" in text.split("---")[1] for text in alone.values())


async def test_an_exported_note_that_is_edited_corrects_its_record(store, tmp_path):
    first = ok(
        await store.write(Draft(title="Port", body="The port is 80.", workspace="w", importance=7))
    ).path
    second = ok(await store.write(Draft(title="Host", body="The host is kiln."))).path
    ok(await store.link(first, "supports", second))
    ok(await store.export_files(tmp_path / "out"))
    other = Store(tmp_path / "other")
    ok(await other.init())
    ok(await other.import_files(tmp_path / "out"))
    note = tmp_path / "out/projects/w/port.md"
    note.write_text(note.read_text().replace("is 80", "is 81").replace("importance: 7", "importance: 8"))
    assert ok(await other.import_files(tmp_path / "out")).corrected == 1
    ports = [it for it in ok(await other.head()).records() if it.title == "Port" and not it.archived]
    assert [(it.text, it.importance) for it in ports] == [("The port is 81.", 8)]
    assert ports[0].path.startswith("projects/w/")
    assert ("supports", "host.html") in edges(ports[0])
    assert ok(await other.import_files(tmp_path / "out")).commit_shas == ()
    # The store that wrote the export never imported it, so its own record is not the note's to correct.
    done = ok(await store.import_files(tmp_path / "out"))
    assert (done.imported, done.commit_shas) == (0, ())
    assert f"its record is {first}, which has another text" in done.skipped[0].reason


async def test_notes_that_shared_a_record_part_when_one_is_edited(store, tmp_path):
    def person(tag, text):
        return f"---\ntags: [{tag}]\n---\n{text}"

    files = {
        "Ann.md": person("a", "Is at Acme."),
        "Bob.md": person("b", "Is at Acme."),
        "Team.md": "Ask [[Bob]].",
    }
    ok(await store.import_files(notes := save(tmp_path / "notes", files)))
    ok(await store.import_files(save(notes, {"Ann.md": person("a", "Is at Globex.")})))
    found = await active(store)
    assert (found["Ann"].tags, found["Bob"].tags) == (("a",), ("b",))
    assert [edge.href for edge in found["Team"].links] == [f"/{found['Bob'].path}"]
    assert ok(await store.import_files(notes)).commit_shas == ()


async def test_one_common_line_does_not_make_a_folder_the_heir_of_another(store, tmp_path):
    first = save(tmp_path / "a", {"CLAUDE.md": "- Run the tests first.\n- The service is on port 80.\n"})
    ok(await store.import_files(first))
    first.rename(tmp_path / "elsewhere")
    second = save(tmp_path / "b", {"CLAUDE.md": "- Run the tests first.\n- The website is on port 3000.\n"})
    assert ok(await store.import_files(second)).corrected == 0
    assert len(await active(store)) == 3


async def test_a_full_disk_can_be_injected_into_an_export(store, tmp_path):
    ok(await store.write(Draft(title="A", body="A fact.")))
    with inject(Fail(before="file.write")):
        assert failed(await store.export_files(tmp_path / "out")).operation == "export"


async def test_the_report_never_shows_a_credential(store, tmp_path):
    token = "ghp_" + "Zq7Lw2Xv9Rk4" * 3
    files = {"a.md": f"---\ncreated: {token}\n---\nSee [[{token}]]."}
    done = ok(await store.import_files(save(tmp_path / "notes", files)))
    assert done.unresolved and done.warnings and token[4:20] not in repr(done)


async def test_an_indented_first_line_outlives_an_export_and_every_import(store, tmp_path):
    text = "    if ready:\n        go()"
    notes = save(tmp_path / "notes", {"go.md": f'+++\ntitle = "Go"\n+++\n{text}\n'})
    assert [ok(await store.import_files([notes])).imported for _ in range(2)] == [1, 0]
    ok(await store.export_files(tmp_path / "out"))
    ok(await (other := Store(tmp_path / "other")).init())
    for each in (other, other, store):
        assert not ok(await each.import_files([tmp_path / "out"])).skipped
        assert {title: record.text for title, record in (await active(each)).items()} == {"Go": text}


async def test_the_rules_of_a_local_file_are_private_and_stay_so(store, tmp_path):
    async def privacy():
        ok(await store.import_files(tmp_path / "p", workspace="shop"))
        return {record.text: bool(record.private) for record in (await active(store)).values()}

    save(tmp_path / "p", {"CLAUDE.md": "- Use tabs.", "CLAUDE.local.md": "- My sandbox is on port 81."})
    assert await privacy() == {"Use tabs.": False, "My sandbox is on port 81.": True}
    save(tmp_path / "p", {"CLAUDE.local.md": "- My sandbox is on port 82."})
    assert await privacy() == {"Use tabs.": False, "My sandbox is on port 82.": True}


async def test_rendering_with_an_exports_values_gives_what_setting_them_afterwards_does(
    tmp_path, monkeypatch
):
    async def imported(name):
        ok(await (store := Store(tmp_path / name)).init(bare=True))
        done = ok(await store.import_files(tmp_path / "notes"))
        return done.skipped, [record.html for record in ok(await store.head()).records()]

    keys = [field.key for field in SINGLES if field.place.where == "meta"]
    texts = [
        "0",
        "1",
        "0.50",
        "no",
        "task",
        "todo",
        "2031-03-01T09:00:00Z",
        '"a\\r<b> & \\0"',
        "/areas/n1.html",
    ]
    usual = {"created": "2030-01-01T00:00:00Z", "updated": "2030-01-02T00:00:00Z", "importance": "3"}
    notes = {}
    for number, (key, text) in enumerate(itertools.product(keys, texts)):
        stated = usual | {"memhtml": f"areas/n{number}.html", "memhtml-id": f"{number:016x}", key: text}
        head = "".join(f"{name}: {value}\n" for name, value in stated.items())
        notes[f"n{number}.md"] = f"---\n{head}---\nKiln {number} is hot.\n"
    save(tmp_path / "notes", notes)
    skipped, records = await imported("at-once")
    monkeypatch.setattr(Originals, "_known", lambda *_: {})
    assert (skipped, records) == await imported("afterwards") and skipped and len(records) > len(keys)
