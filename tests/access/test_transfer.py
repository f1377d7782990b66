import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from memhtml import Store
from memhtml.access import Usage
from memhtml.testing import PHASES, Fail, Injector
from tests.access.machines import DEVICES, SIDECAR, clone, count, line, rate, read, sidecar, tip, usage
from tests.store.facts import commit_by_hand, write
from tests.support import assert_clean, cli, failed, git, ok

FIXTURES = Path(__file__).parent / "fixtures"


def pull(store, other):
    git(store.root, "pull", "-q", "--no-rebase", "--no-edit", str(other.root), "main")


async def test_the_commands_answer_as_the_reference_shows(store):
    imported = cli("state", "import", "--repo", store.root).envelope
    assert imported["type"] == "state.import"
    assert imported["data"] == {"path": SIDECAR, "rows": 0, "restored": 0, "skipped": 0, "hasState": True}
    first, second = (cli("state", "export", "--repo", store.root).envelope for _ in range(2))
    assert first["type"] == "state.export"
    assert first["data"] == {"path": SIDECAR, "rows": 0, "bytes": 0, "written": True, "commitSha": tip(store)}
    assert second["data"] == first["data"] | {"written": False, "commitSha": None}
    assert (
        git(store.root, "log", "-1", "--format=%s")
        == "memhtml(state): export 0 access rows to the committed sidecar"
    )
    assert "up to date" in cli("state", "export", "--repo", store.root, terminal=True).stdout
    assert "Restored 0 of 0 rows" in cli("state", "import", "--repo", store.root, terminal=True).stdout
    assert_clean(store.root)


async def test_the_sidecar_has_the_typescript_tools_bytes_and_is_stable(store, tmp_path):
    names = [await write(store, name, path=f"areas/{name}.html") for name in ("🚀", "ｚ", "a")]
    for name in names:
        await rate(store, name, "neutral", "positive", "positive")
    done = ok(await store.export_state())
    expected = "".join(
        [line(it, 3, 2, 0.51, (await usage(store, it)).last_accessed_at) for it in names[::-1]]
    )
    assert (store.root / SIDECAR).read_bytes() == expected.encode()
    assert (done.rows, done.bytes) == (3, len(expected.encode()))
    for machine in (store, clone(store.root, tmp_path / "other")):
        assert ok(await machine.import_state()).restored == 3
        assert not ok(await machine.export_state()).written


async def test_scores_are_rounded_and_printed_as_javascript_does(store):
    scores = {0.03125: 0.0313, -0.03125: -0.0312, -0.00005: 0, 1.0: 1, -1.0: -1, 0.0001: 0.0001}
    (store.root / SIDECAR).write_text("".join(line(f"{n}", 1, 1, it) for n, it in enumerate(scores)))
    ok(await store.export_state())
    assert (store.root / SIDECAR).read_text() == "".join(
        line(f"{n}", 1, 1, it) for n, it in enumerate(scores.values())
    )
    assert_clean(store.root)


async def test_an_import_keeps_counters_that_the_sidecar_predates(store, path):
    other = await write(store, "Other")
    await read(store, path), await read(store, other)
    ok(await store.export_state())
    await read(store, path, 2)
    done = ok(await store.import_state())
    assert (done.rows, done.restored, await count(store, path)) == (2, 1, 3)


async def test_a_lost_database_comes_back_and_counts_on(store, path):
    await rate(store, path, "positive", "negative")
    before = await usage(store, path)
    ok(await store.export_state())
    (store.root / ".memhtml/state.db").unlink()
    ok(await store.import_state())
    assert await usage(store, path) == before
    (store.root / ".memhtml/state.db").unlink()
    await read(store, path)
    ok(await store.export_state())
    assert sidecar(store) == {path: 3}


async def test_an_export_on_a_fresh_clone_loses_no_count(store, path, tmp_path):
    await read(store, path, 5)
    ok(await store.export_state())
    other = clone(store.root, tmp_path / "other")
    assert not ok(await other.export_state()).written
    assert sidecar(other) == {path: 5}


async def test_plain_pulls_never_conflict_and_the_counts_add_up(store, path, tmp_path):
    other = clone(store.root, tmp_path / "other")
    for total in (8, 16):
        await read(store, path, 5), await read(other, path, 3)
        ok(await store.export_state()), ok(await other.export_state())
        pull(other, store), pull(store, other)
        for machine in (store, other):
            ok(await machine.import_state())
            assert await count(machine, path) == total
            assert_clean(machine.root)
    ok(await store.export_state())
    assert sidecar(store) == {path: 16}


