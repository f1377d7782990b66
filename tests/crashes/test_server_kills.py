"""Kill the HTTP server again and again while 64 clients write. ``MEMHTML_TEST_SERVER_KILLS`` says how often."""

import asyncio
import collections
import itertools
import os
import random
import signal

import pytest

from memhtml import Store
from memhtml._core.git.formats.packs import wait_for_repack
from tests.mcp.http.serving import Client, Running, new_token
from tests.support import assert_clean, git, ok

KILLS = int(os.environ.get("MEMHTML_TEST_SERVER_KILLS", "3"))


@pytest.mark.long
@pytest.mark.parametrize("bare", [True, False], ids=["bare", "checkout"])
async def test_every_acknowledged_write_is_there_once(tmp_path, bare):
    ok(await (store := Store(tmp_path / "store")).init(bare=bare))
    token, rng, numbers = new_token(store.root, "fleet"), random.Random(bare), itertools.count()
    told, in_doubt, answered = {}, [], asyncio.Event()

    async def write(client, number):
        in_doubt.append(number)
        fact = {"title": f"Fact {number}", "memory_type": "semantic", "body": f"Fact number {number}."}
        told[number] = await client.call("memory_write", **fact)
        in_doubt.remove(number)
        answered.set()

    async def keep_writing(url, retried):
        """As an agent does, it first sends again what got no answer."""
        async with Client(url, token) as client:
            with pytest.raises((OSError, EOFError)):
                for number in itertools.chain(retried, numbers):
                    await write(client, number)

    for _ in range(KILLS):
        server, unanswered = Running(store.root, start_new_session=True), iter(in_doubt.copy())
        in_doubt.clear()
        answered.clear()
        clients = asyncio.gather(*(keep_writing(server.url, unanswered) for _ in range(64)))
        try:
            await asyncio.wait_for(answered.wait(), 120)
            await asyncio.sleep(rng.uniform(0.1, 0.6))
        finally:
            # Half of the kills spare the git children, which may then move the branch after their parent's death.
            (os.killpg if rng.random() < 0.5 else os.kill)(server.process.pid, signal.SIGKILL)
            said = server.stop(signal.SIGKILL)
        await clients
        assert len(in_doubt) == 64 and "Traceback" not in said, said
    server = Running(store.root)
    try:
        async with Client(server.url, token) as client:
            await write(client, next(numbers))
    finally:
        server.stop()
    wait_for_repack(store.root)
    head, commits = ok(await store.head()), set(git(store.root, "rev-list", "HEAD").split())
    held = collections.Counter(record.text for record in head.records())
    assert len(told) > KILLS and set(held.values()) == {1} and len(held) <= len(told) + len(in_doubt)
    for number, done in told.items():
        assert head.get(done["path"]).text == f"Fact number {number}."
        assert done["deduped"] or done["commit_sha"] in commits
    git(store.root, "fsck", "--strict", "--no-dangling") if bare else assert_clean(store.root)
