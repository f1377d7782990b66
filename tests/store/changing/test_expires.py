"""``expires`` sets ``valid_until`` from a time or a span, wherever a draft or an update is given."""

from datetime import UTC, date, datetime, timedelta

import pytest

from memhtml._api.tools.registry import TOOLS, call
from memhtml.failures import InvalidMemory
from memhtml.record import Draft, render_record
from tests.access.machines import new_store
from tests.support import cli, failed, ok

NOON = datetime(2031, 3, 1, 12, tzinfo=UTC)


def freeze(**more):
    return Draft(title="Freeze", body="Deploys are frozen.", **more)


def lifetime(record):
    return datetime.fromisoformat(record.valid_until) - datetime.fromisoformat(record.updated_at)


@pytest.fixture
async def store(tmp_path):
    return await new_store(tmp_path / "store")


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("14d", "2031-03-15T12:00:00Z"),
        (" 2 Weeks ", "2031-03-15T12:00:00Z"),
        ("90min", "2031-03-01T13:30:00Z"),
        ("12H", "2031-03-02T00:00:00Z"),
        ("1mo", "2031-03-31T12:00:00Z"),
        ("1y", "2032-02-29T12:00:00Z"),
        ("2031-04-01", "2031-04-01"),
        ("2031-04-01T09:00+02:00", "2031-04-01T07:00:00Z"),
        (timedelta(hours=1), "2031-03-01T13:00:00Z"),
        (NOON + timedelta(days=1), "2031-03-02T12:00:00Z"),
        (date(2031, 4, 1), "2031-04-01"),
    ],
)
def test_a_span_counts_from_the_write_and_a_time_is_kept(given, stored):
    assert render_record(freeze(expires=given), at=NOON).unwrap().valid_until == stored


@pytest.mark.parametrize(
    "given", ["3m", "14", "-1d", "soon", "", "9999y", "999999999999d", 14, timedelta(-1)]
)
def test_what_is_neither_is_refused_with_the_forms(given):
    assert "such as 90min, 12h, 14d" in str(render_record(freeze(expires=given)).failure())


def test_it_cannot_be_given_together_with_valid_until():
    assert "only one" in str(render_record(freeze(expires="1d", valid_until="2040-01-01")).failure())


async def test_an_update_changes_it_removes_it_and_is_undone(store):
    path = ok(await store.write(freeze(expires="0d"))).path
    assert not ok(await store.list()).records
    ok(await store.update(path, expires="3d"))
    [record] = ok(await store.list()).records
    assert lifetime(record) == timedelta(days=3)
    assert isinstance(failed(await store.update(path, expires="later")), InvalidMemory)
    removed = ok(await store.update(path, expires=None))
    assert ok(await store.read(path)).valid_until is None
    assert [event.kind for event in ok(await store.history(path))] == ["written", "updated", "updated"]
    ok(await store.undo(removed.commit_sha))
    assert ok(await store.read(path)).valid_until == record.valid_until


async def test_writing_a_fact_again_prolongs_it_and_never_cuts_it_short(store):
    path = ok(await store.write(freeze(expires="2090-01-01"))).path
    assert not ok(await store.write(freeze(expires="2091-01-01"))).warnings
    for expires in ("1d", None):
        [warning] = ok(await store.write(freeze(expires=expires))).warnings
        assert "expires at 2091-01-01" in warning
    assert ok(await store.read(path)).valid_until == "2091-01-01"


async def test_the_commands_take_it(store):
    def run(*arguments):
        return cli(*arguments, "--repo", store.root, "--json").data["path"]

    path = run("write", "--title=Freeze", "--type=semantic", "--body=Deploys are frozen.", "--expires=14d")
    assert lifetime(ok(await store.read(path))) == timedelta(days=14)
    run("update", path, "--clear=expires")
    assert ok(await store.read(path)).valid_until is None


async def test_the_tools_take_it(store):
    async def days_after(tool, **arguments):
        path = (await call(TOOLS[tool], store, arguments)).data["path"]
        return path, lifetime(ok(await store.read(path))).days

    fact = {"title": "Freeze", "body": "Deploys are frozen."}
    path, written = await days_after("memory_write", **fact, memory_type="semantic", expires="1d")
    _, updated = await days_after("memory_update", path=path, expires="2d")
    fact |= {"body": "Merges are frozen.", "reason": "More."}
    _, corrected = await days_after("memory_correct", target_path=path, **fact, expires="3d")
    assert (written, updated, corrected) == (1, 2, 3)
