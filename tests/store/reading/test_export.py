"""An export that is stopped, and the next one into its folder."""

import errno
import os
import subprocess
import sys
import threading

import anyio
import pytest

from memhtml import Store
from memhtml._core.os.flock import KernelLock
from memhtml._notes import export_folder
from memhtml.head import Filter
from memhtml.record import Draft, Edge, render_record
from memhtml.store import ExportRefused, StoreGroup
from memhtml.testing import Fail, inject
from tests.support import failed, git, ok

HIDDEN = ".memhtml-export"
KILLED_AS_IT_FINISHES = """
import os, pathlib, sys
from memhtml import Store
from memhtml.effect import run
rename = pathlib.Path.rename
pathlib.Path.rename = lambda old, new: (rename(old, new), os._exit(9))
run(Store(sys.argv[1]).export_files(sys.argv[2]))
"""


class Stop(BaseException):
    """Unwinds an export as Ctrl-C does."""


class Writes(list):
    """The names that exports have added. After ``stop_after`` of them, the next is left torn."""

    stop_after = None

    async def stopped(self, export, after=5):
        self.stop_after = after
        with pytest.raises(Stop):
            await export
        self.stop_after = None
        self.clear()


@pytest.fixture
def writes(monkeypatch):
    seen, add = Writes(), export_folder.ExportFolder.add

    def watched(folder, name, data):
        if len(seen) == seen.stop_after:
            (torn := folder._files / name).parent.mkdir(parents=True, exist_ok=True)
            torn.write_bytes(data[:9])
            raise Stop
        seen.append(name)
        add(folder, name, data)

    monkeypatch.setattr(export_folder, "_NOTED_EVERY", 2)
    monkeypatch.setattr(export_folder.ExportFolder, "add", watched)
    return seen


async def filled(store, word="Kiln"):
    """Eight records: two outside any workspace, and six in one, which link to the first."""
    for number in range(8):
        links = [Edge("relates_to", f"/areas/inbox/{word.lower()}-0.html")] if number else []
        workspace = "shop" if number > 1 else None
        title, body = f"{word} {number}", f"{word} {number} is hot."
        ok(await store.write(Draft(title=title, body=body, workspace=workspace, links=links)))
    return store


async def another(tmp_path):
    ok(await (store := Store(tmp_path / "other")).init(bare=True))
    return await filled(store, "Oven")


def commit_by_hand(store, *paths):
    """Records outside the four top folders, where only a person can put them."""
    for path in paths:
        (file := store.root / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(render_record(Draft(title="By hand", body=f"This is {path}.")).unwrap().html)
    git(store.root, "add", *paths)
    git(store.root, "commit", "--no-verify", "-m", "Add records by hand")


def tree(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


async def assert_as_unbroken(memory, out, where=None):
    done = ok(await memory.export_files(out, where))
    unbroken = ok(await memory.export_files(out.with_name("unbroken"), where))
    assert tree(out) == tree(unbroken.directory) and not (out / HIDDEN).exists()
    assert done.exported == unbroken.exported == len(list(out.rglob("*.md")))


async def test_a_stopped_export_shows_nothing_and_carries_on(store, tmp_path, writes):
    await filled(store)
    await writes.stopped(store.export_files(out := tmp_path / "out"), after=3)
    assert os.listdir(out) == [HIDDEN] and (out / HIDDEN).stat().st_mode & 0o077 == 0
    await writes.stopped(store.export_files(out), after=3)
    await assert_as_unbroken(store, out)
    assert len(writes) == 4 + 8


async def test_a_cancelled_export_carries_on(store, tmp_path, writes, monkeypatch):
    await filled(store)
    monkeypatch.setattr("memhtml.store._reading.export._CHUNK", 4)
    add, halfway, left = export_folder.ExportFolder.add, threading.Event(), threading.Event()

    def pausing(folder, name, data):
        add(folder, name, data)
        if folder.count == 4:
            halfway.set()
            left.wait()

    monkeypatch.setattr(export_folder.ExportFolder, "add", pausing)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(store.export_files, out := tmp_path / "out")
        await anyio.to_thread.run_sync(halfway.wait)
        tasks.cancel_scope.cancel()
    left.set()
    await assert_as_unbroken(store, out)
    assert len(writes) == 8 + 8


@pytest.mark.parametrize(
    "other", ["filter", "confinement", "store", "purge", "power cut", "deletion", "note"]
)
async def test_nothing_is_kept_of_another_export_or_a_damaged_one(store, tmp_path, writes, other):
    await filled(store)
    await writes.stopped(store.export_files(out := tmp_path / "out"))
    [first], where = out.rglob("kiln-0.md"), None
    match other:
        case "filter":
            where = Filter(workspace="shop")
        case "confinement":
            store = store.confined_to("shop")
        case "store":
            store = await another(tmp_path)
        case "purge":
            # Its file is past the last note, so no checksum covers it.
            ok(await store.purge("projects/shop/kiln-4.html"))
        case "power cut":
            first.write_bytes(bytes(first.stat().st_size))
        case "deletion":
            first.unlink()
        case "note":
            next(out.rglob("written.json")).write_bytes(b"")
    await assert_as_unbroken(store, out, where)


async def test_an_error_leaves_nothing_of_a_stopped_export(store, tmp_path, writes):
    await filled(store)
    await writes.stopped(store.export_files(out := tmp_path / "out"))
    with inject(Fail(before="file.write")):
        assert failed(await store.export_files(out)).operation == "export"
    assert os.listdir(out) == []


async def test_a_kill_among_the_last_renames_is_finished_but_costs_no_file_of_the_user(store, tmp_path):
    await filled(store)
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_AS_IT_FINISHES, store.root, out := tmp_path / "out"]
    )
    assert killed.returncode == 9 and sorted(os.listdir(out)) == [HIDDEN, "areas"]
    exported = (note := out / "areas/inbox/kiln-0.md").read_bytes()
    for file in (note, out / "mine.md"):
        file.write_text("Mine.")
        assert "not empty" in str(failed(await store.export_files(out)))
        assert file.read_text() == "Mine."
        note.write_bytes(exported)
    (out / "mine.md").unlink()
    await assert_as_unbroken(store, out)


