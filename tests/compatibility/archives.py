"""A fixture is a folder in an archive, beside the answers that the release which wrote it gave about it."""

import hashlib
import io
import json
import os
import secrets
import tarfile
import time
from pathlib import Path

import psycopg
import pytest

from memhtml import __version__

FIXTURES = Path(__file__).with_name("fixtures")
TEAM_REMOTE, MEMBERS = "file:///host/acme/shop.git", ("ana", "ben")
_CLIENT_FILES = """.claude.json .claude/settings.json .codex/config.toml .codex/hooks.json .gemini/settings.json
    .gemini/policies/memhtml.toml .config/opencode/opencode.json .config/opencode/plugins/memhtml.js .cursor/mcp.json
    .cursor/hooks.json .config/Code/User/mcp.json .copilot/hooks/memhtml.json"""


def places_in(folder):
    """The placeholders for a folder's path, and for the digests of its paths by which release 2.0 names files.

    The digests are worked out here, and not by memhtml, so that a release which names those files otherwise fails.
    """

    def digest(*parts):
        return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()

    places = {"@FOLDER@": folder}
    for name in _CLIENT_FILES.split():
        places[f"@RECEIPT{name.replace('/', '.')}@"] = digest(folder / "home" / name)[:12]
    for name in MEMBERS:
        places[f"@CLONE.{name}@"] = digest(folder / name, TEAM_REMOTE, "memhtml")[:16]
        places[f"@JOINED.{name}@"] = digest(folder / name, folder / f"{name}-shop")[:16]
    return places


def _respell(content, places):
    if b"\0" not in content:
        for old, new in places:
            content = content.replace(os.fsencode(old), os.fsencode(new))
    return content


def _renamed(name, places):
    return os.fsdecode(_respell(os.fsencode(name), places))


def pack(folder, archive, places):
    """``places`` maps each placeholder to what it stands for in names and in text files. Owners are left out."""
    placeholders = [(real, name) for name, real in places.items()]
    with tarfile.open(archive, "x:xz") as packed:
        for path in sorted(folder.rglob("*")):
            entry = packed.gettarinfo(path, _renamed(path.relative_to(folder), placeholders))
            entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
            content = _respell(path.read_bytes(), placeholders) if entry.isfile() else b""
            entry.size = len(content)
            packed.addfile(entry, io.BytesIO(content))


def unpack(archive, folder, places):
    """The files come out a day old, whatever the clock says, since a lock is judged by its age."""
    with tarfile.open(archive) as packed:
        entries = packed.getmembers()
        shift = time.time() - 86_400 - max(entry.mtime for entry in entries)
        paths = {entry.name: folder / _renamed(entry.name, places.items()) for entry in entries}
        for entry in entries:
            path = paths[entry.name]
            if entry.isdir():
                path.mkdir()
            elif entry.islnk():  # a killed writer's lock is known by being a second name for its own file
                path.hardlink_to(paths[entry.linkname])
            else:
                path.write_bytes(_respell(packed.extractfile(entry).read(), places.items()))
            path.chmod(entry.mode | 0o200)  # hooks must run, and a lock's mode says whose it is
    for entry in entries:
        os.utime(paths[entry.name], (entry.mtime + shift, entry.mtime + shift))


def new_database(server, dump=None):
    """The URL of a new database, which holds what the file ``dump`` does."""
    name = f"fixture_{secrets.token_hex(6)}"
    with psycopg.connect(server.url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    url = f"{server.url.rpartition('/')[0]}/{name}"
    if dump:
        with psycopg.connect(url) as connection:
            connection.execute(dump.read_text())
    return url


def answers_of(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def losses(before, after, at=""):
    """Each place where ``after`` differs from the JSON value ``before``, other than by having more keys."""
    if isinstance(before, dict) and isinstance(after, dict):
        pairs = [(key, value, after.get(key, "(missing)")) for key, value in before.items()]
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        pairs = zip(range(len(before)), before, after, strict=True)
    else:
        return [] if before == after else [(at, before, after)]
    return [loss for key, old, new in pairs for loss in losses(old, new, f"{at}/{key}")]


def each(name):
    """Runs a test, which takes ``stored``, on every release's fixtures of this name.

    Those that this very release wrote are among the long tests.
    """
    found = sorted([*FIXTURES.glob(f"*/{name}.json"), *FIXTURES.glob(f"*/{name}-postgres.json")])
    assert found
    names = [f"{file.parent.name}/{file.stem}" for file in found]
    own = __version__.rpartition(".")[0] + "/"
    cases = [pytest.param(name, marks=[pytest.mark.long] if name.startswith(own) else []) for name in names]
    return pytest.mark.parametrize("stored", cases, indirect=True)
