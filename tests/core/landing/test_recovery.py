"""The one note. tests/crashes has the repairs themselves, and tests/compatibility the notes of earlier releases."""

import json
import os

import pytest

from memhtml import Store
from memhtml._core.landing.recovery.note import Claim, read_note, write_note
from memhtml.testing import Call, Fail, inject
from tests.crashes.soak import pretend_a_boot
from tests.session.kit import A, root, status, template
from tests.store.facts import fact, write
from tests.support import assert_clean, failed, git, ok

__all__ = ["root", "template"]

NOTE = ".memhtml/run/recovery.json"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("memhtml._core.git.lease._PATIENCE", 0.02)


def notes(root):
    return {file.name for file in (root / ".memhtml/run").iterdir() if file.suffix != ".lock"} - {
        ".gitignore"
    }


async def test_a_move_is_noted_beside_the_last_landing_and_synced_before_the_checkout_changes(
    root, monkeypatch
):
    first = ok(await Store(root).write(fact("One"))).commit_sha
    synced, fsync, seen = set(), os.fsync, []
    monkeypatch.delattr("fcntl.F_FULLFSYNC", raising=False)
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.add(os.fstat(fd).st_ino), fsync(fd)))

    def look():
        seen.append((read_note(root), notes(root), (root / NOTE).stat().st_ino in synced))

    with inject(Call(look, before="move_checkout"), Call(look, after="update_ref")):
        second = ok(await Store(root).write(fact("Two"))).commit_sha
    for note, names, is_synced in seen:
        assert (note.landing.new, note.move.new, names, is_synced) == (first, second, {"recovery.json"}, True)
    assert len(seen) == 2 and (read_note(root).move, read_note(root).landing.new) == (None, second)


async def test_a_newer_note_is_refused_by_name_and_kept(root):
    await write(Store(root))
    (root / NOTE).write_text(newer := json.dumps({"version": 2}))
    refusal = str(failed(await Store(root).write(fact("Next"))))
    assert "recovery.json" in refusal and "version 2" in refusal and (root / NOTE).read_text() == newer


async def test_a_damaged_note_stands_for_a_claim_on_every_ref(root):
    await write(Store(root))
    (root / NOTE).write_bytes(b"")
    (root / ".git/config.lock").touch()
    await write(Store(root), "Next")
    assert not (root / ".git/config.lock").exists()


async def test_clearing_a_claim_does_not_hide_that_the_machine_has_been_started_again(root):
    paths = [await write(Store(root), title) for title in ("One", "Two")]
    (root / paths[0]).write_bytes(bytes(100))  # it is no file of the last landing, so only the boot shows it
    write_note(root, read_note(root)._replace(claim=Claim(["config.lock"])))
    pretend_a_boot(root)
    ok(await Store(root).doctor(fix=True))
    assert (root / paths[0]).read_text().rstrip() == git(root, "show", f"HEAD:{paths[0]}")


async def test_a_write_stands_if_the_disk_is_too_full_to_note_it_and_a_later_edit_is_kept(root):
    writes = []
    await write(Store(root), "First")
    with inject(Call(lambda: writes.append(None), before="file.write", times=99)):
        await write(Store(root), "Counted")
    with inject(Fail(before="file.write", skip=len(writes) - 1)) as injector:
        path = await write(Store(root), "One")
    assert not injector.unfired and not (root / NOTE).exists()
    (root / path).unlink()
    await write(Store(root), "Next")
    assert status(root) == [f" D {path}"]


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("place", ["built", "restore_files", "swap"])
async def test_a_repair_that_commits_is_finished_after_a_fault_in_it(root, when, place):
    path = await write(Store(root))
    whole = (root / path).read_text()
    (root / path).write_bytes(bytes(100))
    git(root, "commit", "-qam", "auto")
    with inject(Fail(**{when: place})):
        assert "injected" in str(failed(await Store(root).archive(A)))
    ok(await Store(root).doctor(fix=True))
    assert git(root, "show", f"HEAD:{path}") == whole.rstrip()
    assert git(root, "log", "--format=%s").count("memhtml(repair)") == 1
    assert_clean(root)


async def test_the_last_landing_as_release_1_1_noted_it_is_still_watched(root):
    path = await write(Store(root))
    last = read_note(root).landing
    (root / NOTE).unlink()
    overtaking = [1, last.ref, last.old, last.new, last.stamp, last.files, True]
    (root / ".memhtml/run/landed.json").write_text(json.dumps(overtaking))
    git(root, "rm", "-q", path)  # as the command that it overtook does
    ok(await Store(root).doctor(fix=True))
    assert (root / path).exists() and notes(root) == {"recovery.json"}
    assert_clean(root)
