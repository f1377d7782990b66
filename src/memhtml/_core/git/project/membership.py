"""Which teams this person has joined, and where their clones are. It blocks, and writing raises ``OSError``.

Both lie in the user's state folder, where no project and no remote can put a file.
"""

import json
import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from memhtml._core.git.project import TEAM_FILE, main_folder, mark, project_top
from memhtml._core.os.files import sync_directory, write_atomically
from memhtml._core.os.home import state_folder


class Terms(NamedTuple):
    """Where a team's store is, the workspace that it holds, and whether facts go there at once."""

    remote: str
    branch: str
    workspace: str
    write: Literal["direct", "propose"] = "direct"


def teams_folder() -> Path:
    return state_folder() / "teams"


def clone_of(personal: Path, terms: Terms) -> Path:
    """The folder of a personal store's clone of a team's store. Every checkout of the project has the same."""
    return teams_folder() / mark(os.path.realpath(personal), terms.remote, terms.branch)


def aimed_at_clone(root: Path, advice: str) -> str:
    """A failure's advice is for the store that a command takes by default. This is the same for the team's."""
    git = f"git -C {shlex.quote(str(root))} "
    return (
        advice.replace("`memhtml sync", "`memhtml sync --only team")
        .replace("`memhtml purge", "`memhtml purge --only team")
        .replace("`git ", f"`{git}")
        .replace("&& git ", f"&& {git}")
    )


def _note_of(personal: Path, top: Path) -> Path:
    # By project too, so that another one which has a copy of the file, as from a template, is not let in.
    return teams_folder() / "joined" / f"{mark(os.path.realpath(personal), main_folder(top))}.json"


def joined_terms(personal: Path, top: Path) -> Terms | None:
    """The terms on which the person joined the team of the project at ``top``."""
    with suppress(OSError, ValueError):
        match json.loads(_note_of(personal, top).read_bytes()):
            case {"remote": str(remote), "branch": str(branch), "workspace": str(name), "write": write}:
                return Terms(remote, branch, name, "direct" if write == "direct" else "propose")
    return None


def missing_file(personal: Path, folder: Path | None) -> str | None:
    """What to say if the person joined a team here, and the checkout lacks the file, as an old branch does."""
    top = project_top(folder) if folder else None
    if not top or os.path.lexists(top / TEAM_FILE) or not joined_terms(personal, top):
        return None
    return (
        f"This checkout has no {TEAM_FILE}, so the team's memory is not used, and new facts stay personal. "
        "Merge the branch that has the file or, if the team has ended, run `memhtml team leave`."
    )


def note_joined(personal: Path, top: Path, terms: Terms) -> None:
    note = _note_of(personal, top)
    note.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(note, json.dumps(terms._asdict()).encode(), mode=0o600)


def note_left(personal: Path, top: Path) -> None:
    note = _note_of(personal, top)
    note.unlink(missing_ok=True)
    sync_directory(note.parent)
