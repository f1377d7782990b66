"""Two clients of a real server process: the SDK's own, and bare JSON-RPC."""

import contextlib
import json
import os
import sys

from mcp import Client, StdioServerParameters

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


@contextlib.asynccontextmanager
async def connected(root, *flags, cwd=None, **options):
    arguments = ["-m", "memhtml", "serve", "mcp", "--repo", str(root), *flags]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ), cwd=cwd)
    async with Client(server, **options) as client:
        yield client


async def call(client, tool, **arguments):
    """The structured result of a call that must succeed."""
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content[0].text
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


def line(method, params, id=None):
    message = {"jsonrpc": "2.0", "method": method, "params": params} | ({} if id is None else {"id": id})
    return json.dumps(message).encode() + b"\n"


HANDSHAKE = line("initialize", HELLO, "hello") + line("notifications/initialized", {})


def note(number):
    return {"title": "One title", "memory_type": "semantic", "body": f"Fact number {number}."}
