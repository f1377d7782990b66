"""Adds a release's fixtures: ``python -m tests.compatibility.record RELEASE PYTHON NAME ...``.

PYTHON is an interpreter that imports that release. NAME is a function of ``writing.py`` or ``writing_2.py``, with
``-postgres`` after it to use that database. A fixture that exists is never replaced.
"""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from tests.compatibility import writing
from tests.compatibility.archives import FIXTURES, new_database, pack, places_in
from tests.durable.postgres import programs, running_server

# In a file, as a user has them. With settings in the environment, memhtml leaves more of a write to git.
_SETTINGS = "[user]\nname = Test\nemail = test@example.com\n[init]\ntemplateDir =\n"
_WITH_DATABASE = ("state", "frameworks", "users", "summarised", "chats")
_MODELS = Path(os.environ.get("HF_HOME") or Path.home() / ".cache/huggingface")


def _run(python, folder, *arguments):
    env = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(FIXTURES.parents[2])])),
        "PYTHONDONTWRITEBYTECODE": "1",
        "HOME": str(folder / "home"),
        "MEMHTML_DEVICE": "desk",
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    if "models" in arguments:
        env |= {"HF_HOME": str(_MODELS), "HF_HUB_OFFLINE": "1"}
    return subprocess.check_output([python, *arguments], cwd=folder, env=env, text=True)


def _dump(url):
    dump = subprocess.check_output([programs() / "pg_dump", "--inserts", "--no-owner", url], text=True)
    return re.sub(r"^(--|\\).*\n", "", dump, flags=re.M)  # comments, and commands that only psql knows


def record(release, python, name, folder, server):
    version = _run(python, folder, "-c", "import memhtml; print(memhtml.__version__)")
    assert version.startswith(f"{release}."), version
    (folder / "home").mkdir()
    (folder / "home/.gitconfig").write_text(_SETTINGS)
    function = name.removesuffix("-postgres")
    database = [new_database(server) if server else "agent.db"] if function in _WITH_DATABASE else []
    suffix = "" if hasattr(writing, function) else "_2"
    _run(python, folder, "-m", f"tests.compatibility.writing{suffix}", function, *database)
    if server:
        (folder / "dump.sql").write_text(_dump(*database))
    archive = FIXTURES / release / f"{name}.tar.xz"
    archive.parent.mkdir(exist_ok=True)
    pack(folder, archive, places_in(folder) | {"@PROGRAMS@": Path(python).parent, "@MODELS@": _MODELS})

    # The answers come after the packing, since a release may tidy up what it opens.
    answers = _run(python, folder, "-m", f"tests.compatibility.reading{suffix}", function, *database)
    archive.with_name(f"{name}.json").write_text(answers)


if __name__ == "__main__":
    release, python, *names = sys.argv[1:]
    for name in names:
        database = running_server(fsync="off") if name.endswith("-postgres") else nullcontext()
        with tempfile.TemporaryDirectory() as scratch, database as server:
            record(release, python, name, Path(scratch).resolve(), server)
