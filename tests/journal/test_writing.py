import asyncio
import errno
import os
import signal
import stat
import subprocess
import sys
import threading
from contextlib import ExitStack
from datetime import timedelta

import anyio
import attrs
import pytest

from memhtml._core.os import files
from memhtml._core.os.flock import KernelLock
from memhtml.effect import retry
from memhtml.journal import (
    EntryChanged,
    EntryNotFound,
    EntryRef,
    InvalidEntry,
    JournalEntry,
    JournalLocked,
    UnknownEntryType,
    UnreadableEntry,
)
from tests.journal.entries import ALL_FIELDS, REF, entry, file_of, names, put, save
from tests.support import failed, ok


async def test_an_update_keeps_created_and_the_fields_that_it_does_not_give(journal, set_clock):
    set_clock(100)
    first = await put(journal, body=" Next: parse.\n", references=["b"], created=7, updated=8)
    assert first == entry(body="Next: parse.", references=["b"], created=100, updated=100)
    set_clock(200)
    second = ok(await journal.update(JournalEntry(name="a", status="done", created=7)))
    assert second == attrs.evolve(first, status="done", updated=200) == ok(await journal.get("a"))
    set_clock(300)
    assert ok(await journal.update(JournalEntry(name="a"))) == attrs.evolve(second, updated=300)


async def test_only_a_mask_clears_a_field(journal):
    await put(journal, status="open", body="Kept.")
    assert ok(await journal.update(JournalEntry(name="a", status=""))).status == "open"
    cleared = ok(await journal.update(JournalEntry(name="a", body="Not in the mask."), mask=["status"]))
    assert (cleared.status, cleared.body) == ("", "Kept.")


async def test_lists_are_replaced_whole(journal):
    await put(journal, refs=[REF, REF], references=["b", "c"])
    stored = await put(journal, refs=[EntryRef("doc", "x")], references=["d"])
    assert (stored.refs, stored.references) == ((EntryRef("doc", "x"),), ("d",))


@pytest.mark.parametrize(
    ("change", "mask", "reason"),
    [
        (entry(type="decision"), (), "a type cannot change"),
        (entry(), ["created"], "not 'created'"),
        (entry(), ["name"], "not 'name'"),
        (entry(refs=[]), ["refs"], "at least one ref"),
        (JournalEntry(name="a", excerpt="log"), (), "only an elimination"),
        (entry(body="é" * 2**19), (), "limit of 1 MiB"),
        (entry("a" * 231), (), "limit of 230"),
    ],
)
async def test_a_mistake_leaves_the_file_unchanged(journal, change, mask, reason):
    await put(journal)
    before = file_of(journal, "a").read_bytes()
    failure = failed(await journal.update(change, mask=mask, allow_missing=True))
    assert isinstance(failure, InvalidEntry)
    assert reason in str(failure)
    assert file_of(journal, "a").read_bytes() == before
    assert [path.name for path in journal.directory.rglob("*")] == ["records", "a.md"]


async def test_the_longest_name_works_and_a_longer_one_is_not_found(journal):
    await put(journal, "a" * 230)
    assert names(ok(await journal.list())) == ["a" * 230]
    assert failed(await journal.get("a" * 300)) == failed(await journal.delete("a" * 300))


async def test_an_absent_entry_is_not_found_unless_that_is_allowed(journal):
    for _ in ("without a journal", "with one"):
        assert failed(await journal.update(entry())) == EntryNotFound(name="a")
        assert failed(await journal.get("a")) == EntryNotFound(name="a")
        assert failed(await journal.delete("a")) == EntryNotFound(name="a")
        assert ok(await journal.delete("a", allow_missing=True)) is False
        await put(journal, "other")


async def test_get_and_delete_check_the_name_first(journal):
    await put(journal)
    (journal.directory / "cursor.md").write_text("here")
    assert isinstance(failed(await journal.get("../cursor")), InvalidEntry)
    assert isinstance(failed(await journal.delete("../cursor", allow_missing=True)), InvalidEntry)
    assert ok(await journal.read_cursor()) == "here"