async def test_the_outcome_is_the_mean_of_the_devices_by_their_ratings(store, path, tmp_path):
    other = clone(store.root, tmp_path / "other")
    await rate(store, path, "positive", "positive", "positive"), await rate(other, path, "negative")
    ok(await other.export_state())
    pull(store, other)
    ok(await store.import_state())
    found = await usage(store, path)
    assert (found.reinforcement_count, found.outcome_score) == (4, 0.5)


@pytest.mark.parametrize("exported", [True, False])
async def test_a_copied_store_is_another_device(store, path, tmp_path, exported):
    await read(store, path, 2)
    if exported:
        ok(await store.export_state())
    copy = Store(shutil.copytree(store.root, tmp_path / "copy"))
    await read(store, path, 3), await read(copy, path, 4)
    ok(await store.export_state()), ok(await copy.export_state())
    pull(store, copy)
    ok(await store.export_state())
    assert sidecar(store) == {path: 9}
    assert len(list((store.root / DEVICES).iterdir())) == 2


async def test_a_backup_restored_in_place_is_another_device(store, path, tmp_path):
    await read(store, path)
    shutil.copytree(store.root, tmp_path / "backup")
    await read(store, path, 3)
    ok(await store.export_state())
    other = clone(store.root, tmp_path / "other")
    shutil.rmtree(store.root)
    restored = Store(shutil.copytree(tmp_path / "backup", store.root))
    await read(restored, path, 2)
    pull(restored, other)
    ok(await restored.import_state())
    assert await count(restored, path) == 6


async def test_counters_follow_a_move_and_an_archive_that_were_pulled(store, path, tmp_path):
    other = clone(store.root, tmp_path / "other")
    await read(store, path, 2)
    ok(await store.export_state())
    git(other.root, "mv", path, "areas/moved.html"), git(other.root, "commit", "-qm", "move")
    slot = ok(await other.archive("areas/moved.html")).to
    pull(store, other)
    assert await count(store, slot) == 2
    ok(await store.export_state())
    assert sidecar(store) == {slot: 2}


async def test_counts_that_no_device_explains_are_kept_and_never_doubled(store, path, tmp_path):
    commit_by_hand(store, {SIDECAR: line(path, 7, 2, 0.5) + line("areas/never.html", 4)})
    other = clone(store.root, tmp_path / "other")
    await read(store, path), await read(other, path, 2)
    for _ in range(2):
        ok(await store.export_state()), ok(await other.export_state())
        pull(store, other), pull(other, store)
    third = clone(store.root, tmp_path / "third")
    for machine in (store, other, third):
        ok(await machine.export_state())
        assert sidecar(machine) == {path: 10, "areas/never.html": 4}
        assert (await usage(machine, path)).outcome_score == 0.5


@pytest.mark.parametrize("how", ["--no-rebase", "--rebase"])
async def test_a_foreign_line_is_measured_at_the_commit_that_wrote_it(store, path, tmp_path, how):
    await rate(store, path, *["positive"] * 5)
    ok(await store.export_state())
    peer = clone(store.root, tmp_path / "peer")
    commit_by_hand(peer, {SIDECAR: line(path, 7, 6, 0.7)})
    await read(store, path, 10)
    ok(await store.export_state())
    git(store.root, "pull", "-q", how, "--no-edit", str(peer.root), "main")
    fresh = clone(store.root, tmp_path / "fresh")
    ok(await fresh.import_state())
    found = await usage(fresh, path)
    assert (found.access_count, found.reinforcement_count) == (17, 6)
    assert found.outcome_score == pytest.approx(0.7)


async def test_a_foreign_line_follows_its_record_whether_it_moved_before_or_after(store, path):
    second = await write(store, "Second")
    early = ok(await store.move(second, "areas/ops/")).to
    commit_by_hand(store, {SIDECAR: line(path, 7) + line(second, 3) + line(early, 3)})
    late = ok(await store.archive(path)).to
    assert await write(store, body="A new thing holds.") == path
    ok(await store.export_state())
    assert sidecar(store) == {late: 7, early: 3}


async def test_a_long_foreign_sidecar_is_read_as_a_short_one_is(store, path):
    second = await write(store, "Second")
    moved = ok(await store.move(second, "areas/ops/")).to
    orphans = {f"areas/{number}.html": 1 for number in range(250)}
    commit_by_hand(store, {SIDECAR: "".join(line(*row) for row in (orphans | {path: 7, second: 3}).items())})
    ok(await store.export_state())
    assert sidecar(store) == orphans | {path: 7, moved: 3}


