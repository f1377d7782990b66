"""Admit only the browser that was given the printed address, and tell it to trust nothing but our own files.

The key is the first segment of every page's path. A cookie cannot hold it, because a browser sends a cookie to every
port of its host, and so to any other local server.
"""

import secrets
from contextlib import suppress
from urllib.parse import parse_qsl

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memhtml._web._rendering import html_page

# A record holds up to 1 MiB, and a browser sends at most six bytes for one.
_LARGEST_FORM = 8 << 20
_NOT_TYPED = ("path", "id", "seen", "was-", "once", "back", "commit", "newer", "older", "keep", "finish")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # No other host or port is told our address. With no-referrer, our own forms would send "Origin: null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Wraps ``app``, and checks each request's ``Host``, ``Origin`` and key before it gets there."""

    def __init__(self, app: ASGIApp, port: int, key: str) -> None:
        self._app, self._key = app, key
        self._hosts = [name if port == 80 else f"{name}:{port}" for name in ("127.0.0.1", "localhost")]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        has_key = self._is_key(scope["path"].removeprefix("/").partition("/")[0])
        answer = await self._instead(Request(scope, receive), has_key) or self._app
        await answer({**scope, "root_path": f"/{self._key}" if has_key else ""}, receive, send_with_headers)

    async def _instead(self, request: Request, has_key: bool) -> Response | None:
        """The response to a request that does not reach the pages."""
        host, origin = request.headers.get("host"), request.headers.get("origin")
        reads = request.method in ("GET", "HEAD")
        if host not in self._hosts:
            return _refusal("This server answers only to 127.0.0.1 and localhost, on its own port.")
        if origin != f"http://{host}" and not (reads and origin is None):
            return _refusal("This request did not come from one of these pages.")
        if not (has_key or request.scope["path"].startswith("/static/")):
            return _refusal("This address has no key, or that of an earlier run.", **await _typed(request))
        return None

    def _is_key(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), self._key.encode())


def _refusal(reason: str, /, **typed: str) -> Response:
    return html_page("refused", 403, reason=reason, typed=typed)


async def _typed(request: Request) -> dict[str, str]:
    """What was typed in a form that an earlier run showed, to be given back."""
    with suppress(HTTPException):
        fields = await form_fields(request)
        return {name: text for name, text in fields.items() if text and not name.startswith(_NOT_TYPED)}
    return {}


async def form_fields(request: Request) -> dict[str, str]:
    """The fields of a form, whose lines a browser ends with CRLF."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_FORM:
            raise HTTPException(413, "The form is larger than 8 MiB. Go back, and shorten the text.")
    pairs = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
    return {name: value.replace("\r\n", "\n") for name, value in pairs}
