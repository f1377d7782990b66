"""Which workspace is a project's: the register of projects that a store keeps, and the rule that reads it.

Each entry is a small file that is named by its content and never edited, so the registers of two clones always merge.
All of it blocks.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Final, NamedTuple

from memhtml._core.format.paths import early_folders, workspace_folder
from memhtml._core.format.text import is_encodable
from memhtml._core.git.objects import Blob, Change, folder_entries, read_objects, resolve_commit
from memhtml._core.git.process import GitFx, attempt
from memhtml._core.git.project import (
    Project,
    history_of,
    mark,
    oldest_of,
    project_in,
    project_with_team,
    tips_of,
)
from memhtml._core.os.authorship import device_name
from memhtml._values import cached_property
from memhtml.effect import split

FOLDER: Final = ".memhtml/projects"

_MAX_ENTRY_BYTES = 16 * 1024
# A build server makes a new clone for every run, and its origin alone is enough to know it by.
_MOST_CLONES = 20


class Entry(NamedTuple):
    """Says that a project uses ``workspace`` or, with ``former``, that the folder of that name was renamed to it.

    The other fields are as `Project`, `tips_of` and `oldest_of` had them at the time. ``folded`` has the folders of
    its two names. Only a folder that is no repository has ``places`` and a ``device``.

    ``joined`` marks another clone, if that had the workspace before this one. ``left`` has the earlier
    origins of this clone that gave it another last name.
    """

    workspace: str
    former: str = ""
    name: str = ""
    folded: tuple[str, ...] = ()
    origin: str = ""
    clone: str = ""
    tips: tuple[str, ...] = ()
    oldest: str = ""
    places: tuple[str, ...] = ()
    device: str = ""
    joined: str = ""
    left: tuple[str, ...] = ()

    @property
    def folder(self) -> str:
        return workspace_folder(self.workspace)

    def as_file(self) -> tuple[str, bytes]:
        """Its path in the store, and its content."""
        text = json.dumps({key: value for key, value in self._asdict().items() if value}, indent=2)
        return f"{FOLDER}/{mark(text)}.json", f"{text}\n".encode()


def _entry_in(content: bytes) -> Entry | None:
    """The entry in a file, or ``None`` if it is damaged. Keys that a later release adds are passed over."""
    try:
        stated = json.loads(content)
    except (ValueError, RecursionError):
        return None
    if not isinstance(stated, dict) or not stated.get("workspace"):
        return None
    values = []
    for key, default in Entry("")._asdict().items():
        value = stated.get(key, default)
        texts = value if isinstance(value, list | tuple) and default == () else [value]
        if not all(isinstance(text, str) and is_encodable(text) for text in texts):
            return None
        values.append(tuple(texts) if default == () else value)
    return Entry._make(values)


class Register(NamedTuple):
    """The entries of one commit by their paths, and the folders of the workspaces that have active records."""

    entries: Mapping[str, Entry] = {}
    filled: frozenset[str] = frozenset()


def register_at(fx: GitFx, root: Path, rev: str) -> Register:
    """The register of a commit or branch. It needs no cache, and starts git at most twice."""
    if not (sha := resolve_commit(fx, root, rev)):
        return Register()
    blobs, filled = {}, set()
    for path, object_id, size in folder_entries(fx, root, sha, FOLDER, "projects"):
        if path.startswith("projects/"):
            filled.add(path.removeprefix("projects/"))
        elif size is not None and size <= _MAX_ENTRY_BYTES:
            blobs[path] = object_id
    files = zip(blobs, read_objects(fx, root, list(blobs.values())), strict=True)
    entries = {path: entry for path, file in files if file and (entry := _entry_in(file.content))}
    return Register(entries, frozenset(filled))


def project_for(root: Path, folder: Path) -> Project | None:
    """`project_in`, under the team's name for it if the store at ``root`` has joined its team. Raises ``OSError``."""
    if top := project_with_team(folder):
        from memhtml._core.git.project.membership import joined_terms  # few projects have a team

        if terms := joined_terms(root, top):
            return Project(terms.workspace, terms.workspace, chosen=True, fixed=True)
    return project_in(folder)


