"""Admit only the browser that was given the printed address, and tell it to trust nothing but our own files."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memhtml._web._rendering import html_page

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with no-referrer, our own forms would send "Origin: null"
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Wraps ``app``, and checks each request's ``Host``, ``Origin`` and token before it gets there."""

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._token = app, token
        self._hosts = [name if port == 80 else f"{name}:{port}" for name in ("127.0.0.1", "localhost")]
        self._cookie = f"memhtml-{port}"  # a browser keeps one set of cookies for all the ports of a host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._instead(Request(scope)) or self._app
        await answer(scope, receive, send_with_headers)

    def _instead(self, request: Request) -> Response | None:
        """The response to a request that does not reach the pages."""
        host, origin = request.headers.get("host"), request.headers.get("origin")
        reads = request.method in ("GET", "HEAD")
        if host not in self._hosts:
            return _refusal("This server answers only to 127.0.0.1 and localhost, on its own port.")
        if origin != f"http://{host}" and not (reads and origin is None):
            return _refusal("This request did not come from one of these pages.")
        if request.scope["path"].startswith("/static/"):
            return None
        if reads and self._is_token(request.query_params.get("token")):
            # The redirect takes the token out of the address bar.
            response = RedirectResponse("/", 303)
            response.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
            return response
        if not self._is_token(request.cookies.get(self._cookie)):
            return _refusal("This browser has no token, or that of an earlier run.")
        return None

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(errors="replace"), self._token.encode())


def _refusal(reason: str) -> Response:
    return html_page("refused", 403, reason=reason)