@pytest.mark.parametrize(
    ("content", "kind"), [("garbage", UnreadableEntry), ("---\ntype: hunch\n---\n", UnknownEntryType)]
)
async def test_only_a_full_mask_overwrites_an_unreadable_file(journal, set_clock, content, kind):
    path = save(journal, "a", content)
    for mask in ((), ALL_FIELDS[:-1]):
        assert isinstance(failed(await journal.update(entry(), mask=mask, allow_missing=True)), kind)
    assert path.read_text() == content
    set_clock(100)
    assert ok(await journal.update(entry(), mask=ALL_FIELDS)) == entry(created=100, updated=100)


async def test_a_revision_guards_against_a_change_within_the_same_second(journal, set_clock):
    set_clock(100)
    read = await put(journal)
    rival = ok(await journal.update(entry(status="theirs"), if_revision=read.revision))
    conflict = EntryChanged(name="a", expected=read.revision, found=rival.revision)
    assert failed(await journal.update(entry(status="ours"), if_revision=read.revision)) == conflict
    assert failed(await journal.delete("a", if_revision=read.revision)) == conflict
    assert ok(await journal.get("a")).status == "theirs"
    assert ok(await journal.delete("a", if_revision=rival.revision)) is True


async def test_a_revision_notices_an_editor_and_a_deletion(journal):
    read = await put(journal)
    path = file_of(journal, "a")
    path.write_text(path.read_text().replace("type:", "owner: ana\ntype:"))
    assert isinstance(failed(await journal.update(read, if_revision=read.revision)), EntryChanged)
    path.unlink()
    assert "it is gone" in str(
        failed(await journal.update(read, allow_missing=True, if_revision=read.revision))
    )


async def test_the_empty_revision_only_creates(journal):
    ok(await journal.update(entry(), allow_missing=True, if_revision=""))
    assert "already exists" in str(failed(await journal.update(entry(), allow_missing=True, if_revision="")))


async def test_directories_and_files_get_the_usual_modes(journal):
    previous = os.umask(0o022)
    try:
        await put(journal)
    finally:
        os.umask(previous)
    made = (journal.directory, journal.directory / "records", file_of(journal, "a"))
    assert [stat.S_IMODE(path.stat().st_mode) for path in made] == [0o755, 0o755, 0o644]


async def test_a_write_syncs_the_file_and_every_new_name_that_leads_to_it(journal, monkeypatch):
    synced = []
    monkeypatch.setattr(files, "sync_descriptor", lambda fd: synced.append(os.fstat(fd).st_ino))
    await put(journal)
    path = file_of(journal, "a")
    assert synced[-2:] == [path.stat().st_ino, path.parent.stat().st_ino]
    assert {journal.directory.stat().st_ino, journal.directory.parent.stat().st_ino} <= set(synced)
    synced.clear()
    ok(await journal.delete("a"))
    assert synced == [path.parent.stat().st_ino]


async def test_a_full_disk_is_a_failure_that_keeps_the_entry(journal, monkeypatch):
    def full(fd):
        raise OSError(errno.ENOSPC, "No space left on device")

    stored = await put(journal)
    monkeypatch.setattr(files, "sync_descriptor", full)
    assert str(failed(await journal.update(entry(status="new")))) == "journal.write: No space left on device"
    assert ok(await journal.get("a")) == stored
    assert [path.name for path in journal.directory.rglob("*")] == ["records", "a.md"]


async def test_a_file_in_place_of_the_journal_is_a_storage_failure(journal):
    journal.directory.write_text("")
    steps = (
        journal.list(),
        journal.get("a"),
        journal.update(entry(), allow_missing=True),
        journal.delete("a"),
    )
    tags = [failed(await step).tag for step in steps]
    assert tags == ["journal.read", "journal.read", "journal.write", "journal.delete"]


async def test_a_held_lock_stops_writers_but_not_readers(journal):
    stored = await put(journal)
    holder = KernelLock(journal.directory / "write.lock")
    assert holder.try_acquire()
    hasty = attrs.evolve(journal, wait=timedelta(milliseconds=10))
    assert failed(await hasty.update(entry(status="new"))) == JournalLocked(waited=0.01)
    assert failed(await hasty.delete("a")) == JournalLocked(waited=0.01)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(journal.update(entry(status="new")), 0.02)
    assert ok(await journal.get("a")) == stored
    holder.release()
    assert (await put(journal, status="later")).status == "later"


