import json
import os

import attrs
import pytest

from memhtml.head import load_head
from memhtml.session import (
    Archive,
    Label,
    Link,
    Move,
    OverlayOpSchema,
    Put,
    SessionExists,
    SessionMoved,
    Unlabel,
    Unlink,
    append_ops,
    decode_log,
    is_session_id,
    rebase_session,
    replace_ops,
    resume_session,
    save_session,
    session_state_file,
    start_session,
)
from tests.session.kit import (
    MAIN,
    OTHER_PUT,
    PUT,
    begin,
    commit,
    commit_by_hand,
    snapshot,
    status,
    stored,
    tip,
)
from tests.support import failed, git, ok

LOG = {"id": "s", "baseSha": "abc", "ref": MAIN, "ops": []}
WIRE = {
    Put("p", "é"): {"kind": "put", "path": "p", "html": "é"},
    Archive("p", "t", "h"): {"kind": "archive", "path": "p", "to": "t", "html": "h"},
    Move("p", "t", "h"): {"kind": "move", "path": "p", "to": "t", "html": "h"},
    Link("p", "r", "h"): {"kind": "link", "path": "p", "rel": "r", "href": "h"},
    Unlink("p", "r", "h"): {"kind": "unlink", "path": "p", "rel": "r", "href": "h"},
    Label("p", "e"): {"kind": "label", "path": "p", "entity": "e"},
    Unlabel("p", "e"): {"kind": "unlabel", "path": "p", "entity": "e"},
}


@pytest.mark.parametrize("id", ["../x", "a/b", ".x", "", "a" * 129, "a\n", "é"])
async def test_a_bad_id_is_refused_and_nothing_is_made(root, id):
    before = snapshot(root)
    assert not is_session_id(id)
    assert failed(await start_session(root, id, tip(root))).tag == "session.id"
    assert failed(await resume_session(root, id)).tag == "session.id"
    assert snapshot(root) == before


async def test_the_longest_id_works(root):
    id = "A0._-" + "z" * 123
    assert ok(await commit(await begin(root, PUT, id=id))).kind == "committed"


async def test_the_log_is_the_typescript_tools_byte_for_byte(root):
    session = ok(await start_session(root, "s", ok(await load_head(root))))
    file = session_state_file(root, "s")
    assert file == root / ".memhtml/sessions/s.json"
    start = f'{{\n  "id": "s",\n  "baseSha": "{tip(root)}",\n  "ref": "refs/heads/main",\n  "ops": '
    assert file.read_text() == start + "[]\n}\n"
    session = ok(await append_ops(session, list(WIRE)))
    log = LOG | {"baseSha": tip(root), "ops": list(WIRE.values())}
    assert file.read_bytes() == json.dumps(log, indent=2, ensure_ascii=False).encode() + b"\n"
    assert await stored(root) == session
    assert os.listdir(file.parent) == ["s.json"]
    assert status(root) == []


def test_each_op_has_one_wire_form():
    for op, wire in WIRE.items():
        assert OverlayOpSchema.encode(op) == wire
        assert ok(OverlayOpSchema.decode(wire)) == op


async def test_a_second_start_is_refused_unless_forced(root):
    await begin(root, PUT)
    assert failed(await start_session(root, "s", tip(root))) == SessionExists(id="s")
    assert (await stored(root)).ops == (PUT,)
    ok(await start_session(root, "s", tip(root), force=True))
    assert (await stored(root)).ops == ()


@pytest.mark.parametrize("sha", ["f" * 40, "", "--all", "HEAD^{tree}"])
async def test_a_base_that_is_no_commit_starts_nothing(root, sha):
    before = snapshot(root)
    failure = failed(await start_session(root, "s", sha))
    assert (failure.tag, failure.command, failure.exit_code) == ("GitFailure", "rev-parse", 1)
    assert snapshot(root) == before


@pytest.mark.parametrize("ref", ["main", "HEAD", "refs/heads/a..b", "refs/heads/x.lock", "refs/../config"])
async def test_a_ref_must_be_a_full_valid_name(root, ref):
    assert failed(await start_session(root, "s", tip(root), ref=ref)).tag == "session.ref"


