"""What the Sync page and the brief say about a remote that is new, was rewritten, refuses us or never answers."""

import contextlib
import socket
import ssl
import subprocess
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from memhtml.sync import RemoteRewritten, RemoteUnreachable
from tests.support import git
from tests.web.visitors import visit


@pytest.fixture
def remote(site, tmp_path):
    """A remote with which the store has synced."""
    root, path = site.store.root, tmp_path / "remote.git"
    git(tmp_path, "init", "-q", "--bare", str(path))
    git(root, "remote", "add", "origin", str(path))
    site.do(site.store.sync(republish=True))
    yield path
    git(root, "remote", "remove", "origin")


def banner(site):
    return visit(site, "/sync").text(".banner")


def test_a_remote_with_a_new_address_has_been_sent_nothing(site, remote, tmp_path):
    assert banner(site).startswith("Every commit has been sent")
    git(tmp_path, "init", "-q", "--bare", "empty.git")
    git(site.store.root, "remote", "set-url", "origin", str(tmp_path / "empty.git"))
    assert "no sync has sent anything there" in banner(site)
    site.do(site.store.sync(republish=True))
    assert banner(site).startswith("Every commit has been sent")


def test_a_rewritten_remote_gets_all_of_the_advice(site, remote):
    site.write(None, "Dropped", "The remote drops it.")
    synced = site.do(site.store.sync())
    git(remote, "update-ref", f"refs/heads/{synced.branch}", f"{synced.head_sha}^")
    assert isinstance(site.attempt(site.store.sync()), RemoteRewritten)
    page, root = visit(site, "/sync"), site.store.root
    said, (republish, rebase) = page.text(".banner"), page.texts(".banner code")
    assert "If they were purged" in said and "`" not in said and "sync.rewritten" not in said
    assert republish == f"memhtml sync --republish --repo {root}" and rebase.count(f"git -C {root} ") == 2


class _Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="git"')
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def refusing_https(folder, monkeypatch):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    line = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-keyout", key, "-out", certificate]
    subprocess.run([*line, *subject], check=True, capture_output=True)
    monkeypatch.setenv("GIT_SSL_CAINFO", str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), _Refusing) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield (
                f"https://ada:hunter2@127.0.0.1:{server.server_port}/memory.git",
                "it refused the credentials",
            )
        finally:
            server.shutdown()


@contextlib.contextmanager
def silent_https(folder, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"https://ada:hunter2@127.0.0.1:{listener.getsockname()[1]}/memory.git", "no answer within"


@contextlib.contextmanager
def _ssh(folder, monkeypatch, script, said):
    (folder / "ssh").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "ssh").chmod(0o755)
    monkeypatch.setenv("GIT_SSH_COMMAND", str(folder / "ssh"))
    yield "ssh://git@127.0.0.1/memory.git", said


def refusing_ssh(folder, monkeypatch):
    script = "echo 'git@127.0.0.1: Permission denied (publickey).' >&2; exit 255"
    return _ssh(folder, monkeypatch, script, "permission was denied")


def silent_ssh(folder, monkeypatch):
    return _ssh(folder, monkeypatch, "exec sleep 60", "no answer within")


@pytest.mark.parametrize("server", [refusing_https, silent_https, refusing_ssh, silent_ssh])
def test_a_remote_that_refuses_or_never_answers_is_reported(site, remote, tmp_path, monkeypatch, server):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with server(tmp_path, monkeypatch) as (address, cause):
        git(site.store.root, "remote", "set-url", "origin", address)
        timeout = timedelta(seconds=1 if "silent" in server.__name__ else 60)
        assert isinstance(site.attempt(site.store.sync(timeout=timeout)), RemoteUnreachable)
    page, brief = visit(site, "/sync"), site.do(site.store.brief()).markdown
    assert page.text(".banner").startswith("The last sync failed. Cannot reach origin")
    assert page.text(".banner code") == f"git -C {site.store.root} ls-remote origin"
    for said in (page.text("main"), brief):
        assert cause in said and "hunter2" not in said