async def test_cancellation_does_not_free_the_lock_under_a_write(journal, monkeypatch):
    await put(journal)
    writing, resume = threading.Event(), threading.Event()
    monkeypatch.setattr(files, "sync_descriptor", lambda fd: (writing.set(), resume.wait(30)))
    task = asyncio.create_task(journal.update(entry(status="new")))
    await asyncio.to_thread(writing.wait, 30)
    task.cancel()
    await asyncio.sleep(0.01)
    taken = KernelLock(journal.directory / "write.lock").try_acquire()
    resume.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not taken
    assert ok(await journal.get("a")).status == "new"


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_tasks_that_append_under_a_revision_lose_nothing(journal, backend):
    async def append(name):
        read = ok(await journal.get("a"))
        return await journal.update(entry(references=[*read.references, name]), if_revision=read.revision)

    async def worker(name):
        ok(await retry(lambda: append(name), on=EntryChanged, attempts=8, delay=timedelta(0)))

    async def main():
        await put(journal)
        async with anyio.create_task_group() as tasks:
            for name in "abcdefgh":
                tasks.start_soon(worker, name)
        return ok(await journal.get("a"))

    assert sorted(anyio.run(main, backend=backend).references) == list("abcdefgh")


# An entry has five fields that can change. Four writers each own one, and check before every write that their
# last one is still there. The other four append to the fifth under a revision.
WRITER = """
import sys
from pathlib import Path
from memhtml.effect import run, split
from memhtml.journal import EntryChanged, EntryRef, Journal, JournalEntry

journal, field = Journal(Path(sys.argv[1])), sys.argv[2]

async def own():
    last = None
    for turn in range(10):
        assert last in (None, getattr(split(await journal.get("a")).unwrap(), field))
        last = (EntryRef("doc", f"refs-{turn}"),) if field == "refs" else f"{field}-{turn}"
        split(await journal.update(JournalEntry(name="a", **{field: last}))).unwrap()

async def append():
    for turn in range(5):
        while True:
            read = split(await journal.get("a")).unwrap()
            change = JournalEntry(name="a", references=[*read.references, f"{field}-{turn}"])
            result = split(await journal.update(change, if_revision=read.revision))
            if result.value_or(None):
                break
            assert isinstance(result.failure(), EntryChanged)

print(flush=True)
sys.stdin.read()
run(append() if field.isdigit() else own())
"""


async def test_eight_processes_that_update_one_entry_lose_nothing(journal):
    await put(journal, type="elimination", body="b", excerpt="e")
    with ExitStack() as stack:
        command = [sys.executable, "-c", WRITER, journal.directory]
        writers = [
            stack.enter_context(
                subprocess.Popen([*command, field], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            for field in ("status", "body", "excerpt", "refs", "0", "1", "2", "3")
        ]
        for writer in writers:
            writer.stdout.readline()
        for writer in writers:
            writer.stdin.close()
    assert [writer.returncode for writer in writers] == [0] * 8
    stored = ok(await journal.get("a"))
    assert (stored.status, stored.body, stored.excerpt) == ("status-9", "body-9", "excerpt-9")
    assert stored.refs == (EntryRef("doc", "refs-9"),)
    assert sorted(stored.references) == [f"{writer}-{turn}" for writer in range(4) for turn in range(5)]


KILLED = """
import os, signal, sys
from pathlib import Path
from memhtml._core.os import files
from memhtml.effect import run
from memhtml.journal import Journal, JournalEntry

files.sync_descriptor = lambda fd: os.kill(os.getpid(), signal.SIGKILL)
run(Journal(Path(sys.argv[1])).update(JournalEntry(name="a", status="torn")))
"""


async def test_a_writer_killed_under_the_lock_harms_nothing(journal):
    stored = await put(journal)
    assert subprocess.run([sys.executable, "-c", KILLED, journal.directory]).returncode == -signal.SIGKILL
    found = ok(await journal.inspect())
    assert (found.entries, found.issues) == ((stored,), ())
    assert (await put(attrs.evolve(journal, wait=timedelta(0)), status="next")).status == "next"
