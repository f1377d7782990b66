"""How a request is turned away before it reaches a tool."""

from starlette.responses import JSONResponse, Response

_SERVER_ERROR = -32000
_HEADERS = {
    401: {"WWW-Authenticate": 'Bearer realm="memhtml"'},
    405: {"Allow": "POST"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}


class Refusal(Exception):
    """An HTTP status, and a reason that a person can act on. Nothing of the request has been done."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status

    def response(self) -> Response:
        """A JSON-RPC error, whose message a client shows."""
        body = {"jsonrpc": "2.0", "id": None, "error": {"code": _SERVER_ERROR, "message": str(self)}}
        return JSONResponse(body, self.status, _HEADERS.get(self.status))