async def test_a_session_lands_on_main_whatever_is_checked_out(root):
    git(root, "switch", "-qc", "topic")
    assert (await begin(root)).ref == MAIN


@pytest.mark.parametrize(
    ("log", "tag"),
    [
        ("", "session.parse"),
        ('{"id": "s"', "session.parse"),
        (b"\xff", "session.parse"),
        pytest.param("[" * 100_000, "session.parse", id="deep"),
        ("[]", "session.decode"),
        ({"id": "s"}, "session.decode"),
        (LOG | {"extra": 1}, "session.decode"),
        (LOG | {"pending": None}, "session.decode"),
        (LOG | {"baseSha": 1}, "session.decode"),
        (LOG | {"ops": {}}, "session.decode"),
        (LOG | {"ops": ["put"]}, "session.decode"),
        (LOG | {"ops": [{"kind": "delete", "path": "p"}]}, "session.decode"),
        (LOG | {"ops": [{"kind": ["put"]}]}, "session.decode"),
        (LOG | {"ops": [{"kind": "put", "path": "p"}]}, "session.decode"),
        (LOG | {"ops": [{"kind": "put", "path": "p", "html": 1}]}, "session.decode"),
        (LOG | {"ops": [{"kind": "put", "path": "p", "html": "h", "to": "t"}]}, "session.decode"),
        (LOG | {"id": "other"}, "session.id-mismatch"),
    ],
)
def test_a_log_that_is_not_one_is_refused(log, tag):
    assert failed(decode_log(json.dumps(log) if isinstance(log, dict) else log, "s")).tag == tag


def test_a_bad_field_is_named_as_the_file_spells_it():
    assert "$.baseSha" in str(failed(decode_log(json.dumps(LOG | {"baseSha": None}), "s")))


def test_a_log_as_an_editor_saves_it_reads_the_same():
    text = json.dumps(LOG | {"ops": list(WIRE.values()), "pending": "def"}, indent=2)
    saved = "\ufeff\r\n" + text.replace("\n", "\r\n\r\n")
    assert ok(decode_log(saved, "s")) == ok(decode_log(saved.encode(), "s")) == ok(decode_log(text, "s"))
    assert ok(decode_log(text, "s")).pending == "def"


async def test_a_missing_log_says_how_to_start_one(root):
    failure = failed(await resume_session(root, "s"))
    assert failure.tag == "session.read"
    assert "session start --id s" in failure.suggestions[0]


async def test_a_copy_read_before_an_append_can_write_nothing(root):
    stale = await begin(root, PUT)
    ok(await append_ops(stale, [OTHER_PUT]))
    before = snapshot(root)
    for writing in (append_ops(stale, [PUT]), save_session(stale), replace_ops(stale, []), commit(stale)):
        assert failed(await writing) == SessionMoved(id="s")
    assert snapshot(root) == before
    assert (await stored(root)).ops == (PUT, OTHER_PUT)


async def test_a_rebase_is_pure_until_it_is_saved(root):
    session = await begin(root, PUT)
    sha = commit_by_hand(root, {"notes.txt": "x"})
    rebased = rebase_session(session, ok(await load_head(root)))
    assert rebased == attrs.evolve(session, base_sha=sha)
    assert await stored(root) == session
    ok(await save_session(rebased))
    assert await stored(root) == rebased


async def test_ops_can_be_replaced(root):
    replaced = ok(await replace_ops(await begin(root, PUT), [OTHER_PUT]))
    assert replaced.ops == (OTHER_PUT,)
    assert await stored(root) == replaced


async def test_text_that_is_not_unicode_survives_the_log_and_is_refused_at_commit(root):
    session = await begin(root, Put(PUT.path, PUT.html.replace("Pears", "\ud800")))
    assert await stored(root) == session
    assert ok(await commit(session)).kind == "refused"


@pytest.mark.parametrize("base", ["main", "HEAD", "refs/heads/main"])
async def test_a_base_that_is_a_name_is_pinned_to_its_commit(root, base):
    session = ok(await start_session(root, "s", base))
    assert session.base_sha == (await stored(root)).base_sha == tip(root)
