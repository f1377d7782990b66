"""One server on a folder of users' stores: a token reaches its own user, and ends with that user."""

import asyncio

import psutil
import pytest

from memhtml.store import Stores
from tests.mcp.http.serving import Client, new_token, serving
from tests.mcp.http.test_confinement import answers_to, walk
from tests.mcp.wire import note
from tests.store.test_confinement import THEIRS
from tests.support import cli, ok

ANN, BOB = "j.doe@corp.com", "j_doe@corp.com"


async def test_a_token_reaches_only_its_user_and_is_forgotten_with_them(tmp_path):
    root, stores = tmp_path / "users", Stores(tmp_path / "users")
    # A token's name may be the user's id, and must then go too.
    anns, bobs = new_token(root, ANN, "--user", ANN), new_token(root, "app", "--user", BOB)
    reader = new_token(root, "reader", "--user", ANN, "--read-only", "--workspace", "bob")
    fact = {"title": "Pay", "memory_type": "semantic", "body": "Her bonus is a quagga."}
    with serving(root) as server:
        async with Client(server.url, anns) as ann, Client(server.url, bobs) as bob:
            hers = await ann.call("memory_write", **fact, path=THEIRS)
            asked = [*walk(hers["id"]), ("memory_search", {"query": "bonus"})]
            assert "quagga" not in str(await answers_to(bob, asked))
            assert ok(await stores.of(ANN).tip()) == hers["commit_sha"]
            for token in (f"{bobs[:-32]}{anns[-32:]}", anns[:-33]):
                async with Client(server.url, token) as confused:
                    assert (await confused.ask()).status == 401
            async with Client(server.url, reader) as limited:
                assert (await limited.attempt("memory_read", {"path": THEIRS}))[
                    "code"
                ] == "ERR_PATH_NOT_FOUND"
                assert (await limited.attempt("memory_write", fact))["code"] == "ERR_STORE_CONFINED"

            async def write_until_refused(first):
                async with Client(server.url, anns) as client:
                    for number in range(first, first + 10_000):
                        reply = await client.ask(
                            "tools/call", {"name": "memory_write", "arguments": note(number)}
                        )
                        writing.set()
                        if reply.status != 200:
                            return reply.status

            writing = asyncio.Event()
            writers = asyncio.gather(*(write_until_refused(10_000 * number) for number in range(8)))
            await writing.wait()
            ok(await stores.forget(ANN))
            assert await writers == [401] * 8 and list(ok(await stores.ids())) == [BOB]
            for file in filter(lambda path: path.is_file(), root.rglob("*")):
                assert ANN.encode() not in file.read_bytes() and b"quagga" not in file.read_bytes(), file
            new_token(root, "again", "--user", ANN)
            assert ((await ann.ask()).status, (await bob.ask()).status) == (401, 200)


def test_the_commands_say_that_there_is_no_store(tmp_path):
    for command in (["create", "ci"], ["list"], ["revoke", "ci"]):
        assert cli("token", *command, "--repo", tmp_path).envelope["code"] == "ERR_NO_STORE"


def test_the_commands_ask_whose_tokens_are_meant(tmp_path):
    root = ("--repo", tmp_path / "users")
    assert cli("token", "create", "", "--user", ANN, *root).status == 2 and not root[1].exists()
    new_token(root[1], "ci", "--user", ANN)
    assert cli("token", "create", "all", *root).envelope["code"] == "ERR_USER_REQUIRED"
    assert cli("token", "revoke", "ci", "--user", BOB, *root).envelope["code"] == "ERR_USER_NOT_FOUND"
    assert cli("token", "revoke", "ci", "--user", ANN, *root).data["name"] == "ci"
    for flags in (["--sync"], ["--user", ANN]):
        assert flags[0] in cli("serve", "mcp", "--http", *flags, *root).envelope["error"]


@pytest.mark.long
async def test_the_server_holds_no_more_for_many_users_than_for_few(tmp_path):
    tokens = [new_token(tmp_path, "app", "--user", f"user-{number}") for number in range(90)]
    with serving(tmp_path) as server:
        process, held = psutil.Process(server.process.pid), []
        for some in (tokens[:30], tokens[30:]):
            for token in some:
                async with Client(server.url, token) as client:
                    await client.call("memory_write", **note(1))
            held.append((process.num_fds(), process.memory_info().rss))
    (few_files, few_bytes), (many_files, many_bytes) = held
    assert many_files <= few_files + 4 and many_bytes - few_bytes < 8 << 20
