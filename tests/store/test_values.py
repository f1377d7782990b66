"""Exact values under exact keys, and what the rest of the store makes of their records."""

import json
import os
import shlex
import subprocess
from datetime import timedelta

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from memhtml import Store
from memhtml._core.format.values import Options, exact_text, holding, key_parts, key_text, name_of
from memhtml.failures import CredentialRefused, InvalidMemory
from memhtml.record import Draft, parse_record, render_record
from memhtml.store import Filter, UndoBlocked
from memhtml.testing import Clock
from tests.store.values import everything, put, record_of, rename, value_of
from tests.support import assert_clean, failed, git, ok

AWKWARD = st.text(
    st.sampled_from("aA/%. \t\r\n\0\x1b<>&`\xa0\u0301\u241b\u2400\ufeff\ud83d\ude00😀"), max_size=12
)
KEY = ("app", "user")


@settings(max_examples=150)
@given(st.lists(AWKWARD, min_size=1, max_size=3).filter(any), AWKWARD)
@example(["a"], "```\n```text\n<p>\n````")
def test_any_key_and_text_read_back_from_a_valid_record(parts, text):
    key = key_text(parts)
    blank = render_record(Draft(title=name_of(key), body="Blank.")).unwrap()
    record = parse_record(holding(blank, key, Options(), text).unwrap().html.encode()).unwrap()
    assert key_parts(record.key) == tuple(parts) and exact_text(record.text) == text
    assert record.title == record.claim == key and record.stated_hash == record.content_hash


async def test_two_keys_with_one_value_stay_two_and_nothing_is_in_conflict(store):
    values = {
        ("the port of billing is 80",): "The port of billing is 80.",
        ("the port of billing is 443",): "The port of billing is 443.",
        ("é",): "The port of billing is 80.",
        ("e\u0301",): "The port of billing is 80.",
        ("x" * 500 + "1",): "",
        ("x" * 500 + "2",): "",
    }
    for key, value in values.items():
        await put(store, key, value)
    note = Draft(title="Port", body="The port of billing is 8080.")
    assert ok(await store.apply([note], consolidate="last-wins")).results[0].supersedes == ()
    assert await everything(store) == values
    assert not any(record.links for record in ok(await store.list()).records)
    with Clock() as clock:
        clock.advance(timedelta(days=200))
        assert [item.records[0].title for item in ok(await store.tidy()).items] == ["Port"]
    assert len(ok(await store.brief()).paths) == 1
    assert ok(await store.doctor()).healthy
    assert_clean(store.root)


async def test_a_value_keeps_its_record_and_a_put_can_be_undone(store):
    await put(store, KEY, {"a": 1, "b": 1})
    first = await record_of(store, KEY)
    second = await put(store, KEY, {"a": 2, "b": 1})
    assert await put(store, KEY, {"a": 2, "b": 1}) == second
    third = await put(store, KEY, {"a": 2, "b": 2})
    assert (await record_of(store, KEY)).id == first.id
    assert [event.kind for event in ok(await store.history(first.path))] == ["written", "edited", "edited"]
    assert isinstance(failed(await store.undo(second)), UndoBlocked)  # or it would be a value that nobody put
    ok(await store.undo(third))
    assert await value_of(store, KEY) == {"a": 2, "b": 1}


async def test_neither_a_renewal_nor_an_edit_of_other_lines_blocks_an_undo(store):
    with Clock() as clock:
        commits = []
        for text in ("a\nb\n", "A\nb\n", "A\nB\n"):
            commits.append(await put(store, KEY, text, ttl=timedelta(hours=1)))
            clock.advance(timedelta(minutes=1))
            ok(await store.change_values(lambda values: values.renew(KEY), "used"))
        for commit, left in zip(
            (commits[1], commits[2], commits[0]), ("a\nB\n", "a\nb\n", None), strict=True
        ):
            ok(await store.undo(commit))
            assert await value_of(store, KEY) == left


async def test_a_rename_replaces_what_was_under_the_new_key_and_can_be_undone(store):
    for key in ("a", "b", "c"):
        await put(store, (key,), "same")
    await rename(store, ("a",), ("b",))
    await rename(store, ("c",), ("d",))
    assert await everything(store) == {("b",): "same", ("d",): "same"}
    ok(await store.undo(ok(await store.tip())))
    assert (await record_of(store, ("c",))).title == "c"


