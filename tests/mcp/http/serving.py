"""Run the real HTTP server on a loopback port, and talk to it with a client that costs almost nothing."""

import asyncio
import contextlib
import json
import signal
import subprocess
import sys
import tempfile
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.support import cli

HANDSHAKE_VERSION, STATELESS_VERSION = "2025-06-18", "2026-07-28"


def new_token(root, name, *flags):
    made = cli("token", "create", name, "--repo", root, *flags)
    assert made.status == 0, made.stdout
    return made.data["token"]


class Running:
    """``memhtml serve mcp --http``, once it has printed its ``url``."""

    def __init__(self, root, *flags, program=("-m", "memhtml"), **options):
        line = [sys.executable, *program, "serve", "mcp", "--http", "--dense", "--repo", root, *flags]
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, line)), stdout=subprocess.PIPE, stderr=self._log, text=True, **options
        )
        with self.process.stdout:
            first = self.process.stdout.readline()
        assert '"url"' in first, first + self.stop()
        self.url = json.loads(first)["data"]["url"]
        self.port = urlsplit(self.url).port

    def stop(self, how=signal.SIGTERM):
        """Gives all that it logged."""
        self.process.send_signal(how)
        self.process.wait(90)
        with self._log:
            self._log.seek(0)
            return self._log.read()


@contextlib.contextmanager
def serving(root, *flags, **options):
    """A server that must end with 0 when it is told to, and must have met no bug."""
    server = Running(root, *flags, **options)
    try:
        yield server
    finally:
        server.said = server.stop()
    assert server.process.returncode == 0 and "Traceback" not in server.said, server.said[-3000:]


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def reason(self):
        return self.json["error"]["message"]


class Client:
    """One connection, which is opened at the first request. A lost one raises ``OSError`` or ``EOFError``."""

    def __init__(self, url, token, version=HANDSHAKE_VERSION, ssl=None):
        self.address, self.version, self._ssl, self._streams = urlsplit(url), version, ssl, None
        self.headers = {
            "Host": self.address.netloc,
            "Authorization": token and f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": version,
        }

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        self.close()

    def close(self):
        if self._streams:
            self._streams[1].close()
        self._streams = None

    async def send(self, data):
        self._streams = self._streams or await asyncio.open_connection(
            self.address.hostname, self.address.port, ssl=self._ssl
        )
        self._streams[1].write(data)

    async def reply(self):
        first, *lines = (await self._streams[0].readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
        body = await self._streams[0].readexactly(int(headers.get("content-length", 0)))
        return Reply(int(first.split()[1]), headers, body)

    def encoded(self, body, headers=(), method="POST", path=None):
        fields = self.headers | {"Content-Length": str(len(body))} | dict(headers)
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value)
        target = path or f"{self.address.path}?{self.address.query}"
        return f"{method} {target} HTTP/1.1\r\n{head}\r\n".encode() + body

    def message(self, method, params=None, headers=()):
        """The bytes of one JSON-RPC request."""
        params, routing = params or {}, {}
        if self.version == STATELESS_VERSION:
            routing = {"Mcp-Method": method, "Mcp-Name": params.get("name")}
            meta = {"protocolVersion": self.version, "clientCapabilities": {}}
            params |= {"_meta": {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        return self.encoded(body, routing | dict(headers))

    async def exchange(self, data):
        await self.send(data)
        return await self.reply()

    async def ask(self, method="tools/list", params=None, headers=()):
        return await self.exchange(self.message(method, params, headers))

    async def tools(self):
        return {tool["name"] for tool in (await self.ask()).json["result"]["tools"]}

    async def attempt(self, tool, arguments):
        """The data of a tool's result, even of one that failed."""
        reply = await self.ask("tools/call", {"name": tool, "arguments": arguments})
        assert reply.status == 200 and b'"structuredContent"' in reply.body, reply
        return reply.json["result"]["structuredContent"]

    async def call(self, tool, /, **arguments):
        data = await self.attempt(tool, arguments)
        assert "code" not in data, data
        return data
