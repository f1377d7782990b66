"""`Store.edit` changes a piece of a record's text under the same id and path."""

import pytest

from memhtml._api.tools.registry import TOOLS, call
from memhtml._core.counters.usage import usage_of
from memhtml.failures import CredentialRefused, InvalidMemory, PathNotFound
from memhtml.record import Draft, render_record
from memhtml.store import DuplicateContent, PieceNotFound, PieceRepeated, RecordChanged, Store, UndoBlocked
from tests.access.machines import new_store
from tests.store.facts import commit_by_hand
from tests.support import assert_clean, cli, failed, git, ok

PATH = "projects/billing/runbook.html"
TEXT = "The retry limit is 3.\n\n- drain the queue\n- restrat the worker"
TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xY1zA2"


@pytest.fixture
async def store(tmp_path):
    made = await new_store(tmp_path / "store")
    ok(await made.write(Draft(title="Runbook", body=TEXT, path=PATH, tags=["ops"])))
    return made


async def text_of(store, path=PATH):
    return ok(await store.head()).get(path).text


def uses(store, record):
    return usage_of(store.root, [(PATH, record.content_hash)])[PATH].reinforcement_count


async def test_the_id_the_head_and_the_counts_stay_and_search_follows(store):
    before = ok(await store.read(PATH))
    ok(await store.reinforce(PATH, "positive"))
    assert ok(await store.search("restrat")).hits
    done = ok(await store.edit(f"id:{before.id}", "restrat", "reboot", reason="a typo"))
    after = ok(await store.read(PATH))
    assert (after.text, after.id, after.tags) == (TEXT.replace("restrat", "reboot"), before.id, ("ops",))
    assert (done.path, done.content_hash, uses(store, after)) == (PATH, after.stated_hash, 1)
    assert [hit.path for hit in ok(await store.search("reboot")).hits] == [PATH]
    assert not ok(await store.search('"restrat"')).hits
    last = ok(await store.history(PATH))[-1]
    assert (last.kind, last.reason, ok(await store.head()).size) == ("edited", "a typo", 1)
    assert ok(await store.doctor()).healthy
    assert_clean(store.root)


async def test_an_append_continues_a_list_or_starts_a_paragraph(store):
    ok(await store.edit(PATH, append="- check\r\n- leave\r\n"))
    ok(await store.edit(PATH, append="Then close the </p> tag."))
    assert await text_of(store) == TEXT + "\n- check\n- leave\n\nThen close the </p> tag."


async def test_a_piece_that_is_missing_or_repeated_is_refused_with_the_places(store):
    tip = ok(await store.tip())
    repeated = failed(await store.edit(PATH, "the ", "a "))
    assert isinstance(repeated, PieceRepeated)
    assert [(place.line, place.column) for place in repeated.places] == [(3, 9), (4, 11)]
    for piece in ("restart the worker", "Restrat  the"):
        missing = failed(await store.edit(PATH, piece, "x"))
        assert isinstance(missing, PieceNotFound) and missing.places[0].line == 4
        assert "- restrat the worker" in str(missing)
    assert ok(await store.edit(PATH, "drain", "drain")).commit_sha is None
    assert ok(await store.tip()) == tip


async def test_what_cannot_be_an_edit_is_refused(store):
    for given in (
        {},
        {"old": "3"},
        {"old": "", "new": "x"},
        {"append": " "},
        {"old": "3", "new": "5", "append": "x"},
        {"old": TEXT, "new": ""},
        {"append": "a\0b"},
        {"append": "word " * 300_000},
    ):
        assert isinstance(failed(await store.edit(PATH, **given)), InvalidMemory), str(given)[:50]
    assert isinstance(failed(await store.edit(PATH, "3", "5", if_unchanged="0" * 40)), RecordChanged)
    assert failed(await store.edit(ok(await store.archive(PATH)).to, "3", "5")).archived


async def test_a_credential_is_refused_even_in_parts_and_can_be_edited_out(store):
    assert isinstance(failed(await store.edit(PATH, append=TOKEN)), CredentialRefused)
    ok(await store.edit(PATH, append=f"Use {TOKEN[:10]}@"))
    assert isinstance(failed(await store.edit(PATH, "@", TOKEN[10:])), CredentialRefused)
    assert ok(await Store(store.root, allow_secrets=True).edit(PATH, "@", TOKEN[10:])).warnings
    assert TOKEN not in str(failed(await store.edit(PATH, "use", "x")))
    ok(await store.edit(PATH, TOKEN, "the vault"))
    ok(await store.purge(PATH))
    assert TOKEN not in git(store.root, "log", "-p", "--all")


