"""Put back a record that a git command dropped by accident, in the ways that no lock of git's prevents.

``git reset``, which ``git stash`` runs, reads HEAD before it locks the index and sets the branch to that commit after
unlocking it, as ``git rebase --abort`` does to the commit at which the rebase began. ``git commit`` and ``git stash
pop`` read the index before they lock it, and may write that copy back. A merge that fails resets the checkout to the
HEAD that it began with. And a person or a plugin may commit a part of what a killed writer left, or the files that a
power cut blanked.
"""

import json
import logging
import os
import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from memhtml._core.git.bystanders import may_be_overtaking
from memhtml._core.git.checkout import blob_id, restore_checkout, working_id
from memhtml._core.git.damage import (
    ANY_TIME,
    being_mended,
    blank_files,
    committed_blank,
    end_mending,
    mend_blank_files,
)
from memhtml._core.git.formats.trees import write_tree_with
from memhtml._core.git.index import index_locked, staged_ids, stamp_of
from memhtml._core.git.layout import layout_of
from memhtml._core.git.objects import (
    Blob,
    Change,
    diff_trees,
    read_contents,
    recent_builds,
    resolve_commit,
    write_commit,
)
from memhtml._core.git.process import GitFx, attempt, run_git
from memhtml._core.git.refs import REFLOG_MESSAGE, head_ref, is_ref_name, swap_ref
from memhtml._core.os.arguments import strings
from memhtml._core.os.files import write_atomically
from memhtml.effect.events import note
from memhtml.failures import BranchMoved, GitFailure

_NOTE = ".memhtml/run/landed.json"
_VERSION = 1
_SAMPLE = 8
_UNSYNCED_SECONDS = 120  # well over the time for which a kernel keeps written data in memory alone
# The entries of the reflog that are meant to leave the branch where it is, and those that only add to it.
_IN_PLACE = r"reset: moving to HEAD$|[^:]*\(abort\):|rebase: aborting"
_ONWARD = ("commit", "pull", "merge", "rebase", "cherry-pick", "revert", "am:", REFLOG_MESSAGE)


class _Landed(NamedTuple):
    """The last landing in a work tree, the stamp of the index that it left, and a few of the files that it wrote.

    It was ``overtaking`` if a git command that could drop it was under way.
    """

    ref: str
    old: str | None
    new: str
    stamp: Sequence[int]
    files: Sequence[str]
    overtaking: bool = False


def note_landing(root: Path, ref: str, old: str | None, new: str, changes: Sequence[Change]) -> None:
    """Note a landing for `review_last_landing`. It cannot fail, as the commit stands without it."""

    def write(fx: GitFx) -> None:
        files = [change.path for change in changes if change.new][-_SAMPLE:]
        stamp = stamp_of(layout_of(fx, root).git_dir / "index")
        landed = _Landed(ref, old, new, stamp, files, may_be_overtaking(root))
        write_atomically(root / _NOTE, json.dumps([_VERSION, *landed]).encode(), sync=False)

    attempt("update-ref", write).value_or(None)


def forget_replaced_commit(fx: GitFx, root: Path) -> None:
    """Keep the note of the last landing from naming a commit that a rewrite of history is about to delete."""
    if not (last := _read_note(root)):
        return
    tip = resolve_commit(fx, root, last.ref)
    if not (tip and _reaches(fx, root, tip, last.new)):
        (root / _NOTE).unlink()
    elif last.old and not _reaches(fx, root, tip, last.old):
        write_atomically(root / _NOTE, json.dumps([_VERSION, *last._replace(old=None)]).encode())