async def test_a_folder_that_is_in_use_or_leads_elsewhere_is_refused(store, tmp_path, monkeypatch):
    monkeypatch.setattr(export_folder, "_PATIENCE_SECONDS", 0)
    (work := tmp_path / "out" / HIDDEN / "work").mkdir(parents=True)
    with KernelLock(work.with_name("lock")).held():
        assert "another export" in str(failed(await store.export_files(tmp_path / "out")))
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked" / HIDDEN).symlink_to(work.parent)
    assert "has a link" in str(failed(await store.export_files(tmp_path / "linked")))
    assert work.exists()


async def test_the_stores_of_a_group_appear_together(store, tmp_path, writes):
    group = StoreGroup({"personal": await filled(store), "team": (team := await another(tmp_path))})
    await writes.stopped(group.export_files(out := tmp_path / "out"), after=11)
    assert os.listdir(out) == [HIDDEN]
    await assert_as_unbroken(group, out)
    assert len(writes) == 6 + 16
    assert tree(out / "team") == tree(ok(await team.export_files(tmp_path / "alone")).directory)
    clashing = StoreGroup({"personal": store, "areas": team})
    assert type(failed(await clashing.export_files(tmp_path / "clash"))) is ExportRefused


@pytest.mark.parametrize("name", ["todo.md", "projects/mine.md"])
async def test_a_file_that_is_saved_during_an_export_is_not_replaced(store, tmp_path, name):
    commit_by_hand(await filled(store), "about.html", "todo.html")
    mine = (out := tmp_path / "out") / name

    def save(*_):
        mine.parent.mkdir(exist_ok=True)
        mine.write_text("Mine.")

    assert "not empty" in str(failed(await store.export_files(out, progress=save)))
    assert mine.read_text() == "Mine." and os.listdir(out) == [name.partition("/")[0]]


async def test_what_a_file_manager_left_among_the_hidden_files_replaces_nothing(store, tmp_path, writes):
    await filled(store)
    await writes.stopped(store.export_files(out := tmp_path / "out"))
    (out / ".DS_Store").write_text("Of the vault.")
    (out / HIDDEN / "work/files/.DS_Store").write_text("Of the hidden folder.")
    ok(await store.export_files(out))
    assert (out / ".DS_Store").read_text() == "Of the vault."


@pytest.mark.parametrize("folder", ["team", "Team"])
async def test_a_store_cannot_share_its_folder_with_records_of_the_first(store, tmp_path, folder):
    commit_by_hand(store, f"{folder}/areas/inbox/oven-0.html")
    group = StoreGroup({"personal": store, "team": await another(tmp_path)})
    assert type(failed(await group.export_files(tmp_path / "out"))) is ExportRefused
    assert not (tmp_path / "out").exists()


async def test_a_file_system_without_locks_takes_one_export_at_a_time(store, tmp_path, writes, monkeypatch):
    def unsupported(lock, _timeout):
        lock.path.touch()
        raise OSError(errno.ENOLCK, "No locks available")

    def second_export(*_):
        with pytest.raises(export_folder.FolderTaken), export_folder.filling(out, "other", ()):
            pass

    await filled(store)
    monkeypatch.setattr(
        export_folder, "KernelLock", type("Nfs", (KernelLock,), {"acquire_by_polling": unsupported})
    )
    await writes.stopped(store.export_files(out := tmp_path / "out"))
    assert ok(await store.export_files(out, progress=second_export)).exported == 8
    assert len(writes) == 4 and sorted(os.listdir(out)) == ["areas", "projects"]
