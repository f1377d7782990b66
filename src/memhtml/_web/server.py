"""Serve a store's pages on a loopback port."""

import secrets
import signal
import socket

import uvicorn

from memhtml._web._app import application
from memhtml._web._guard import Guard
from memhtml.store import Store


class Server:
    """Listens from the moment that it is made. Port 0 is any free one, and a taken one raises ``OSError``."""

    def __init__(self, store: Store, port: int) -> None:
        self._socket = socket.create_server(("127.0.0.1", port))
        # asyncio would not set this for such a socket, and a page's last packet would then wait 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        port, key = self._socket.getsockname()[1], secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{port}/{key}/"
        config = uvicorn.Config(
            Guard(application(store), port, key),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # it would show the key, and what is searched for
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        self._server = uvicorn.Server(config)
        # uvicorn raises its signal again once it has stopped. Being stopped is how this command succeeds.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, self._server.handle_exit)

    async def run(self) -> None:
        """Answer requests until the process is interrupted or terminated."""
        await self._server.serve([self._socket])
