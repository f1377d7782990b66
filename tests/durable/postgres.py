"""A PostgreSQL server of the tests' own, on loopback, and a proxy that cuts connections to it."""

import glob
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

PASSWORD = "s3cret-Passw0rd"


def programs():
    """The folder of PostgreSQL's server programs, which Debian keeps off the PATH."""
    found = [shutil.which("initdb"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True)]
    return next((Path(it).resolve().parent for it in found if it), None)


class Server:
    def __init__(self, folder, settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        self._folder = folder
        # PostgreSQL refuses to run as root.
        self._user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        (folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(folder, "nobody")
        self._run(
            "initdb",
            "--no-sync",
            "-E",
            "UTF8",
            "--no-locale",
            "-A",
            "password",
            "-U",
            "tester",
            "--pwfile=password",
        )
        fixed = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "max_connections": 200,
        }
        with (folder / "data/postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in (fixed | settings).items())

    def _run(self, program, *arguments):
        line = [programs() / program, "-D", "data", *arguments]
        done = subprocess.run(line, cwd=self._folder, capture_output=True, text=True, **self._user)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", "log")

    def crash(self):
        """An immediate stop: no checkpoint, and recovery from the log at the next start."""
        self._run("pg_ctl", "stop", "--wait", "--mode", "immediate")

    def schema(self):
        """A place for one store, as ``URL#SCHEMA``."""
        return f"{self.url}#test_{secrets.token_hex(6)}"


@contextmanager
def running_server(**settings):
    with tempfile.TemporaryDirectory(prefix="memhtml-postgres-") as folder:
        server = Server(Path(folder), settings)
        server.start()
        try:
            yield server
        finally:
            server.crash()


@pytest.fixture(scope="session")
def postgres():
    """One server for the whole run. Give each test a `Server.schema` of its own."""
    if not programs():
        pytest.skip("PostgreSQL's server is not installed")
    with running_server(fsync="off") as server:
        yield server


@contextmanager
def connection(place):
    url, _, schema = place.partition("#")
    with psycopg.connect(url, autocommit=True, options=f"-c search_path={schema}") as made:
        yield made


class Proxy:
    """Passes connections on to a server. ``cut()`` is asked at each COMMIT of a write, and answers how to treat it.

    ``"before"`` drops the COMMIT, ``"after"`` drops its answer, and ``"silently"`` drops it and leaves the server's
    side open, as a broken network would.
    """

    def __init__(self, server, cut):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._port, self._cut, self._sockets = server.port, cut, []
        self.url = server.url.replace(f":{server.port}/", f":{self._listener.getsockname()[1]}/")

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        _drop(self._listener, *self._sockets)

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                try:
                    server = socket.create_connection(("127.0.0.1", self._port))
                except OSError:
                    _drop(client)
                    continue
                self._sockets += client, server
                how = []
                for pump in (self._upwards, self._downwards):
                    threading.Thread(target=pump, args=(client, server, how), daemon=True).start()

    def _upwards(self, client, server, how):
        with suppress(OSError):
            while data := client.recv(1 << 16):
                if b"INTO receipts" in data and (cut := self._cut()):
                    how.append(cut)
                    if cut != "after":
                        break
                server.sendall(data)
        _drop(client, *[server] * (how != ["silently"]))

    def _downwards(self, client, server, how):
        with suppress(OSError):
            while (data := server.recv(1 << 16)) and not how:
                client.sendall(data)
        _drop(client, server)


def _drop(*sockets):
    for it in sockets:
        with suppress(OSError):
            it.shutdown(socket.SHUT_RDWR)
        it.close()
