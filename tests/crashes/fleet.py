"""The HTTP server as an actor of the soak."""

import asyncio
import itertools

from memhtml._api.operations.tokens import tokens_of
from memhtml._api.tokens import Token, new_secret
from memhtml._api.tools.setting import Setting
from memhtml._mcp.http.listening import Listening, listen
from memhtml._mcp.http.served import OneStore
from memhtml._mcp.http.server import Server
from memhtml.effect import Do
from tests.crashes.actors import Actor
from tests.mcp.http.serving import Client

CLIENTS = 16


class Fleet(Actor):
    """Makes a token, serves the store on a loopback port, and has clients write through that. They die together."""

    async def work(self):
        token = Token(
            name=f"fleet-{self.life}", read_only=False, workspaces=(), created_at="", expires_at=None
        )
        with Do() as fx, listen(fx, Listening()) as listener:
            tokens = await tokens_of(fx, self.root)
            tokens.add(token, secret := new_secret())
            server = Server(OneStore(self.root, self.store, tokens), Setting(), listener)
            clients = [Client(listener.url, secret) for _ in range(CLIENTS)]
            await asyncio.gather(server.run(), self.keep_writing(clients))
        raise AssertionError(fx.failure)

    async def keep_writing(self, clients):
        """In bursts, or its records would soon be all of the store."""
        jobs = (f"{self.life}.{number}" for number in itertools.count())
        while True:
            await asyncio.gather(*map(self.write_through, clients, jobs))
            await asyncio.sleep(self.rng.uniform(0, 2))

    async def write_through(self, client, job):
        await client.call(
            "memory_write", title=f"Served {job}", memory_type="semantic", body=f"Fact {job}#0/1"
        )
        self.note("written", job)
