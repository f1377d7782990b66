"""The HTTP server under load: it groups what it takes, refuses the rest by name, and finishes before it stops."""

import asyncio
import contextlib
import resource
import signal

import pytest
from returns.io import IOSuccess

from memhtml import Store
from memhtml._mcp.http.connections import room_for
from memhtml._mcp.http.gate import LARGEST_BODY
from tests.mcp.http.serving import Client, new_token, serving
from tests.mcp.wire import note
from tests.support import git, ok

# Each SIGUSR1 puts the event loop's clock forward by the time that a connection may be idle.
HURRIED = """
import asyncio, signal, time
from memhtml._cli import main
from memhtml._mcp.http import connections, gate
gate._ALL_BODIES, skipped = 1 << 20, []
signal.signal(signal.SIGUSR1, lambda *_: skipped.append(connections.IDLE_SECONDS))
asyncio.BaseEventLoop.time = lambda loop: time.monotonic() + sum(skipped)
main()
"""


def writing(client, number):
    return client.ask("tools/call", {"name": "memory_write", "arguments": note(number)})


@contextlib.asynccontextmanager
async def lock_held(store):
    held, done = asyncio.Event(), asyncio.Event()

    async def hold(*_):
        held.set()
        await done.wait()
        return IOSuccess(None)

    holder = asyncio.create_task(store.transact(hold))
    await held.wait()
    try:
        yield
    finally:
        done.set()
        ok(await holder)


@pytest.mark.parametrize("crowd", [100, pytest.param(1000, marks=pytest.mark.long)])
async def test_a_crowd_that_writes_at_once_loses_nothing_and_lands_in_groups(tmp_path, crowd):
    ok(await (store := Store(tmp_path / "store")).init())
    tokens = [new_token(store.root, "all"), *(new_token(store.root, w, "--workspace", w) for w in "ab")]
    assert room_for(crowd) == crowd

    def with_the_usual_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    async def write(number):
        async with Client(server.url, tokens[number % 3]) as client:
            return await client.call("memory_write", **note(number) | {"title": f"Fact {number}"})

    with serving(store.root, preexec_fn=with_the_usual_limit) as server:
        told = await asyncio.gather(*map(write, range(crowd)))
    head = ok(await store.head())
    assert [(head.get(done["path"]).text, head.get(done["path"]).author) for done in told] == [
        (note(number)["body"], ("all", "a", "b")[number % 3]) for number in range(crowd)
    ]
    assert {done["commit_sha"] for done in told} == set(
        git(store.root, "rev-list", f"-{crowd}", "HEAD").split()
    )
    assert len(git(store.root, "reflog").splitlines()) < crowd / 4
    assert sum(done.get("similar_skipped", False) for done in told) > crowd / 2
    assert git(store.root, "status", "--porcelain") == ""


async def test_a_quiet_server_names_similar_records(served):
    async with Client(served.url, new_token(served.root, "quiet")) as client:
        first = await client.call(
            "memory_write", title="A", memory_type="semantic", body="Deploys run on Friday."
        )
        second = await client.call(
            "memory_write", title="B", memory_type="semantic", body="Deploys run Fridays."
        )
    assert [close["path"] for close in second["similar"]] == [
        first["path"]
    ] and "similar_skipped" not in second


async def test_a_body_past_the_limit_is_refused_whether_or_not_it_states_its_length(served):
    token, chunk = new_token(served.root, "large"), b"100000\r\n" + b" " * (1 << 20) + b"\r\n"
    async with Client(served.url, token) as stated, Client(served.url, token) as chunked:
        start = chunked.encoded(b"", {"Content-Length": None, "Transfer-Encoding": "chunked"})
        for reply in (
            await stated.exchange(stated.encoded(b"", {"Content-Length": str(LARGEST_BODY + 1)})),
            await chunked.exchange(start + chunk * 9),
        ):
            assert reply.status == 413 and "8 MiB" in reply.reason


async def test_a_full_queue_refuses_and_sigterm_finishes_what_was_accepted(tmp_path):
    ok(await (store := Store(tmp_path / "store")).init(bare=True))
    token = new_token(store.root, "ci")
    with serving(store.root, "--max-queue", 3, "--max-connections", 5) as server:
        clients = [Client(server.url, token) for _ in range(6)]
        async with lock_held(store):
            writes = [asyncio.create_task(writing(clients[number], number)) for number in range(4)]
            [refused], accepted = await asyncio.wait(writes, return_when=asyncio.FIRST_COMPLETED)
            full = refused.result()
            assert (full.status, full.headers["retry-after"]) == (503, "1") and "--max-queue" in full.reason
            assert (await clients[4].exchange(clients[4].encoded(b"", (), "GET", "/healthz"))).status == 200
            sixth = await clients[5].ask()
            assert sixth.status == 503 and "--max-connections" in sixth.reason
            server.process.send_signal(signal.SIGTERM)
            with pytest.raises((EOFError, OSError)):  # it closes the idle connections once it has the signal
                await clients[4].reply()
            assert server.process.poll() is None and not any(write.done() for write in accepted)
        told = [reply.json["result"]["structuredContent"] for reply in await asyncio.gather(*accepted)]
        await asyncio.to_thread(server.process.wait, 60)
    assert {record.path for record in ok(await store.list()).records} == {done["path"] for done in told}
    assert len(told) == 3
    for client in clients:
        client.close()


async def test_a_connection_that_stalls_is_closed_but_one_that_waits_for_the_store_is_not(tmp_path):
    ok(await (store := Store(tmp_path / "store")).init(bare=True))
    token = new_token(store.root, "ci")
    with serving(store.root, program=("-c", HURRIED)) as server:
        waiting, silent, in_headers, in_body, heavy = clients = [Client(server.url, token) for _ in range(5)]
        async with lock_held(store):
            await waiting.send(waiting.message("tools/call", {"name": "memory_write", "arguments": note(1)}))
            await in_headers.ask()
            await in_headers.send(b"POST /mcp HTTP/1.1\r\n")
            await in_body.send(in_body.message("tools/list")[:-1])
            await silent.send(b"")
            # By this answer, the server has read what the others sent.
            assert "MiB of requests" in (await heavy.exchange(heavy.encoded(b" " * (2 << 20)))).reason
            replies = [asyncio.create_task(client.reply()) for client in (silent, in_headers, in_body)]
            async with asyncio.timeout(60):
                while (await asyncio.wait(replies, timeout=0.1))[1]:
                    server.process.send_signal(signal.SIGUSR1)
            assert all(isinstance(closed.exception(), EOFError | OSError) for closed in replies[:2])
            assert replies[2].result().status == 408
        assert (await waiting.reply()).json["result"]["structuredContent"]["created"]
    for client in clients:
        client.close()
