"""Name the writes that git has taken back, where nothing tells a race from a deliberate ``git rm``.

No repair may undo those, so the note keeps them, and a person is given the command that does. All of it blocks.
"""

import shlex
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import final

from memhtml._core.git.checkout import blob_id, working_id
from memhtml._core.git.history.reflog import reaches, subjects_changing
from memhtml._core.git.index import staged_ids
from memhtml._core.git.objects import diff_trees, resolve_commit
from memhtml._core.git.process import GitFx
from memhtml._core.head.rows import should_be_record
from memhtml._core.landing.recovery.note import Doubt, read_note, write_note
from memhtml._values import frozen

_KEPT_SECONDS = 30 * 24 * 3600
_MOST_KEPT = 50
_MOST_NAMED = 10


@final
@frozen(kw_only=True)
class DroppedWrite:
    """git has taken back memhtml's changes to the records at ``paths``, by accident or because someone told it to.

    ``command``, for a shell, brings them back.
    """

    paths: tuple[str, ...]
    command: str

    def __str__(self) -> str:
        names, way = ", ".join(self.paths[:_MOST_NAMED]), f"run `{self.command}`"
        if len(self.paths) > _MOST_NAMED:
            names += f" and {len(self.paths) - _MOST_NAMED:,} more"
            way = "run the command that `memhtml doctor` gives"
        return f"git has taken back the last change to {names}. Unless you meant that, {way}"


def keep_doubt(root: Path, old: str, new: str) -> bool:
    """Add to the note, and say whether this is news. It needs the checkout lock, and raises ``OSError``."""
    note = read_note(root)
    if any(doubt[:2] == (old, new) for doubt in note.doubts):
        return False
    doubts = [*recent(note.doubts), Doubt(old, new, time.time())]
    write_note(root, note._replace(doubts=doubts[-_MOST_KEPT:]))
    return True


def recent(doubts: Iterable[Doubt]) -> list[Doubt]:
    return [doubt for doubt in doubts if time.time() - doubt.since < _KEPT_SECONDS]


def still_dropped(fx: GitFx, root: Path, doubts: Sequence[Doubt]) -> list[DroppedWrite]:
    """What the checkout still lacks of these changes, the latest first."""
    found, named = [], set[str]()
    tip = resolve_commit(fx, root, "HEAD") if doubts else None
    for old, new, _ in reversed(doubts):
        if not (tip and reaches(fx, root, tip, new)):
            continue
        paths = [path for path in _as_before(fx, root, old, new) if path not in named]
        if not (records := tuple(filter(should_be_record, paths))):
            continue
        subjects = subjects_changing(fx, root, new, tip, paths)
        # A later change of ours shows that the records came back, and then went on purpose.
        if not any(subject.startswith("memhtml(") for subject in subjects):
            committed = {change.path for change in diff_trees(fx, root, new, tip)}.intersection(paths)
            found.append(DroppedWrite(paths=records, command=_command(root, new, paths, sorted(committed))))
            named.update(paths)
    return found


def _as_before(fx: GitFx, root: Path, old: str, new: str) -> list[str]:
    """The changed paths at which the index is as ``old`` again, and whose working files nobody has edited."""
    changes, paths = diff_trees(fx, root, old, new), []
    for (path, before, after), staged in zip(changes, staged_ids(fx, root, changes), strict=True):
        unedited = [blob_id(before), blob_id(after)]
        if staged == blob_id(before) and working_id(fx, root, path, unedited) in unedited:
            paths.append(path)
    return paths


def _command(root: Path, source: str, paths: Sequence[str], committed: Sequence[str]) -> str:
    git = ["git", "-C", str(root)]
    if not set("*?[\\:").isdisjoint("".join(paths)):
        git.append("--literal-pathspecs")
    steps = [[*git, "restore", f"--source={source[:12]}", "--staged", "--worktree", "--", *paths]]
    if committed:
        steps.append([*git, "commit", "-m", "Bring back a dropped write", "--", *committed])
    return " && ".join(map(shlex.join, steps))