async def test_a_persons_edit_correction_and_archiving_are_what_the_program_reads(store):
    await put(store, KEY, {"city": "Oslo"})
    path = (await record_of(store, KEY)).path
    ok(await store.update(path, title="Home town"))
    ok(await store.edit(path, "Oslo", "Bergen"))
    assert await value_of(store, KEY) == {"city": "Bergen"}
    assert "JSON object" in str(failed(await store.edit(path, append="And more.")))
    assert "JSON object" in str(failed(await store.correct(path, Draft(title="City", body="It is Rome."))))
    corrected = ok(await store.correct(path, Draft(title="City", body='{"city": "Rome"}')))
    assert await everything(store) == {KEY: {"city": "Rome"}}
    assert "its key now has" in str(failed(await store.restore(corrected.archived_path)))
    archived = ok(await store.archive(corrected.path))
    assert await everything(store) == {}
    await put(store, KEY, {"city": "Lima"})
    assert isinstance(failed(await store.undo(archived.commit_sha)), UndoBlocked)

    await put(store, ("notes",), "one\r\n")
    ok(await store.edit((await record_of(store, ("notes",))).path, append="two"))
    assert await value_of(store, ("notes",)) == "one\r\ntwo"


async def test_a_file_that_a_hand_copied_or_spoilt_still_gives_one_value(store):
    await put(store, KEY, {"a": 1})
    record = await record_of(store, KEY)
    (store.root / record.path).write_text(record.html.replace('"a": 1', "a: 1"))
    (store.root / "areas/copy.html").write_text(record.html.replace('"a": 1', "a: 1"))
    git(store.root, "add", "-A")
    git(store.root, "commit", "-m", "By hand")
    assert ok(await store.read_values(lambda values: list(values.keys()))) == [KEY]
    assert await value_of(store, KEY) == "{\n  a: 1\n}"
    await put(store, KEY, {"a": 2})
    assert len(ok(await store.list()).records) == 1


async def test_an_export_brings_every_value_back(store, tmp_path):
    values = {
        ("a", " b/\0"): " x \r\n\n",
        ("a", "c"): {"n": "\ud800"},
        ("a", "d"): {"n": "\ud800"},
        ("e",): "",
    }
    for key, value in values.items():
        await put(store, key, value)
    ok(await store.export_files(tmp_path / "notes"))
    other = Store(tmp_path / "other")
    ok(await other.init())
    ok(await other.import_files([tmp_path / "notes"]))
    assert await everything(other) == values
    tip = ok(await store.tip())
    ok(await store.import_files([tmp_path / "notes"]))
    assert ok(await store.tip()) == tip


async def test_an_import_does_not_give_a_key_a_second_value(store, tmp_path):
    await put(store, KEY, "exported")
    ok(await store.export_files(tmp_path / "notes"))
    other = Store(tmp_path / "other")
    ok(await other.init())
    await put(other, KEY, "its own")
    assert "its key has another value" in str(ok(await other.import_files([tmp_path / "notes"])))
    assert len(ok(await other.list()).records) == 1


@pytest.mark.long
async def test_a_purge_erases_every_value_that_a_key_had_and_the_key(store):
    await put(store, ("other", "kept"), "salamander")
    for value in ("first-secret", "salamander"):
        await put(store, ("app", "zebra"), value)
    ok(await store.change_values(lambda values: values.delete(("app", "zebra")), "app/zebra"))
    ok(await store.purge(Filter(tags="app", include_archived=True)))
    history = git(store.root, "log", "--all", "-p")
    assert "first-secret" not in history and "zebra" not in history
    await put(store, ("app", "zebra"), "anew")
    assert await everything(store) == {("other", "kept"): "salamander", ("app", "zebra"): "anew"}


async def test_a_refused_change_lands_nothing(store):
    tip = ok(await store.tip())

    def after_a_good_put(key, value):
        return store.change_values(lambda values: (values.put(KEY, "good"), values.put(key, value)), "two")

    token = "ghp_" + "a1B2" * 9
    assert isinstance(failed(await after_a_good_put(("k",), {"t": f"x\n{token}"})), CredentialRefused)
    assert isinstance(failed(await after_a_good_put((token,), "")), CredentialRefused)
    assert isinstance(failed(await after_a_good_put(KEY, "twice")), InvalidMemory)
    assert "limit" in str(failed(await after_a_good_put(("k",), "x" * 2**20)))
    for key, value in (("k", ""), (("k",), {1: 2}), (("k",), {"a": {1}}), (("k",), 7)):
        with pytest.raises(TypeError):
            await after_a_good_put(key, value)
    endless = {}
    endless["self"] = endless
    with pytest.raises(ValueError, match="nested"):
        await after_a_good_put(("k",), endless)
    assert ok(await store.tip()) == tip


@pytest.mark.skipif("MEMHTML_TEST_PEER" not in os.environ, reason="MEMHTML_TEST_PEER is not set")
async def test_the_typescript_tool_reads_the_records(store):
    await put(store, ("a", "<p> \0"), "<p>\r\n\0")
    await put(store, ("a", "b"), {})
    for record in ok(await store.list()).records:
        line = [*shlex.split(os.environ["MEMHTML_TEST_PEER"]), "read", record.path, "--repo", store.root]
        answer = json.loads(subprocess.run(line, capture_output=True, check=True, timeout=120).stdout)
        assert answer["data"]["title"] == record.title and not answer["data"].get("warnings")
