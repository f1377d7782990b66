"""A fixture is a folder in an archive, beside the answers that the release which wrote it gave about it."""

import io
import json
import os
import secrets
import tarfile
import time
from pathlib import Path

import psycopg
import pytest

FIXTURES = Path(__file__).with_name("fixtures")


def _respell(content, places):
    if b"\0" not in content:
        for old, new in places:
            content = content.replace(os.fsencode(old), os.fsencode(new))
    return content


def pack(folder, archive, places):
    """``places`` maps each placeholder to the path that it stands for in text files. Owners are left out."""
    with tarfile.open(archive, "x:xz") as packed:
        for path in sorted(folder.rglob("*")):
            entry = packed.gettarinfo(path, path.relative_to(folder))
            entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
            content = b""
            if entry.isfile():
                content = _respell(path.read_bytes(), [(real, name) for name, real in places.items()])
            entry.size = len(content)
            packed.addfile(entry, io.BytesIO(content))


def unpack(archive, folder, places):
    """The files come out a day old, whatever the clock says, since a lock is judged by its age."""
    with tarfile.open(archive) as packed:
        entries = packed.getmembers()
        shift = time.time() - 86_400 - max(entry.mtime for entry in entries)
        for entry in entries:
            if entry.isdir():
                (folder / entry.name).mkdir()
            else:
                (folder / entry.name).write_bytes(_respell(packed.extractfile(entry).read(), places.items()))
    for entry in entries:
        os.utime(folder / entry.name, (entry.mtime + shift, entry.mtime + shift))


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
    """Runs a test, which takes ``stored``, on every release's fixtures of this name."""
    found = sorted([*FIXTURES.glob(f"*/{name}.json"), *FIXTURES.glob(f"*/{name}-postgres.json")])
    assert found
    return pytest.mark.parametrize(
        "stored", [f"{file.parent.name}/{file.stem}" for file in found], indirect=True
    )
