"""The sessions and journals that earlier releases left open whole, and go on."""

import hashlib
import json
from pathlib import Path

import attrs
import pytest

from memhtml import Store
from memhtml.journal import open_journal
from memhtml.session import OverlayOpSchema, land_session
from tests.compatibility.archives import each
from tests.compatibility.reading import SESSION_KILLS
from tests.support import assert_clean, git, ok


@each("sessions")
async def test_a_log_with_each_kind_of_op_resumes_and_lands(stored):
    store = Store("store")
    assert await stored.losses() == []
    assert ok(await land_session(store.root, "monday", "land it")).outcome.kind == "committed"
    records = {record.title: record for record in ok(await store.head()).records()}
    assert [(edge.rel, edge.href) for edge in records["kiln"].links] == [
        ("relates_to", "/areas/inbox/new.html")
    ]
    assert records["kiln"].entities == ("room:new",) and records["new"].claim == "Печь горит."
    assert records["clay"].path == "projects/studio/clay.html" and records["wheel"].archived
    assert_clean(store.root)


@each("sessions")
def test_a_dropped_op_is_read_back(stored):
    line = json.loads(Path("store/.memhtml/sessions/mixed.dropped.jsonl").read_text())
    op = ok(OverlayOpSchema.decode(line["op"]))
    assert op.path == "areas/inbox/twin.html" and "The twin came late." in op.html


@each("sessions")
@pytest.mark.parametrize("place", SESSION_KILLS)
async def test_a_commit_that_was_killed_lands_once(stored, place):
    store = Store(place)
    ok(await land_session(store.root, "monday", "land it"))
    assert [record.claim for record in ok(await store.head()).records()] == ["This lands once."]
    assert git(place, "log", "--format=%s").count("land it") == 1
    assert_clean(place)


@pytest.fixture
def journal_folder(stored, tmp_path):
    [folder] = tmp_path.glob("home/.local/state/memhtml/journal/*")
    return folder


@each("journal")
async def test_a_journal_opens_whole_and_goes_on(stored, journal_folder, tmp_path):
    repository = tmp_path / "проект"
    if stored.release == "1.0":
        # That release knew a journal only by its repository's path, which has changed here.
        digest = hashlib.sha256(bytes(repository.resolve())).hexdigest()[:12]
        journal_folder.rename(journal_folder.with_name(f"проект-{digest}"))
    assert await stored.losses() == []
    journal = ok(await open_journal(repository))
    ok(await journal.update(attrs.evolve(ok(await journal.list())[0], name="later"), allow_missing=True))
    names = {entry["name"] for entry in stored.answers["entries"]}
    assert {entry.name for entry in ok(await journal.list())} == names | {"later"}


@each("journal")
async def test_a_journal_knows_what_it_promoted(stored, journal_folder, tmp_path):
    repository = tmp_path / "проект"
    if stored.release == "1.0":
        # A promoted record names its journal, so the journal must keep its name, as after a move of the repository.
        (repository / ".git/memhtml-journal.json").write_text(
            json.dumps([journal_folder.name, str(repository)])
        )
    journal = ok(await open_journal(repository))
    again = [
        ok(await journal.promote(entry["name"], store=Store("store"))) for entry in stored.answers["entries"]
    ]
    assert {(done.outcome, done.path) for done in again} == {
        ("unchanged", path) for path in stored.answers["store"]
    }
