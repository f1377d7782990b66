"""The memory that a client keeps in files of its own. The functions block."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memhtml._api.problems import Fx
from memhtml._api.setup.clients import Client
from memhtml._api.setup.receipts import Addition

KEEPERS = ("claude", "gemini")
SWITCHES = {"claude": Addition("memory", ("autoMemoryEnabled",), False)}
"""The setting that turns it off, in the client's ``hooks_file``. Gemini CLI has none."""


class OwnMemory(NamedTuple):
    """The ``notes`` at ``place`` belong to the ``project`` in that folder, which is ``None`` if it is not known.

    Notes that hold in every project have the home folder, whose workspace is none.
    """

    place: Path
    notes: list[Path]
    project: Path | None


def own_memories(fx: Fx, client: Client) -> list[OwnMemory]:
    found = {"claude": _of_claude, "gemini": _of_gemini}[client.name](fx, client)
    return [memory for memory in found if memory.notes]


def _of_claude(fx: Fx, client: Client) -> list[OwnMemory]:
    """Each folder is named after its project's path, with hyphens for all but letters and digits."""
    known = {*(client.open(fx, client.servers_file).get(dict, "projects") or ())}
    with suppress(OSError):
        known.add(str(Path.cwd()))
    projects: dict[str, list[Path]] = {}
    for path in filter(os.path.isdir, known):
        projects.setdefault(re.sub("[^a-zA-Z0-9]", "-", path), []).append(Path(path))
    found = []
    for folder in sorted(client.home.glob("projects/*/memory")):
        fitting = projects.get(folder.parent.name, [])
        found.append(_in_folder(folder, fitting[0] if len(fitting) == 1 else None))
    if isinstance(chosen := client.open(fx, client.hooks_file).get(object, "autoMemoryDirectory"), str):
        found.append(_in_folder(Path(os.path.expanduser(chosen)), Path.home()))
    return found


def _of_gemini(fx: Fx, client: Client) -> list[OwnMemory]:
    personal = client.home / "GEMINI.md"
    found = [OwnMemory(personal, [personal] if personal.is_file() else [], Path.home())]
    for folder in sorted(client.home.glob("tmp/*/memory")):
        project = ""
        with suppress(OSError):
            project = os.fsdecode((folder.parent / ".project_root").read_bytes()).strip()
        found.append(_in_folder(folder, Path(project) if os.path.isdir(project) else None))
    return found


def _in_folder(folder: Path, project: Path | None) -> OwnMemory:
    """The folders below it hold no notes, but skills and drafts."""
    return OwnMemory(folder, sorted(folder.glob("*.md")), project)
