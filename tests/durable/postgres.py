"""PostgreSQL servers and a PgBouncer of the tests' own, on loopback, and a proxy that cuts connections."""

import glob
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

PASSWORD = "s3cret-Passw0rd"


def programs():
    """The folder of PostgreSQL's server programs, which Debian keeps off the PATH."""
    found = [shutil.which("initdb"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True)]
    return next((Path(it).resolve().parent for it in found if it), None)


def free_port():
    """A port that is left in TIME_WAIT, so that for a minute only a server which names it can get it."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


def url_of(*ports):
    return f"postgresql://tester:{PASSWORD}@{','.join(f'127.0.0.1:{port}' for port in ports)}/postgres"


def unprivileged(folder):
    """The options of a process that works in ``folder``. PostgreSQL and PgBouncer refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    shutil.chown(folder, "nobody")
    return {"user": "nobody", "extra_groups": []}


class Server:
    """A new server, or a standby of ``primary``."""

    def __init__(self, folder, settings, primary=None):
        self.port = free_port()
        self.url = url_of(self.port)
        self._folder, self._user = folder, unprivileged(folder)
        (folder / "password").write_text(PASSWORD)
        if primary:
            self._run("pg_basebackup", "--no-sync", "-R", "--checkpoint=fast", "-d", primary.url)
        else:
            login = "-A", "password", "-U", "tester", "--pwfile=password"
            self._run("initdb", "--no-sync", "-E", "UTF8", "--no-locale", *login)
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

    def is_running(self):
        return (self._folder / "data/postmaster.pid").exists()

    def take_data_of(self, other):
        """Becomes the other server at this one's address. Both must be stopped."""
        shutil.move(self._folder / "data/postgresql.conf", other._folder / "data/postgresql.conf")
        shutil.rmtree(self._folder / "data")
        shutil.move(other._folder / "data", self._folder / "data")

    def promote(self):
        self._run("pg_ctl", "promote", "--wait")

    def schema(self):
        """A place for one store, as ``URL#SCHEMA``."""
        return f"{self.url}#test_{secrets.token_hex(6)}"


@contextmanager
def running_server(primary=None, **settings):
    with tempfile.TemporaryDirectory(prefix="memhtml-postgres-") as folder:
        server = Server(Path(folder), settings, primary)
        server.start()
        try:
            yield server
        finally:
            if server.is_running():
                server.crash()


@contextmanager
def running_pooler(port):
    """PgBouncer in transaction mode, before whatever server listens on ``port``. Gives its URL."""
    if not (program := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    with tempfile.TemporaryDirectory(prefix="memhtml-pgbouncer-") as name:
        folder, own_port = Path(name), free_port()
        (folder / "users").write_text(f'"tester" "{PASSWORD}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {own_port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\npool_mode = transaction\nserver_login_retry = 1\n"
        )
        with subprocess.Popen([program, "-q", "pgbouncer.ini"], cwd=folder, **unprivileged(folder)) as pooler:
            try:
                while not _listens(own_port):
                    assert pooler.poll() is None
                    time.sleep(0.02)
                yield url_of(own_port)
            finally:
                pooler.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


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

    def __init__(self, server, cut, on_cut=lambda: None):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._port, self._cut, self._sockets = server.port, cut, []
        self._on_cut = on_cut
        self.port = self._listener.getsockname()[1]
        self.url = url_of(self.port)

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
            if how == ["after"]:
                self._on_cut()
        _drop(client, server)


def _drop(*sockets):
    for it in sockets:
        with suppress(OSError):
            it.shutdown(socket.SHUT_RDWR)
        it.close()