async def test_counts_survive_an_emptied_sidecar_and_deleted_device_files(store, path, tmp_path):
    await read(store, path, 5)
    ok(await store.export_state())
    emptied, deleted = clone(store.root, tmp_path / "emptied"), clone(store.root, tmp_path / "deleted")
    commit_by_hand(emptied, {SIDECAR: ""})
    git(deleted.root, "rm", "-qr", DEVICES), git(deleted.root, "commit", "-qm", "tidy")
    for machine in (emptied, deleted):
        ok(await machine.export_state())
        pull(store, machine)
        ok(await store.import_state())
        assert (sidecar(machine), await count(store, path)) == ({path: 5}, 5)


async def test_bad_lines_are_skipped_and_counted(store, path, caplog):
    bad = ["<<<<<<< HEAD\n", "[1]\n", '{"path":""}\n', '{"path":"\\ud800"}\n', "[" * 100_000 + "\n"]
    bad += [line("a", -1), line("b", 1, 1, 2), line("c", 10**30), line("d", 1.5), line("e", float("nan"))]
    lenient = '{"path":"areas/x.html","accessCount":"3","lastAccessedAt":"soon","extra":1}\n'
    text = "".join([*bad, line(path, 4), line(path, 2), lenient])
    (store.root / SIDECAR).write_bytes(b"\xff\xfe\n" + text.encode() + b'{"path":"cut sh')
    done = ok(await store.import_state())
    assert (done.rows, done.restored, done.skipped) == (3, 3, len(bad) + 2)
    assert await count(store, path) == 4
    ok(await store.export_state())
    assert f"lines were dropped: {done.skipped}" in caplog.text


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        bytes.rstrip,
    ],
    ids=["bom", "crlf", "blank-lines", "no-final-newline"],
)
@pytest.mark.parametrize("committed", [True, False])
async def test_resaved_files_give_the_same_result(store, path, tmp_path, resave, committed):
    commit_by_hand(store, {SIDECAR: line(path, 3)})
    await read(store, path, 2)
    ok(await store.export_state())
    other = clone(store.root, tmp_path / "other")
    for file in (other.root / ".memhtml/state").rglob("*.jsonl"):
        file.write_bytes(resave(file.read_bytes()))
    if committed:
        commit_by_hand(other, {})
    done = ok(await other.import_state())
    assert (done.rows, done.restored, done.skipped) == (1, 1, 0)
    assert await usage(other, path) == await usage(store, path)
    assert ok(await other.export_state()).written
    assert (other.root / SIDECAR).read_bytes() == (store.root / SIDECAR).read_bytes()


async def test_version_1_of_each_format_opens_whole(store):
    path = await write(store, "Retry limit", "The retry limit is 3.")
    shutil.copytree(FIXTURES / "state", store.root / ".memhtml/state", dirs_exist_ok=True)
    with closing(sqlite3.connect(store.root / ".memhtml/state.db")) as db:
        db.executescript((FIXTURES / "state.sql").read_text())
    assert ok(await store.import_state()).skipped == 0
    assert await usage(store, path) == Usage(
        access_count=15,
        reinforcement_count=4,
        outcome_score=0.375,
        last_accessed_at="2026-03-03T09:00:00Z",
        last_reinforced_at="2026-03-02T09:00:00Z",
    )


async def test_a_newer_device_file_is_refused_by_name(store):
    name = f"{DEVICES}/0123456789abcdef.jsonl"
    commit_by_hand(store, {name: '{"format":"memhtml.access","version":2}\n'})
    for result in (await store.import_state(), await store.export_state()):
        assert f"{name} has format version 2" in str(failed(result))


@pytest.mark.parametrize("phase", PHASES)
async def test_a_failed_export_loses_nothing(store, path, phase):
    (store.root / SIDECAR).write_text(line(path, 3))
    await read(store, path, 2)
    failed(await Store(store.root, plumbing=Injector(store.root, Fail(after=phase))).export_state())
    ok(await store.export_state())
    assert sidecar(store) == {path: 5}
    assert_clean(store.root)


async def test_a_branch_that_is_not_checked_out_can_be_exported(store, path):
    git(store.root, "branch", "side")
    await read(store, path)
    done = ok(await Store(store.root, ref="side").export_state())
    assert git(store.root, "rev-parse", "side") == done.commit_sha != tip(store)
    assert ok(await Store(store.root, ref="side").import_state()).rows == 1
    assert_clean(store.root)


@pytest.mark.parametrize("score", [None, "n/a"])
@pytest.mark.parametrize("transfer", ["import_state", "export_state"])
async def test_a_score_that_is_no_number_is_named_and_costs_no_count(store, path, caplog, score, transfer):
    (store.root / SIDECAR).write_text("\n" + line(path, 4, 1, score))
    ok(await getattr(store, transfer)())
    assert "not a number, so read as 0: outcomeScore on line 2" in caplog.text
    assert await count(store, path) == 4
