"""The log's records, and spans."""

import json
import logging
import subprocess
import sys
from datetime import timedelta

import anyio
import pytest

from memhtml import Store
from memhtml._core.os.flock import KernelLock
from memhtml.durable import ROOT_CONVERSATION, StateStore
from memhtml.effect import Do, for_each, retry
from memhtml.failures import GitFailure
from memhtml.record import Draft
from memhtml.session import checkout_lock
from memhtml.testing import Fail, inject, temporary_store
from tests.support import failed, ok

DRAFT = Draft(title="Confidential", body="Confidential words.")


@pytest.fixture
def store():
    with temporary_store() as made:
        yield made


@pytest.fixture
def events(store, caplog):
    caplog.set_level(logging.INFO, "memhtml")
    caplog.clear()
    return lambda kind: [
        record.memhtml for record in caplog.records if getattr(record, "memhtml", {}).get("event") == kind
    ]


async def test_each_operation_and_retry_has_one_record_without_text(store, events, caplog):
    with inject(Fail(before="swap")):
        ok(await retry(lambda: store.write(DRAFT), on=GitFailure, delay=timedelta(0)))
    ok(await store.search("confidential"))
    failed(await store.read("areas/confidential.html"))
    assert [(event["operation"], event["outcome"], event.get("tag")) for event in events("operation")] == [
        ("write", "failure", "GitFailure"),
        ("write", "success", None),
        ("search", "success", None),
        ("read", "failure", "path.not-found"),
    ]
    assert [(event["attempt"], event["tag"]) for event in events("retry")] == [(1, "GitFailure")]
    assert "onfidential" not in str([vars(record) for record in caplog.records])


async def test_only_a_lock_that_was_held_is_logged_as_a_wait(tmp_path, events):
    async def slow(tx):
        await anyio.sleep(0.01)
        return tx.append(ROOT_CONVERSATION, "note")

    async with ok(await StateStore.open(tmp_path / "state.db")) as state, anyio.create_task_group() as group:
        group.start_soon(state.commit, slow)
        await state.commit(slow)
    (wait,) = events("lock")
    assert (wait["lock"], wait["operation"], wait["acquired"]) == ("durable", "durable.commit", True)
    assert wait["seconds"] > 0


async def test_what_git_said_is_a_warning(store, caplog):
    (store.root / ".git/config").write_text("[broken")
    failed(await Store(store.root).write(DRAFT))
    record = next(logged for logged in caplog.records if logged.levelno == logging.WARNING)
    assert record.memhtml["event"] == "git" and "bad config" in record.memhtml["stderr"]


def test_the_command_line_shows_the_log_with_v(store):
    line = [sys.executable, "-m", "memhtml", "--repo", store.root, "list"]
    assert subprocess.run(line, capture_output=True, text=True).stderr == ""
    assert "list: success in" in subprocess.run([*line, "-v"], capture_output=True, text=True).stderr


_TRACED = """
import json, sys
from memhtml import Store
from memhtml.effect import retry, run
from memhtml.failures import PathNotFound

store = Store(sys.argv[1])
run(store.tip())
assert "opentelemetry" not in sys.modules

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

provider, spans = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(spans))
trace.set_tracer_provider(provider)
with trace.get_tracer("test").start_as_current_span("mine"):
    run(store.search("confidential"))
    run(retry(lambda: store.read("areas/confidential.html"), on=PathNotFound, attempts=2))
print(json.dumps([json.loads(span.to_json()) for span in spans.get_finished_spans()]))
"""


def test_a_program_that_traces_gets_a_span_for_each_operation(store):
    printed = subprocess.check_output([sys.executable, "-c", _TRACED, store.root], text=True)
    *ours, mine = json.loads(printed)
    assert [
        (span["name"], span["status"]["status_code"], span["attributes"].get("error.type")) for span in ours
    ] == [
        ("memhtml.search", "UNSET", None),
        *[("memhtml.read", "ERROR", "path.not-found")] * 2,
    ]
    assert {span["parent_id"] for span in ours} == {mine["context"]["span_id"]}
    assert [event["name"] for event in mine["events"]] == ["memhtml.retry"] and "confidential" not in printed


async def test_a_wait_behind_other_writes_or_one_that_is_cancelled_is_logged_whole(
    store, events, monkeypatch
):
    impatient = Store(store.root, wait=timedelta(seconds=0.2))
    held, release = anyio.Event(), anyio.Event()

    async def hold():
        with Do() as fx:
            async with checkout_lock(fx, store.root):
                held.set()
                await release.wait()

    async with anyio.create_task_group() as group:
        group.start_soon(hold)
        await held.wait()
        await for_each(range(3), lambda _: impatient.write(DRAFT), concurrency=3, on_failure="gather")
        waiting, acquire = anyio.Event(), KernelLock.acquire
        monkeypatch.setattr(
            KernelLock, "acquire", lambda *given, **options: waiting.set() or acquire(*given, **options)
        )
        async with anyio.create_task_group() as cancelled:
            cancelled.start_soon(store.write, DRAFT)
            await waiting.wait()
            await anyio.sleep(0.2)
            cancelled.cancel_scope.cancel()
        release.set()
    assert [(event["acquired"], event["seconds"] >= 0.19) for event in events("lock")] == [(False, True)] * 4


def test_any_other_message_has_the_attribute_too(events):
    logging.getLogger("memhtml").warning("something else")
    assert events("message") == [{"event": "message"}]