async def test_a_changed_claim_opens_and_ends_conflicts_and_cannot_repeat_a_record(store):
    other = ok(
        await store.write(Draft(title="Queue", body="The queue limit is 9.", workspace="billing"))
    ).path
    done = ok(await store.edit(PATH, "retry", "queue", similar=True))
    assert done.contradicts == (other,) == tuple(near.path for near in done.similar)
    assert len(ok(await store.conflicts())) == 1
    ok(await store.edit(other, "9", "3"))
    assert not ok(await store.conflicts())
    assert failed(await store.edit(PATH, TEXT.partition(".")[2], "")) == DuplicateContent(existing=other)


async def test_another_workspace_may_have_the_same_text_and_a_confined_store_cannot_reach_it(store):
    inside = store.confined_to("shop")
    path = ok(await inside.write(Draft(title="Runbook", body=TEXT.replace("3", "5")))).path
    assert not ok(await inside.edit(path, "5", "3")).contradicts
    assert await text_of(store, path) == TEXT
    assert isinstance(failed(await inside.edit(PATH, "3", "4")), PathNotFound)
    ok(await store.edit(path, "3", "6"))
    ok(await store.edit(path, "6", "3"))
    assert ok(await store.doctor()).healthy


async def test_a_record_without_an_id_keeps_its_history(store):
    record = ok(await store.read(PATH))
    commit_by_hand(store, {PATH: record.html.replace(f' data-memhtml-id="{record.id}"', "")})
    assert ok(await store.edit(PATH, TEXT, "Something else entirely.")).id
    assert ok(await store.history(PATH))[0].kind == "written"


async def test_an_edited_record_stays_in_the_workspace_that_release_1_0_filed_under_a_bare_name(store):
    path = "projects/untitled/flags.html"
    commit_by_hand(store, {path: render_record(Draft(title="Flags", body="Build with -O2.")).unwrap().html})
    for old, new in (("O2", "O3"), ("O3", "Os")):
        ok(await store.edit(path, old, new))
        assert [record.path for record in ok(await store.list(workspace="склад")).records] == [path]


async def test_an_undo_reverses_an_edit_around_later_ones_and_the_counts_follow(store):
    first = ok(await store.edit(PATH, "restrat", "reboot"))
    second = ok(await store.edit(PATH, "drain the", "drain  the"))
    third = ok(await store.edit(PATH, "reboot", "kill"))
    ok(await store.update(PATH, tags=["new"]))
    ok(await store.reinforce(PATH, "positive"))
    assert isinstance(failed(await store.undo(first.commit_sha)), UndoBlocked)
    for done in (second, third, first):
        ok(await store.undo(done.commit_sha))
    record = ok(await store.read(PATH))
    assert (record.text, record.tags, record.stated_hash) == (TEXT, ("new",), record.content_hash)
    assert uses(store, record) == 1


async def test_an_edit_is_exported_and_an_unchanged_note_does_not_take_it_back(store, tmp_path):
    other = await new_store(tmp_path / "other")
    ok(await store.edit(PATH, "restrat", "reboot"))
    ok(await store.export_files(tmp_path / "vault"))
    ok(await other.import_files(tmp_path / "vault"))
    ok(await other.edit(PATH, append="Mine."))
    assert not ok(await other.import_files(tmp_path / "vault")).commit_shas
    assert await text_of(other) == TEXT.replace("restrat", "reboot") + "\n\nMine."


async def test_the_command_and_the_tool_edit_and_history_shows_the_diff(store):
    def run(*arguments, **options):
        return cli(*arguments, "--repo", store.root, **options)

    assert run("edit", PATH, "--old", " the queue", "--new", "").data["path"] == PATH
    assert run("edit", PATH, "--old", "drain").status == 2
    assert run("edit", PATH, "--old", "e", "--new", "").envelope["code"] == "ERR_PIECE_REPEATED"
    for given in ({"old": " the worker", "new": ""}, {"old": "", "new": "", "append": "Done."}):
        assert not (await call(TOOLS["memory_edit"], store, {"path": PATH, **given})).problem
    assert await text_of(store) == "The retry limit is 3.\n\n- drain\n- restrat\n\nDone."
    assert "-- drain the queue\n+- drain\n" in run("history", PATH).data["events"][1]["diff"]
    assert "+- drain" in run("history", PATH, terminal=True).stdout


async def test_citations_stay_as_they_were_and_the_watched_paths_follow_the_text(store, tmp_path):
    (project := tmp_path / "project").mkdir()
    git(project, "init", "-q")
    for name in ("old.py", "new.py", "cited.py"):
        (project / name).write_text(f"def {name[:-3]}(service):\n    return 3\n")
    git(project, "add", "."), git(project, "commit", "-qm", "Start")
    store = Store(store.root, project=project)
    path = ok(await store.write(Draft(title="Where", body="Look in `old.py`.", cites=["cited.py:1-2"]))).path
    (project / "cited.py").write_text("def cited(service):\n    return 5\n")
    ok(await store.edit(path, "old", "new"))
    [checked] = ok(await store.check()).records
    assert [(cite.cite, cite.state) for cite in checked.cites] == [
        ("cited.py:1-2", "changed"),
        ("new.py", "holds"),
    ]
