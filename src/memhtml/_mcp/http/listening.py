"""Open the server's socket, if it is safe to listen there, and say by which names it may be reached."""

import ipaddress
import os
import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from memhtml._api.problems import Fx, Problem, refuse
from memhtml._core.format.text import quoted

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")


class Listening(NamedTuple):
    """The options of ``serve mcp`` that only ``--http`` has."""

    host: str = "127.0.0.1"
    port: int = 0
    tls_cert: str | None = None
    tls_key: str | None = None
    behind_proxy: bool = False
    allow_host: tuple[str, ...] = ()
    max_connections: int = 4096
    max_queue: int = 2048


class Listener(NamedTuple):
    """A socket that listens. ``names`` are those that a request's ``Host`` and ``Origin`` may have, with any port."""

    socket: socket.socket
    url: str
    names: tuple[str, ...]
    options: Listening


@contextmanager
def listen(fx: Fx, options: Listening) -> Iterator[Listener]:
    """It fails, before it listens, if tokens could cross a network in the clear."""
    host = options.host.strip().removeprefix("[").removesuffix("]")
    allowed = [_name(fx, name) for name in options.allow_host]
    _check_certificate(fx, options)
    cert, key = (file and os.path.abspath(file) for file in (options.tls_cert, options.tls_key))
    options = options._replace(tls_cert=cert, tls_key=key)
    try:
        found = socket.getaddrinfo(host, options.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        refuse(fx, f"--host {quoted(options.host)} is no address, and no name that this machine knows")
    family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    bound = ipaddress.ip_address(address[0])
    if not (bound.is_loopback or options.tls_cert or options.behind_proxy):
        advice = "Give --tls-cert and --tls-key, or --behind-proxy if a proxy in front provides TLS."
        reason = f"{host} can be reached from other machines, so tokens sent there need TLS"
        fx.fail(Problem("ERR_INVALID_FLAG", reason, (advice,), 2))
    try:
        listening = socket.create_server(address, family=family)
    except OSError as error:
        reason = f"cannot listen on port {options.port} of {host}: {error.strerror}"
        fx.fail(Problem("ERR_INVALID_FLAG", reason, ("Choose another --port or --host.",)))
    with listening:
        # asyncio would not set this for such a socket, and an answer's last packet would then wait 40 ms.
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        own = _name(fx, host)
        if bound.is_unspecified:  # no client can ask for that address
            own = next(iter(allowed), "[::1]" if bound.version == 6 else "127.0.0.1")
        url = f"{'https' if options.tls_cert else 'http'}://{own}:{listening.getsockname()[1]}/mcp"
        yield Listener(listening, url, tuple(dict.fromkeys((own, *allowed, *_LOOPBACK_NAMES))), options)


def _name(fx: Fx, given: str) -> str:
    """A host's name as a URL has it, without any port."""
    name = given.strip().lower()
    with suppress(ValueError):
        return f"[{ipaddress.IPv6Address(name)}]"
    if not (found := re.fullmatch(r"([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:[0-9]+)?", name)):
        refuse(fx, f"{quoted(given)} is not a host's name, such as memory.example.com")
    return found[1]


def _check_certificate(fx: Fx, options: Listening) -> None:
    if options.tls_cert is None:
        if options.tls_key is not None:
            refuse(fx, "--tls-key needs --tls-cert")
        return
    try:
        # With no password given, OpenSSL would ask the terminal for that of an encrypted key.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(options.tls_cert, options.tls_key, "")
    except OSError as error:
        cause = (
            "they are not an unencrypted pair in PEM" if isinstance(error, ssl.SSLError) else error.strerror
        )
        refuse(fx, f"the certificate {quoted(options.tls_cert)} and its key cannot be used: {cause}")
