import sysconfig
from pathlib import Path

import pytest

from tests.compatibility import reading, reading_2
from tests.compatibility.archives import FIXTURES, answers_of, losses, new_database, places_in, unpack
from tests.durable.postgres import postgres  # noqa: F401


class Stored:
    """A fixture, unpacked in the current folder. ``location`` is that of its database, if it has one."""

    def __init__(self, name, location):
        self.answers, self.location = answers_of(name), location
        self.release, _, function = name.removesuffix("-postgres").partition("/")
        self._read = getattr(reading, function, None) or getattr(reading_2, function)

    async def losses(self):
        """Where this release answers otherwise than the one that wrote the fixture."""
        found = await (self._read(self.location) if self.location else self._read())
        return losses(self.answers, reading.as_json(found))


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    """The fixture that the test's parameter names, such as ``1.1/records``."""
    places = places_in(tmp_path) | {
        "@PROGRAMS@": sysconfig.get_path("scripts"),
        "@MODELS@": tmp_path / "models",
    }
    unpack(FIXTURES / f"{request.param}.tar.xz", tmp_path, places)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home/.local/state"))
    location = "agent.db" if Path("agent.db").exists() else None
    if Path("dump.sql").exists():
        location = new_database(request.getfixturevalue("postgres"), Path("dump.sql"))
    return Stored(request.param, location)
