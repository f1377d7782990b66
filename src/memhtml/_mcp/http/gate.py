"""Check each request's host, origin, token and size, and let only so many in at once."""

import anyio
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memhtml._core.landing.groups import LARGEST_GROUP
from memhtml._mcp.http.callers import Callers
from memhtml._mcp.http.listening import Listener
from memhtml._mcp.http.refusals import Refusal
from memhtml._mcp.http.served import Served

CALLER = "memhtml.caller"
"""The key of an admitted request's scope that holds its `Caller`."""
LARGEST_BODY = 8 << 20
"""A record holds up to 1 MiB, and JSON takes at most six bytes for one."""
_ALL_BODIES = 128 << 20
_BODY_SECONDS = 30


class Gate:
    """Wraps the SDK's ``app``, whose own checks depend on the address, and come after it has read the body."""

    def __init__(self, app: ASGIApp, served: Served, callers: Callers, listener: Listener) -> None:
        self._app, self._served, self._callers = app, served, callers
        hosts = [form for name in listener.names for form in (name, f"{name}:*")]
        origins = [f"{scheme}://{host}" for scheme in ("http", "https") for host in hosts]
        self._security = TransportSecurityMiddleware(
            TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)
        )
        self._most_queued, self._queued, self._bytes = listener.options.max_queue, 0, 0
        # One group that lands, and the next. Each call that runs may need a thread and descriptors.
        self._running = anyio.Semaphore(2 * LARGEST_GROUP, fast_acquire=True)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["path"] == "/healthz":
                await (await self._health())(scope, receive, send)
            else:
                await self._admit(Request(scope, receive), send)
        except Refusal as refusal:
            await refusal.response()(scope, receive, send)
        except ClientDisconnect:
            return

    async def _health(self) -> Response:
        """It asks for no token and no name, since a probe has neither, and so it tells nothing else."""
        is_sound = await self._served.is_sound()
        return JSONResponse({"status": "ok" if is_sound else "no store"}, 200 if is_sound else 503)

    async def _admit(self, request: Request, send: Send) -> None:
        if wrong := await self._security.validate_request(request):
            header = "Host" if wrong.status_code == 421 else "Origin"
            raise Refusal(wrong.status_code, f"The {header} is not a name of this server. See --allow-host.")
        if request.scope["path"] not in ("/mcp", "/mcp/"):
            raise Refusal(404, "The server is at /mcp.")
        sent = request.headers.get("authorization"), request.scope["query_string"].decode("latin-1")
        await self._callers.identify(*sent)
        if request.method != "POST":
            raise Refusal(405, "This server keeps no session and opens no stream, so it takes only POST.")
        if self._queued >= self._most_queued:
            raise Refusal(503, f"{self._queued:,} requests are unanswered (--max-queue). Try again.")
        body = bytearray()
        self._queued += 1
        try:
            await self._read(request, body)
            async with self._running:
                # Again, since the token may have been revoked while the request arrived or waited.
                scope = {**request.scope, CALLER: await self._callers.identify(*sent)}
                answer = await self._answer(scope, bytes(body), request.receive)
            for message in answer:
                await send(message)
        finally:
            self._queued -= 1
            self._bytes -= len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        too_large = f"A request may have at most {LARGEST_BODY >> 20} MiB."
        if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
            raise Refusal(413, too_large)
        with anyio.move_on_after(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                self._bytes += len(chunk)
                if len(body) > LARGEST_BODY:
                    raise Refusal(413, too_large)
                if self._bytes > _ALL_BODIES:
                    raise Refusal(503, f"{_ALL_BODIES >> 20} MiB of requests are unanswered. Try again.")
            return
        raise Refusal(408, f"The request did not arrive within {_BODY_SECONDS} seconds.")

    async def _answer(self, scope: Scope, body: bytes, receive: Receive) -> list[Message]:
        """The SDK's whole answer. It is sent afterwards, so that a client that reads slowly holds up no other."""
        unread: list[Message] = [{"type": "http.request", "body": body}]
        answer: list[Message] = []

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def collect(message: Message) -> None:
            answer.append(message)

        await self._app(scope, replay, collect)
        return answer