def _read_note(root: Path) -> _Landed | None:
    """The last landing, unless its note is missing or damaged."""
    with suppress(FileNotFoundError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        version, *fields = json.loads((root / _NOTE).read_bytes())
        last = _Landed(*fields)
        strings("files", last.files)
        is_sound = is_ref_name(last.ref) and (last.new + (last.old or "")).isalnum()
        if version == _VERSION and is_sound and 0 <= last.stamp[1] < 1e30:
            return last
    return None


def _note_from_reflog(fx: GitFx, root: Path) -> _Landed | None:
    """What the reflog knows of the last landing, which is enough to find a reset that rewound the branch."""
    ref = head_ref(fx, root)
    landings = [sha for sha, action in _reflog(fx, root, ref) if action == REFLOG_MESSAGE] if ref else []
    return _Landed(ref, None, landings[0], (), ()) if ref and landings else None


def _review_power(fx: GitFx, root: Path) -> tuple[_Landed | None, bool]:
    """Mend blank files if the note or its files show that the power may have been cut.

    Gives the last landing, and whether the branch moved. The note is renewed last, so a kill only repeats the work.
    """
    file, begun = root / _NOTE, being_mended(root)
    if last := _read_note(root):
        written_at = last.stamp[1] / 1e9
        cut = written_at - _UNSYNCED_SECONDS, written_at
        booted_at = time.time() - time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
        if file.stat().st_mtime >= booted_at and not (begun or blank_files(fx, root, last.files, cut)):
            return last, False
        moved = _mend_after_cut(fx, root, last, cut)
        with suppress(PermissionError):
            os.utime(file)
        return last, moved
    if not (begun or file.exists()):
        return None, False
    last = _note_from_reflog(fx, root)
    moved = _mend_after_cut(fx, root, last, ANY_TIME)
    note_landing(root, last.ref, None, last.new, ()) if last else file.unlink(missing_ok=True)
    return last, moved


def _mend_after_cut(fx: GitFx, root: Path, last: _Landed | None, cut: tuple[float, float]) -> bool:
    """Write blank files again. If someone has committed them since ``last``, that takes a commit, and gives true."""
    if not (blank := blank_files(fx, root, None, cut)):
        end_mending(root)
        return False
    files: Mapping[str, Blob] = {}
    with index_locked(fx, root):
        tip = resolve_commit(fx, root, "HEAD")
        if last and tip and head_ref(fx, root) == last.ref:
            files = committed_blank(fx, root, blank, last.new, tip)
            if files:
                sha = _build(
                    fx, root, [tip], files, "restore files that were committed blank after a power cut"
                )
                _swap(fx, root, last.ref, sha, tip)
        mend_blank_files(fx, root, blank, cut=cut)
    return bool(files)


def _reflog(fx: GitFx, root: Path, ref: str) -> list[tuple[str, str]]:
    """The commit and the message of each recent entry, newest first."""
    options = ("--walk-reflogs", "--no-show-signature", "--max-count=1000", "-z", "--format=%H %gs")
    return [
        entry.partition(" ")[::2]
        for entry in run_git(fx, root, "log", *options, ref, "--", accept=None).fields
    ]


def review_last_landing(fx: GitFx, root: Path, tips: Mapping[str, str | None]) -> bool:
    """Put back what a racing git command took from the last landing, and say whether the branch moved for it.

    It starts no child unless another program has changed the index or the branch. ``tips`` are those already known.
    """
    last, moved = _review_power(fx, root)
    return bool(last and _put_back(fx, root, last, {} if moved else tips)) or moved


def _put_back(fx: GitFx, root: Path, last: _Landed, tips: Mapping[str, str | None]) -> bool:
    tip = tips.get(last.ref) or resolve_commit(fx, root, last.ref)
    same_index = list(stamp_of(layout_of(fx, root).git_dir / "index")) == last.stamp
    if not tip or (tip == last.new and same_index) or head_ref(fx, root) != last.ref:
        return False
    span = _rewound_span(fx, root, last) if tip != last.new else None
    span = None if span and _reaches(fx, root, tip, span[1]) else span
    if not (span := span or (None if same_index else _unstaged_span(fx, root, last, tip))):
        return False
    old, new = span
    with index_locked(fx, root):
        tip = resolve_commit(fx, root, last.ref) or tip
        since = {change.path for change in diff_trees(fx, root, old, tip)}
        files = {path: blob for path, _, blob in diff_trees(fx, root, old, new) if path not in since}
        parents = [tip] if _reaches(fx, root, tip, new) else [tip, new]
        moved = bool(files or parents[1:])
        sha = _build(fx, root, parents, files, "restore what a racing git command dropped") if moved else tip
        # As in any landing the checkout goes first, or a crash would leave the records looking deleted.
        restore_checkout(fx, root, old, new, torn=True, keep=(), to=sha)
        if moved:
            _swap(fx, root, last.ref, sha, tip)
        # The command may still be at work, and drop this repair, or the landing once more.
        old, new = (tip, sha) if moved else (old, last.new)
        note_landing(root, last.ref, old, new, diff_trees(fx, root, old, new))
    text = f"put back what a racing git command dropped in {root}"
    note("repair", text, level=logging.WARNING, what="dropped-write")
    return moved


def _rewound_span(fx: GitFx, root: Path, last: _Landed) -> tuple[str, str] | None:
    """The commits that a reset to ``HEAD`` or an abort moved the branch to and from. It moves only in a race."""
    span = None
    for (sha, action), (before, _) in pairwise(_reflog(fx, root, last.ref)):
        if (sha, action) == (last.new, REFLOG_MESSAGE):
            return span
        if re.match(_IN_PLACE, action):
            span = (sha, before) if sha != before else span
        elif not action.startswith(_ONWARD):
            break  # someone has moved the branch on purpose
    return None


def _unstaged_span(fx: GitFx, root: Path, last: _Landed, tip: str) -> tuple[str, str] | None:
    """The last landings, if a git command that they overtook has put back the index from before them.

    ``git rm`` can leave the same entries, on purpose. So there must also be a sign of that command.
    """
    bases: list[str] = []
    old = last.old
    while old and _is_unstaged(fx, root, bases[-1] if bases else last.new, old, with_files=last.overtaking):
        bases.append(old)
        old = resolve_commit(fx, root, f"{old}^")
    if not (bases and _reaches(fx, root, tip, last.new)):
        return None
    # `git commit` leaves the index with a valid root in its cache of trees. Any change of an entry makes that -1.
    index = (layout_of(fx, root).git_dir / "index").read_bytes()
    committing = tip == last.new and re.search(rb"TREE.{4}\0\d", index, re.DOTALL)
    return (bases[-1], last.new) if last.overtaking or committing or _was_overtaken(fx, root, bases) else None


def _is_unstaged(fx: GitFx, root: Path, new: str, old: str, *, with_files: bool) -> bool:
    """Whether, where two commits differ, the index is wholly as the old, and the working files are as the new.

    ``with_files``, they may have been put back too.
    """
    changes = diff_trees(fx, root, old, new)
    unstaged = staged_ids(fx, root, changes) == [blob_id(change.old) for change in changes]
    allowed = ((path, [blob_id(after), *[blob_id(before)] * with_files]) for path, before, after in changes)
    return bool(changes) and unstaged and all(working_id(fx, root, path, ids) in ids for path, ids in allowed)


def _was_overtaken(fx: GitFx, root: Path, bases: Sequence[str]) -> bool:
    """Whether someone wrote a commit on one of ``bases`` that no ref ever took. It lists every object, so is slow."""
    every = ("--batch-all-objects", "--unordered", "--batch-check=%(objecttype) %(objectname)")
    commits = b"".join(re.findall(rb"commit (\w+\n)", run_git(fx, root, "cat-file", *every).stdout))
    # Our own lost races and dropped stashes leave such commits too.
    theirs = ("--no-merges", "--invert-grep", "--basic-regexp", "--grep=^memhtml(", "--grep=^index on ")
    options = ("--parents", *theirs, "--stdin", "--not", "--all", "--reflog")
    listed = run_git(fx, root, "rev-list", *options, stdin=commits, accept=None).line.splitlines()
    return any(line.partition(" ")[2] in bases for line in listed)


def undo_partial_commit(
    fx: GitFx, root: Path, ref: str, old: str | None, new: str, keep: Collection[str]
) -> bool:
    """Undo the part of an unfinished move that someone has committed, if it loses or tears a record.

    Gives false if there is no such part. ``keep`` is as for `restore_checkout`.
    """
    tip = resolve_commit(fx, root, ref)
    if not (old and tip) or tip in (old, new) or head_ref(fx, root) != ref:
        return False
    if _reaches(fx, root, tip, new) or not _reaches(fx, root, tip, old):
        return False
    changes = diff_trees(fx, root, old, new)
    since = {change.path: change.new for change in diff_trees(fx, root, old, tip)}
    taken = [change for change in changes if change.path in since]
    added_since = {basename(path) for path, blob in since.items() if blob}
    half_moved = any(not change.old and not since.get(change.path) for change in changes)

    def is_lost(path: str, before: Blob | None, after: Blob | None) -> bool:
        if not (held := since[path]):
            return after is not None or (half_moved and basename(path) not in added_since)
        if not after or held.sha == after.sha:
            return False
        committed, whole = read_contents(fx, root, [held.sha, after.sha])
        return whole.startswith(committed.rstrip(b"\0"))

    if not (lost := {change.path for change in taken if is_lost(*change)}):
        return False
    files = {path: before for path, before, after in taken if path in lost or since[path] == after}
    sha = _build(fx, root, [tip], files, "undo the part of an unfinished change that was committed")
    restore_checkout(fx, root, sha, tip, torn=False, keep=keep, to=sha)
    _swap(fx, root, ref, sha, tip)
    text = f"undid the committed part of an unfinished change in {root}"
    note("repair", text, level=logging.WARNING, what="partial-commit")
    return True


def _reaches(fx: GitFx, root: Path, tip: str, commit: str) -> bool:
    asked = ("--is-ancestor", "--end-of-options", commit, tip)
    return tip == commit or run_git(fx, root, "merge-base", *asked, accept=None).code == 0


def _build(
    fx: GitFx, root: Path, parents: Sequence[str], files: Mapping[str, Blob | None], summary: str
) -> str:
    tree = write_tree_with(fx, root, parents[0], files)
    return write_commit(fx, root, tree, parents, f"memhtml(repair): {summary}\n")


def _swap(fx: GitFx, root: Path, ref: str, sha: str, tip: str) -> None:
    if not swap_ref(fx, root, ref, sha, tip):
        fx.fail(
            GitFailure(
                command="update-ref",
                reason=f"{ref} moved during a repair",
                advice="Try again.",
                cause=BranchMoved,
            )
        )
    recent_builds(layout_of(fx, root).common_dir).release_pack(sha)