def workspace_in(root: Path, folder: Path) -> str | None:
    """The workspace of the project in ``folder``, by the store at ``root``. Raises ``OSError``.

    A store that cannot be read knows no project. Whatever is asked of it next says what is wrong.
    """
    if not (project := project_for(root, folder)):
        return None
    register = split(attempt("ls-tree", register_at, root, "HEAD")).value_or(Register())
    return Recognition(project, register).workspace


def _last_part(name: str) -> str:
    return name.rpartition("/")[2].casefold()


class Recognition:
    """Finds the workspace of ``project``, by the rule in the manual."""

    def __init__(self, project: Project, register: Register) -> None:
        self._project, self._filled = project, register.filled
        self._seen = [entry for entry in register.entries.values() if not entry.former]
        self._leavers = [entry for entry in self._seen if entry.left]
        self._renames = [entry for entry in register.entries.values() if entry.former]

    @cached_property
    def workspace(self) -> str:
        project = self._project
        if project.fixed:
            return project.name
        if project.chosen:
            return self._renamed(project.name) or project.name
        found = self._best(self._known) or self._best(self._relatives()) or self._inherited()
        return found or self._unused_name()

    @property
    def has_records(self) -> bool:
        return workspace_folder(self.workspace) in self._filled

    @cached_property
    def _own(self) -> list[Entry]:
        """The entries that were made for this very clone or folder."""
        clone, places = self._project.clone, set(self._project.places)
        return [
            entry
            for entry in self._seen
            if (clone and entry.clone == clone) or places.intersection(entry.places)
        ]

    @cached_property
    def _known(self) -> list[Entry]:
        """The entries that were made for this origin, this clone or this folder, and are surely still its own.

        An origin with another last name may be a rename, or a new project made from a template. So only the clone
        that began a workspace takes it along, and the old origin then leads no further clone there.
        """
        origin = self._project.origin
        by_origin = (entry for entry in self._seen if origin and entry.origin == origin)
        return [
            *(entry for entry in by_origin if not self._was_left(entry)),
            *(
                entry
                for entry in self._own
                if not (self._had_another_name(entry) and (entry.joined or self._was_left(entry)))
            ),
        ]

    def _had_another_name(self, entry: Entry) -> bool:
        has_other_origin = entry.origin not in ("", self._project.origin)
        return has_other_origin and _last_part(entry.name) != _last_part(self._project.name)

    def _was_left(self, entry: Entry) -> bool:
        """Whether another clone has taken the entry's workspace from its origin to another name."""
        return any(
            entry.origin in other.left and other.folder == entry.folder and other.clone != self._project.clone
            for other in self._leavers
        )

    @cached_property
    def _history(self) -> frozenset[str]:
        return history_of(self._project)

    def _namesakes(self) -> Iterator[Entry]:
        return (entry for entry in self._seen if _last_part(entry.name) == _last_part(self._project.name))

    def _relatives(self) -> Iterator[Entry]:
        """The entries of a repository that this is a fork, mirror or copy of, or of this folder on another machine.

        Common history proves nothing by itself, since the projects that were made from one template have it too.
        """
        project, device = self._project, mark(device_name())
        for entry in self._namesakes():
            is_same_name = entry.name == project.name
            if entry.device:
                is_related = is_same_name and entry.device != device
            else:
                is_mirror = is_same_name and entry.origin and project.origin
                commits = (*entry.tips, entry.oldest) if is_mirror else entry.tips
                is_related = entry.origin in project.remotes or not self._history.isdisjoint(commits)
            if is_related and not self._was_left(entry):
                yield entry

    def _best(self, entries: Iterable[Entry]) -> str | None:
        """One that has records if any has, and then the origin's, on which all clones agree."""
        ranked = (
            (entry.folder not in self._filled, entry.origin != self._project.origin, entry.workspace)
            for entry in entries
        )
        return min(ranked, default=(True, True, None))[2]

    def _renamed(self, name: str) -> str | None:
        """The workspace that took over the records of this one, unless this has records again."""
        folder = workspace_folder(name)
        heirs = [entry for entry in self._renames if entry.former == folder]
        return None if folder in self._filled else self._best(heirs)

    def _is_taken(self, name: str) -> bool:
        folder = workspace_folder(name)
        return any(entry.folder == folder for entry in self._seen)

    def _inherited(self) -> str | None:
        """The workspace with one of its names that no project has claimed, such as one that release 1.1 wrote."""
        for name in (self._project.name, self._project.old_name):
            folder = workspace_folder(name)
            if folder in self._filled and not self._is_taken(name):
                return name
            heir = self._renamed(name)
            if heir and not any(entry.workspace == heir and folder in entry.folded for entry in self._seen):
                return heir
        return None

    def _unused_name(self) -> str:
        project = self._project
        name, own = project.name, project.origin or project.clone or project.places[0]
        while self._is_taken(name):
            own = mark(own)
            name = f"{project.name}-{own[:6]}"
        return name

    def others(self) -> tuple[str, ...]:
        """The other workspaces with records that it has used or, while its own has none, that may be its own."""
        project = self._project
        names = [entry.workspace for entry in (*self._known, *self._own)]
        # A machine that had not yet seen a rename may have written more records under the old name.
        own = workspace_folder(self.workspace)
        names += (entry.workspace for entry in self._renames if project.chosen and entry.former == own)
        names += (
            entry.former
            for entry in self._renames
            if entry.folder == own and not self._is_taken(entry.former)
        )
        # So may one that still runs release 1.1, under the name that that release gives the project.
        if not project.chosen and not self._is_taken(project.old_name):
            names.append(project.old_name)
        # Release 1.0 filed many names in one folder, and no record says which of them it had.
        names += (folder for folder in early_folders(self.workspace) if not self._is_taken(folder))
        if not self.has_records and not project.chosen:
            names += (entry.workspace for entry in self._namesakes())
            names += (
                entry.workspace
                for entry in self._seen
                if entry.origin in project.remotes
                or project.may_have_been(entry.name, entry.places)
                or (entry.tips and not self._history.isdisjoint(entry.tips))
            )
            usual = (project.name.rpartition("/")[2], project.top.name if project.top else "")
            names += (name for name in usual if name and not self._is_taken(name))
        by_folder = {workspace_folder(name): name for name in reversed(names)}
        others = (by_folder.keys() & self._filled) - {own}
        return tuple(sorted(by_folder[folder] for folder in others))

    def new_entry(self) -> Entry | None:
        """The entry that the register lacks, if it does not yet have the project as it is now."""
        project = self._project
        if project.chosen:
            return None
        folded = tuple(dict.fromkeys(map(workspace_folder, (project.name, project.old_name))))
        entry = Entry(self.workspace, name=project.name, folded=folded, origin=project.origin)
        alike = [
            known for known in self._known if (known.folder, known.origin) == (entry.folder, entry.origin)
        ]
        same = [known for known in alike if (known.clone, known.name) == (project.clone, project.name)]
        if not project.top:
            return None if same else entry._replace(places=project.places, device=mark(device_name()))
        if len(alike) >= _MOST_CLONES or any(known.tips for known in same):
            return None
        tips = tips_of(project)
        if same and not tips:
            return None
        own = [known for known in self._own if known.folder == entry.folder]
        earlier = [known.clone or known.device for known in self._seen if known.folder == entry.folder]
        return entry._replace(
            clone=project.clone,
            tips=tips,
            oldest=oldest_of(project) if tips else "",
            joined=min(earlier, default="") if all(known.joined for known in own) else "",
            left=tuple(sorted({known.origin for known in own if self._had_another_name(known)})),
        )


def renamed_entries(register: Register, old: str, new: str) -> dict[str, bytes | None]:
    """The changes to the register by which the projects of the folder ``old`` come to use the workspace ``new``."""
    moved = {path: entry for path, entry in register.entries.items() if entry.folder == old}
    entries = [entry._replace(workspace=new) for entry in moved.values()]
    if old != workspace_folder(new):
        entries.append(Entry(new, former=old))
    added = dict(entry.as_file() for entry in entries)
    files: dict[str, bytes | None] = {path: None for path in moved if path not in added}
    return files | {path: content for path, content in added.items() if path not in register.entries}


def register_before(changes: Iterable[Change], now: Register) -> dict[str, Blob | None]:
    """The changes to the register as it is ``now`` that take those of one commit back."""
    ours = (change for change in changes if change.path.startswith(f"{FOLDER}/"))
    return {path: old for path, old, _ in ours if bool(old) != (path in now.entries)}
