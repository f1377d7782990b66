"""Arguments in the forms that a reader of the TypeScript tool's API would give them."""

import inspect
from datetime import UTC, datetime, timedelta

import attrs
import pytest
from returns.io import IOSuccess

from memhtml.head import load_head, memory_head
from memhtml.session import (
    Archive,
    Move,
    Put,
    SessionBase,
    append_ops,
    commit_session,
    ensure_excluded,
    prune_sessions,
    replace_ops,
    resume_session,
    start_session,
    validate_ops,
    with_checkout_lock,
    with_session_lock,
)
from tests.session.kit import BRIEFLY, PUT, tip
from tests.support import failed, ok

ARCHIVE = Archive(PUT.path, f"archive/2026/{PUT.path}", PUT.html)


async def test_a_session_starts_on_a_bare_base(root):
    assert ok(await start_session(root, "s", SessionBase(sha=tip(root)))).base_sha == tip(root)


async def test_a_lock_runs_a_coroutine_and_closes_one_that_it_refuses(root):
    async def held():
        return IOSuccess((root / ".memhtml/checkout.lock").is_dir())

    assert ok(await with_checkout_lock(root, held())) is True
    refused = held()
    assert (
        failed(await with_session_lock(root, "s", with_session_lock(root, "s", refused))).tag
        == "session.locked"
    )
    assert inspect.getcoroutinestate(refused) == inspect.CORO_CLOSED


@pytest.mark.parametrize("write", [append_ops, replace_ops])
@pytest.mark.parametrize("html", [None, b"<p>"])
async def test_an_op_with_a_field_that_is_no_string_leaves_the_log_readable(root, write, html):
    session = ok(await append_ops(ok(await start_session(root, "s", tip(root))), [PUT]))
    assert "html of a move op must be a str" in str(failed(await write(session, [Move("a", "b", html)])))
    assert ok(await resume_session(root, "s")).ops == (PUT,)


async def test_an_append_waits_to_settle_only_as_long_as_it_is_told(root):
    session = ok(await start_session(root, "s", tip(root)))
    log = root / ".memhtml/sessions/s.json"
    log.write_text(log.read_text().replace('"ops": []', f'"ops": [], "pending": "{tip(root)}"'))
    (root / ".memhtml/checkout.lock").mkdir()
    assert failed(await append_ops(session, [PUT], wait=BRIEFLY)).tag == "checkout.locked"


async def test_a_root_may_be_text_and_an_archive_instant_a_datetime(root):
    session = ok(await append_ops(ok(await start_session(root, "s", tip(root))), [PUT, ARCHIVE]))
    session, at = attrs.evolve(session, root=str(root)), datetime(2026, 1, 2, 3, 4, 5, 678, UTC)
    ok(await commit_session(session, ok(await load_head(root)), "archive", archived_at=at))
    assert '"2026-01-02T03:04:05Z"' in (root / ARCHIVE.to).read_text()


async def test_a_lone_pattern_is_not_read_letter_by_letter(root):
    assert ok(await ensure_excluded(root, "*.scratch")).added == ("*.scratch",)


async def test_a_number_for_now_is_milliseconds(root):
    report = ok(await prune_sessions(root, timedelta(hours=1), now=7_200_000))
    assert report.cutoff == datetime(1970, 1, 1, 1, tzinfo=UTC)


def test_a_move_cannot_take_a_path_that_the_batch_put_and_archived():
    other = Put("areas/inbox/other.html", PUT.html.replace("</mark>", " Or not.</mark>"))
    head = memory_head({other.path: other.html})
    (violation,) = validate_ops(head, [PUT, ARCHIVE, Move(other.path, PUT.path, other.html)])
    assert (violation.kind, violation.path) == ("format", other.path)
